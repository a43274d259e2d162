"""A full disk, whichever process meets it. It says nothing about a port, so it ends the command."""

import contextlib
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from workbench.errors import WorkbenchError

FULL_BYTES = 16 << 10
# As the system, SQLite and NumPy put it. A library may wrap it in an exception of any type.
_OUT_OF_SPACE = re.compile(
    r"No space left on device|Disk quota exceeded|database or disk is full"
    r"|Not enough free space to write|\d+ requested and \d+ written"
)
_QUOTED_PATH = re.compile(r"'(/[^']+)'")


class DiskFull(WorkbenchError):
    def __init__(self, folder: Path) -> None:
        mount = next(path for path in (folder, *folder.parents) if os.path.ismount(path))
        super().__init__(
            f"There is no space left on the disk at {mount}, or in your quota of it. What was "
            "finished is kept. Make room (`gpubench runs clean` removes old runs) and try again, "
            "or use another disk: --out moves the run, and TMPDIR the temporary files."
        )


def full_disk(said: str, *folders: Path) -> DiskFull | None:
    """If a process that wrote in those folders `said` that it ran out of space."""
    if not _OUT_OF_SPACE.search(said):
        return None
    named = [Path(path) for path in _QUOTED_PATH.findall(said[-1000:])][-1:]
    suspects = named or [*folders, *_usual_folders()]
    return DiskFull(min((path.resolve() for path in suspects), key=_free_bytes))


def require_room(folder: Path, said: str = "") -> None:
    """Call it before trusting a process's result: output that was cut short raises nothing."""
    if _free_bytes(folder) < FULL_BYTES:
        raise DiskFull(folder.resolve())
    if found := full_disk(said, folder):
        raise found


def _usual_folders() -> Iterator[Path]:
    """Where libraries keep temporary files and compiled code."""
    with contextlib.suppress(OSError):
        yield Path(tempfile.gettempdir())
    yield Path(os.path.expanduser("~"))
    yield Path.cwd()


def _free_bytes(path: Path) -> float:
    status = os.statvfs(next(each for each in (path, *path.parents) if os.path.exists(each)))
    if status.f_files and not status.f_ffree:
        return 0
    blocks = status.f_bavail if os.geteuid() else status.f_bfree
    return blocks * status.f_frsize if status.f_blocks else float("inf")  # some have no size
