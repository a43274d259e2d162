"""Rewrite parts of a node's source text, and keep the rest as the user wrote it."""

import ast
from collections.abc import Callable, Iterable
from itertools import accumulate

from ports.source.project import SourceFile

Located = ast.expr | ast.stmt


class Splicer:
    def __init__(self, source: SourceFile) -> None:
        self._text = source.text.encode()  # the syntax tree counts columns in bytes
        self.line_starts = [0, *accumulate(len(line.encode()) + 1 for line in source.lines)]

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

    def extent(self, node: Located) -> tuple[int, int]:
        start = self.line_starts[node.lineno - 1] + node.col_offset
        return start, self.line_starts[(node.end_lineno or 0) - 1] + (node.end_col_offset or 0)
