"""Show the kernel compiler a loop over the rows, at the end of the user's own files."""

import ast
from dataclasses import replace

from ports.facts import Call, Region, RegionFacts, Value
from ports.libraries.rewrite import INDENT, Compiler, with_text
from ports.libraries.rows.application import LOCAL_NUMBER
from ports.libraries.rows.function import Column, Place, RowProgram
from ports.libraries.rows.reads import DTYPES, EITHER
from ports.libraries.rows.results import Result, Results
from ports.port import Declined, Port
from ports.source.project import Project

ASSUMED_ROWS = 100_000  # where the frame was not captured; the kernel takes any number
PYTHON_TYPES = {dtype: name for name, dtype in DTYPES.items()}


class Appendix:
    """The project with functions added, and the user's line behind each added one."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self._origins: dict[tuple[str, int], int] = {}

    def add(self, file: str, function: ast.FunctionDef) -> range:
        """The lines that it then takes up."""
        lines, text = self.project[file].lines, ast.unparse(function)
        written = (node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.stmt))
        originals = (node for node in ast.walk(function) if isinstance(node, ast.stmt))
        for new, old in zip(written, originals, strict=True):
            self._origins[file, len(lines) + new.lineno] = old.lineno
        self.project = with_text(self.project, file, "\n".join([*lines, text]))
        return range(len(lines) + 1, len(self.project[file].lines) + 1)

    def user_line(self, file: str, line: int) -> int:
        return self._origins.get((file, line), line)

    def compiled(
        self, facts: RegionFacts, compiler: Compiler, loop: ast.FunctionDef, scope: dict[str, Value]
    ) -> Port:
        file = facts.region.file
        lines = self.add(file, loop)
        region = Region(file, loop.name, lines[0], lines[-1], "function", tuple(scope))
        try:
            port = compiler(self.project, replace(facts, region=region, calls=(Call(scope),)))
        except Declined as declined:
            refusal = declined.refusal
            line = self.user_line(refusal.file, refusal.line)
            raise Declined(refusal.file, line, refusal.reason) from declined
        notes = (replace(note, line=self.user_line(note.file, note.line)) for note in port.notes)
        return replace(port, notes=tuple(notes))


def compile_loop(
    project: Project, facts: RegionFacts, compiler: Compiler, program: RowProgram, results: Results
) -> Port:
    appendix = Appendix(project)
    moved = {
        at: appendix.add(at[0] or "", helper.node)[0] for at, helper in program.helpers.items()
    }
    frame = program.application.captured
    count = ((frame and frame.shape) or (ASSUMED_ROWS,))[0]
    arrays: list[Column | Result] = [*program.columns, *results.each]
    scope = {array.name: array_facts(array.dtype, count) for array in arrays}
    scope |= dict.fromkeys(program.local_numbers, LOCAL_NUMBER)
    scope |= _with_moved(program.application.outer, moved)
    return appendix.compiled(facts, compiler, _loop(program, results, list(scope)), scope)


def has_python_numbers(program: RowProgram) -> bool:
    """Only a row that is all numbers holds NumPy's."""
    frame = program.application.captured
    dtypes = [column.dtype or "" for column in frame.items.values()] if frame else []
    is_numeric = dtypes and all(dtype.startswith(("int", "uint", "float")) for dtype in dtypes)
    return program.application.of_series or not is_numeric


def _loop(program: RowProgram, results: Results, names: list[str]) -> ast.FunctionDef:
    items = {c.name: _item(c, has_python_numbers(program)) for c in program.columns}
    result = ast.unparse(_Substitute(items).visit(program.result))
    targets = ", ".join(f"{one.name}[row_number]" for one in results.each)
    lines = [
        f"def every_row({', '.join(names)}):",
        f"{INDENT}for row_number in range(len({results.each[0].name})):",
        f"{INDENT * 2}{targets} = {result}",
    ]
    (function,) = ast.parse("\n".join(lines)).body
    for node in ast.walk(function):
        ast.copy_location(node, program.application.call)
    assert isinstance(function, ast.FunctionDef)
    return function


class _Substitute(ast.NodeTransformer):
    def __init__(self, expressions: dict[str, str]) -> None:
        self._expressions = expressions

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.parse(self._expressions.get(node.id, node.id), mode="eval").body


def _item(column: Column, python_numbers: bool) -> str:
    """Python's own numbers round and divide by zero in Python's way."""
    item = f"{column.name}[row_number]"
    is_numpys = not python_numbers and column.fetch.startswith("number_column")
    return item if is_numpys else f"{PYTHON_TYPES.get(column.dtype, 'float')}({item})"


def _with_moved(scope: dict[str, Value], lines: dict[Place, int]) -> dict[str, Value]:
    """The facts, with each function that was rewritten at its new line."""
    return {
        name: replace(
            value,
            line=lines.get((value.file, value.line), value.line),
            items=_with_moved(value.items, lines),
        )
        for name, value in scope.items()
    }


def array_facts(dtype: str, count: int) -> Value:
    dtype = "float64" if dtype == EITHER else dtype
    return Value("array", "numpy.ndarray", dtype, (count,), (1 if dtype == "bool" else 8,))
