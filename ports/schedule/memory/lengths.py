"""The lengths of a program's arrays, in terms of its inputs."""

import pkgutil
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from ports import ir, ops
from ports.ir import folds, sizes, walk
from ports.ir.nodes import INT, ONE, ZERO, Const, Expr, Op
from ports.ir.program import Program

Shape = tuple[Expr, ...]

_ARITHMETIC = {
    "add", "subtract", "multiply", "divide", "floor_divide", "quotient", "power", "min", "max",
    "select", "and", "or", "logical_not", *sizes.COMPARISONS,
}  # fmt: skip
_LEFT_OUT = {"cast", "ceil", "checked_int", "ensure", "floor", "in_range", "non_zero", "rint"}
_MOST_PARTS = 40  # a longer expression is the program's own arithmetic, and may grow fast
# Their halves, doubles and neighbours all differ, so a result's length shows which it came from.
_TRIAL_LENGTHS = (11, 17, 29, 41, 47)


class Lengths:
    """Follows the variables that sizes are made of. `loops` are those around the statement."""

    def __init__(self, program: Program) -> None:
        self.loops: list[ir.For] = []
        self._hints, self._assigned = program.hints, walk.assigned(program.body)
        self._values: dict[Expr, Expr] = {}
        for item in program.inputs:
            if isinstance(item.holder, ir.Var):
                self._values[item.holder] = item.holder
            elif item.holder:
                axes = (ir.Size(ir.Whole(item.holder), at) for at in range(len(item.holder.shape)))
                self._values |= {size: size for size in axes}

    def define(self, name: Expr, value: Expr) -> None:
        if name not in self._assigned and (known := self._known(value)) is not None:
            self._values[name] = known

    def enter(self, loop: ir.For) -> None:
        start, stop = (self._known(end) for end in (loop.start, loop.stop))
        if start is not None and stop is not None:
            self._values[loop.var] = loop.var
        self.loops.append(replace(loop, start=start or ZERO, stop=stop or ZERO))

    def at_most(self, length: Expr) -> Expr | None:
        """In any round of the loops."""
        known = self._known(length)
        return known and sizes.bound(known, self.loops, {loop.var for loop in self.loops}, True)

    def _known(self, expr: Expr) -> Expr | None:
        if not isinstance(expr, Op):
            return expr if isinstance(expr, Const) else self._values.get(expr)
        if expr.name in _LEFT_OUT:
            return self._known(expr.args[0])
        name = expr.name.removeprefix("checked_").removeprefix("wrapping_")
        args = tuple(filter(None, map(self._known, expr.args)))
        if len(args) < len(expr.args) or sum(1 for a in args for _ in walk.parts(a)) > _MOST_PARTS:
            return None
        match name, args:
            case "slice_bound", (end, size, _):
                from_end = all(count < 0 for count in sizes.terms(end).values())
                return sizes.add(size, end) if from_end else sizes.smaller(end, size)
            case "subtract", (Op("min", (stop, size)), Op("min", (start, same))) if size == same:
                return sizes.smaller(sizes.subtract(stop, start), size)  # a batch of rows
            case "max", (length, Const(0 | 1)) | (Const(0 | 1), length):
                return length
        return sizes.substitute(Op(name, args, INT), {}) if name in _ARITHMETIC else None

    def shape(self, array: Expr) -> Shape | None:
        """Of a buffer or a view, if each length is known."""
        lengths = _shape(array) or ()
        known = tuple(filter(None, map(self.at_most, lengths)))
        return known if lengths and len(known) == len(lengths) else None

    def define_results(self, call: ir.Call, results: Sequence[ir.Var | ir.Buffer]) -> None:
        """NumPy shows what their lengths are, on small arrays with a length for each of ours."""
        for may_merge in (False, True):  # it raises if two lengths have to be equal
            trial = _Trial(self, self._hints if may_merge else None)
            with suppress(ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
                for buffer, sample in zip(results, trial.results(call), strict=True):
                    for axis, size in enumerate(np.shape(sample)):
                        if isinstance(buffer, ir.Buffer) and (length := trial.length_for(size)):
                            self._values[ir.Size(ir.Whole(buffer), axis)] = length
                            self._values.setdefault(buffer.shape[axis], length)
                return


def _shape(array: Expr) -> Shape | None:
    match array:
        case ir.Whole(ir.Buffer(shape=shape)) | ir.Reshape(_, shape):
            return shape
        case ir.Transpose(inner, axes) if whole := _shape(inner):
            return tuple(whole[axis] for axis in axes)
        case ir.Subscript(inner, picks) if whole := _shape(inner):
            rest, kept = iter(whole), list[Expr]()
            for pick in picks:
                length = ONE if pick == ir.NONE else next(rest)
                if isinstance(pick, ir.Span):
                    kept.append(sizes.subtract(pick.stop or length, pick.start or ZERO))
                kept += [ONE] * (pick == ir.NONE)
            return (*kept, *rest)
    return None


class _Trial:
    """With `hints`, lengths that were equal in the captured call are equal here."""

    def __init__(self, lengths: Lengths, hints: dict[ir.Var, int] | None) -> None:
        self._lengths, self._hints = lengths, hints
        self._chosen: dict[object, tuple[int, Expr]] = {}

    def results(self, call: ir.Call) -> Sequence[Any]:
        function = partial(
            pkgutil.resolve_name(ops.dotted(call.name)), *map(self._sample, call.args)
        )
        with warnings.catch_warnings(action="ignore"):
            found = function(**{item.name: self._sample(item.value) for item in call.keywords})
        return found if isinstance(found, tuple | list) else [found]

    def length_for(self, size: int) -> Expr | None:
        for small, length in self._chosen.values():
            if abs(size - small) <= 1:
                return length
            if size == small // 2 + 1:
                return sizes.floor_divide(length, Const(2))
            if 0 <= 2 * small - size <= 2:
                return sizes.multiply(Const(2), length)
        for (one, first), (other, second) in combinations(self._chosen.values(), 2):
            if size == one * other:
                return sizes.multiply(first, second)
        return Const(size) if size <= 4 else None

    def _small(self, length: Expr) -> int:
        known = self._lengths.at_most(length)
        if known is None:
            raise LookupError("a length depends on the data")
        if (size := sizes.constant(known)) is not None and size <= 4:
            return size
        key = known if self._hints is None else sizes.estimate(length, self._hints)
        if key not in self._chosen:
            self._chosen[key] = _TRIAL_LENGTHS[len(self._chosen)], known
        return self._chosen[key][0]

    def _sample(self, value: Expr) -> Any:
        match value:
            case ir.Object(constant):
                return constant
            case ir.Pack(items):
                return tuple(map(self._sample, items))
            case ir.Call("np", "dtype", (name,)):
                return self._sample(name)
            case (Const() as number) | ir.Box(number) if number.dtype == INT:
                return self._small(number)
            case Const(constant):
                return constant
            case ir.Box():
                return 0.5
        (buffer,) = walk.host_buffers([value])
        shape = [self._small(length) for length in _shape(value) or ()]
        regular = len(shape) > 1 and not folds.is_integer(buffer.dtype)
        return (np.ones(shape) + (np.eye(shape[-2], shape[-1]) if regular else 0)).astype(
            buffer.dtype
        )
