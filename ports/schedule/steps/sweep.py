"""One pass over a grid that gives arrays the contents that some statements would have left.

Inner points need no tests of their place, so they get a loop of their own. The rim takes another.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

from ports import ir
from ports.ir import sizes, walk
from ports.ir.nodes import ONE, ZERO, Block, Buffer, Const, Expr, Load, Op, Var
from ports.schedule import temporaries
from ports.schedule.device import DeviceProgram
from ports.schedule.partition import SWEEP_NOTE
from ports.schedule.steps.points import Grid, Point, Torus
from ports.schedule.steps.rows import row_by_row
from ports.schedule.steps.versions import NotFusable, Versions, short_length

_LONGEST_LINE = 40  # parts of an expression


@dataclass(frozen=True)
class _Result:
    place: Load
    value: Expr
    exists: Expr  # the arrays may differ a little in size


def _long_axes(shape: ir.Index) -> list[Expr]:
    """`max(n, 0)` is taken as `n`."""
    bare = (
        s.args[0] if isinstance(s, Op) and s.name == "max" and s.args[1] == ZERO else s
        for s in shape
    )
    return [size for size in bare if short_length(size) is None]


def _common_extents(shapes: Iterable[ir.Index]) -> ir.Index:
    axes = [_long_axes(shape) for shape in shapes]
    if len({len(each) for each in axes}) != 1 or not axes[0]:
        raise NotFusable
    extents = tuple(map(sizes.largest, zip(*axes, strict=True)))
    if any(isinstance(extent, Op) and extent.name == "max" for extent in extents):
        raise NotFusable
    return extents


class Sweep:
    def __init__(
        self,
        program: DeviceProgram,
        versions: Versions,
        arrays: Sequence[Buffer],
        origin: ir.Origin,
        state: set[Buffer] | None = None,
    ) -> None:
        """Arrays of a `state` are read as a tile reads them."""
        self.program, self.versions, self.arrays, self.origin = program, versions, arrays, origin
        extents = _common_extents(map(versions.shape, arrays))
        self.grid = Grid(program, tuple(Var(f"<axis {n}>") for n in range(len(extents))), extents)
        self.cells = program.estimate(sizes.product(extents))
        self.anywhere = (
            Torus(self.grid, versions, state) if state else Point(self.grid, versions, inner=False)
        )
        self.checks = list(dict.fromkeys(self._checks()))
        self.rim = self._results(self.anywhere, [1] * len(extents))
        self.inner: list[_Result] = []
        self.patch, self.margins = [1] * len(extents), self.anywhere.margins

    def _checks(self) -> Iterable[Expr]:
        """Only those that are alike at every point: another might fail where it is not needed."""
        for check, loops in self.versions.checks:
            for at in product(*map(self._counts, loops)):
                known = dict(zip((loop.var for loop in loops), at, strict=True))
                value = self.anywhere.value(check, known)
                if walk.variables(value, *self.used([value]).values()) & {*self.grid.counters}:
                    raise NotFusable
                yield value

    def _counts(self, loop: ir.For) -> list[Expr]:
        length = short_length(loop.stop) if loop.start == ZERO else None
        return [*map(Const, range(length))] if length else [self.grid.counters[0]]

    def _results(self, point: Point, patch: list[int]) -> list[_Result]:
        results = []
        for array, offsets in product(self.arrays, product(*map(range, patch))):
            if (version := self.versions.latest.get(array, array)) is None:
                raise NotFusable
            places = map(sizes.add, self.grid.counters, map(Const, offsets))
            lengths = map(short_length, self.versions.shape(array))
            axes = [[next(places)] if n is None else [*map(Const, range(n))] for n in lengths]
            for index in product(*axes):
                exists = point.all_of([*map(point.below, index, point.shape(array))])
                results.append(_Result(Load(array, index), point.element(version, index), exists))
        return results

    def split(self, patch: list[int] | None) -> None:
        """Each iteration over the inner points takes a `patch` of them, which share values.

        With none, the rim's loop takes all the points.
        """
        point = Point(self.grid, self.versions, inner=True)
        self.inner = self._results(point, patch) if patch else []
        self.patch, self.margins = patch or self.patch, point.margins

    def assumptions(self) -> list[Expr]:
        return self.grid.assumptions(*(sizes.equal(*pair) for pair in self.versions.known.items()))

    def used(self, roots: Iterable[Expr]) -> dict[Var, Expr]:
        """The numbered values that go into these, each after those that it uses."""
        needed = walk.variables(*roots)
        for var, expr in reversed(self.grid.values.items()):
            if var in needed:
                needed |= walk.variables(expr)
        return {var: expr for var, expr in self.grid.values.items() if var in needed}

    def values(self, results: list[_Result]) -> dict[Var, Expr]:
        return self.used([*self.checks, *(e for r in results for e in (r.value, r.exists))])

    def loads(self) -> list[Load]:
        values = self.values(self.rim + self.inner).values()
        return [expr for expr in values if isinstance(expr, Load)]

    def varying(self, results: list[_Result]) -> Iterator[Expr]:
        """Those of its values that differ from point to point."""
        varying = set(self.grid.counters)
        for var, expr in self.values(results).items():
            if walk.variables(expr) & varying:
                varying.add(var)
                yield expr

    def work(self, results: list[_Result]) -> int:
        """In additions."""
        load, values = self.program.device.load_cost, self.varying(results)
        return sum(load if isinstance(e, Load) else temporaries.own_cost(e) for e in values)

    def reads_only_its_own(self, array: Buffer) -> bool:
        """Whether no point reads what another stores, so that the array can change in place."""
        lengths = [*map(short_length, self.versions.shape(array))]
        loads = (load for load in self.values(self.rim).values() if isinstance(load, Load))
        return all(
            tuple(at for at, n in zip(load.index, lengths, strict=True) if n is None)
            == self.grid.counters
            for load in loads
            if load.buffer is array
        )

    def statements(
        self,
        source: Callable[[Load], Load],
        target: Callable[[Load], Load],
        is_early: Callable[[Load], bool],
        changing: set[Var],
    ) -> tuple[Block, Block]:
        """What can come before any change to `changing`, and the rest.

        What is alike at every point is worked out once, if all its loads are early.
        """
        values, levels = self.values(self.rim + self.inner), dict.fromkeys(changing, 1)
        levels |= dict.fromkeys(self.grid.counters, 2)
        for var, expr in values.items():
            late = isinstance(expr, Load) and not is_early(expr)
            levels[var] = max([2 * late, *(levels.get(v, 0) for v in walk.variables(expr))])
        ahead, written = (list[ir.Statement](), list[ir.Statement]()), dict[Var, Expr]()
        for var, expr in values.items():
            is_test = var.dtype == ir.BOOL and isinstance(expr, Op) and var not in self.checks
            if levels[var] < 2 and is_test:  # which is cheaper than an argument
                written[var] = _written(expr, written)
            elif levels[var] < 2:
                written[var] = name = self._name(var)
                ahead[levels[var]].append(ir.Let(name, _written(expr, written), origin=self.origin))
        counters = self.program.indices(self.grid.extents)
        written |= zip(self.grid.counters, counters, strict=True)
        rim = self._body(self.rim, dict(written), source, target)
        if not self.inner:
            nests = walk.array_loops(counters, self.grid.extents, rim, self.origin)
            return tuple(ahead[0]), (*ahead[1], *_noted(nests))
        if counters[1:] and not self.program.device.is_gpu and set(self.patch) == {1}:
            body = self._body(self.inner, written, source, target)
            nests = row_by_row(self.program, counters, self.grid.extents, self.margins, body, rim)
            return tuple(ahead[0]), (*ahead[1], *_noted(nests))
        lengths = self._patches()
        inner = self._inner_loops(
            counters, lengths, self._body(self.inner, written, source, target)
        )
        has_rim = any(map(any, self.margins))
        edges = self._rim_loop(counters, rim) if has_rim else ()
        return tuple(ahead[0]), (*ahead[1], *_noted(inner + edges))

    def _name(self, var: Var) -> Var:
        names, expr = self.grid.names, self.grid.values[var]
        like = expr.args[0] if isinstance(expr, Op) and expr.name == "cast" else var
        name = names.get(var) or (isinstance(like, Var) and names.get(like)) or "term"
        return self.program.variable(self.program.names.wanted.get(name, name), var.dtype, "_at")

    def _body(
        self,
        results: list[_Result],
        written: dict[Var, Expr],
        source: Callable[[Load], Load],
        target: Callable[[Load], Load],
    ) -> Block:
        """All the loads come before any store."""
        values = {var: expr for var, expr in self.values(results).items() if var not in written}
        uses = Counter(part for expr in values.values() for part in walk.parts(expr))
        kept = walk.variables(*self.checks, *(e for r in results for e in (r.value, r.exists)))
        body: list[ir.Statement] = []
        for var, expr in values.items():
            written[var] = _written(source(expr) if isinstance(expr, Load) else expr, written)
            if var in kept or uses[var] > 1 or len([*walk.parts(written[var])]) > _LONGEST_LINE:
                body.append(ir.Let(name := self._name(var), written[var], origin=self.origin))
                written[var] = name
        for result in results:
            place = target(result.place)
            index = tuple(_written(at, written) for at in place.index)
            store = ir.Store(
                place.buffer, index, _written(result.value, written), origin=self.origin
            )
            body += walk.guarded(_written(result.exists, written), store)
        return tuple(body)

    def _patches(self) -> list[Expr]:
        """How many fit along each axis."""
        counts = []
        for extent, margins, rows in zip(self.grid.extents, self.margins, self.patch, strict=True):
            room = sizes.larger(sizes.subtract(extent, Const(sum(margins))), ZERO)
            counts.append(sizes.divide_up(room, Const(rows)) if rows > 1 else room)
        return counts

    def inner_cells(self) -> Expr:
        return sizes.product([*self._patches(), *map(Const, self.patch)]) if self.inner else ZERO

    def _inner_loops(self, counters: ir.Index, lengths: list[Expr], body: Block) -> Block:
        steps, (low, _) = self.program.indices(self.grid.extents), self.margins[-1]
        places = [
            sizes.add(Const(margin), sizes.multiply(Const(rows), step))
            for (margin, _), rows, step in zip(self.margins, self.patch, steps, strict=True)
        ]
        if self.program.device.is_gpu and any(self.margins[-1]):  # a warp's stores stay aligned
            last, end = steps[-1], sizes.add(Const(low), lengths[-1])
            inside = sizes.all_of(sizes.at_most(Const(low), last), sizes.below(last, end))
            body = (ir.If(inside, body, origin=self.origin),)
            places[-1], lengths = last, [*lengths[:-1], self.grid.extents[-1]]
        values = {c: at for c, at in zip(counters, places, strict=True) if isinstance(c, Var)}
        return walk.array_loops(
            steps, tuple(lengths), sizes.substitute_in(body, values), self.origin
        )

    def _rim_loop(self, counters: ir.Index, body: Block) -> Block:
        """It counts through a box for each axis: the points that are inner along those before."""
        extents, lows = self.grid.extents, [Const(low) for low, _ in self.margins]
        item, places, lets = self.program.variable("edge"), list[Expr](), list[ir.Statement]()
        let = partial(self.program.let, lets, self.origin)
        lengths = map(sizes.multiply, self._patches(), map(Const, self.patch))
        inner, rest = [let("inner", length) for length in lengths], item
        for axis, (extent, low) in enumerate(zip(extents, lows, strict=True)):
            box = [*inner[:axis], sizes.subtract(extent, inner[axis]), *extents[axis + 1 :]]
            at = [*sizes.unflatten(rest, [sizes.larger(length, ONE) for length in box])]
            across = let("across", at[axis])
            at[axis] = sizes.add(across, sizes.select(sizes.below(across, low), ZERO, inner[axis]))
            at[:axis] = map(sizes.add, at[:axis], lows)
            earlier = zip(places, at, strict=False)
            places = [sizes.select(sizes.below(rest, ZERO), *pair) for pair in earlier] or at
            rest = let("rest", sizes.subtract(rest, sizes.product(box)))
        pairs = zip(counters, places, strict=True)
        lets += [ir.Let(c, at, origin=self.origin) for c, at in pairs if isinstance(c, Var)]
        count = sizes.subtract(sizes.product(extents), self.inner_cells())
        return walk.array_loops([item], (count,), (*lets, *body), self.origin)


def _written(expr: Expr, written: dict[Var, Expr]) -> Expr:
    if isinstance(expr, Var):
        return written.get(expr, expr)
    return walk.with_operands(expr, lambda operand: _written(operand, written))


def _noted(nests: Block) -> Block:
    return tuple(replace(nest, note=SWEEP_NOTE) for nest in nests if isinstance(nest, ir.For))
