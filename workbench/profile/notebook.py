"""Runs a notebook as a script of its code cells, so that it is captured and ported like one."""

import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

import msgspec

from ports.source.project import ADOPTED, Project, SourceFile
from workbench.errors import ProgramFailed, WorkbenchError
from workbench.guest_command import GUEST_FOLDER
from workbench.profile.file_names import MAGICS_MODULE
from workbench.record.store import RUNS_FOLDER

NOTEBOOK_SUFFIX = ".ipynb"
# These only measure or hide the code that they wrap.
_WRAPPING_CELL_MAGIC = re.compile(r"%%(time|timeit|prun|capture|gpubench)\b")
_WRAPPING_LINE_MAGIC = re.compile(
    r"(\s*)%(?:time|timeit|prun)(?:\s+-[nrp]\s*\d+|\s+-[oqc])*\s+(.+)"
)
_IMITATED_MAGIC = re.compile(r"(\s*(?:\w+\s*=\s*)?)%(run|cd|pwd|env|set_env)(?:\s+(.*))?")
_RUN_NOTEBOOK = re.compile(r"""(?:-\w+\s+)*["']?(.+\.ipynb)["']?\s*""")
_OTHER_RUN = re.compile(r"(-\w+\s+)*-\w*[^inetG\s]")  # of a module, or under a debugger
_IPYTHON_LINE = re.compile(r"(\s*)([%!?].*|[\w.]+\?+)")
_HARMLESS_MAGIC = re.compile(r"%(matplotlib|load_ext|reload_ext|autoreload|config)\b|\?|.*\?$")
_CELL_MARK = re.compile(r"# %% cell (\d+)")
_SCRIPT_PLACE = re.compile(
    r"((?:[^\s(`=]*\.gpubench/[^:\n]+?|^[^:\n/]+)\.ipynb\.py):(\d+)(?:-(\d+))?"
)
_ADOPTED_FOLDER = re.compile(rf"(?<!--hotspot ){re.escape(ADOPTED)}/\w+/")
_KERNEL_SCRIPT = re.compile(r"cell\.[0-9a-f]{8}\.ipynb\.py")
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
    runs: list[str] = field(default_factory=list)  # other notebooks


def script_path(notebook: Path) -> Path:
    return notebook.parent / RUNS_FOLDER / f"{notebook.name}.py"


def notebook_of(file: str) -> str | None:
    """The notebook that a script was made from, in the folder above it."""
    script = PurePosixPath(file)
    is_made = file.endswith(f"{NOTEBOOK_SUFFIX}.py")
    return str(script.parent.parent / script.stem) if is_made else None


def is_from_kernel(file: str) -> bool:
    """Whether `%%gpubench` made the script, from cells that are in no file."""
    return _KERNEL_SCRIPT.fullmatch(PurePosixPath(file).name) is not None


def write_script(notebook: Path, callers: Sequence[Path] = ()) -> tuple[str, ...]:
    """Make the script of the notebook, and of those that it runs. Returns notes for the user."""
    path = script_path(notebook)
    try:
        script = convert(notebook.read_text(encoding="utf-8-sig"), notebook.name)
        path.parent.mkdir(exist_ok=True)
        path.with_name(".gitignore").write_text("*\n")
        path.write_text(script.text, encoding="utf-8")
        write_magics(path, script.text)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise WorkbenchError(
            f"{notebook} is not a notebook of format 4: {error}. Open and save it in Jupyter."
        ) from error
    except OSError as error:
        raise WorkbenchError(
            f"Cannot make a script of the notebook: {error}. Copy it to a writable folder."
        ) from error
    left_out = "; ".join(script.left_out)
    notes = [f"These need IPython, and were not run: {left_out}."] if left_out else []
    for other in ((notebook.parent / name).resolve() for name in script.runs):
        if other.is_file() and other not in callers:
            notes += write_script(other, [*callers, other])
    return tuple(notes)


def write_magics(script: Path, text: str) -> None:
    if MAGICS_MODULE in text:
        shutil.copyfile(GUEST_FOLDER / "line_magics.py", script.with_name(f"{MAGICS_MODULE}.py"))


def convert(notebook_text: str, name: str) -> Script:
    cells = msgspec.json.decode(notebook_text, type=_Notebook).cells
    sources = ("".join(cell.source) for cell in cells if cell.cell_type == "code")
    return joined(list(enumerate(sources, 1)), name)


def joined(cells: Sequence[tuple[int, str]], name: str, opening: str = "") -> Script:
    """The script of those cells, each with its number."""
    script, futures, parts = Script(), [], []
    for number, source in cells:
        lines = re.split(r"\r\n?|\n", source.lstrip("\n").rstrip())
        lines = _python_lines(lines, script, f"{name}, cell {number},")
        futures += [f"{line}\n" for line in lines if line.startswith("from __future__ ")]
        kept = [line for line in lines if not line.startswith("from __future__ ")]
        parts.append("\n".join([f"\n# %% cell {number}", *kept, ""]))
    magics = [f"import {MAGICS_MODULE}\n"] * any(MAGICS_MODULE in part for part in parts)
    script.text = "".join([*futures, _PROLOGUE, *magics, opening, *parts])
    return script


def cell_at(file: str, lines: Sequence[str], line: int) -> int | None:
    """The cell that a line of a notebook's script came from; None in any other file."""
    return found[0] if (found := cell_and_line(file, lines, line)) else None


def cell_and_line(file: str, lines: Sequence[str], line: int) -> tuple[int, int] | None:
    marks = map(_CELL_MARK.fullmatch, reversed(lines[:line]) if notebook_of(file) else ())
    return next(((int(mark[1]), above) for above, mark in enumerate(marks) if mark), None)


def place(project: Project, file: str, line: int) -> str:
    """`app.py:12`, or `study.ipynb, cell 3, line 2`."""
    source = project.get(file) if notebook_of(file) else None
    if not (found := source and cell_and_line(file, source.lines, line)):
        return f"{file}:{line}"
    notebook = "" if is_from_kernel(file) else f"{notebook_of(file)}, "
    return f"{notebook}cell {found[0]}, line {found[1]}"


def with_places(project: Project, text: str) -> str:
    """For saved prose, which names places as FILE:LINE in the copies that the run made."""

    def placed(found: re.Match[str]) -> str:
        file, first, last = found[1], int(found[2]), int(found[3] or 0)
        file = file if "/" in file else f"{RUNS_FOLDER}/{file}"  # a table may hold the name alone
        start = place(project, file, first)
        if start.startswith(file) or text.endswith("--hotspot ", 0, found.start()):
            return found[0]
        end = f"-{shown_line(project[file], last)}" if last else ""
        return start.replace(", line ", ", lines " if last else ", line ") + end

    return _SCRIPT_PLACE.sub(placed, _ADOPTED_FOLDER.sub("site-packages/", text))


def shown_line(source: SourceFile, line: int) -> int:
    """As the user's editor numbers it."""
    return found[1] if (found := cell_and_line(source.path, source.lines, line)) else line


def script_line(lines: Sequence[str], cell: int, line: int) -> int | None:
    mark = f"# %% cell {cell}"
    return lines.index(mark) + 1 + line if mark in lines else None


def _python_lines(lines: list[str], script: Script, where: str) -> list[str]:
    left_out = script.left_out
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
        elif (magic := _IMITATED_MAGIC.fullmatch(lines[index])) and not (
            magic[2] == "run" and _OTHER_RUN.match(magic[3] or "")
        ):
            lines[index] = f"{magic[1]}{MAGICS_MODULE}.line_magic({magic[2]!r}, {magic[3] or ''!r})"
            script.runs += _RUN_NOTEBOOK.findall(magic[3] or "") if magic[2] == "run" else []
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
