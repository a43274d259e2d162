"""Edit a region's own text, so that the port keeps the user's names, layout and comments."""

import ast
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence

from ports.advise.survey.vocabulary import words
from ports.facts import Observation, RegionFacts, Value
from ports.port import Declined, Port
from ports.source.project import Project, SourceFile, first_line, last_line

Compiler = Callable[[Project, RegionFacts], Port]
Node = ast.expr | ast.stmt

INDENT = "    "
MUTATING_METHODS = words("append extend insert update add pop remove clear sort fill write")


class Rewriter:
    """Replaces expressions in one file. Every line keeps its number."""

    def __init__(self, source: SourceFile) -> None:
        self.source = source
        self._bytes = source.text.encode()  # the syntax tree counts columns in bytes
        self._starts = [0, *itertools.accumulate(len(line.encode()) + 1 for line in source.lines)]
        self._edits: dict[Node, Sequence[str | ast.expr]] = {}

    def replace(self, node: Node, *parts: str | ast.expr) -> None:
        """Put `parts` in the place of `node`. Parts that are nodes keep their own edits."""
        self._edits[node] = parts

    def text(self, node: Node) -> str:
        if node not in self._edits:
            return self._splice(*self._extent(node))
        parts = self._edits[node]
        text = "".join(part if isinstance(part, str) else self.text(part) for part in parts)
        lost_lines = (node.end_lineno or node.lineno) - node.lineno - text.count("\n")
        padded = text + "\n" * lost_lines
        return f"({padded})" if lost_lines > 0 and isinstance(node, ast.expr) else padded

    def lines(self, first: int, last: int) -> list[str]:
        return self._splice(self._starts[first - 1], self._starts[last] - 1).split("\n")

    def block(self, statements: Sequence[ast.stmt], depth: int = 1) -> list[str]:
        """Those statements, indented by `depth` levels."""
        head, first = statements[0], first_line(statements[0])
        lines = self.lines(first, last_line(statements[-1]))
        margin = self.source.lines[head.lineno - 1].encode()[: head.col_offset].decode()
        in_strings = {
            line
            for node in nodes_in(statements)
            if isinstance(node, ast.Constant | ast.JoinedStr)
            for line in range(node.lineno + 1, (node.end_lineno or 0) + 1)
        }
        return [
            line if number in in_strings or not line else INDENT * depth + line.removeprefix(margin)
            for number, line in enumerate(lines, first)
        ]

    def _splice(self, position: int, end: int) -> str:
        """Those bytes of the file, with the outermost edits among them."""
        pieces = []
        for node in sorted(self._edits, key=lambda n: (self._extent(n)[0], -self._extent(n)[1])):
            start, after = self._extent(node)
            if position <= start and after <= end:
                pieces += [self._bytes[position:start].decode(), self.text(node)]
                position = after
        return "".join([*pieces, self._bytes[position:end].decode()])

    def _extent(self, node: Node) -> tuple[int, int]:
        start = self._starts[node.lineno - 1] + node.col_offset
        return start, self._starts[(node.end_lineno or 0) - 1] + (node.end_col_offset or 0)


class RegionText(Rewriter):
    """A region as a function of its inputs and of the outer names that it uses."""

    def __init__(
        self, project: Project, facts: RegionFacts, seen: Observation | None = None
    ) -> None:
        super().__init__(project[facts.region.file])
        self._executed = seen.statements if seen else ()
        self.region = region = facts.region
        self.scope: dict[str, Value] = facts.calls[0].scope
        self.arguments = tuple(dict.fromkeys([*region.inputs, *self.scope]))
        holder = self.source.function_at(region.first_line)
        if region.kind == "function" and holder:
            self.name, self.statements = holder[1].name.strip("_"), holder[1].body
        else:
            self.name = f"{holder[1].name.strip('_')}_loop" if holder else "loop"
            self.statements = self.source.statements(region.first_line, region.last_line)
        while self.name in self.arguments:
            self.name += "_"
        self.nodes = list(nodes_in(self.statements))
        for node in self.nodes:
            if tie := _tie_to_its_place(node):
                assert isinstance(node, Node)
                raise self.declined(node, f"`{tie}` ties this code to its place in the program")

    def declined(self, node: Node | None, reason: str) -> Declined:
        return Declined(self.region.file, node.lineno if node else self.region.first_line, reason)

    def callee(self, call: ast.Call) -> str | None:
        """The dotted name of what is called, unless a local or captured value hides the import."""
        root = root_name(call.func)
        captured = self.scope.get(root or "")
        if captured and captured.kind not in ("module", "function", "class"):
            return None
        return None if root in stored_names(self.statements) else self.source.dotted_name(call.func)

    def captured(self, node: ast.expr) -> Value | None:
        return value_at(self.scope, node)

    def observed(self, node: ast.expr) -> Value | None:
        """What a name or an attribute held when a replay came to its statement."""
        holders = [n for n in self.nodes if isinstance(n, ast.stmt) and node in ast.walk(n)]
        place = holders and (self.region.file, holders[-1].lineno, holders[-1].col_offset)
        seen = (s for s in self._executed if (s.file, s.line, s.column) == place)
        return next((value_at(scope, node) for s in seen for scope in s.scopes.values()), None)

    def changes_to_inputs(self) -> list[ast.expr]:
        """Where the region writes into a value that it was given."""
        written: list[ast.expr] = []
        for node in self.nodes:
            match node:
                case ast.Subscript(ctx=ast.Store() | ast.Del()) | ast.Attribute(ctx=ast.Store()):
                    written.append(node)
                case ast.AugAssign(target=ast.Name(id=name) as target):
                    if name in self.scope and self.scope[name].kind != "scalar":
                        written.append(target)
                case ast.Call(func=ast.Attribute(attr=method) as target, keywords=keywords):
                    if method in MUTATING_METHODS or any(k.arg == "inplace" for k in keywords):
                        written.append(target)
                    written += [keyword.value for keyword in keywords if keyword.arg == "out"]
        given = {name for name, value in self.scope.items() if value.kind != "module"}
        return [node for node in written if root_name(node) in given]

    def function(self, name: str, body: list[str] | None = None) -> str:
        lines = [
            f"def {name}({', '.join(self.arguments)}):",
            *(body or self.block(self.statements)),
        ]
        if self.region.kind == "span":
            lines.append(f"{INDENT}return ({''.join(f'{out}, ' for out in self.region.outputs)})")
        return "\n".join(lines)


def _tie_to_its_place(node: ast.AST) -> str | None:
    match node:
        case ast.Global() | ast.Nonlocal() | ast.Yield() | ast.YieldFrom() | ast.Await():
            return ast.unparse(node).strip("(").split()[0]
        case ast.Name(id="super"):
            return "super"
        case ast.Attribute(attr=name) if name.startswith("__") and not name.endswith("__"):
            return name
    return None


def nodes_in(statements: Iterable[ast.AST]) -> Iterator[ast.AST]:
    return itertools.chain.from_iterable(map(ast.walk, statements))


def stored_names(statements: Iterable[ast.AST]) -> set[str]:
    names = (node for node in nodes_in(statements) if isinstance(node, ast.Name))
    return {name.id for name in names if not isinstance(name.ctx, ast.Load)}


def root_name(node: ast.expr) -> str | None:
    """The `a` of `a.b[c].d`."""
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return node.id if isinstance(node, ast.Name) else None


def value_at(scope: dict[str, Value], node: ast.expr) -> Value | None:
    """The facts of a name, or of an attribute such as `self.grid`."""
    if isinstance(node, ast.Attribute):
        owner = value_at(scope, node.value)
        return owner.items.get(node.attr) if owner else None
    return scope.get(node.id) if isinstance(node, ast.Name) else None


def module_text(docstring: str, imports: Iterable[str], *definitions: str) -> str:
    head = "\n".join(imports)
    return "\n\n\n".join([f'"""{docstring}"""\n\n{head}', *definitions]) + "\n"


def with_text(project: Project, path: str, text: str) -> Project:
    """The project as it would be with that file changed."""
    return Project(lambda file: text if file == path else getattr(project.get(file), "text", None))


def with_imports(body: str, imports: str) -> str:
    """A port's module, with more imports below its own."""
    own = [node for node in ast.parse(body).body if isinstance(node, ast.Import | ast.ImportFrom)]
    lines, end = body.split("\n"), last_line(own[-1])
    return "\n".join([*lines[:end], imports.rstrip(), *lines[end:]])
