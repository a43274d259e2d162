"""The script of a cell, and the way from its lines back to the kernel's cells.

state.restore(...)
# %% cell 7          the cell itself
# %% cell 0          keeps its variables, and exits
# %% cell 2          of earlier cells, the imports and the functions that it reaches: never run
"""

import ast
import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from types import CodeType
from typing import Any

from ports.source import liveness
from ports.source.project import FunctionNode, first_line, last_line
from workbench.apply.notebook import changed_cells, edited_cell
from workbench.apply.runtime.running import source_in
from workbench.guest.capture.rebuild import nested_code
from workbench.profile.notebook import joined, script_line

_MAGIC_LINE = re.compile(r"\s*%%.*\n")
_OPENING = """from workbench.kernel import state as _cell_state

_cell_state.restore({folder!r})
"""
_KEEPING = "try:\n    _cell_state.keep({0!r}, {0})\nexcept NameError:\n    pass\n"


@dataclass(eq=False)
class Cell:
    number: int  # its execution count
    typed: str
    shell: Any
    files: set[str] = field(default_factory=set)  # as IPython named it in compiling it
    lines: set[int] = field(default_factory=set)  # of `python`, at which wanted functions start

    @cached_property
    def body(self) -> str:
        magic = _MAGIC_LINE.match(self.typed)
        return self.typed[magic.end() :] if magic else self.typed

    @cached_property
    def python(self) -> str:
        return self.shell.transform_cell(self.body)

    @cached_property
    def tree(self) -> ast.Module:
        with contextlib.suppress(SyntaxError, ValueError):
            return ast.parse(self.python)
        return ast.Module([], [])

    @property
    def lines_above(self) -> int:
        """How many of its lines IPython leaves out at the top."""
        below = self.body[re.match(r"(\s*\n)?", self.body).end() :]  # type: ignore[union-attr]
        return self.typed.lstrip("\n").count("\n") - below.count("\n")


class CellScript:
    def __init__(self, shell: Any, line: str, body: str) -> None:
        *history, _ = shell.history_manager.input_hist_raw
        self._earlier = [Cell(number, text, shell) for number, text in enumerate(history)][:0:-1]
        self.cell = Cell(len(history) or 1, f"%%gpubench {line}\n{body}", shell)
        # Before the cell runs, since one that is no plain Python is refused.
        self._tree = ast.parse(self._joined([(self.cell.number, self.cell.typed)], ""))
        self._homes: dict[CodeType, Cell | None] = {}
        self.text = ""

    def inputs(self, namespace: dict[str, Any], hidden: dict[str, Any]) -> list[str]:
        """`hidden` holds the names that IPython made."""
        body = self.cell.tree.body
        read = liveness.live_before(body) | liveness.names_read_later(body)
        own = (name for name in sorted(read) if name in namespace and not name.startswith("__"))
        return [name for name in own if name not in hidden or hidden[name] is not namespace[name]]

    @cached_property
    def temporaries(self) -> list[str]:
        """The variables that only the cell's loops set, afresh. A port need not leave them."""
        body = self.cell.tree.body
        loops = [node for node in body if isinstance(node, ast.For | ast.While)]
        others = [node for node in body if node not in loops]
        used = liveness.names_bound(*others) | liveness.names_read(*others)
        carried = (name for loop in loops for name in liveness.live_before([loop]))
        return sorted(liveness.names_bound(*loops) - used - {*carried})

    def holds(self, code: CodeType) -> bool:
        """Whether an earlier cell defined it. If so, the script will too."""
        if code not in self._homes:
            is_in_file = os.path.isfile(code.co_filename)
            home = next((c for c in self._earlier if not is_in_file and _defines(c, code)), None)
            if home:
                home.files.add(code.co_filename)
                home.lines.add(code.co_firstlineno)
            self._homes[code] = home
        return self._homes[code] is not None

    def write(self, path: Path, snapshot: Path, inputs: Sequence[str]) -> None:
        results = {*inputs, *liveness.names_bound(*self.cell.tree.body)} - {*self.temporaries}
        closing = "".join(map(_KEEPING.format, sorted(results))) + "_cell_state.end()"
        cells = [(self.cell.number, self.cell.typed), (0, closing), *self._definitions()]
        self.text = self._joined(
            cells, _OPENING.format(folder=os.path.relpath(snapshot, path.parent))
        )
        path.write_text(self.text, encoding="utf-8")

    def places_of(self, codes: Sequence[CodeType]) -> list[tuple[str, int]]:
        """Each one's name, and which of the script's functions of that name it is."""
        compiled = list(nested_code(compile(self.text, "<script>", "exec", dont_inherit=True)))
        places = []
        for code in codes:
            home = self._homes[code]
            assert home is not None
            line = code.co_firstlineno + self._offset(home)
            namesakes = [each for each in compiled if each.co_name == code.co_name]
            there = [n for n, each in enumerate(namesakes) if each.co_firstlineno == line]
            alike = (n for n in there if _instructions(namesakes[n]) == _instructions(code))
            places.append((code.co_name, next(alike, there[0])))  # lambdas can share a line
        return places

    def offsets(self) -> dict[str, int]:
        """By the name under which a cell's code runs, how much lower it is in the script."""
        cells = [*self._earlier[::-1], self.cell]
        return {file: self._offset(cell) for cell in cells for file in cell.files}

    def patched(self, file: str, edited: bytes) -> str:
        """The cells that the patch changes, whole, as one."""
        cells = {f"cell {cell.number}": cell for cell in [*self._earlier, self.cell]}
        changes = list(changed_cells(file, self.text.encode(), edited))
        imports = [new.strip() for name, _, new in changes if name not in cells]
        texts = {}
        for name, old, new in (change for change in changes if change[0] in cells):
            lines = edited_cell(cells[name].typed, old, new)
            texts[cells[name]] = "\n".join(lines[lines[0].startswith("%%") :]).strip("\n")
        parts = (
            text if cell is self.cell else f"# In place of cell [{cell.number}]:\n{text}"
            for cell, text in sorted(texts.items(), key=lambda pair: pair[0].number)
        )
        return "\n\n".join([*imports, *parts])

    def _definitions(self) -> Iterator[tuple[int, str]]:
        """Other lines are left out, since they may hold anything, and a run is for sharing."""
        wanted = {
            cell: [
                n for n in cell.tree.body if cell.lines & {*range(first_line(n), last_line(n) + 1)}
            ]
            for cell in self._earlier
        }
        lacking = {*liveness.names_read(self._tree, *(n for ns in wanted.values() for n in ns))}
        for cell in self._earlier:
            for node in cell.tree.body:
                is_import = isinstance(node, ast.Import | ast.ImportFrom)
                if _is_future(node) or (is_import and lacking & liveness.names_bound(node)):
                    wanted[cell].append(node)
                    lacking -= liveness.names_bound(node)
        for cell in (cell for cell in self._earlier[::-1] if wanted[cell]):
            kept = {at for n in wanted[cell] for at in range(first_line(n), last_line(n) + 1)}
            numbered = enumerate(cell.python.rstrip().split("\n"), 1)
            lines = [text if number in kept else "#" for number, text in numbered]
            yield cell.number, "\n".join(["#"] * cell.lines_above + lines)

    def _offset(self, cell: Cell) -> int:
        mark = script_line(self.text.split("\n"), cell.number, 0)
        assert mark is not None
        return mark + cell.lines_above - sum(map(_is_future, cell.tree.body))  # which move up

    def _joined(self, cells: Sequence[tuple[int, str]], opening: str) -> str:
        script = joined(cells, "The kernel", opening)
        self.left_out = script.left_out
        return script.text


def _defines(cell: Cell, code: CodeType) -> bool:
    starts = (
        first_line(node) if isinstance(node, FunctionNode) else node.lineno
        for node in (ast.walk(cell.tree) if code.co_name.strip("<>") in cell.typed else ())
        if isinstance(node, FunctionNode | ast.Lambda)
    )
    return code.co_firstlineno in starts and source_in(cell.python).compiles_to(code)


def _instructions(code: CodeType) -> tuple[object, ...]:
    constants = [each for each in code.co_consts if not isinstance(each, CodeType)]
    return code.co_code, code.co_names, code.co_freevars, constants


def _is_future(node: ast.stmt) -> bool:
    return isinstance(node, ast.ImportFrom) and node.module == "__future__"
