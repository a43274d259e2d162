"""`np.histogram` as a loop, which can join the loops around it and need not store its input."""

from collections.abc import Callable

from ports import ir
from ports.front import arrays, library, reductions, scalars, shaping
from ports.front.builder import Builder
from ports.front.values import NONE, NUMBER_1, Array, ListOf, Masked, Scalar, Value, literal, number
from ports.ir import folds, sizes, walk
from ports.ir.nodes import BOOL, FLOAT, INT, ONE, ZERO, Const, Expr, Op

_TEN = literal(10)
_NARROWEST_BIN, _TINY = Const(2.0**-49, FLOAT), Const(2.0**-960, FLOAT)  # relative, and absolute


def _histogram(
    b: Builder, a: Value, bins: Value = _TEN, range: Value = NONE, *, weights: Value = NONE
) -> Value:
    given = [arrays.numeric(b, value) for value in (a, weights) if value != NONE]
    if folds.is_integer(given[0].dtype) and given[0].dtype != BOOL:
        given[0] = arrays.astype(b, given[0], FLOAT)
    a, masked = given[0], isinstance(given[0], Masked)
    bins = written = arrays.numeric(b, bins) if isinstance(bins, ListOf) else bins
    if isinstance(bins, Array) and bins.dtype == INT:
        written, bins = shaping.asarray(b, bins), arrays.astype(b, bins, FLOAT)
    plain = all(value.dtype == FLOAT and not isinstance(value, Scalar) for value in given)
    if not plain or (masked and given[1:]):
        raise shaping.NotApplicable
    edges = _edges(b, given[0], bins, range)
    values = a.values if isinstance(a, Masked) else arrays.dense(b, a)
    amounts = arrays.broadcast_to(
        b, arrays.dense(b, given[1] if given[1:] else NUMBER_1), values.shape
    )
    last = sizes.subtract(edges.shape[0], ONE)
    # Only a guard on the host will do: a kernel would run on, with no bin to add to.
    if not b.assume(sizes.below(ZERO, last), "a histogram has no bins", insist=True):
        raise shaping.NotApplicable
    counts = arrays.allocate(b, "counts", amounts.dtype, (last,), folds.number(0, amounts.dtype))
    index = b.program.indices(amounts.shape)
    with b.nested() as body:
        x = b.let("value", values.at(index))
        inside = [
            Op("less_equal", pair, BOOL)
            for pair in ((edges.at((ZERO,)), x), (x, edges.at((last,))))
        ]
        with b.nested() as count:
            find = _even_bin if isinstance(bins, Scalar) else _any_bin
            place = counts.at((find(b, x, edges, last),))
            assert isinstance(place, ir.Load)
            total = folds.fold(folds.sum_of(place.dtype), place, amounts.at(index))
            b.emit(ir.Store, place.buffer, place.index, total)
        chosen = a.mask.at(index) if isinstance(a, Masked) else ir.TRUE
        b.emit(ir.If, sizes.all_of(chosen, *inside), tuple(count))
    loops = walk.in_order(walk.array_loops(index, amounts.shape, tuple(body), b.origin))
    if isinstance(bins, Scalar):
        b.extend(loops)
        return counts, edges
    with b.nested() as by_sorting:  # as NumPy does it, which on a CPU beats a search for each value
        passed = library.arguments(b, [given[0], edges, *given[1:]], ["weights"] * len(given[1:]))
        call = ir.Subscript(ir.Call("xp", "histogram", *passed), (ZERO,))
        b.emit(ir.Host, (counts.base,), call, "numpy.histogram")
    b.emit(ir.Choice, counts.base, loops, tuple(by_sorting))
    return counts, edges if written is bins else written


def _edges(b: Builder, values: Value, bins: Value, span: Value) -> Array:
    if isinstance(bins, Array) and (bins.rank, bins.dtype) == (1, FLOAT) and span == NONE:
        edges = arrays.stored(b, "edges", bins)
        steps = arrays.apply(b, "greater", shaping.diff(b, edges), literal(0))
        b.require(number(reductions.fold(b, "all", steps)).expr, "a histogram's edges do not rise")
        return edges
    if not (isinstance(bins, Scalar) and bins.dtype == INT):
        raise shaping.NotApplicable
    low, high = _ends(b, values, span)
    width = Op("subtract", (high.expr, low.expr), FLOAT)
    # NumPy widens an empty range, and refuses one so narrow that two edges would be equal.
    sizes_of_ends = tuple(Op("absolute", (end.expr,), FLOAT) for end in (low, high))
    scale = Op("max", (Op("max", sizes_of_ends, FLOAT), _TINY), FLOAT)
    per_scale = Op("multiply", (scalars.cast(bins.expr, FLOAT), _NARROWEST_BIN), FLOAT)
    wide = Op("greater", (width, Op("multiply", (scale, per_scale), FLOAT)), BOOL)
    reason = "a histogram's range is too narrow or not finite"
    b.require(sizes.all_of(wide, Op("isfinite", (width,), BOOL)), reason)
    count = scalars.operate(b, "add", bins, NUMBER_1)
    return arrays.stored(b, "edges", arrays.dense(b, shaping.linspace(b, low, high, count)))


def _ends(b: Builder, values: Value, span: Value) -> list[Scalar]:
    if span == NONE:
        return [number(reductions.fold(b, name, values)) for name in ("min", "max")]
    given = span if isinstance(span, tuple) and len(span) == 2 else ()
    ends = [end for end in given if isinstance(end, Scalar) and end.dtype in (INT, FLOAT)]
    if len(ends) != 2:
        raise shaping.NotApplicable
    return [Scalar(b.snapshot("end", scalars.convert(end, FLOAT))) for end in ends]


def _even_bin(b: Builder, x: Expr, edges: Array, bins: Expr) -> ir.Var:
    """As NumPy does: by proportion, and then one step if rounding has crossed an edge."""
    low, last = edges.at((ZERO,)), sizes.subtract(bins, ONE)
    gaps = tuple(Op("subtract", (end, low), FLOAT) for end in (x, edges.at((bins,))))
    scaled = Op("multiply", (Op("divide", gaps, FLOAT), scalars.cast(bins, FLOAT)), FLOAT)
    guess = b.let("guess", sizes.larger(sizes.smaller(Op("cast", (scaled,), INT), last), ZERO))
    after = sizes.add(guess, ONE)
    beyond = sizes.all_of(sizes.below(guess, last), Op("less_equal", (edges.at((after,)), x), BOOL))
    before = Op("less", (x, edges.at((guess,))), BOOL)
    onward = sizes.select(beyond, after, guess)
    return b.let("bin", sizes.select(before, sizes.subtract(guess, ONE), onward))


def _any_bin(b: Builder, x: Expr, edges: Array, bins: Expr) -> ir.Var:
    """By bisection. The last bin holds its upper edge too."""
    low, high = b.let("bin", ZERO), b.let("beyond", bins)
    with b.nested() as halve:
        middle = b.let("middle", Op("right_shift", (sizes.add(low, high), ONE), INT))
        moves = ((ir.Assign(end, middle, origin=b.origin),) for end in (high, low))
        b.emit(ir.If, Op("less", (x, edges.at((middle,))), BOOL), *moves)
    b.emit(ir.While, sizes.below(sizes.add(low, ONE), high), tuple(halve))
    return low


PRIMITIVES: dict[str, Callable[..., Value]] = {"histogram": _histogram}
