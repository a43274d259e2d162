"""All that one run did, as plain leaves that can be compared without the user's code."""

from __future__ import annotations

import contextlib
import hashlib
import math
import os
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..messages.compare import ARRAYS_SUFFIX

Array = np.ndarray[Any, Any]

INLINE_BYTES = 1 << 16
HASHED_PIECE_BYTES = 1 << 25
LARGEST_INPUT_BYTES = 1 << 24
SAMPLED = 100_000  # elements of each input
MAX_LISTED_NANS = 1000


@dataclass(frozen=True)
class Excerpt:
    """What judging needs of an input."""

    sample: Array
    non_finite: int
    nans: Array  # the flat indices of the first few

    @classmethod
    def of(cls, array: Array) -> Excerpt:
        odd = np.flatnonzero(~np.isfinite(array) if array.dtype.kind in "fc" else ())
        nans = odd[np.isnan(array.flat[odd])] if odd.size else odd
        return cls(sample_of(array), odd.size, nans[:MAX_LISTED_NANS].copy())


def sample_of(array: Array) -> Array:
    return np.asarray(array.flat[:: array.size // SAMPLED | 1])


# The elements, or the file that holds them. None: a large input that is as it was.
Source = Array | str | Excerpt | None


@dataclass(frozen=True)
class Leaf:
    """One value with nothing inside it: an array, a text, or the outline of a container."""

    type_name: str
    digest: str = ""
    text: str | None = None
    dtype: str | None = None
    shape: tuple[int, ...] | None = None
    source: Source = None
    shares: tuple[str, ...] = ()  # the arrays whose memory it overlaps
    writeable: bool = True
    known: bool = True  # False: nothing can be read from a value of this type

    @property
    def array(self) -> Array:
        if isinstance(self.source, str):
            return np.asarray(np.load(self.source, mmap_mode="r"))
        assert isinstance(self.source, np.ndarray)
        return self.source

    @property
    def is_whole(self) -> bool:
        """Whether its `array` can be read."""
        return isinstance(self.source, (str, np.ndarray))

    @property
    def excerpt(self) -> Excerpt:
        return self.source if isinstance(self.source, Excerpt) else Excerpt.of(self.array)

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
    """Large arrays on disk, in a folder that can be deleted with the outcome that refers to them.

    They are named by content. One that a folder beside it holds already is a hard link to that.
    """

    def __init__(self, folder: str | None, largest_input: float = LARGEST_INPUT_BYTES) -> None:
        """With no folder, arrays are only referred to, and last until they are next changed."""
        self._folder = folder
        self._largest_input = max(largest_input, INLINE_BYTES)
        self._dropped: set[tuple[str, str]] = set()

    @classmethod
    def beside(cls, out: str, largest_input: float = LARGEST_INPUT_BYTES) -> ArrayStore:
        """For the outcome that will be saved as `out`."""
        return cls(out + ARRAYS_SUFFIX, largest_input)

    def keep_input(self, path: str, array: Array, digest: str) -> Source:
        """A large input is in the captured call already, or can be made from it again."""
        if self._folder is None or array.nbytes <= self._largest_input:
            return self.keep(path, array, digest)
        self._dropped.add((path, digest))
        return Excerpt.of(array)

    def keep(self, path: str, array: Array, digest: str) -> Source:
        if self._folder is None:
            return array
        if array.nbytes <= INLINE_BYTES:
            return array.copy()
        if (path, digest) in self._dropped:
            return None
        file = Path(self._folder, f"{digest}.npy")
        file.parent.mkdir(exist_ok=True)
        if not (file.exists() or _linked_to_twin(file)):
            np.save(partial := file.with_name("partial.npy"), np.ascontiguousarray(array))
            # Another worker may have been writing the same.
            if _linked_to_twin(file):
                partial.unlink()
            else:
                partial.replace(file)
        return str(file)


def _linked_to_twin(file: Path) -> bool:
    for twin in file.parent.parent.glob(f"*{ARRAYS_SUFFIX}/{file.name}"):
        with contextlib.suppress(OSError):  # it was just deleted, or there are no hard links here
            os.link(twin, file)
            return True
    return False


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
