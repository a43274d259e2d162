"""A hook for the real run: keep what Python prints, and note what it writes, for verifying a patch.

The streams and their descriptors stay the program's own. Whatever this misses, such as what native
code prints, shows later as a difference, and then the original is run again.
"""

from __future__ import annotations

import contextlib
import json
import os
import sys
import threading
from typing import Any

from .messages.outputs import EVENTS_FILE, NEW_FOLDER, OTHER_EFFECT, REMOVED, WRITTEN
from .messages.variables import OUTPUTS_FOLDER
from .sandbox.places import is_within

MOST_BYTES = 64 << 20  # of each stream
MOST_EVENTS = 10_000
_WRITING = os.O_WRONLY | os.O_RDWR
_OTHER_EFFECTS = frozenset(
    {"subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.spawn", "socket.connect"}
    | {"socket.sendto", "os.truncate", "os.symlink"}
)
_WATCHED = _OTHER_EFFECTS | {"open", "os.link", "os.mkdir", "os.remove", "os.rmdir", "os.rename"}


class _Thread(threading.local):
    busy = False


class _Keeper:
    def __init__(self, folder: str) -> None:
        self._folder, self._thread = folder, _Thread()
        self._seen: set[tuple[str, str]] = set()
        self._kept_bytes = 0

    def copy(self, name: str, stream: Any) -> None:
        raw = getattr(stream.buffer, "raw", stream.buffer)
        plain = raw.write

        def write(data: Any) -> Any:
            count = plain(data)
            if count and self._kept_bytes <= MOST_BYTES:
                self._kept_bytes += count
                self._append(name, bytes(memoryview(data).cast("B")[:count]))
            return count

        raw.write = write

    def on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event not in _WATCHED or self._thread.busy:
            return
        with contextlib.suppress(Exception):  # or it would fail the program's own call
            if event in _OTHER_EFFECTS:
                self._note(OTHER_EFFECT, "/")
            elif event == "os.link":  # captures link their arrays, inside the run
                self._note(OTHER_EFFECT, arguments[1])
            elif event == "open":
                if arguments[2] & _WRITING and not isinstance(arguments[0], int):
                    self._note(WRITTEN, arguments[0])
            elif event == "os.mkdir":
                if not os.path.lexists(path := _in_folder(arguments[0], arguments[2])):
                    self._note(NEW_FOLDER, path)
            elif event == "os.rename":
                self._note(REMOVED, _in_folder(arguments[0], arguments[2]))
                self._note(WRITTEN, _in_folder(arguments[1], arguments[3]))
            else:
                self._note(REMOVED, _in_folder(*arguments))

    def _note(self, what: str, name: Any) -> None:
        path = os.path.abspath(os.fsdecode(name))
        if is_within(path, os.path.dirname(self._folder)) or "/__pycache__/" in path:
            return
        event = (what, path) if len(self._seen) < MOST_EVENTS else (OTHER_EFFECT, "")
        if event not in self._seen:
            self._seen.add(event)
            self._append(EVENTS_FILE, f"{json.dumps(event)}\n".encode())

    def _append(self, name: str, data: bytes) -> None:
        """It holds no descriptor, which a program that closes them all might use again."""
        self._thread.busy = True
        try:
            with open(os.path.join(self._folder, name), "ab", buffering=0) as file:
                file.write(data)
        except Exception:  # a full disk, or an interpreter that is shutting down
            self._kept_bytes = MOST_BYTES + 1
        finally:
            self._thread.busy = False


def _in_folder(name: Any, descriptor: int) -> str:
    """`shutil.rmtree` names each file from its open folder."""
    folder = os.readlink(f"/proc/self/fd/{descriptor}") if descriptor >= 0 else ""
    return os.path.join(folder, os.fsdecode(name))


def install() -> None:
    keeper = _Keeper(OUTPUTS_FOLDER.read())
    for name in ("stdout", "stderr"):
        with contextlib.suppress(AttributeError):  # it is closed
            keeper.copy(name, getattr(sys, name))
    sys.addaudithook(keeper.on_event)
