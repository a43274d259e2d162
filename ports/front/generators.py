"""A loop over a generator, as a call of the generator that is given the loop's body.

    def near(i):                            def near(i, visit):
        yield i - 1                             if visit(i - 1): return
        yield i + 1                             if visit(i + 1): return
                              becomes
    for j in near(i):                       def visit(j):
        total += u[j]                           nonlocal total
                                                total += u[j]

So each part runs just when it does in Python. `visit` is true where the loop would `break`.
"""

import ast
import copy
from typing import Any

from ports.front import syntax
from ports.front.snippets import Body, name, parsed
from ports.source.liveness import Loop, Names, in_scope, names_bound
from ports.source.regions import jumps_out

VISIT = "<visit>"


@syntax.remembered
def is_generator(definition: ast.FunctionDef | ast.Lambda) -> bool:
    body = definition.body if isinstance(definition.body, list) else []
    return any(isinstance(node, ast.Yield | ast.YieldFrom) for node in in_scope(body))


def with_visits(definition: ast.FunctionDef, may_stop: bool) -> ast.FunctionDef:
    """With one more parameter. A `yield` whose value is used is left, and is not compiled."""

    class Visits(ast.NodeTransformer):
        def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
            return self.generic_visit(node) if node is changed else node

        def visit_Expr(self, node: ast.Expr) -> ast.AST | Body:
            step, own = "if visit(item): return" if may_stop else "visit(item)", name(VISIT, node)
            match node.value:
                case ast.Yield(ast.expr() as item):
                    return parsed(step, node, visit=own, item=item)
                case ast.YieldFrom(items):
                    item = name(f"<item {node.lineno}>", node)
                    return parsed(
                        f"for item in items:\n {step}", node, visit=own, item=item, items=items
                    )
            return node

        def visit_Return(self, node: ast.Return) -> Body:
            unused = [ast.copy_location(ast.Expr(node.value), node)] if node.value else []
            return [*unused, ast.copy_location(ast.Return(), node)]

    changed = copy.deepcopy(definition)
    changed.args.kwonlyargs.append(ast.arg(VISIT))
    changed.args.kw_defaults.append(None)
    return Visits().visit(changed)


def visitor(loop: ast.For, live: Names) -> ast.FunctionDef:
    """The loop's body as a function. What is not `live` after a round is its own."""
    stops = may_stop(loop)

    class Jumps(ast.NodeTransformer):
        def generic_visit(self, node: Any) -> Any:
            if isinstance(node, ast.Break | ast.Continue):
                return parsed(f"return {isinstance(node, ast.Break) if stops else ''}", node)
            if isinstance(node, Loop):
                node.orelse = [*Jumps().visit(ast.Module(node.orelse, [])).body]
            return node if isinstance(node, Loop | ast.FunctionDef) else super().generic_visit(node)

    given = name("<given>", loop)
    function: Any = parsed(
        "def visit(given): target = given", loop, given=given, target=loop.target
    )[0]
    function.args.args[0].arg = given.id
    function.body += Jumps().visit(ast.Module(copy.deepcopy(loop.body), [])).body
    function.body += parsed("return False", loop) if stops else []
    if shared := sorted(names_bound(loop) & live):
        function.body.insert(0, ast.copy_location(ast.Nonlocal(shared), loop))
    return function


def may_stop(loop: ast.For) -> bool:
    return jumps_out(*loop.body, kinds=ast.Break)
