"""Scratch folders that go away even if the command that made them is killed."""

import contextlib
import fcntl
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

PREFIX = "scratch-"
SHARED_PREFIX = "gpubench-scratch-"  # in the system's temporary folder
LOCK_FILE = ".in-use"
UNLOCKED_FOR_S = 60.0  # a folder is made a moment before it is locked
# Its input ends without a line only if we die. The workers die with us, and get a moment for it.
_JANITOR = 'read -r done || { sleep 1; chmod -R u+rwx -- "$0"; rm -rf -- "$0"; }'


@contextlib.contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """In `parent`, or in the system's temporary folder."""
    prefix = PREFIX if parent else SHARED_PREFIX
    parent = parent or Path(tempfile.gettempdir())
    remove_abandoned(parent, prefix)
    folder = Path(tempfile.mkdtemp(prefix=prefix, dir=parent)).resolve()
    with contextlib.ExitStack() as stack:
        janitor = subprocess.Popen(
            ["/bin/sh", "-c", _JANITOR, folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env={"PATH": os.environ.get("PATH", "") + os.pathsep + os.defpath},
            start_new_session=True,
        )
        stack.callback(janitor.communicate, b"\n")
        stack.callback(_remove, folder)
        lock = stack.enter_context(open(folder / f"{LOCK_FILE}.new", "wb"))
        with contextlib.suppress(OSError):  # without locks, nobody can take it for abandoned
            fcntl.flock(lock, fcntl.LOCK_EX)
        os.rename(lock.name, folder / LOCK_FILE)
        yield folder


def remove_abandoned(parent: Path, prefix: str = PREFIX) -> None:
    """Those whose janitor was killed too, as when a batch job ends or the machine restarts."""
    for folder in parent.glob(f"{prefix}{'?' * 8}"):
        with contextlib.suppress(OSError):
            status = folder.lstat()
            if folder.is_symlink() or status.st_uid != os.geteuid():
                continue
            if (folder / LOCK_FILE).is_file():
                with open(folder / LOCK_FILE, "rb+") as lock:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            elif time.time() - status.st_mtime < UNLOCKED_FOR_S:
                continue
            _remove(folder)


def _remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    if folder.is_dir():  # the program made read-only folders in it
        subprocess.run(["chmod", "-R", "u+rwx", "--", folder], capture_output=True, check=False)
        shutil.rmtree(folder, ignore_errors=True)
