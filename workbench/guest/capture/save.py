"""Write one call of a region into its folder."""

from __future__ import annotations

import contextlib
import os
import platform
import shutil
import stat
import sys
from pathlib import Path
from typing import Any, BinaryIO

from ..facts import describe_scope
from ..messages.capture import CALL_FILE, CallRecord, CaptureRequest
from ..sandbox.places import is_within
from .arrays import ArrayWriter
from .entry import Entry
from .pickling import SOURCES_FOLDER, Uncapturable, ValueWriter, module_name
from .randomness import global_random_states
from .request import write_json

VALUES_FILE = "values.pickle"
FILES_FOLDER = "files"
SMALL_FILE_BYTES = 64 << 20  # up to here, a file is kept even if it will probably stay
VERSIONED = ("numpy", "scipy", "pandas", "sklearn", "skimage", "networkx", "numba", "torch")


def used_bytes(folder: Path) -> int:
    sizes = {}  # by inode, since calls share their large arrays
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(OSError):  # another process may be cleaning up
                status = os.stat(os.path.join(parent, name))
                sizes[status.st_ino] = status.st_size
    return sum(sizes.values())


def save_call(
    request: CaptureRequest,
    entry: Entry,
    folder: Path,
    *,
    kind: str,
    reason: str,
    entered_at: float,
    held_up_s: float,
) -> None:
    """Always leaves the call's facts. Where its values cannot be kept, `failure` says why."""
    folder.mkdir()
    versions = {
        n: str(getattr(sys.modules[n], "__version__", "")) for n in VERSIONED if n in sys.modules
    }
    record = CallRecord(
        request,
        kind,
        reason,
        entered_at,
        held_up_s=held_up_s,
        module=module_name(entry.namespace["__name__"]),
        holder=(entry.holder.co_name, entry.holder.co_firstlineno),
        names=tuple(entry.scope),
        local_names=entry.local_names,
        assigned=entry.assigned,
        cwd=entry.cwd,
        argv=list(map(str, sys.argv)),
        import_path=[os.path.abspath(folder) for folder in sys.path],
        versions={"python": platform.python_version(), **versions},
    )
    try:
        record.scope = describe_scope(entry.scope, request.project)
        _save_values(request, entry, folder, record)
    except Exception as error:  # nothing here may disturb the program
        known = isinstance(error, (Uncapturable, OSError))
        record.failure = str(error) if known else f"{type(error).__name__}: {error}"
        shutil.rmtree(folder)
        folder.mkdir()
    write_json(folder / CALL_FILE, record)


def keep_file(
    request: CaptureRequest, folder: Path, name: str, is_emptied: bool, started: float
) -> None:
    """Keep a file that the call opens, since it may be gone or changed by the replay.

    If the call overwrites it, only its folder is needed.
    """
    skipped = ("/dev", "/proc", "/sys", "/usr", "/etc", sys.prefix, sys.base_prefix, request.folder)
    if name.endswith((".py", ".pyc")) or "/__pycache__/" in name:
        return
    if any(is_within(name, f) and not is_within(request.project, f) for f in skipped):
        return
    copy = Path(f"{folder / FILES_FOLDER}{name}")
    with contextlib.suppress(OSError):  # then the replay reads the file itself, or says it is gone
        if os.path.isdir(os.path.dirname(name)):
            copy.parent.mkdir(parents=True, exist_ok=True)
        if is_emptied:
            return
        status = os.stat(name)
        is_at_risk = status.st_mtime >= started - 1 or status.st_size <= SMALL_FILE_BYTES
        room = request.room_bytes - used_bytes(Path(request.folder))
        if stat.S_ISREG(status.st_mode) and is_at_risk and status.st_size <= room:
            shutil.copyfile(name, copy)


class _LimitedFile:
    """Refuses to grow past the room that is left."""

    def __init__(self, file: BinaryIO, room_bytes: int) -> None:
        self._file = file
        self._room_bytes = room_bytes
        self._taken = 0

    def reserve(self, size_bytes: int) -> None:
        self._taken += size_bytes
        if self._taken > self._room_bytes:
            raise Uncapturable(
                f"its inputs take {self._taken / 1e6:,.0f} MB or more, and there is room for "
                f"{max(0, self._room_bytes) / 1e6:,.0f} MB (raise --capture-limit, put the run on "
                "a larger disk with --out, or use a smaller input)"
            )

    def write(self, data: Any) -> int:
        self.reserve(memoryview(data).nbytes)
        return self._file.write(data)


def _save_values(request: CaptureRequest, entry: Entry, folder: Path, record: CallRecord) -> None:
    with open(folder / VALUES_FILE, "wb") as file:
        limited: Any = _LimitedFile(file, request.room_bytes - used_bytes(Path(request.folder)))
        writer = ValueWriter(limited, folder, request.project)
        writer.use_code(entry.code, entry.namespace, (*entry.local_names, *entry.assigned))
        record.modules = writer.modules
        writer.keep_source(request.file)
        for name, value in entry.scope.items():
            writer.add("scope", name, value)
            if id(value) in writer.uncaptured:
                raise Uncapturable(
                    f"`{name}` is {writer.uncaptured[id(value)]}, which cannot be saved"
                )
        writer.add("program", "dispatcher", entry.dispatcher)
        writer.finish()
        writer.add("program", "random", global_random_states())
    arrays = ArrayWriter(writer.arrays, folder)
    limited.reserve(arrays.size_bytes)
    arrays.write()
    for name, source in writer.sources.items():
        (folder / SOURCES_FOLDER / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / SOURCES_FOLDER / name).write_bytes(source)
