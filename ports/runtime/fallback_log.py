"""Which of the user's lines an accelerator mode handed back to the CPU."""

import os
import sys
import threading
import traceback


class FallbackLog:
    """Where the library calls made under one of the user's files ran."""

    def __init__(self, file: str) -> None:
        self._file = file
        self._used_gpu = False
        self._cpu_calls: dict[tuple[str, str], str] = {}
        self.remarks: dict[str, str] = {}  # the latest on each topic

    def ran_on_gpu(self) -> None:
        self._used_gpu = self._used_gpu or self._place() is not None

    def ran_on_cpu(self, call: str, reason: object) -> None:
        if place := self._place():
            self._cpu_calls.setdefault((place, call), str(reason).partition("\n")[0])

    def lines(self) -> list[str]:
        found = [
            f"{place}: {call} ran on the CPU ({reason})"
            for (place, call), reason in self._cpu_calls.items()
        ]
        return found if self._used_gpu else [*found, "Nothing ran on the GPU"]

    def _place(self) -> str | None:
        for frame, line in traceback.walk_stack(sys._getframe()):
            if (os.sep + frame.f_code.co_filename).endswith(os.sep + self._file):
                return f"{self._file}:{line}"
        # A library's own threads work for the user's call, but their stacks do not show it.
        return None if threading.current_thread() is threading.main_thread() else "a worker thread"
