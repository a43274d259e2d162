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
from ports.ops.cupy_names import cupy_name, cupy_parameters

Arguments = tuple[tuple[ir.Expr, ...], tuple[ir.Keyword, ...]]

_LONG = 9  # stands for any length above those that are worth keeping exactly

# Functions of their arguments alone, which CuPy computes as NumPy does.
_SAME_ON_GPU = frozenset(
    """
    allclose angle append argwhere average bincount blackman column_stack concatenate convolve
    corrcoef correlate cov cross cumprod cumsum diag diff digitize dstack einsum eye flatnonzero
    geomspace gradient hamming hanning histogram histogram2d hstack inner interp isclose isin kron
    linspace logspace arange median meshgrid nan_to_num nanmax nanmean nanmin nanstd nansum nonzero
    pad percentile ptp quantile repeat roll round searchsorted sinc sort tensordot tile trace
    trapezoid tril triu unique vdot vstack where fft.fft fft.ifft fft.rfft fft.irfft fft.fft2
    fft.ifft2 fft.rfft2 fft.irfft2 fft.fftn fft.ifftn fft.rfftn fft.irfftn fft.fftfreq fft.rfftfreq
    fft.fftshift fft.ifftshift linalg.cholesky linalg.det linalg.eigvalsh linalg.inv linalg.norm
    linalg.pinv linalg.solve linalg.eigh linalg.qr linalg.svd
    """.split()  # noqa: SIM905
)
_CPU_ONLY = {
    "argsort": "orders equal keys differently on a GPU; ask for kind='stable'",
    "argpartition": "leaves the elements in another order on a GPU",
    "partition": "leaves the elements in another order on a GPU",
    "take_along_axis": "does not check its indices on a GPU",
    "polyval": "has another signature in CuPy",
}


def call(b: Builder, name: str, args: list[Value], keywords: dict[str, Value]) -> Value:
    """`numpy.<name>(...)` as a statement of the host code."""
    if name == "argsort" and keywords.get("kind") in (Static("stable"), Static("mergesort")):
        keywords = keywords | {"kind": Static("stable")}
    else:
        _refuse_unknown(b, name)
    if "out" in keywords or "copy" in keywords:
        raise Unsupported(f"np.{name} may write to its arguments here")
    values = [_ready(b, value) for value in (*args, *keywords.values())]
    results = try_on_stand_ins(b, attrgetter(name)(np), values, list(keywords))
    # With no array to work on, NumPy runs it, since CuPy's linspace differs in the last digit.
    on_device = b.on_gpu and any(map(holds_array, values))
    if on_device:
        _refuse_other_signature(name, len(args), list(keywords))
    function = ir.Call("xp" if on_device else "np", name, *arguments(b, values, list(keywords)))
    return receive(b, name, function, results)


def arguments(b: Builder, values: list[Value], keywords: list[str]) -> Arguments:
    """For a call by the host. The last of `values` go with `keywords`."""
    passed, positional = [boxed(b, value) for value in values], len(values) - len(keywords)
    return tuple(passed[:positional]), tuple(map(ir.Keyword, keywords, passed[positional:]))


def _refuse_unknown(b: Builder, name: str) -> None:
    if name in _CPU_ONLY and b.on_gpu:
        raise Unsupported(f"np.{name} {_CPU_ONLY[name]}")
    if name not in _SAME_ON_GPU and name not in _CPU_ONLY:
        raise Unsupported(f"np.{name} is not among the NumPy functions that the compiler knows")


def _refuse_other_signature(name: str, positional: int, keywords: list[str]) -> None:
    accepted = cupy_parameters(f"numpy.{name}")
    if cupy_name(f"numpy.{name}") is None:
        raise Unsupported(f"CuPy has no {name}")
    if accepted is not None:
        too_many = positional > len(accepted.positional) and "*" not in accepted.positional
        unknown = set(keywords) - accepted.keywords and "**" not in accepted.keywords
        if too_many or unknown:
            raise Unsupported(f"CuPy's {name} does not take these arguments")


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


def boxed(b: Builder, value: Value, handing_back: bool = False) -> ir.Expr:
    """A value as an object of the host's, with the type that the original would give it."""
    match value:
        case Scalar(ir.Const() as constant, True, None):
            return constant
        case Scalar(expr, python, varying):
            return ir.Box(expr, python, varying)
        case Array(list_of=str(kind)) if handing_back:
            own_types = ir.Keyword("python", ir.Const(kind == "python", ir.BOOL))
            return ir.Call("runtime", "as_list", (arrays.on_host(b, value),), (own_types,))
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
            items = tuple(boxed(b, item, handing_back) for item in value)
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
