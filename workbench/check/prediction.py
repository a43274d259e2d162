"""From the times of single calls to the time of the whole patched program."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from ports.facts import RegionFacts
from workbench.record.measurement import Measurement, Startup, SweepPoint, Timing

UNREPEATED_NOISE = 0.1  # assumed of a time with too few repeats for an interval


@dataclass(frozen=True)
class Prediction:
    rest_s: float  # the program's time outside the region
    region_s: float
    least_region_s: float  # the same, at the unfavourable end of the noise
    calls: int  # that the program makes
    calls_are_counted: bool  # or else inferred from the profile's time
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

    @property
    def break_even_calls(self) -> int | None:
        """How many of the program's calls pay for the start-up. None if they save nothing."""
        saved_s = (self.region_s - self.port_s) / self.calls
        return max(1, math.ceil(self.startup_s / saved_s)) if saved_s > 0 else None

    def _speedup(self, before_s: float, after_s: float) -> float:
        return (self.rest_s + before_s) / (self.rest_s + after_s)


@dataclass(frozen=True)
class _Calls:
    """A region's calls, as the program waits for them: those side by side count once."""

    count: float
    original_s: float
    least_original_s: float
    workers: int = 1
    weight: float = 1.0  # how much longer a port takes on them than on the timed ones
    most_weight: float = 1.0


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
    if measurement.stretch:
        calls = _stretched(facts, profiled_s, measurement)
    elif (facts.saw_every_call or facts.mean_call_s) and slowest_s(port) < quickest_s(original):
        calls = _counted(facts, profiled_s, original)
    else:
        doubt = original.median_s / quickest_s(original)
        calls = _Calls(profiled_s / original.median_s, profiled_s, profiled_s, most_weight=doubt)
    entries = profiled_s / (facts.mean_call_s or profiled_s) if measurement.stretch else calls.count
    # Workers share one GPU.
    timed_s = calls.count * max(port.median_s, calls.workers * _device_s(measurement))
    opening_s = facts.first_call_s or 0.0
    paid_s = startup_s(measurement)
    if (startup := measurement.startup) and overlap is not None:
        paid_s -= _hidden_s(startup, opening_s, overlap)
    elif startup:  # each worker process waits for the others' contexts
        paid_s += (calls.workers - 1) * startup.context_s
    return Prediction(
        # Samples are off by a tenth of a second or two, which may be much of a patched program.
        rest_s=facts.outside_s or max(wall_s - profiled_s, opening_s),
        region_s=calls.original_s,
        least_region_s=calls.least_original_s,
        calls=max(calls_seen(facts), 0 if facts.saw_every_call else round(entries)),
        calls_are_counted=facts.saw_every_call,
        port_s=timed_s * calls.weight,
        slowest_port_s=timed_s * calls.most_weight * slowest_s(port) / port.median_s,
        startup_s=paid_s,
    )


def _counted(facts: RegionFacts, profiled_s: float, original: Timing) -> _Calls:
    """The real run has the calls' time. A gain must hold by the replays' time too."""
    saved_s = sum(call.stands_for * (call.elapsed_s or 0.0) for call in facts.calls)
    heavier = facts.calls_s / saved_s if facts.calls_s and saved_s else 1.0  # than the saved calls
    captured_s = facts.calls_s or calls_seen(facts) * original.median_s
    if facts.saw_every_call or not facts.mean_call_s:
        workers = max(1, min(facts.callers, round(captured_s / profiled_s)))
        count = calls_seen(facts) / workers
    else:  # only the later calls were watched
        workers, count = facts.callers, profiled_s / facts.mean_call_s
    return _Calls(
        count,
        original_s=profiled_s,
        least_original_s=min(profiled_s, count * heavier * quickest_s(original)),
        workers=workers,
        weight=math.sqrt(heavier),  # a port's time lies between fixed and in step with the work
        most_weight=max(1.0, heavier),
    )


def _stretched(facts: RegionFacts, profiled_s: float, measurement: Measurement) -> _Calls:
    """The port pays its fixed cost once for each call, however many stretches that is long."""
    original, stretch = measurement.original, measurement.stretch
    assert stretch is not None
    count = profiled_s / original.median_s
    entries = min(count, profiled_s / (facts.mean_call_s or profiled_s))
    weight = 1 - stretch.fixed_s / measurement.port.median_s * (1 - entries / count)
    doubt = original.median_s / quickest_s(original)
    return _Calls(count, profiled_s, profiled_s, facts.callers, weight, most_weight=doubt)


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
