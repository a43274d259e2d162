"""From the times of single calls to the time of the whole patched program."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from ports.facts import RegionFacts
from workbench.record.measurement import Measurement, Startup, SweepPoint, Timing

UNREPEATED_NOISE = 0.1  # assumed of a time with too few repeats for an interval
DRIFT = 1.5  # a core whose twin hardware thread is busy is about this much slower


@dataclass(frozen=True)
class Prediction:
    rest_s: float  # the program's time outside the region
    region_s: float
    least_region_s: float  # the lesser of what the profile and the replays say
    calls: float  # that the program waits for, one after another
    port_s: float  # all its calls
    slowest_port_s: float  # the same, at the unfavourable end of the noise
    startup_s: float

    @property
    def share(self) -> float:
        return self.region_s / (self.rest_s + self.region_s)

    @property
    def speedup(self) -> float:
        return self._speedup(self.region_s, self.port_s + self.startup_s)

    @property
    def least_speedup(self) -> float:
        return self._speedup(self.least_region_s, self.slowest_port_s + self.startup_s)

    @property
    def least_speedup_once_started(self) -> float:
        return self._speedup(self.least_region_s, self.slowest_port_s)

    @property
    def best_possible(self) -> float:
        """With a region that took no time at all."""
        return self._speedup(self.region_s, 0.0) if self.rest_s else math.inf

    def _speedup(self, before_s: float, after_s: float) -> float:
        return (self.rest_s + before_s) / (self.rest_s + after_s)


def predict(
    measurement: Measurement,
    region_s: float | None,
    wall_s: float,
    facts: RegionFacts,
    overlap: float | None,
) -> Prediction:
    """`overlap` is None unless the patched program loads the port in the background.

    An import holds the GIL. So it is the share of the program's other work that does not need it.
    """
    original, port = measurement.original, measurement.port
    profiled_s = min(wall_s, region_s or calls_seen(facts) * original.median_s)
    # A replay can be quicker or slower than the program was, so a full count of the calls is
    # better than one inferred from it. But that must not make a gain out of a port that has none.
    is_counted = facts.saw_every_call and slowest_s(port) < quickest_s(original)
    calls, workers = profiled_s / original.median_s, 1
    if is_counted:
        workers = max(1, min(facts.callers, round(calls_seen(facts) / calls)))
        calls = calls_seen(facts) / workers
    # The replays ran beside the port, and without a profiler. Far from the profile's time, though,
    # they do not stand for the program's calls.
    region_s = min(max(calls * original.median_s, profiled_s / DRIFT), profiled_s * DRIFT)
    # Samples can miss a short opening, which the capture timed.
    opening_s = facts.first_call_s or 0.0
    rest_s = max(wall_s - profiled_s, opening_s)
    port_s = calls * max(port.median_s, workers * _device_s(measurement))  # they share one GPU
    paid_s = startup_s(measurement)
    if (startup := measurement.startup) and overlap is not None:
        paid_s -= _hidden_s(startup, opening_s, overlap)
    elif startup:  # each worker process waits for the others' contexts
        paid_s += (workers - 1) * startup.context_s
    # A quicker original means less to save in counted calls, or else more calls.
    quicker = quickest_s(original) / original.median_s
    least_region_s = min(profiled_s, region_s * (quicker if is_counted else 1))
    slowest_port_s = port_s * slowest_s(port) / port.median_s / (1 if is_counted else quicker)
    return Prediction(rest_s, region_s, least_region_s, calls, port_s, slowest_port_s, paid_s)


def calls_seen(facts: RegionFacts) -> int:
    return max(facts.calls_seen, len(facts.calls))


def _device_s(measurement: Measurement) -> float:
    """The part of a call in which the GPU is at work."""
    host_s = measurement.breakdown.host_s if measurement.breakdown else None
    return 0.0 if host_s is None else measurement.port.median_s - host_s


def _hidden_s(startup: Startup, first_call_at_s: float, overlap: float) -> float:
    """The start-up that passes unnoticed, between the program's imports and its first call."""
    lead_s = max(0.0, first_call_at_s - startup.program_import_s)
    return min(overlap * lead_s, startup.import_s)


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
