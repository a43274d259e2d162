"""What holds a correct port back, and what to try next."""

from dataclasses import dataclass

from workbench import units
from workbench.check.prediction import Prediction, break_even_bytes
from workbench.record.check import Limit
from workbench.record.measurement import Breakdown, Measurement

# Rough costs on the host. They only divide measured host time among its causes.
REQUEST_S = 15e-6
STAGING_BYTES_PER_S = 5e9
SMALLEST_GPU_CALL_S = 2e-4


@dataclass(frozen=True)
class Obstacle:
    limit: Limit
    evidence: str
    next_step: str


def fallback(measurement: Measurement) -> Obstacle:
    return Obstacle(
        "fallback",
        measurement.fallbacks[0] if measurement.fallbacks else "it launched no kernel",
        "Remove what sends the work back to the CPU, and check again.",
    )


def startup(prediction: Prediction) -> Obstacle:
    made = f"{'' if prediction.calls_are_counted else 'about '}{prediction.calls:,}"
    return Obstacle(
        "startup",
        f"the program waits {units.seconds(prediction.startup_s)} for start-up, "
        f"and the port's calls take {units.seconds(prediction.port_s)} in all",
        f"Start-up is paid back at call {prediction.break_even_calls or 0:,}, and this run makes "
        f"{made}. Do more work in each run to gain more.",
    )


def small_region(prediction: Prediction) -> Obstacle:
    return Obstacle(
        "size",
        f"the region is only {units.percent(prediction.share)} of the run",
        "Port a larger hotspot first, or profile the program at its real size.",
    )


def within_call(measurement: Measurement) -> Obstacle:
    """The largest part of one call."""
    breakdown = measurement.breakdown
    if too_small := _too_small(measurement):
        return too_small
    if breakdown is None or breakdown.kernel_s is None:
        return Obstacle(
            "algorithm",
            "the time is in the computation itself",
            "To gain more, do less work, or expose more of it as independent iterations.",
        )
    parts = [_transfers(breakdown), _launches(breakdown), _kernels(measurement)]
    parts.append(_host_code(measurement.port.median_s - sum(seconds for seconds, _ in parts)))
    return max(parts, key=lambda part: part[0])[1]


def _too_small(measurement: Measurement) -> Obstacle | None:
    original_s = measurement.original.median_s
    if measurement.port.median_s < original_s:
        return None
    evidence = f"a call has only {units.seconds(original_s)} of work"
    if wins_from := break_even_bytes(measurement.sweep):
        step = f"It wins from about {units.size(wins_from)} of input. Batch calls to reach that."
        return Obstacle("size", evidence, step)
    if measurement.ran_on != "cpu" and original_s < SMALLEST_GPU_CALL_S:
        return Obstacle("size", evidence, "Port the calling loop, or batch many calls into one.")
    return None


def _transfers(breakdown: Breakdown) -> tuple[float, Obstacle]:
    moved = (breakdown.h2d_bytes or 0) + (breakdown.d2h_bytes or 0)
    copies = (breakdown.h2d_count or 0) + (breakdown.d2h_count or 0)
    staging_s = min(breakdown.host_s or 0.0, moved / STAGING_BYTES_PER_S + copies * REQUEST_S)
    return (breakdown.h2d_s or 0.0) + (breakdown.d2h_s or 0.0) + staging_s, Obstacle(
        "transfers",
        f"each call moves {units.size(moved)} between host and device, in {copies:,} copies",
        "Port the caller too, so that the data stays on the device between calls.",
    )


def _launches(breakdown: Breakdown) -> tuple[float, Obstacle]:
    launches = breakdown.launches or 0
    return min(breakdown.host_s or 0.0, launches * REQUEST_S), Obstacle(
        "launches",
        f"each call launches {launches:,} kernels, and the device waits between them",
        "Fuse the kernels or replay them as a graph: try --with cuda.",
    )


def _kernels(measurement: Measurement) -> tuple[float, Obstacle]:
    seconds = (measurement.breakdown and measurement.breakdown.kernel_s) or 0.0
    evidence = f"kernels take {units.seconds(seconds)} of each call"
    bound = measurement.kernels[0].bound if measurement.kernels else None
    if bound:
        evidence += f", and the slowest is bound by {bound}"
    if bound == "launch latency":
        return seconds, Obstacle(
            "launches", evidence, "Give each kernel more work, by fusing them."
        )
    if bound and bound.startswith("memory"):
        return seconds, Obstacle("memory", evidence, "Move fewer bytes: fuse passes over the data.")
    step = "To gain more, do less work, or expose more of it as independent threads."
    return seconds, Obstacle("algorithm", evidence, step)


def _host_code(seconds: float) -> tuple[float, Obstacle]:
    return seconds, Obstacle(
        "algorithm",
        "most of each call is host code, while the device is idle",
        "Move the port's remaining Python and NumPy work to the device.",
    )
