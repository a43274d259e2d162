"""Truth, identity and equality of what is not a number or an array."""

from ports import ir
from ports.front import arrays, scalars, strings, tables
from ports.front.inputs import Inputs
from ports.front.values import (
    NONE,
    Array,
    Element,
    ListOf,
    Masked,
    MaskedRows,
    Maybe,
    Outer,
    Scalar,
    Static,
    Unsupported,
    Value,
    ZeroDim,
    describe,
    is_list,
    number,
)
from ports.ir import paths, sizes


def truth_of(value: Value) -> ir.Expr:
    match value:
        case Static(known):
            return ir.Const(bool(known), ir.BOOL)
        case tuple():
            return ir.Const(bool(value), ir.BOOL)
        case Maybe(inner, given):
            return sizes.all_of(given, truth_of(inner))
        case _ if is_list(value):
            return sizes.below(ir.ZERO, tables.length(value))
    return scalars.truth(number(value).expr)


def identical(inputs: Inputs, left: Value, right: Value) -> ir.Expr:
    match left, right:
        case (Maybe(_, given), Static(None)) | (Static(None), Maybe(_, given)):
            return sizes.negate(given)
        case Element(one, first), Element(two, second) if one.source == two.source:
            return sizes.equal(first, second)
        case Outer(), Outer() if left.facts.kind == right.facts.kind == "object":
            return inputs.test(paths.Comparison(left.path, "is", right.path))
        case _ if NONE in (left, right):
            return ir.Const(left == right, ir.BOOL)
    raise Unsupported(f"{describe(left)} is tested against {describe(right)}")


def is_arithmetic(left: Value, right: Value) -> bool:
    """Whether `==` is NumPy's, or that of numbers."""
    return any(
        isinstance(side, Scalar | Array | Masked | MaskedRows | Maybe | ZeroDim)
        for side in (left, right)
    )


def equal(inputs: Inputs, left: Value, right: Value) -> ir.Expr:
    match left, right:
        case _ if strings.is_string(left):
            return strings.equal(inputs.b, left, right)
        case _ if strings.is_string(right):
            return strings.equal(inputs.b, right, left)
        case Scalar(), Scalar():
            return number(arrays.apply(inputs.b, "equal", left, right, operator=True)).expr
        case Static(), Static():
            return ir.Const(left == right, ir.BOOL)
        case Outer(), Outer() if "_value_" in right.facts.items:  # a member of an enum
            return inputs.test(paths.Comparison(left.path, "==", right.path))
        case tuple(), tuple():
            alike = len(left) == len(right) and isinstance(left, ListOf) == isinstance(
                right, ListOf
            )
            pairs = [equal(inputs, *pair) for pair in zip(left, right, strict=False)]
            return sizes.all_of(ir.Const(alike, ir.BOOL), *pairs)
    raise Unsupported(f"{describe(left)} is compared with {describe(right)}")
