"""Text is formatted by host code, between the kernels."""

import ast
import string
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from ports import ir
from ports.front import arrays, library, strings
from ports.front.builder import Builder
from ports.front.values import Character, Opaque, Scalar, Static, Text, Unsupported, Value, Word


def arguments(b: Builder, args: list[Value], keywords: dict[str, Value]) -> library.Arguments:
    values = [*args, *keywords.values()]
    if any(map(library.holds_array, values)):
        raise Unsupported("an array is formatted")
    return library.arguments(b, values, list(keywords))


def _constants(values: Iterable[Value]) -> tuple[object, ...] | None:
    """If all are integers or strings that are known, as in the key `f"W{layer}"`, unrolled."""
    known: list[object] = []
    for value in values:
        match value:
            case Static(str(text)):
                known.append(text)
            case Scalar(ir.Const(int(count), ir.INT), True, None):
                known.append(count)
            case _:
                return None
    return tuple(known)


def formatted(b: Builder, node: ast.JoinedStr, lower: Callable[[ast.expr], Value]) -> Value:
    """An f-string, as `str.format`."""
    template, values = "", []
    for part in node.values:
        match part:
            case ast.Constant(str(text)):
                template += text.replace("{", "{{").replace("}", "}}")
            case ast.FormattedValue(value, conversion, spec):
                converted = f"!{chr(conversion)}" if conversion >= 0 else ""
                template += f"{{{converted}:{{}}}}"
                values += [lower(value), lower(spec) if spec else Static("")]
    if (known := _constants(values)) is not None:
        return Static(template.format(*known))
    if any(isinstance(value, Word | Text | Character) for value in values[::2]):
        return _put_together(b, template, values)
    made = ir.MethodCall(ir.Object(template), "format", *arguments(b, values, {}))
    return Opaque(b.host_object("text", made), "str")


def _put_together(b: Builder, template: str, values: list[Value]) -> Text:
    """Strings that a kernel has, with the text between them. Each is followed by its format."""
    parts: list[Any] = []
    for before, field, _, conversion in string.Formatter().parse(template):
        parts += [Static(before)]
        if field is not None:
            value, spec, *values = values
            if conversion or spec != Static("") or not strings.has_characters(value):
                raise Unsupported("an f-string holds more than strings")
            parts += [value]
    return Text(arrays.concatenate(b, [strings.codes(b, part) for part in parts], 0), True)


def interpolated(b: Builder, template: Static, values: Value) -> Value:
    """`template % values`."""
    if known := _constants(values if type(values) is tuple else [values]):
        with suppress(TypeError, ValueError):
            return Static(str(template.value) % known)
    made = ir.MethodCall(ir.Object(template.value), "__mod__", *arguments(b, [values], {}))
    return Opaque(b.host_object("text", made), "str")
