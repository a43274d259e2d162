"""The small changes to the user's own files. Every other byte stays as it was."""

import ast
import io
import itertools
import tokenize
from collections.abc import Iterable, Sequence

from ports.source import liveness
from ports.source.project import FunctionNode, SourceFile, first_line, last_line
from ports.source.regions import numba_use
from workbench.apply.choice import Chosen
from workbench.errors import WorkbenchError

LINE_WIDTH = 100


def edited(
    original: bytes, file: str, ports: Sequence[Chosen], module: str, importing: str
) -> bytes:
    """`original` with a switch at each region. `importing` is the statement that binds `module`."""
    encoding, _ = tokenize.detect_encoding(io.BytesIO(original).readline)
    editor = _Editor(file, original.decode(encoding), module)
    accelerators = [item for item in ports if item.port.mode == "accelerator"]
    for item in sorted(ports, key=lambda item: -item.region.first_line):
        if item not in accelerators:
            editor.add_switch(item)
    start = [importing, *(f"{module}.{item.name}.activate()" for item in accelerators)]
    first_region = min(item.region.first_line for item in ports)
    editor.add_import(start, 0 if accelerators else first_region)
    text = "".join(editor.lines)
    try:
        compile(text.encode(encoding), file, "exec", dont_inherit=True)
    except SyntaxError as error:
        raise WorkbenchError(
            f"The ported code in {file} cannot be patched as it is laid out ({error.msg}). Give "
            "each of its statements a line of its own, and profile again."
        ) from error
    return text.encode(encoding)


def indented(lines: Sequence[str], indent: str, in_strings: Iterable[int]) -> list[str]:
    """Each line moved right, except blank ones and those, by index, that continue a string."""
    fixed = set(in_strings)
    return [
        line if index in fixed or not line.strip() else indent + line
        for index, line in enumerate(lines)
    ]


def string_continuations(tree: ast.AST) -> set[int]:
    """The indices of lines that begin inside a string."""
    return {
        index
        for node in ast.walk(tree)
        if isinstance(node, ast.Constant | ast.JoinedStr)
        for index in range(node.lineno, node.end_lineno or 0)
    }


class _Editor:
    """Edits go from the bottom of the file up, so that the tree's line numbers hold."""

    def __init__(self, file: str, text: str, module: str) -> None:
        self.lines = io.StringIO(text, newline="").readlines()
        self._source = SourceFile(file, io.StringIO(text, newline=None).read())
        self._module = module
        first = self.lines[0]
        self._newline = first[len(first.rstrip("\r\n")) :] or "\n"
        tree = self._source.tree
        indents = (self._indent_of(n.lineno) for n in ast.walk(tree) if isinstance(n, ast.stmt))
        self._unit = next(filter(None, indents), "    ")
        names = {getattr(n, "id", None) or getattr(n, "arg", None) for n in ast.walk(tree)}
        self._variable = "ported"
        while self._variable in names:
            self._variable += "_"

    def add_switch(self, item: Chosen) -> None:
        found = self._source.function_at(item.region.first_line)
        if item.region.kind == "span" or found is None:
            self._wrap_span(item)
        elif numba_use(self._source, item.region) == "jit":
            self._decorate(item, found[1])
        else:
            self._open_function(item, found[1])

    def add_import(self, statements: list[str], before_line: int) -> None:
        """After the file's opening imports, as far as they come before that line."""
        end = 0
        for index, node in enumerate(self._source.tree.body):
            is_future = isinstance(node, ast.ImportFrom) and node.module == "__future__"
            is_import = isinstance(node, ast.Import | ast.ImportFrom) and node.lineno < before_line
            if is_future or is_import or (index == 0 and _is_docstring(node)):
                end = last_line(node)
            elif node.lineno >= before_line or not isinstance(node, ast.Assign | ast.Expr):
                break
        if not end:  # keep a `#!` line and a coding line where they must be
            end = first_line(self._source.tree.body[0]) - 1
            while end > 2 and self.lines[end - 1].startswith("#"):
                end -= 1
        self._insert(end, "", statements)

    def _open_function(self, item: Chosen, function: FunctionNode) -> None:
        at, indent = self._start_of_body(function)
        if item.port.mode == "user":
            arguments = _forwarded(function.args)
        else:
            # Python refuses a name that is used above its `global` statement.
            late = liveness.declared_outer(n for n in function.body if n.lineno > at)
            arguments = [f"globals()[{n!r}]" if n in late else n for n in item.port.arguments]
        test = self._call(f"if {self._variable} := ", item, arguments, indent)
        self._insert(at, indent, [*test, f"{self._unit}return {self._variable}.result"])

    def _start_of_body(self, function: FunctionNode) -> tuple[int, str]:
        """The index and indentation for a line below the docstring and the declarations."""
        body = function.body
        line, column = body[0].lineno, body[0].col_offset
        opening = self.lines[line - 1].encode()
        if header := opening[:column].decode().rstrip():  # the body is on the line of its `def`
            indent = self._indent_of(function.lineno) + self._unit
            self.lines[line - 1 : line] = [
                header + self._newline,
                indent + opening[column:].decode(),
            ]
            return line, indent
        preamble = list(itertools.takewhile(_is_preamble, body[:-1]))
        at = first_line(body[len(preamble)]) - 1
        above = last_line(preamble[-1]) if preamble else function.lineno
        while at > above and self.lines[at - 1].lstrip().startswith("#"):
            at -= 1  # a comment stays with the statement below it
        return at, self._indent_of(first_line(body[0]))

    def _decorate(self, item: Chosen, function: FunctionNode) -> None:
        parameters = liveness.parameters(function)
        passed = parameters if item.port.mode == "user" else item.port.arguments
        chooser = f"lambda {', '.join(parameters)}: [{', '.join(passed)}]"
        line = function.decorator_list[-1].lineno
        self._insert(line - 1, self._indent_of(line), [f"@{self._switch(item)}.before({chooser})"])

    def _wrap_span(self, item: Chosen) -> None:
        region = item.region
        first, last = region.first_line - 1, region.last_line
        indent = self._indent_of(region.first_line)
        arguments = region.inputs if item.port.mode == "user" else item.port.arguments
        in_strings = (index - first for index in string_continuations(self._source.tree))
        self.lines[first:last] = indented(self.lines[first:last], self._unit, in_strings)
        if not region.outputs:
            self._insert(first, indent, self._call("if not ", item, arguments, indent))
            return
        targets = ", ".join(region.outputs) if region.outputs[1:] else f"({region.outputs[0]},)"
        test = self._call(f"if {self._variable} := ", item, arguments, indent)
        self._insert(
            first, indent, [*test, f"{self._unit}{targets} = {self._variable}.result", "else:"]
        )

    def _switch(self, item: Chosen) -> str:
        return f"{self._module}.{item.name}"

    def _call(self, opening: str, item: Chosen, arguments: Sequence[str], indent: str) -> list[str]:
        start, listed = f"{opening}{self._switch(item)}(", ", ".join(arguments)
        if len(f"{indent}{start}{listed}):") <= LINE_WIDTH:
            return [f"{start}{listed}):"]
        return [start, self._unit + listed, "):"]

    def _indent_of(self, line: int) -> str:
        text = self._source.lines[line - 1]
        return text[: len(text) - len(text.lstrip(" \t"))]

    def _insert(self, index: int, indent: str, lines: list[str]) -> None:
        self.lines[index:index] = [indent + line + self._newline for line in lines]


def _is_docstring(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _is_preamble(node: ast.stmt) -> bool:
    return _is_docstring(node) or isinstance(node, ast.Global | ast.Nonlocal)


def _forwarded(given: ast.arguments) -> list[str]:
    """The arguments that pass a function's own on to another."""
    return [
        *(parameter.arg for parameter in (*given.posonlyargs, *given.args)),
        *([f"*{given.vararg.arg}"] if given.vararg else []),
        *(f"{parameter.arg}={parameter.arg}" for parameter in given.kwonlyargs),
        *([f"**{given.kwarg.arg}"] if given.kwarg else []),
    ]
