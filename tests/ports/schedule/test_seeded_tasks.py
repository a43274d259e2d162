"""A loop whose rounds seed their own generators runs in parallel, with the original's numbers."""

import copy
import random

import numpy as np
import pytest

from tests.ports.front.test_draws import CALLS, DATA, assert_exact, compiled, exactly, run_port
from tests.support import nvrtc
from tests.support.cuda_on_cpu import emulate
from tests.support.kernel_ports import assert_same

HEADER = "from numpy.random import PCG64, Generator, default_rng"
PARAMETERS = "seed, count, children, x, k, items"
SEEDINGS = {
    "rng = np.random.default_rng(seed + task)": "Generator",
    "rng = default_rng(children[task])": "Generator",
    "rng = Generator(PCG64(seed=seed * 2**30 + task))": "Generator",
    "rng = np.random.default_rng([seed, task])": "Generator",
    "rng = np.random.RandomState(seed + task)": "RandomState",
    "rng = np.random; rng.seed(seed + task)": "RandomState",
    "rng = random.Random(seed * 2**30 + task)": "Random",
    "rng = random; rng.seed(seed + task)": "Random",
}
_NUMPYS = """random() | normal(1, 2) | exponential(2) | gamma(0.3 + task % 3) | poisson(task % 40)
    | normal(size=3).sum() | choice(4, p=x)"""
ON_A_GPU = {
    "Generator": f"{_NUMPYS} | integers(-3, 5) | integers(2**32) | integers(3 * 2**61) / 2**60",
    "RandomState": f"{_NUMPYS} | randint(-3, 5) | randint(2**32) | randint(3 * 2**61) / 2**60",
    "Random": """random() | gauss(1, 2) | normalvariate(0, 1) | expovariate(2) | randint(0, 5)
    | randrange(3 * 2**40) / 2**40 | choice(items)""",
}


def arguments(count, seed=5):
    return seed, count, np.random.SeedSequence(seed).spawn(count), *copy.deepcopy(DATA)


def tasks(folder, seeding, calls, count, target="cpu"):
    """How often each task draws depends on what it has drawn."""
    body = [
        f"found = np.zeros((count, {len(calls)}))",
        "for task in range(count):",
        f"    {seeding}",
        "    i = 1",
        "    while rng.random() < 0.9:",
        *(f"        found[task, {at}] += np.sum(rng.{call})" for at, call in enumerate(calls)),
        "return found",
    ]
    args = arguments(count)
    port = compiled(folder, body, *args, target=target, parameters=PARAMETERS, header=HEADER)
    assert any(note.text.startswith("iterations run in parallel") for note in port.port.notes)
    return port


def on_a_gpu(folder, seeding):
    calls = [call.strip() for call in ON_A_GPU[SEEDINGS[seeding]].split("|")]
    return tasks(folder, seeding, calls, 300, "cuda")


def assert_agrees(port, count):
    """A GPU's logarithms may differ in the last bit, and so may a spare normal."""

    def outcome(function):
        random.seed(0)
        np.random.seed(0)
        args = arguments(count, 9)
        return (
            function(*args),
            args[3],
            np.random.normal(size=3),
            [random.gauss(0, 1) for _ in range(3)],
        )

    assert_same(outcome(port.function), outcome(lambda *args: run_port(port, *args)))


def some_calls(seeding, count):
    calls = [call for call in CALLS[SEEDINGS[seeding]] if "2**50" not in call]
    return random.Random(seeding).sample(calls, count)


@pytest.mark.parametrize("seeding", SEEDINGS)
def test_on_threads(tmp_path, seeding):
    port = tasks(tmp_path, seeding, ["random()"], 4).interpret()
    for count in (1, 4):
        assert_exact(port, *arguments(count))


@pytest.mark.slow
@pytest.mark.parametrize("seeding", SEEDINGS)
def test_once_compiled(tmp_path, seeding):
    port = tasks(tmp_path, seeding, some_calls(seeding, 8), 400).load()
    assert_agrees(port, 400)


@pytest.mark.slow
@pytest.mark.parametrize("seeding", SEEDINGS)
def test_as_cuda_on_the_cpu(tmp_path, seeding):
    assert_agrees(emulate(on_a_gpu(tmp_path, seeding)), 300)


@pytest.mark.gpu
@pytest.mark.parametrize("seeding", SEEDINGS)
def test_on_a_gpu(tmp_path, seeding):
    assert_agrees(on_a_gpu(tmp_path, seeding).load(), 500)


@pytest.mark.parametrize(
    "body",
    [
        "for s in np.random.SeedSequence(seed).spawn(count): | x[0] += default_rng(s).random()",
        "for t in range(count): | x[0] += random.random(); random.seed(t); x *= random.random()",
        "for task in range(count): | np.random.seed(task) | if np.random.rand() < 0.5: continue",
        "for t in range(count): | np.random.seed(t) | x += np.fft.fft(np.random.rand(4)).real",
        "for task in range(count): | rng = default_rng(task) | x[:] = rng.gamma(x) + 1",
        "for a in range(3): | for b in range(count): x[a] += default_rng(a * 9 + b).normal()",
        "for task in range(0): | np.random.seed(task) | x[0] += np.random.randn()",
    ],
)
def test_other_patterns_keep_their_numbers(tmp_path, body):
    head, *rest = body.split(" | ")
    lines, args = [head, *(f"    {line}" for line in rest), "x *= 1.0"], arguments(5)
    port = compiled(tmp_path, lines, *args, parameters=PARAMETERS, header=HEADER).interpret()
    assert_agrees(port, 5)


def test_a_seed_that_numpy_refuses_falls_back(tmp_path):
    port = tasks(tmp_path, "rng = np.random; rng.seed(seed + task)", ["rand()"], 4).interpret()
    before = exactly(np.random.get_state())
    with pytest.raises(port.module.Fallback):
        run_port(port, 2**32 - 2, *arguments(4)[1:])
    assert exactly(np.random.get_state()) == before


@pytest.mark.slow
@pytest.mark.parametrize("cuda_major", [12, 13])
def test_nvrtc_compiles_the_samplers(tmp_path, cuda_major):
    for seeding in dict(map(reversed, SEEDINGS.items())).values():
        module = emulate(port := on_a_gpu(tmp_path, seeding)).module
        failures = []
        module._compiled = lambda source, *_, failures=failures: (
            failures.append(nvrtc.errors(source, cuda_major, 90)) or (lambda *_, **__: None)
        )
        module.set_twister = lambda *_: None
        run_port(port, *arguments(300))
        assert failures and not any(failures)
