"""The primitives for Python's built-in functions, and the `math` and `cmath` modules."""

import builtins
import math
import numbers
import pkgutil
import re
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from ports import ops
from ports.front import (
    arrays,
    indexing,
    layouts,
    lists,
    numpy_rules,
    reductions,
    scalars,
    shaping,
    strings,
    tables,
)
from ports.front.builder import Builder
from ports.front.layouts import PYTHON_TYPES
from ports.front.pool import Pool
from ports.front.values import (
    NONE,
    NUMBER_0,
    NUMBER_1,
    Array,
    Character,
    Closure,
    Column,
    Items,
    Keyed,
    Library,
    ListOf,
    Masked,
    OneShot,
    Opaque,
    Outer,
    Pandas,
    Pooled,
    Range,
    Record,
    Scalar,
    Slice,
    Static,
    Table,
    Text,
    Unsupported,
    Value,
    Word,
    ZeroDim,
    describe,
    is_list,
    known_int,
    literal,
    number,
)
from ports.ir import folds, sizes
from ports.ir.nodes import BOOL, COMPLEX, FLOAT, INT, ONE, ZERO, Const, Expr, Op
from ports.ir.sizes import SIZE_LIMIT

_MATH_OPS = {"fabs": "absolute", "pow": "real_power"}  # the rest are named as NumPy's ufuncs are
_NAMED_FLOATS = ("inf", "infinity", "nan")
_FEW_ELEMENTS = 512


def _real(value: Value) -> Expr:
    return scalars.cast(number(value).expr, FLOAT)


def _math(b: Builder, name: str, before: str, after: str, *values: Value) -> Scalar:
    """`math.<name>`, with the IR's checks of those names on its argument and on its result."""
    op = _MATH_OPS.get(name) or re.sub("^a", "arc", name)
    again = partial(_math, b, name, before, after)
    args = [_real(value) for value in values]
    if name == "log" and len(args) == 2:
        return scalars.operate(b, "divide", *map(again, values))
    if name == "hypot" and len(args) > 2:
        return again(again(*values[:-1]), values[-1])
    if name == "hypot" and len(args) == 2 and all(number(v).dtype == INT for v in values):
        # Python rounds correctly and the C libraries do not, which would part equal distances.
        squares = (scalars.operate(b, "multiply", Scalar(arg), Scalar(arg)) for arg in args)
        return _math(b, "sqrt", "", "", scalars.operate(b, "add", *squares))
    if len(args) != (2 if name in ("hypot", "copysign", "atan2", "pow", "fmod") else 1):
        raise Unsupported(f"math.{name} is given {len(args)} arguments")
    if name.startswith("is") and isinstance(args[0], Const):
        return literal(getattr(math, name)(args[0].value))
    if before:
        args[0] = Op(before, (args[0],), FLOAT)
    result = Op(op, tuple(args), BOOL if name.startswith("is") else FLOAT)
    return Scalar(reduce(lambda e, check: Op(check, (e,), FLOAT), after.split(), result), True)


def _to_int(b: Builder, rounding: str, value: Value) -> Scalar:
    scalar = number(value)
    scalars.require_exact(b, scalar)
    if rounding and folds.is_real(scalar.dtype):
        scalar = Scalar(Op(rounding, (scalar.expr,), scalar.dtype))
    elif rounding in ("floor", "ceil") and not scalar.python:  # NumPy's integers go through a float
        scalar = Scalar(scalars.in_range(scalars.convert(scalar, INT), -(2**53), 2**53))
    return Scalar(scalars.convert(scalar, INT), python=True)


def _float(b: Builder, value: Value) -> Scalar:
    if isinstance(value, Static) and str(value.value).lower().lstrip("+-") in _NAMED_FLOATS:
        return literal(float(str(value.value)))
    return Scalar(_real(value), python=True)


def _distance(b: Builder, p: Value, q: Value) -> Value:
    gaps = arrays.apply(b, "subtract", *(arrays.astype(b, point, FLOAT) for point in (p, q)))
    distance = _float(b, reductions.norm(b, gaps))
    b.require(Op("isfinite", (distance.expr,), BOOL), "a distance is not finite")
    return distance


def _isqrt(b: Builder, value: Value) -> Scalar:
    exact = scalars.in_range(indexing.integer(value, "the argument of isqrt()"), 0, 2**52)
    root = Op("sqrt", (scalars.cast(exact, FLOAT),), FLOAT)
    return Scalar(Op("cast", (root,), INT), python=True)


def _round(b: Builder, value: Value, ndigits: Value = NONE) -> Value:
    if ndigits == NONE:
        return _to_int(b, "rint", value)
    scalar, digits = number(value), known_int(ndigits, "a number of digits")
    if not scalar.python:
        return shaping.round_(b, value, ndigits)
    if scalar.dtype != FLOAT or not 0 <= digits <= 15:
        raise Unsupported("round() is compiled only for a float and 0 to 15 digits")
    # Python rounds the exact value. Only a product that lands on a half can mislead, and there
    # its own rounding error says which side the exact value is on.
    x, scale = b.snapshot("unrounded", scalar.expr), Const(10.0**digits, FLOAT)
    scaled = b.let("scaled", Op("multiply", (x, scale), FLOAT))
    error = Op("fma", (x, scale, Op("negative", (scaled,), FLOAT)), FLOAT)
    nearest = Op("round_exactly", (scaled, error), FLOAT)
    exact = Op("less", (Op("absolute", (scaled,), FLOAT), Const(2.0**52, FLOAT)), BOOL)
    b.require(sizes.any_of(exact, Op("isnan", (x,), BOOL)), "round() is given a huge number")
    return Scalar(Op("divide", (nearest, scale), FLOAT), python=True)


def _complex(b: Builder, real: Value, imag: Value = NUMBER_0) -> Scalar:
    if folds.is_complex(number(real).dtype) and imag == NUMBER_0:
        return Scalar(scalars.cast(number(real).expr, COMPLEX), python=True)
    return Scalar(Op("complex", (_real(real), _real(imag)), COMPLEX), python=True)


def _complex_function(b: Builder, name: str, value: Value) -> Scalar:
    result = b.let(name, Op(name, (scalars.cast(number(value).expr, COMPLEX),), COMPLEX))
    b.require(Op("isfinite", (Op("absolute", (result,), FLOAT),), BOOL), f"cmath.{name} overflows")
    return Scalar(result, python=True)


def _extreme(b: Builder, name: str, *values: Value) -> Value:
    if len(values) == 1 and isinstance(values[0], tuple):
        values = values[0]
    elif len(values) == 1 and isinstance(values[0], Table | Items):
        raise shaping.NotApplicable
    elif len(values) == 1:
        array = arrays.dense(b, values[0])
        if array.rank != 1:
            raise shaping.NotApplicable
        result = number(reductions.fold(b, name, array))
        return (
            Scalar(Op("not_nan", (result.expr,), array.dtype))
            if folds.is_real(array.dtype)
            else result
        )
    if not values:
        raise Unsupported(f"{name}() is given nothing")
    if isinstance(values[0], tuple):
        raise shaping.NotApplicable
    return reduce(partial(scalars.extreme, b, name), map(number, values))


def _sum(b: Builder, values: Value) -> Value:
    if isinstance(values, tuple):
        return reduce(partial(arrays.apply, b, "add", operator=True), [NUMBER_0, *values])
    if isinstance(values, Masked) and values.dtype in (INT, FLOAT):
        has_items = number(reductions.fold(b, "any", values.mask)).expr
        return scalars.choose(b, has_items, number(reductions.fold(b, "sum", values)), NUMBER_0)
    array = arrays.dense(b, values)
    has_items = sizes.below(ZERO, array.shape[0])
    is_sure = b.assume(has_items, "sum() of nothing")
    if not is_sure and (array.rank > 1 or array.dtype not in (INT, FLOAT)):
        b.require(has_items, "sum() of nothing")
        is_sure = True
    widens = array.dtype == BOOL or numpy_rules.sums_in_64_bits(b, array)
    dtype = str(np.promote_types(array.dtype, INT)) if widens else array.dtype
    total = reductions.fold(b, "sum", array, literal(0), Static(dtype))
    return total if is_sure else scalars.choose(b, has_items, number(total), NUMBER_0)


def _len(b: Builder, value: Value) -> Scalar:
    if isinstance(value, tuple):
        return literal(len(value))
    if isinstance(value, Items):
        count = sizes.subtract(value.stop, value.start)
        known = b.assume(sizes.at_most(ZERO, count), "a range is reversed")
        return Scalar(count if known else sizes.larger(count, ZERO), python=True)
    if isinstance(value, Table):
        return Scalar(tables.length(value), python=True)
    if isinstance(value, strings.String):
        value = strings.codes(b, value)
    if isinstance(value, Masked):
        return reductions.count(b, value, NONE)
    if not isinstance(value, Array):
        raise Unsupported(f"len() is given {describe(value)}")
    return Scalar(value.shape[0], python=True)


def _range(b: Builder, first: Value, second: Value = NONE, third: Value = NUMBER_1) -> Items:
    ends = (literal(0), first) if second == NONE else (first, second)
    start, stop, step = (
        b.size("bound", indexing.integer(v, "a bound of range()")) for v in (*ends, third)
    )
    if step == ONE:
        return Range(start, stop, partial(Scalar, python=True), lambda counter: counter)
    backwards = (sizes.constant(step) or 0) < 0
    length = sizes.subtract(start, stop) if backwards else sizes.subtract(stop, start)

    def at(counter: Expr) -> Expr:
        return sizes.add(start, sizes.multiply(step, counter))

    def item(counter: Expr) -> Value:
        value = at(counter)
        if not b.is_affine(value):
            value = b.let("position", value)
            b.magnitudes[value] = SIZE_LIMIT
        return Scalar(value, python=True)

    return Range(ZERO, indexing.count_steps(b, length, step), item, at)


def items_of(b: Builder, value: Value) -> Items:
    match value:
        case Items():
            return value
        case Pandas():
            return value.items()
        case Opaque() | Text() | Static(str()) | Word() | Character():
            return strings.characters(b, value)
        case Table():
            return Items(ZERO, tables.length(value), partial(tables.item, value))
        case tuple():
            return Items(
                ZERO, Const(len(value)), lambda at: indexing.from_sequence(b, value, Scalar(at))
            )
        case Array() | Masked():
            array = arrays.stored(b, "items", arrays.dense(b, value))
            return Items(
                ZERO, array.shape[0], lambda at: arrays.scalar_or_array(b, arrays.row(array, at))
            )
    raise Unsupported(f"a loop runs over {describe(value)}")


def _enumerate(b: Builder, iterable: Value, start: Value = NUMBER_0) -> Value:
    first = b.size("first", indexing.integer(start, "the start of enumerate()"))
    if isinstance(iterable, tuple):
        return tuple(
            (Scalar(sizes.add(first, Const(at)), True), v) for at, v in enumerate(iterable)
        )
    items = items_of(b, iterable)
    offset = sizes.subtract(first, items.start)

    def item(at: Expr) -> Value:
        return Scalar(sizes.add(at, offset), True), items.item(at)

    return OneShot(items.start, items.stop, item, b.loops)


def _zip(b: Builder, *iterables: Value, strict: Value = NONE) -> Value:
    sequences = [value for value in iterables if isinstance(value, tuple)]
    if len(sequences) == len(iterables) and len(set(map(len, sequences))) <= 1:
        return tuple(zip(*sequences, strict=True))
    columns = [items_of(b, value) for value in iterables]
    lengths = [b.canonical(sizes.subtract(column.stop, column.start)) for column in columns]
    length = reduce(b.same_size if shaping.flag(strict) else sizes.smaller, lengths)
    return OneShot(
        ZERO, length, lambda at: tuple(c.item(sizes.add(c.start, at)) for c in columns), b.loops
    )


def transposed(b: Builder, pool: Pool, rows: Value) -> Value | None:
    """`zip(*rows)`. None if they are few enough to take one by one."""
    is_pooled, rows = isinstance(rows, Pooled), pool.as_rows(rows)
    if not is_list(rows) or (
        b.estimate(tables.length(rows)) <= lists.LONGEST_WRITTEN_OUT and not is_pooled
    ):
        return None
    layout, count = tables.item_layout(rows), tables.length(rows)
    is_even = isinstance(layout, layouts.Rows) and not layout.ragged
    if not (is_even or getattr(layout, "kind", None) is tuple):
        return None
    b.require(sizes.below(ZERO, count), "there are no rows")
    own = lists.copied(b, rows)

    def column(at: Expr) -> Items:
        def item(position: Expr) -> Value:
            row: Any = tables.item(own, position)
            return tables.item(row, at) if is_even else row[sizes.constant(at)]

        return Column(ZERO, count, item)

    if isinstance(layout, layouts.Group):
        return tuple(column(Const(at)) for at in range(len(layout.items)))
    return Items(ZERO, tables.columns_of(own)[0].shape[1], column)


def _reversed(b: Builder, iterable: Value) -> Value:
    if isinstance(iterable, tuple):
        return iterable[::-1]
    items = items_of(b, iterable)
    last = sizes.subtract(items.stop, ONE)
    length = sizes.subtract(items.stop, items.start)
    return OneShot(ZERO, length, lambda at: items.item(sizes.subtract(last, at)), b.loops)


def _sequence(kind: type[tuple[Value, ...]], b: Builder, value: Value) -> Value:
    if kind is ListOf and isinstance(value, Array | Table):
        return lists.shallow_copy(b, value)
    if isinstance(value, Array | Table):
        value = lists.as_captured(b, value)
    if not isinstance(value, tuple):
        raise Unsupported(f"{describe(value)} is made into a tuple")
    return kind(value)


def _copy(b: Builder, name: str, value: Value) -> Value:
    """`copy.copy` or `copy.deepcopy`."""
    if isinstance(value, Array) and not value.list_of:
        return arrays.materialise(b, "copy", value)
    if isinstance(value, ListOf) and value and name == "deepcopy":
        value = lists.copied(b, value)
    if is_list(value):
        leaf = layouts.leaf(tables.item_layout(value))
        if name == "copy" or isinstance(leaf, layouts.Number | layouts.Word):
            return (lists.shallow_copy if name == "copy" else lists.copied)(b, value)
    if isinstance(value, ListOf) and name == "copy":
        return ListOf(value)
    if isinstance(value, Scalar | Static) or (isinstance(value, tuple) and name == "copy"):
        return value
    raise Unsupported(f"copy.{name} of {describe(value)} is not compiled")


def _slice(b: Builder, first: Value, *rest: Value) -> Slice:
    return Slice(first, *rest) if 0 < len(rest) < 3 else Slice(stop=first)


def _isinstance(b: Builder, value: Value, kinds: Value) -> Scalar:
    classes = tuple(map(_class_named, kinds if isinstance(kinds, tuple) else (kinds,)))
    if isinstance(value, Scalar):
        own = [*PYTHON_TYPES.values(), np.dtype(value.dtype).type]
        codes = [Const(code) for code, kind in enumerate(own) if issubclass(kind, classes)]
        return Scalar(sizes.any_of(*(sizes.equal(value.type_code, c) for c in codes)), python=True)
    if isinstance(value, Slice):
        return literal(slice in classes)
    if isinstance(value, Static) and isinstance(value.value, str | None):
        return literal(isinstance(value.value, classes))
    if isinstance(value, Opaque) and value.kind == "str":
        return literal(str in classes)
    if is_list(value) or isinstance(value, ListOf):
        return literal(list in classes)
    is_mapping = isinstance(value, Outer) and value.facts.kind == "mapping"
    if classes == (np.ndarray,) and (is_mapping or isinstance(value, Keyed | Pooled | Record)):
        return literal(False)
    if not isinstance(value, Array | Masked | ZeroDim | tuple):
        raise Unsupported(f"isinstance() is given {describe(value)}")
    return literal((tuple if isinstance(value, tuple) else np.ndarray) in classes)


def _callable(b: Builder, value: Value) -> Scalar:
    if isinstance(value, Closure) or (isinstance(value, Outer) and value.facts.kind == "function"):
        return literal(True)
    if isinstance(value, Library) and ops.find(value.name):
        return literal(True)
    if not isinstance(value, Scalar | Array | Static | tuple):
        raise Unsupported(f"callable() is given {describe(value)}")
    return literal(False)


def _class_named(value: Value) -> type:
    module, _, name = value.name.rpartition(".") if isinstance(value, Library) else ("", "", "")
    found = getattr({"numpy": np, "builtins": builtins, "numbers": numbers}.get(module), name, None)
    if not isinstance(found, type) or found is object:
        raise Unsupported(f"isinstance() asks for {describe(value)}")
    return found


def _scaled(factor: float, b: Builder, value: Value) -> Scalar:
    return Scalar(Op("multiply", (_real(value), Const(factor, FLOAT)), FLOAT), python=True)


def _special(b: Builder, name: str, *args: Value) -> Value:
    """One of SciPy's special functions, which computes single precision in double too."""
    dtypes = [arrays.numeric(b, arg).dtype for arg in args]
    dtype = "float32" if dtypes == ["float32"] else FLOAT
    count = 1 if name == "lgamma" else pkgutil.resolve_name(f"scipy.special.{name}").nin
    if len(args) != count or not {*dtypes} <= {dtype, INT}:
        raise shaping.NotApplicable

    def function(*items: Scalar) -> Scalar:
        given = tuple(map(_real, items))
        if name in ("erf", "erfc"):
            return Scalar(scalars.cast(Op(name, given, FLOAT), dtype))
        # Each library treats infinities in its own way, and the poles of `lgamma` too.
        given = tuple(Op("not_infinite", (each,), FLOAT) for each in given)
        if name == "lgamma":
            return Scalar(scalars.cast(Op(name, (Op("positive", given, FLOAT),), FLOAT), dtype))
        return Scalar(scalars.cast(Op(f"scipy_{name}", given, FLOAT), dtype))

    return arrays.elementwise(b, function, *args)


def _special_on_few(b: Builder, name: str, *args: Value) -> Value:
    shapes = (arg.shape for arg in args if isinstance(arg, Array))
    if any(b.estimate(sizes.product(shape)) > _FEW_ELEMENTS for shape in shapes):
        raise shaping.NotApplicable
    return _special(b, name, *args)


def _divmod(b: Builder, x: Value, y: Value) -> Value:
    return tuple(
        arrays.apply(b, name, x, y, operator=True) for name in ("floor_divide", "remainder")
    )


PRIMITIVES: dict[str, Callable[..., Value]] = {
    "math": _math, "cmath": _complex_function, "special": _special, "to_int": _to_int,
    "callable": _callable, "special_on_few": _special_on_few,
    "copy_of": _copy, "dist": _distance, "isqrt": _isqrt,
    "radians": partial(_scaled, math.pi / 180), "degrees": partial(_scaled, 180 / math.pi),
    "abs": lambda b, x: arrays.apply(b, "absolute", x, operator=True),
    "pow": lambda b, x, y: arrays.apply(b, "power", x, y, operator=True),
    "bool": lambda b, x: Scalar(scalars.truth(number(x).expr), python=True),
    "float": _float, "complex": _complex, "python_round": _round, "divmod": _divmod,
    "extreme": _extreme, "python_sum": _sum, "len": _len, "slice": _slice,
    "isinstance": _isinstance, "range": _range, "enumerate": _enumerate, "zip": _zip,
    "ord": strings.code_of, "chr": strings.with_code, "str_method": strings.method,
    "reversed": _reversed, "tuple": partial(_sequence, tuple), "list": partial(_sequence, ListOf),
}  # fmt: skip
