"""The parts that a file is read as. Each is named by what follows the file's own name."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..outcome import Array, ArrayStore
from ..snapshot import Snapshot

BLOCK_BYTES = 1 << 24
BLOCK_ROWS = 1 << 16  # of Python objects, and of a table
TEXT = "text"

Blocks = Callable[[], Iterable[Array]]


@dataclass(frozen=True)
class Elements:
    """An array that is read a block at a time, in C order, as often as is needed."""

    place: str
    dtype: str  # as the format calls it. Blocks of objects hold only `str`.
    shape: tuple[int, ...] | None  # None: one dimension, whose length shows on reading
    blocks: Blocks


@dataclass(frozen=True)
class TextFile:
    place: str
    path: str


@dataclass(frozen=True)
class RawFile:
    place: str
    path: str
    why: str  # it could not be read


Part = Elements | TextFile | RawFile  # good until the next one is asked for


def text(place: str, content: str) -> Elements:
    return Elements(place, TEXT, (), lambda: [np.array([content], object)])


def array_parts(
    place: str, array: Any, convert: Callable[[Array], Array] = np.asarray
) -> Iterator[Elements]:
    """For anything with a shape that can be sliced. `convert` is applied to each block."""

    def blocks() -> Iterator[Array]:
        for index in _slabs(shape, max(dtype.itemsize, 256 * dtype.hasobject)):
            yield convert(array[index]).reshape(-1)

    dtype, shape = np.dtype(object if array.dtype is str else array.dtype), tuple(array.shape)
    return _by_field(place, dtype, shape, blocks)


def _slabs(shape: tuple[int, ...], itemsize: int) -> Iterator[Any]:
    if math.prod(shape) * itemsize <= BLOCK_BYTES or not shape:
        yield from [...] if all(shape) else []
        return
    row_bytes = [math.prod(shape[axis + 1 :]) * itemsize for axis in range(len(shape))]
    axis = min(sum(size > BLOCK_BYTES for size in row_bytes), len(shape) - 1)
    step = max(1, BLOCK_BYTES // row_bytes[axis])
    for outer in np.ndindex(shape[:axis]):
        for start in range(0, shape[axis], step):
            yield (*outer, slice(start, start + step))


def _by_field(
    place: str, dtype: np.dtype[Any], shape: tuple[int, ...], blocks: Blocks
) -> Iterator[Elements]:
    dtype, shape = dtype.base, shape + dtype.shape
    if dtype.names:
        for name in dtype.names:
            field = mapped(blocks, lambda block, name=name: block[name].reshape(-1))
            yield from _by_field(f"{place}[{name!r}]", dtype[name], shape, field)
    elif dtype.kind in "OT":
        yield from cell_parts(place, shape, blocks)
    else:
        native = dtype.newbyteorder("=")
        yield Elements(place, str(native), shape, mapped(blocks, lambda b: np.asarray(b, native)))


def cell_parts(
    place: str, shape: tuple[int, ...] | None, blocks: Callable[[], Iterable[Any]]
) -> Iterator[Elements]:
    """Values of any type, side by side: the floats apart, since only they may be rounded."""

    def texts(cells: Any) -> Array:
        return np.array([_cell_text(cell) for cell in cells], object)

    def floats(cells: Any) -> Array:
        return np.array([cell if isinstance(cell, float) else np.nan for cell in cells], float)

    yield Elements(place, TEXT, shape, mapped(blocks, texts))
    yield Elements(f"{place}.floats", "float64", shape, mapped(blocks, floats))


def _cell_text(cell: object) -> str:
    if isinstance(cell, float):
        return "a float"
    return repr(cell.tolist() if isinstance(cell, np.ndarray) else cell)


def mapped(blocks: Callable[[], Iterable[Any]], change: Callable[..., Any]) -> Blocks:
    return lambda: map(change, blocks())


def value_parts(place: str, load: Callable[..., object], scratch: str | None) -> Iterator[Elements]:
    """A Python value, taken apart as a result is. Its large arrays wait in `scratch`, on disk."""
    snapshot = Snapshot(ArrayStore(scratch).keep)
    snapshot.add(place, load())
    leaves = snapshot.leaves
    del snapshot  # and with it the value
    for path, leaf in leaves.items():
        if not leaf.known:
            raise ValueError(f"it holds a {leaf.type_name}")
        if leaf.dtype is not None:
            yield from array_parts(path, leaf.array)
        elif leaf.type_name == "str":
            yield text(path, str(leaf.text))
        else:
            yield text(path, f"{leaf.type_name} {leaf.text}")


def attribute_parts(place: str, attributes: Iterable[tuple[str, object]]) -> Iterator[Elements]:
    for name, value in sorted(attributes, key=lambda item: item[0]):
        yield from value_parts(f"{place}.attrs[{name!r}]", lambda held=value: held, None)
