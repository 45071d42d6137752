"""Hadoop as seen over HTTP and RPC. Nothing here needs Java."""
