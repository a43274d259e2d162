"""From the times of single calls to the time of the whole patched program."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from ports.facts import RegionFacts
from workbench.record.measurement import Measurement, Startup, SweepPoint, Timing

UNREPEATED_NOISE = 0.1  # assumed of a time with too few repeats for an interval
# A background import holds the GIL: that costs Python code all its time, and NumPy code none.
IMPORT_GIL_SHARE = 0.5


@dataclass(frozen=True)
class Prediction:
    wall_s: float
    region_s: float
    calls: float
    port_s: float  # all its calls
    slowest_port_s: float  # the same, at the unfavourable ends of both intervals
    startup_s: float

    @property
    def speedup(self) -> float:
        return self._speedup(self.port_s + self.startup_s)

    @property
    def least_speedup(self) -> float:
        return self._speedup(self.slowest_port_s + self.startup_s)

    @property
    def least_speedup_once_started(self) -> float:
        return self._speedup(self.slowest_port_s)

    @property
    def best_possible(self) -> float:
        """With a region that took no time at all."""
        return self._speedup(0.0) if self.region_s < self.wall_s else math.inf

    def _speedup(self, new_region_s: float) -> float:
        return self.wall_s / (self.wall_s - self.region_s + new_region_s)


def predict(
    measurement: Measurement,
    region_s: float | None,
    wall_s: float,
    facts: RegionFacts,
    warmed: bool,
) -> Prediction:
    """`warmed`: the patched program loads the port in the background."""
    original, port = measurement.original, measurement.port
    seen = max(facts.calls_seen, len(facts.calls))
    region_s = min(wall_s, region_s or seen * original.median_s)
    # The profile's time in the region says how many calls ran one after another. A replay can be
    # quicker than the program was, and then a full count is better: but it must not make a gain
    # out of a port that has none.
    calls = region_s / original.median_s
    if facts.saw_every_call and slowest_s(port) < quickest_s(original):
        calls = min(calls, seen)
    doubt = slowest_s(port) / port.median_s * original.median_s / quickest_s(original)
    port_s = calls * port.median_s
    paid_s = startup_s(measurement)
    if warmed and measurement.startup:
        paid_s -= hidden_s(measurement.startup, facts.first_call_s or 0.0)
    return Prediction(wall_s, region_s, calls, port_s, port_s * doubt, paid_s)


def hidden_s(startup: Startup, first_call_at_s: float) -> float:
    """The start-up that passes unnoticed when threads open the device and import the port.

    They run beside whatever the program does between its own imports and its first call. They
    do not hide each other: patched programs with no such lead were measured to pay for all three.
    """
    lead_s = max(0.0, first_call_at_s - startup.program_import_s)
    device_s = startup.driver_s + startup.context_s
    imported_early_s = min(startup.import_s, max(0.0, lead_s - device_s))
    return min(lead_s, device_s) + (1 - IMPORT_GIL_SHARE) * imported_early_s


def startup_s(measurement: Measurement) -> float:
    return measurement.startup.total_s if measurement.startup else 0.0


def slowest_s(timing: Timing) -> float:
    return timing.high_s or timing.median_s * (1 + UNREPEATED_NOISE)


def quickest_s(timing: Timing) -> float:
    return timing.low_s or timing.median_s * (1 - UNREPEATED_NOISE)


def break_even_calls(measurement: Measurement) -> int | None:
    """How many calls pay for the start-up. None if a call saves nothing."""
    saved_s = measurement.original.median_s - measurement.port.median_s
    return max(1, math.ceil(startup_s(measurement) / saved_s)) if saved_s > 0 else None


def break_even_bytes(sweep: Sequence[SweepPoint]) -> int | None:
    """The input size from which the port wins, between measured sizes and never beyond them."""
    if not sweep or _lead(sweep[-1]) <= 0:
        return None
    for larger, smaller in itertools.pairwise(reversed(sweep)):
        if _lead(smaller) <= 0:
            part = _lead(smaller) / (_lead(smaller) - _lead(larger))
            return round(smaller.input_bytes * (larger.input_bytes / smaller.input_bytes) ** part)
    return sweep[0].input_bytes


def _lead(point: SweepPoint) -> float:
    return math.log(point.original_s / point.port_s)
