"""Generate a compiler port, run it beside the original, and require the same outcome."""

import copy
import itertools
import types
import warnings

import numpy as np

from ports.bundle import standalone
from ports.outline.generate import generate
from tests.support.porting import facts_for, load_module, scope_of
from tests.support.stages import Stages

_numbers = itertools.count()


class Compiled:
    def __init__(self, folder, function, target, *calls, generate=generate, bundled=True):
        """Unless it is `bundled`, the port imports its support code, which is far quicker."""
        self.function = function
        self.ir = Stages()
        with self.ir.watching():
            self.port = generate(*facts_for(function, *calls), target)
        self.path = folder / f"port_{next(_numbers)}.py"
        self.path.write_text(standalone(self.port.body) if bundled else self.port.body)

    def load(self):
        self.module = load_module(self.path)
        return self

    def interpret(self):
        """Run a `cpu` port's kernels as Python, in three chunks, last chunk first.

        That is quick, indexing out of bounds raises, and a loop wrongly called parallel shows.
        """
        plain = self.path.read_text().replace("\ncompile_with_kernels(", "\nprint and (")
        self.path.write_text(plain.replace("\n@cpu_kernel\n", "\n"))  # which would use the cache
        as_python(self.load().module)
        return self

    def agrees_on(self, *args):
        """True for the original's answer, False for a fallback with nothing changed."""
        theirs, ours = copy.deepcopy(args), copy.deepcopy(args)
        scope = scope_of(self.function, *ours)
        try:
            got = getattr(self.module, self.port.entry)(
                *(scope[name] for name in self.port.arguments)
            )
        except self.module.Fallback as reason:
            self.reason = str(reason)
            assert_same(args, ours)
            return False
        with warnings.catch_warnings(action="ignore"):
            try:
                assert_same((self.function(*theirs), theirs), (got, ours))
            except AssertionError:
                # Adding 10**5 terms one by one, the original is itself off by more than the
                # tolerance. The port must then match what it gives in extended precision.
                wide = recast(copy.deepcopy(args), np.float64, np.longdouble)
                exact = recast((self.function(*wide), wide), np.longdouble, np.float64)
                assert_same(exact, (got, ours))
        return True


def as_python(module):
    for name, value in list(vars(module).items()):
        setattr(module, name, getattr(value, "py_func", value))
    module.chunk_count = lambda iterations, work: 3
    module.run_chunks = lambda kernel, _, chunks, *args: [
        kernel(np.int64(chunk), chunks, *args) for chunk in reversed(range(chunks))
    ]


def recast(value, old, new):
    if isinstance(value, tuple):
        return tuple(recast(item, old, new) for item in value)
    return value.astype(new) if getattr(value, "dtype", None) == old else value


def assert_same(expected, actual):
    assert type(actual) is type(expected)
    if isinstance(expected, tuple | list):
        for pair in zip(expected, actual, strict=True):
            assert_same(*pair)
    elif isinstance(expected, dict):
        assert_same(list(expected.items()), list(actual.items()))
    elif isinstance(expected, np.ndarray | np.generic | float | complex):
        expected, actual = np.asarray(expected), np.asarray(actual)
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        if expected.dtype.kind in "fc":
            precision = 200 * np.finfo(expected.dtype).eps
            scale = np.abs(expected[np.isfinite(expected)]).max(initial=1)
            np.testing.assert_allclose(actual, expected, rtol=precision, atol=precision * scale)
        else:
            np.testing.assert_array_equal(actual, expected)
    elif hasattr(expected, "__dict__") and not isinstance(expected, types.FunctionType):
        assert_same(vars(expected), vars(actual))
    else:
        assert actual == expected
