"""Reading input and finding bin edges, in NumPy."""
