"""Rewrite parts of a node's source text, and keep the rest as the user wrote it."""

import ast
import copy
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import accumulate

from ports.source.project import SourceFile

Located = ast.expr | ast.stmt
Replaced = dict[Located, str]  # new text for some nodes
ATOMS = (ast.Name, ast.Attribute, ast.Subscript, ast.Call, ast.Constant, ast.List, ast.ListComp)


class Splicer:
    def __init__(self, source: SourceFile) -> None:
        self._text = source.text.encode()  # the syntax tree counts columns in bytes
        self.line_starts = [0, *accumulate(len(line.encode()) + 1 for line in source.lines)]
        self.from_tree = False

    def splice(self, node: Located, replaced: Mapping[Located, str]) -> str:
        """The node's text, with other text in place of some of the nodes below it."""
        if self.from_tree:
            return ast.unparse(_with_placeholders(node, replaced))
        return self.between(*self.extent(node), replaced, replaced.__getitem__)

    def between(
        self, position: int, end: int, parts: Iterable[Located], text: Callable[[Located], str]
    ) -> str:
        """Those bytes of the file, with `text` in place of the outermost `parts` among them."""
        pieces = []
        for part in sorted(parts, key=lambda part: (self.extent(part)[0], -self.extent(part)[1])):
            start, after = self.extent(part)
            if position <= start and after <= end:
                pieces += [self._text[position:start].decode(), text(part)]
                position = after
        return "".join([*pieces, self._text[position:end].decode()])

    @contextmanager
    def inside_f_string(self) -> Iterator[None]:
        """Before Python 3.12, positions inside an f-string are not to be trusted."""
        before, self.from_tree = self.from_tree, True
        try:
            yield
        finally:
            self.from_tree = before

    def extent(self, node: Located) -> tuple[int, int]:
        start = self.line_starts[node.lineno - 1] + node.col_offset
        return start, self.line_starts[(node.end_lineno or 0) - 1] + (node.end_col_offset or 0)


def as_operand(node: ast.expr, text: str) -> str:
    """The text of `node`, fit to have `.name` or `[...]` put after it."""
    return text if isinstance(node, ATOMS) else f"({text})"


def as_argument(node: ast.expr, text: str) -> str:
    """The text of `node`, fit to be one argument of a call."""
    depths = accumulate((letter == "(") - (letter == ")") for letter in text[:-1])
    return f"({text})" if isinstance(node, ast.Tuple) and not all(depths) else text


def _with_placeholders(node: ast.AST, replaced: Mapping[Located, str]) -> ast.AST:
    if isinstance(node, ast.expr) and node in replaced:
        bare = isinstance(node, (*ATOMS, ast.Slice, ast.Tuple, ast.Starred))
        return ast.Name(replaced[node] if bare else f"({replaced[node]})")
    clone = copy.copy(node)
    for name, field in ast.iter_fields(node):
        if isinstance(field, ast.AST):
            setattr(clone, name, _with_placeholders(field, replaced))
        elif isinstance(field, list):
            setattr(clone, name, [item and _with_placeholders(item, replaced) for item in field])
    return clone
