"""Capture, replay, comparison, timing and the verdict."""
