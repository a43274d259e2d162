"""Carry the edits of a notebook's script back into its cells."""

import difflib
import json
import re
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path
from typing import Any

import msgspec

from workbench.errors import WorkbenchError
from workbench.guest.unpatch import PACKAGE
from workbench.profile.notebook import convert, is_from_kernel, notebook_of
from workbench.record.store import INFO_FILE

_CELL_MARK = re.compile(r"\n# %% cell \d+\n")
_FUTURE = "from __future__ "


def notebook_in(project: Path, file: str) -> str | None:
    """The notebook to read and patch for a script. A run's copy and a kernel's script have none."""
    is_alone = is_from_kernel(file) or (project.parent / INFO_FILE).is_file()
    return None if is_alone and (project / file).is_file() else notebook_of(file)


def changed_cells(file: str, before: bytes, after: bytes) -> Iterator[tuple[str, str, str]]:
    """For a notebook or its script, the name and both texts of each cell that differs."""
    old, new = (_cells(file, content) for content in (before, after))
    matcher = difflib.SequenceMatcher(None, [text for _, text in old], [text for _, text in new])
    for change, was, was_end, now, now_end in matcher.get_opcodes():
        pairs = zip_longest(old[was:was_end][::-1], new[now:now_end][::-1], fillvalue=(0, ""))
        for (number, text), (_, patched) in [*pairs][::-1] if change != "equal" else ():
            yield f"cell {number}" if number else "a new cell", text, patched


def _cells(file: str, content: bytes) -> list[tuple[int, str]]:
    if not notebook_of(file):
        cells = (each for each in json.loads(content)["cells"] if each["cell_type"] == "code")
        return [(n, "".join(each["source"]).rstrip() + "\n") for n, each in enumerate(cells, 1)]
    opening, *parts = re.split(r"\n# %% cell (\d+)\n", content.decode())
    imports = "".join(f"{line}\n" for line in _lines(opening) if PACKAGE in line)
    return [(0, imports)] * bool(imports) + [*zip(map(int, parts[::2]), parts[1::2], strict=True)]


def script_of(notebook: bytes, name: str) -> bytes:
    try:
        return convert(notebook.decode("utf-8-sig"), name).text.encode()
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise WorkbenchError(f"{name} is no longer a notebook: {error}. Mend it.") from error


def edited(notebook: bytes, name: str, edited_script: bytes) -> bytes:
    """Outputs, other cells and IPython's own lines stay as they are."""
    document = json.loads(notebook)
    cells = [cell for cell in document["cells"] if cell["cell_type"] == "code"]
    prologue, *before = _CELL_MARK.split(script_of(notebook, name).decode())
    new_prologue, *after = _CELL_MARK.split(edited_script.decode())
    if not len(cells) == len(before) == len(after):
        raise WorkbenchError(
            f"The ported code is not within one cell of {name}. Merge its cells, and profile again."
        )
    for cell, old, new in zip(cells, before, after, strict=True):
        if old != new:
            cell["source"] = _as_source(edited_cell("".join(cell["source"]), old, new))
    # The cell that held only the import goes with it.
    emptied = [
        id(c) for c, old in zip(cells, before, strict=True) if old.strip() and c["source"] == [""]
    ]
    if opening := [line for line in _lines(new_prologue) if line not in _lines(prologue)]:
        document["cells"].insert(document["cells"].index(cells[0]), _new_cell(opening, cells[0]))
    document["cells"] = [cell for cell in document["cells"] if id(cell) not in emptied]
    return _saved_like(notebook, document)


def edited_cell(source: str, old: str, new: str) -> list[str]:
    """`old` has a line for each of the source's, but with IPython's commands made Python."""
    written = _lines(source.lstrip("\n"))
    futures = [line for line in written if line.startswith(_FUTURE)]
    written = [line for line in written if line not in futures]
    old_lines, lines = _lines(old), _lines(new)
    unindented = ([line.lstrip() for line in side] for side in (old_lines, lines))
    for was_at, is_at, count in _matching(*unindented):
        for offset in range(count):
            indent = lines[is_at + offset].removesuffix(old_lines[was_at + offset].lstrip())
            if lines[is_at + offset] == old_lines[was_at + offset]:
                lines[is_at + offset] = written[was_at + offset]
            elif written[was_at + offset] != old_lines[was_at + offset]:
                lines[is_at + offset] = indent + written[was_at + offset].lstrip()
    magic = lines[:1] if lines[0].startswith("%%") else []
    return [*magic, *futures, *lines[len(magic) :]]


def _matching(old: list[str], new: list[str]) -> list[difflib.Match]:
    return difflib.SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks()


def _lines(text: str) -> list[str]:
    return re.split(r"\r\n?|\n", text.rstrip())


def _as_source(lines: list[str]) -> list[str]:
    return [*(f"{line}\n" for line in lines[:-1]), lines[-1]]


def _new_cell(lines: list[str], neighbour: dict[str, Any]) -> dict[str, Any]:
    identity = {"id": "start-fast-ports"} if "id" in neighbour else {}  # older formats forbid one
    empty = {"metadata": {}, "outputs": [], "source": _as_source(lines)}
    return {"cell_type": "code", "execution_count": None, **identity, **empty}


def _saved_like(before: bytes, document: dict[str, Any]) -> bytes:
    """Editors differ in indentation and line ends, and the diff should show only the cells."""
    layout = re.match(rb"([^{]*)\{(\r?\n)?([ \t]*)", before)
    assert layout is not None
    opening, newline, indent = layout.groups()
    text = json.dumps(document, indent=indent.decode() if newline else None, ensure_ascii=False)
    ending = before[len(before.rstrip()) :]
    return opening + text.encode().replace(b"\n", newline or b"") + ending
