"""Values that are worked out sooner than the program does, when an index may be out of bounds."""

from ports.ir import folds, polyhedra, sizes, walk
from ports.ir.dependences import Assumptions
from ports.ir.nodes import ZERO, Expr, Load


def in_bounds(place: Load, assumed: Assumptions) -> Expr:
    ends = zip(place.index, place.buffer.shape, strict=True)
    tests = [test for at, size in ends for test in (sizes.at_most(ZERO, at), sizes.below(at, size))]
    return sizes.all_of(*(t for t in tests if polyhedra.possible([*assumed, sizes.negate(t)])))


def safely(expr: Expr, assumed: Assumptions) -> Expr:
    """With zero for any element that is not there."""

    def change(part: Expr) -> Expr:
        if isinstance(part, Load):
            return sizes.select(in_bounds(part, assumed), part, folds.number(0, part.dtype))
        return part

    return walk.rewrite(expr, change)
