"""Questions for the program's own Python, which may be newer than ours and have other packages."""

import subprocess
from collections.abc import Iterable
from pathlib import Path

TIMEOUT_S = 10
BARE = ("-I", "-S")
_SYNTAX_ERROR = """
import sys
try:
    compile(open(sys.argv[1], "rb").read(), sys.argv[1], "exec")
except SyntaxError as error:
    print("on line %s: %s" % (error.lineno, error.msg))
"""
_LOCATIONS = """
import importlib.util, sys
for spec in filter(None, map(importlib.util.find_spec, sys.argv[1:])):
    print(spec.origin or next(iter(spec.submodule_search_locations)))
"""


def python_version(python: str) -> str:
    return _ask([python, *BARE, "-c", "import sys; print(sys.version.split()[0])"]) or "unknown"


def syntax_error(python: str, file: Path) -> str:
    """Its line and message, as a phrase; empty if the file compiles."""
    return _ask([python, *BARE, "-c", _SYNTAX_ERROR, str(file)])


def package_locations(python: str, cwd: Path, modules: Iterable[str]) -> list[Path]:
    """Where those of the modules' top-level packages that exist are. None of them is run."""
    packages = dict.fromkeys(module.partition(".")[0] for module in modules)
    return list(map(Path, _ask([python, "-c", _LOCATIONS, *packages], cwd).splitlines()))


def _ask(command: list[str], cwd: Path | None = None) -> str:
    try:
        done = subprocess.run(
            command, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, timeout=TIMEOUT_S
        )
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return done.stdout.decode(errors="replace").strip()
