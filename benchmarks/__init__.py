"""Measurements of gpubench itself. docs/performance.md has their commands and results."""
