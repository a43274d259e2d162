"""Copies a detached program's output from its terminal into two files of bounded size.

It is a process of its own, so that the program can still print after the recorder has died. Run as
`python output_relay.py NEWER OLDER`, with the terminal's master side as stdin.
"""

import contextlib
import os
import sys

MAX_FILE_BYTES = 4 << 20


def relay(newer: str, older: str) -> None:
    saved_bytes = 0
    while output := _read():
        # On a full disk the output is lost, but the program must not block or fail.
        with contextlib.suppress(OSError):
            if saved_bytes > MAX_FILE_BYTES:
                os.replace(newer, older)
                saved_bytes = 0
            with open(newer, "ab", buffering=0) as file:
                saved_bytes += file.write(output)


def _read() -> bytes:
    try:
        return os.read(0, 1 << 16)
    except OSError:  # every process has closed the terminal
        return b""


if __name__ == "__main__":
    relay(*sys.argv[1:])
