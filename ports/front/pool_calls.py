"""The methods and operators of a list that is held by handle, and how a library is given one."""

import ast
from functools import partial

from ports import ir
from ports.front import indexing, inlining, layouts, list_uses, tables
from ports.front.context import Context, Keywords
from ports.front.values import (
    MINUS_1,
    NONE,
    Library,
    ListOf,
    Pooled,
    Scalar,
    Slice,
    Unsupported,
    Value,
    is_list,
)
from ports.ir import sizes
from ports.ops import ordering, pooled

CHANGING = ("append", "sort", "reverse", *pooled.METHODS, *list_uses.SHRINKING)


def is_any_list(value: Value) -> bool:
    if isinstance(value, Pooled):
        return not value.kind.made_by
    return isinstance(value, ListOf) or is_list(value)


def is_repeated_by_loop(cx: Context, items: Value, times: Scalar) -> bool:
    """For `items * times`."""
    if isinstance(items, ListOf):
        is_short = isinstance(times.expr, ir.Const) and len(items) * times.expr.value.real <= 32
        return len(items) > 1 and not is_short and cx.variables.pool.can_hold(items)
    is_flat = is_list(items) and layouts.is_flat(tables.item_layout(items))
    return (is_flat or (isinstance(items, Pooled) and not items.kind.made_by)) and times.python


def to_change(cx: Context, value: Value) -> Value:
    """A list that is about to be changed has to be in the pool, if it can be."""
    return cx.variables.pooled(value, "changed") if is_any_list(value) else value


def expect_change(cx: Context, node: ast.expr) -> None:
    if isinstance(node, ast.Name):
        held = cx.variables.state.get(cx.frame.holder(node.id).key(node.id), NONE)
        cx.variables.expect_shared([held])


def site(cx: Context, node: ast.AST) -> object:
    return cx.frame.calls, node, (*cx.variables.iterations,)


def empty(cx: Context, node: ast.expr, is_wanted: bool = False) -> Value:
    """`[]`."""
    pool, cx.b.has_lists = cx.variables.pool, True
    is_wanted |= not cx.frame.called_at or cx.frame.calls in pool.assumed.pooled
    if not (pool.is_on and is_wanted) or (kind := pool.kind(site(cx, node))).root.is_refused:
        return ListOf()
    return pool.new(kind, ir.ZERO)


def as_item(cx: Context, listed: Pooled, value: Value) -> Value:
    variables = cx.variables
    item = variables.as_item(variables.pooled(value, "item", is_wanted=True))
    item = variables.inputs.heap.conformed(listed.kind.item, item)
    return item if isinstance(item, Scalar) else variables.kept("item", item)


def store(cx: Context, node: ast.expr, listed: Pooled, key: Value, value: Value) -> None:
    match key:
        case Slice(start, stop, None):
            given = [listed, start or NONE, stop or NONE, value]
            inlining.call_op(cx, node, pooled.replace_part, given, {})
        case Slice():
            inlining.call_op(cx, node, ordering.replace_part, [listed, key, value], {})
        case _:
            item = as_item(cx, listed, value)
            cx.variables.pool.store(listed, indexing.integer(key, "a list's index"), item)


def call(
    cx: Context, node: ast.expr, function: Library, args: list[Value], keywords: Keywords
) -> Value | None:
    """None for a call that only needs to see the list's items."""
    variables, name = cx.variables, function.name
    if (name, args, keywords) == ("builtins.list", [], {}):
        return empty(cx, node, is_wanted=True)
    if name == layouts.DEQUE and not variables.pool.is_on:
        cx.b.has_lists = True
        raise Unsupported("a deque is shared, or is used as more than a queue")
    if not variables.pool.is_on or keywords:
        return None
    pool, listed = variables.pool, function.receiver
    op = partial(inlining.call_op, cx, node)
    match name, listed, args:
        case "builtins.len", None, [Pooled() as one]:
            return Scalar(pool.length(one), python=True)
        case layouts.DEQUE, None, [] | [_] if not (
            kind := pool.kind(site(cx, node), name)
        ).root.is_refused:
            made = pool.new(kind, ir.ZERO)
            for items in args:
                op(pooled.extend, [made, items], {})
            return made
        case "copy.deepcopy", None, [Pooled() as one]:
            pool.require_tree(one := pool.rooted("listed", one))
            return _deep_copy(cx, one, site(cx, node))
        case "append", Pooled(), [item]:
            item = variables.kept("item", as_item(cx, listed, item))
            pool.append(pool.rooted("listed", listed), item)
        case "shorten", Pooled(), [length] if cx.frame.called_at:
            pool.resize(listed, sizes.larger(indexing.integer(length, "a length"), ir.ZERO))
        case "drop_first", Pooled(), [] if cx.frame.called_at:
            pool.drop_first(listed)
        case list_uses.RISE, Pooled(), []:
            last = Scalar(sizes.subtract(pool.length(listed), ir.ONE), python=True)
            return op(ordering.rise, [listed, last], {})
        case list_uses.POP_TOP, Pooled(), []:
            return op(ordering.exchange_top, [listed, op(pooled.pop, [listed, MINUS_1], {})], {})
        case _, Pooled(), _ if name in pooled.METHODS:
            return op(pooled.METHODS[name], [listed, *args], {})
        case _:
            return None
    return NONE


def _deep_copy(cx: Context, value: Value, where: object) -> Value:
    if not isinstance(value, Pooled):
        return value
    pool = cx.variables.pool
    if (kind := pool.kind(where)).root.is_refused:
        raise Unsupported("a deep copy of a list is given items of several kinds")
    return pool.copy(pool.view(value), kind, lambda item: _deep_copy(cx, item, (where, "item")))


def for_library(
    cx: Context, function: Library, args: list[Value], keywords: Keywords
) -> tuple[list[Value], Keywords]:
    """With a view in the place of each list."""
    pool = cx.variables.pool
    if not pool.is_on:
        return args, keywords
    receiver = function.receiver
    takes_arrays = function.name.startswith(("numpy.", "scipy.", "math.")) or bool(
        receiver and not is_any_list(receiver) and tables.arrays_in(receiver)
    )
    takes_arrays &= not function.name.endswith(".shuffle")

    def seen(value: Value) -> Value:
        if takes_arrays:
            return pool.as_rows(value)
        return pool.view(value) if isinstance(value, Pooled) else value

    named = {name: seen(value) for name, value in keywords.items()}
    return [*map(seen, args)], named
