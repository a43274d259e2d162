import itertools
import os
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench.guest.capture.arrays import ArrayWriter, read_arrays
from workbench.guest.capture.save import used_bytes


@st.composite
def views(draw):
    base = np.arange(24 * 10, dtype=draw(st.sampled_from(["f8", ">i4", "u1", "c16"])))
    base = base.reshape(24, 10).copy(draw(st.sampled_from("CF")))
    found = [base] if draw(st.booleans()) else []
    for _ in range(draw(st.integers(1, 4))):
        view = base[draw(st.slices(24)), draw(st.slices(10))]
        view = draw(st.sampled_from([view, view.T, np.broadcast_to(view, (2, *view.shape))]))
        found += [view] if view.size else []
    return found


@given(views())
def test_views_come_back_with_their_values_layout_and_overlap(tmp_path_factory, arrays):
    folder = tmp_path_factory.mktemp("arrays")
    ArrayWriter(arrays, folder).write()
    loaded = read_arrays(folder)
    for number, array in enumerate(arrays):
        np.testing.assert_array_equal(loaded[number], array, strict=True)
        assert loaded[number].strides == array.strides
        assert loaded[number].flags.writeable == array.flags.writeable
        assert not np.shares_memory(loaded[number], array)
    for i, j in itertools.combinations(range(len(arrays)), 2):
        assert np.shares_memory(loaded[i], loaded[j]) == np.shares_memory(arrays[i], arrays[j])


def test_one_column_of_a_table_costs_only_its_own_size(tmp_path):
    column = np.zeros((1000, 100))[:, 7]
    assert ArrayWriter([column], tmp_path).size_bytes == column.nbytes


@pytest.mark.parametrize("has_links", [True, False])
@pytest.mark.parametrize("step", [1, 3])
def test_calls_share_equal_arrays_and_no_others(tmp_path, monkeypatch, has_links, step):
    def no_links(*paths):
        raise PermissionError

    if not has_links:
        monkeypatch.setattr(os, "link", no_links)
    table = np.arange(900_000.0)[::step]
    saved = {}
    for name in ("a/1", "a/2", "b/1", "b/2"):
        table[-1] = name == "b/2"
        (tmp_path / name).mkdir(parents=True)
        ArrayWriter([np.ones(3), table], tmp_path / name).write()
        saved[name] = table.copy()
    assert round(used_bytes(tmp_path) / table.nbytes) == (2 if has_links else 4)
    for name, expected in saved.items():
        np.testing.assert_array_equal(read_arrays(tmp_path / name)[1], expected)
        shutil.rmtree(tmp_path / name)  # each call stands alone
