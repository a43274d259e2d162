"""Weigh a port's comparison and its times: keep, revise, reject or unverified."""

import re
from dataclasses import replace

from ports.facts import RegionFacts
from ports.port import HELD_BY_STREAM, OTHER_SAMPLE, TASK_STREAMS_RULE, Port
from workbench import units
from workbench.check import limits
from workbench.check.prediction import Prediction, break_even_bytes, calls_seen, predict
from workbench.record.check import Judgement, ProgramSpeedup
from workbench.record.comparison import Comparison
from workbench.record.measurement import Measurement

LEAST_GAIN = 1.05  # whole programs vary by a few percent from run to run
MOST_THREADS = 10**5  # about what a GPU runs at once
OUT_OF_MEMORY = re.compile(r"MemoryError|out[ _]of[ _]memory|RESOURCE_EXHAUSTED", re.IGNORECASE)
PLACES = {
    "gpu": " on the GPU",
    "cpu": " on the CPU",
    "mixed": ", partly on the CPU",
    None: ", on a device that could not be confirmed",
}


def judge(
    port: Port,
    comparison: Comparison,
    measurement: Measurement | None,
    region_s: float | None,
    wall_s: float | None,
    facts: RegionFacts,
    overlap: float | None = None,
) -> Judgement:
    """`region_s` is the profile's wall time inside the region; None if it was not sampled.

    `overlap` is `predict`'s.
    """
    if comparison.crashed or not comparison.correct:
        return _not_shown_correct(comparison)
    is_sample = TASK_STREAMS_RULE in port.rules
    found = f"It gives {OTHER_SAMPLE}, distributed alike" if is_sample else "It is correct"
    if measurement is None:
        return Judgement("revise", f"{found}, but was not timed.", "Check it again.")
    # With no time for the whole program, the region's own calls stand for it.
    wall_s = wall_s or calls_seen(facts) * measurement.original.median_s
    prediction = predict(measurement, region_s, wall_s, facts, overlap)
    left_the_gpu = measurement.ran_on == "cpu" and _meant_for_gpu(port, measurement)
    keep = prediction.least_speedup >= LEAST_GAIN and not left_the_gpu
    obstacle = limits.fallback(measurement) if left_the_gpu else _obstacle(measurement, prediction)
    speedup = measurement.original.median_s / measurement.port.median_s
    unit = "a stretch of a call" if measurement.stretch else "a call"
    reason = (
        f"{found}, at {units.ratio(speedup)} for {unit}{PLACES[measurement.ran_on]}, "
        f"and an estimated {units.ratio(prediction.speedup)} for the program with start-up."
    )
    if not keep:
        shortfall = "no GPU result" if left_the_gpu else _shortfall(prediction)
        reason += f" That is {shortfall}: {obstacle.evidence.rstrip('.')}."
    reason += _gain_from_streams(port, prediction)
    return Judgement(
        verdict="keep" if keep else "revise",
        reason=reason,
        next_step=f"Apply it. What remains: {obstacle.evidence}." if keep else obstacle.next_step,
        limit=obstacle.limit,
        speedup=speedup,
        program_speedup=ProgramSpeedup(predicted=prediction.speedup),
        break_even_calls=prediction.break_even_calls,
        break_even_bytes=break_even_bytes(measurement.sweep),
    )


def _gain_from_streams(port: Port, prediction: Prediction) -> str:
    held = next((note for note in port.notes if HELD_BY_STREAM in note.text), None)
    if held is None:
        return ""
    most = replace(prediction, port_s=prediction.port_s / MOST_THREADS).speedup
    if most < LEAST_GAIN * max(1.0, prediction.speedup):
        return ""
    return (
        f" Its random stream keeps the loop at {held.file}:{held.line} on one thread. "
        f"`--with cpu-streams` or `--with cuda-streams` would share that out, for at most "
        f"{units.ratio(most)}, and give {OTHER_SAMPLE}."
    )


def _not_shown_correct(comparison: Comparison) -> Judgement:
    summary = comparison.summary
    if comparison.crashed and OUT_OF_MEMORY.search(f"{summary} {comparison.detail}"):
        return Judgement("reject", summary, "Work through the input in pieces.", "memory")
    if comparison.crashed:
        return Judgement("reject", summary, "Read its log, mend the port, and check again.")
    if comparison.correct is False:
        return Judgement("reject", summary, "Mend the first mismatch, and check again.")
    if comparison.fallbacks:
        step = "Make the port accept the program's own inputs, and check again."
        return Judgement("unverified", summary, step, "fallback")
    return Judgement("unverified", summary, "Keep the original, or check on inputs that can tell.")


def _shortfall(prediction: Prediction) -> str:
    if prediction.speedup >= LEAST_GAIN:
        return "a gain that noise in the timings could explain"
    return "a loss" if prediction.speedup * LEAST_GAIN < 1 else "no gain beyond noise"


def _meant_for_gpu(port: Port, measurement: Measurement) -> bool:
    return port.device == "gpu" or (port.device is None and bool(measurement.fallbacks))


def _obstacle(measurement: Measurement, prediction: Prediction) -> limits.Obstacle:
    if measurement.fallbacks:
        return limits.fallback(measurement)
    faster_calls = prediction.slowest_port_s < prediction.region_s
    if faster_calls and prediction.best_possible < LEAST_GAIN:
        return limits.small_region(prediction)
    if prediction.least_speedup >= LEAST_GAIN:
        startup_limits = prediction.startup_s > prediction.port_s
    else:
        startup_limits = prediction.least_speedup_once_started >= LEAST_GAIN
    if startup_limits:
        return limits.startup(prediction)
    return limits.within_call(measurement)
