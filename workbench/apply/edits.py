"""The small changes to the user's own files. Every other byte stays as it was."""

import ast
import io
import itertools
from collections.abc import Collection, Sequence

from ports.source.project import FunctionNode, SourceFile, first_line, is_docstring, last_line
from ports.source.regions import numba_use
from workbench.apply.choice import Chosen
from workbench.errors import WorkbenchError
from workbench.guest.unpatch import (
    PACKAGE_NAME,
    encoding_of,
    newline_of,
    package_imports,
    parsed,
    string_continuations,
    with_gaps,
    without_ports,
)
from workbench.profile.notebook import notebook_of

LINE_WIDTH = 88


def edited(
    original: bytes,
    file: str,
    replaced: Collection[str],
    ports: Sequence[tuple[Chosen, Sequence[str]]] = (),
    importing: str = "",
    own_modules: Collection[str] = (),
) -> bytes:
    """`original` without the `replaced` ports, and with a switch at the region of each of `ports`.

    Each comes with the names that its switch is given. `importing` binds the patch's package.
    """
    encoding = encoding_of(original)
    try:
        lines = without_ports(original.decode(encoding), replaced)
    except (SyntaxError, ValueError) as error:
        raise WorkbenchError(f"{file} is not valid Python: {error}. Mend it first.") from error
    _require_gone(file, with_gaps(lines), replaced)
    if ports:
        editor = _Editor(file, lines, importing.split()[-1], own_modules)
        accelerators = [item for item, _ in ports if item.port.mode == "accelerator"]
        installed = [item for item, _ in ports if item.is_installed]
        inside = [pair for pair in ports if pair[0] not in (*accelerators, *installed)]
        for item, given in sorted(inside, key=lambda pair: -pair[0].region.first_line):
            editor.add_switch(item, given)
        first_region = min((item.region.first_line for item, _ in inside), default=len(lines) + 1)
        starts = [f"{item.name}.activate()" for item in accelerators]
        attaching = [f"{item.name}.attach()" for item in installed]
        if not editor.add_below_imports(attaching, first_region):
            starts += attaching
        editor.add_import(importing, starts, 0 if starts else first_region)
    text = "".join(lines)
    try:
        compile(text.encode(encoding), file, "exec", dont_inherit=True)
    except SyntaxError as error:
        raise WorkbenchError(
            f"The ported code in {file} cannot be patched as it is laid out ({error.msg}). Give "
            "each of its statements a line of its own, and profile again."
        ) from error
    return text.encode(encoding)


def _require_gone(file: str, text: str, ports: Collection[str]) -> None:
    for node in ast.walk(parsed(text)):
        match node:
            case ast.Attribute(ast.Name(package), port) if PACKAGE_NAME.fullmatch(package):
                if port in ports:
                    raise WorkbenchError(
                        f"Line {node.lineno} of {file} uses the port {port} in a way that gpubench "
                        "did not write. Take that out by hand, and try again."
                    )


class _Editor:
    """Edits go from the bottom of the file up, so that the tree's line numbers hold."""

    def __init__(
        self, file: str, lines: list[str], package: str, own_modules: Collection[str]
    ) -> None:
        self._own_modules = own_modules
        self.lines, text = lines, with_gaps(lines)
        self._source = SourceFile(file, io.StringIO(text, newline=None).read())
        self._package, self._newline = package, newline_of(text)
        tree = parsed(with_gaps(without_ports(text)))
        indents = (
            self._indent_of(n.lineno)
            for n in ast.walk(self._source.tree)
            if isinstance(n, ast.stmt)
        )
        self._unit = next(filter(None, indents), "    ")
        names = {getattr(n, "id", None) or getattr(n, "arg", None) for n in ast.walk(tree)}
        self._variable = "ported"
        while self._variable in names:
            self._variable += "_"

    def add_switch(self, item: Chosen, given: Sequence[str]) -> None:
        found = self._source.function_at(item.region.first_line)
        if item.region.kind == "span" or found is None:
            self._wrap_span(item, given)
        elif numba_use(self._source, item.region) == "jit":
            line = found[1].decorator_list[-1].lineno
            self._insert(line - 1, self._indent_of(line), [f"@{self._switch(item)}.before"])
        else:
            at, indent = self._start_of_body(found[1])
            test = self._call(f"if {self._variable} := ", item, given, indent)
            self._insert(at, indent, [*test, f"{self._unit}return {self._variable}.result"])

    def add_below_imports(self, calls: Sequence[str], before_line: int) -> bool:
        """False if the file does not open with any."""
        imports = [node for node in self._opening(before_line) if not is_docstring(node)]
        if calls and imports:
            gap = [] if notebook_of(self._source.path) else [""]
            lines = [*gap, *(f"{self._package}.{call}" for call in calls)]
            self._insert(last_line(imports[-1]), "", lines)
        return bool(imports)

    def add_import(self, importing: str, calls: Sequence[str], before_line: int) -> None:
        """Among the file's opening imports, as far as they come before that line."""
        earlier = package_imports(self._source.tree)
        if any(name == self._package and node.lineno < before_line for node, name in earlier):
            return
        statements = [importing, *(f"{self._package}.{call}" for call in calls)]
        rank, opening = self._rank(ast.parse(importing).body[0]), self._opening(before_line)
        blank = [] if notebook_of(self._source.path) else [""]
        later = [node for node in opening if self._rank(node) > rank]
        if later and self._rank(later[0])[0] == rank[0]:
            self._insert(later[0].lineno - 1, "", statements)
        elif above := [node for node in opening if not later or node.lineno < later[0].lineno]:
            is_apart = self._rank(above[-1])[0] != rank[0]
            self._insert(last_line(above[-1]), "", [*blank * is_apart, *statements])
        else:  # keep a `#!` line and a coding line where they must be
            first = self._source.tree.body[0]
            end = first_line(first) - 1
            while end > 2 and self.lines[end - 1].startswith("#"):
                end -= 1
            gap = 2 if isinstance(first, FunctionNode | ast.ClassDef) else 1
            self._insert(end, "", [*statements, *blank * gap])

    def _opening(self, before_line: int) -> list[ast.stmt]:
        found = []
        for index, node in enumerate(self._source.tree.body):
            is_future = isinstance(node, ast.ImportFrom) and node.module == "__future__"
            is_import = isinstance(node, ast.Import | ast.ImportFrom) and node.lineno < before_line
            if is_future or is_import or (index == 0 and is_docstring(node)):
                found.append(node)
            elif node.lineno >= before_line or not isinstance(node, ast.Assign | ast.Expr):
                break
        return found

    def _rank(self, node: ast.stmt) -> tuple[int, bool, int, str]:
        """As isort has it: libraries, then the project's modules, then relative imports."""
        if not isinstance(node, ast.Import | ast.ImportFrom):
            return 0, False, 0, ""
        level, module = getattr(node, "level", 0), getattr(node, "module", node.names[0].name) or ""
        is_own = module.partition(".")[0] in {*self._own_modules, self._package}
        return 2 if level else int(is_own), isinstance(node, ast.ImportFrom), -level, module.lower()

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

    def _wrap_span(self, item: Chosen, arguments: Sequence[str]) -> None:
        region = item.region
        first, indent = region.first_line - 1, self._indent_of(region.first_line)
        for index in set(range(first, region.last_line)) - string_continuations(self._source.tree):
            if self.lines[index].strip():
                self.lines[index] = self._unit + self.lines[index]
        if not (outputs := item.assigned):
            self._insert(first, indent, self._call("if not ", item, arguments, indent))
            return
        targets = ", ".join(outputs) if outputs[1:] else f"({outputs[0]},)"
        test = self._call(f"if {self._variable} := ", item, arguments, indent)
        self._insert(
            first, indent, [*test, f"{self._unit}{targets} = {self._variable}.result", "else:"]
        )

    def _switch(self, item: Chosen) -> str:
        return f"{self._package}.{item.name}"

    def _call(self, opening: str, item: Chosen, arguments: Sequence[str], indent: str) -> list[str]:
        start, listed = f"{opening}{self._switch(item)}(", ", ".join(arguments)
        if len(f"{indent}{start}{listed}):") <= LINE_WIDTH:
            return [f"{start}{listed}):"]
        if len(f"{indent}{self._unit}{listed}") <= LINE_WIDTH:
            return [start, self._unit + listed, "):"]
        return [start, *(f"{self._unit}{name}," for name in arguments), "):"]

    def _indent_of(self, line: int) -> str:
        text = self._source.lines[line - 1]
        return text[: len(text) - len(text.lstrip(" \t"))]

    def _insert(self, index: int, indent: str, lines: list[str]) -> None:
        self.lines[index:index] = [indent + line + self._newline for line in lines]


def _is_preamble(node: ast.stmt) -> bool:
    return is_docstring(node) or isinstance(node, ast.Global | ast.Nonlocal)
