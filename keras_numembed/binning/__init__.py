"""Bin edges and other statistics of checked rows, in NumPy."""
