"""Wins back the time that Hadoop YARN jobs lose to stragglers."""

__version__ = "0.1.0"
