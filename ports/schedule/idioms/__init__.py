"""Rewrites that each fit one way of writing a program. The list of passes can do without any."""
