"""Watch a region inside the user's program, and save some of its calls."""

from .hook import install

__all__ = ["install"]
