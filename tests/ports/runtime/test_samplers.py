"""Every sampler beside the installed method: the same values, and the same state afterwards."""

import random

import numba
import numpy as np
import pytest

from ports.ops.random import NUMPY_SAMPLERS
from ports.runtime import numpy_samplers, python_samplers
from ports.runtime.kernel_draws import drawn_by
from ports.runtime.rewind import rewinder
from ports.runtime.streams import run_drawing
from tests.ports.front.test_draws import exactly

MAKERS = {
    "generator": np.random.default_rng,
    "legacy": np.random.RandomState,
    "python": random.Random,
}
SAMPLERS = {
    name: function
    for module in (numpy_samplers, python_samplers)
    for name, function in vars(module).items()
    if hasattr(function, "trials")
}


def arguments(name, rng):
    """Valid ones, of any magnitude."""
    method = name.partition("_")[2]
    count, chance = int(10 ** rng.uniform(0, 5)), rng.choice([0.0, 1.0, *rng.random(18)])
    weights = rng.random(count % 9 + 1)
    special = {
        "many_random": (count % 1300,),
        "many_poisson": (count % 1300, 2 ** rng.uniform(-6, 5)),
        "many_standard_normal": (count % 700,),
        "many_randint": (count % 1300, -3, int(2 ** rng.uniform(0, 36)) - 3),
        "integers": (-count, int(2 ** rng.uniform(0, 62))),
        "randint": (-count, int(2 ** rng.uniform(0, 62))),
        "randrange": (int(2 ** rng.uniform(0, 62)),),
        "getrandbits": (count % 64,),
        "binomial": (count - 1, float(chance)),
        "geometric": (max(float(chance), 1e-9),),
        "triangular": tuple(np.sort(rng.normal(size=3)).tolist()),
        "permutation": (count % 50,),
        "distinct": (count, int(count * chance**8)),
        "weighted": (weights.cumsum(), count % 4),
    }
    plain = (float(10 ** rng.uniform(-1.3, 2)) for _ in SAMPLERS[name].trials[0])
    return special.get(method) or tuple(plain)


def assert_exact(name, function, seeds, draws):
    kind, _, method = name.partition("_")
    for seed in range(seeds):
        ours, theirs, rng = MAKERS[kind](seed), MAKERS[kind](seed), np.random.default_rng(seed)
        for _ in range(draws):
            args = arguments(name, rng)
            if rng.random() < 0.3:  # leaves half a word, or a spare normal
                other = "gauss" if kind == "python" else rng.choice(["choice", "normal"])
                for each in (ours, theirs):
                    getattr(each, other)(*(0, 1) if kind == "python" else (5,))
            got = run_drawing(function, [SAMPLERS[name]], [ours], *args)
            size = () if method.startswith("many_") else (None,)
            expected = drawn_by(theirs, method.removeprefix("many_"), *size, *args)
            assert np.array_equal(got, expected), (seed, args)
        assert exactly(ours) == exactly(theirs)


def test_the_table_names_only_samplers_that_exist():
    named = {f"{kind}_{method}" for method in NUMPY_SAMPLERS for kind in ("generator", "legacy")}
    assert named <= SAMPLERS.keys()


@pytest.mark.parametrize("name", SAMPLERS)
def test_as_python(name):
    assert_exact(
        name, SAMPLERS[name], seeds=2, draws=3 if "distinct" in name or "many" in name else 20
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", SAMPLERS)
def test_compiled(name):
    function = SAMPLERS[name]
    kernel = numba.njit(lambda stream, *args: function(stream, *args))
    assert_exact(name, kernel, seeds=25, draws=10 if "distinct" in name else 100)


@pytest.mark.slow
@pytest.mark.parametrize("args", [(100, 0.4), (3000, 0.5), (10**6, 0.9), (10**12, 1e-9)])
def test_the_legacy_binomial_on_its_rare_paths(args):
    @numba.njit
    def kernel(stream, trials, chance):
        return np.array(
            [numpy_samplers.legacy_binomial(stream, trials, chance) for _ in range(10**6)]
        )

    got = run_drawing(kernel, [], [np.random.RandomState(1)], *args)
    assert np.array_equal(got, np.random.RandomState(1).binomial(*args, 10**6))


@pytest.mark.parametrize(
    "make", [*MAKERS.values(), lambda seed: np.random.RandomState(np.random.PCG64(seed))]
)
@pytest.mark.parametrize("before", [0, 1])
def test_rewinding_restores_spare_normals_too(make, before):
    source = make(1)
    normal = getattr(source, "gauss", None) or source.normal
    for _ in range(before):
        normal(0, 1)
    state, rewind = exactly(source), rewinder(source)
    for _ in range(701):
        normal(0, 1)
    rewind()
    assert exactly(source) == state
