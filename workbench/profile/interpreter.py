"""Questions for the program's own Python, which may be newer than ours and have other packages."""

import re
import subprocess
from collections.abc import Iterable
from pathlib import Path

from workbench.errors import WorkbenchError

OLDEST_PYTHON = (3, 10)
TIMEOUT_S = 10
BARE = ("-I", "-S")
_VERSION = "import sys; print(sys.version.split()[0])"
_SYNTAX_ERROR = """
import sys
try:
    compile(open(sys.argv[1], "rb").read(), sys.argv[1], "exec")
except SyntaxError as error:
    print("on line %s: %s" % (error.lineno or 1, error.msg))
"""
_LOCATIONS = """
import importlib.util, sys
for spec in filter(None, map(importlib.util.find_spec, sys.argv[1:])):
    print(spec.origin or next(iter(spec.submodule_search_locations)))
"""


def python_version(python: str) -> str:
    return _ask([python, *BARE, "-c", _VERSION]) or "unknown"


def require_supported(python: str) -> None:
    """One that is only slow to answer, as on a busy cluster, passes."""
    if (answer := _ask([python, "-E", "-S", "-c", _VERSION])) is None:  # Python 2 has no -I
        return
    if (version := re.search(r"^(\d+)\.(\d+)\.", answer, re.MULTILINE)) is None:
        raise WorkbenchError(f"{python} does not run as a Python interpreter. Check --python.")
    if (int(version[1]), int(version[2])) < OLDEST_PYTHON:
        raise WorkbenchError(
            f"{python} is Python {version[1]}.{version[2]}, and programs need "
            f"{'.'.join(map(str, OLDEST_PYTHON))} or later. Name a newer one with --python."
        )


def syntax_error(python: str, file: Path) -> str:
    """Its line and message, as a phrase; empty if the file compiles."""
    return _ask([python, *BARE, "-c", _SYNTAX_ERROR, str(file)]) or ""


def package_locations(python: str, cwd: Path, modules: Iterable[str]) -> list[Path]:
    """Where those of the modules' top-level packages that exist are. None of them is run."""
    packages = dict.fromkeys(module.partition(".")[0] for module in modules)
    answer = _ask([python, "-c", _LOCATIONS, *packages], cwd) or ""
    return list(map(Path, answer.splitlines()))


def _ask(command: list[str], cwd: Path | None = None) -> str | None:
    """What it prints; None if it takes too long."""
    try:
        done = subprocess.run(
            command, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, timeout=TIMEOUT_S
        )
    except OSError:
        return ""
    except subprocess.TimeoutExpired:
        return None
    return done.stdout.decode(errors="replace").strip()
