"""Dicts by handle, for code that nests them, lists them or gives one name several in turn.

Such a dict is a pooled list of its entries, and `ports.ops.pooled_dicts` finds a key in it.
"""

import ast
from typing import Any, TypeGuard

from ports import ir
from ports.front import layouts, lists, lookups, operations, pool_calls, tables
from ports.front.context import Context, Keywords
from ports.front.hashing import LIST, MADE_BY, run_op
from ports.front.values import (
    DictView,
    Keyed,
    Library,
    Pooled,
    Record,
    Scalar,
    Unreachable,
    Unsupported,
    Value,
    literal,
    number,
)
from ports.ir import sizes
from ports.ops import hashing, pooled_dicts

_UNSET = Scalar(ir.ZERO)


def is_dict(value: Value) -> TypeGuard[Pooled]:
    return isinstance(held := getattr(value, "value", value), Pooled) and held.kind.is_dict


def empty(cx: Context, node: ast.expr, made_by: str = layouts.DICT) -> Pooled | None:
    """None if it has to be held in another way."""
    pool, cx.variables.assumptions.has_dicts = cx.variables.pool, True
    if not pool.assumed.pools_dicts:
        return None
    kind = pool.kind((pool_calls.site(cx, node), made_by), made_by)
    if kind.root.is_refused:
        return None
    _link(cx, node, made := pool.new(kind, ir.ZERO), ir.ZERO)
    return made


def spelled_out(cx: Context, node: ast.expr, record: Record) -> Value:
    """One whose values differ in type stays a record, in which each keeps its own."""
    kinds = {(type(item), getattr(item, "dtype", "")) for item in record.fields.values()}
    has_keys = {*map(type, record.fields)} in ({int}, {str}, set())
    if len(kinds) > 1 or not has_keys or (made := empty(cx, node)) is None:
        return record
    for key, item in record.fields.items():
        write(cx, node, made, operations.constant(key), item)
    return made


def built(cx: Context, node: ast.expr, type_name: str, args: list[Value]) -> Pooled | None:
    """`dict(...)` or `defaultdict(...)`."""
    made_by, given = type_name, args
    if type_name == layouts.DEFAULTS and args and args[0] in (*MADE_BY, LIST):
        made_by, given = args[0].name, args[1:]  # type: ignore[union-attr]
    elif type_name != layouts.DICT:
        return None
    if given[1:] or (made := empty(cx, node, made_by)) is None:
        return None
    for items in given:
        is_mapping = is_dict(items) or isinstance(items, Keyed | Record) or lookups.is_dict(items)
        run_op(cx, node, pooled_dicts.update if is_mapping else hashing.store_all, made, items)
    return made


def _link(cx: Context, node: ast.expr, entries: Pooled, first: ir.Expr) -> None:
    pool = cx.variables.pool
    if entries.kind.item:
        ends = (Scalar(end, python=True) for end in (first, pool.length(entries)))
        run_op(cx, node, pooled_dicts.link, *pool.chains(entries), *ends)


def _code(cx: Context, node: ast.expr, key: Value) -> Value:
    numbers = lookups.key_numbers(cx.variables.inputs, key)[1]
    return run_op(cx, node, pooled_dicts.code_of, tuple(map(Scalar, numbers)))


def _key(cx: Context, key: Value) -> Value:
    return cx.variables.kept("key", cx.variables.by_value(operations.as_key(cx, key)))


def _entry(cx: Context, entries: Pooled, place: ir.Expr) -> Any:
    return tables.read(entries.kind.item, cx.variables.pool.entry(entries, place))


def _find(cx: Context, node: ast.expr, entries: Pooled, key: Value) -> ir.Expr:
    """The place of a `_key`, or -1."""
    b, inputs = cx.b, cx.variables.inputs
    if entries.kind.item is None:
        return ir.Const(-1)
    given = *cx.variables.pool.chains(entries), _code(cx, node, key)
    place = b.snapshot("place", number(run_op(cx, node, pooled_dicts.find, *given)).expr)
    with b.nested() as block:
        found = _entry(cx, entries, place)[layouts.ENTRY_KEY]
        (kinds, numbers), (own, held) = (lookups.key_numbers(inputs, k) for k in (key, found))
        if kinds != own:
            raise Unsupported("a dict has keys of several kinds")
        b.require(sizes.all_of(*map(sizes.equal, numbers, held)), "two keys have one hash")
    if numbers[1:]:  # a single number is its own code
        b.emit(ir.If, sizes.at_most(ir.ZERO, place), tuple(block))
    return place


def _steady(cx: Context, entries: Value) -> Pooled:
    given: Any = operations.not_none(cx, entries)
    return Pooled(given.kind, cx.b.snapshot("entries", given.handle))


def has(cx: Context, node: ast.expr, entries: Pooled, key: Value) -> ir.Expr:
    return sizes.at_most(ir.ZERO, _find(cx, node, _steady(cx, entries), _key(cx, key)))


def read(cx: Context, node: ast.expr, entries: Pooled, key: Value) -> Value:
    entries, key = _steady(cx, entries), _key(cx, key)
    if (made_by := entries.kind.root.made_by) != layouts.DICT:
        with cx.b.nested() as adding:
            first = MADE_BY.get(Library(made_by)) or pool_calls.empty(cx, node, is_wanted=True)
            write(cx, node, entries, key, first)
        cx.b.emit(ir.If, sizes.negate(has(cx, node, entries, key)), tuple(adding))
    if entries.kind.item is None:
        raise Unreachable("a dict is read before anything is put in it")
    place = _find(cx, node, entries, key)
    cx.b.require(sizes.at_most(ir.ZERO, place), "a key is not in its dict")
    return cx.variables.pool.opened(_entry(cx, entries, place)[layouts.ENTRY_VALUE])


def write(
    cx: Context, node: ast.expr, entries: Pooled, key: Value, value: Value, is_there: bool = False
) -> None:
    b, variables, pool = cx.b, cx.variables, cx.variables.pool
    entries, key = pool.rooted("entries", _steady(cx, entries)), _key(cx, key)
    value = variables.kept("value", variables.as_item(variables.pooled(value, "item", True)))
    entry: Any = pool.admitted(entries.kind, (_code(cx, node, key), _UNSET, _UNSET, key, value))
    group: Any = entries.kind.item
    place, entries.kind.root.is_changed = _find(cx, node, entries, key), True
    with b.nested() as replacing:
        part = [*layouts.places_of(group, pool.entry(entries, place))][layouts.ENTRY_VALUE]
        lists.store_item(b, *part, entry[layouts.ENTRY_VALUE])
    if is_there:
        b.extend(tuple(replacing))
        return
    with b.nested() as adding:
        length, heads = b.let("length", pool.length(entries)), pool.chains(entries)[1]
        moves = sizes.equal(length, heads.shape[0])
        first = b.let("first", sizes.select(moves, ir.ZERO, length))  # to be linked
        head = Scalar(b.let("head", heads.at((first,))))  # of a chain, which shares the new row
        pool.append(entries, (entry[0], head, *entry[2:]))
        _link(cx, node, entries, first)
    b.emit(ir.If, sizes.at_most(ir.ZERO, place), tuple(replacing), tuple(adding))


def view(cx: Context, entries: Pooled, name: str) -> Value:
    """What its `keys`, `values` or `items` gives."""
    rows = cx.variables.pool.view(_steady(cx, entries), of_any=True)
    if isinstance(rows, tuple):
        return ()
    part = {"keys": layouts.ENTRY_KEY, "values": layouts.ENTRY_VALUE}.get(name)

    def item(at: ir.Expr) -> Value:
        entry: Any = cx.variables.pool.opened(tables.item(rows, at))
        return entry[part or slice(layouts.ENTRY_KEY, None)]

    return DictView(ir.ZERO, tables.length(rows), item)


def call(
    cx: Context, node: ast.expr, function: Library, args: list[Value], keywords: Keywords
) -> Value | None:
    """A method of one, or a function that takes one as a whole."""
    match "" if keywords else function.name, [*filter(None, [function.receiver]), *args]:
        case name, [Pooled() as entries] if name in lookups.VIEWS:
            return view(cx, entries, name)
        case name, [Pooled() as entries, *given] if name in pooled_dicts.METHODS:
            return run_op(cx, node, pooled_dicts.METHODS[name], entries, *given)
        case "copy" | "copy.copy" | "copy.deepcopy" as name, [Pooled(kind) as entries] if (
            name != "copy.deepcopy" or all(map(layouts.is_own_copy, layouts.parts(kind.item)))
        ) and (made := empty(cx, node, kind.root.made_by)):
            run_op(cx, node, pooled_dicts.update, made, entries)
            return made
        case "builtins.len", [Pooled() as entries]:  # which reading a defaultdict may change
            return Scalar(cx.b.let("length", cx.variables.pool.length(entries)), python=True)
        case "builtins.isinstance", [Pooled(), Library(layouts.DICT)]:
            return literal(True)
    if function.receiver:
        raise Unsupported(f"`{function.name}` of a dict that is shared or nested is not compiled")
    return None
