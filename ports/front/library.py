"""Calls that stay with NumPy, or go to CuPy. NumPy says what they return, on tiny stand-ins."""

import warnings
from operator import attrgetter
from typing import Any

import numpy as np

from ports import ir
from ports.front import arrays, shaping
from ports.front.builder import Builder
from ports.front.values import (
    Array,
    Library,
    ListOf,
    Masked,
    Opaque,
    Scalar,
    Static,
    Unsupported,
    Value,
    describe,
    supported,
    whole,
)
from ports.ir import folds
from ports.ops.row import Access, Row

Arguments = tuple[tuple[ir.Expr, ...], tuple[ir.Keyword, ...]]

_LONG = 9  # stands for any length above those that are worth keeping exactly


def call(b: Builder, row: Row, args: list[Value], keywords: dict[str, Value]) -> Value:
    """One of NumPy's functions, as a statement of the host code."""
    name = row.name.removeprefix("numpy.")
    if keywords.get("kind") == Static("mergesort"):  # CuPy knows this sort only by its other name
        keywords = keywords | {"kind": Static("stable")}
    if "out" in keywords or "copy" in keywords:
        raise Unsupported(f"np.{name} may write to its arguments here")
    values = [_ready(b, value) for value in (*args, *keywords.values())]
    results = try_on_stand_ins(b, attrgetter(name)(np), values, list(keywords))
    # With no array to work on, NumPy runs it, since CuPy's linspace differs in the last digit.
    module: ir.Module = "xp" if any(map(holds_array, values)) else "np"
    function = ir.Call(module, name, *arguments(b, values, list(keywords)))
    result = receive(b, name, function, results)
    if row.access is Access.VIEWS and isinstance(result, Array) and results.base is not None:
        _note_view(b, result, values)
    return result


def _note_view(b: Builder, result: Array, values: list[Value]) -> None:
    """NumPy may give a view of the one array that it is given, where the port has a copy."""
    match [value for value in values if isinstance(value, Array)]:
        case [Array(base=ir.Buffer() as viewed)] if result.base:
            b.sharing.borrowed(result.base, {viewed}, b.origin, b.loops)


def arguments(b: Builder, values: list[Value], keywords: list[str]) -> Arguments:
    """For a call by the host. The last of `values` go with `keywords`."""
    passed, positional = [boxed(b, value) for value in values], len(values) - len(keywords)
    return tuple(passed[:positional]), tuple(map(ir.Keyword, keywords, passed[positional:]))


def _ready(b: Builder, value: Value) -> Value:
    if isinstance(value, tuple):
        return type(value)(_ready(b, item) for item in value)
    if isinstance(value, Library):
        return Static(np.dtype(shaping.dtype_of(value)))
    return arrays.dense(b, value) if isinstance(value, Masked) else value


def holds_array(value: Value) -> bool:
    if isinstance(value, tuple):
        return any(map(holds_array, value))
    return isinstance(value, Array | Masked)


def boxed(b: Builder, value: Value) -> ir.Expr:
    """A value as an object of the host's, with the type that the original would give it."""
    match value:
        case Scalar(ir.Const() as constant, True, None):
            return constant
        case Scalar(expr, python, varying):
            return ir.Box(expr, python, varying)
        case Array() | Masked():
            return arrays.on_host(b, arrays.dense(b, value))
        case Opaque(var):
            return var
        case Library():
            return boxed(b, _ready(b, value))
        case Static(np.dtype() as dtype):
            return ir.Call("np", "dtype", (ir.Object(str(dtype)),))
        case Static(known):
            return ir.Object(known)
        case tuple():
            items = tuple(boxed(b, item) for item in value)
            return ir.Pack(items, "list" if isinstance(value, ListOf) else "tuple")
    raise Unsupported(f"{describe(value)} cannot be handed on")


def _stand_in(b: Builder, value: Value, integer: int) -> Any:
    match value:
        case Scalar(expr, python):
            given = min(b.estimate(expr), integer) if expr.dtype == ir.INT else 0.5
            number = np.array(expr.value if isinstance(expr, ir.Const) else given, expr.dtype)
            return number.item() if python else number[()]
        case Array(shape, dtype):
            lengths = [min(max(b.estimate(size), 1), _LONG) for size in shape]
            if len(lengths) > 1 and lengths[-1] == lengths[-2] and not folds.is_integer(dtype):
                return (np.ones(lengths) + np.eye(lengths[-1])).astype(dtype)
            return (np.arange(np.prod(lengths)).reshape(lengths) % lengths[-1]).astype(dtype)
        case Static(known):
            return known
        case Library():
            return shaping.dtype_of(value)
        case tuple():
            return tuple(_stand_in(b, item, integer) for item in value)
    raise Unsupported(f"{describe(value)} is passed to NumPy")


def try_on_stand_ins(b: Builder, function: Any, values: list[Value], keywords: list[str]) -> Any:
    failure: Exception | None = None
    for integer in (_LONG, 2):
        samples = [_stand_in(b, value, integer) for value in values]
        positional = len(samples) - len(keywords)
        try:
            with warnings.catch_warnings(action="ignore"):
                named = dict(zip(keywords, samples[positional:], strict=True))
                return function(*samples[:positional], **named)
        except (ArithmeticError, IndexError, TypeError, ValueError) as error:
            failure = error
    raise Unsupported(f"the type that {function.__name__} returns here is unknown ({failure})")


def receive(b: Builder, name: str, call: ir.HostExpr, results: Any) -> Value:
    several = isinstance(results, tuple | list)
    samples = list(results) if several else [results]
    label = name.rpartition(".")[2]
    targets: list[ir.Var | ir.Buffer] = []
    for sample in samples:
        dtype = supported(np.asarray(sample).dtype)
        hints = [size if size == 1 and np.ndim(sample) > 1 else None for size in np.shape(sample)]
        targets.append(
            b.host_buffer(label, dtype, hints, b.depth)
            if hints
            else b.program.variable(label, dtype)
        )
    types = (ir.Object((str(np.asarray(sample).dtype), np.ndim(sample))) for sample in samples)
    checked = ir.Call("runtime", "library_result", (ir.XP, call, *types))
    b.emit(ir.Host, tuple(targets), checked, f"numpy.{name}")
    values: list[Value] = []
    for target, sample in zip(targets, samples, strict=True):
        if isinstance(target, ir.Buffer):
            b.read_shape(target)
            values.append(whole(target))
        else:
            values.append(Scalar(target, python=not isinstance(sample, np.generic)))
    return tuple(values) if several else values[0]
