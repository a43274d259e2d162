"""`gpubench tui` in a real pseudo-terminal, as sshd would give it one."""

import fcntl
import os
import re
import select
import struct
import subprocess
import sys
import termios
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

_OF_OUR_TERMINAL = ("COLUMNS", "LINES", "NO_COLOR", "COLORTERM")
_ESCAPE_CODE = re.compile(rb"\x1b\[[0-?]*[ -/]*[@-~]")


class Terminal:
    def __init__(
        self,
        arguments: Sequence[str],
        cwd: Path,
        size: tuple[int, int] = (80, 24),
        env: Mapping[str, str] | None = None,
    ) -> None:
        self._keyboard, screen = os.openpty()
        self.received = b""
        self._unread_from = 0
        self.resize(*size)
        inherited = {k: v for k, v in os.environ.items() if k not in _OF_OUR_TERMINAL}
        self.process = subprocess.Popen(
            [sys.executable, "-m", "gpubench", "tui", *arguments],
            cwd=cwd,
            env={**inherited, "TERM": "xterm-256color", **(env or {})},
            preexec_fn=lambda: os.login_tty(screen),
        )
        os.close(screen)

    def resize(self, columns: int, rows: int) -> None:
        fcntl.ioctl(self._keyboard, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))

    def press(self, keys: str) -> None:
        self._unread_from = len(self.received)
        os.write(self._keyboard, keys.encode())

    def wait_for(self, pattern: str, timeout_s: float = 60.0) -> None:
        """Until text that matches has been drawn since the last key."""
        deadline = time.monotonic() + timeout_s
        while not re.search(pattern, text := self._unread_text()):
            if time.monotonic() > deadline or not self._receive(0.1):
                raise TimeoutError(f"{pattern!r} was not drawn. The last text: {text[-2000:]}")

    def watch(self, duration_s: float) -> None:
        deadline = time.monotonic() + duration_s
        while (left_s := deadline - time.monotonic()) > 0 and self._receive(left_s):
            pass

    def hang_up(self) -> None:
        """What a dropped connection does."""
        if self._keyboard >= 0:
            os.close(self._keyboard)
            self._keyboard = -1
        self.process.wait(timeout=30)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.hang_up()

    def _unread_text(self) -> str:
        return _ESCAPE_CODE.sub(b"", self.received[self._unread_from :]).decode(errors="replace")

    def _receive(self, timeout_s: float) -> bool:
        """False once the other end has closed."""
        try:
            if select.select([self._keyboard], [], [], timeout_s)[0]:
                self.received += os.read(self._keyboard, 1 << 16)
        except OSError:
            return False
        return True
