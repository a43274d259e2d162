"""What a batch prints or writes on most rounds. Python does that as soon as the batch has ended.

    print(f"{step}: {loss(w):.3f}")      in the island:    batch_output.append((step, loss(w)))

                                         on the host:      for shown, shown_2 in batch_output:
                                                               print(f"{shown}: {shown_2:.3f}")

So it keeps its order, happens once, and is late by one batch at most.
"""

import ast
import copy
from collections.abc import Callable
from dataclasses import dataclass

from ports.facts import Executed
from ports.front.snippets import Body, parsed
from ports.front.syntax import may_write
from ports.outline.scopes import HostScope, with_blocks
from ports.source import liveness

_STANDARD_STREAMS = ("sys.stdout", "sys.stderr")
_TEXT_FILES = ("TextIOWrapper", "StringIO", "WrittenText")  # the last stands in, in a replay
_FORMATTING = ("builtins.str", "builtins.repr", "builtins.format")


@dataclass(frozen=True)
class Line:
    original: ast.stmt
    first: Body  # what the island does before it notes them
    noted: ast.expr  # a tuple, of the values that the island computes
    names: list[str]  # by which `shown` knows those
    shown: ast.stmt


@dataclass(frozen=True)
class Output:
    name: str  # of the list
    lines: list[Line]

    def noted_in(self, body: Body) -> Body:
        """With several lines, an item has a place for each, and all but one hold None."""
        changed = []
        for node in body:
            here = [_place(line.original) == _place(node) for line in self.lines]
            if not any(here):
                changed.append(with_blocks(node, self.noted_in))
                continue
            pairs = zip(self.lines, here, strict=True)
            parts = [line.noted if is_it else ast.Constant(None) for line, is_it in pairs]
            item = ast.Tuple(parts, ast.Load()) if parts[1:] else parts[0]
            noting = parsed(f"{self.name}.append(item)", node, item=item)
            changed += map(ast.fix_missing_locations, self.lines[here.index(True)].first + noting)
        return changed

    def on_host(self, fresh: Callable[[str], str]) -> str:
        if len(self.lines) == 1:
            (line,) = self.lines
            return f"for {', '.join(line.names)}, in {self.name}:\n  {ast.unparse(line.shown)}"
        places = [
            fresh(f"for_line_{line.original.lineno}_{at}") for at, line in enumerate(self.lines)
        ]
        branches = (
            f"  if {at} is not None: {', '.join(line.names)}, = {at}; {ast.unparse(line.shown)}"
            for at, line in zip(places, self.lines, strict=True)
        )
        return "\n".join([f"for {', '.join(places)} in {self.name}:", *branches])


def _place(node: ast.stmt) -> tuple[type, int, int]:
    return type(node), node.lineno, node.col_offset


def _noted(value: ast.expr) -> ast.expr:
    """As it is now, since a later round may change a list or a dict."""
    return ast.Call(ast.Name("<as shown>", ast.Load()), [value], [])


def as_line(
    scope: HostScope, rebound: liveness.Names, node: ast.stmt, seen: Executed
) -> Line | None:
    """None unless it only sends text to a stream, which no name among the `rebound` holds."""
    held = {name: value for values in seen.scopes.values() for name, value in values.items()}

    def library_name(function: ast.expr) -> str | None:
        names = liveness.names_read(function)
        is_hidden = names & rebound or any(
            held[name].kind != "module" for name in names & held.keys()
        )
        return None if is_hidden else scope.source.dotted_name(function)

    def is_stream(stream: ast.expr) -> bool:
        if isinstance(stream, ast.Name) and stream.id in held.keys() - rebound:
            return held[stream.id].type_name.endswith(_TEXT_FILES)
        return library_name(stream) in _STANDARD_STREAMS

    match shown := copy.deepcopy(node):
        case ast.Expr(ast.Call(ast.Attribute(stream, "write" | "flush"), _, []) as call):
            streams = [stream]
        case ast.Expr(ast.Call(function) as call) if library_name(function) == "builtins.print":
            streams = [each.value for each in call.keywords if each.arg == "file"]
        case _:
            return None
    if not all(map(is_stream, streams)) or any(each.arg is None for each in call.keywords):
        return None
    parting = _Parting(scope.fresh, library_name)
    given, call.args = call.args, [*map(parting.text, call.args)]
    for keyword in call.keywords:
        keyword.value = keyword.value if keyword.arg == "file" else parting.text(keyword.value)
    if not parting.values:  # the item still has to be something
        parting.value(ast.Constant(True))
    values, first = [_noted(value) for value in parting.values], []
    # In `print(u, step(u))`, `u` only becomes text once `step` has changed it.
    if any(may_write(scope.source, value) for value in parting.values[1:]):
        for at, value in enumerate(parting.values):
            name = scope.fresh(f"{parting.names[at]}_line_{node.lineno}")
            first += parsed(f"{name} = it", node, it=value if value in given else values[at])
            values[at] = _noted(ast.Name(name, ast.Load()))
    return Line(node, first, ast.Tuple(values, ast.Load()), parting.names, shown)


class _Parting:
    """Parts the making of text, which stays in Python, from the values that go into it."""

    def __init__(
        self, fresh: Callable[[str], str], library_name: Callable[[ast.expr], str | None]
    ) -> None:
        self._fresh, self._library_name = fresh, library_name
        self.values: list[ast.expr] = []
        self.names: list[str] = []

    def value(self, node: ast.expr) -> ast.expr:
        self.values.append(node)
        self.names.append(self._fresh(f"shown_{len(self.values)}"))
        return ast.Name(self.names[-1], ast.Load())

    def text(self, node: ast.expr) -> ast.expr:
        match node:
            case ast.Constant():
                pass
            case ast.Starred():
                node.value = self.text(node.value)
            case ast.JoinedStr():
                node.values = [*map(self.text, node.values)]
            case ast.FormattedValue():
                node.value = self.text(node.value)
                node.format_spec = node.format_spec and self.text(node.format_spec)
            case ast.Tuple():
                node.elts = [*map(self.text, node.elts)]
            case ast.BinOp() if self._is_text(node):
                node.left, node.right = self.text(node.left), self.text(node.right)
            case ast.Call() if self._is_text(node):
                node.args = [*map(self.text, node.args)]
                for keyword in node.keywords:
                    keyword.value = self.text(keyword.value)
            case _:
                return self.value(node)
        return node

    def _is_text(self, node: ast.expr) -> bool:
        match node:
            case ast.Constant(str()) | ast.JoinedStr():
                return True
            case ast.BinOp(left, _, right):
                return self._is_text(left) or self._is_text(right)
            case ast.Call(ast.Attribute(ast.Constant(str()), "format")):
                return True
        return isinstance(node, ast.Call) and self._library_name(node.func) in _FORMATTING
