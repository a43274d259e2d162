"""Numbers whose type depends on the path taken, where they meet pixels and become arrays."""

import textwrap

import numpy as np
import pytest

from tests.support.kernel_ports import Compiled
from tests.support.porting import load_module

PROGRAM = """\
import numpy as np

def work(x):
    out, least = np.zeros(len(x)), np.inf
    for i in range(len(x)):
{}
    return out
"""
DARK, BRIGHT = np.uint8([3, 5, 4]), np.uint8([3, 200, 4])
ABOVE, BELOW = np.array([1.5, 2.5]), np.array([1.5, -2.5])
# Each with an argument for which the type that is held serves, and one for which it does not.
CASES = {
    "a pixel or a constant": ("v = 150 if x[i] > 9 else x[i]\nout[i] = v + v", DARK, BRIGHT),
    "two constants' difference": (
        "v, w = (0, 1) if x[i] > 9 else (x[i], x[0])\nout[i] = v - w", DARK, BRIGHT),
    "one of two kinds of bool": ("v = x[i] > 0 or bool(x[i] < 0)\nout[i] = v + v", ABOVE, BELOW),
    "the darkest so far": ("least = min(least, x[i])\nout[i] = (x[i] - least) * 9", DARK, BRIGHT),
    "a pixel or a float": ("out[i] = (x[i] if i else 0.5) * 9", DARK, BRIGHT),
    "a weight or one": ("out[i] = max(2, np.float64(i)) * x[i]", DARK, BRIGHT),
    **{
        made: (f"v = max(0, x[i])\nnew = {made}\nnew[0] += 0.5\nout[i] = new[0]", ABOVE, BELOW)
        for made in ("np.array([v, 1])", "np.full(2, v)", "v * np.arange(2)", "np.append([1], v)")
    },
}  # fmt: skip


def compiled(folder, body, x):
    path = folder / "path_types.py"
    path.write_text(PROGRAM.format(textwrap.indent(body, " " * 8)))
    return Compiled(folder, load_module(path).work, "cpu", (x,), bundled=False).interpret()


@pytest.mark.parametrize(("body", "usual", "other"), CASES.values(), ids=CASES)
def test_it_falls_back_only_where_the_type_shows(tmp_path, body, usual, other):
    port = compiled(tmp_path, body, usual)
    assert port.agrees_on(usual)
    assert not port.agrees_on(other)


def test_an_array_that_may_be_of_integers_takes_integers_and_is_read(tmp_path):
    body = """\
v = max(0, x[i])
new, wide = np.array([v, 1]), np.array([v, 1], float)
new[1], wide[0] = v, 0.5
half = new / 2
half[0] = 0.25
out[i] = np.linalg.det(np.array([[v + 2, 1], [1, 3]])) + np.sum(new**2 + new**0.5 + wide + half)"""
    assert compiled(tmp_path, body, ABOVE).agrees_on(BELOW)
