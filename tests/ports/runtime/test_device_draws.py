"""The GPU's arrays of random numbers beside the generator's own, with the state that they leave."""

import copy
import functools
import random
import types
from dataclasses import replace

import numpy as np
import pytest

from ports.bundle import standalone
from ports.runtime.device_draws_source import CUDA_PCG64, CUDA_PCG64_ARRAYS, CUDA_TWISTER
from ports.schedule.device import GPU
from tests.ports.front.test_draws import compiled, exactly, run_port
from tests.support import cuda_on_cpu, nvrtc
from tests.support.porting import load_module

GENERATOR, LEGACY, PYTHON = np.random.default_rng, np.random.RandomState, random.Random
DRAWS = [
    (GENERATOR, "standard_normal", ()), (LEGACY, "standard_normal", ()),
    (GENERATOR, "integers", (-3, 2**31 + 5)), (GENERATOR, "random", ()),
    (GENERATOR, "standard_exponential", ()), (GENERATOR, "integers", (0, 6)),
    (LEGACY, "random", ()), (LEGACY, "standard_exponential", ()), (LEGACY, "randint", (-2, 7)),
    (PYTHON, "random", ()), (PYTHON, "randrange", (5,)),
]  # fmt: skip


@pytest.fixture(scope="module")
def on_cpu(tmp_path_factory):
    folder = tmp_path_factory.mktemp("device_draws")
    text = standalone("from ports.runtime.device_draws import drawn_on_device\n")
    module = load_module(folder / "draws.py", text.replace("import cupy as cp", "cp = None"))
    cuda = types.SimpleNamespace(runtime=types.SimpleNamespace(getDevice=lambda: 0))
    module.cp = types.SimpleNamespace(**vars(np) | {"cuda": cuda, "asnumpy": np.asarray})
    module.multiprocessors = lambda device: cuda_on_cpu.MULTIPROCESSORS
    module._blocks_at_once = lambda kernel, threads: cuda_on_cpu.BLOCKS_AT_ONCE
    module._compiled = functools.cache(lambda source, *_: cuda_on_cpu.built(source, folder))
    module.FEWEST_ON_DEVICE, module._MOST_TRIES = 1, 2**14
    return module


def assert_same_stream(module, monkeypatch, make, method, args, counts):
    by_host = module.drawn_by
    for seed, count in enumerate(counts):
        ours = make(seed)
        if seed % 2:  # leaves half a word, or a spare normal
            ours.choice([1, 2, 3])
            (ours.gauss if make is PYTHON else ours.normal)(0, 1)
        theirs = copy.deepcopy(ours)
        kind = type(ours), type(getattr(ours, "_bit_generator", None))
        with np.errstate(all="ignore"), monkeypatch.context() as patch:
            assert module._device_agrees(kind, method)
            patch.setattr(module, "drawn_by", None)
            found = module.cp.asnumpy(module.drawn_on_device(ours, method, (count,), *args))
        expected = by_host(theirs, method, (count,), *args)
        assert found.dtype == expected.dtype
        passes_log = method.startswith("standard")
        np.testing.assert_allclose(found, expected, rtol=1e-15 * passes_log, atol=0)
        assert exactly(ours) == exactly(theirs)


@pytest.mark.parametrize(
    ("make", "method", "args"),
    [pytest.param(*draw, marks=[pytest.mark.slow] * (at != 1)) for at, draw in enumerate(DRAWS)],
)
def test_as_threads_on_the_cpu(on_cpu, monkeypatch, make, method, args):
    counts = 1, 1, 2, 2, 255, 256, 312, 624, 20_001, 70_000
    assert_same_stream(on_cpu, monkeypatch, make, method, args, counts)


@pytest.mark.slow
def test_other_generators_and_methods_draw_on_the_host(on_cpu):
    for bits, method, args in [
        (np.random.Philox, "random", ()),
        (np.random.PCG64, "poisson", (3.0,)),
        (np.random.PCG64, "integers", (0, 2**40)),
    ]:
        ours, theirs = np.random.Generator(bits(1)), np.random.Generator(bits(1))
        found = on_cpu.drawn_on_device(ours, method, (4, 5), *args)
        assert np.array_equal(found, getattr(theirs, method)(*args, size=(4, 5)))
        assert exactly(ours) == exactly(theirs)


@pytest.mark.slow
@pytest.mark.parametrize("cuda_major", [12, 13])
def test_nvrtc_compiles_the_kernels(cuda_major):
    heads = [
        f"constexpr long long EACH = 256, METHOD = {n}, COUNTS_ONLY = {n % 2};" for n in range(4)
    ]
    for source in (CUDA_TWISTER, *(head + CUDA_PCG64 + CUDA_PCG64_ARRAYS for head in heads)):
        assert not nvrtc.errors(source, cuda_major, 90)


@pytest.mark.gpu
@pytest.mark.parametrize(("make", "method", "args"), DRAWS)
def test_on_a_gpu(monkeypatch, make, method, args):
    from ports.runtime import device_draws

    assert_same_stream(device_draws, monkeypatch, make, method, args, (2**18, 5_000_001))


@pytest.mark.gpu
@pytest.mark.parametrize("make", [GENERATOR, LEGACY])
def test_a_port_on_a_gpu(tmp_path, make):
    body = [
        "ends = rng.normal(1, 2, n)",
        "for i in range(n):",
        "    for step in range(3):",
        "        ends[i] += rng.uniform(-1, 1) ** 2",
        "return ends",
    ]
    port = compiled(tmp_path, body, make(0), 300_000, target="cuda", parameters="rng, n").load()
    ours, theirs = make(1), make(1)
    found, expected = run_port(port, ours, 300_000), port.function(theirs, 300_000)
    np.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-12)
    assert exactly(ours) == exactly(theirs)


STEPS = {
    "rebound": ["    price = price * np.exp(0.01 * rng.standard_normal(paths))"],
    "twice": ["    price += rng.normal(0, 1, paths) * rng.normal(step, 2, paths) / 99"],
    "summed": ["    price[step % 9] += rng.random(paths).mean()"],
}


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("make", [GENERATOR, LEGACY])
@pytest.mark.parametrize(
    "on_gpu",
    [pytest.param(False, marks=pytest.mark.slow), pytest.param(True, marks=pytest.mark.gpu)],
)
def test_a_time_loops_arrays_are_drawn_in_strips(tmp_path, monkeypatch, make, step, on_gpu):
    monkeypatch.setattr(
        "ports.emit.target.GPU", replace(GPU, strip_elements=2**19 if on_gpu else 999)
    )
    body = ["price = np.ones(paths)", "for step in range(2, 11):", *STEPS[step], "return price"]
    paths = 70_000 if on_gpu else 300
    port = compiled(tmp_path, body, make(0), 70_000, target="cuda", parameters="rng, paths")
    assert "draw-ahead" in port.ir.changed_by
    port = port.load() if on_gpu else cuda_on_cpu.emulate(port)
    ours, theirs = make(1), make(1)
    np.testing.assert_allclose(run_port(port, ours, paths), port.function(theirs, paths), 1e-10)
    assert ours.random() == theirs.random()
