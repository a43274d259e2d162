"""A number loses its identity along with its box, so no code may ask for that of one."""

import ast
import builtins
from collections.abc import Iterator

from ports.port import Declined
from ports.source.project import SourceFile

_OF_NUMBERS = {*dir(int), *dir(float), "item", "astype", "round", "dtype", "shape", "size"}


def require_no_identities(source: SourceFile) -> None:
    """Should one be a number after all, `is` raises an error where it cannot tell."""
    nodes = [*ast.walk(source.tree)]
    objects = {*_objects(nodes), *source.imports, *dir(builtins)}

    def is_no_number(node: ast.expr) -> bool:
        match node:
            case ast.Constant(value):  # of which CPython has only one
                is_word = isinstance(value, str) and value.isascii() and value.isidentifier()
                return value < 257 if isinstance(value, int) else is_word or value in (None, ...)
            case ast.Call(ast.Name("type")) | ast.Attribute(_, "__class__"):
                return True
            case ast.Attribute(ast.Name(owner), name) if owner in objects and name.isupper():
                return True  # as a member of an enum is
        return ast.unparse(node) in objects

    for node in nodes:
        match node:
            case ast.Compare(left, ops, others):
                pairs = zip(ops, [left, *others], others, strict=False)
                asked = [pair for op, *pair in pairs if isinstance(op, ast.Is | ast.IsNot)]
            case ast.Call(ast.Name("id"), [only]):
                asked = [[only]]
            case _:
                continue
        if not all(any(map(is_no_number, sides)) for sides in asked):
            reason = f"`{ast.unparse(node)[:40]}` may ask which object a number is: use == there"
            raise Declined(source.path, node.lineno, reason)


def _objects(nodes: list[ast.AST]) -> Iterator[str]:
    """The expressions that the file uses as no number can be used."""
    for node in nodes:
        match node:
            case ast.Attribute(owner, name) if name not in _OF_NUMBERS:
                yield ast.unparse(owner)
            case ast.Subscript(whole) | ast.Call(whole) | ast.For(_, whole):
                yield ast.unparse(whole)
            case ast.ClassDef(name) | ast.FunctionDef(name):
                yield name
            case ast.Assign([target], ast.Call(ast.Name("object")) | ast.Constant(str())):
                yield ast.unparse(target)
