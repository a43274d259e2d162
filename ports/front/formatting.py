"""Text is formatted by host code, between the kernels."""

import ast
from collections.abc import Callable

from ports import ir
from ports.front import library
from ports.front.builder import Builder
from ports.front.values import Opaque, Static, Unsupported, Value


def arguments(b: Builder, args: list[Value], keywords: dict[str, Value]) -> library.Arguments:
    values = [*args, *keywords.values()]
    if any(map(library.holds_array, values)):
        raise Unsupported("an array is formatted")
    return library.arguments(b, values, list(keywords))


def formatted(b: Builder, node: ast.JoinedStr, lower: Callable[[ast.expr], Value]) -> Opaque:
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
    made = ir.MethodCall(ir.Object(template), "format", *arguments(b, values, {}))
    return Opaque(b.host_object("text", made), "str")


def interpolated(b: Builder, template: Static, values: Value) -> Opaque:
    """`template % values`."""
    made = ir.MethodCall(ir.Object(template.value), "__mod__", *arguments(b, [values], {}))
    return Opaque(b.host_object("text", made), "str")
