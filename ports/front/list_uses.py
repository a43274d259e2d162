"""How a statement uses the lists that it names, as far as its syntax tells."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field

from ports.front.snippets import Body
from ports.front.syntax import appended, is_new_list, remembered

RISE, POP_TOP = "rise_in_heap", "pop_from_heap"  # what `heapq` does, as if lists had such methods
SHRINKING = ("pop", "remove", "clear", RISE, POP_TOP)
_READING_METHODS = ("index", "count", "copy")
# Built-ins, and functions of NumPy or of a generator, that keep no reference to a list.
_READING_BUILTINS = ("len", "sum", "min", "max", "any", "all", "sorted", "list")
_READING_FUNCTIONS = ("array", "mean", "std", "sum", "min", "max", "argmin", "argmax", "choice")
_LOOP_HELPERS = ("enumerate", "zip", "reversed")


@dataclass
class Uses:
    appended: set[str] = field(default_factory=set)
    read: set[str] = field(default_factory=set)
    changed: set[str] = field(default_factory=set)  # by taking an item out, or replacing one
    shrunk: set[str] = field(default_factory=set)
    other: set[str] = field(default_factory=set)  # in a way that may give the list a second name


@remembered
def of(statement: ast.AST) -> Uses:
    uses, explained = Uses(), set[ast.AST]()
    for node in ast.walk(statement):  # a node comes before its children
        if isinstance(node, ast.Name) and node not in explained:
            uses.other.add(node.id)
        for listed, kinds in _uses_in(node, uses):
            if isinstance(listed, ast.Name) and listed not in explained:
                explained.add(listed)
                for kind in kinds:
                    kind.add(listed.id)
    return uses


def _uses_in(node: ast.AST, uses: Uses) -> Iterator[tuple[ast.expr, list[set[str]]]]:
    if pair := appended(node):
        yield pair[0], [uses.appended]
    match node:
        case ast.Subscript(listed, _, ast.Load()) | ast.Compare(
            _, [ast.In() | ast.NotIn()], [listed]
        ):
            yield listed, [uses.read]
        case ast.Subscript(listed, _, ast.Store()):
            yield listed, [uses.read, uses.changed]
        case ast.Call(ast.Attribute(listed, method)) if method in SHRINKING:
            yield listed, [uses.read, uses.changed, uses.shrunk]
        case ast.Call(ast.Attribute(listed, method)) if method in _READING_METHODS:
            yield listed, [uses.read]
        case ast.Call(ast.Name(called), [listed]) if called in _READING_BUILTINS:
            yield listed, [uses.read]
        case ast.Call(ast.Attribute(_, called), [listed]) if called in _READING_FUNCTIONS:
            yield listed, [uses.read]
        case ast.If(test) | ast.While(test) | ast.IfExp(test):
            yield from ((listed, [uses.read]) for listed in _tested(test))
        case ast.For(iter=items) | ast.comprehension(iter=items):
            resized = {*_resized(node)}
            steady = (
                each for each in _looped_over(items) if getattr(each, "id", "") not in resized
            )
            yield from ((listed, [uses.read]) for listed in steady)


def _tested(test: ast.expr) -> Iterator[ast.expr]:
    match test:
        case ast.BoolOp(_, parts):
            yield from (inner for part in parts for inner in _tested(part))
        case ast.UnaryOp(ast.Not(), operand):
            yield from _tested(operand)
        case _:
            yield test


def _looped_over(items: ast.expr) -> list[ast.expr]:
    match items:
        case ast.Call(ast.Name(called), args) if called in _LOOP_HELPERS:
            return args
    return [items]


def _resized(loop: ast.AST) -> Iterator[str]:
    for node in ast.walk(loop):
        match node:
            case ast.Attribute(ast.Name(name), method) if method in ("append", *SHRINKING):
                yield name


def growing_lists(body: Body) -> list[dict[str, bool]]:
    """For each statement, the lists whose length it changes, each with whether it reads it too.

    Only those count that were made in this block, and that no other name can refer to.
    """
    own: set[str] = set()
    found = []
    for statement in body:
        uses = of(statement) if own else Uses()
        own -= uses.other
        own -= uses.appended | uses.shrunk if isinstance(statement, ast.FunctionDef) else set()
        resized = own & (uses.appended | uses.shrunk)
        found.append({name: name in uses.read for name in sorted(resized)})
        match statement:
            case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
                own |= {name for name, item in assigned_pairs(target, value) if is_new_list(item)}
    return found


def assigned_pairs(target: ast.expr, value: ast.expr) -> list[tuple[str, ast.expr]]:
    """Each name that an assignment plainly gives the value of one expression."""
    match target, value:
        case ast.Name(name), _:
            return [(name, value)]
        case ast.Tuple(names), ast.Tuple(values) if len(names) == len(values):
            return [
                pair for both in zip(names, values, strict=True) for pair in assigned_pairs(*both)
            ]
    return []
