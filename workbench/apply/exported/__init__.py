"""What runs an exported test. It is copied beside the test, and needs Python 3.10 and NumPy."""
