"""Lowers a call of a built-in, of a library's function, or of a method, as its row says."""

import ast
import re
from contextlib import suppress
from dataclasses import replace
from functools import partial

from ports import ir, ops
from ports.front import (
    arrays,
    draws,
    filters,
    frames,
    grids,
    histogram,
    indexing,
    inlining,
    intrinsics,
    library,
    lists,
    numpy_calls,
    numpy_rules,
    operations,
    python_calls,
    reductions,
    row_masks,
    scalars,
    shaping,
    solutions,
    strings,
)
from ports.front.builder import PROLOGUE
from ports.front.context import Context, Keywords
from ports.front.layouts import Block
from ports.front.syntax import brief
from ports.front.values import (
    NONE,
    Array,
    Element,
    Items,
    Library,
    LibraryObject,
    ListOf,
    Masked,
    MaskedRows,
    NoCounterpart,
    Opaque,
    Outer,
    Range,
    Record,
    Scalar,
    Static,
    Table,
    Text,
    Unsupported,
    Value,
    ZeroDim,
    describe,
    is_list,
    literal,
    number,
)
from ports.ir import folds, sizes, walk
from ports.ops import distributions, search
from ports.ops.row import LIBRARY, Access, Inline, LibraryCall, Lowering, Primitive, Row, When

LARGEST_SMALL_MATRIX = 12  # rows
LONGEST_LABELS = 2**17  # should they all differ, a thread sorts ten times slower than NumPy
LONGEST_SLIDING = 4096  # elements of a window, of which there are many for threads to share
LONGEST_INSERTED = 64  # keys; NumPy sorts more as quickly, and knows its own order of ties
USUAL_NEIGHBOURS = 8
# Beside the ufuncs. These compute as they do without an `out`, even one that is an operand too.
_WITH_PLAIN_OUT = ("clip", "round", "around", "matmul", "outer", "cumsum", "cumprod")
_IN_NUMPY_RANDOM = re.compile(r"numpy\.random\.(_generator|_pcg64|bit_generator|mtrand)\.(?=\w+$)")
PRIMITIVES = (
    filters.PRIMITIVES | grids.PRIMITIVES | histogram.PRIMITIVES | numpy_calls.PRIMITIVES
    | python_calls.PRIMITIVES | reductions.PRIMITIVES | shaping.PRIMITIVES
)  # fmt: skip


def call(
    cx: Context, node: ast.expr, function: Library, args: list[Value], keywords: Keywords
) -> Value:
    name, receiver = function.name, function.receiver
    if name in intrinsics.INTRINSICS:
        return intrinsics.INTRINSICS[name](cx.b, *args, **keywords)
    row = ops.array_method(name) if receiver else ops.find(name)
    if row and (chosen := _on_rows(cx, row, [receiver, *args] if receiver else args, keywords)):
        return chosen
    receiver = receiver and operations.present(cx, receiver)
    asks_type = name in ("builtins.isinstance", "numpy.isscalar") and isinstance(args[0], ZeroDim)
    if name != "builtins.slice" and not asks_type:
        is_plain = row is not None and all(isinstance(one, Inline) for one in row.lowerings)
        is_plain |= name.endswith((".default_rng", ".PCG64"))
        args = [
            arg if is_plain and isinstance(arg, LibraryObject) else operations.present(cx, arg)
            for arg in args
        ]
    if receiver is not None:
        return _call_method(cx, node, receiver, name, args, keywords)
    module, _, last_name = _IN_NUMPY_RANDOM.sub("numpy.random.", name).rpartition(".")
    if module in ("numpy.random", "random"):
        return draws.call(cx, node, module, last_name, args, keywords)
    if last_name == "rvs" and (family := distributions.DRAWN.get(module)):
        if keywords.get("random_state", NONE) == NONE:
            shared = ir.Call("runtime", "require_shared_generator", (ir.Object(family.__name__),))
            cx.b.emit(ir.Host, (), shared, depth=PROLOGUE)
        if family is distributions.multivariate_normal:
            return inlining.call_op(cx, node, distributions.normal_vectors, args, keywords)
        given = [frames.op_value(family, cx.b.origin), *args]
        return inlining.call_op(cx, node, distributions.unfrozen_rvs, given, keywords)
    if row and row.name.startswith("numpy.ufunc."):
        args = [Library(module), *args]
    if row and row.lowerings:
        return _lower(cx, node, row, args, keywords)
    if name.startswith("numpy."):
        short = name.replace("numpy.", "np.", 1)
        raise NoCounterpart(f"{short} is not among the NumPy functions that the compiler knows")
    raise no_counterpart(node)


def _on_rows(cx: Context, row: Row, args: list[Value], keywords: Keywords) -> Value | None:
    """A call that leaves the rows that a mask chose where they are, or joins ragged ones."""
    b, ufunc = cx.b, numpy_calls.ufunc_of(row.name)
    if ufunc and len(args) == ufunc.nin and not keywords:
        return row_masks.elementwise(b, partial(arrays.apply, b, ufunc.__name__), args)
    match args:
        case [Table(Block(ragged=True, text=False), (lengths, padded))] if (
            row.name == "numpy.concatenate" and not keywords
        ):
            b.require(sizes.below(ir.ZERO, lengths.shape[0]), "an empty list is concatenated")
            used = Array(
                padded.shape[:2], ir.BOOL, lambda at: sizes.below(at[1], lengths.at(at[:1]))
            )
            return arrays.rows_where(b, padded, used, "joined")
        case [MaskedRows() as rows] if row.name == "builtins.len":
            return row_masks.count(b, rows)
        case [MaskedRows() as rows, *axis] if name := row_masks.reduction_of(row):
            plain = len(axis) + len(keywords) <= 1 and keywords.keys() <= {"axis"}
            by_order = bool(axis) and name == "norm"
            if plain and not by_order:
                return row_masks.reduced(b, name, rows, *axis, **keywords)
    return None


def _call_method(
    cx: Context, node: ast.expr, receiver: Value, name: str, args: list[Value], keywords: Keywords
) -> Value:
    match receiver, name, args:
        case _ if strings.is_string(receiver) or isinstance(receiver, Text | Static):
            if (row := ops.find(f"builtins.str.{name}")) is None:
                raise Unsupported(f"`{name}` of {describe(receiver)} is not compiled here")
        case Opaque(), _, _:
            return draws.call(cx, node, receiver, name, args, keywords)
        case Outer() | Record(), "get", [key, *default] if len(default) < 2:
            return operations.entry(cx, receiver, key, next(iter(default), NONE))
        case Element(), "get", [Static(str(word)), Scalar() as otherwise]:
            heap = cx.variables.inputs.heap
            own = number(heap.read(receiver, word, may_be_missing=True))
            return scalars.choose(cx.b, heap.is_present(receiver, word), own, otherwise)
        case ListOf(), "copy", []:
            return ListOf(receiver)
        case _, "copy", [] if is_list(receiver):
            return lists.shallow_copy(cx.b, receiver)
        case _ if is_list(receiver) or isinstance(receiver, tuple | Outer | Record):
            if (row := ops.find(f"builtins.list.{name}")) is None:
                raise Unsupported(f"`{name}` of {describe(receiver)} is not compiled here")
        case Scalar(python=True), _, _ if row := (
            ops.find(f"builtins.int.{name}") or ops.find(f"builtins.float.{name}")
        ):
            pass
        case _:
            receiver, row = arrays.numeric(cx.b, receiver), ops.array_method(name)
    if row is None or not row.lowerings:
        raise Unsupported(f"the array method `{name}` is not compiled")
    return _lower(cx, node, row, [receiver, *args], keywords)


def _lower(cx: Context, node: ast.expr, row: Row, args: list[Value], keywords: Keywords) -> Value:
    if row.name == "numpy.argsort" and not keywords and (few := _first_few(cx, node, *args)):
        return few
    if row.name == "numpy.ravel" and not cx.variables.in_op and shaping.has_gaps(args[0]):
        args = [replace(args[0], maybe_view=True), *args[1:]]  # type: ignore[type-var]
    if isinstance(out := keywords.get("out"), Array) and row.last_name in _WITH_PLAIN_OUT:
        others = {name: value for name, value in keywords.items() if name != "out"}
        result = arrays.dense(cx.b, _lower(cx, node, row, args, others))
        if (result.dtype, result.rank) != (out.dtype, out.rank) or out.list_of:
            raise Unsupported("`out` is not an array of the result's own type")
        cx.b.require(sizes.all_of(*map(sizes.equal, result.shape, out.shape)), "`out` does not fit")
        indexing.write(cx.b, out, Static(...), result)
        return out
    for lowering in row.lowerings:
        if row.name.startswith(("numpy.", "scipy.")) and not isinstance(lowering, Inline):
            args = [
                arrays.numeric(cx.b, arg) if isinstance(arg, Table | Range) else arg for arg in args
            ]
            if row.access is Access.VIEWS and lowering != Primitive("asarray"):
                args = [shaping.asarray(cx.b, a) if is_list(a) else a for a in args[:1]] + args[1:]
        with suppress(shaping.NotApplicable):
            lower = partial(lower_with, lowering, cx, node, row, args, keywords)
            return numpy_rules.library_call(cx.b, row, [*args, *keywords.values()], lower)
    raise Unsupported(f"the call `{brief(node)}` is not compiled with these arguments")


def _first_few(cx: Context, node: ast.expr, keys: Value, *axis: Value) -> Value | None:
    """For `argsort(keys)[:k]`, as in a search for neighbours. Few keys would often tie."""
    b = cx.b
    if axis or not (isinstance(keys, Array) and keys.rank == 1 and folds.is_real(keys.dtype)):
        return None
    is_long = (
        b.program.was_captured(keys.shape[0]) and b.estimate(keys.shape[0]) > arrays.LONGEST_WINDOW
    )
    end, is_last = (is_long and solutions.few_of(cx.frame.source, node)) or (None, False)
    wanted = cx.run_in(cx.frame, ([], end)) if end else None
    if not (isinstance(wanted, Scalar) and wanted.dtype == ir.INT and b.is_affine(wanted.expr)):
        return None
    for count in walk.variables(wanted.expr):
        b.program.hints.setdefault(count, USUAL_NEIGHBOURS)
    is_few = 0 < b.estimate(wanted.expr) <= arrays.LONGEST_WINDOW
    given: list[Value] = [keys, wanted, literal(is_last)]
    return inlining.call_op(cx, node, search.few_in_order, given, {}) if is_few else None


def lower_with(
    lowering: Lowering, cx: Context, node: ast.expr, row: Row, args: list[Value], keywords: Keywords
) -> Value:
    match lowering:
        case Primitive(name, constants):
            if numpy_calls.accepts(PRIMITIVES[name], cx.b, *constants, *args, **keywords):
                return PRIMITIVES[name](cx.b, *constants, *args, **keywords)
        case Inline(function, when, given):
            fits = numpy_calls.accepts(function, *given, *args, **keywords)
            operands = args[row.operand :]
            if fits and (when is When.ALWAYS or _holds(cx, node, when, operands, keywords)):
                passed_on = Unsupported if LIBRARY in row.lowerings else shaping.NotApplicable
                checkpoint = cx.checkpoint()
                with suppress(passed_on):
                    return _inlined(cx, node, lowering, args, keywords)
                checkpoint.restore()
        case LibraryCall():
            return library.call(cx.b, row, [_with_parts(cx, arg) for arg in args], keywords)
    raise shaping.NotApplicable


def _with_parts(cx: Context, value: Value) -> Value:
    """A compressed sparse matrix is put together again from its arrays, wherever those are."""
    if not (isinstance(value, Outer) and "indptr" in value.facts.items):
        return value
    parts = (cx.variables.inputs.member(value, name) for name in library.Sparse.fields[1:])
    return library.Sparse((Static(ops.public_name(value.facts.type_name)), *parts))


def _inlined(
    cx: Context, node: ast.expr, plain: Inline, args: list[Value], keywords: Keywords
) -> Value:
    given = [frames.op_value(each, cx.b.origin) for each in plain.given]
    return inlining.call_op(cx, node, plain.function, [*given, *args], keywords)


def adopted(cx: Context, node: ast.expr, value: Value) -> Value:
    """A library's object that the region is given, as the record that its row makes of it."""
    row = ops.find(value.facts.type_name) if isinstance(value, Outer) else None
    return _inlined(cx, node, row.adopt, [value], {}) if row and row.adopt else value


def _holds(cx: Context, node: ast.expr, when: When, args: list[Value], keywords: Keywords) -> bool:
    """`args` begin with the row's operand."""
    match when, args:
        case When.NUMBER, [Scalar(), *_]:
            return cx.b.in_loop
        case When.SMALL_MATRIX, [Array() | tuple(), *_] if cx.b.in_loop:
            first, *others = (arrays.dense(cx.b, arg) for arg in args)
            real = {each.dtype for each in (first, *others)} <= {ir.FLOAT, ir.INT}
            return (
                real and first.rank == 2 and cx.b.estimate(first.shape[0]) <= LARGEST_SMALL_MATRIX
            )
        case When.FEW_COLUMNS, [Array((height, width), ir.FLOAT) as first, *_]:
            is_narrow = cx.b.estimate(width) <= min(cx.b.estimate(height), LARGEST_SMALL_MATRIX)
            # The library's answer for an array from before the loop may be needed only once.
            is_older = first.whole and first.base is not None and not cx.b.is_fresh(first.base)
            return is_narrow and not is_older and _is_window(cx, first)
        case When.IN_LOOP, _:
            return cx.b.in_loop
        case When.ARRAY, [Array(), *_]:
            return True
        case When.WINDOW, [first, *_]:
            return _is_window(cx, first)
        case When.ONE_PASS, [first, *_]:
            return (cx.b.on_cpu and cx.b.in_loop) or _is_window(cx, first)
        case When.FEW_KINDS, [Array() | Masked() as first, *_] if cx.b.on_cpu and cx.b.in_loop:
            shape = (first.mask if isinstance(first, Masked) else first).shape
            is_long = cx.b.program.was_captured(*shape) and (
                cx.b.estimate(sizes.product(shape)) > LONGEST_LABELS
            )
            may_repeat = cx.b.loops > 1 or not folds.is_float(first.dtype)
            return (may_repeat and not is_long) or _is_window(cx, first)
        case When.FEW_KINDS, [first, *_]:
            return _is_window(cx, first)
        case When.FLAT_WINDOW, [first, *_] if _is_window(cx, first, arrays.LONGEST_WINDOW):
            # A tie makes the port fall back, and a population that is sorted once a round has many.
            shape = arrays.dense(cx.b, first).shape
            is_rare = cx.b.loops > 1 or cx.b.estimate(shape[0]) <= LARGEST_SMALL_MATRIX
            if cx.b.on_cpu and cx.b.program.was_captured(shape[0]):
                is_rare &= cx.b.estimate(shape[0]) <= LONGEST_INSERTED
            return len(shape) == 1 and (is_rare or "kind" in keywords)
        case When.LAST_POINT, _:
            return cx.b.in_loop and solutions.only_last_is_read(cx.frame.source, node)
        case When.ITEMS, [first, *_]:
            return isinstance(first, Items) or is_list(first) or bool(keywords)
        case When.ITERATOR, [first, *_]:
            is_vector = isinstance(first, Array) and first.rank == 1
            return not (isinstance(first, tuple) or is_list(first) or is_vector)
    return False


def _is_window(cx: Context, value: Value, longest_sliding: int = LONGEST_SLIDING) -> bool:
    """Whether these are a few values for one round of a loop, as in an image filter."""
    b = cx.b
    if isinstance(value, Masked):
        value = value.mask
    if not b.in_loop or isinstance(value, Scalar):
        return False
    if not isinstance(value, Array) or value.list_of:
        return True
    size = b.canonical(sizes.product(value.shape))
    counters = {scope.counter for scope in b.scopes}
    place = walk.variables(value.at((ir.ZERO,) * value.rank))
    slides = bool(place & counters) or (b.loops > 1 and not all(map(b.from_caller, place)))
    unknown = bool(walk.variables(size) - counters - b.program.hints.keys())
    is_line = any(size == b.canonical(n) for each in arrays.sources(value) for n in each.shape)
    longest = longest_sliding if slides and not is_line else arrays.LONGEST_WINDOW
    return b.estimate(size) <= longest or (slides and unknown)


def no_counterpart(node: ast.expr) -> Unsupported:
    return NoCounterpart(f"the call `{brief(node)}` has no counterpart in a kernel")
