"""How a port hands a call back to the original code."""


class Fallback(Exception):
    """A guard failed before anything was changed, so the original code should take this call."""
