"""Fit a port's block shapes, tiles and schedule to the captured inputs and to this device."""

from workbench.check.tuning.tuner import Tuned, tune

__all__ = ["Tuned", "tune"]
