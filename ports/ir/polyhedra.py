"""Questions about affine conditions on integers, answered exactly by isl."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import accumulate
from operator import mul

import islpy as isl

from ports import ir
from ports.ir import sizes
from ports.ir.nodes import Const, Expr, Op, Var

ORDINARY_SIZE = 16  # a guard that no sizes above this can pass is not worth having
MOST_EXTREMES = 6  # in one comparison. Each `min` or `max` doubles the cases that isl works out
MOST_CASES = 64  # of all the conditions together

_RELATIONS = dict(zip(sizes.COMPARISONS, ("<", "<=", ">", ">=", "=", "!="), strict=True))


def is_affine(expr: Expr) -> bool:
    """Whether isl can read this integer or condition, whatever its variables are."""
    match expr:
        case Const():
            return expr.dtype in (ir.INT, ir.BOOL)
        case Var():
            return expr.dtype == ir.INT
        case Op("multiply", (Const(), other), ir.INT):
            return is_affine(other)
        case Op("floor_divide" | "remainder", (left, Const(value=int(divisor))), ir.INT):
            return divisor > 0 and is_affine(left)
        case Op("add" | "subtract" | "min" | "max", args, ir.INT):
            return all(map(is_affine, args))
        case Op("and" | "or" | "logical_not", args):
            return all(map(is_affine, args))
        case Op(name, args) if name in _RELATIONS:
            return all(arg.dtype == ir.INT and is_affine(arg) for arg in args)
    return False


def conjuncts(condition: Expr) -> list[Expr]:
    match condition:
        case Op("and", args):
            return [part for arg in args for part in conjuncts(arg)]
        case Op("logical_not", (Op("or", args),)):
            return [part for arg in args for part in conjuncts(sizes.negate(arg))]
    return [condition]


def affine_parts(conditions: Iterable[Expr]) -> list[Expr]:
    return [part for whole in conditions for part in conjuncts(whole) if is_affine(part)]


class _Writer:
    """Writes conditions in isl's notation, numbering the variables as it meets them."""

    def __init__(self) -> None:
        self.names: dict[Var, str] = {}

    def all_of(self, conditions: Iterable[Expr]) -> str:
        return " and ".join(map(self.text, conditions)) or "true"

    def text(self, expr: Expr) -> str:
        match expr:
            case Const(value):
                return str(value).lower()
            case Var():
                return self.names.setdefault(expr, f"v{len(self.names)}")
            case Op(name, args):
                return self._operation(name, [self.text(arg) for arg in args])
        raise TypeError(expr)

    @staticmethod
    def _operation(name: str, args: list[str]) -> str:
        if name in _RELATIONS:
            return f"({args[0]} {_RELATIONS[name]} {args[1]})"
        return {
            "add": "({} + {})", "subtract": "({} - ({}))", "multiply": "({} * ({}))",
            "floor_divide": "floor(({}) / {})", "remainder": "(({}) mod {})",
            "min": "min({}, {})", "max": "max({}, {})",
            "and": "({} and {})", "or": "({} or {})", "logical_not": "(not {})",
        }[name].format(*args)  # fmt: skip

    def space(self, inner: Sequence[Var]) -> str:
        outer = [name for var, name in self.names.items() if var not in inner]
        dimensions = [name for var, name in self.names.items() if var in inner]
        return f"[{', '.join(outer)}] -> {{ [{', '.join(dimensions)}]"


@lru_cache(maxsize=4096)
def _parse(text: str) -> isl.Set:
    return isl.Set(text)


def possible(conditions: Iterable[Expr]) -> bool:
    """Whether all can hold at once. One that is not affine, or too involved, is left out."""
    return _possible(tuple(conditions))


@lru_cache(maxsize=4096)  # a loop is lowered again and again, until its types settle
def _possible(conditions: tuple[Expr, ...]) -> bool:
    kept = [part for part in affine_parts(conditions) if _extremes_in(part) <= MOST_EXTREMES]
    if ir.FALSE in kept:
        return False
    # Each `or` doubles the cases too. The question comes last, so the first ones are left out.
    cases = [*accumulate(map(_alternatives_in, reversed(kept)), mul)][::-1]
    fits = zip(kept, cases, strict=True)
    kept = [
        part for part, count in fits if count <= MOST_CASES or _alternatives_in(part) in (1, count)
    ]
    writer = _Writer()
    text = writer.all_of(kept)
    return not _parse(f"{writer.space(())} : {text} }}").is_empty()


def _alternatives_in(condition: Expr) -> int:
    if isinstance(condition, Op) and condition.name == "or":
        return sum(_alternatives_in(each) for each in condition.args)
    return 1


def _extremes_in(expr: Expr) -> int:
    if not isinstance(expr, Op):
        return 0
    inner = [*map(_extremes_in, expr.args), 0]
    return max(inner) if expr.name in ("and", "or") else sum(inner) + (expr.name in ("min", "max"))


def guard_for(
    condition: Expr, domain: Sequence[Expr], inner: Sequence[Var], loops: Sequence[Expr]
) -> tuple[Expr, bool]:
    """A condition without `inner` under which `condition` holds all over `domain`.

    Also whether ordinary sizes can meet it. For brevity it may fail when `loops` are empty.
    """
    return _guard_for(condition, tuple(domain), tuple(inner), tuple(loops))


@lru_cache(maxsize=1024)
def _guard_for(
    condition: Expr, domain: Sequence[Expr], inner: Sequence[Var], loops: Sequence[Expr]
) -> tuple[Expr, bool]:
    writer = _Writer()
    within, wanted = writer.all_of(domain), writer.text(condition)
    space = writer.space(inner)
    reached = _parse(f"{space} : {within} }}").params()
    exact = _parse(f"{space} : {within} and not {wanted} }}").params()
    broken = exact.remove_divs().coalesce()
    if not broken.is_subset(exact):  # it turns on a remainder, as with a border of `(k - 1) // 2`
        broken = exact.compute_divs().coalesce()
    large = [f"{name} >= {ORDINARY_SIZE}" for var, name in writer.names.items() if var not in inner]
    ordinary = _parse(f"{space} : {' and '.join(large) or 'true'} }}").params()
    plausible = not ordinary.intersect(reached).is_subset(broken)
    if plausible:
        broken = broken.gist(_parse(f"{space} : {writer.all_of(loops)} }}").params()).compute_divs()
    by_name = {name: var for var, name in writer.names.items()}
    escapes = [
        sizes.any_of(*(_opposite(constraint, by_name) for constraint in piece.get_constraints()))
        for piece in broken.get_basic_sets()
    ]
    return sizes.all_of(*escapes), plausible


def _opposite(constraint: isl.Constraint, by_name: dict[str, Var]) -> Expr:
    """The negation of isl's `sum >= 0` or `sum = 0`, with positive terms on both sides."""
    coefficients = _terms(constraint.get_aff(), by_name)
    if not constraint.is_equality():
        coefficients[ir.ONE] = coefficients.get(ir.ONE, 0) + 1
    left = sizes.from_terms({atom: count for atom, count in coefficients.items() if count > 0})
    right = sizes.from_terms({atom: -count for atom, count in coefficients.items() if count < 0})
    return sizes.compare("not_equal" if constraint.is_equality() else "less_equal", left, right)


def _terms(total: isl.Aff, by_name: dict[str, Var]) -> sizes.Terms:
    """Of its numerator."""
    total, kinds = total.scale_val(total.get_denominator_val()), isl.dim_type
    terms: sizes.Terms = {ir.ONE: total.get_constant_val().to_python()}
    for at in range(total.dim(kinds.param)):
        count = total.get_coefficient_val(kinds.param, at).to_python()
        terms[by_name[str(total.get_dim_name(kinds.param, at))]] = count
    for at in range(total.dim(kinds.div)):
        if count := total.get_coefficient_val(kinds.div, at).to_python():
            inner = total.get_div(at)
            divisor = Const(inner.get_denominator_val().to_python())
            terms[sizes.floor_divide(sizes.from_terms(_terms(inner, by_name)), divisor)] = count
    return {atom: count for atom, count in terms.items() if count}
