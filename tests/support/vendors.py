"""Runs the ports for other vendors on whatever device there is, which in CI is a CPU."""

import functools
import random
import sys

import numpy as np
import pytest

from ports.schedule import work_groups
from tests.support.porting import load_module
from workbench.doctor.environment import missing_problem, other_devices, read_environment
from workbench.doctor.vendors import interface_for


@functools.cache
def devices(module):
    if missing_problem(read_environment(sys.executable), [module]):
        return []
    return other_devices(sys.executable, interface_for([module]))


def use_device(monkeypatch, module, remedy):
    if not (found := devices(module)):
        pytest.skip(f"{module} finds no device: {remedy}")
    assert not isinstance(found, str), found
    if not any(device.is_gpu for device in found):
        monkeypatch.setenv("GPUBENCH_DEVICE", "cpu")
    monkeypatch.setenv("GPUBENCH_POISON", "1")
    monkeypatch.setenv("POCL_WORK_GROUP_METHOD", "loops")  # which PoCL compiles soonest


def as_if_large(monkeypatch):
    """Small arrays then get the schedules of large ones: launches from the host, and shares."""
    limits = {"_LAUNCH_WORK": 1, "_FEW": 3, "_LEAST_FOR_BLOCK": 4, "_LONG_ROW": 4}
    for name, value in (limits | {"_SHORTEST_SHARE": 7}).items():
        monkeypatch.setattr(work_groups, name, value)


def slow_but(quick, names):
    return [pytest.param(name, marks=[] if name in quick else pytest.mark.slow) for name in names]


def integer_expression(rng, depth):
    if not depth:
        return rng.choice(["a", "b", "a[::-1]"])
    x, y = (integer_expression(rng, rng.randrange(depth)) for _ in range(2))
    forms = [f"({x} {symbol} {y})" for symbol in "+-*&|^"]
    forms += [f"(({x} >> 1) {symbol} ({y} & 63 | 2))" for symbol in ("//", "%")]
    forms += [f"(({x} >> 1) // ~({y} & 63 | 2))"]
    forms += [f"np.where(({x} < {y}) ^ (b > 2), {x}, 7)", f"np.maximum({x}, {y})", f"(~{x} >> 2)"]
    return rng.choice([*forms, f"abs(-{x})", f"({x} << 3)"])


def integer_program(folder, seed):
    """A random function of two arrays, and arguments that hold every pair of edge values."""
    dtype = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64"][seed % 7]
    results = ", ".join(integer_expression(random.Random(10 * seed + n), 3) for n in range(4))
    source = f"import numpy as np\n\ndef work(a, b):\n    return {results}, a > b\n"
    function = load_module(folder / f"integers_{seed}.py", source).work
    limits, rng = np.iinfo(dtype), np.random.default_rng(seed)
    edges = np.array([limits.min, limits.max, 0, 1, 2, -1]).astype(dtype)
    a, b = (
        np.concatenate([ends, rng.integers(limits.min, limits.max, 90, dtype)])
        for ends in (np.repeat(edges, 6), np.tile(edges, 6))
    )
    return function, (a, b)
