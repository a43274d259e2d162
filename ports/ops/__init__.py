"""The op table: one row for each library function, in a file for each family.

The front end, the advice, splitting by rows and the memory figure all read these rows, and the
tests hold each to the function that it names. Importing the table loads no library.
"""

import functools
from collections.abc import Iterator
from dataclasses import replace

from ports.ops import (
    create,
    elementwise,
    linalg,
    python,
    reduce,
    search,
    shape,
    signal,
    stats,
    text,
)
from ports.ops.row import OWN_NAME, Kind, Lowering, Primitive, Row, Split

_FAMILIES = (create, elementwise, linalg, python, reduce, search, shape, signal, stats, text)
_SPLITS = {Kind.ELEMENTWISE: Split.ELEMENTWISE, Kind.LOOKUP: Split.OPERAND}


def _one_for_each_name(row: Row) -> Iterator[Row]:
    first, *others = row.name.split()
    module, _, last_name = first.rpartition(".")
    split = Split.AXIS if row.combine else _SPLITS.get(row.kind, row.split)
    for name in (last_name, *others):
        lowerings = tuple(_with_name(lowering, name) for lowering in row.lowerings)
        yield replace(row, name=f"{module}.{name}", lowerings=lowerings, split=split)


def _with_name(lowering: Lowering, name: str) -> Lowering:
    if not isinstance(lowering, Primitive):
        return lowering
    constants = tuple(part.replace(OWN_NAME, name) for part in lowering.constants)
    return Primitive(lowering.name.replace(OWN_NAME, name), constants)


ROWS = tuple(one for family in _FAMILIES for row in family.ROWS for one in _one_for_each_name(row))
_BY_NAME = {row.name: row for row in ROWS}


def find(name: str) -> Row | None:
    """The row for a dotted name, such as "numpy.linalg.solve" or "numpy.add.at"."""
    module, _, last_name = name.rpartition(".")
    of_ufunc = module.startswith("numpy.") and _BY_NAME.get(f"numpy.ufunc.{last_name}")
    return _BY_NAME.get(name) or of_ufunc or _BY_NAME.get(f"{module}.*")


def array_method(name: str) -> Row | None:
    """The row for `array.name(...)`, which takes the array as its first argument."""
    function = _BY_NAME.get(f"numpy.{name}")
    return _BY_NAME.get(f"numpy.ndarray.{name}", function if function and function.method else None)


@functools.lru_cache(maxsize=4096)
def by_last_name(name: str) -> list[Row]:
    """NumPy's and SciPy's functions of that name, for a caller that does not know the module."""
    named = (row for row in ROWS if row.last_name == name)
    return [row for row in named if row.name.startswith(("numpy.", "scipy."))]
