"""Iterators that compute their items, such as `map`. Python makes each only when it is asked for.

So one becomes a list only where it is used up at once, and in a `for` it becomes a generator.
"""

import ast
from collections.abc import Callable
from typing import Any

from ports.front import inlining, python_calls, simplify
from ports.front.context import Context
from ports.front.frames import Definition, Function
from ports.front.snippets import parsed
from ports.front.syntax import brief
from ports.front.values import Library, OneShot, Unsupported, Value
from ports.ops import iterators, python

Evaluate = Callable[[Context, ast.expr], Value]
_PASSING_ON = ("builtins.enumerate", "builtins.zip")


def is_lazy(cx: Context, node: ast.expr, evaluate: Evaluate) -> bool:
    if not isinstance(node, ast.Call):
        return isinstance(node, ast.GeneratorExp)
    name = cx.frame.source.dotted_name(node.func)
    passes_on = name in _PASSING_ON and any(is_lazy(cx, each, evaluate) for each in node.args)
    is_named = passes_on or name in iterators.IN_TURN
    return is_named and isinstance(evaluate(cx, node.func), Library)


def only_once(cx: Context, node: ast.Call, value: Value) -> Value:
    """One over a few items is a tuple, unless it is kept."""
    is_iterator = cx.frame.source.dotted_name(node.func) in (*_PASSING_ON, "builtins.reversed")
    if not isinstance(value, tuple) or not is_iterator or cx.frame.called_at:
        return value
    items = python_calls.items_of(cx.b, cx.variables.kept("item", value))
    return OneShot(items.start, items.stop, items.item, cx.b.loops)


def in_turn(
    cx: Context,
    node: Any,
    evaluate: Evaluate,
    closure: Callable[[Context, Definition], Function],
) -> Value:
    """What a loop runs over."""
    if not is_lazy(cx, node, evaluate):
        return evaluate(cx, node)
    if isinstance(node, ast.GeneratorExp):
        if node not in cx.bodies.restated:
            function: Any = parsed("def items(): pass", node)[0]
            function.body = simplify.as_loop(node, "None", "yield item")[0][1:]
            cx.bodies.restated[node] = function
        return inlining.call_closure(cx, node, closure(cx, cx.bodies.restated[node]), [], {})
    name = cx.frame.source.dotted_name(node.func) or ""
    plain = python.counted if name == "builtins.enumerate" else iterators.IN_TURN.get(name)
    if plain is None:
        raise Unsupported(f"a loop runs over `{brief(node)}`, whose items are made in turn")
    args = [cx.variables.kept("item", in_turn(cx, each, evaluate, closure)) for each in node.args]
    keywords = {each.arg: evaluate(cx, each.value) for each in node.keywords}
    return inlining.call_op(cx, node, plain, args, keywords)
