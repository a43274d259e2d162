"""A CuPy loop as a CUDA graph."""

import pytest

from ports.libraries import graphs
from ports.port import Declined
from tests.support.porting import facts_for

cp = pytest.importorskip("cupy")

PRELUDE = """
import cupy as cp
HALVE = cp.ElementwiseKernel("T x", "T y", "y = x / 2", "halve")
def hot(u, v, steps):
    clock, seen = 0.0, []
    for turn in range(steps):
"""
RESULT = "\n    return u, v, clock"
REPLAYED = {
    "in place": "u[1:] += 0.1 * cp.tanh(v[:-1])\n        v -= u / 9",
    "new arrays": "u, v = HALVE(u + cp.sin(v)), u - v.mean()",
    "arrays that take turns": "v[:] = 0.9 * cp.roll(u, 1)\n        u, v = v, u",
    "a value that is left behind": "u *= 0.99\n        clock = u.sum()",
}
RUN_IN_PYTHON = {
    "a number that moves on": "clock += 0.5\n        u += clock",
    "a branch on the data": "if u.max() > 0.5:\n            u *= 0.99",
    "a matrix product": "u = cp.tanh(cp.outer(v, v) @ u)",
}
DECLINED = {
    "counter is used": "u += turn",
    r"`seen.append\(u\)` would not happen again": "seen.append(u)",
    "cp.random.rand": "u += cp.random.rand(5)",
    "float": "clock = float(u.sum())",
    "not a plain count": "u += 1\n        break",
}


def program(define, body):
    return define(f"{PRELUDE}        {body}{RESULT}").hot


@pytest.mark.parametrize("reason", DECLINED)
def test_a_loop_that_does_more_than_launch_is_declined(define, reason):
    given = facts_for(program(define, DECLINED[reason]), (None, None, 9))
    with pytest.raises(Declined, match=reason):
        graphs.generate(*given)


@pytest.mark.gpu
@pytest.mark.parametrize("steps", [3, 101])
@pytest.mark.parametrize("title", REPLAYED | RUN_IN_PYTHON)
def test_it_gives_the_loops_own_answer(define, ported, title, steps):
    hot = program(define, (REPLAYED | RUN_IN_PYTHON)[title])
    ours, theirs = ([cp.linspace(0, 1, 50), cp.cos(cp.arange(50.0))] for _ in range(2))
    port = ported("cupy", hot, *ours, steps)
    step, turns = port.module.hot_step, []
    port.module.hot_step = lambda **values: turns.append(None) or step(**values)
    found, expected = (*port(*ours, steps), *ours), (*hot(*theirs, steps), *theirs)
    for pair in zip(found, expected, strict=True):
        cp.testing.assert_array_equal(*pair)
    assert (len(turns) < steps) == (title in REPLAYED and steps > 3)
