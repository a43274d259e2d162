"""Runs a notebook as a script of its code cells, so that it is captured and ported like one."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from workbench.errors import ProgramFailed, WorkbenchError
from workbench.record.store import RUNS_FOLDER

NOTEBOOK_SUFFIX = ".ipynb"
# These only measure or hide the code that they wrap.
_WRAPPING_CELL_MAGIC = re.compile(r"%%(time|timeit|prun|capture)\b")
_WRAPPING_LINE_MAGIC = re.compile(
    r"(\s*)%(?:time|timeit|prun)(?:\s+-[nrp]\s*\d+|\s+-[oqc])*\s+(.+)"
)
_IPYTHON_LINE = re.compile(r"(\s*)([%!?].*|[\w.]+\?+)")
_HARMLESS_MAGIC = re.compile(r"%(matplotlib|load_ext|reload_ext|autoreload|config)\b|\?|.*\?$")
_CELL_MARK = re.compile(r"# %% cell (\d+)")
_PROLOGUE = """\
import os
import sys

sys.path.insert(0, os.path.dirname(os.path.dirname(__file__)))  # the notebook's folder
os.environ.setdefault("MPLBACKEND", "Agg")  # plots open no window
display = print
"""


class _Cell(msgspec.Struct):
    cell_type: str
    source: str | list[str]


class _Notebook(msgspec.Struct):
    cells: list[_Cell]


@dataclass
class Script:
    text: str = ""
    left_out: list[str] = field(default_factory=list)  # IPython commands that might have mattered


def script_path(notebook: Path) -> Path:
    return notebook.parent / RUNS_FOLDER / f"{notebook.name}.py"


def write_script(notebook: Path) -> tuple[str, ...]:
    """Make the notebook's script. Returns notes for the user."""
    path = script_path(notebook)
    try:
        script = convert(notebook.read_text(encoding="utf-8-sig"), notebook.name)
        path.parent.mkdir(exist_ok=True)
        path.with_name(".gitignore").write_text("*\n")
        path.write_text(script.text, encoding="utf-8")
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise WorkbenchError(
            f"{notebook} is not a notebook of format 4: {error}. Open and save it in Jupyter."
        ) from error
    except OSError as error:
        raise WorkbenchError(
            f"Cannot make a script of the notebook: {error}. Copy it to a writable folder."
        ) from error
    left_out = "; ".join(script.left_out)
    return (f"These need IPython, and were not run: {left_out}.",) if left_out else ()


def convert(notebook_text: str, name: str) -> Script:
    cells = msgspec.json.decode(notebook_text, type=_Notebook).cells
    script, futures, parts = Script(), [], []
    for number, cell in enumerate((each for each in cells if each.cell_type == "code"), 1):
        lines = re.split(r"\r\n?|\n", "".join(cell.source).lstrip("\n").rstrip())
        lines = _python_lines(lines, script.left_out, f"{name}, cell {number},")
        futures += [f"{line}\n" for line in lines if line.startswith("from __future__ ")]
        kept = [line for line in lines if not line.startswith("from __future__ ")]
        parts.append("\n".join([f"\n# %% cell {number}", *kept, ""]))
    script.text = "".join([*futures, _PROLOGUE, *parts])
    return script


def cell_at(file: str, lines: Sequence[str], line: int) -> int | None:
    """The cell that a line of a notebook's script came from; None in any other file."""
    if not file.endswith(f"{NOTEBOOK_SUFFIX}.py"):
        return None
    marks = filter(None, map(_CELL_MARK.fullmatch, reversed(lines[:line])))
    return next((int(mark[1]) for mark in marks), None)


def _python_lines(lines: list[str], left_out: list[str], where: str) -> list[str]:
    if _WRAPPING_CELL_MAGIC.match(lines[0]):
        lines[0] = f"# {lines[0]}"
    elif lines[0].startswith("%%"):
        left_out.append(lines[0])
        return [f"# {line}" for line in lines]
    # Only a line that Python rejects is IPython's: `% n` may as well continue an expression.
    while error := _syntax_error("\n".join(lines)):
        index = min(error.lineno or 1, len(lines)) - 1
        if wrapped := _WRAPPING_LINE_MAGIC.fullmatch(lines[index]):
            lines[index] = wrapped[1] + wrapped[2]
        elif command := _IPYTHON_LINE.fullmatch(lines[index]):
            lines[index] = f"{command[1]}pass  # {command[2]}"
            left_out += [] if _HARMLESS_MAGIC.match(command[2]) else [command[2]]
        else:
            raise ProgramFailed(
                f"{where} has a syntax error on line {index + 1}: {error.msg}. "
                "Make it plain Python, and run it again."
            )
    return lines


def _syntax_error(text: str) -> SyntaxError | None:
    try:
        compile(text, "<cell>", "exec", dont_inherit=True)
    except SyntaxError as error:
        return error
    return None
