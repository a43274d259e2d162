"""What Python's compiler makes of a function's names."""

import ast
import copy
import inspect
from collections.abc import Iterable
from types import CodeType
from typing import Any, TypeVar

from ports.source import liveness

Closure = ast.FunctionDef | ast.Lambda | ast.GeneratorExp
_Node = TypeVar("_Node", bound=ast.AST)


def mangled(node: _Node, class_name: str | None) -> _Node:
    """A copy with private names, and `super()`, spelled out."""
    node, prefix = copy.deepcopy(node), (class_name or "").lstrip("_")
    for part in ast.walk(node):
        for field in {"id", "attr", "arg"}.intersection(part._fields) if prefix else ():
            name = getattr(part, field) or ""
            if name[:2] == "__" and name[-2:] != "__" and not isinstance(part, ast.keyword):
                setattr(part, field, f"_{prefix}{name}")
        if class_name and isinstance(part, ast.FunctionDef) and liveness.parameters(part):
            for call in liveness.in_scope(part.body):
                if isinstance(call, ast.Call) and ast.unparse(call) == "super()":
                    names = "__class__", liveness.parameters(part)[0]
                    call.args = [ast.Name(name, ast.Load()) for name in names]
    return node


def bare(node: Closure) -> Any:
    """Without what is evaluated where it is defined."""
    made: Any = copy.deepcopy(node)
    if isinstance(made, ast.GeneratorExp):
        made.generators[0].iter = ast.Tuple([], ast.Load())
        return made
    made.decorator_list, made.returns = [], None
    made.args.defaults, made.args.kw_defaults = [], [None] * len(made.args.kwonlyargs)
    for parameter in ast.walk(made.args):
        if isinstance(parameter, ast.arg):
            parameter.annotation = None
    return made


def enclosed(node: Closure, variables: Iterable[str]) -> str:
    """Its text, in a function that has those variables."""
    outer: Any = ast.parse(f"def outer({', '.join(sorted(variables))}): pass").body[0]
    outer.body = [bare(node) if isinstance(node, ast.FunctionDef) else ast.Expr(bare(node))]
    return ast.unparse(outer)


def innermost_code(text: str) -> CodeType:
    """Of the function in the function that `text` defines, with perhaps a class between them."""
    code, depth = compile(text, "<port>", "exec", dont_inherit=True), 0
    while depth < 2:
        code = next(each for each in code.co_consts if isinstance(each, CodeType))
        depth += bool(code.co_flags & inspect.CO_OPTIMIZED)
    return code


def free_variables(node: Closure, variables: Iterable[str]) -> tuple[str, ...]:
    """In the order of its closure."""
    return innermost_code(enclosed(node, variables)).co_freevars
