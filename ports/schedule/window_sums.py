"""Writes out the sum over a small window, in the order in which NumPy adds it.

Where an image is flat, `int(np.sum(window * weights))` lies within rounding of a whole number, so
any other order would change pixels. A window of another size than the captured one keeps its loops.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from itertools import product
from math import prod

from ports import ir
from ports.ir import folds, sizes, walk
from ports.schedule.device import DeviceProgram

_LANES, _MOST_TERMS = 8, 128  # NumPy's running totals, and the block that it adds with them
_FEW_TERMS = 25  # which are quicker written out on a CPU, and so always are
_MOST_PARTS = 4000  # of the expression, which takes long to compile
_TRUNCATIONS = {"checked_int", "x86_int32", "x86_int64", "floor", "trunc"}


def in_numpys_order(program: DeviceProgram, block: ir.Block) -> ir.Block:
    is_needed = bool(walk.operations(block) & _TRUNCATIONS)
    most = _MOST_TERMS if is_needed else 0 if program.device.is_gpu else _FEW_TERMS
    inside = {id(each) for each, loops in walk.in_loops(block) if loops[1:]}

    def written_out(block: ir.Block) -> ir.Block:
        done: list[ir.Statement] = []
        for each in block:
            is_inner = isinstance(each, ir.Let) and id(each) in inside
            better = _written_out(program, each, most) if is_inner else None  # type: ignore[arg-type]
            done += better or [walk.with_blocks(each, written_out)]
        return tuple(done)

    return written_out(block)


def _written_out(program: DeviceProgram, let: ir.Let, most: int) -> ir.Block | None:
    match let.value:
        case ir.Reduce("add", indices, extents, term, ir.FLOAT) | ir.Op(
            "cast", (ir.Reduce("add", indices, extents, ir.Op("cast", (term,))),), "float32"
        ) if indices[1:] and program.was_captured(*extents) and term.dtype == let.var.dtype:
            lengths = [*map(program.estimate, extents)]
        case _:
            return None
    is_short = min(lengths) > 0 and prod(lengths) <= most and not folds.has_reduction(term)
    if not is_short or prod(lengths) * len([*walk.parts(term)]) > _MOST_PARTS:
        return None
    places = product(*(map(ir.Const, range(length)) for length in lengths))
    total = _pairwise(
        [sizes.substitute(term, dict(zip(indices, at, strict=True))) for at in places]
    )
    fits = sizes.all_of(*map(sizes.equal, extents, map(ir.Const, lengths)))
    if fits == ir.TRUE:
        return (replace(let, value=total),)
    ways = ((ir.Assign(let.var, value, origin=let.origin),) for value in (total, let.value))
    start = replace(let, value=folds.number(0, let.var.dtype))
    return start, ir.If(fits, *ways, origin=let.origin)


def _pairwise(terms: Sequence[ir.Expr]) -> ir.Expr:
    def add(left: ir.Expr, right: ir.Expr) -> ir.Expr:
        return ir.Op("add", (left, right), left.dtype)

    whole = len(terms) - len(terms) % _LANES
    totals = [reduce(add, terms[lane:whole:_LANES]) for lane in range(_LANES if whole else 0)]
    while totals[1:]:
        totals = [*map(add, totals[::2], totals[1::2])]
    return add(folds.number(0, terms[0].dtype), reduce(add, [*totals, *terms[whole:]]))
