"""Functions that make a new array."""

import math
from typing import TYPE_CHECKING, Any

from ports.ops.row import (
    LIBRARY,
    PRIMITIVE,
    Access,
    Inline,
    Kind,
    Needs,
    Primitive,
    Row,
    Split,
    When,
)

if TYPE_CHECKING:
    import numpy as np


def arange(start: Any, stop: Any = None, step: Any = 1) -> Any:
    """NumPy goes on by the difference of its first two elements, which may not be `step`."""
    first, last = (0, start) if stop is None else (start, stop)
    for given in (first, last, step):
        assert isinstance(given, (int, float, np.int64)) and not isinstance(given, bool)
    assert step != 0 and abs(last - first) < 2**53
    span = (last - first) / step
    assert span != 0 or last == first
    begin = np.array([first, last, step])[0]
    places = np.arange(max(0, math.ceil(span)))
    return np.where(places == 1, begin + step, begin + places * ((begin + step) - begin))


def array(values: Any, dtype: Any = None, *, copy: bool = True, ndmin: int = 0) -> Any:
    assert copy is True and ndmin in (0, 2)
    made = np.array(values) if dtype is None else np.array(values, dtype)
    return np.array(np.atleast_2d(made)) if ndmin else made


def fromiter(items: Any, dtype: Any, count: int = -1) -> Any:
    made = np.array(list(items), dtype)
    assert count in (-1, len(made))
    return made


ROWS = (
    Row("numpy.empty zeros ones", Kind.CREATION,
        "count | (count, 2), vector.dtype | (2, count), order='F'", (PRIMITIVE,),
        split=Split.ALLOCATION),
    Row("numpy.ndarray", Kind.CREATION, "(count, 2)", (Primitive("empty"),)),
    Row("numpy.full", Kind.CREATION, "count, number | (count, 2), 1, vector.dtype", (PRIMITIVE,),
        split=Split.ALLOCATION),
    Row("numpy.empty_like zeros_like ones_like", Kind.CREATION, "matrix | vector, np.int32",
        (PRIMITIVE,), access=Access.READS_SHAPE, split=Split.ELEMENTWISE),
    Row("numpy.full_like", Kind.CREATION, "matrix, number", (PRIMITIVE,),
        access=Access.READS_SHAPE, split=Split.ELEMENTWISE),
    Row("numpy.array", Kind.CREATION,
        "matrix | [number, number] | items | vector, np.int32 | vector, ndmin=2 | [], int",
        (PRIMITIVE, Inline(array)), access=Access.VIEWS_IF_ASKED),
    Row("numpy.fromiter", Kind.CREATION, "items, float", (Inline(fromiter),)),
    Row("numpy.asarray asanyarray", Kind.CREATION, "matrix | items, float",
        (Primitive("asarray"),), access=Access.VIEWS),
    Row("numpy.ascontiguousarray asfortranarray", Kind.CREATION, "vector | matrix * 2, float",
        (Primitive("contiguous_copy"),), access=Access.VIEWS),
    Row("numpy.copy", Kind.ARRAY, "matrix", (PRIMITIVE,), split=Split.ELEMENTWISE),
    Row("numpy.ndarray.copy", Kind.ARRAY, "matrix | vector[0]", (Primitive("own_copy"),),
        split=Split.ELEMENTWISE),
    Row("numpy.arange", Kind.CREATION,
        "count | count, count | 0, count, 0.5 | number, 9, 2 | 3, number, -0.1 | 0, 2, 0.5, 'f4'",
        (PRIMITIVE, Inline(arange, When.NUMBER), LIBRARY)),
    Row("numpy.linspace", Kind.CREATION,
        "number, number, count | 0, 1, count, endpoint=False | vector, vector, count | 0, 2",
        (PRIMITIVE, LIBRARY)),
    Row("numpy.logspace geomspace", Kind.CREATION, "1, 2, count", (LIBRARY,)),
    Row("numpy.eye", Kind.CREATION, "count | count, count | count, k=-1, dtype=int", (PRIMITIVE,)),
    Row("numpy.identity", Kind.CREATION, "count | count, int", (PRIMITIVE,)),
    Row("numpy.tri triu_indices tril_indices", Kind.CREATION, "count", (LIBRARY,)),
    Row("numpy.vander", Kind.CREATION, "vector, count", (LIBRARY,), gpu_needs=Needs.FLOATS),
    Row("numpy.indices", Kind.CREATION, "(count, count)", (PRIMITIVE,)),
    Row("numpy.meshgrid", Kind.ARRAY,
        "vector, vector | vector, vector, indexing='ij' | vector, vector, sparse=True",
        (PRIMITIVE, LIBRARY), access=Access.VIEWS_IF_ASKED),
)  # fmt: skip
