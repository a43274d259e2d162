"""Watch a region inside the user's program, and save some of its calls."""

from .hook import NEW_REQUEST_SIGNAL, install

__all__ = ["NEW_REQUEST_SIGNAL", "install"]
