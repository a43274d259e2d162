"""Run other code in place of some of the user's files, under the files' own names."""

from __future__ import annotations

import atexit
import contextlib
import importlib.machinery
import os
import pkgutil
import signal
import sys
import types
from collections.abc import Callable
from typing import Any

CodeSource = Callable[[str], "types.CodeType | None"]  # from a path; None leaves the file alone


def substitute_code(code_for: CodeSource) -> None:
    """Catch the three ways in which a file is run: imported, by `runpy`, and as the script."""
    loader: Any = importlib.machinery.SourceFileLoader
    plain_code = loader.get_code
    loader.get_code = lambda self, name: code_for(self.path) or plain_code(self, name)
    # `runpy.run_path`, which starts a spawned worker, first asks whether the file is bytecode.
    plain_read = pkgutil.read_code
    vars(pkgutil)["read_code"] = lambda file: (
        code_for(getattr(file, "name", "")) or plain_read(file)
    )
    if os.path.isfile(sys.argv[0]) and code_for(sys.argv[0]):
        sys.addaudithook(_script_runner(code_for))


def _script_runner(code_for: CodeSource) -> Callable[[str, tuple[Any, ...]], None]:
    """Python offers no hook for the script's code, so run it from the event that precedes it."""

    def end_as_interrupted() -> None:
        """Python does this after Ctrl-C in a script that it runs itself, so that shells see it."""
        if isinstance(getattr(sys, "last_value", None), KeyboardInterrupt):
            with contextlib.suppress(OSError, ValueError):
                sys.stdout.flush()
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            signal.raise_signal(signal.SIGINT)

    def run_script(event: str, arguments: tuple[Any, ...]) -> None:
        if event != "cpython.run_file" or not (code := code_for(arguments[0])):
            return
        loader = importlib.machinery.SourceFileLoader("__main__", arguments[0])
        namespace = vars(sys.modules["__main__"])
        namespace.update(__file__=arguments[0], __cached__=None, __loader__=loader)
        try:
            exec(code, namespace)
        except BaseException as error:
            error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
            raise  # a bare `raise` does not add this frame again
        raise SystemExit

    vars(run_script)["__cantrace__"] = True  # else debuggers and profilers are off inside it
    atexit.register(end_as_interrupted)  # before the program's own, so it runs after them
    return run_script
