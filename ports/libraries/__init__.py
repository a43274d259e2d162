"""One file per library: how to port a region to it."""
