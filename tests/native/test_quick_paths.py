"""Each quick path beside Python and NumPy, on every mix of awkward operands."""

import copy
import heapq
import itertools
import math
import random
from collections import Counter, OrderedDict, defaultdict
from fractions import Fraction

import numpy as np
import pytest

from tests.support.native_ports import Ported, attempt, described


def operations():
    def added(a, b):
        a += b
        return a

    def scaled(a, b):
        a *= b
        return a

    def put(a, b, c):
        a[b] = c

    def put_at(a, b, c, d):
        a[b, c] = d

    def put_nested(a, b, c, d):
        a[b][c] = d

    def pair(a):
        first, second = a
        return second, first

    return {
        "two": [
            lambda a, b: a + b, lambda a, b: a - b, lambda a, b: a * b, lambda a, b: a / b,
            lambda a, b: a // b, lambda a, b: a % b, lambda a, b: a & b, lambda a, b: a | b,
            lambda a, b: a ^ b, lambda a, b: a >> b, lambda a, b: a < b, lambda a, b: a == b,
            lambda a, b: a != b, lambda a, b: a >= b, lambda a, b: 1 if a <= b else 0,
            lambda a, b: 1 if a > b else 0, lambda a, b: 1 if a == b else 0, added, scaled,
            lambda a, b: (a * b - a) / (b + b),
            lambda a, b: a in b, lambda a, b: a[b], lambda a, b: min(a, b), lambda a, b: a or b,
            lambda a, b: a.get(b, 5),
        ],
        "growing": [lambda a, b: a**b, lambda a, b: a << b],
        "one": [
            lambda a: -a, lambda a: not a, lambda a: [*a], lambda a: [(x,) for x in a], pair,
            lambda a: abs(a), lambda a: len(a), lambda a: len(a[0]), lambda a: a == "ab",
            lambda a: a in [0, 2], lambda a: a["ab"], lambda a: a > 7, lambda a: math.sqrt(a),
            lambda a: float("-inf") < a < float("inf"),
        ],
        "get": [lambda a, b, c: a[b, c], lambda a, b, c: a[b][c], lambda a, b, c: (b, c) in a],
        "put": [put], "put two": [put_at, put_nested],
        "fold": [
            lambda a: sum(x for x in a), lambda a: max(x for x in a), lambda a: min(x for x in a),
            lambda a: any(x for x in a), lambda a: all(x for x in a),
        ],
    }  # fmt: skip


class Plain:
    def __repr__(self):
        return "Plain()"


NUMBERS = [
    0, 1, -1, 2, 7, -7, 300, 2**53 + 1, 2**63 - 1, -(2**63), 2**64, True, False, 0.0, -0.0, 0.5,
    -2.5, 2.0, 7.0, 2.0**53, 1e308, math.inf, math.nan, np.int64(3), np.int64(-2), np.int64(2**62),
    np.int64(0), np.float64(2), np.float64(-0.75), np.float64(0), np.float64(1e308), np.True_,
    np.False_, np.uint8(200), np.uint8(2), np.int8(-100), np.int32(70000), np.float32(0.1),
    0.3 - 1.7j, 0j, -0.0 + 1e200j, np.complex128(1j),
]  # fmt: skip
GRID = np.arange(12.0).reshape(3, 4) / 7
ARRAYS = [
    np.array([0.3, -1.5, 2.0]), np.array([3, 0, -2]), np.array([True, False, True]), GRID, GRID.T,
    np.array([1e308, np.nan, -0.0]), np.array([5, 200], np.uint8), np.array([None, "a", 2], object),
    np.array(2.0), np.array([]), np.array([1.0, 2.0], ">f8"), np.array([[1, 2], [3, 4]]),
    np.arange(12.0).reshape(3, 4)[:2, 1:3], np.array([0, 2, 1]),
]  # fmt: skip
OTHERS = [
    None, "", "ab", (), (1, 2), (1.0, 2), (1, "ab"), [1, 2], [0.5, 7, True], [[1, 2], [3]],
    Fraction(1, 2), {1: 2, "ab": 3, (1, 2): 4, -1: 5, 0.5: 6, None: 7}, {1: {2: 3}}, {"ab": 1},
    {7, (1, 2), "ab", -2}, defaultdict(int, {1: 5}), Counter("ab"), OrderedDict({1: 2}),
    slice(1, None), slice(None, None, -1), [0.1, 0.2, 0.3, 1e16, 1, -1e16],
    (1, np.int64(3)), (1, 2, 0), (math.nan, 1), "aé€", {(1, 1): 2, (1, 2): 3, (1, 2, 0): 4},
    [1, 0.1, np.float64(0.2), 0.3], [2**62, 2**62, 0.1, 0.2], Plain(),
]  # fmt: skip
SMALL = [0, 1, -1, 2, 300, True, 0.5, np.int64(1), np.uint8(1), "ab", None, slice(None), (1, 2)]
VALUES = NUMBERS + ARRAYS + OTHERS


@pytest.fixture(scope="module")
def ported(tmp_path_factory):
    return Ported(tmp_path_factory.mktemp("port"), operations)


def is_huge(a, b):
    """As `[1] * 2**62` is."""
    has_items = any(
        isinstance(x, str | list | tuple) or getattr(x, "dtype", 0) == "O" for x in (a, b)
    )
    return has_items and any(isinstance(x, int | np.integer) and abs(int(x)) > 300 for x in (a, b))


def run(function, args):
    args = [copy.deepcopy(a) if hasattr(a, "__setitem__") else a for a in args]
    return attempt(function, *args), described(args)


def differences(own, compiled, cases):
    found = ((args, run(own, args), run(compiled, args)) for args in cases)
    return [each for each in found if each[1] != each[2]][:3]


CASES = {
    "two": [p for p in itertools.product(VALUES, VALUES) if not is_huge(*p)],
    "growing": [
        *itertools.product(NUMBERS + ARRAYS, [*SMALL[:9], 63, np.int8(3), np.True_, 2.0, 5])
    ],
    "one": [(value,) for value in VALUES],
    "fold": [(value,) for value in VALUES],
    "get": [*itertools.product(ARRAYS + OTHERS, SMALL, SMALL)],
    "put": [*itertools.product(ARRAYS + OTHERS, SMALL, [*SMALL[3:10], -1, np.True_, *ARRAYS[:2]])],
    "put two": [*itertools.product(ARRAYS + OTHERS, SMALL, SMALL, [2.5, 300])],
}


@pytest.mark.parametrize("most", [150, pytest.param(None, marks=pytest.mark.slow)])
@pytest.mark.parametrize("family", CASES)
def test_operators(ported, family, most):
    pairs = zip(operations()[family], ported()[family], strict=True)
    for at, (own, compiled) in enumerate(pairs):
        cases = random.Random(at).sample(CASES[family], len(CASES[family]))[:most]
        assert not differences(own, compiled, cases), at


def test_a_square_rounds_as_pow_does(ported):
    power, rng = ported()["growing"][0], random.Random(1)
    values = [rng.uniform(-9, 9) for _ in range(100_000)]
    assert [power(x, 2) for x in values] == [x**2 for x in values]


def quick(ported, function):
    return lambda *args, **options: ported.module.COMPILED._module.call(function, *args, **options)


ONE = [
    np.var, np.std, np.prod, np.cumsum, np.zeros_like,
    len, abs, int, float, round, sum, min, max, copy.deepcopy, math.floor, math.ceil, math.sqrt,
    math.exp, math.log, math.sin, math.tanh, np.sqrt, np.exp, np.log, np.abs, np.floor, np.sign,
    np.square, np.sum, np.max, np.min, np.argmax, np.argmin, np.mean, np.array, np.linalg.norm,
    np.ndarray.copy, np.ndarray.sum, np.ndarray.max, np.any, np.all, np.count_nonzero,
    np.flatnonzero, np.where, str, format, list.pop,
]  # fmt: skip
TWO = [
    np.cross, np.isclose, complex,
    min, max, math.pow, math.atan2, np.maximum, np.hypot, np.divide, np.dot, list.index, list.count,
    list.remove, list.append, dict.get, set.add, list.pop,
]  # fmt: skip


@pytest.mark.parametrize("most", [100, pytest.param(None, marks=pytest.mark.slow)])
def test_library_functions(ported, most):
    ported()
    pairs = random.Random(0).sample(CASES["two"], len(CASES["two"]))[:most]
    rounded = [*itertools.product([0.125, 2.675, -0.001, np.float64(1.23456), 7], range(-1, 4))]
    triples = random.Random(0).sample([*itertools.product(NUMBERS, repeat=3)], most or 5000)
    trials = [(f, CASES["one"]) for f in ONE] + [(f, pairs) for f in TWO]
    for function, cases in [
        *trials,
        (round, rounded),
        (pow, CASES["growing"][:most]),
        (isinstance, [*itertools.product(VALUES, [Plain, list, float, (str, int), (), 2])]),
        (np.array, [*itertools.product(VALUES, [float, np.float64, int, None])]),
        (np.clip, triples),
    ]:
        assert not differences(function, quick(ported, function), cases), function


@pytest.mark.parametrize("items", [[1, 2.0, 2, 5], [(1, "a"), (1.0, "b"), (0, 0), (1, 2)], NUMBERS])
def test_a_heap_keeps_its_order_among_equals(ported, items):
    ported()
    heap, rng = [], random.Random(0)
    for _ in range(150):
        case = (heap, rng.choice(items)) if rng.random() < 0.6 else (heap,)
        function = heapq.heappush if case[1:] else heapq.heappop
        assert not differences(function, quick(ported, function), [case])
        attempt(function, *case)


def test_an_underflow_is_left_to_numpy(ported):
    tiny = [np.float64(1e-200), np.array([1e-200, 1.0, 0.0]), 1e200, 2.0, np.float64(5e-324)]
    pairs, singles = [*itertools.product(tiny, tiny)], [(x,) for x in (*tiny, -800.0, [5e-324, 0])]
    with np.errstate(under="raise"):
        for family in ("two", "growing"):
            for own, compiled in zip(operations()[family], ported()[family], strict=True):
                assert not differences(own, compiled, pairs)
        for function in (np.exp, np.square, np.mean, np.std, np.prod, np.linalg.norm):
            assert not differences(function, quick(ported, function), singles), function
        for function in (np.dot, np.cross):
            assert not differences(function, quick(ported, function), pairs), function


def test_long_sums_and_products_keep_their_order(ported):
    ported()
    for size in range(1, 300, 7):
        x = np.random.default_rng(size).normal(size=size)
        for function in (
            np.sum,
            np.mean,
            np.linalg.norm,
            np.exp,
            np.tanh,
            np.std,
            np.prod,
            np.cumsum,
        ):
            assert not differences(function, quick(ported, function), [(x,), (x.tolist(),)])


ITEMS, THINGS = [*range(40)], [Plain(), Plain()]
PYTHON_DRAWS = [
    ("random",), ("randint", 0, 1), ("randint", 3, 2), ("randint", 0, 2**40),
    ("randint", np.int64(1), 8), ("randrange", 1), ("randrange", 0), ("randrange", -4, 2**31),
    ("uniform", 1, np.float64(3)), ("expovariate", 0), ("expovariate", 2), ("gauss", 0, 2),
    ("normalvariate", 1.5, 2), ("choice", []), ("choice", range(3, 9)), ("choice", "abc"),
    ("shuffle", ITEMS), ("shuffle", []), ("sample", ITEMS, 2), ("sample", ITEMS, 7),
    ("sample", range(500), 30), ("sample", ITEMS, 41), ("sample", ITEMS[:9], {"k": 3}),
    ("choices", ITEMS, {"k": 3}), ("choices", "abc", {"weights": [0.2, 0, 3], "k": 4}),
    ("choices", "ab", [0, 0]), ("choices", "ab", {"cum_weights": [1, 3]}),
]  # fmt: skip
NUMPY_DRAWS = [
    ("random",), ("random", 3), ("random", (2, 2)), ("uniform", {"high": 3}), ("uniform", 2, 1),
    ("normal",), ("normal", 1, {"scale": 2, "size": 3}), ("normal", 0, -1), ("exponential", 2),
    ("shuffle", ITEMS), ("shuffle", ARRAYS[1]), ("shuffle", GRID), ("choice", 1), ("choice", 0),
    ("choice", 7, 3), ("choice", [1, 2.5]), ("choice", ARRAYS[1], {"p": [0.5, 0, 0.5]}),
    ("choice", 2, {"p": [0.5, 0.6]}), ("choice", ["a", "bcd", ""]), ("choice", THINGS),
    ("choice", range(9)), ("choice", [True, False]), ("choice", [(1, 2), (3, 4)]),
    ("choice", 9, 3, False), ("choice", ["a", 1]), ("binomial", 1, 0.3), ("binomial", 0, 0.3),
    ("binomial", 40, 0.9, 5), ("binomial", 5, 1), ("binomial", 99, 0.5), ("poisson", 0),
    ("poisson", 2.5), ("poisson", 12), ("poisson", {"size": 3}), ("binomial", 60, 0.5),
    ("choice", 3, {"size": 2, "p": np.array([0.1, 0.2, 0.7])}),
]  # fmt: skip
INTEGERS = [
    (2,),
    (1,),
    (0,),
    (-3, 1000),
    (0, 3 * 2**30),
    (2**40,),
    (5, {"size": 3}),
    (np.int64(4), 9),
]
LEGACY_DRAWS = [
    ("rand",),
    ("rand", 2),
    ("rand", 2, 3),
    ("randn",),
    ("randn", 3),
    ("random_sample",),
]


@pytest.mark.parametrize(
    ("make", "draws"),
    [
        (random.Random, PYTHON_DRAWS),
        (np.random.RandomState, NUMPY_DRAWS + LEGACY_DRAWS + [("randint", *a) for a in INTEGERS]),
        (np.random.default_rng, NUMPY_DRAWS + [("integers", *a) for a in INTEGERS]),
    ],
)
def test_any_mix_of_draws_follows_the_stream(ported, make, draws):
    ported()
    for seed in range(4):
        own, other = make(seed), make(seed)
        for name, *args in random.Random(seed).choices(draws, k=300):
            options = args.pop() if args and isinstance(args[-1], dict) else {}
            expected = run(lambda *a: getattr(own, name)(*a, **options), args)  # noqa: B023
            found = run(lambda *a: quick(ported, getattr(other, name))(*a, **options), args)  # noqa: B023
            assert found == expected, (name, args, options)
        assert own.random() == other.random()


def test_every_quick_form_passes_its_trials(ported):
    ported()
    assert ported.module.UNLIKE_INSTALLED == []
