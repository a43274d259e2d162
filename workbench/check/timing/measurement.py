"""The steps of one measurement, in their order: whatever disturbs a clock comes after the clock."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from workbench import units
from workbench.check.job import Candidate, Job
from workbench.check.timing import repeats, shortcuts
from workbench.check.timing.baseline import with_best_threads
from workbench.check.timing.budget import Budget
from workbench.check.timing.device import DeviceEvidence
from workbench.check.timing.machine import Machine
from workbench.check.timing.sides import Side
from workbench.check.timing.startup import NO_START_UP_S, cold_startup_s, warm_startup
from workbench.check.timing.sweep import sweep
from workbench.check.timing.turns import LEAST_PATIENCE_S, Turns, gpu_lock
from workbench.guest.messages import timing as messages
from workbench.guest.messages.stretches import in_words
from workbench.record.measurement import Measurement, Stretch

SWEEP_S = 2.0
COLD_START_S = 15.0
NOISY = 0.15
BESIDE = "Both sides were timed beside the running program, so their times may be too long."
FEWER_ROUNDS_SHARE, FEWER_ROUNDS_S, FEWER_REPEATS = 0.5, 0.3, 5
MOST_FIXED = 0.95  # the rest is within the noise of two times


def measure(job: Job, candidate: Candidate, budget_s: float) -> Measurement:
    """Raises `WorkerFailed` if the port dies. However short the budget, one call is timed."""
    budget, machine = Budget(budget_s), Machine()
    lock = None if candidate.port.device == "cpu" else gpu_lock()
    turns = Turns(lock, max(LEAST_PATIENCE_S, budget_s / 2), job.progress)
    with ExitStack() as stack:
        original = stack.enter_context(Side(job, None))
        port = stack.enter_context(Side(job, candidate, turns=turns))
        original, measurement = _time_calls(original, port, stack, machine, budget)
        measurement = _with_stretch(measurement, port)
        device = DeviceEvidence(port, machine)
        measurement = _with_own_account(measurement, candidate, port)
        measurement = _reconciled(device.observe(measurement), candidate)
        detail = budget if job.options.thorough else Budget(0)
        # What to do about a port that loses hangs on the size from which it would win.
        sweeping = (detail if _wins(measurement) else budget).part(SWEEP_S)
        points = sweep(original, port, next(iter(port.samples)), sweeping)
        is_repeated = job.options.thorough and _wins(measurement)
        startup = warm_startup(original, port, budget if is_repeated else None)
    if _wins(measurement) and startup.total_s > NO_START_UP_S and detail.affords(startup.total_s):
        job.progress.say("Timing a start with empty caches")
        cold_s = cold_startup_s(job, candidate, port, budget.part(COLD_START_S))
        startup = replace(startup, cold_s=cold_s and cold_s + (startup.exit_s or 0.0))
    measurement = device.count(measurement, detail)
    breakdown = measurement.breakdown and replace(measurement.breakdown, startup_s=startup.total_s)
    return replace(measurement, sweep=points, startup=startup, breakdown=breakdown)


def _time_calls(
    original: Side, port: Side, stack: ExitStack, machine: Machine, budget: Budget
) -> tuple[Side, Measurement]:
    """Also returns the original's worker, which is another if fewer threads are faster."""
    original.load()
    port.load()
    repeats.sample_each_call(original, port, budget)
    if port.timing().median_s < original.timing().median_s:
        shortcuts.retime_if_it_remembers(port)
    original, threads = with_best_threads(original, stack, budget)
    repeats.interleave(original, port, budget)
    environment = {**machine.describe(), **original.loaded().versions, **port.loaded().versions}
    return original, Measurement(original.timing(), port.timing(), environment=environment).warned(
        shortcuts.REMEMBERS_ANSWERS if port.remembers_answers else None,
        shortcuts.unfinished_work(port),
        machine.busy_cores_warning(),
        BESIDE if port.job.is_beside else None,
        _threads_warning(threads),
        _untimed_calls_warning(port),
        _noise_warning(original, port),
    )


def _with_stretch(measurement: Measurement, port: Side) -> Measurement:
    """Both sides were timed on some rounds. With fewer, the port shows what it pays only once."""
    lead = port.job.stretches and port.job.stretches.lead
    if not (lead and lead.short and lead.long):
        return measurement
    paths, fixed_s = port.job.capture.call_paths, 0.0
    call, share = paths.index(Path(lead.long.path)), lead.short.seconds / lead.long.seconds
    if share < FEWER_ROUNDS_SHARE and call in port.samples:
        samples = port.ask(messages.repeat(len(paths), FEWER_ROUNDS_S, FEWER_REPEATS))
        if all(sample.completed for sample in samples):
            fewer_s = min(sample.seconds for sample in samples)
            fixed_s = (fewer_s - share * port.call_timing(call).median_s) / (1 - share)
    fixed_s = min(max(fixed_s, 0.0), MOST_FIXED * measurement.port.median_s)
    how = in_words(lead.long.cuts)
    return replace(measurement, stretch=Stretch(how, fixed_s)).warned(
        f"A call is long, so these times are for a stretch of it, with {how}."
    )


def _with_own_account(measurement: Measurement, candidate: Candidate, port: Side) -> Measurement:
    """Add what a generated port says of itself, and of the calls that it handed back."""
    found = [f"a guard failed: {s.fell_back}" for s in port.all_samples() if s.fell_back]
    if candidate.port.mode == "accelerator":
        found += port.ask(messages.ask_port("fallbacks"))
    if candidate.port.mode != "user":
        measurement = measurement.warned(*port.ask(messages.ask_port("observations")))
    return replace(measurement, fallbacks=tuple(dict.fromkeys(found)))


def _reconciled(measurement: Measurement, candidate: Candidate) -> Measurement:
    """Make the port's own account agree with where it was seen to run."""
    if measurement.fallbacks:
        return replace(measurement, ran_on="mixed") if measurement.ran_on == "gpu" else measurement
    if measurement.ran_on == "mixed":
        return replace(measurement, fallbacks=("much of its work is done on the CPU",))
    is_users_on_cpu = measurement.ran_on == "cpu" and candidate.port.mode == "user"
    if is_users_on_cpu and (name := shortcuts.gpu_library_imported(candidate.path)):
        return replace(measurement, fallbacks=(f"it imports {name}, but launched no kernel",))
    return measurement


def _wins(measurement: Measurement) -> bool:
    return measurement.port.median_s < measurement.original.median_s


def _threads_warning(threads: int | None) -> str | None:
    if threads is None:
        return None
    return f"The original is faster with OMP_NUM_THREADS={threads}, so it was timed that way."


def _untimed_calls_warning(port: Side) -> str | None:
    timed, captured = len(port.samples), len(port.job.capture.call_paths)
    if timed == captured:
        return None
    return f"Only {timed} of the {captured} captured calls were timed. Raise --budget for the rest."


def _noise_warning(original: Side, port: Side) -> str | None:
    noise = max(repeats.noise(side.timing()) or 0.0 for side in (original, port))
    return f"The times are noisy, by up to {units.percent(noise)}." if noise > NOISY else None
