"""Recommendations, which need no capture."""
