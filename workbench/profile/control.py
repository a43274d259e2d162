"""Talks to the recorder of a live run, through files in the run's private folder."""

import contextlib
import fcntl
import os
import socket
import threading
import time
from collections.abc import Callable, Iterator
from typing import BinaryIO

from workbench.errors import WorkbenchError
from workbench.profile.ranks import run_parts
from workbench.record.store import Run

LOCK_FILE = "recorder.lock"
SOCKET_FILE = "control.sock"
OUTPUT_FILE = "output.log"
OLDER_OUTPUT_FILE = "output.old.log"
STOP, INPUT = b"s", b"i"  # the first byte of a command
MAX_INPUT_BYTES = 4095  # a terminal's limit for one line
SEND_TIMEOUT_S = 1.0
LISTEN_TIMEOUT_S = 10.0
RETRY_S = 0.05


def is_live(run: Run) -> bool:
    """Whether a recorder holds the run. The kernel drops its lock however it ends."""
    return any(_is_locked(part) for part in run_parts(run).values())


def stop_program(run: Run) -> None:
    """Ends the program, as Ctrl-C would and then by force. From one attached to, detaches."""
    _send(run, STOP)


def send_input(run: Run, text: str) -> None:
    """Types `text` at a detached program. End a line with "\\n"; "\\x04" is the end of input."""
    if len(text.encode()) > MAX_INPUT_BYTES:
        raise WorkbenchError(f"Input is limited to {MAX_INPUT_BYTES} bytes at a time.")
    _send(run, INPUT + text.encode())


def output_tail(run: Run, max_bytes: int) -> bytes:
    """The end of what a detached program has printed."""
    tail = b""
    for name in (OUTPUT_FILE, OLDER_OUTPUT_FILE):
        if len(tail) < max_bytes and run.path(name).is_file():
            with contextlib.suppress(FileNotFoundError), run.path(name).open("rb") as file:
                wanted = max_bytes - len(tail)
                file.seek(max(0, file.seek(0, os.SEEK_END) - wanted))
                tail = file.read(wanted) + tail
    return tail


def hold_lock(part: Run) -> BinaryIO:
    """The run is live for as long as some process keeps this file open."""
    lock = part.path(LOCK_FILE).open("wb")
    with contextlib.suppress(OSError):  # some cluster file systems have no locks
        fcntl.flock(lock, fcntl.LOCK_EX)
    return lock


class Listener:
    """The recorder's end. `obey` gets each command's first byte and the rest, in another thread."""

    def __init__(self, part: Run, obey: Callable[[bytes, bytes], None]) -> None:
        self._path = part.folder / SOCKET_FILE
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        with _socket_address(part) as address:
            self._socket.bind(address)
        self._path.chmod(0o600)
        threading.Thread(target=self._serve, args=(obey,), daemon=True).start()

    def close(self) -> None:
        self._path.unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RD)

    def _serve(self, obey: Callable[[bytes, bytes], None]) -> None:
        with self._socket:
            while command := self._socket.recv(1 + MAX_INPUT_BYTES):
                obey(command[:1], command[1:])


def _is_locked(part: Run) -> bool:
    if not part.path(LOCK_FILE).is_file():
        return False
    try:
        with part.path(LOCK_FILE).open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def _send(run: Run, command: bytes) -> None:
    for part in run_parts(run).values():
        deadline = time.monotonic() + LISTEN_TIMEOUT_S
        while _is_locked(part):
            try:
                _send_to(part, command)
                break
            except OSError as error:
                # A recorder that is starting or finishing holds the lock, but has no socket.
                if not isinstance(error, FileNotFoundError) or time.monotonic() > deadline:
                    raise WorkbenchError(
                        f"The recorder does not answer ({error}). "
                        "Try again on the machine where it runs."
                    ) from error
                time.sleep(RETRY_S)


def _send_to(part: Run, command: bytes) -> None:
    part.path(SOCKET_FILE)  # refuses a link to some other socket
    with (
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender,
        _socket_address(part) as address,
    ):
        sender.settimeout(SEND_TIMEOUT_S)
        sender.sendto(command, address)


@contextlib.contextmanager
def _socket_address(part: Run) -> Iterator[str]:
    """An address holds only 107 bytes, so reach the folder through a descriptor."""
    folder = os.open(part.folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{folder}/{SOCKET_FILE}"
    finally:
        os.close(folder)
