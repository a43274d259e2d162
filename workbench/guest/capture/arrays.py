"""Save arrays as the memory that they lie in, so that views which overlap still do on replay."""

from __future__ import annotations

import ctypes
import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from ..facts import byte_bounds, overlapping

DATA_FILE = "arrays.bin"
LAYOUT_FILE = "arrays.pickle"
ALIGNMENT = 64  # vectorised sums can depend on where an array starts
CHUNK_BYTES = 1 << 22


@dataclass(frozen=True)
class _View:
    number: int
    offset: int  # of its first element, from the start of its block
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: Any
    writeable: bool
    owns_data: bool


@dataclass(frozen=True)
class _Block:
    """A stretch of memory, and all the arrays that reach into it."""

    start: int
    end: int
    views: list[_View]
    viewed_bytes: int

    @property
    def is_sparse(self) -> bool:
        """Mostly gaps, like one column of a large table: only the elements are worth saving."""
        return 2 * self.viewed_bytes < self.end - self.start


def _block_of(arrays: dict[int, Any]) -> _Block:
    lows, highs = zip(*map(byte_bounds, arrays.values()), strict=True)
    start = min(lows)
    views = [
        _View(
            n,
            a.ctypes.data - start,
            a.shape,
            a.strides,
            a.dtype,
            a.flags.writeable,
            a.flags.owndata,
        )
        for n, a in arrays.items()
    ]
    return _Block(start, max(highs), views, sum(array.nbytes for array in arrays.values()))


class ArrayWriter:
    def __init__(self, arrays: list[Any]) -> None:
        self._arrays = arrays
        self._blocks = [_block_of({n: arrays[n] for n in group}) for group in overlapping(arrays)]

    @property
    def size_bytes(self) -> int:
        return sum(b.viewed_bytes if b.is_sparse else b.end - b.start for b in self._blocks)

    def write(self, folder: Path) -> None:
        """Straight from the program's memory, with no copy."""
        (folder / LAYOUT_FILE).write_bytes(pickle.dumps(self._blocks))
        with open(folder / DATA_FILE, "wb") as data:
            for block in self._blocks:
                if block.is_sparse:
                    for view in block.views:
                        for chunk in _chunks(self._arrays[view.number], "readonly"):
                            data.write(chunk.tobytes())
                else:
                    data.write(
                        (ctypes.c_char * (block.end - block.start)).from_address(block.start)
                    )


def read_arrays(folder: Path) -> dict[int, Any]:
    """New arrays, by their place in the list that the writer was given."""
    arrays = {}
    with open(folder / DATA_FILE, "rb") as data:
        for block in pickle.loads((folder / LAYOUT_FILE).read_bytes()):
            arrays.update(_read_block(block, data))
    return arrays


def _read_block(block: _Block, data: BinaryIO) -> dict[int, Any]:
    import numpy as np

    size = block.end - block.start
    first = block.views[0]
    if len(block.views) == 1 and first.owns_data and block.viewed_bytes == size:
        arrays = [np.ndarray(first.shape, first.dtype, strides=first.strides)]
        memory = np.ctypeslib.as_array((ctypes.c_ubyte * size).from_address(arrays[0].ctypes.data))
    else:
        padded = np.zeros(size + ALIGNMENT, np.uint8)
        memory = padded[(block.start - padded.ctypes.data) % ALIGNMENT :][:size]
        arrays = [np.ndarray(v.shape, v.dtype, memory, v.offset, v.strides) for v in block.views]
    if block.is_sparse:
        for array in arrays:
            for chunk in _chunks(array, "writeonly"):
                chunk[...] = np.frombuffer(data.read(chunk.nbytes), chunk.dtype)
    elif data.readinto(memory) != size:  # type: ignore[attr-defined]
        raise EOFError("a captured call is cut short. Record the run anew")
    for view, array in zip(block.views, arrays, strict=True):
        array.flags.writeable = view.writeable
    return {view.number: array for view, array in zip(block.views, arrays, strict=True)}


def _chunks(array: Any, access: Any) -> Any:
    import numpy as np

    count = max(1, CHUNK_BYTES // array.itemsize)
    with np.nditer(
        array, ["external_loop", "buffered"], [[access]], order="C", buffersize=count
    ) as it:
        yield from it
