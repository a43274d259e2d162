"""Save arrays as the memory that they lie in, so that views which overlap still do on replay.

A large block has a file of its own. If a call of any region has saved the same bytes, that file is
a hard link to the earlier one.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import pickle
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO

from ..facts import byte_bounds, overlapping

DATA_FILE = "arrays.bin"
LAYOUT_FILE = "arrays.pickle"
ALIGNMENT = 64  # vectorised sums can depend on where an array starts
CHUNK_BYTES = 1 << 22
LARGE_BYTES = 1 << 20
GLANCE_BYTES = 1 << 12  # the first piece of a block, in which other data mostly differs already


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
    file: str = DATA_FILE  # which holds the small ones, one after another

    @property
    def saved_bytes(self) -> int:
        return self.viewed_bytes if self.is_sparse else self.end - self.start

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
    """`folder` is the call's. Blocks that were saved before are linked into it at once."""

    def __init__(self, arrays: list[Any], folder: Path) -> None:
        self._arrays = arrays
        self._folder = folder
        blocks = [_block_of({n: arrays[n] for n in group}) for group in overlapping(arrays)]
        self._blocks = [
            replace(b, file=f"block-{n}.bin") if b.saved_bytes >= LARGE_BYTES else b
            for n, b in enumerate(blocks)
        ]
        has_large = any(block.file != DATA_FILE for block in self._blocks)
        earlier = _saved_blocks(folder.parent.parent) if has_large else {}
        self._new = [b for b in self._blocks if not self._link(b, earlier.get(b.saved_bytes, []))]

    @property
    def size_bytes(self) -> int:
        """What `write` adds to the disk."""
        return sum(block.saved_bytes for block in self._new)

    def write(self) -> None:
        (self._folder / LAYOUT_FILE).write_bytes(pickle.dumps(self._blocks))
        with open(self._folder / DATA_FILE, "wb") as small:
            for block in self._new:
                with _file_of(block, self._folder, small, "wb") as data:
                    data.writelines(self._pieces(block))

    def _link(self, block: _Block, candidates: list[Path]) -> bool:
        for path in candidates if block.file != DATA_FILE else ():
            # It may be gone by now, and some file systems have no hard links.
            with contextlib.suppress(OSError), open(path, "rb") as saved:
                if all(saved.read(len(piece)) == bytes(piece) for piece in self._pieces(block)):
                    os.link(path, self._folder / block.file)
                    return True
        return False

    def _pieces(self, block: _Block) -> Iterator[Any]:
        """Straight from the program's memory."""
        if block.is_sparse:
            for view in block.views:
                yield from (c.tobytes() for c in _chunks(self._arrays[view.number], "readonly"))
            return
        start, size = block.start, GLANCE_BYTES
        while start < block.end:
            yield (ctypes.c_char * min(size, block.end - start)).from_address(start)
            start, size = start + size, CHUNK_BYTES


def _saved_blocks(captures: Path) -> dict[int, list[Path]]:
    """By size, with one name for each file."""
    found: dict[int, dict[int, Path]] = {}
    for path in captures.glob("*/*/block-*.bin"):
        with contextlib.suppress(OSError):
            status = path.stat()
            found.setdefault(status.st_size, {})[status.st_ino] = path
    return {size: list(paths.values()) for size, paths in found.items()}


def _file_of(block: _Block, folder: Path, small: BinaryIO, mode: str) -> Any:
    is_small = block.file == DATA_FILE
    return contextlib.nullcontext(small) if is_small else open(folder / block.file, mode)


def read_arrays(folder: Path) -> dict[int, Any]:
    """New arrays, by their place in the list that the writer was given."""
    arrays = {}
    with open(folder / DATA_FILE, "rb") as small:
        for block in pickle.loads((folder / LAYOUT_FILE).read_bytes()):
            with _file_of(block, folder, small, "rb") as data:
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
