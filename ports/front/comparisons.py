"""Truth, identity and equality of what is not a number or an array."""

from ports import ir
from ports.front import arrays, layouts, lists, scalars, strings, tables
from ports.front.inputs import Inputs
from ports.front.values import (
    NONE,
    Array,
    Element,
    Library,
    ListOf,
    Made,
    Masked,
    MaskedRows,
    Maybe,
    Opaque,
    Outer,
    Pandas,
    Pooled,
    Scalar,
    Static,
    Table,
    Text,
    Unsupported,
    Value,
    Word,
    ZeroDim,
    describe,
    is_list,
    number,
)
from ports.ir import paths, sizes

LONGEST_COMPARED = 8  # items of a list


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
        case (Maybe(inner, given), other) | (other, Maybe(inner, given)) if not isinstance(
            other, Maybe
        ):
            return sizes.all_of(given, identical(inputs, inner, other))
        case Element(one, first), Element(two, second):
            return sizes.equal(first, second) if one == two else ir.FALSE
        case (Element() as listed, Outer() as named) | (Outer() as named, Element() as listed) if (
            layout := inputs.catalogue.item_layout(named.facts)
        ):
            return identical(inputs, listed, inputs.heap.single(named, layout))
        case (Word(), Outer()) | (Outer(), Word()):
            return _same_word(inputs, left, right)
        case Scalar(), Scalar(ir.Const(bool()), True):
            is_bool = sizes.equal(left.type_code, right.type_code)
            return sizes.all_of(is_bool, equal(inputs, left, right))
        case Pooled(_, first), Pooled(_, second):
            return sizes.equal(first, second)
        case Made(), Made():
            return ir.Const(left == right, ir.BOOL)
        case Outer(), Outer() if left.facts.kind == right.facts.kind == "object":
            return inputs.test(paths.Comparison(left.path, "is", right.path))
        case Library(one, None), Library(two, None) if one == two:
            return ir.TRUE
        case _ if NONE in (left, right):
            return ir.Const(left == right, ir.BOOL)
    raise Unsupported(f"{describe(left)} is tested against {describe(right)}")


def is_arithmetic(left: Value, right: Value) -> bool:
    """Whether `==` is NumPy's, or that of numbers."""
    if all(is_list(side) or isinstance(side, tuple) for side in (left, right)):
        return False
    sides = (side.value if isinstance(side, Maybe) else side for side in (left, right))
    return any(
        isinstance(side, Scalar | Array | Masked | MaskedRows | ZeroDim | Pandas) for side in sides
    )


def _same_word(inputs: Inputs, *sides: Value) -> ir.Expr:
    codes = []
    for side in sides:
        if isinstance(side, Text):
            inputs.make_room(layouts.Word(), side)
        side = inputs.as_word(side)
        if not isinstance(side, Word):
            raise Unsupported(f"{describe(sides[0])} is compared with {describe(sides[1])}")
        codes.append(side.code)
    return sizes.equal(*codes)


def _equals_only_itself(inputs: Inputs, value: Value) -> bool:
    match value:
        case Maybe(inner):
            return isinstance(inner, Word) or _equals_only_itself(inputs, inner)
        case Element(family):
            found = inputs.catalogue.samples(family)
            made = (inputs.class_named(each).facts for each in inputs.assumed.born & {*family})
            if any("__eq__" in each.items for each in made):
                return False
        case Outer():
            found = [value.facts]
        case _:
            return value == NONE
    return all(
        each.kind == "object" and each.bases and "__eq__" not in each.items for each in found
    )


def equal(inputs: Inputs, left: Value, right: Value) -> ir.Expr:
    match left, right:
        case (Maybe(inner, given), other) | (other, Maybe(inner, given)) if (
            not isinstance(other, Maybe) and other != NONE
        ):
            return sizes.all_of(given, equal(inputs, inner, other))
        case _ if _equals_only_itself(inputs, left) and _equals_only_itself(inputs, right):
            return identical(inputs, left, right)
        case (Text(is_built=True), _) | (_, Text(is_built=True)):
            return strings.same_characters(inputs.b, left, right)
        case (Word() | Text(), _) | (_, Word() | Text()) | (Opaque(), Opaque()):
            return _same_word(inputs, left, right)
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
        case (Array() | Table() as listed, ListOf() as written) | (
            ListOf() as written,
            Array() | Table() as listed,
        ):
            if not written:
                return sizes.equal(tables.length(listed), ir.ZERO)
            return equal(inputs, lists.written_out(inputs.b, listed, len(written)), written)
        case (Array() as row, tuple() as written) | (tuple() as written, Array() as row):
            # The caller's tuples of numbers are held as rows of an array, unless that would show.
            inputs.make_room(tables.layout_of(written), row)
        case Array() | Table(), Array() | Table() if (
            count := inputs.b.estimate(tables.length(left))
        ) <= LONGEST_COMPARED:
            return equal(inputs, lists.written_out(inputs.b, left, count), right)
        case tuple(), tuple():
            alike = len(left) == len(right) and isinstance(left, ListOf) == isinstance(
                right, ListOf
            )
            pairs = [equal(inputs, *pair) for pair in zip(left, right, strict=False)]
            return sizes.all_of(ir.Const(alike, ir.BOOL), *pairs)
    raise Unsupported(f"{describe(left)} is compared with {describe(right)}")


def ordered(
    inputs: Inputs, relation: str, left: tuple[Value, ...], right: tuple[Value, ...]
) -> ir.Expr:
    """Tuples are compared by their first items that differ."""
    if isinstance(left, ListOf) != isinstance(right, ListOf):
        raise Unsupported("a list is compared with a tuple")
    b, holds = inputs.b, sizes.compare(relation, ir.Const(len(left)), ir.Const(len(right)))
    pairs = list(zip(left, right, strict=False))
    ties = [equal(inputs, *pair) for pair in pairs]
    for position, pair in reversed(list(enumerate(pairs))):
        match pair:
            case Scalar(), Scalar():
                b.require(equal(inputs, pair[0], pair[0]), "a tuple that is compared holds a NaN")
                decided = number(arrays.apply(b, relation, *pair, operator=True)).expr
            case Static(str(first)), Static(str(second)):
                order = ir.Const((first > second) - (first < second))
                decided = sizes.compare(relation, order, ir.ZERO)
            case tuple() as one, tuple() as two:
                decided = ordered(inputs, relation, one, two)
            case _:
                is_reached = sizes.all_of(*ties[:position], sizes.negate(ties[position]))
                b.require(sizes.negate(is_reached), "tuples tie in all their numbers")
                decided = ir.FALSE
        holds = sizes.select(ties[position], holds, decided)
    return holds
