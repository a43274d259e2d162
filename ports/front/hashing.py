"""Dicts and sets that gain keys. Each place that makes one has a hash table, which it empties.

No name can keep one from a loop's earlier round, so that is all the room that they need. One of the
caller's is loaded into its table first, and is updated once the port has succeeded.
"""

import ast
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from ports import facts, ir
from ports.front import arrays, inlining, layouts, lists, lookups, results, snippets, tables
from ports.front.appends import MOST_UNCOUNTED
from ports.front.assumptions import KeyTypes, Rewind
from ports.front.builder import PROLOGUE, TOP_LEVEL
from ports.front.context import Context
from ports.front.layouts import DEFAULTS, DICT, Layout
from ports.front.pool import View, handles_in
from ports.front.python_calls import items_of
from ports.front.values import (
    NONE,
    NUMBER_0,
    Array,
    Closure,
    Container,
    Items,
    Keyed,
    Library,
    LibraryObject,
    Outer,
    Record,
    Scalar,
    Unreachable,
    Unsupported,
    Value,
    describe,
    literal,
    named,
    number,
)
from ports.ir import paths, sizes
from ports.ir.program import Input
from ports.ops import hashing

SET, COUNTER = "builtins.set", "collections.Counter"
TYPES = (DICT, SET, DEFAULTS, COUNTER)
LIST = Library("builtins.list")
MADE_BY: dict[Value, Value] = {
    Library("builtins.int"): NUMBER_0,
    Library("builtins.float"): literal(0.0),
}


def run_op(cx: Context, node: ast.expr, plain: Callable[..., object], *args: Value) -> Value:
    return inlining.call_op(cx, node, plain, [*args], {})


def made(cx: Context, node: ast.expr, type_name: str, args: list[Value]) -> Keyed:
    """`args` are those of the class."""
    factory = args.pop(0) if type_name == DEFAULTS and args else None
    keyed = _empty(
        cx, node, (cx.frame.calls, node, (*cx.variables.iterations,)), type_name, factory
    )
    match args:
        case [Keyed() | Outer() | Record() | Container() as other]:
            raise Unsupported(f"a copy of {describe(other)} is not compiled")
        case [items]:
            if isinstance(
                getattr(node, "args", [None])[0], ast.Tuple
            ):  # a literal is made otherwise
                _note_use(cx, keyed, "unknown")
            fill = {SET: hashing.add_all, COUNTER: hashing.count_all}
            run_op(cx, node, fill.get(type_name, hashing.store_all), keyed, items)
        case [_, *_]:
            raise Unsupported(f"{describe(keyed)} is made from several arguments")
    return keyed


def _empty(
    cx: Context, node: ast.expr, site: object, type_name: str, factory: Value | None
) -> Keyed:
    if type_name == DEFAULTS and not (factory in (*MADE_BY, LIST) or isinstance(factory, Closure)):
        raise Unsupported("a defaultdict is compiled only with `int`, `float`, `list` or a lambda")
    default = MADE_BY.get(factory, factory) if factory else {COUNTER: NUMBER_0}.get(type_name)
    if (known := cx.variables.assumptions.key_types.get(site)) is None:
        return Keyed(site, type_name, default, None)

    def column(name: str, dtype: str, *shape: int) -> Array:
        lengths = tuple(map(ir.Const, shape or (MOST_UNCOUNTED,)))
        made = arrays.allocate(cx.b, name, dtype, lengths, depth=TOP_LEVEL)
        assert made.base
        made.base.is_reserve = not shape or shape[0] >= MOST_UNCOUNTED
        cx.b.unnamed.discard(made.base)
        return made

    def listed(name: str, layout: Layout) -> Value:
        return tables.listed(layout, [column(name, dtype) for dtype, _ in layouts.columns(layout)])

    parts = {
        "state": column("table_state", ir.INT, 3),
        "slots": column("slots", ir.INT, 2 * MOST_UNCOUNTED),
        "homes": column("homes", ir.INT),
        "hashes": column("hashes", ir.INT),
        "is_present": column("is_present", ir.BOOL),
        "codes": column("key_codes", ir.INT, MOST_UNCOUNTED, known.width),
        "keys": listed("keys", known.key),
        "values": listed("values", known.value) if known.value else NONE,
    }
    table: Any = named(tuple(parts), LibraryObject)(parts.values())
    run_op(cx, node, hashing.clear, table)
    return Keyed(site, type_name, default, table)


def expect_keys(cx: Context, owner: Value) -> None:
    """One of the caller's, which has turned out to need a table."""
    if isinstance(owner, Outer) and owner.facts.type_name in TYPES:
        cx.variables.assumptions.adopt(owner.path, owner.facts)


def adopt(cx: Context, node: ast.expr, outer: Outer) -> None:
    inputs, found, factory = cx.variables.inputs, outer.facts, None
    inputs.b.program.inputs.append(Input(outer.path, found))
    if found.type_name == DEFAULTS:
        maker = facts.Value("class", "builtins.type", reference=found.reference)
        factory = inputs.resolve(Outer(paths.Attribute(outer.path, "default_factory"), maker))
    keyed = inputs.known[outer.path] = _empty(cx, node, outer.path, found.type_name, factory)
    if known := cx.variables.assumptions.key_types.get(outer.path):
        keys = lookups.given_list(inputs, paths.Keys(outer.path, -1), found, known.key)
        if known.value is None:
            run_op(cx, node, hashing.add_all, keyed, keys)
            return
        values = lookups.given_list(inputs, paths.Values(outer.path), found, known.value)
        pairs = Items(
            ir.ZERO,
            tables.length(keys),
            lambda at: (tables.item(keys, at), tables.item(values, at)),
        )
        run_op(cx, node, hashing.store_all, keyed, pairs)


def updates(cx: Context) -> Iterator[results.Assignment]:
    """For those of the caller's."""
    for path in cx.variables.assumptions.adopted:
        if isinstance(keyed := cx.variables.inputs.known[path], Keyed) and keyed.table:
            contents = lookups.contents(cx.b, keyed)
            yield paths.Entries(path), results.handed_back(cx.variables, contents)


def _note_use(cx: Context, keyed: Keyed, use: str) -> None:
    """A set's order is followed only where it is plain how that came about."""
    uses = cx.variables.assumptions.set_uses.setdefault(keyed.site, set())
    uses.add(use)
    if "order" in uses and ({"add", "remove"} <= uses or "unknown" in uses):
        raise Unsupported("a loop runs over a set, whose order depends on Python's own hashing")


def _in_order(cx: Context, keyed: Keyed) -> Value:
    known = cx.variables.assumptions.key_types.get(keyed.site)
    is_plain = (
        known is not None and known.kinds == "integer" and not isinstance(keyed.site, paths.Path)
    )
    _note_use(cx, keyed, "order" if is_plain else "unknown")
    _note_use(cx, keyed, "order")
    cx.b.emit(ir.Host, (), ir.Call("runtime", "require_set_order"), depth=PROLOGUE)
    at = snippets.name("set", ast.Pass(lineno=cx.b.origin.line, col_offset=0))
    return run_op(cx, at, hashing.in_pythons_order, keyed.table or NONE)


def view(cx: Context, keyed: Keyed, name: str) -> Value:
    """Python raises if it gains or loses keys during a loop over it."""
    if keyed.type_name == SET:
        items = items_of(cx.b, _in_order(cx, keyed))
    else:
        items = lookups.view_of(name, *lookups.contents(cx.b, keyed))
    counted = View((lookups.count(cx.b, keyed).expr,), (lookups.size(keyed),))

    def item(at: ir.Expr) -> Value:
        cx.variables.pool.views_read.append(counted)
        return items.item(at)

    return replace(items, item=item)


def _codes(cx: Context, keyed: Keyed, key: Value) -> tuple[Value, ...]:
    kinds, numbers = lookups.key_numbers(cx.variables.inputs, key)
    known = cx.variables.assumptions.key_types.get(keyed.site)
    if known and kinds != known.kinds:
        raise Unsupported(f"{describe(keyed)} has keys of several kinds")
    return tuple(Scalar(cx.b.snapshot("key", each)) for each in numbers)


def _expect(cx: Context, keyed: Keyed, key: Value, value: Value | None) -> None:
    """Start again, unless the table was made for such a key and such a value."""
    assumed = cx.variables.assumptions
    known = assumed.key_types.get(keyed.site)
    keys = [tables.layout_of(key), *([known.key] if known else [])]
    values = [None if value is None else tables.layout_of(value), known.value if known else None]
    if isinstance(keyed.site, paths.Path) and (captured := assumed.adopted[keyed.site].items):
        of_object = cx.variables.inputs.catalogue.item_layout
        first = cx.variables.pool.captured(keyed.site, [*captured.values()], of_object)
        if first is None:
            raise Unsupported(f"the values of `{keyed.site}` cannot be held in arrays")
        values.append(layouts.as_field(first))
    held = tables.common_layout([*filter(None, values)]) if any(values) else None
    if not layouts.is_flat(held):
        raise Unsupported(f"{describe(keyed)} gains keys, and its values are not numbers")
    kinds, numbers = lookups.key_numbers(cx.variables.inputs, key)
    if (wanted := KeyTypes(kinds, len(numbers), tables.common_layout(keys), held)) != known:
        assumed.key_types[keyed.site] = wanted
        raise Rewind


def _claimed(cx: Context, node: ast.expr, keyed: Keyed, key: Value, first: Value | None) -> Value:
    codes, key = _codes(cx, keyed, key), cx.variables.as_item(key)
    _expect(cx, keyed, key, first)
    assert keyed.table is not None
    entry = run_op(cx, node, hashing.claim, keyed.table, codes, key, first or NONE)
    if first and handles_in(first):
        cx.variables.pool.hold(_value_at(cx, keyed, entry), keyed.site, number(entry).expr)
    return entry


def _table_for(cx: Context, keyed: Keyed, key: Value) -> LibraryObject | None:
    """None for one that the code has made, and is not yet known to put anything in."""
    if keyed.table is None and isinstance(keyed.site, paths.Path):
        default = keyed.default if isinstance(keyed.default, Scalar) else None
        _expect(cx, keyed, cx.variables.as_item(key), default)
    return keyed.table


def has(cx: Context, node: ast.expr, keyed: Keyed, key: Value) -> ir.Expr:
    if (table := _table_for(cx, keyed, key)) is None:
        return ir.FALSE
    entry = number(run_op(cx, node, hashing.find, table, _codes(cx, keyed, key)))
    return sizes.at_most(ir.ZERO, entry.expr)


def read(
    cx: Context, node: ast.expr, keyed: Keyed, key: Value, default: Value | None = None
) -> Value:
    if keyed.type_name == SET:
        raise Unsupported("a set is subscripted")
    if default is None and keyed.type_name == DEFAULTS:
        if not isinstance(keyed.default, Scalar | None):
            run_op(cx, node, hashing.with_default, keyed, key, keyed.default)
            return read(cx, node, replace(keyed, type_name=DICT, default=None), key)
        return _value_at(cx, keyed, _claimed(cx, node, keyed, key, keyed.default))
    table, default = _table_for(cx, keyed, key), keyed.default if default is None else default
    if table is None or keyed.part("values") == NONE:
        if default is None:
            raise Unreachable(f"{describe(keyed)} is read before anything is put in it")
        return default
    if default is not None:
        return run_op(cx, node, hashing.value_or, table, _codes(cx, keyed, key), default)
    entry = number(run_op(cx, node, hashing.find, table, _codes(cx, keyed, key)))
    cx.b.require(sizes.at_most(ir.ZERO, entry.expr), "a key is not in its dict")
    return _value_at(cx, keyed, entry)


def _value_at(cx: Context, keyed: Keyed, entry: Value) -> Value:
    return cx.variables.kept("value", lists.read(cx.b, keyed.part("values"), entry))


def write(cx: Context, node: ast.expr, keyed: Keyed, key: Value, value: Value) -> None:
    value = cx.variables.pooled(value, keyed.site, is_wanted=True)
    value = cx.variables.kept("value", cx.variables.as_item(value))
    entry = _claimed(cx, node, keyed, key, value)
    lists.write(cx.b, keyed.part("values"), entry, value)
    cx.variables.pool.hold(value, keyed.site, number(entry).expr)


def call_method(cx: Context, node: ast.expr, keyed: Keyed, name: str, args: list[Value]) -> Value:
    is_own = not isinstance(keyed.site, paths.Path)
    if keyed.type_name == SET and not cx.frame.called_at:
        _note_use(cx, keyed, {"discard": "remove", "clear": "unknown"}.get(name, name))
    match keyed.type_name == SET, name, args:
        case is_set, "add", [key] if is_set or cx.frame.called_at:
            _claimed(cx, node, keyed, key, None)
        case True, "remove" | "discard", [key] if is_own and keyed.table:
            codes = _codes(cx, keyed, key)
            run_op(cx, node, hashing.take_out, keyed.table, codes, literal(name == "remove"))
        case True, "remove" | "discard", [key] if is_own:
            _expect(cx, keyed, cx.variables.as_item(key), None)
        case _, "clear", [] if is_own:
            if keyed.table:
                run_op(cx, node, hashing.clear, keyed.table)
        case False, "get", [key, *default] if not default[1:]:
            return read(cx, node, keyed, key, next(iter(default), NONE))
        case False, "setdefault", [key, first]:
            first = cx.variables.as_item(first)
            return _value_at(cx, keyed, _claimed(cx, node, keyed, key, first))
        case False, "most_common", _ if keyed.type_name == COUNTER:
            return run_op(cx, node, hashing.most_common, keyed, *args)
        case False, "keys" | "values" | "items", []:
            return view(cx, keyed, name)
        case _:
            raise Unsupported(f"`{name}` of {describe(keyed)} is not compiled here")
    return NONE
