"""Calls that make a dict, a set or a string, list its items, or show that it has to grow."""

import ast
from dataclasses import replace
from typing import Any

from ports import ir
from ports.front import containers, hashing, inlining, lookups, operations, pool_dicts, strings
from ports.front.context import Context, Keywords
from ports.front.instances import Apply
from ports.front.syntax import brief
from ports.front.tables import arrays_in
from ports.front.values import (
    Character,
    Container,
    Keyed,
    Library,
    NeedsConstant,
    Outer,
    Pooled,
    Record,
    Scalar,
    Static,
    Text,
    Value,
    Word,
    literal,
    number,
)
from ports.ir import folds, paths
from ports.ops import text

_ITERATING = {
    f"builtins.{name}"
    for name in ["len", "list", "sorted", "min", "max", "sum", "enumerate", "zip"]
}


def iterable(cx: Context, value: Value) -> Value:
    """A dict gives its keys."""
    if pool_dicts.is_dict(value):
        return pool_dicts.view(cx, value, "keys")
    if isinstance(value, Pooled):
        return cx.variables.pool.view(value, of_any=True)
    match value := operations.present(cx, value):
        case Keyed():
            return hashing.view(cx, value, "keys")
        case Record() | Outer() if isinstance(value, Record) or lookups.is_dict(value):
            return operations.dict_view(cx, value, "keys")
    return value


def method(cx: Context, owner: Outer | Record, name: str, args: list[Value]) -> Value | None:
    is_plain = isinstance(owner, Record) or lookups.is_dict(owner)
    if name in lookups.VIEWS and is_plain and not args:
        return operations.dict_view(cx, owner, name)
    if name == "setdefault" and isinstance(owner, Record):
        containers.expect_change(cx.variables, owner, has_any_keys=True)
    if name in ("add", "setdefault") or not is_plain:
        hashing.expect_keys(cx, owner)
    return None


def _with_known_keys(cx: Context, pairs: tuple[Value, ...]) -> dict[object, Value] | None:
    entries: dict[object, Value] = {}
    for pair in pairs:
        match pair:
            case Static(key) | Scalar(ir.Const(key)), item:
                entries[key] = cx.variables.kept("item", item)
            case Word() as word, item if word in (literals := cx.variables.inputs.heap.literals):
                entries[literals[word]] = cx.variables.kept("item", item)
            case _:
                return None
    return entries


def built_in(
    cx: Context, node: ast.expr, function: str, args: list[Value], keywords: Keywords, apply: Apply
) -> Value | None:
    """A built-in function that makes a dict or a set, or is given one."""
    match function, args:
        case _ if not keywords and (pooled := pool_dicts.built(cx, node, function, args)):
            return pooled
        case "builtins.dict", []:
            return Record(dict(keywords.items()))
        case "builtins.dict", [tuple() as pairs] if arrays_in(pairs) and (
            entries := _with_known_keys(cx, pairs)
        ):
            return Record(entries | keywords, cx.b.loops)
        case _ if function in hashing.TYPES and not keywords:
            return hashing.made(cx, node, function, [operations.present(cx, each) for each in args])
        case "builtins.len", [Keyed(paths.Path() as path, table=None)]:
            return cx.variables.inputs.length_of(path)
        case "builtins.len", [Outer(path) as keyed_outside] if lookups.is_set(keyed_outside):
            return cx.variables.inputs.length_of(path)
        case "builtins.isinstance", [
            Keyed(type_name="builtins.dict") | Record() | Outer() as one,
            Library("builtins.dict"),
        ] if not isinstance(one, Outer) or lookups.is_dict(one):
            return literal(True)
        case "builtins.len", [Keyed() as keyed]:
            return lookups.count(cx.b, keyed)
        case "builtins.str", [Scalar(ir.Const(int(known), ir.INT))]:
            return Static(str(known))
        case "builtins.str", [Scalar(expr) as whole] if cx.b.on_cpu and folds.is_integer(
            expr.dtype
        ):
            whole = number(cx.variables.inputs.as_numeral(whole))
            digits: Any = inlining.call_op(cx, node, text.numeral, [whole], {})
            return replace(digits, is_numeral=True)
        case "builtins.str", [Text() | Character() | Static(str()) as string]:
            return string
        case "builtins.str", [Word() as word]:
            return Text(strings.codes(cx.b, word), is_built=True)
        case "builtins.int", [string, *_] if strings.has_characters(string) and not args[2:]:
            return inlining.call_op(cx, node, text.integer, args, keywords)
        case "builtins.float", [string] if strings.has_characters(string) and not isinstance(
            string, Static
        ):
            return inlining.call_op(cx, node, text.real, args, keywords)
        case "builtins.str", [Scalar()]:
            raise NeedsConstant(f"the call `{brief(node)}` has no counterpart in a kernel")
        case _, [first, *rest] if function in _ITERATING and (
            isinstance(first, Keyed | Record | Container)
            or lookups.is_dict(first)
            or (isinstance(first, Pooled) and first.kind.made_by and function != "builtins.len")
        ):
            return apply(Library(function), [iterable(cx, first), *rest], keywords)
    return None
