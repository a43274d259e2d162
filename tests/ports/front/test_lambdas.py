"""Lambdas that share a line are told apart by their compiled code."""

import numpy as np
import pytest

from ports.port import Declined
from tests.support.kernel_ports import Compiled


def newton(f, slope, x):
    for at in range(len(x)):
        x[at] -= f(x[at]) / slope(x[at])


def with_root(root):
    return lambda z: z * z - root, lambda z: 2 * z, lambda z: (lambda y: y + root)(z)


@pytest.mark.parametrize("chosen", [(0, 1), (1, 0), (2, 1)])
def test_each_gets_its_own_source(tmp_path, chosen):
    args = *(with_root(2.0)[at] for at in chosen), np.array([1.0, 3.0])
    port = Compiled(tmp_path, newton, "cpu", args).interpret()
    assert port.agrees_on(*args)
    assert not port.agrees_on(args[1], args[0], args[2])


def test_those_that_differ_only_in_a_default_are_declined(tmp_path):
    args = lambda z, k=1: z + k, lambda z, k=2: z + k, np.ones(2)
    with pytest.raises(Declined, match="cannot be told from the other lambdas"):
        Compiled(tmp_path, newton, "cpu", args)
