"""Sizes as polynomials in what a port can read before it uploads anything."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from math import prod

# Sizes are compared by their values in a few imagined calls. In each, the arrays' axes are this
# many times as long as captured, and every number has this value, since captures do not show it.
IMAGINED_CALLS = ((1, 8), (1, 2000), (100, 200))
_LARGEST = 1e30
_NEGLIGIBLE = 0.003  # of a sum
_FEW_BYTES = 512  # what the pool rounds up to


@dataclass(frozen=True, order=True)
class Symbol:
    code: str  # needs no brackets in a product
    values: tuple[float, ...] = field(compare=False)  # in the imagined calls
    axis_of: tuple[str, int] | None = field(default=None, compare=False)  # an array, and its rank


# A factor of one, which marks a size that the data may well make far smaller.
_AT_MOST = Symbol("", (1.0,) * len(IMAGINED_CALLS))
_Product = tuple[Symbol, ...]


@dataclass(frozen=True)
class Size:
    terms: tuple[tuple[_Product, float], ...] = ()

    @staticmethod
    def of(value: float | Symbol) -> Size:
        return _total([((value,), 1) if isinstance(value, Symbol) else ((), value)])

    def __add__(self, other: Size) -> Size:
        return _total([*self.terms, *other.terms])

    def __sub__(self, other: Size) -> Size:
        return self + other * -1

    def __mul__(self, other: Size | float) -> Size:
        factor = other if isinstance(other, Size) else Size.of(other)
        return _total((tuple(sorted(p + q)), m * n) for p, m in self.terms for q, n in factor.terms)

    @property
    def constant(self) -> float | None:
        return None if any(symbols for symbols, _ in self.terms) else sum(n for _, n in self.terms)

    @property
    def is_negative(self) -> bool:
        return bool(self.terms) and all(count < 0 for _, count in self.terms)

    @property
    def is_limit(self) -> bool:
        return any(_AT_MOST in symbols for symbols, _ in self.terms)

    @property
    def is_of_arrays(self) -> bool:
        """Whether it is made of the inputs' own lengths, and of no other number."""
        return all(symbol.axis_of for symbols, _ in self.terms for symbol in symbols)

    @cached_property
    def values(self) -> tuple[float, ...]:
        return tuple(
            sum(n * prod(symbol.values[call] for symbol in symbols) for symbols, n in self.terms)
            for call in range(len(IMAGINED_CALLS))
        )

    def untrimmed(self) -> Size:
        """Without the few elements that a stencil cuts off, so that formulas stay short."""
        cut = Size(tuple(t for t in self.terms if t[1] < 0 and Size((t,)).is_of_arrays))
        left = self - cut
        # As in `n - k + 1`: a length that is cut off is at least one.
        offset = dict(left.terms).get((), 0)
        return left - Size.of(min(offset, sum(-count for part, count in cut.terms if part)))

    def bracketed(self) -> Size:
        """As one factor, which a product does not multiply out."""
        if len(self.terms) < 2:
            return self
        size = Size.of(Symbol(self.factor, self.values))
        return size.as_limit() if self.is_limit else size

    def as_limit(self) -> Size:
        """The length of a selection from this many."""
        return self if self.is_limit else self * Size.of(_AT_MOST)

    def at_its_limit(self) -> Size:
        return _total((tuple(s for s in part if s != _AT_MOST), n) for part, n in self.terms)

    def simplified(self, beside: Size) -> Size:
        """Without the terms that hardly count in any imagined call, `beside` that much more."""
        least = [max(_NEGLIGIBLE * whole, _FEW_BYTES) for whole in (self + beside).values]

        def counts(part: Size) -> bool:
            return any(abs(value) > bar for value, bar in zip(part.values, least, strict=True))

        return Size(tuple(term for term in self.terms if counts(Size((term,)))))

    @property
    def code(self) -> str:
        ordered = sorted(self.at_its_limit().terms, key=lambda term: (term[1] < 0, -len(term[0])))
        signed = (f"{'+-'[count < 0]} {_term_code(part, abs(count))}" for part, count in ordered)
        return " ".join(signed).removeprefix("+ ") or "0"

    @property
    def factor(self) -> str:
        """Its code as an operand of any operator."""
        match self.terms:
            case [((_,), 1)] | [] | [((), _)] if not self.is_negative:
                return self.code
        return f"({self.code})"


ZERO, ONE = Size(), Size((((), 1),))


def axis_lengths(array: str, shape: tuple[int, ...]) -> tuple[Size, ...]:
    """An axis of length one is taken to stay so, as it is there to be broadcast."""
    owner = array, sum(length != 1 for length in shape)
    return tuple(
        ONE if length == 1 else length_of(f"{array}.shape[{axis}]", length, owner)
        for axis, length in enumerate(shape)
    )


def length_of(code: str, captured: int, axis_of: tuple[str, int] | None = None) -> Size:
    values = tuple(float(captured * growth) for growth, _ in IMAGINED_CALLS)
    return Size.of(Symbol(code, values, axis_of=axis_of))


def number(code: str) -> Size:
    return Size.of(Symbol(code, tuple(value for _, value in IMAGINED_CALLS)))


def computed(code: str, function: Callable[..., float], *operands: Size) -> Size:
    """What `function` gives, which is no polynomial. `code` spells it."""

    def value(*numbers: float) -> float:
        try:
            return min(float(function(*map(float, numbers))), _LARGEST)
        except (ArithmeticError, TypeError, ValueError):
            return _LARGEST

    values = tuple(map(value, *(operand.values for operand in operands)))
    if all(operand.constant is not None for operand in operands):
        return Size.of(values[0])
    size = Size.of(Symbol(code, values))
    return size.as_limit() if any(operand.is_limit for operand in operands) else size


def extreme(function: Callable[..., float], *sizes: Size) -> Size:
    """The `min` or `max` of the sizes, which are taken not to be less than a 0 or 1 among them."""
    least = [size for size in sizes if size in (ZERO, ONE)]
    if least and any(size.constant is None for size in sizes):
        sizes = tuple(size for size in sizes if (size in least) == (function is min))
    first, *others = distinct = dict.fromkeys(sizes)
    code = f"{function.__name__}({', '.join(size.code for size in distinct)})"
    return computed(code, function, *distinct) if others else first


def product(sizes: Iterable[Size]) -> Size:
    return prod(sizes, start=ONE)


def _total(terms: Iterable[tuple[_Product, float]]) -> Size:
    counts: dict[_Product, float] = {}
    for symbols, count in terms:
        counts[symbols] = counts.get(symbols, 0) + count
    return Size(tuple(sorted(term for term in counts.items() if term[1])))


def _term_code(symbols: _Product, count: float) -> str:
    left, factors = Counter(symbols), []
    for array, rank in dict.fromkeys(symbol.axis_of for symbol in symbols if symbol.axis_of):
        axes = Counter({symbol for symbol in left if symbol.axis_of == (array, rank)})
        if len(axes) == rank:
            left -= axes
            factors.append(f"{array}.size")
    factors += [symbol.code for symbol in left.elements()]
    written = f"{count:.0f}" if count == int(count) else f"{count:.3g}"
    return " * ".join([written] * (count != 1 or not factors) + factors)
