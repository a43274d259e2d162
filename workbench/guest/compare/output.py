"""What a run prints and writes."""

from __future__ import annotations

import contextlib
import ctypes
import io
import itertools
import os
import sys
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from .formats.parts import TEXT, Elements, Part, RawFile, TextFile
from .formats.reader import as_it_is, read, why_unreadable
from .formats.side_files import file_sets
from .lines import CHATTER
from .outcome import Array
from .printed_floats import FLOATS, FULL_FLOAT, MARK
from .snapshot import Snapshot

STDOUT = 1


class Printed:
    """Standard output is read at the descriptor, so native code and child processes count."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._stderr = io.StringIO()

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        _flush()
        saved = os.dup(STDOUT)
        try:
            with open(self._path, "wb") as file, warnings.catch_warnings():
                os.dup2(file.fileno(), STDOUT)
                warnings.simplefilter("ignore")  # they name the library, and are not results
                with contextlib.redirect_stderr(self._stderr):
                    yield
        finally:
            _flush()
            os.dup2(saved, STDOUT)
            os.close(saved)

    def add_to(self, snapshot: Snapshot) -> None:
        if stdout := Path(self._path).read_bytes():
            _add_text(snapshot, "stdout", stdout.decode(errors="surrogateescape"))
        if stderr := CHATTER.sub("", self._stderr.getvalue()):
            _add_text(snapshot, "stderr", stderr)


def is_log(path: str) -> bool:
    """Libraries log to stderr, so it counts only if the original writes there too."""
    return path.partition(".")[0] == "stderr"


def add_files(snapshot: Snapshot, files: Mapping[str, str], scratch: str) -> None:
    """By content. `files` gives where each written file is, by its name."""
    for name, file_set in file_sets(files).items():
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                for part in read(file_set, scratch):
                    _add_part(snapshot, name + part.place, part)
        except Exception as error:  # each library refuses in its own way
            for part in as_it_is(file_set, why_unreadable(error)):
                _add_part(snapshot, name + part.place, part)


def _add_part(snapshot: Snapshot, name: str, part: Part) -> None:
    while name in snapshot.leaves:  # an archive or a table may use one name twice
        name += "'"
    if isinstance(part, TextFile):
        _add_text(snapshot, name, Path(part.path).read_bytes().decode(errors="surrogateescape"))
    elif isinstance(part, RawFile):
        snapshot.add(f"{name} (as bytes)", np.fromfile(part.path, np.uint8))
    elif part.dtype == TEXT:
        snapshot.add(name, "\n".join(itertools.chain.from_iterable(part.blocks())))
    else:
        snapshot.add(name, _whole(part))


def _whole(elements: Elements) -> Array:
    """Grown in place, so that it is in memory only once."""
    content, dtype = bytearray(), None
    for block in elements.blocks():
        content += np.ascontiguousarray(block).view(np.uint8).data
        dtype = block.dtype
    if not content:
        return np.array(f"{elements.dtype} {elements.shape}")
    return np.frombuffer(content, dtype).reshape(-1 if elements.shape is None else elements.shape)


def _add_text(snapshot: Snapshot, name: str, text: str) -> None:
    numbers = FULL_FLOAT.findall(text)
    snapshot.add(name, FULL_FLOAT.sub(MARK, text) if numbers else text)
    if numbers:
        snapshot.add(name + FLOATS, np.array(numbers, float))


def _flush() -> None:
    sys.stdout.flush()
    ctypes.CDLL(None).fflush(None)
