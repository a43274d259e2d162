"""Perturbed inputs are other inputs, with the same structure."""

from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

from workbench.guest.compare.perturb import Perturber
from workbench.guest.compare.probes import nudge

generators = st.builds(np.random.default_rng, st.integers(0, 2**32 - 1))


def reading(thresholds=(), branches=True):
    return SimpleNamespace(thresholds=lambda: thresholds, has_branches=lambda: branches)


def perturbed(value, bold, **original):
    scope = {"x": value.copy()}
    assert Perturber("bold" if bold else "gentle", reading(**original)).perturb(scope, ["x"])
    new = scope["x"]
    assert (type(new), new.dtype, new.shape) == (type(value), value.dtype, value.shape)
    assert (new != value).sum() > 0
    return new


@given(generators, st.booleans())
def test_symmetry_and_definiteness(rng, bold):
    new = perturbed(np.cov(rng.normal(size=(12, 30))), bold)
    assert np.array_equal(new, new.T)
    assert np.linalg.eigvalsh(new).min() > 0


@given(generators, st.booleans())
def test_sparse_symmetry_and_pattern(rng, bold):
    half = sp.random(30, 30, 0.1, "csr", random_state=rng)
    new = perturbed(half + half.T, bold).toarray()
    assert np.array_equal(new, new.T)
    assert np.array_equal(new != 0, (half + half.T).toarray() != 0)


@given(generators, st.booleans(), st.sampled_from([1, -1]))
def test_order(rng, bold, direction):
    new = perturbed(np.sort(rng.normal(size=(3, 100)))[:, ::direction], bold)
    assert (direction * np.diff(new) >= 0).all()


@given(generators, st.booleans(), st.sampled_from(["f4", "f8", ">f8", "c16"]))
def test_zeros_and_nans(rng, bold, dtype):
    old = (rng.normal(size=200) * rng.choice([0, 1, 1, np.nan], 200)).astype(dtype)
    new = perturbed(old, bold)
    assert np.array_equal(new == 0, old == 0)
    assert np.array_equal(np.isnan(new), np.isnan(old))


@given(generators, st.booleans())
def test_index_range_and_distinctness(rng, bold):
    indices = rng.integers(3, 40, 500)
    assert np.isin(perturbed(indices, bold), range(indices.min(), indices.max() + 1)).all()
    assert sorted(perturbed(rng.permutation(50), bold)) == list(range(50))


@given(generators, st.booleans())
def test_probabilities(rng, bold):
    new = perturbed(rng.dirichlet(np.ones(6), 20), bold)
    assert new.min() > 0
    assert new.sum(axis=1) == pytest.approx(1)


@given(generators)
def test_bold_crosses_zero_and_lands_on_thresholds(rng):
    new = perturbed(rng.uniform(10, 11, 2000), bold=True, thresholds=[99.5])
    assert new.min() < 0
    assert (new == 99.5).sum() == 1


@given(generators)
def test_the_range_is_kept_for_an_original_without_branches(rng):
    new = perturbed(rng.uniform(10, 11, 2000), bold=True, branches=False)
    assert 10 <= new.min() < new.max() <= 11


def test_overlapping_views_still_overlap():
    buffer = np.random.default_rng(0).normal(size=100)
    scope = {"late": buffer[10:], "early": buffer[:-10]}
    Perturber("bold", reading()).perturb(scope, list(scope))
    assert np.shares_memory(scope["late"], scope["early"])


@given(generators, st.sampled_from(["f4", "f8"]))
def test_a_nudge_is_a_few_ulps_and_keeps_ties_and_round_values(rng, dtype):
    old = np.r_[np.tile(rng.normal(size=50), 2), 0.0, 0.1, 3.0].astype(dtype)
    scope = {"x": old.copy()}
    assert nudge(scope, 1)
    new = scope["x"]
    assert 0 < np.abs((new - old) / np.spacing(old)).max() <= 8
    assert np.array_equal(new[:50], new[50:100])
    assert np.array_equal(new[100:], old[100:])
