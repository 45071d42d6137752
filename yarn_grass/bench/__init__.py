"""Benchmarks, and the demo."""
