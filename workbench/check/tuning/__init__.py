"""Fit a port's block shapes, tiles and schedule to the captured inputs and to this device."""

from workbench.check.tuning.tuner import tune

__all__ = ["tune"]
