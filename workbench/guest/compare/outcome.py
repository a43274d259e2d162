"""All that one run did, as plain leaves that can be compared without the user's code."""

from __future__ import annotations

import hashlib
import math
import os
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]

INLINE_BYTES = 1 << 16
HASHED_PIECE_BYTES = 1 << 25


@dataclass(frozen=True)
class Leaf:
    """One value with nothing inside it: an array, a text, or the outline of a container."""

    type_name: str
    digest: str = ""
    text: str | None = None
    dtype: str | None = None
    shape: tuple[int, ...] | None = None
    source: Array | str | None = None  # the elements, or the file that holds them
    shares: tuple[str, ...] = ()  # the arrays whose memory it overlaps
    writeable: bool = True
    known: bool = True  # False: nothing can be read from a value of this type

    @property
    def array(self) -> Array:
        if isinstance(self.source, str):
            return np.asarray(np.load(self.source, mmap_mode="r"))
        assert self.source is not None
        return self.source

    @property
    def kind(self) -> str | None:
        """NumPy's letter for the kind of its elements, if it has any."""
        return None if self.dtype is None else np.dtype(self.dtype).kind

    @property
    def ndim(self) -> int:
        return len(self.shape or ())

    @property
    def size(self) -> int:
        return math.prod(self.shape or ())

    def holding(self, array: Array) -> Leaf:
        return replace(self, source=array, digest=digest_of(array))


Leaves = dict[str, Leaf]


@dataclass
class Observed:
    """Library calls whose answer is not unique, as seen while the original ran."""

    decompositions: int = 0
    solver_tolerance: float = 0.0
    labellings: dict[str, bool] = field(default_factory=dict)  # digest: whether 0 is background
    names_a_labeller: bool = False
    selects_top: bool = False


@dataclass
class Outcome:
    before: Leaves
    after: Leaves  # the state, and what was returned, raised, printed and written
    observed: Observed = field(default_factory=Observed)

    def changed(self, path: str) -> bool:
        return path not in self.before or self.before[path].digest != self.after[path].digest

    def input_arrays(self) -> list[Leaf]:
        return [leaf for leaf in self.before.values() if leaf.dtype is not None]


class ArrayStore:
    """Large arrays on disk, named by content, so those that many runs share are written once."""

    def __init__(self, folder: str | None, keeps_inputs: bool = True) -> None:
        """With no folder, arrays are only referred to, and last until they are next changed."""
        self._folder = folder
        self._keeps_inputs = keeps_inputs
        self._dropped: set[str] = set()

    def keep_input(self, array: Array, digest: str) -> Array | str | None:
        if not self._keeps_inputs:
            self._dropped.add(digest)
        return self.keep(array, digest)

    def keep(self, array: Array, digest: str) -> Array | str | None:
        if self._folder is None:
            return array
        if array.nbytes <= INLINE_BYTES:
            return array.copy()
        if digest in self._dropped:
            return None
        path = os.path.join(self._folder, f"{digest}.npy")
        if not os.path.exists(path):
            partial = f"{path}.{os.getpid()}.npy"
            np.save(partial, np.ascontiguousarray(array))
            os.replace(partial, path)
        return path


def digest_of(array: Array) -> str:
    content = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    starts = range(0, content.size, HASHED_PIECE_BYTES)
    pieces = [content[start : start + HASHED_PIECE_BYTES].data for start in starts]
    if len(pieces) > 1:
        with ThreadPoolExecutor() as pool:
            hashes = list(pool.map(hashlib.sha1, pieces))
    else:
        hashes = [hashlib.sha1(piece) for piece in pieces]
    return digest_of_text(f"{array.dtype} {array.shape} {[one.hexdigest() for one in hashes]}")


def digest_of_text(text: str) -> str:
    return hashlib.sha1(text.encode(errors="surrogatepass")).hexdigest()


def save(value: object, path: str) -> None:
    with open(path, "wb") as file:
        pickle.dump(value, file)


def load(path: str) -> Any:
    with open(path, "rb") as file:
        return pickle.load(file)
