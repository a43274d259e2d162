"""Properties of the element-by-element comparison, whatever the data."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench.guest.compare.elements import compare_arrays
from workbench.guest.compare.tolerance import CHUNK, Context, Evidence

LIMITS = {"float64": 1e-6, "float32": 1e-3}
seeds = st.integers(0, 2**32 - 1)
dtypes = st.sampled_from(list(LIMITS))
exponents = st.integers(-25, 25)


def data(seed, dtype, exponent, size=500):
    return (np.random.default_rng(seed).normal(size=size) * 10.0**exponent).astype(dtype)


@given(seeds, dtypes, exponents)
def test_an_ulp_passes_at_any_scale(seed, dtype, exponent):
    expected = data(seed, dtype, exponent)
    assert compare_arrays(expected, np.nextafter(expected, np.inf), Context()).count == 0


@given(seeds, dtypes, exponents, st.floats(-17, 1), st.floats(0, 12), st.booleans())
def test_no_evidence_stretches_a_tolerance_past_the_limit(
    seed, dtype, exponent, noise, terms, solver
):
    expected = data(seed, dtype, exponent)
    moved = expected + data(seed + 1, dtype, exponent + noise)
    evidence = Evidence([moved], moved, (moved, expected))
    context = Context(terms=10**terms, solver_tolerance=0.1 * solver, evidence=evidence)
    actual, at = expected.copy(), seed % expected.size
    actual[at] += 1.01 * LIMITS[dtype] * np.abs(expected).max()
    difference = compare_arrays(expected, actual, context)
    assert (difference.count, difference.first, difference.past_limit) == (1, at, True)


@given(seeds, dtypes)
def test_a_large_element_hides_no_small_one(seed, dtype):
    expected = (10 ** np.random.default_rng(seed).uniform(-25, 5, 500)).astype(dtype)
    evidence = Evidence([np.nextafter(expected, 0)], None, (expected, expected))
    actual = expected.copy()
    actual[expected.argmin()] *= 1.01
    assert compare_arrays(expected, actual, Context(evidence=evidence)).count == 1


@pytest.mark.parametrize("ours", [np.nan, np.inf, -np.inf, 1.0])
@pytest.mark.parametrize("theirs", [np.nan, np.inf, -np.inf, 1.0])
def test_nan_and_infinity_keep_their_places_under_any_tolerance(ours, theirs):
    difference = compare_arrays(np.array([ours]), np.array([theirs]), Context(given=(1e9, 1e9)))
    assert difference.count == (str(ours) != str(theirs))


def test_integers_are_exact_beyond_the_reach_of_floats():
    expected = np.array([2**62, 5])
    assert (
        compare_arrays(expected, expected + np.array([1, 0]), Context(given=(1.0, 1.0))).count == 1
    )


def test_a_mismatch_says_where_how_many_and_how_large():
    expected = np.ones(3 * CHUNK)
    actual = expected.copy()
    actual[[CHUNK + 7, 2 * CHUNK, -2, -1]] = [1.5, 1.00002, 1.00003, np.nan]
    difference = compare_arrays(expected, actual, Context())
    assert (difference.first, difference.count, difference.max_abs_error) == (CHUNK + 7, 4, 0.5)
    assert difference.histogram() == (
        ("1e-5 to 1e-4", 2),
        ("1e-1 to 1e0", 1),
        ("NaN or infinity", 1),
    )
