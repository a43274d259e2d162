"""What `%cd`, `%env`, `%pwd` and `%run` do, for a notebook that runs as a script.

This file is copied beside that script, so it imports the standard library alone.
"""

from __future__ import annotations

import getopt
import importlib.machinery
import os
import re
import shlex
import sys
import types
from collections.abc import Mapping
from typing import Any

_VARIABLE = re.compile(r"\$\$|\$?\{([^{}]+)\}|\$([A-Za-z_][\w.]*)")
_SCRIPTS_FOLDER = os.path.basename(os.path.dirname(__file__))
_earlier_folders = [os.getcwd()]


def line_magic(name: str, line: str) -> Any:
    caller = sys._getframe(1)
    line = _expanded(line, {**caller.f_globals, **caller.f_locals}).strip()
    if name == "run":
        return _run(shlex.split(line), caller.f_globals)
    if name == "cd":
        return _change_folder(line.removeprefix("-q").strip().strip("'\"").replace("\\ ", " "))
    return os.getcwd() if name == "pwd" else _environment(line)


def _expanded(line: str, variables: Mapping[str, Any]) -> str:
    """As in IPython, a line stays as it is unless all of its variables have values."""

    def value(found: re.Match[str]) -> str:
        return "$" if found[0] == "$$" else str(eval(found[1] or found[2], dict(variables)))

    try:
        return _VARIABLE.sub(value, line)
    except Exception:
        return line


def _change_folder(folder: str) -> None:
    target = _earlier_folders[0] if folder == "-" else os.path.expanduser(folder or "~")
    _earlier_folders[0] = os.getcwd()
    os.chdir(target)
    if "" not in sys.path:  # a kernel imports from the folder that it is in
        sys.path.insert(0, "")


def _environment(line: str) -> Any:
    name, *value = (part.strip() for part in line.split("=" if "=" in line else None, 1) or [""])
    if not value:
        return os.environ[name] if name else dict(os.environ)
    os.environ[name] = value[0]
    return None


def _run(words: list[str], namespace: dict[str, Any]) -> None:
    flags, (file, *arguments) = getopt.getopt(words, "inetG")
    options = {flag for flag, _ in flags}
    file = os.path.expanduser(file)
    file = os.path.abspath(file if os.path.isfile(file) else f"{file}.py")
    folder, name = os.path.split(file)
    if name.endswith(".ipynb"):
        exec(_code_of(os.path.join(folder, _SCRIPTS_FOLDER, f"{name}.py")), namespace)
        return
    stem = os.path.splitext(name)[0]
    module = types.ModuleType(stem if "-n" in options else "__main__")
    module.__file__ = file
    before = sys.argv, sys.modules["__main__"]
    sys.argv = [file, *arguments]
    sys.path.insert(0, folder)
    if "-i" not in options:
        sys.modules["__main__"] = module
    try:
        exec(_code_of(file), namespace if "-i" in options else vars(module))
    except SystemExit as ending:
        if ending.code and "-e" not in options:
            raise
    finally:
        sys.argv, sys.modules["__main__"] = before
        sys.path.remove(folder)
    module.__name__ = stem  # a capture tells modules apart by their names
    namespace.update((k, v) for k, v in vars(module).items() if not k.startswith("__"))


def _code_of(file: str) -> Any:
    """Through Python's loader, where a capture or a trial of a patch puts in its own code."""
    return importlib.machinery.SourceFileLoader("__main__", file).get_code("__main__")
