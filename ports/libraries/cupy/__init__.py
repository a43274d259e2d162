"""Ports of NumPy and SciPy array code to CuPy."""
