"""Takes each row of a large grid through several rounds of a time loop while it is in the cache.

Each nest of a round is a *stage*. A stage may do a row once the earlier ones have done the rows
within its reach, so it runs a fixed *lag* behind them. A thread takes a band of rows, which shrinks
by the lag at both ends. A second pass fills the wedges that this leaves between the bands:

    rounds ^   /  1st  \\ 2nd /  1st  \\ 2nd /
           |  /  pass   \\   /  pass   \\   /      -> rows, as a ring

Every element is computed once, by the same operations. Rows form a ring, which covers periodic
boundaries. A plane of a 3-D grid is too large for the cache, so its rows go in slanted tiles too.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations, product, takewhile

import numpy as np

from ports import ir
from ports.ir import dependences, polyhedra, sizes, walk
from ports.ir.nodes import ONE, ZERO, Block, Buffer, Const, Expr, Op, Statement, Var
from ports.schedule import short_axes
from ports.schedule.cells.trace import Trace
from ports.schedule.device import DeviceProgram
from ports.schedule.rebinding import renamings

NOTE = "Rows go through several rounds while they are in the cache"
_FEW = 32  # elements along an axis that is no part of the grid
_FARTHEST = 8  # rows, that a stage may reach
_LONGEST_PERIOD = 3  # rounds, until arrays that change names have their own again
_MOST_STATEMENTS = 400


class _Unsuited(Exception):
    pass


@dataclass(frozen=True)
class _Along:
    """How a stage runs along one axis. At `counter`, it is said to be at `counter + centre`."""

    counter: Var
    start: Expr
    stop: Expr
    centre: int
    reach: dict[Buffer, set[int]]  # from there, of what it reads or writes
    written: dict[Buffer, set[int]]


@dataclass(frozen=True)
class _Stage:
    axes: list[_Along]
    body: Block


def in_bands(program: DeviceProgram, block: Block) -> Block:
    done: list[Statement] = []
    for statement in block:
        if isinstance(statement, ir.For) and not statement.parallel:
            try:
                done += _Bands(program, statement).statements()
                continue
            except _Unsuited:
                pass
        if not walk.is_parallel(statement):
            statement = walk.with_blocks(statement, partial(in_bands, program))
        done.append(statement)
    return tuple(done)


def _require(holds: object) -> None:
    if not holds:
        raise _Unsuited


class _Bands:
    def __init__(self, program: DeviceProgram, loop: ir.For) -> None:
        self.program, self.original, self.origin = program, loop, loop.origin
        used = walk.used_buffers(loop.body)
        self.size = sum(program.elements(a) for a in used if program.was_captured(*a.shape))
        _require(self.size >= program.device.bands_from and not walk.outer_assigned(loop.body))
        rounds = sizes.extent(loop)
        _require(program.estimate(rounds) >= 4 or not program.was_captured(rounds))
        _require(not walk.buffers([loop.start, loop.stop]))
        self.logs = tuple(s for s in loop.body if self._is_a_log(s))
        self.loop = loop = replace(loop, body=tuple(s for s in loop.body if s not in self.logs))
        self.turn = program.another(loop.var)  # as a period begins
        self.made = tuple(replace(s, fill=None) for s in loop.body if isinstance(s, ir.Alloc))
        self.work, self.period = self._one_period()
        _require(sum(1 for _ in walk.statements(self.work)) <= _MOST_STATEMENTS)
        inside = {s.buffer for s in walk.find(self.work, ir.Alloc)}
        self.arrays = sorted(walk.written_buffers(self.work) - inside, key=lambda a: a.name)
        self.grid = {array: self._long_axes(array) for array in self.arrays}
        rank = min(map(len, self.grid.values()), default=0)
        _require(rank >= 2)
        self.lengths = [
            max((array.shape[axes[n]] for array, axes in self.grid.items()), key=program.estimate)
            for n in range(min(rank - 1, 2))
        ]
        self.varying = walk.varying((loop, *self.work)) | {self.turn}
        _require(not walk.variables(*self.lengths) & self.varying)
        self.assumed: list[Expr] = []
        self.stages = {id(s): self._stage(s) for s in self.work if not isinstance(s, ir.Let)}
        lets = (s for s in self.work if isinstance(s, ir.Let))
        _require(not walk.read_buffers(lets) & program.with_aliases({*self.arrays}))
        if self.logs:  # their loop does not rename arrays
            lets = (s for s in loop.body if isinstance(s, ir.Let))
            _require(
                self.period == 1 or not walk.read_buffers((*lets, *self.logs)) & {*program.aliases}
            )
        self.lags = [self._lags(n) for n in range(len(self.lengths))]

    def _is_a_log(self, statement: Statement) -> bool:
        """As `times[step] = step * dt`, which has nothing to do with the grid."""
        if not isinstance(statement, ir.Store) or statement.buffer in self.program.aliases:
            return False
        body, array = self.original.body, statement.buffer
        changed = self.program.with_aliases(walk.written_buffers(body))
        is_alone = len(walk.users(body, array)) == 1 and array not in walk.declared(body)
        return is_alone and not walk.read_buffers([statement]) & (changed | walk.declared(body))

    def _one_period(self) -> tuple[Block, int]:
        """As many rounds as bring the arrays back to their names, with no renaming left in them."""
        loop, work = self.loop, list[Statement]()
        names: dict[Buffer, Buffer] = {}
        for made in self.made:
            steady = not walk.variables(*made.buffer.shape) & walk.varying((loop,))
            _require(steady and made.buffer not in self.program.aliases)
        for count in range(_LONGEST_PERIOD):
            own: Block = ()
            for statement in loop.body:
                if pairs := dict(renamings(statement)):
                    _require({*pairs} == {*pairs.values()} == {*vars(statement)["targets"]})
                    names = names | {name: names.get(old, old) for name, old in pairs.items()}
                    continue
                own += walk.with_arrays(self._as_nests(statement), names)
            own = sizes.substitute_in(own, {loop.var: sizes.add(self.turn, Const(count))})
            work += short_axes.with_own_names(self.program, own)
            if all(name is array for name, array in names.items()):
                return tuple(work), count + 1
        raise _Unsuited

    def _as_nests(self, statement: Statement) -> Block:
        if isinstance(statement, ir.Alloc):
            return self.program.refilling(replace(statement, origin=self.origin))
        _require(walk.is_parallel(statement) or isinstance(statement, ir.Let | ir.Store))
        _require(not walk.needs_host((statement,)) and not getattr(statement, "carried", ()))
        local = (made.buffer.shape for made in walk.find((statement,), ir.Alloc))
        _require(not any(walk.variables(*shape) & walk.varying((self.loop,)) for shape in local))
        return (statement,)

    def _long_axes(self, array: Buffer) -> list[int]:
        return [axis for axis, size in enumerate(array.shape) if self.program.estimate(size) > _FEW]

    def _stage(self, statement: Statement) -> _Stage:
        nest = walk.parallel_box(statement) if isinstance(statement, ir.For) else []
        body = nest[-1].body if nest else (statement,)
        _require(not walk.leaves_loop(body))
        whole = ir.For(self.program.variable("once"), ZERO, ONE, (statement,), origin=self.origin)
        places: list[tuple[ir.Load, bool, walk.Loops]] = []
        for step in Trace(self.program, whole).steps({}):
            own = step.statement
            found = [(p, False) for e in walk.own_expressions(own) for p in walk.loads(e)]
            found += [(own.place, True)] if isinstance(own, ir.Store) else []
            for place, writes in found:
                if place.buffer in self.grid:
                    index = tuple(map(step.closed, place.index))
                    places.append((ir.Load(place.buffer, index), writes, step.loops[1:]))
        axes = [self._along(n, nest, places) for n in range(len(self.lengths))]
        counters = {along.counter for along in axes}
        _require(len(counters) == len(axes))
        return _Stage(axes, walk.renest([n for n in nest if n.var not in counters], body))

    def _along(
        self, axis: int, nest: list[ir.For], places: list[tuple[ir.Load, bool, walk.Loops]]
    ) -> _Along:
        def position(place: ir.Load) -> Expr:
            return place.index[self.grid[place.buffer][axis]]

        stored = next((position(place) for place, writes, _ in places if writes), None)
        _require(stored)
        assert stored
        loop = next((n for n in nest if n.var in walk.variables(stored)), None)
        counter, start, stop = (
            (loop.var, loop.start, loop.stop)
            if loop
            else (self.program.variable("only"), stored, sizes.add(stored, ONE))
        )
        free = walk.variables(start, stop)
        _require(not (free & self.varying or walk.buffers([start, stop]) or walk.can_fail(start)))
        _require(not any(var.name.startswith("<") for var in free))
        reach: dict[Buffer, set[int]] = {}
        written: dict[Buffer, set[int]] = {}
        for place, writes, loops in places:
            known = [*dependences.size_guards(self.program)]
            known += [fact for around in loops for fact in sizes.inside(around)]
            offsets = {*self._offsets(position(place), counter if loop else stored, axis, known)}
            _require(offsets)
            for table in (reach, written)[: 1 + writes]:
                table.setdefault(place.buffer, set()).update(offsets)
        widest = reach[max(reach, key=self.program.elements)]
        centre = (min(widest) + max(widest)) // 2 if loop else 0
        reach, written = (
            {array: {at - centre for at in found} for array, found in table.items()}
            for table in (reach, written)
        )
        return _Along(counter, start, stop, centre, reach, written)

    def _offsets(self, at: Expr, here: Expr, axis: int, known: list[Expr]) -> Iterator[int]:
        """The least and the most that an index may be ahead of `here`, round the ring."""
        choices = (
            part for part in walk.parts(at) if isinstance(part, Op) and part.name == "select"
        )
        if choice := next(choices, None):
            test, *sides = choice.args
            for side, holds in zip(sides, (test, sizes.negate(test)), strict=True):
                if polyhedra.possible(more := [*known, *polyhedra.affine_parts([holds])]):
                    yield from self._offsets(walk.replaced(at, choice, side), here, axis, more)
            return
        gap, length = sizes.subtract(at, here), self.lengths[axis]
        terms = sizes.terms(gap)
        offset = terms.pop(ONE, 0)
        match [*terms.items()]:
            case [(Var() as size, 1 | -1)] if (
                self.program.was_captured(size)
                and size not in self.varying
                and (self.program.estimate(size) == self.program.estimate(length))
            ):
                self.assumed.append(sizes.equal(size, length))
                terms = {}
        if not terms:
            _require(abs(offset) <= _FARTHEST)
            yield offset
            return
        _require(polyhedra.is_affine(gap))
        for turned in gap, sizes.add(gap, length), sizes.subtract(gap, length):
            ahead, behind = (_most(side, known) for side in (turned, sizes.subtract(ZERO, turned)))
            if max(ahead, behind) <= _FARTHEST:
                yield from (ahead, -behind)
                return
        raise _Unsuited

    def _lags(self, axis: int) -> tuple[list[int], int]:
        """Of each stage, and how much each period adds to them."""
        stages = [stage.axes[axis] for stage in self.stages.values()]
        lags: list[int] = []
        for stage in stages:
            earlier = zip(lags, stages, strict=False)
            lags.append(max((lag + d for lag, s in earlier for d in _gaps(s, stage)), default=0))
        pairs = product(zip(lags, stages, strict=True), repeat=2)
        needs = (one + gap - two for (one, a), (two, b) in pairs for gap in _gaps(a, b))
        return lags, max(1, *lags, *needs)

    def _tile(self) -> tuple[int, int]:
        """How many periods go at once, and how many rows of a plane."""
        program, (_, slope), estimate = self.program, self.lags[0], self.program.estimate
        row = self.size * max(np.dtype(array.dtype).itemsize for array in self.arrays)
        room = program.device.core_cache_bytes * estimate(sizes.product(self.lengths)) // row
        if len(self.lengths) == 1:
            return max((min(room, 34) - 2) // slope, 2), 0
        periods = max(8 // slope, 2)
        return periods, max(room // (periods * slope + 2) - self.lags[1][1], 8)

    def statements(self) -> Block:
        program, loop, origin, lets = self.program, self.loop, self.origin, list[Statement]()

        def let(name: str, value: Expr) -> Var:
            lets.append(ir.Let(var := program.variable(name), value, origin=origin))
            program.hints[var] = program.estimate(value)
            return var

        (most, self.width), (_, slope), rows = self._tile(), self.lags[0], self.lengths[0]
        cells = sizes.product(max(self.arrays, key=program.elements).shape)
        self.bands = let("bands", ir.Call("runtime", "chunk_count", (rows, cells)))
        program.hints[self.bands] = 1
        self.height = sizes.floor_divide(rows, self.bands)
        fitting = sizes.floor_divide(self.height, Const(2 * slope))
        depth = let("at_once", sizes.smaller(fitting, Const(most)))
        whole = sizes.larger(sizes.floor_divide(sizes.extent(loop), Const(self.period)), ZERO)
        holds = sizes.all_of(
            sizes.below(ONE, sizes.multiply(Const(self.period), depth)), *self._fits(most)
        )
        periods = let("periods", sizes.select(holds, whole, ZERO))
        ahead, lets = tuple(lets), []
        half, band, front, period = map(program.variable, ("half", "band", "front", "period"))
        done = let("done", sizes.multiply(depth, sizes.floor_divide(half, Const(2))))
        is_wedge = sizes.equal(Op("remainder", (half, Const(2)), ir.INT), ONE)
        count = let("count", sizes.smaller(depth, sizes.subtract(periods, done)))
        each, lets, program.hints[count] = tuple(lets), [], most
        top, bottom = (
            let(name, sizes.floor_divide(sizes.multiply(rows, at), self.bands))
            for name, at in (("top", band), ("bottom", sizes.add(band, ONE)))
        )
        tile, time = program.variable("tile"), sizes.add(done, period)
        start = sizes.add(loop.start, sizes.multiply(Const(self.period), time))
        body: Block = (ir.Let(self.turn, start, origin=origin),)
        for statement in self.work:
            if id(statement) not in self.stages:
                body += (statement,)
                continue
            at = [*self.stages].index(id(statement))
            lags = [
                sizes.add(Const(own[at]), sizes.multiply(Const(each_period), period))
                for own, each_period in self.lags
            ]
            row = sizes.subtract(sizes.add(top, front), lags[0])
            in_band = sizes.all_of(
                sizes.at_most(sizes.add(top, lags[0]), row),
                sizes.below(sizes.add(row, lags[0]), bottom),
            )
            in_wedge = sizes.below(row, sizes.add(top, lags[0]))
            own = self._at_row(self.stages[id(statement)], row, tile, lags[1:])
            body += (ir.If(sizes.select(is_wedge, in_wedge, in_band), own, origin=origin),)
        counts = [(front, sizes.add(self.height, ONE)), (period, count)]
        if self.width:
            slanted = sizes.add(self.lengths[1], Const(2 * most * self.lags[1][1]))
            counts.insert(0, (tile, sizes.divide_up(slanted, Const(self.width))))
        inner = [ir.For(var, ZERO, stop, (), implicit=True, origin=origin) for var, stop in counts]
        body = *lets, *walk.renest(inner, body)
        shared = ir.For(band, ZERO, self.bands, body, True, implicit=True, origin=origin)
        halves = sizes.multiply(Const(2), sizes.divide_up(periods, depth))
        note = f"{loop.note}. {NOTE}"
        banded = replace(loop, var=half, start=ZERO, stop=halves, body=(*each, shared), note=note)
        rest = sizes.add(loop.start, sizes.multiply(Const(self.period), periods))
        kept = (s for s in self.original.body if isinstance(s, ir.Let) or s in self.logs)
        logging = (replace(loop, stop=rest, body=tuple(kept)),) * bool(self.logs)
        return (
            *ahead,
            ir.If(sizes.below(ZERO, periods), (*self.made, banded, *logging), origin=origin),
            replace(self.original, start=rest),
        )

    def _fits(self, periods: int) -> list[Expr]:
        """No stage may leave the ring, and no two arrays may be one."""
        tests = [
            sizes.at_most(Const(periods * s), n)
            for (_, s), n in zip(self.lags[1:], self.lengths[1:], strict=True)
        ]
        tests += self.assumed
        for stage in self.stages.values():
            for along, length in zip(stage.axes, self.lengths, strict=True):
                start, stop = (sizes.add(n, Const(along.centre)) for n in (along.start, along.stop))
                tests += sizes.at_most(ZERO, start), sizes.at_most(stop, length)
        known = dependences.size_guards(self.program)
        tests = [t for t in dict.fromkeys(tests) if polyhedra.possible([*known, sizes.negate(t)])]
        used = sorted(walk.used_buffers(self.work), key=lambda array: array.name)
        return tests + [
            ir.Distinct(ir.Whole(one), ir.Whole(two))
            for one, two in combinations(used, 2)
            if two in self.program.with_aliases({one}) and {one, two} & {*self.arrays}
        ]

    def _at_row(self, stage: _Stage, row: Expr, tile: Var, lags: list[Expr]) -> Block:
        along, origin = stage.axes[0], self.origin
        body = self._in_tile(stage.axes[1], stage.body, tile, *lags) if lags else stage.body
        turned = sizes.select(sizes.below(row, ZERO), sizes.add(row, self.lengths[0]), row)
        counter, place = along.counter, sizes.subtract(turned, Const(along.centre))
        is_own = sizes.all_of(sizes.at_most(along.start, counter), sizes.below(counter, along.stop))
        return ir.Let(counter, place, origin=origin), ir.If(is_own, body, origin=origin)

    def _in_tile(self, along: _Along, body: Block, tile: Var, lag: Expr) -> Block:
        """A stage starts at its lag and goes once round the ring, so it may be on a second lap."""
        length, width, origin = self.lengths[1], Const(self.width), self.origin
        lap, start, stop = map(self.program.variable, ("lap", "start", "stop"))
        self.program.hints |= {start: 0, stop: self.width}
        first = sizes.subtract(sizes.multiply(width, tile), lag)
        ends = (
            sizes.larger(first, lag),
            sizes.smaller(sizes.add(first, width), sizes.add(length, lag)),
        )
        back = sizes.add(sizes.multiply(lap, length), Const(along.centre))
        low, high = (sizes.subtract(end, back) for end in ends)
        body = (
            ir.Let(start, sizes.larger(low, along.start), origin=origin),
            ir.Let(stop, sizes.smaller(high, along.stop), origin=origin),
            ir.For(along.counter, start, stop, body, True, implicit=True, origin=origin),
        )
        return (ir.For(lap, ZERO, Const(2), body, implicit=True, origin=origin),)


def _most(gap: Expr, known: list[Expr]) -> int:
    """From zero to just beyond the farthest that a stage may reach."""
    passes = (
        polyhedra.possible([*known, sizes.below(Const(n), gap)]) for n in range(_FARTHEST + 1)
    )
    return sum(takewhile(bool, passes))


def _gaps(one: _Along, two: _Along) -> list[int]:
    """How far apart two stages may be when they touch one element, and one of them writes it."""
    return [
        abs(a - b)
        for writer, other in ((one, two), (two, one))
        for array, offsets in writer.written.items()
        for a, b in product(offsets, other.reach.get(array, ()))
    ]
