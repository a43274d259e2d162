"""Rare blocks that the compiler leaves out. A call that reaches one falls back.

    if step % 100 == 0:                    if step % 100 == 0:
        plt.imshow(u)          becomes         raise

A `try` whose handlers are left out is its other blocks, since whatever would raise falls back.
"""

import ast
import copy
from typing import Any

from ports.front.snippets import Body

# The first statement of each block, or the first handler of a `try`, in the project's own trees.
Exits = frozenset[ast.AST]


def with_exits(body: Body, exits: Exits) -> Body:
    if not (body and exits):
        return body
    if body[0] in exits:
        return [ast.copy_location(ast.Raise(), body[0])]
    return [new for node in body for new in _statement(node, exits)]


def _statement(node: Any, exits: Exits) -> Body:
    if isinstance(node, ast.Try) and node.handlers and node.handlers[0] in exits:
        return with_exits(node.body + node.orelse, exits)
    changed = copy.copy(node)
    for field in ("body", "orelse"):
        if hasattr(node, field):
            setattr(changed, field, with_exits(getattr(node, field), exits))
    return [changed]
