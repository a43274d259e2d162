"""Assembles a port from a region's compiled code."""
