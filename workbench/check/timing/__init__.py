"""Time a port against its original, honestly, and find where the port's time goes."""

from workbench.check.timing.measurement import measure

__all__ = ["measure"]
