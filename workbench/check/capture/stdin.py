"""Keep what the program reads on standard input, so that a rerun can be given the same."""

import contextlib
import os
import threading
from pathlib import Path

from workbench.record.store import Run

COPY_FILE = "stdin"
NAME_FILE = "stdin.json"
MAX_COPY_BYTES = 1 << 30
CHUNK_BYTES = 1 << 16


def keep_stdin(run: Run, *, copy_pipe: bool) -> None:
    """Call before the program starts. A file is noted by name; a pipe is copied as it flows."""
    with contextlib.suppress(OSError):  # it is closed
        if (source_file := _our_stdin()).is_file() or source_file == Path(os.devnull):
            run.write(NAME_FILE, str(source_file))
        elif copy_pipe and not os.isatty(0):
            source, (reading, writing) = os.dup(0), os.pipe()
            os.dup2(reading, 0)
            os.close(reading)
            arguments = source, writing, run.path(COPY_FILE)
            threading.Thread(target=_relay, args=arguments, daemon=True).start()


def kept_stdin(run: Run) -> Path | None:
    """What the first run read, or else a file that we were given for the purpose."""
    path = Path(run.read(NAME_FILE, str)) if run.path(NAME_FILE).exists() else run.path(COPY_FILE)
    if path.exists():
        return path
    return _our_stdin() if _our_stdin().is_file() else None


def _our_stdin() -> Path:
    return Path("/proc/self/fd/0").resolve()


def _relay(source: int, destination: int, copy: Path) -> None:
    kept_bytes = 0
    with open(destination, "wb") as program:
        keeping = _appended(copy, b"")
        while chunk := os.read(source, CHUNK_BYTES):
            kept_bytes += len(chunk)
            keeping = keeping and kept_bytes <= MAX_COPY_BYTES and _appended(copy, chunk)
            if not keeping:
                copy.unlink(missing_ok=True)
            program.write(chunk)
            program.flush()


def _appended(copy: Path, chunk: bytes) -> bool:
    try:
        with copy.open("ab") as kept:
            kept.write(chunk)
    except OSError:  # a full disk must not cut off the program's input
        return False
    return True
