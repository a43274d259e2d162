"""Files that can only be read together: a database and its journal, or an array and its chunks."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping

SQLITE_SIGNATURE = b"SQLite format 3\0"
ZARR_METADATA = (".zarray", "zarr.json")
MAIN = ""

# Where each file's content is: the main one under `MAIN`, the others by what their names add.
FileSet = dict[str, str]

_JOURNAL = re.compile(r"(.+)(-wal|-shm|-journal)", re.DOTALL)
_CHUNK = re.compile(r"c|(c[./])?\d+([./]\d+)*")


def file_sets(files: Mapping[str, str | os.PathLike[str]]) -> dict[str, FileSet]:
    """By the name of each main file."""
    sets = {name: {MAIN: os.fspath(path)} for name, path in files.items()}
    for name in files:
        for owner, ending in _owners(name, files):
            path = sets.pop(name)[MAIN]
            if ending != "-shm":  # only an index of the log, which SQLite makes anew
                sets[owner][ending] = path
            break
    return sets


def _owners(name: str, files: Mapping[str, str | os.PathLike[str]]) -> Iterator[tuple[str, str]]:
    if (journal := _JOURNAL.fullmatch(name)) and journal[1] in files:
        with open(files[journal[1]], "rb") as file:
            if file.read(len(SQLITE_SIGNATURE)) == SQLITE_SIGNATURE:
                yield journal[1], journal[2]
    for slash in reversed(list(re.finditer("/", name))):
        folder, chunk = name[: slash.end()], name[slash.end() :]
        if _CHUNK.fullmatch(chunk):
            yield from ((folder + one, chunk) for one in ZARR_METADATA if folder + one in files)
