"""On a CPU, numbers and short arrays get the original's very bits."""

import math

import numpy as np
import pytest

from ports.runtime.kernel_math import fma
from tests.support.kernel_ports import Compiled

EDGES = [0.0, -0.0, -1.5, 1.0, 5e-324, 1e-200, 1e-155, 1e154, 1e200, np.inf, -np.inf, np.nan]


def of_numpys_numbers(values, rate, out):
    for at in range(len(values)):
        x, pair = values[at], values[at] * np.array([1.0, 0.5])
        out[at, :4] = x**2, x**0.5, x**-1, x**1.5 * np.exp(-rate)
        out[at, 4:8] = np.exp(x), np.log(x), np.tanh(x), np.arctan2(x, rate)
        out[at, 8:] = (pair**3)[1], (pair**2)[1], np.sqrt(x**2), np.power(x, 2)


def of_pythons_numbers(values, out):
    for at in range(len(values)):
        x = float(values[at])
        out[at] = x**2, x**0.5, math.pow(x, 2), math.exp(x), x**-1


def dots(rows, out):
    for at in range(len(rows)):
        one, other = rows[at]
        out[at] = np.dot(one, other), np.linalg.norm(one), one[0] + one[:1] @ other[:1]


def long_loop(values):
    return np.exp(values) + values[0] ** 2


def compiled(folder, function, *args):
    port = Compiled(folder, function, "cpu", args, bundled=False).load()
    return getattr(port.module, port.port.entry), port.module.Fallback


def assert_same_bits(found, wanted):
    np.testing.assert_array_equal(found, wanted)
    assert (np.signbit(found) == np.signbit(wanted))[~np.isnan(wanted)].all()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_functions_and_powers_of_numpys_numbers(tmp_path):
    values = np.append(np.random.default_rng(1).lognormal(size=20_000), EDGES)
    wanted, found = np.zeros((2, len(values), 12))
    port, _ = compiled(tmp_path, of_numpys_numbers, values[:9], 0.3, found[:9].copy())
    of_numpys_numbers(values, 0.3, wanted)
    port(values, 0.3, found)
    assert_same_bits(found, wanted)


def test_powers_of_pythons_numbers(tmp_path):
    values = np.random.default_rng(2).lognormal(size=50_000)
    wanted, found = np.zeros((2, len(values), 5))
    port, fallback = compiled(tmp_path, of_pythons_numbers, values[:9], found[:9].copy())
    of_pythons_numbers(values, wanted)
    port(values, found)
    assert_same_bits(found, wanted)
    for raising_or_complex in (-1.0, 0.0, 1e200):
        with pytest.raises(fallback):
            port(np.array([raising_or_complex]), found[:1].copy())


def test_the_terms_of_a_short_dot_product_are_not_rounded(tmp_path):
    rows, found = np.random.default_rng(3).normal(size=(200, 2, 3)), np.zeros((200, 3))
    compiled(tmp_path, dots, rows, found.copy())[0](rows, found)

    def dot(a, b):
        return fma(a[2], b[2], fma(a[1], b[1], a[0] * b[0]))

    wanted = [(dot(a, b), math.sqrt(dot(a, a)), a[0] + a[0] * b[0]) for a, b in rows]
    assert_same_bits(found, np.array(wanted))


def test_a_long_loop_keeps_its_vector_routines(tmp_path):
    body = Compiled(tmp_path, long_loop, "cpu", (np.ones(2**15),)).port.body
    assert "simd_exp(" in body
    assert "by_numpy(" not in body
