"""Long lists take quicker ways to and from arrays, with the same outcome as short ones."""

import math
import random

import numpy as np
import pytest

from ports.runtime.fallback import Fallback
from ports.runtime.kernel_lists import as_list, from_list, into_list
from ports.runtime.kernel_tables import from_columns, to_columns


@pytest.mark.parametrize("shape", [(40_000,), (30, 70), (20_000, 2), (3, 5, 80)])
@pytest.mark.parametrize(("kind", "highest"), [(int, 9), (int, 2**31), (int, 2**40), (float, 9)])
def test_numbers_come_back_as_they_went(shape, kind, highest):
    array = np.random.default_rng(0).integers(-highest, highest, shape).astype(kind)
    found = from_list(items := array.tolist(), kind, len(shape))
    assert found.dtype == array.dtype and np.array_equal(found, array)
    into_list(items, array + 1)
    assert repr(items) == repr(as_list(array + 1, python=True)) == repr((array + 1).tolist())


@pytest.mark.parametrize("other", [True, 1.0, np.int64(1), None, "", [], object()])
def test_one_item_of_another_type_falls_back(other):
    items = [[1] * 50 for _ in range(800)]
    items[700][7] = other
    with pytest.raises(Fallback):
        from_list(items, int, 2)


def test_rows_that_only_add_up_to_a_table_are_refused():
    with pytest.raises(ValueError, match="inhomogeneous"):
        from_list([[0] * 600, [0] * 599, [0] * 601], int, 2)


def test_numbers_of_several_types_keep_them():
    choices = [True, -3, 2**50 - 1, math.inf, -0.0, np.float64(2.5)]
    items = [random.Random(row).choices(choices, k=row + 1) for row in range(30)]
    layout = ("rows", ("mixed", "float64"), True)
    assert repr(from_columns(layout, *to_columns(np, layout, items))) == repr(items)
