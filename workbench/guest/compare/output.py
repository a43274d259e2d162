"""What a run prints and writes."""

from __future__ import annotations

import contextlib
import ctypes
import gzip
import io
import os
import re
import sys
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from .snapshot import Snapshot

# A float written in full is data in transit, and is compared as a float. Fewer digits are text.
FULL_FLOAT = re.compile(r"-?(?<![\w.])(?=[\d.]{14})\d+\.\d+(?:[eE][-+]?\d+)?")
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
        if stderr := self._stderr.getvalue():
            _add_text(snapshot, "stderr", stderr)


def is_log(path: str) -> bool:
    """Libraries log to stderr, so it counts only if the original writes there too."""
    return path.partition(".")[0] == "stderr"


def add_file(snapshot: Snapshot, name: str, path: str) -> None:
    """By content, leaving out the times that archives stamp on it."""
    content = Path(path).read_bytes()
    with contextlib.suppress(ValueError, OSError, EOFError, zipfile.BadZipFile):  # not as named
        if name.endswith(".gz"):
            content = gzip.decompress(content)
        elif name.endswith((".npy", ".npz")):
            loaded = np.load(io.BytesIO(content))
            snapshot.add(name, loaded if isinstance(loaded, np.ndarray) else dict(loaded))
            return
    _add_text(snapshot, name, content.decode(errors="surrogateescape"))


def _add_text(snapshot: Snapshot, name: str, text: str) -> None:
    numbers = FULL_FLOAT.findall(text)
    snapshot.add(name, FULL_FLOAT.sub("<float>", text) if numbers else text)
    if numbers:
        snapshot.add(f"{name}.floats", np.array(numbers, float))


def _flush() -> None:
    sys.stdout.flush()
    ctypes.CDLL(None).fflush(None)
