"""The op table: one row for each library function, in a file for each family.

The front end, the advice, splitting by rows and the memory figure all read these rows, and the
tests hold each to the function that it names. Importing the table loads no library.
"""

import functools
import re
from collections.abc import Iterator
from dataclasses import replace

from ports.ops import (
    create,
    distributions,
    elementwise,
    filters,
    interpolate,
    iterators,
    linalg,
    mapping,
    ordering,
    python,
    reduce,
    search,
    shape,
    signal,
    solvers,
    sparse,
    special,
    standard,
    stats,
    text,
)
from ports.ops.row import OWN_NAME, Kind, Lowering, Primitive, Row, Split

_FAMILIES = (
    create, distributions, elementwise, filters, interpolate, iterators, linalg, mapping, ordering,
    python, reduce, search, shape, signal, solvers, sparse, special, standard, stats, text,
)  # fmt: skip
_SPLITS = {Kind.ELEMENTWISE: Split.ELEMENTWISE, Kind.LOOKUP: Split.OPERAND}
# Not a method, nor `scipy.stats._mstats_basic`, whose functions only share others' names.
_IN_PRIVATE_MODULE = re.compile(
    r"(scipy(?:\.[a-z]\w*)+)\.(?:_(?!mstats)\w+|(?:_ivp|_isolve|_dsolve|_eigen\.arpack)\.\w+"
    r"|(?<=ndimage\.)(?:filters|interpolation|measurements|morphology))\.(\w+)"
)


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


def public_name(name: str) -> str:
    """After `from scipy.ndimage import sobel`, that calls itself "scipy.ndimage._filters.sobel"."""
    if private := _IN_PRIVATE_MODULE.fullmatch(name):
        return f"{private[1]}.{private[2]}"
    return name


def dotted(called: str) -> str:
    """The full name behind that of an `ir.Call`, which leaves out "numpy." but not "scipy."."""
    return called if called.startswith("scipy.") else f"numpy.{called}"


def find(name: str) -> Row | None:
    """The row for a dotted name, such as "numpy.linalg.solve" or "numpy.add.at"."""
    name = name if name in _BY_NAME else public_name(name)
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
