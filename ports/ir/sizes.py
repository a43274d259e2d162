"""Arithmetic on sizes and indices, which is kept in one canonical form and never overflows."""

import itertools
import operator
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce

from ports import ir
from ports.ir import knobs, walk
from ports.ir.nodes import BOOL, INT, ONE, ZERO, Block, Const, Expr, Op, Var

SIZE_LIMIT = 2**48  # sums of sizes below this cannot overflow, so they need no checks
COMPARISONS = ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")
UNKNOWN_SIZE = 1000  # what an estimate takes a size to be when no capture shows it

_ESTIMATES: dict[str, Callable[[int, int], int]] = {
    "add": operator.add, "subtract": operator.sub, "multiply": operator.mul, "min": min, "max": max,
    **dict.fromkeys(("floor_divide", "quotient"), lambda a, b: a // (b or 1)),
}  # fmt: skip

Terms = dict[Expr, int]  # coefficients; the constant is that of ONE


def terms(expr: Expr) -> Terms:
    match expr:
        case Const(value=int(value)):
            return {ONE: value} if value else {}
        case Op("add" | "subtract" as name, (left, right), ir.INT):
            total = Counter(terms(left))
            (total.update if name == "add" else total.subtract)(terms(right))
            return {atom: count for atom, count in total.items() if count}
        case Op("negative", (operand,), ir.INT):
            return _scaled(operand, -1)
        case Op("multiply", (Const(value=int(factor)), other), ir.INT):
            return _scaled(other, factor)
        case Op("multiply", (other, Const(value=int(factor))), ir.INT):
            return _scaled(other, factor)
    return {expr: 1}


def _scaled(expr: Expr, factor: int) -> Terms:
    return {atom: count * factor for atom, count in terms(expr).items() if factor}


def from_terms(coefficients: Terms) -> Expr:
    def order(item: tuple[Expr, int]) -> tuple[bool, bool, str]:
        atom, count = item
        return count < 0, atom == ONE, atom.name if isinstance(atom, Var) else f"~{atom}"

    total: Expr | None = None
    for atom, count in sorted(coefficients.items(), key=order):
        size = count if total is None else abs(count)
        term = atom if size == 1 else Op("multiply", (Const(size), atom), INT)
        term = Const(size) if atom == ONE else term
        if count:
            name = "add" if count > 0 else "subtract"
            total = term if total is None else Op(name, (total, term), INT)
    return total or ZERO


def add(left: Expr, right: Expr) -> Expr:
    return from_terms(terms(Op("add", (left, right), INT)))


def subtract(left: Expr, right: Expr) -> Expr:
    return from_terms(terms(Op("subtract", (left, right), INT)))


def multiply(left: Expr, right: Expr) -> Expr:
    return from_terms(terms(Op("multiply", (left, right), INT)))


def product(factors: Iterable[Expr]) -> Expr:
    return reduce(multiply, [ONE, *factors])


def expanded(expr: Expr, named: Mapping[Var, Expr]) -> Expr:
    """With names replaced and products multiplied out, to compare sizes. It may overflow."""
    match expr:
        case Var() if expr in named:
            return expanded(named[expr], named)
        case Op(name, (left, right), ir.INT) if name.removeprefix("checked_") in _ESTIMATES:
            name = name.removeprefix("checked_")
            left, right = expanded(left, named), expanded(right, named)
            if name != "multiply":
                return from_terms(terms(Op(name, (left, right), INT)))
            pairs = itertools.product(terms(left).items(), terms(right).items())
            parts = (product([*sorted((a, b), key=str), Const(m * n)]) for (a, m), (b, n) in pairs)
            return reduce(add, [ZERO, *parts])
    return expr


def constant(expr: Expr) -> int | None:
    return int(expr.value.real) if isinstance(expr, Const) and expr.dtype == INT else None


def floor_divide(left: Expr, right: Expr) -> Expr:
    divisor = constant(right)
    if divisor and all(count % divisor == 0 for count in terms(left).values()):
        return from_terms({atom: count // divisor for atom, count in terms(left).items()})
    if divisor and (value := constant(left)) is not None:
        return Const(value // divisor)
    return Op("floor_divide", (left, right), INT)


def divide_up(left: Expr, right: Expr) -> Expr:
    """For a positive `right`. Not positive, unless `left` is."""
    return Op("quotient", (add(left, subtract(right, ONE)), right), INT)


def smaller(left: Expr, right: Expr) -> Expr:
    gap = constant(subtract(left, right))
    return Op("min", (left, right), INT) if gap is None else left if gap <= 0 else right


def larger(left: Expr, right: Expr) -> Expr:
    gap = constant(subtract(left, right))
    return Op("max", (left, right), INT) if gap is None else left if gap >= 0 else right


def largest(candidates: Iterable[Expr]) -> Expr:
    return reduce(larger, dict.fromkeys(candidates))


def extent(loop: ir.For) -> Expr:
    """A loop's trip count, or a negative number when it is empty."""
    return subtract(loop.stop, loop.start)


def flatten(index: Sequence[Expr], shape: Sequence[Expr]) -> Expr:
    flat: Expr = ZERO
    for position, size in zip(index, shape, strict=True):
        flat = add(multiply(flat, size), position)
    return flat


def unflatten(flat: Expr, shape: Sequence[Expr]) -> ir.Index:
    """The inverse of `flatten`. Nothing is negative here, so the division may truncate."""
    index: list[Expr] = []
    for size in reversed(shape[1:]):
        index.append(ZERO if size == ONE else Op("modulo", (flat, size), INT))
        flat = flat if size == ONE else Op("quotient", (flat, size), INT)
    return (flat, *reversed(index))[: len(shape)]


def compare(name: str, left: Expr, right: Expr) -> Expr:
    gap = constant(subtract(left, right))
    if gap is None:
        return Op(name, (left, right), BOOL)
    outcomes = (gap < 0, gap <= 0, gap > 0, gap >= 0, gap == 0, gap != 0)
    return Const(outcomes[COMPARISONS.index(name)], BOOL)


def at_most(left: Expr, right: Expr) -> Expr:
    return compare("less_equal", left, right)


def below(left: Expr, right: Expr) -> Expr:
    return compare("less", left, right)


def equal(left: Expr, right: Expr) -> Expr:
    return compare("equal", left, right)


def all_of(*conditions: Expr) -> Expr:
    return _joined("and", conditions, ir.TRUE)


def any_of(*conditions: Expr) -> Expr:
    return _joined("or", conditions, ir.FALSE)


def _joined(name: str, conditions: Sequence[Expr], neutral: Const) -> Expr:
    kept = [condition for condition in conditions if condition != neutral]
    if kept and isinstance(kept[0], Const):
        return kept[0]
    return reduce(lambda left, right: Op(name, (left, right), BOOL), kept) if kept else neutral


def negate(condition: Expr) -> Expr:
    match condition:
        case Const(value):
            return Const(not value, BOOL)
        case Op("logical_not", (inner,)):
            return inner
    return Op("logical_not", (condition,), BOOL)


def select(condition: Expr, chosen: Expr, otherwise: Expr) -> Expr:
    if isinstance(condition, Const):
        return chosen if condition.value else otherwise
    return Op("select", (condition, chosen, otherwise), chosen.dtype)


def inside(loop: ir.For) -> list[Expr]:
    """What holds of a loop's variable in its body."""
    return [at_most(loop.start, loop.var), below(loop.var, loop.stop)]


def substitute(expr: Expr, values: Mapping[Var, Expr]) -> Expr:
    def change(part: Expr) -> Expr:
        if isinstance(part, Var):
            return values.get(part, part)
        return from_terms(terms(part)) if isinstance(part, Op) and part.dtype == INT else part

    return walk.rewrite(expr, change) if values else expr


def substitute_in(block: Block, values: Mapping[Var, Expr]) -> Block:
    return walk.map_expressions(block, lambda expr: substitute(expr, values))


def bound(expr: Expr, loops: Sequence[ir.For], varying: set[Var], upper: bool) -> Expr | None:
    """A bound on `expr` within those loops that uses nothing in `varying`, if one is evident."""
    for atom, count in terms(expr).items():
        # The other terms may cancel in each side, as in `min(y + 3, n) - y`.
        if (
            isinstance(atom, Op)
            and atom.name in ("min", "max")
            and atom != expr
            and abs(count) == 1
        ):
            rest = subtract(expr, multiply(Const(count), atom))
            sides = tuple(add(rest, multiply(Const(count), side)) for side in atom.args)
            name = "min" if (atom.name == "min") == (count > 0) else "max"
            if walk.variables(atom) & varying:
                return _atom_bound(Op(name, sides, INT), loops, varying, upper)
    total: Expr = ZERO
    for atom, count in terms(expr).items():
        limit = _atom_bound(atom, loops, varying, upper == (count > 0))
        if limit is None:
            return None
        total = add(total, multiply(Const(count), limit))
    return total


def _atom_bound(atom: Expr, loops: Sequence[ir.For], varying: set[Var], upper: bool) -> Expr | None:
    if not walk.variables(atom) & varying and not walk.loads(atom):
        return None if walk.can_fail(atom) else atom
    for loop in loops:
        if loop.var == atom:
            return bound(subtract(loop.stop, ONE) if upper else loop.start, loops, varying, upper)
    match atom:
        case Op("floor_divide", (left, Const(value=int(divisor)) as right)) if divisor > 0:
            limit = bound(left, loops, varying, upper)
            return limit and floor_divide(limit, right)
        case Op("min" | "max" as name, args):
            limits = [limit for arg in args if (limit := bound(arg, loops, varying, upper))]
            if len(limits) == len(args) or (limits and upper == (name == "min")):
                return reduce(smaller if name == "min" else larger, limits)
    return None


def estimate(expr: Expr, hints: Mapping[Var, int]) -> int:
    """About how large a size was in the captured call. It steers choices, never correctness."""
    match expr:
        case Const(value=int(value)):
            return value
        case Var(name) if name in knobs.SETTINGS:
            return knobs.SETTINGS[name].default
        case Var():
            return hints.get(expr, UNKNOWN_SIZE)
        case Op("subtract", (Op("min", ends), start)) if widths := [
            width for end in ends if (width := constant(subtract(end, start)) or 0) > 0
        ]:
            return min(widths)  # of a batch or a window, which is seldom cut short
        case Op(name, args) if name in _ESTIMATES:
            return _ESTIMATES[name](*(estimate(arg, hints) for arg in args))
    return UNKNOWN_SIZE
