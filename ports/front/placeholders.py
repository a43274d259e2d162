"""A variable that starts as None, a number or `[]`, and is given arrays on some paths of a loop.

    total = 0                                total, is_set = np.full(shape, 0), False
    for x in rows:              becomes      for x in rows:
        if x[0] > 0:                             if x[0] > 0:
            total += x                               total += x; is_set = True

Any other use of it needs `is_set`, unless it started as None. The first attempt shows the shape.
"""

import ast
from collections.abc import Callable
from dataclasses import dataclass, replace

from ports import ir
from ports.front import arrays, syntax
from ports.front.assumptions import JoinTypes
from ports.front.context import Context
from ports.front.values import NONE, Array, ListOf, Maybe, Outer, Pooled, Scalar, Unsure
from ports.front.variable_types import Key, Unsettled
from ports.front.variables import Placeholder
from ports.ir import folds, sizes, walk
from ports.ir.program import Input
from ports.source.regions import jumps_out


@dataclass(frozen=True)
class FirstArray:
    key: Key
    array: Array
    inputs: list[Input]  # from which its shape is known


def found(
    cx: Context, node: ast.stmt, error: Exception, around: list[JoinTypes]
) -> FirstArray | None:
    """Where the first round of a loop is sure to set it, peeling that round off is simpler."""
    if not (isinstance(error, Unsettled) and isinstance(error.value, Array)) or error.value.list_of:
        return None
    variables, key, b = cx.variables, replace(error.key, part=()), cx.b
    if not (opened := variables.joins[len(around) :]):
        return None
    own, *inner = opened
    # No array can stand in for a number that is read, as a bias is before its first update.
    is_direct = not inner or key in variables.assumptions.read_first
    is_sure = isinstance(node, syntax.Loop) and is_direct and not jumps_out(*node.body)
    is_sure &= variables.assumptions.peeled.get(own.place) != 0
    is_outermost = key in own.types and not any(key in join.types for join in around)
    if is_sure or not is_outermost or key in variables.placeholders:
        return None
    shape = tuple(map(_unchecked, error.value.shape))
    if not all(map(b.is_affine, shape)):
        return None
    used = walk.variables(*shape)
    given = [each for each in b.program.inputs if used & {*_sizes_of(each.holder)}]
    # Of any other size that was read on the way, such as a field's, the captured one has to do.
    others = used - {size for each in given for size in _sizes_of(each.holder)}
    hints = b.program.hints
    known: dict[ir.Var, ir.Expr] = {
        v: ir.Const(hints[v]) for v in others & hints.keys() if b.from_caller(v)
    }
    shape = tuple(sizes.substitute(size, known) for size in shape)
    return FirstArray(key, replace(error.value, shape=shape), given)


def _unchecked(size: ir.Expr) -> ir.Expr:
    return size.args[0] if isinstance(size, ir.Op) and size.name == "ensure" else size


def _sizes_of(holder: ir.Var | ir.Buffer | None) -> ir.Index:
    return holder.shape if isinstance(holder, ir.Buffer) else (holder,) if holder else ()


def with_array(cx: Context, early: FirstArray, lower: Callable[[], bool], error: Exception) -> bool:
    """The attempt that found it has been undone, so its inputs are read again."""
    b, variables, key = cx.b, cx.variables, early.key
    renamed: dict[ir.Var, ir.Expr] = {}
    for old in early.inputs:
        variables.inputs.resolve(Outer(old.path, old.facts))
        new = next(each.holder for each in b.program.inputs if each.path == old.path)
        renamed |= zip(_sizes_of(old.holder), _sizes_of(new), strict=True)  # type: ignore[arg-type]
    shape = tuple(sizes.substitute(size, renamed) for size in early.array.shape)
    first = variables.state.get(key, variables.assumptions.attributes.get(key))
    first = first if first is None else variables.inputs.resolve(first)
    is_number = isinstance(first, Scalar) and first.python and isinstance(first.expr, ir.Const)
    is_empty = first == ListOf() or (isinstance(first, Pooled) and first.kind.item is None)
    if (
        first is None
        or not (is_number or is_empty or first == NONE)
        or not all(map(b.is_affine, shape))
    ):
        raise error
    dtype = early.array.dtype
    shape = tuple(
        b.checked_size(n, sizes.at_most(ir.ZERO, n), "a length is negative") for n in shape
    )
    fill = first.expr.value if is_number else 0  # type: ignore[union-attr]
    if is_number and not (fill in (0, 1) or dtype == ir.FLOAT):
        first, fill = ListOf(), 0  # the array could not stand for it in a sum
    variables.state[key] = arrays.allocate(b, key.name, dtype, shape, folds.number(fill, dtype))
    is_set = b.let(key.name, ir.FALSE, suffix="_is_set")
    b.mutable.add(is_set)
    variables.placeholders[key] = Placeholder(first, is_set)
    around = {join.place: join for join in variables.joins}
    variables.assumptions.joins = dict(around)
    try:
        goes_on = lower()
    finally:  # what was learnt of its types holds only with the array in place
        variables.assumptions.joins = around
    b.mutable.remove(is_set)
    del variables.placeholders[key]
    if (last := variables.state.get(key)) is not None:
        variables.state[key] = Maybe(last, is_set) if first == NONE else Unsure(last, is_set)
    return goes_on
