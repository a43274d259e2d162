"""Run a function and its `cpu-objects` port on the same arguments."""

import copy
import random
import types
import warnings

import numpy as np

from ports.bundle import standalone
from ports.native.generate import generate
from tests.support.porting import facts_for, load_module


class Ported:
    def __init__(self, folder, function, *args):
        self.function, self.port = function, generate(*facts_for(function, args))
        self.module = load_module(
            folder / f"port_{function.__name__}.py", standalone(self.port.body)
        )
        self.fallbacks = []
        self.switch = types.SimpleNamespace(
            namespace=function.__globals__,
            allows=lambda *_: True,
            ran=lambda _: None,
            fell_back=lambda _, reason: self.fallbacks.append(reason),
        )

    def __call__(self, *args):
        return getattr(self.module, self.port.entry)(self.switch, *args)

    def check(self, *args, seed=0):
        found, expected = outcome(self, args, seed), outcome(self.function, args, seed)
        assert found == expected, args
        assert not self.fallbacks
        return expected


def outcome(function, args, seed):
    args = copy.deepcopy(args)
    random.seed(seed)
    np.random.seed(seed)
    result = attempt(function, *args)
    return result, described(args), random.random(), random.gauss(0, 1), np.random.randn()


def attempt(function, *args):
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        try:
            result = described(function(*args))
        except Exception as error:
            result = "raised", type(error), type(error.__context__), type(error.__cause__)
    return result, [each.category for each in warned]


def described(value, seen=None):
    """With its types, its order, and which of its parts are one object."""
    seen = {} if seen is None else seen
    is_object = hasattr(value, "__dict__") and not callable(value)
    if isinstance(value, list | dict | set | np.ndarray) or is_object:
        if id(value) in seen:
            return "again", [*seen].index(id(value))
        seen[id(value)] = value
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, described(value.tolist(), seen)
    if isinstance(value, list | tuple | set | dict):
        items = value.items() if isinstance(value, dict) else value
        return type(value), [described(item, seen) for item in items]
    if is_object:
        return type(value), described(vars(value), seen)
    return type(value), getattr(value, "__qualname__", None) or repr(value)
