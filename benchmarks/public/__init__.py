"""gpubench on public programs, which are kept outside the project. See `__main__`."""
