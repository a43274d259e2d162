"""Lowers a call of a built-in, of a library's function, or of an array's or a list's method."""

import ast
from functools import partial

import numpy as np

from ports import ir
from ports.front import (
    arrays,
    draws,
    effects,
    inlining,
    lists,
    numpy_calls,
    operations,
    python_calls,
    row_masks,
    scalars,
)
from ports.front.context import Context, Keywords
from ports.front.syntax import brief
from ports.front.values import (
    NONE,
    Array,
    Items,
    Library,
    ListOf,
    Masked,
    MaskedRows,
    Opaque,
    Outer,
    Record,
    Scalar,
    Static,
    Unsupported,
    Value,
    describe,
    is_list,
)
from ports.ir import sizes, walk

LARGEST_SMALL_MATRIX = 8  # rows
LONGEST_WINDOW = 512  # elements that one thread sorts sooner than a library call returns
# The prelude's function for each of these, always or where the first argument is as named.
_ALWAYS = {
    "builtins.any": "any_true", "builtins.all": "all_true", "builtins.sorted": "sorted_list",
    "builtins.map": "mapped", "math.prod": "product", "math.gcd": "gcd",
    "math.factorial": "factorial", "math.comb": "combinations", "math.isclose": "is_close",
    "bisect.bisect": "bisect_right", "bisect.bisect_right": "bisect_right",
    "bisect.bisect_left": "bisect_left", "_bisect.bisect_right": "bisect_right",
    "_bisect.bisect_left": "bisect_left", "scipy.special.expit": "expit",
    "scipy.special.ndtr": "ndtr", "scipy.stats.norm.cdf": "normal_cdf",
    "scipy.stats.norm.pdf": "normal_pdf", "cmath.phase": "phase",
}  # fmt: skip
_FOR_ITEMS = {
    "builtins.sum": "total", "builtins.min": "smallest", "builtins.max": "greatest",
    "builtins.list": "as_list",
}  # fmt: skip
_FOR_WINDOWS = {"numpy.median": "median", "numpy.sort": "sorted_array"}
# For a single number, at that place among the arguments, NumPy's own would keep a loop on the host.
_FOR_NUMBERS = {
    "numpy.searchsorted": 1, "numpy.digitize": 0, "numpy.interp": 0, "numpy.polyval": 1,
    "numpy.sinc": 0,
}  # fmt: skip
_FOR_SMALL_MATRICES = {f"numpy.linalg.{name}": name for name in ("det", "inv", "solve")}
_LIST_METHODS = {"count": "count_of", "index": "index_of", "sort": "sort_in_place"}


def call(
    cx: Context, node: ast.expr, function: Library, args: list[Value], keywords: Keywords
) -> Value:
    name, receiver = function.name, function.receiver
    if name == "builtins.print":
        return effects.print_(cx.b, args, keywords)
    if chosen := _on_rows(cx, name, [receiver, *args] if receiver else args, keywords):
        return chosen
    receiver = receiver and operations.present(cx, receiver)
    args = [operations.present(cx, arg) for arg in args]
    if receiver is not None:
        return _call_method(cx, node, receiver, name, args, keywords)
    return _call_library(cx, node, name, args, keywords)


def _on_rows(cx: Context, name: str, args: list[Value], keywords: Keywords) -> Value | None:
    """A call that can leave the rows that a mask chose where they are."""
    b, short = cx.b, name.removeprefix("numpy.")
    ufunc = getattr(np, short, None) if name.startswith("numpy.") else None
    if (
        isinstance(ufunc, np.ufunc)
        and ufunc.__name__ in scalars.UFUNCS
        and len(args) == ufunc.nin
        and not keywords
    ):
        return row_masks.elementwise(b, partial(arrays.apply, b, ufunc.__name__), args)
    match args:
        case [MaskedRows() as rows] if name == "builtins.len":
            return row_masks.count(b, rows)
        case [MaskedRows() as rows, *axis] if short in row_masks.REDUCTIONS:
            plain = len(axis) + len(keywords) <= 1 and keywords.keys() <= {"axis"}
            by_order = bool(axis) and short == "linalg.norm"
            return (
                row_masks.reduced(b, short, rows, *axis, **keywords)
                if plain and not by_order
                else None
            )
    return None


def _call_method(
    cx: Context, node: ast.expr, receiver: Value, name: str, args: list[Value], keywords: Keywords
) -> Value:
    match receiver, name, args:
        case Opaque(), _, _:
            return draws.call(cx.b, receiver, name, args, keywords)
        case Outer() | Record(), "get", [Static(key), *default] if len(default) < 2:
            return operations.entry(cx, receiver, key, next(iter(default), NONE))
        case ListOf(), "copy", []:
            return receiver
        case _, "copy", [] if is_list(receiver):
            return lists.shallow_copy(cx.b, receiver)
        case _ if is_list(receiver) or isinstance(receiver, tuple | Outer | Record):
            if name not in _LIST_METHODS:
                raise Unsupported(f"`{name}` of {describe(receiver)} is not compiled here")
            return inlining.from_prelude(cx, node, _LIST_METHODS[name], [receiver, *args], keywords)
        case Scalar(python=True), "bit_count" | "bit_length", []:
            return inlining.from_prelude(cx, node, name, [receiver], keywords)
    return numpy_calls.method(cx.b, receiver, name, args, keywords)


def _call_library(
    cx: Context, node: ast.expr, name: str, args: list[Value], keywords: Keywords
) -> Value:
    module, _, short = name.rpartition(".")
    if own := _in_prelude(cx, name, args, keywords):
        return inlining.from_prelude(cx, node, own, args, keywords)
    if module in ("numpy.random", "random"):
        return draws.call(cx.b, module, short, args, keywords)
    if name.startswith("numpy."):
        return numpy_calls.call(cx.b, name.removeprefix("numpy."), args, keywords)
    function = python_calls.FUNCTIONS.get(name)
    if function is None or not numpy_calls.accepts(function, cx.b, *args, **keywords):
        raise no_counterpart(node)
    return function(cx.b, *args, **keywords)


def _in_prelude(cx: Context, name: str, args: list[Value], keywords: Keywords) -> str | None:
    if not args:
        return None
    first = args[0]
    if name == "builtins.pow" and len(args) == 3:
        return "modular_power"
    if name in _FOR_NUMBERS:
        is_number = all(isinstance(arg, Scalar) for arg in args[_FOR_NUMBERS[name] :][:1])
        plain = keywords.keys() <= {"side"} and _FOR_NUMBERS[name] < len(args) <= 3
        return name.removeprefix("numpy.") if is_number and plain and cx.b.in_loop else None
    if name in _FOR_SMALL_MATRICES:
        real = all(isinstance(arg, Array) and arg.dtype == ir.FLOAT for arg in args)
        is_matrix = isinstance(first, Array) and first.rank == 2
        small = is_matrix and cx.b.estimate(first.shape[0]) <= LARGEST_SMALL_MATRIX  # type: ignore[union-attr]
        return _FOR_SMALL_MATRICES[name] if real and small and cx.b.in_loop else None
    if name in _FOR_WINDOWS:
        flat = name == "numpy.median" or arrays.dense(cx.b, first).rank == 1
        fits = flat and not (args[1:] or keywords) and _is_window(cx, first)
        return _FOR_WINDOWS[name] if fits else None
    one_by_one = isinstance(first, Items) or is_list(first) or bool(keywords)
    if name == "builtins.list":
        is_line = isinstance(first, Array) and first.rank == 1
        one_by_one = not (isinstance(first, tuple) or is_list(first) or is_line)
    elif name == "builtins.sum":
        one_by_one |= len(args) > 1
    return _FOR_ITEMS.get(name) if one_by_one and name in _FOR_ITEMS else _ALWAYS.get(name)


def _is_window(cx: Context, value: Value) -> bool:
    """Whether these are a few values for one round of a loop, as in a median filter."""
    b = cx.b
    if not b.in_loop or isinstance(value, Masked | Scalar):
        return False
    if not isinstance(value, Array) or value.list_of:
        return True
    size = b.canonical(sizes.product(value.shape))
    counters = {scope.counter for scope in b.scopes}
    slides = bool(walk.variables(arrays.element(value)) & counters)
    unknown = bool(walk.variables(size) - counters - b.program.hints.keys())
    return b.estimate(size) <= LONGEST_WINDOW or (slides and unknown)


def no_counterpart(node: ast.expr) -> Unsupported:
    return Unsupported(f"the call `{brief(node)}` has no counterpart in a kernel")
