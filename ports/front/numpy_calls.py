"""The primitives for NumPy's ufuncs and scalar types, and an array's attributes."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from ports import ir, ops
from ports.front import arrays, indexing, reductions, scalars, shaping
from ports.front.builder import Builder
from ports.front.values import (
    NONE,
    NUMBER_0,
    Array,
    Library,
    Masked,
    Numeric,
    Scalar,
    Static,
    Unsupported,
    Value,
    literal,
    number,
)
from ports.ir import folds, sizes

_FOLDS = {
    "add": "sum", "multiply": "prod", "minimum": "min", "maximum": "max", "logical_and": "all",
    "logical_or": "any",
}  # fmt: skip


def accepts(function: Callable[..., Any], *args: Any, **keywords: Any) -> bool:
    try:
        inspect.signature(function).bind(*args, **keywords)
    except TypeError:
        return False
    return True


def _convert(b: Builder, name: str, value: Value) -> Numeric:
    dtype = shaping.dtype_of(Library(f"numpy.{name}"))
    if isinstance(value, Scalar) and value.python:
        return Scalar(scalars.convert(value, dtype))
    if isinstance(value, Array) and value.dtype == dtype and not value.list_of:
        return value  # itself, not a copy
    return arrays.astype(b, value, dtype)


def ufunc_of(name: str) -> np.ufunc | None:
    """The ufunc with this dotted name, if kernels compute it."""
    row = ops.find(name)
    primitive = row and row.primitive
    return getattr(np, primitive.constants[0]) if primitive and primitive.name == "ufunc" else None


def _ufunc(b: Builder, name: str, /, *args: Value, out: Value = NONE, where: Value = NONE) -> Value:
    ufunc = getattr(np, name)
    if len(args) not in (ufunc.nin, ufunc.nin + 1):
        raise Unsupported(f"np.{ufunc.__name__} is given {len(args)} arguments")
    out = args[ufunc.nin] if len(args) > ufunc.nin else out
    result = arrays.apply(b, ufunc.__name__, *args[: ufunc.nin])
    if out == where == NONE:
        return result
    if not isinstance(out, Array):
        raise Unsupported("`out` is not an array")
    arrays.refuse_narrowing(result.dtype, out.dtype)
    mask = None if where == NONE else arrays.broadcast_to(b, arrays.dense(b, where), out.shape)
    if mask and (mask.dtype != "bool" or mask.shape != out.shape):
        raise Unsupported("`where` is not a mask that plainly fits `out`")
    arrays.assign(b, out, result, mask)
    return out


def _owner(ufunc: Library) -> str:
    """The name of the ufunc whose method is called."""
    if (found := ufunc_of(ufunc.name)) is None:
        raise shaping.NotApplicable
    return found.__name__


def _outer(b: Builder, ufunc: Library, first: Value, second: Value) -> Value:
    return reductions.outer(b, _owner(ufunc), first, second)


def _reduce(b: Builder, ufunc: Library, array: Value, axis: Value = NUMBER_0) -> Value:
    if (name := _FOLDS.get(_owner(ufunc))) is None:
        raise shaping.NotApplicable
    return reductions.fold(b, name, array, axis)


def _at(b: Builder, ufunc: Library, array: Value, key: Value, values: Value) -> Value:
    name, keys = _owner(ufunc), key if isinstance(key, tuple) else (key,)
    if not isinstance(array, Array) or not any(isinstance(k, Array | Masked) for k in keys):
        raise shaping.NotApplicable
    if not isinstance(values, Scalar) and not np.can_cast(
        arrays.numeric(b, values).dtype, array.dtype
    ):
        raise Unsupported(f"np.{name}.at is given values of a wider type than its array")
    indexing.scatter(b, array, key, values, name)
    return NONE


def _item(b: Builder, value: Value, *place: Value) -> Scalar:
    if isinstance(value, Array | Masked):
        array = arrays.dense(b, value)
        key = place[0] if len(place) == 1 and type(place[0]) is tuple else place
        if not place:
            b.require(sizes.equal(sizes.product(array.shape), ir.ONE), "`item` has several")
        if len(key) != array.rank and len(key) < 2:
            array, key = shaping.ravel(b, array), key or (NUMBER_0,)
        value = indexing.read(b, array, key)
    elif place:
        raise shaping.NotApplicable
    kind = literal(np.zeros((), number(value).dtype).item()).dtype
    return Scalar(scalars.convert(number(value), kind), python=True)


def _conjugate(b: Builder, value: Numeric) -> Numeric:
    """The method, which Python's numbers have too. A real array gives itself, not a copy."""
    if isinstance(value, Scalar) and value.python:
        return Scalar(
            scalars.ufunc(b, "conjugate", scalars.operate(b, "positive", value)).expr, True
        )
    return arrays.apply(b, "conjugate", value) if folds.is_complex(value.dtype) else value


def _limits(b: Builder, name: str, dtype: Value) -> Static:
    return Static(getattr(np, name)(shaping.dtype_of(dtype)))


def limit_of(limits: np.finfo | np.iinfo, name: str) -> Scalar:
    found = getattr(limits, name, None)
    if isinstance(found, np.floating):
        return Scalar(ir.Const(found.item(), str(found.dtype)))
    if not isinstance(found, int):
        raise Unsupported(f"`{name}` of a dtype's limits is not compiled")
    return literal(found)


def attribute(b: Builder, value: Numeric, name: str) -> Value:
    match name:
        case "real" | "imag":
            return shaping.part(b, name, value)
        case "dtype":
            return Static(np.dtype(value.dtype))
        case "itemsize":
            return literal(np.dtype(value.dtype).itemsize)
        case "size":
            return reductions.count(b, value, NONE)
        case "shape":
            return tuple(Scalar(size, python=True) for size in arrays.dense(b, value).shape)
        case "ndim":
            return literal(arrays.dense(b, value).rank)
        case "flat" if isinstance(value, Array):
            return shaping.ravel(b, value)
        case "T":
            return shaping.transpose(b, value)
    return Library(name, receiver=value)


PRIMITIVES: dict[str, Callable[..., Value]] = {
    "ufunc": _ufunc, "ufunc_outer": _outer, "ufunc_at": _at, "convert": _convert, "item": _item,
    "ufunc_reduce": _reduce, "conjugate": _conjugate, "limits": _limits,
    "dtype": lambda b, dtype: Static(np.dtype(shaping.dtype_of(dtype))),
}  # fmt: skip
