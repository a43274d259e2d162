"""Every example and many random programs, through each printer, against the original."""

import itertools
import os
import re
import shutil
import subprocess
import sys
import types
from pathlib import Path

import numpy as np
import pytest

from ports.port import Declined
from tests.support import kernel_random, nvrtc
from tests.support.cuda_on_cpu import emulate
from tests.support.kernel_ports import Compiled
from tests.support.kernel_programs import EXAMPLES, example

PARALLEL = [name for name, (_, _, gpu) in EXAMPLES.items() if gpu]
GPU_TARGETS = ["cuda", "numba-cuda"]


def compiled_example(folder, name, target):
    function, args = example(name)
    return Compiled(folder, function, target, args)


def compiled_random(folder, seed, target):
    function = kernel_random.random_function(folder, seed)
    return Compiled(folder, function, target, kernel_random.arguments(seed, 5))


@pytest.mark.parametrize("name", EXAMPLES)
def test_cpu_port_agrees_at_other_sizes(tmp_path, name):
    port = compiled_example(tmp_path, name, "cpu").interpret()
    for size in (6, 9):
        assert port.agrees_on(*example(name, size)[1]), port.reason


@pytest.mark.parametrize("seed", range(50))
def test_random_program_agrees_on_the_cpu(tmp_path, seed):
    port = compiled_random(tmp_path, seed, "cpu").interpret()
    assert port.agrees_on(*kernel_random.arguments(seed, 5)), port.reason
    for size in (0, 1):  # where it may fall back, but may not be wrong
        port.agrees_on(*kernel_random.arguments(seed, size))


QUICK = ["integer_rules", "fares", "julia_flat"]


@pytest.mark.parametrize(
    "name", [n if n in QUICK else pytest.param(n, marks=pytest.mark.slow) for n in EXAMPLES]
)
def test_numba_compiles_the_cpu_port(tmp_path, name):
    port = compiled_example(tmp_path, name, "cpu").load()
    assert port.agrees_on(*example(name, 40)[1]), port.reason


def test_cpu_threads_combine_their_chunks(tmp_path):
    port = compiled_example(tmp_path, "leftovers", "cpu").load()
    port.module.chunk_count = lambda iterations, work: 5
    assert port.agrees_on(*example("leftovers", 40)[1])


def test_gpu_schedules_agree_on_the_simulator(tmp_path):
    seeds = [str(seed) for seed in range(24)]
    command = [sys.executable, "-m", "tests.support.kernel_simulator", tmp_path, *PARALLEL, *seeds]
    environment = os.environ | {"NUMBA_ENABLE_CUDASIM": "1"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    outcomes = dict(line.split(" ", 1) for line in done.stdout.splitlines())
    assert {name: outcomes[name] for name in PARALLEL} == dict.fromkeys(PARALLEL, "same")
    assert sum(outcomes[seed] == "same" for seed in seeds) >= len(seeds) // 2


CARDS = [(12, 61), (13, 120), (12, 70), (13, 75), (12, 120), (13, 90), (12, 86)]


@pytest.mark.parametrize(
    ("name", "cuda_major", "architecture"),
    [
        pytest.param(name, *card, marks=[] if card == turn else pytest.mark.slow)
        for name, turn in zip(PARALLEL, itertools.cycle(CARDS))
        for card in CARDS
    ],
)
def test_cuda_source_compiles(tmp_path, name, cuda_major, architecture):
    """By default, the examples take the cards in turn."""
    module = emulate(compiled_example(tmp_path, name, "cuda")).module
    sources = []
    module._compiled = lambda source, *_: sources.append(source) or (lambda *_, **__: None)
    for kernel in [value for key, value in vars(module).items() if re.search(r"_line\d", key)]:
        kernel(1, *[7] * 9)
    assert sources
    for source in sources:
        assert not nvrtc.errors(source, cuda_major, architecture)


@pytest.mark.parametrize(
    "name", ["pair_forces", pytest.param("integer_rules", marks=pytest.mark.slow)]
)
def test_numba_cuda_kernels_compile(tmp_path, monkeypatch, name):
    from numba import cuda, typeof

    device = types.SimpleNamespace(compute_capability=(9, 0))
    monkeypatch.setattr("numba.cuda.dispatcher.get_current_device", lambda: device)
    compiled = compiled_example(tmp_path, name, "numba-cuda").load()
    listings = []

    def compile_instead(kernel, width, *args, waits=False, steps=False):
        room = (np.empty(1), np.empty(1, np.int64)) if waits else ()
        signature = tuple(map(typeof, args + room))
        listings.append(cuda.compile_ptx(kernel.py_func, signature, cc=(9, 0))[0])

    compiled.module.cp, compiled.module.launch = np, compile_instead
    compiled.module.element = lambda array, *index: np.zeros_like(array)[index]
    getattr(compiled.module, f"{compiled.port.entry}_on_device")(*example(name)[1])
    assert listings and all(".visible" in listing for listing in listings)


@pytest.mark.gpu
@pytest.mark.parametrize("target", GPU_TARGETS)
@pytest.mark.parametrize("name", PARALLEL)
def test_gpu_port_agrees_at_other_sizes(tmp_path, name, target):
    port = compiled_example(tmp_path, name, target).load()
    for size in (6, 130):
        assert port.agrees_on(*example(name, size)[1]), port.reason


@pytest.mark.gpu
@pytest.mark.parametrize("target", GPU_TARGETS)
@pytest.mark.parametrize("seed", range(30))
def test_random_program_agrees_on_the_gpu(tmp_path, seed, target):
    try:
        port = compiled_random(tmp_path, seed, target).load()
    except Declined as refusal:
        assert "one GPU thread" in str(refusal)
        return
    for size in (5, 40):
        assert port.agrees_on(*kernel_random.arguments(seed, size)), port.reason


@pytest.mark.gpu
@pytest.mark.skipif(not shutil.which("compute-sanitizer"), reason="needs compute-sanitizer")
@pytest.mark.parametrize("tool", ["memcheck", "racecheck"])
def test_kernels_are_clean_under_the_sanitizer(tool):
    sample = "pair_forces or edit_distance or relax_until or standardise or leftovers or factor"
    schedules = "awkward and (pulse or pressure or plate or tally or filter_rows)"
    files = [__file__, Path(__file__).parents[1] / "schedule" / "test_cuda_threads.py"]
    chosen = f"(gpu_port and not numba and ({sample})) or ({schedules})"
    tests = [sys.executable, "-m", "pytest", *files, "-k", chosen]
    command = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "9", *tests]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:]


def large_maps(grid, line):
    grid[1:] = grid[1:] * 2 + line[: grid.shape[1]]
    line *= 3
    return np.histogram(grid, 7)[0], grid.sum(axis=0), grid.max(axis=1), line.sum()


@pytest.mark.gpu
def test_schedules_for_large_arrays_agree_at_any_size(tmp_path):
    rng = np.random.default_rng(0)
    shapes = [((1201, 1003), 1_200_003), ((3, 5), 6), ((70, 9000), 9001)]
    calls = [(rng.normal(size=grid), rng.normal(size=line)) for grid, line in shapes]
    port = Compiled(tmp_path, large_maps, "cuda", calls[0]).load()
    assert any(s.buffer.home == "thread" for s in port.ir.allocations)  # a batch of rows
    assert "atomics-in-shared-memory" in port.ir.changed_by
    assert all(port.agrees_on(*call) for call in calls)
