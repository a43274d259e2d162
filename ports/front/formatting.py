"""Text is formatted by host code, between the kernels."""

import ast
from collections.abc import Callable, Iterable
from contextlib import suppress

from ports import ir
from ports.front import library
from ports.front.builder import Builder
from ports.front.values import Opaque, Scalar, Static, Unsupported, Value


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
    made = ir.MethodCall(ir.Object(template), "format", *arguments(b, values, {}))
    return Opaque(b.host_object("text", made), "str")


def interpolated(b: Builder, template: Static, values: Value) -> Value:
    """`template % values`."""
    if known := _constants(values if type(values) is tuple else [values]):
        with suppress(TypeError, ValueError):
            return Static(str(template.value) % known)
    made = ir.MethodCall(ir.Object(template.value), "__mod__", *arguments(b, [values], {}))
    return Opaque(b.host_object("text", made), "str")
