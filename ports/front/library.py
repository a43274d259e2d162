"""Calls that stay with NumPy or SciPy, or go to CuPy. Stand-ins show what they return."""

import inspect
import pkgutil
import warnings
from contextlib import suppress
from typing import Any

import numpy as np

from ports import ir, ops
from ports.front import arrays, scalars, shaping
from ports.front.builder import Builder
from ports.front.values import (
    Array,
    Library,
    ListOf,
    Masked,
    Named,
    Opaque,
    Scalar,
    Static,
    Unsupported,
    Value,
    describe,
    named,
    supported,
    whole,
)
from ports.ops.row import Access, Row

Arguments = tuple[tuple[ir.Expr, ...], tuple[ir.Keyword, ...]]

# A stand-in's longest axis, its largest integer, and whether its arrays hold only ones. The first
# that works is used: a filter may need more samples than it has taps, and no zeros among those.
_TRIALS = ((9, 9, False), (9, 2, False), (300, 300, True))
_LARGEST_STAND_IN = 2**20
_WRITING = ("out", "output", "copy", "overwrite_")
# CuPy wants arrays for these parameters, where SciPy also takes lists.
_DATA = ("input", "weights", "footprint", "structure", "coordinates", "in1", "in2", "x", "b", "a")


class Sparse(Named):
    fields = ("class", "data", "indices", "indptr", "shape")


def call(b: Builder, row: Row, args: list[Value], keywords: dict[str, Value]) -> Value:
    """One of NumPy's or SciPy's functions, as a statement of the host code."""
    name, function = row.name.removeprefix("numpy."), pkgutil.resolve_name(row.name)
    if keywords.get("kind") == Static("mergesort"):  # CuPy knows this sort only by its other name
        keywords = keywords | {"kind": Static("stable")}
    hints = ("workers",) if b.on_cpu else ("workers", "permc_spec", "use_umfpack")  # of speed
    keywords = {key: value for key, value in keywords.items() if key not in hints}
    given = [*zip(_positional_names(function), args, strict=False), *keywords.items()]
    if any(key in _WRITING or key.startswith(_WRITING[-1]) for key, _ in given):
        raise Unsupported(f"{row.name} may write to its arguments here")
    data = [value for key, value in given if key in _DATA and name == row.name]
    values = [
        arrays.dense(b, value) if isinstance(value, tuple) and value in data else _ready(b, value)
        for value in (*args, *keywords.values())
    ]
    results = try_on_stand_ins(b, function, values, list(keywords))
    # With no array to work on, NumPy runs it, since CuPy's linspace differs in the last digit.
    module: ir.Module = "xp" if any(map(holds_array, values)) else "np"
    made = ir.Call(module, name, *arguments(b, values, list(keywords)))
    result = receive(b, name, made, results)
    if row.access is Access.VIEWS and isinstance(result, Array) and results.base is not None:
        _note_view(b, result, values)
    return result


def _positional_names(function: Any) -> list[str]:
    if isinstance(function, np.ufunc):
        return ["x"] * function.nin + ["out"]
    with suppress(ValueError):
        parameters = inspect.signature(function).parameters.values()
        return [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    return []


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
            scalars.require_exact(b, value)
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
        case Sparse((Static(str(kind)), *parts, shape)):
            return ir.Call("xp", kind, (boxed(b, tuple(parts)), boxed(b, shape)))
        case tuple():
            items = tuple(boxed(b, item) for item in value)
            return ir.Pack(items, "list" if isinstance(value, ListOf) else "tuple")
    raise Unsupported(f"{describe(value)} cannot be handed on")


def _stand_in(b: Builder, value: Value, longest: int, integer: int, ones: bool) -> Any:
    match value:
        case Scalar(expr, python):
            given = min(b.estimate(expr), integer) if expr.dtype == ir.INT else 0.5
            sample = np.array(expr.value if isinstance(expr, ir.Const) else given, expr.dtype)
            return sample.item() if python else sample[()]
        case Array(shape, dtype):
            lengths = [min(max(b.estimate(size), 1), longest) for size in shape]
            if np.prod(lengths) > _LARGEST_STAND_IN:
                raise ValueError("its arrays are too large to try")
            if ones:
                return np.ones(lengths, dtype)
            if len(lengths) > 1 and lengths[-1] == lengths[-2]:
                return (np.ones(lengths) + np.eye(lengths[-1])).astype(dtype)
            return (np.arange(np.prod(lengths)).reshape(lengths) % lengths[-1]).astype(dtype)
        case Static(known):
            return known
        case Library():
            return shaping.dtype_of(value)
        case Sparse((Static(str(kind)), Array(dtype=dtype), _, Array(shape=[starts]), _)):
            side = min(b.estimate(starts) - 1, longest)
            return pkgutil.resolve_name(kind)(np.eye(side, dtype=dtype))
        case tuple():
            return tuple(_stand_in(b, item, longest, integer, ones) for item in value)
    raise Unsupported(f"{describe(value)} is passed to NumPy")


def try_on_stand_ins(b: Builder, function: Any, values: list[Value], keywords: list[str]) -> Any:
    failure: Exception | None = None
    for limits in _TRIALS:
        positional = len(values) - len(keywords)
        try:
            samples = [_stand_in(b, value, *limits) for value in values]
            with warnings.catch_warnings(action="ignore"):
                by_name = dict(zip(keywords, samples[positional:], strict=True))
                return function(*samples[:positional], **by_name)
        except (ArithmeticError, IndexError, RuntimeError, TypeError, ValueError) as error:
            failure = failure or error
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
    b.emit(ir.Host, tuple(targets), checked, ops.dotted(name))
    values: list[Value] = []
    for target, sample in zip(targets, samples, strict=True):
        if isinstance(target, ir.Buffer):
            b.read_shape(target)
            values.append(whole(target))
        else:
            values.append(Scalar(target, python=not isinstance(sample, np.generic)))
    kind = named(results._fields) if hasattr(results, "_fields") else tuple
    return kind(values) if several else values[0]
