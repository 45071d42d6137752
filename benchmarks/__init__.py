"""Our own benchmarks, none of which is in the wheel. figures.py lists those whose figures are in the manual."""
