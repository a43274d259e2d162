"""Strings, as options to compare or as sequences of characters. One that is kept is a word."""

import sys
from itertools import chain

from ports import ir
from ports.front import arrays, indexing, scalars, shaping, spellings
from ports.front.builder import PROLOGUE, Builder
from ports.front.layouts import CHARACTER
from ports.front.values import (
    Array,
    Character,
    Items,
    NeedsConstant,
    Opaque,
    Scalar,
    Slice,
    Static,
    Text,
    Unsupported,
    Value,
    Word,
    describe,
    literal,
    number,
    whole,
)
from ports.ir import sizes

String = Opaque | Text | Character | Static | Word


def is_string(value: Value) -> bool:
    return isinstance(value, Character) or (isinstance(value, Opaque) and value.kind == "str")


def _given(b: Builder, string: Opaque) -> ir.Var:
    """Only a string that is known before the loops can be looked into."""
    early = (s.targets for s in b.scopes[PROLOGUE].statements if isinstance(s, ir.Host))
    known = {*(item.holder for item in b.program.inputs), *chain.from_iterable(early)}
    if string.kind != "str" or string.var not in known:
        raise Unsupported(f"{describe(string)} that the code builds is looked into")
    return string.var


def codes(b: Builder, string: String) -> Array:
    """Its code points, in an array that is made once, before the loops."""
    if isinstance(string, Text):
        return string.codes
    if isinstance(string, Word):
        return spellings.codes_of(b, string)
    if string == Static(""):
        return Array((ir.ZERO,), CHARACTER, lambda _: ir.Const(0, CHARACTER))
    if isinstance(string, Character):
        return Array((ir.ONE,), CHARACTER, lambda _: string.code)
    if isinstance(string, Static):
        if not isinstance(string.value, str):
            raise Unsupported(f"{describe(string)} is used as a sequence")
        b.has_wide_characters |= not string.value.isascii()
        return arrays.dense(b, tuple(Scalar(ir.Const(ord(c), CHARACTER)) for c in string.value))
    var = _given(b, string)
    if var not in b.strings:
        buffer = b.strings[var] = b.host_buffer(f"{var.name}_codes", CHARACTER, [None], PROLOGUE)
        encoded = ir.MethodCall(var, "encode", (ir.Object("utf-32-le"),))
        points = ir.Call("np", "frombuffer", (encoded, ir.Symbol("np", CHARACTER)))
        b.emit(ir.Host, (buffer,), ir.Call("xp", "array", (points,)), depth=PROLOGUE)
        b.read_shape(buffer, PROLOGUE)
    return whole(b.strings[var])


def has_characters(value: Value) -> bool:
    is_written = isinstance(value, Static) and isinstance(value.value, str)
    return is_written or is_string(value) or isinstance(value, Text | Word)


def joined(b: Builder, first: String, second: String) -> Text:
    if isinstance(first, Static) and first.value and getattr(second, "is_numeral", False):
        raise NeedsConstant("a name is built from a number that is not a constant")
    return Text(arrays.concatenate(b, [codes(b, first), codes(b, second)], 0), is_built=True)


def same_characters(b: Builder, left: Value, right: Value) -> ir.Expr:
    if not (has_characters(left) and has_characters(right)):
        raise Unsupported(f"{describe(left)} is compared with {describe(right)}")
    one, two = codes(b, left), codes(b, right)  # type: ignore[arg-type]
    alike, shared = sizes.equal(*one.shape, *two.shape), sizes.smaller(*one.shape, *two.shape)

    def same(at: ir.Expr) -> ir.Expr:
        return ir.Op("equal", (one.at((at,)), two.at((at,))), ir.BOOL)

    if (count := sizes.constant(shared)) is not None:
        return sizes.all_of(alike, *map(same, map(ir.Const, range(count))))
    at = b.program.variable("i")
    return sizes.all_of(alike, b.let("same", ir.Reduce("and", (at,), (shared,), same(at), ir.BOOL)))


def character(b: Builder, string: String, key: Value) -> Character | Text:
    array = codes(b, string)
    if isinstance(key, Slice):
        return Text(arrays.dense(b, indexing.read(b, array, key)), is_built=True)
    at = Scalar(indexing.integer(key, "a string's index"))
    return Character(number(indexing.read(b, array, at)).expr)


def characters(b: Builder, string: String) -> Items:
    array = codes(b, string)
    return Items(ir.ZERO, array.shape[0], lambda at: Character(array.at((at,))))


def method(b: Builder, name: str, string: Value) -> Opaque:
    """Another string, which the host makes once."""
    if not isinstance(string, Opaque):
        raise shaping.NotApplicable
    var = _given(b, string)
    return Opaque(b.host_object(f"{var.name}_{name}", ir.MethodCall(var, name), PROLOGUE), "str")


def code_of(b: Builder, c: Value) -> Scalar:
    match c:
        case Character(code):
            return Scalar(scalars.cast(code, ir.INT), python=True)
        case Static(str(text)) if len(text) == 1:
            return literal(ord(text))
        case Text() | Word():
            own = codes(b, c)
            b.require(sizes.equal(own.shape[0], ir.ONE), "a string is used as a character")
            return code_of(b, character(b, Text(own), literal(0)))
    raise Unsupported(f"{describe(c)} is used as a character")


def with_code(b: Builder, code: Value) -> Character:
    valid = scalars.in_range(indexing.integer(code, "a character's code"), 0, sys.maxunicode)
    return Character(b.snapshot("character", scalars.cast(valid, CHARACTER)))


def equal(b: Builder, left: Value, right: Value) -> ir.Expr:
    match left, right:
        case Character(one), Character(two):
            return ir.Op("equal", (one, two), ir.BOOL)
        case Character(), Static(str(text)) if len(text) != 1:
            return ir.FALSE
        case Character(one), Static(str(text)):
            return ir.Op("equal", (one, ir.Const(ord(text), CHARACTER)), ir.BOOL)
        case Opaque() as option, Static(str(text)):
            test = ir.Op("equal", (_given(b, option), ir.Object(text)), ir.BOOL)
            same = b.program.variable(f"{option.var.name}_is_{text}", ir.BOOL)
            b.emit(ir.Let, same, test, depth=PROLOGUE)  # so that a kernel can branch on it
            return same
    raise Unsupported(f"{describe(left)} is compared with {describe(right)}")
