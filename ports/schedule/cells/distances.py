"""Proves that a condition holds only for a point that is near a query, along each axis.

The proof is about the program's own floating-point operations. It rests on `guards`, and on the
`moderate` values being no larger than a ceiling, which the port checks when it runs. Each rule may
be off by a rounding, for which the cells are made a little wider.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import reduce

import numpy as np

from ports import ir
from ports.ir import folds, sizes
from ports.ir.nodes import BOOL, FLOAT, Const, Expr, Op

CEILING_DIGITS = {FLOAT: 32, "float32": 5}  # so that a wrapped gap's square cannot overflow
_TINY = {FLOAT: 1e-290, "float32": 1e-30}  # below which a product may lose its digits
_MOST_WRAPS = 4  # each adds its rounding to a gap
_ROUNDINGS = ("rint", "floor", "ceil", "trunc")
_PASSING = ("non_zero", "non_negative", "positive", "not_infinite", "not_nan")
_NO_LARGER = (
    *_ROUNDINGS, *_PASSING, "add", "subtract", "hypot", "absolute", "negative", "copysign", "cast",
    "min", "max", "minimum", "maximum", "sin", "cos", "select",
)  # fmt: skip


class Role(Enum):
    STEADY = auto()  # the same for all pairs
    POINT = auto()  # it depends on the inner loop's counter alone
    QUERY = auto()  # the same throughout the inner loop
    PAIR = auto()


@dataclass(frozen=True)
class Gap:
    """`point - query` or its negative, give or take whole periods."""

    point: Expr
    query: Expr
    period: Expr | None = None
    wraps: int = field(default=0, compare=False)


Radii = dict[Gap, Expr] | None  # a bound on the size of each gap; None for what never holds


def either(one: Radii, two: Radii) -> Radii:
    if one is None or two is None:
        return two if one is None else one
    return {gap: larger(radius, two[gap]) for gap, radius in one.items() if gap in two}


def both(one: Radii, two: Radii) -> Radii:
    return None if one is None or two is None else two | one


def as_double(expr: Expr) -> Expr:
    if isinstance(expr, Const):
        return folds.number(expr.value, FLOAT)
    return expr if expr.dtype == FLOAT else Op("cast", (expr,), FLOAT)


def larger(one: Expr, two: Expr) -> Expr:
    has_it = isinstance(one, Op) and one.name == "maximum" and two in one.args
    return one if has_it or one == two else _real("maximum", one, two)


def _real(name: str, *args: Expr) -> Expr:
    args = tuple(map(as_double, args))
    if all(isinstance(arg, Const) for arg in args):
        with np.errstate(all="ignore"):
            return folds.number(getattr(np, name)(*(vars(arg)["value"] for arg in args)), FLOAT)
    return Op(name, args, FLOAT)


def _plain(expr: Expr) -> Expr:
    """Without checks and casts between floats, and with one spelling for squares and roots."""
    match expr:
        case Op(name, (inner,)) if name in (*_PASSING, "cast") and folds.is_real(inner.dtype):
            return _plain(inner) if folds.is_real(expr.dtype) else expr
        case Op("power" | "real_power", (base, Const(0.5)), dtype):
            return Op("sqrt", (base,), dtype)
        case Op("multiply", (one, two), dtype) if one == two:
            return Op("square", (one,), dtype)
    return expr


class Prover:
    def __init__(self, role: Callable[[Expr], Role], precision: str) -> None:
        """`precision` is the narrowest float in the expressions."""
        self.role, self.precision = role, precision
        self.guards: dict[Expr, None] = {}
        self.moderate: dict[Expr, None] = {}
        self.counted: list[Gap] = []  # whose periods fit an integer, if the grid has that axis

    def radii(self, condition: Expr, holds: bool = True) -> Radii:
        """What follows if the condition is as `holds` says."""
        match condition:
            case Const(value):
                return {} if bool(value) == holds else None
            case Op("logical_not", (inner,)):
                return self.radii(inner, not holds)
            case Op("and" | "bitwise_and" | "or" | "bitwise_or" as name, args, ir.BOOL):
                join = both if name.endswith("and") == holds else either
                return reduce(join, (self.radii(arg, holds) for arg in args))
            case Op("select", (test, one, two), ir.BOOL):
                chosen = both(self.radii(test), self.radii(one, holds))
                return either(chosen, both(self.radii(test, False), self.radii(two, holds)))
            case Op(name, (Const(one), Const(two))) if name in sizes.COMPARISONS:
                return {} if getattr(np, name)(one, two) == holds else None
            case Op(name, (Op("select", (test, one, Const() as two)), Const() as limit), ir.BOOL):
                sides = (Op(name, (side, limit), BOOL) for side in (one, two))
                return self.radii(sizes.select(test, *sides), holds)
            case Op(name, (left, right)) if name in sizes.COMPARISONS and folds.is_real(left.dtype):
                if name in ("equal", "not_equal"):
                    return self._at_most(left, right) if (name == "equal") == holds else {}
                low, high = (left, right) if name.startswith("less") == holds else (right, left)
                found = self._at_most(low, high)
                # A NaN fails every test, however far it is. One in a radius is seen at run time.
                measured = high if self._is_steady(low) else low
                return found if found and (holds or self.is_finite(measured)) else {}
        return {}

    def _is_steady(self, expr: Expr) -> bool:
        return self.role(expr) is Role.STEADY

    def _at_most(self, low: Expr, high: Expr) -> dict[Gap, Expr]:
        match _plain(low), _plain(high):
            case (Const(0), Op("subtract", (top, rest))) | (Op("subtract", (rest, top)), Const(0)):
                low, high = rest, top
        return self._within(low, high) if self._is_steady(high) else {}

    def _within(self, expr: Expr, limit: Expr, in_size: bool = False) -> dict[Gap, Expr]:
        """Given `expr <= limit`, or with `in_size` that `abs(expr) <= limit`."""
        limit = larger(limit, Const(_TINY[self.precision], FLOAT))
        if in_size and (gap := self._gap(expr)):
            return {gap: limit}
        match _plain(expr):
            case Op("sqrt", (inner,)):
                return self._within(inner, _real("square", limit))
            case Op("square", (inner,)):
                return self._within(inner, _real("sqrt", limit), in_size=True)
            case Op("absolute" | "hypot", args) if folds.is_real(args[0].dtype):
                return {g: r for arg in args for g, r in self._within(arg, limit, True).items()}
            case Op("maximum" | "max" as name, args) if name != "max" or self.is_finite(expr):
                return {g: r for arg in args for g, r in self._within(arg, limit).items()}
            case Op("add", (left, right)):
                found = self._within(left, limit), self._within(right, limit)
                usable = any(found) and self.is_not_negative(left) and self.is_not_negative(right)
                return found[0] | found[1] if usable else {}
            case Op("divide" | "multiply" as name, (inner, scale)):
                if name == "multiply" and self._is_steady(inner):
                    inner, scale = scale, inner
                undone = _real("multiply" if name == "divide" else "divide", limit, scale)
                if self._is_steady(scale) and (gaps := self._within(inner, undone, in_size)):
                    self._guard("less", Const(0.0, FLOAT), scale)
                    return gaps
        return {}

    def _guard(self, name: str, left: Expr, right: Expr) -> None:
        left, right = as_double(left), as_double(right)
        if isinstance(left, Const) and isinstance(right, Const):
            self.guards[Const(bool(getattr(np, name)(left.value, right.value)), BOOL)] = None
        else:
            self.guards[Op(name, (left, right), BOOL)] = None

    def _gap(self, expr: Expr) -> Gap | None:
        match _plain(expr):
            case Op("subtract", (left, right), dtype) if folds.is_real(dtype) and (
                gap := self._difference(left, right) or self._difference(right, left)
            ):
                return gap
            case Op("absolute" | "negative", (inner,)):
                return self._gap(inner)
            case Op("select", (_, *sides)) | Op("min" | "max" | "minimum" | "maximum", (*sides,)):
                one, two = map(self._gap, sides)
                if one and two and (one.point, one.query) == (two.point, two.query):
                    wrapped = max(one, two, key=lambda gap: gap.wraps)
                    return wrapped if {one.period, two.period} <= {None, wrapped.period} else None
            case Op("subtract", (Op("remainder", (Op("add", pair), period)), half)) if half in pair:
                gap = self._wrapped(self._gap(pair[pair[0] == half]), period)
                if gap and self._is_steady(half):
                    self._guard("less_equal", _real("absolute", half), period)
                    return gap
            case Op("remainder", (inner, period)):
                return self._wrapped(self._gap(inner), period)
            case Op("add" | "subtract", pair):
                for inner, shift in (pair, pair[::-1]):
                    if (gap := self._gap(inner)) and (multiple := self._multiple(shift)):
                        return self._wrapped(gap, *multiple)
        return None

    def _difference(self, point: Expr, query: Expr) -> Gap | None:
        fits = self.role(point) is Role.POINT and self.role(query) in (Role.QUERY, Role.STEADY)
        return Gap(point, query) if fits else None

    def _wrapped(self, gap: Gap | None, period: Expr, wraps: int = 1) -> Gap | None:
        period = _plain(period)
        if gap and gap.period in (None, period) and gap.wraps < _MOST_WRAPS:
            wrapped = replace(gap, period=period, wraps=gap.wraps + wraps)
            return wrapped if self._is_steady(period) else None
        return None

    def _multiple(self, expr: Expr) -> tuple[Expr, int] | None:
        """The period, if it is a whole number of them. A large number has to be the last wrap."""
        match _plain(expr):
            case period if self._is_steady(period):
                return period, 1
            case Op("copysign", (period, _)):
                return period, 1
            case Op(name, _, dtype) if name in _ROUNDINGS:
                return Const(1.0, dtype), _MOST_WRAPS
            case Op("multiply", pair):
                for period, number in (pair, pair[::-1]):
                    match _plain(number):
                        case Op("cast", (whole,)) if whole.dtype == BOOL:
                            return period, 1
                        case Op(name) if name in (*_ROUNDINGS, "cast"):
                            return period, _MOST_WRAPS
        return None

    def is_not_negative(self, expr: Expr) -> bool:
        """It may be a NaN."""
        match _plain(expr):
            case Op("square" | "absolute" | "hypot" | "sqrt"):
                return True
            case steady if self._is_steady(steady):
                self._guard("less_equal", Const(0.0, FLOAT), steady)
                return True
            case Op("add" | "multiply", (*args,)) | Op("select", (_, *args)):
                return all(map(self.is_not_negative, args))
        return False

    def is_finite(self, expr: Expr) -> bool:
        before = dict(self.moderate)
        if self._digits(expr) == math.inf:
            self.moderate = before
            return False
        return True

    def _digits(self, expr: Expr) -> float:
        """A bound on the logarithm of its size, or infinity if it may not be finite."""
        ceiling, digits = CEILING_DIGITS[self.precision], math.inf
        match expr:
            case _ if not folds.is_real(expr.dtype):
                return 0 if expr.dtype == BOOL else 20 if folds.is_integer(expr.dtype) else digits
            case Const(value):
                digits = math.log10(1 + abs(value))
            case _ if self.role(expr) is not Role.PAIR:
                self.moderate[expr], digits = None, ceiling
            case Op("divide" | "remainder", (inner, by)) if self._is_steady(by):
                self.moderate |= dict.fromkeys((by, _real("divide", Const(1.0, FLOAT), by)))
                digits = self._digits(inner) + ceiling
            case Op("multiply", args):
                digits = sum(map(self._digits, args))
            case Op("square", (inner,)):
                digits = 2 * self._digits(inner)
            case Op("sqrt", (inner,)) | Op("power" | "real_power", (inner, Const(0.5))):
                digits = self._digits(inner) / 2 if self.is_not_negative(inner) else digits
            case Op(name, args) if name in _NO_LARGER:
                digits = max(map(self._digits, args)) + math.log10(2)
        return digits if digits < math.log10(np.finfo(self.precision).max) else math.inf

    def unless_it_is(self, expr: Expr, neutral: Const) -> Radii:
        """What follows if a fold's term is other than the one that changes nothing."""
        is_zero = neutral.value == 0
        if expr.dtype == BOOL:
            return self.radii(expr, holds=is_zero)
        match expr:
            case Const(value):
                return None if value == neutral.value else {}
            case Op("select", (test, one, two)):
                chosen = both(self.radii(test), self.unless_it_is(one, neutral))
                return either(
                    chosen, both(self.radii(test, False), self.unless_it_is(two, neutral))
                )
            case _ if not is_zero:
                return {}
            case Op("cast" | "negative" | "square" | "absolute" | "not_infinite", (inner,)):
                return self.unless_it_is(inner, neutral)
            case Op("power" | "real_power", (inner, Const(float(exponent)))) if exponent > 0:
                return self.unless_it_is(inner, neutral)
            case Op("maximum" | "max", (Const(0) as zero, inner) | (inner, Const(0) as zero)):
                return self.radii(Op("less_equal", (inner, zero), BOOL), holds=False)
            case Op("add" | "subtract" | "wrapping_add" | "wrapping_subtract", args):
                return reduce(either, (self.unless_it_is(arg, neutral) for arg in args))
            case Op("multiply" | "wrapping_multiply", pair):
                left, right = (self.unless_it_is(factor, neutral) for factor in pair)
                if left and right:
                    return either(left, right)
                if (left or right) and self.is_finite(pair[bool(left)]):
                    return left or right
        return {}

    def if_it_fails(self, check: Op) -> Radii:
        value = check.args[0]
        match check.name:
            case "non_negative" if self.is_not_negative(value):
                return None
            case "not_infinite" | "not_nan" | "real_power" if self.is_finite(check):
                return None
            case "non_zero" | "positive" if folds.is_real(value.dtype):
                return self._within(value, Const(0.0, FLOAT))
        match check:
            case Op("checked_int", (Op(name, (Op("divide", (x, by)),)),)) if name in _ROUNDINGS:
                if (gap := self._gap(x)) and not gap.wraps:
                    self.counted.append(replace(gap, period=_plain(by)))
                    return None
        return {}
