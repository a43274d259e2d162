"""Print a tree that holds some of the user's statements, with their comments and blank lines."""

import ast
import bisect
import copy
import io
import re
import tokenize
from collections import defaultdict

from ports.source.project import SourceFile, first_line, last_line

Position = tuple[int, int, int | None, int | None]
_FOR_A_TOOL = re.compile(r"#\s*(type|noqa|fmt|ruff|mypy|pyright|pylint|pragma|isort)\b:?")


def commented(tree: ast.AST, source: SourceFile) -> str:
    """A comment at the end of a line goes above its statement."""
    remarks, tree = _remarks(source), copy.deepcopy(tree)

    def visit(node: ast.AST) -> None:
        for field, block in ast.iter_fields(node):
            if not isinstance(block, list):
                continue
            lines: list[ast.AST] = []
            for item in block:
                if isinstance(item, ast.stmt):
                    above = remarks.pop(_position(item), [])
                    # `ast.unparse` prints a name as it is.
                    lines += [ast.Expr(ast.Name(text)) for text in above if text or lines]
                if isinstance(item, ast.stmt | ast.excepthandler | ast.match_case):
                    visit(item)
                lines.append(item)
            setattr(node, field, lines)

    visit(tree)
    return ast.unparse(tree)


def _remarks(source: SourceFile) -> dict[Position, list[str]]:
    """The lines to print above each statement."""
    statements = sorted(
        (node for node in ast.walk(source.tree) if isinstance(node, ast.stmt)), key=first_line
    )
    starts, remarks = list(map(first_line, statements)), defaultdict[Position, list[str]](list)
    for token in tokenize.generate_tokens(io.StringIO(source.text).readline):
        is_blank = token.type == tokenize.NL and not token.line.strip()
        if not (is_blank or token.type == tokenize.COMMENT) or _FOR_A_TOOL.match(token.string):
            continue
        line = token.start[0]
        following = bisect.bisect(starts, line)
        earlier = statements[following - 1] if following else None
        is_inside = earlier and not hasattr(earlier, "body") and line <= last_line(earlier)
        if earlier and (is_inside or line == starts[following - 1]):
            remarks[_position(earlier)] += [] if is_blank else [token.string]
        elif following < len(statements):
            remarks[_position(statements[following])].append(token.string.strip())
    return remarks


def _position(node: ast.stmt) -> Position:
    return (
        getattr(node, "lineno", 0),
        getattr(node, "col_offset", 0),
        getattr(node, "end_lineno", None),
        getattr(node, "end_col_offset", None),
    )
