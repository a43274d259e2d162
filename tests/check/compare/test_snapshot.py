"""Two values give the same leaves exactly when nothing tells them apart."""

import copy
import datetime
import decimal
import fractions

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

from workbench.guest.compare.outcome import ArrayStore
from workbench.guest.compare.snapshot import Snapshot

atoms = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=3)
long_lists = st.lists(st.integers() | st.just(2**63), min_size=17, max_size=20)
values = st.recursive(
    atoms | long_lists,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.tuples(inner, inner)
        | st.dictionaries(st.text(max_size=2) | st.integers(), inner, max_size=3)
    ),
    max_leaves=8,
)


class Slotted:
    __slots__ = ("value",)

    def __init__(self, value):
        self.value = value


def leaves(value):
    snapshot = Snapshot(ArrayStore(None).keep)
    snapshot.add("x", value)
    assert all(leaf.known for leaf in snapshot.leaves.values())
    return {path: (leaf.type_name, leaf.digest) for path, leaf in snapshot.leaves.items()}


@given(values, values)
def test_plain_values(first, second):
    assert leaves(first) == leaves(copy.deepcopy(first))
    assert (leaves(first) == leaves(second)) == (repr(first) == repr(second))


@pytest.mark.parametrize(
    "make",
    [
        lambda n: Slotted(n),
        lambda n: {n, 7},
        lambda n: fractions.Fraction(n, 7),
        lambda n: decimal.Decimal(n),
        lambda n: datetime.date(2020, 1, n),
        lambda n: np.random.default_rng(n),
        lambda n: np.array([(n, 0.5)], "i4,f8"),
        lambda n: np.array([fractions.Fraction(n)]),
        lambda n: np.array([str(n)]),
        lambda n: np.array([str(n)], np.dtypes.StringDType()),
        lambda n: np.array([n], "M8[D]"),
        lambda n: np.ma.array([1, 2], mask=[n == 1, 0]),
        lambda n: [[0.5] * k for k in range(20)] + [[0.5] * n],
        lambda n: [2**64 + n] * 20,
        lambda n: sp.eye(3, k=n, format="dia"),
        lambda n: sp.dok_array(np.eye(3, k=n)),
        lambda n: pd.Series([1.0], name=n),
        lambda n: pd.Series([1, 2], pd.MultiIndex.from_tuples([("a", 0), ("b", n)])),
        lambda n: pd.Series(pd.Categorical(["a"], ["a", str(n)])),
        lambda n: pd.Series(pd.date_range("2020", periods=2, freq=f"{n}D", tz="UTC")),
        lambda n: pd.DataFrame({"a": pd.array([None, n], "Int64"), "b": ["x", None]}),
    ],
)
def test_a_difference_deep_inside_shows(make):
    assert leaves(make(1)) == leaves(make(1))
    assert leaves(make(1)) != leaves(make(2))


def test_a_cycle_ends():
    ring = []
    ring.append(ring)
    assert list(leaves(ring)) == ["x", "x[0]"]


def test_polars_frames_are_told_apart_by_all_but_their_chunks():
    pl = pytest.importorskip("polars")
    noon = datetime.datetime(2024, 1, 1, 12)
    columns = [
        *([1.0, None], [None, 1.0], [1.0, np.nan], [1.0, 0.0], [1, None], [2**53 + 1, None]),
        *([2**53, None], ["1", None], [True, None], [[1], None], [[1, None], None], [{"k": 1}]),
        *([noon], [noon.replace(tzinfo=datetime.UTC)], [noon.time()], [decimal.Decimal("1.5")], []),
        pl.Series([1, None], dtype=pl.Int32),
        pl.Series(["1", None], dtype=pl.Categorical),
    ]
    frames = [pl.DataFrame({"a": column}) for column in columns]
    frames += [pl.DataFrame({"a": 1, "b": 2}), pl.DataFrame({"b": 2, "a": 1})]
    assert len({repr(leaves(frame)) for frame in frames}) == len(frames)
    for frame in frames:
        assert leaves(pl.concat([frame[:1], frame[1:]], rechunk=False)) == leaves(frame)
