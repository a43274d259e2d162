"""What each row says of its function's access and of splitting, held to the function itself."""

import copy
import pkgutil
from collections import Counter

import numpy as np
import pytest

from ports import ops
from ports.front.library_calls import PRIMITIVES
from ports.ops.row import Access, Split
from tests.ops.calls import TYPES, Call, calls_of, each_row
from tests.support.kernel_ports import assert_same

SIGNED = [row for row in ops.ROWS if row.signatures]
MATRIX = np.random.default_rng(0).uniform(-1, 1, (6, 4)).round(1)


def test_each_row_names_one_function_that_exists():
    assert [name for name, count in Counter(r.name for r in ops.ROWS).items() if count > 1] == []
    for row in ops.ROWS:
        assert row.name.endswith("*") or callable(pkgutil.resolve_name(row.name))
        assert not row.method or hasattr(np.ndarray, row.last_name)
        assert row.signatures or not row.lowerings, (
            f"{row.name} is compiled, so it needs signatures"
        )


def test_the_front_end_has_just_the_primitives_that_rows_name():
    assert {row.primitive.name for row in ops.ROWS if row.primitive} == PRIMITIVES.keys()


@pytest.mark.parametrize(
    ("name", "found"),
    [
        ("numpy.maximum.at", "numpy.ufunc.at"),
        ("numpy.outer", "numpy.outer"),
        ("scipy.ndimage.median", "scipy.ndimage.*"),
        ("scipy.special.softmax", "scipy.special.softmax"),
        ("numpy.polynomial.polynomial.polyfit", None),
        ("mine.at", None),
        ("scipy.ndimage.filters.sobel", "scipy.ndimage.sobel"),
        ("scipy.sparse.linalg._eigen.arpack.arpack.eigsh", "scipy.sparse.linalg.eigsh"),
        ("scipy.stats._entropy.entropy", "scipy.stats.entropy"),
        ("scipy.stats._distn_infrastructure.rv_generic.entropy", None),
        ("scipy.stats._mstats_basic.skew", None),
    ],
)
def test_a_name_finds_its_row(name, found):
    assert getattr(ops.find(name), "name", None) == found


def _arrays_in(value):
    if isinstance(value, tuple | list):
        return [array for item in value for array in _arrays_in(item)]
    return [value] if isinstance(value, np.ndarray) else []


@each_row(SIGNED)
def test_a_row_knows_what_its_function_writes_and_views(row):
    writes = []
    for call in calls_of(row):
        accepted = [args for args in map(call.arguments, TYPES) if call.takes(args)]
        assert accepted, f"{call.text} always raises"
        for args in accepted:
            before = copy.deepcopy(args)
            results = _arrays_in(call.run(args))
            changed = [
                at
                for at, pair in enumerate(zip(before, args, strict=True))
                if not np.array_equal(*pair)
            ]
            assert changed in ([], [0])
            writes += changed
            for at, given in enumerate(args):
                if any(
                    np.shares_memory(result, one) for result in results for one in _arrays_in(given)
                ):
                    assert at >= row.operand
                    asked = row.access is Access.VIEWS_IF_ASKED and "copy=" in call.text
                    assert asked or row.access is Access.VIEWS, call.text
    assert bool(writes) == (row.access is Access.WRITES)


def _by_slabs(call, args, cut):
    slabs = (slice(2), slice(2, None))
    return [
        call.run([arg[slab] if at in cut else arg for at, arg in enumerate(args)]) for slab in slabs
    ]


@each_row([row for row in SIGNED if row.split not in (Split.NEVER, Split.ALLOCATION)])
def test_slabs_of_rows_give_the_whole_answer_where_a_row_says_so(row):
    call = calls_of(row)[0]
    args = next(args for args in map(call.arguments, TYPES) if call.takes(args))
    arrays = [at for at, arg in enumerate(args) if np.ndim(arg)]
    cut = arrays if row.split is Split.ELEMENTWISE else [row.operand]
    if row.split in (Split.AXIS, Split.LAST_AXIS):
        axis = ", axis=1" if row.split is Split.AXIS else ""
        call, args = Call(call.module, f"{row.name}(p0{axis})", ("matrix",)), [MATRIX]
    whole, joined = call.run(args), np.concatenate(_by_slabs(call, args, cut))
    assert_same(*((np.zeros_like(a) if "empty" in row.name else a) for a in (whole, joined)))


@each_row([row for row in ops.ROWS if row.combine])
def test_the_slabs_of_a_reduction_combine_as_its_row_says(row):
    call = Call("numpy", f"{row.name}(p0, axis=0)", ("matrix",))
    first, second = _by_slabs(call, [MATRIX], [0])
    if row.combine == "mean":
        combined = np.average([first, second], axis=0, weights=[2, len(MATRIX) - 2])
    else:
        combined = getattr(np, row.combine)(first, second)
    assert_same(call.run([MATRIX]), combined)
