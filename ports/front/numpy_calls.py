"""Which lowering a NumPy function, ufunc or array method gets."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ports import ir
from ports.front import (
    arrays,
    filters,
    grids,
    indexing,
    library,
    reductions,
    scalars,
    shaping,
)
from ports.front.builder import Builder
from ports.front.histogram import histogram
from ports.front.values import (
    NONE,
    Array,
    Library,
    Masked,
    Numeric,
    Scalar,
    Static,
    Table,
    Unsupported,
    Value,
    literal,
)

_FUNCTIONS = (
    shaping.FUNCTIONS
    | filters.FUNCTIONS
    | grids.FUNCTIONS
    | reductions.FUNCTIONS
    | {"histogram": histogram}
)
_METHODS = frozenset({
    "sum", "prod", "min", "max", "any", "all", "mean", "var", "std", "argmin", "argmax", "dot",
    "copy", "reshape", "ravel", "transpose", "repeat", "clip", "round", "conj", "conjugate",
    "cumsum", "cumprod", "trace", "nonzero", "argsort", "searchsorted", "swapaxes",
})  # fmt: skip


def accepts(function: Callable[..., Any], *args: Any, **keywords: Any) -> bool:
    try:
        inspect.signature(function).bind(*args, **keywords)
    except TypeError:
        return False
    return True


def call(b: Builder, name: str, args: list[Value], keywords: dict[str, Value]) -> Value:
    """`numpy.<name>(...)`."""
    args = [arrays.numeric(b, arg) if isinstance(arg, Table) else arg for arg in args]
    owner, _, method = name.partition(".")
    target = getattr(np, owner, None)
    function = _FUNCTIONS.get(name)
    if isinstance(target, np.ufunc) and target.__name__ in scalars.UFUNCS:
        forms: dict[str, Callable[..., Value]] = {
            "": _ufunc,
            "outer": _outer,
            "at": _at,
        }
        function = partial(forms[method], target) if method in forms else None
    elif isinstance(target, type) and issubclass(target, np.number | np.bool_) and not method:
        function = partial(_construct, shaping.dtype_of(Library(f"numpy.{name}")))
    elif name in ("finfo", "iinfo") and len(args) == 1:
        return Static(target(shaping.dtype_of(args[0])))  # type: ignore[misc]
    if function is not None and accepts(function, b, *args, **keywords):
        try:
            return function(b, *args, **keywords)
        except shaping.LeaveToLibrary:
            pass
    return library.call(b, name, args, keywords)


def _construct(dtype: str, b: Builder, value: Value) -> Numeric:
    if isinstance(value, Scalar) and value.python:
        return Scalar(scalars.convert(value, dtype))
    return arrays.astype(b, value, dtype)


def _ufunc(
    ufunc: np.ufunc, b: Builder, *args: Value, out: Value = NONE, where: Value = NONE
) -> Value:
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


def _outer(ufunc: np.ufunc, b: Builder, first: Value, second: Value) -> Value:
    return reductions.outer(b, ufunc.__name__, first, second)


def _at(ufunc: np.ufunc, b: Builder, array: Value, key: Value, values: Value) -> Value:
    keys = key if isinstance(key, tuple) else (key,)
    if not isinstance(array, Array) or not any(isinstance(k, Array | Masked) for k in keys):
        raise shaping.LeaveToLibrary
    if not isinstance(values, Scalar) and not np.can_cast(
        arrays.numeric(b, values).dtype, array.dtype
    ):
        raise Unsupported(f"np.{ufunc.__name__}.at is given values of a wider type than its array")
    indexing.scatter(b, array, key, values, ufunc.__name__)
    return NONE


def method(
    b: Builder,
    receiver: Value,
    name: str,
    args: list[Value],
    keywords: dict[str, Value],
) -> Value:
    value = arrays.numeric(b, receiver)
    if name == "astype" and "copy" in keywords and len(args) == 1 and isinstance(value, Array):
        return call(
            b,
            "array" if shaping.flag(keywords["copy"]) else "asarray",
            [value, *args],
            {},
        )
    match name, [*args, *keywords.values()]:
        case "astype", [dtype]:
            return arrays.astype(b, value, shaping.dtype_of(dtype))
        case "flatten", []:
            return arrays.astype(b, shaping.ravel(b, value), value.dtype)
        case "fill", [Scalar() as filler] if isinstance(value, Array):
            arrays.assign(b, value, filler)
            return NONE
        case "copy", [] if isinstance(value, Scalar):
            return value
        case "item", [] if isinstance(value, Scalar):
            kind = literal(np.zeros((), value.dtype).item()).dtype
            return Scalar(scalars.convert(value, kind), python=True)
        case "conjugate", [] if isinstance(value, Scalar):
            return Scalar(scalars.ufunc(b, name, value).expr, value.python)
    if name not in _METHODS:
        raise Unsupported(f"the array method `{name}` is not compiled")
    return call(b, name, [value, *args], keywords)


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
