"""Code that must be declined, at its line and with its reason."""

import textwrap
from fractions import Fraction

import numpy as np
import pytest

from ports.libraries.cupy.generate import generate
from ports.port import Declined
from tests.support.cupy_ports import program
from tests.support.porting import facts_for

HEADER = """\
import functools, logging, subprocess
import numpy as np
from multiprocessing import Pool
from scipy import optimize, spatial
COUNT = 0
@functools.cache
def cached(n): return np.ones(n)
def noisy(row): return row + np.random.rand()
def bump(row): row += 1
def work(a, i):
    a = a * 2
"""
FIRST_LINE = HEADER.count("\n") + 1
# A body, whose first line is to blame, and a part of the reason.
REFUSALS = [
    ("return np.argsort(i)", 'kind="stable"'),
    ("return (a > 0).argsort()", "equal integer keys"),
    ("np.save('a', a)", "effects"),
    ("a.tofile('a')", "effect"),
    ("logging.info('%s', a)", "effects"),
    ("subprocess.run(['true'])", "effects"),
    ("open('log', 'a')", "written file"),
    ("print(a, file=None)", "file"),
    ("np.random.shuffle(a)", "effects"),
    ("np.random.default_rng(0).shuffle(a)", "in place"),
    ("np.put(a, i, 0)", "wraps"),
    ("return np.take(a, i, mode='clip')", "out of range"),
    ("np.mod(a, 1, out=a, where=a > 0)", "in place"),
    ("np.add(a, 1, out=i, casting='unsafe')", "unsafe cast"),
    ("return a.ravel(order='K')", "strides"),
    ("return np.ma.masked_less(a, 0)", "effects"),
    ("return np.matrix(a)", "matrix"),
    ("return a.astype(object)", "cannot hold"),
    ("return np.apply_along_axis(noisy, 0, a)", "every row"),
    ("return optimize.minimize(noisy, a[0])", "calls back"),
    ("return spatial.cKDTree(a)", "objects are not ported"),
    ("return a * cached(3)", "decorated"),
    ("return eval('a')", "eval"),
    ("yield a", "not ported"),
    ("global COUNT; COUNT = 1", "lives outside"),
    ("with np.errstate(over='raise'):\n    return np.exp(a)", "trap"),
    ("with Pool() as pool: return pool.map(noisy, a)", "own copy"),
    ("with Pool() as pool: pool.map(bump, a)", "own copy"),
    ("with Pool(2, print) as pool: pass", "initializer"),
    ("a[1:], a[:-1] = a[:-1], a[1:]", "overlap"),
    ("for x in range(len(a)):\n    for y in range(len(a)):\n        a[x, y] += 1", "one at a time"),
]


def refusal(function, *arguments):
    with pytest.raises(Declined) as raised:
        generate(*facts_for(function, arguments))
    return raised.value.refusal


@pytest.mark.parametrize(("body", "reason"), REFUSALS)
def test_it_declines_with_line_and_reason(body, reason, tmp_path):
    module = program(tmp_path, HEADER + textwrap.indent(body, "    ") + "\n")
    found = refusal(module.work, np.eye(3), np.arange(3))
    assert reason in found.reason
    assert (found.file, found.line) == (f"{module.__name__}.py", FIRST_LINE)


@pytest.mark.parametrize(
    "use", ["box == box", "box in [box]", "not box", "1 if box else 0", "f'{box}'"]
)
def test_an_object_used_as_a_plain_value_is_declined(use, tmp_path):
    source = f"class Box:\n  def __len__(self): return 0\ndef work(x, box): return x * 2, {use}\n"
    module = program(tmp_path, source)
    assert "plain value" in refusal(module.work, np.ones(2), module.Box()).reason


def test_two_closures_of_one_function_are_declined(tmp_path):
    source = """
        def scaler(gain):
            def scale(x): return gain * x
            return scale
        double, triple = scaler(2), scaler(3)
        def work(x): return double(x) + triple(x)
    """
    assert "two closures" in refusal(program(tmp_path, source).work, np.ones(2)).reason


@pytest.mark.parametrize(
    ("argument", "reason"),
    [
        (np.ma.masked_less(np.ones(3), 0), "MaskedArray"),
        (np.array([Fraction(1, 3)]), "dtype object"),
        (np.zeros(3, "u1,f8"), "cannot hold"),
        (np.ones(3, np.longdouble), "cannot hold"),
        (np.array(2.0), "no dimensions"),
        (iter([1.0]), "could not restore"),
        (2.0, "no work on whole arrays"),
    ],
)
def test_data_that_a_gpu_array_cannot_stand_for_is_declined(argument, reason, tmp_path):
    work = program(tmp_path, "def work(x):\n    return x * 2\n").work
    assert reason in refusal(work, argument).reason
