"""Catch a port that looks faster than it is."""

import ast
import statistics
import tokenize
from pathlib import Path

from workbench import units
from workbench.check.timing.sides import Side
from workbench.guest.messages import timing as messages

CACHE_TRIALS = 3
CACHE_GAIN = 1.5
CLOCK_SLACK_S = 1e-4
UNFINISHED_SHARE = 0.2
GPU_ONLY_MODULES = (
    "cupy", "cupyx", "numba.cuda", "numba_cuda_mlir", "pycuda", "triton",
    "cudf", "cuml", "cugraph", "cucim", "cuvs", "pylibraft",
)  # fmt: skip

REMEMBERS_ANSWERS = (
    "The port is much faster on inputs that it has seen before, so it keeps a cached answer. "
    "It was timed on inputs that it had not seen."
)


def retime_if_it_remembers(port: Side) -> None:
    """Drop the samples of a port that caches its answers, and go on with unseen inputs."""
    heaviest = next(iter(port.samples))
    is_generated = port.candidate is not None and port.candidate.port.mode != "user"
    if is_generated and port.ask(messages.input_size(heaviest)).longest_extent is None:
        return  # only scalars could vary, and for new ones it rightly makes new buffers or graphs
    if _remembers_answers(port, heaviest):
        port.remembers_answers = True
        for call, samples in port.samples.items():
            samples.clear()
            port.sample(call)


def _remembers_answers(port: Side, call: int) -> bool:
    """Whether, time after time, a second call on new inputs is far quicker than the first."""
    for _ in range(CACHE_TRIALS):
        variant = port.new_variant()
        unseen = port.time_variant(call, variant)
        if not unseen.completed or not _much_slower(
            unseen.seconds, port.call_timing(call).median_s
        ):
            return False
        if not _much_slower(unseen.seconds, port.time_variant(call, variant).seconds):
            return False
    return True


def unfinished_work(port: Side) -> str | None:
    """A warning if the port returns while the device is still at work, on whichever stream."""
    samples = port.all_samples()
    wait_s = statistics.median(sample.wait_s for sample in samples)
    share = statistics.median(sample.wait_s / sample.seconds for sample in samples)
    if wait_s < CLOCK_SLACK_S or share < UNFINISHED_SHARE:
        return None
    return (
        f"The port returns {units.seconds(wait_s)} before the device has finished: it does not "
        "synchronise, or leaves work on a side stream. That wait is counted in its time."
    )


def gpu_library_imported(path: Path) -> str | None:
    """A library that shows the port in this file to be meant for a GPU."""
    with tokenize.open(path) as source:
        nodes = ast.walk(ast.parse(source.read()))
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            parent = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                for module in GPU_ONLY_MODULES:
                    if f"{parent}{alias.name}.".startswith(f"{module}."):
                        return module
    return None


def _much_slower(seconds: float, other_s: float) -> bool:
    return seconds > CACHE_GAIN * other_s + CLOCK_SLACK_S
