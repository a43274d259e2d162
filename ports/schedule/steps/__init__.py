"""Fuses a run of statements over one grid, or whole steps of a time loop, into one sweep."""
