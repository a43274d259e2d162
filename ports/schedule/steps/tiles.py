"""The code of one thread, for a block that takes a tile of a grid through several rounds.

The grid is taken to wrap round, so a tile at an edge is like any other. Wrong values creep in from
a tile's rim at a known pace, so the tiles overlap and only each one's middle is stored. A thread
keeps its points in registers, and reads its neighbours' from shared memory.

A small grid's tile stays where it is. A large grid's is one slice thick, and *streams* along the
first axis, with each round a little behind the one before:

    for each slice i:  load u0[i];  u1[i - 1] = f(u0);  u2[i - 2] = f(u1);  store u2[i - 2]
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ports import ir
from ports.ir import folds, sizes, walk
from ports.ir.nodes import BOOL, INT, ONE, ZERO, Block, Buffer, Const, Expr, Load, Op, Var
from ports.schedule import partition
from ports.schedule.device import DeviceProgram

Offset = tuple[int, ...]
_Rooms = dict[tuple[str, ir.Index, int], Buffer]  # of shared memory, which sweeps use in turn
LONGEST_AXIS = 2**30  # so that a place has 32 bits
_PLACE = "uint32"
_UNROLLED = 2  # slices in one iteration, at least


class Field(NamedTuple):
    """An array over the grid, or one of its components along short axes."""

    array: Buffer
    component: ir.Index

    @classmethod
    def of(cls, place: Load) -> "Field":
        return cls(place.buffer, tuple(at for at in place.index if isinstance(at, Const)))


def _bytes(field: Field) -> int:
    return np.dtype(field.array.dtype).itemsize


def _offset(place: Load, counters: Sequence[Var]) -> Offset:
    """Each index that is not a constant is a counter, or `(counter + n) % extent`."""
    moving = (at for at in place.index if not isinstance(at, Const))
    unwrapped = (at.args[0] if isinstance(at, Op) else at for at in moving)
    gaps = [*map(sizes.subtract, unwrapped, counters)]
    assert all(isinstance(gap, Const) for gap in gaps)
    return tuple(sizes.constant(gap) or 0 for gap in gaps)


class Footprint:
    """Where a round reads its state. The first axis is apart from the rest if the tile streams."""

    def __init__(self, loads: Iterable[Load], counters: Sequence[Var], streams: bool) -> None:
        reads = [(Field.of(load), _offset(load, counters)) for load in loads]
        along = zip(*(offset for _, offset in reads), [0] * len(counters), strict=True)
        self.reach = [(-min(each), max(each)) for each in along]  # before a point, and after it
        others = [(field, offset[0] * streams) for field, offset in reads if any(offset[streams:])]
        # Slices from the one that a round is given to the one that it computes. Other threads see
        # a slice only after the next barrier.
        self.lag = max([self.reach[0][1], *(at + 1 for _, at in others)]) * streams
        oldest = {field: 0 for field, _ in reads}
        for field, offset in reads:
            oldest[field] = min(oldest[field], offset[0] * streams)
        # Of one point's values, how many 32-bit words a round keeps from one slice to the next.
        self.words = sum(_bytes(field) * (self.lag - at) for field, at in oldest.items()) / 4
        self.slices: dict[Field, int] = {}  # in shared memory, for each round
        for field, at in others:
            self.slices[field] = max(self.slices.get(field, 0), self.lag - at + 1)

    def shared_bytes(self, points: int) -> int:
        return points * sum(_bytes(field) * count for field, count in self.slices.items())


def on_tiles(program: DeviceProgram, kernel: ir.Kernel) -> Block:
    rooms: _Rooms = {}
    threads, lets = set[int](), list[ir.Let]()

    def change(statement: ir.Statement) -> Block:
        nest = walk.perfect_nest(statement)
        if not (nest and nest[0].note and (tiling := nest[-1].tiling)):
            return (statement,)
        threads.add(tiling.threads)
        if not tiling.slices:
            return _Staying(program, nest, tiling, rooms).loop()
        lets.append(ir.Let(program.variable("due"), sizes.extent(nest[-1]), origin=kernel.origin))
        return _Streaming(program, nest, tiling, rooms).loop(lets[-1].var)

    body = walk.map_statements(kernel.body, change)
    if not threads:
        return (kernel,)
    (block,), width = threads, partition.iterations(body, parallel_only=True)
    body = *(ir.Alloc(room, origin=kernel.origin) for room in rooms.values()), *body
    known = *kernel.sizes, *(let.var for let in lets if kernel.sizes)
    changed = replace(kernel, body=body, width=width, sizes=known, threads=block, block_sums=None)
    return *lets, changed


class _Tile:
    """A thread has `tiling.rows` neighbouring points along the tile's first axis."""

    def __init__(
        self, program: DeviceProgram, nest: list[ir.For], tiling: ir.Tiling, rooms: _Rooms
    ) -> None:
        *self.grid, self.rounds = nest
        self.program, self.tiling, self.origin = program, tiling, nest[0].origin
        self.counters, self.streams = [loop.var for loop in self.grid], bool(tiling.slices)
        loads = [load for expr in walk.expressions(self.rounds.body) for load in walk.loads(expr)]
        named = {load.buffer.name: load.buffer for load in loads}
        self.sources = {after: named[before] for before, after in tiling.arrays}
        self.results = {self._field(s): s.place for s in walk.find(self.rounds.body, ir.Store)}
        loads = [load for load in loads if Field.of(load) in self.results]
        self.reads = {load: (Field.of(load), _offset(load, self.counters)) for load in loads}
        self.footprint = Footprint(loads, self.counters, self.streams)
        self.first: list[ir.Statement] = []  # what a thread does before it takes any step
        self.let = partial(program.let, self.first, self.origin)
        self.row, self.item = program.variable("row"), program.variable("item")
        self._find_place()
        self.values = {field: self.registers(field, "_own") for field in self.results}
        self.shared: dict[Field, Buffer] = {}
        for field, slices in self.footprint.slices.items():
            shape = tuple(map(Const, (*(tiling.rounds, slices) * self.streams, *tiling.sides)))
            key = field.array.dtype, shape, len(self.shared)
            if key not in rooms:
                name = program.names.fresh(self._name(field) + "_tile")
                rooms[key] = Buffer(name, field.array.dtype, shape, home="block")
            self.shared[field] = rooms[key]

    def _field(self, store: ir.Store) -> Field:
        return Field.of(Load(self.sources[store.buffer.name], store.index))

    def _name(self, field: Field) -> str:
        return self.program.names.wanted[field.array.name].removesuffix("_now")

    def _find_place(self) -> None:
        """The block's tile; and where a point is in that and in the grid, and if it is stored."""
        tiling, across = self.tiling, self.grid[self.streams :]
        rims = [[tiling.rounds * n for n in ends] for ends in self.footprint.reach[self.streams :]]
        pitches = [side - sum(rim) for side, rim in zip(tiling.sides, rims, strict=True)]
        steps = map(Const, [tiling.slices] * self.streams + pitches)
        self.counts = [*map(sizes.divide_up, (loop.stop for loop in self.grid), steps)]
        rank = Op("block_rank", (), INT)
        number = Op("quotient", (sizes.subtract(self.item, rank), Const(tiling.threads)), INT)
        self.tile = [self.let("tile", at) for at in sizes.unflatten(number, self.counts)]
        lanes = sizes.unflatten(rank, [*map(Const, tiling.sides)])
        self.local: list[Expr] = [self.let("lane", at) for at in lanes]
        self.local[0] = sizes.add(sizes.multiply(Const(tiling.rows), self.local[0]), self.row)
        self.places, self.unwrapped, kept = list[Expr](), list[Expr](), list[Expr]()
        for loop, tile, at, pitch, (low, _) in zip(
            across, self.tile[self.streams :], self.local, pitches, rims, strict=True
        ):
            beyond = sizes.add(sizes.multiply(Const(pitch), tile), sizes.subtract(at, Const(low)))
            kept += sizes.at_most(Const(low), at), sizes.below(at, Const(low + pitch))
            kept.append(sizes.below(beyond, loop.stop))
            self.unwrapped.append(beyond)  # for stores, whose rows then share one address
            self.places.append(_wide(self.for_rows("place", _wrapped(beyond, loop.stop))))
        self.kept = self.for_rows("is_kept", sizes.all_of(*kept))

    def table(self, name: str, counter: Var, count: int, value: Expr) -> Load:
        """`value`, worked out beforehand for each value of a short loop's counter."""
        room = Buffer(self.program.names.fresh(name), value.dtype, (Const(count),), home="thread")
        filling = walk.unrolled(counter, Const(count), (self.set(Load(room, (counter,)), value),))
        self.first += ir.Alloc(room, origin=self.origin), filling
        return Load(room, (counter,))

    def for_rows(self, name: str, value: Expr) -> Expr:
        if self.row not in walk.variables(value):
            return self.let(name, value)
        return self.table(name, self.row, self.tiling.rows, value)

    def registers(self, field: Field, use: str, *shape: int) -> Buffer:
        name, lengths = (
            self.program.names.fresh(self._name(field) + use),
            (*shape, self.tiling.rows),
        )
        room = Buffer(name, field.array.dtype, tuple(map(Const, lengths)), home="thread")
        self.first.append(ir.Alloc(room, origin=self.origin))
        return room

    def set(self, place: Load, value: Expr) -> ir.Statement:
        return ir.Store(place.buffer, place.index, value, origin=self.origin)

    def own(self, field: Field) -> Load:
        return Load(self.values[field], (self.row,))

    def each_row(self, body: Iterable[ir.Statement]) -> ir.For:
        return walk.unrolled(self.row, Const(self.tiling.rows), (*body,))

    def barrier(self) -> ir.Statement:
        return ir.Evaluate(Op("block_sync", (), BOOL), origin=self.origin)

    def in_grid(self, field: Field, array: Buffer, *point: Expr) -> Load:
        at = dict(zip(self.counters, point, strict=True))
        return Load(array, tuple(sizes.substitute(n, at) for n in self.results[field].index))

    def stored(self, *leading: Expr) -> ir.For:
        stores = tuple(
            self.set(self.in_grid(field, place.buffer, *leading, *self.unwrapped), self.own(field))
            for field, place in self.results.items()
        )
        return self.each_row([ir.If(self.kept, stores, origin=self.origin)])

    def near(self, offset: Offset, mine: Load, theirs: Callable[[ir.Index], Load]) -> Expr:
        """From the thread's own registers, if they have it. `mine` still lacks the row."""
        row, rows = sizes.add(self.row, Const(offset[0])), self.tiling.rows
        own, index = Load(mine.buffer, (*mine.index, row)), [*self.local]
        if not any(offset):
            return own
        for axis, (move, side) in enumerate(zip(offset, self.tiling.sides, strict=True)):
            if move:
                at = sizes.add(index[axis], Const(move))
                at = sizes.larger(at, ZERO) if move < 0 else sizes.smaller(at, Const(side - 1))
                index[axis] = at
        if any(offset[1:]) or abs(offset[0]) >= rows:
            return theirs((*index,))
        is_own = sizes.below(row, Const(rows)) if offset[0] > 0 else sizes.at_most(ZERO, row)
        return sizes.select(is_own, own, theirs((*index,)))

    def without_fixed_values(self, body: Block) -> Block:
        """What is the same in each round and each slice, such as a test of a point's place."""
        known: dict[Var, Expr] = dict(zip(self.counters[self.streams :], self.places, strict=True))
        changing = {self.rounds.var, *self.counters[: self.streams]}

        def is_fixed(expr: Expr) -> bool:
            return not (walk.variables(expr) & changing or self.reads.keys() & walk.loads(expr))

        def hoisted(expr: Expr) -> Expr:
            if expr.dtype != BOOL or not isinstance(expr, Op) or walk.loads(expr):
                return walk.with_operands(expr, hoisted)
            tests = _conjuncts(expr)
            fixed = sizes.substitute(sizes.all_of(*filter(is_fixed, tests)), known)
            if fixed not in flags and isinstance(fixed, Op):
                flags[fixed] = self.for_rows("holds", fixed)
            others = (test for test in tests if not is_fixed(test))
            return sizes.all_of(flags.get(fixed, fixed), *others)

        flags, rest = dict[Expr, Expr](), list[ir.Statement]()
        for statement in body:
            if isinstance(statement, ir.Let) and is_fixed(statement.value):
                name = self.program.names.wanted[statement.var.name]
                known[statement.var] = self.for_rows(name, sizes.substitute(statement.value, known))
            else:
                changing |= walk.varying((statement,))
                rest.append(walk.with_expressions(statement, hoisted))
        self.fixed = known
        return tuple(rest)

    def round(
        self,
        body: Block,
        read: Callable[[Field, Offset], Expr],
        write: Callable[[Field, Expr], Expr] = lambda _, value: value,
    ) -> Block:
        """For one row. It reads first, so that no load waits behind a test."""
        lets: dict[Expr, ir.Let] = {}
        for load, (field, offset) in self.reads.items():
            var = self.program.variable(f"{self._name(field)}_near", load.dtype)
            lets[load] = ir.Let(var, read(field, offset), origin=self.origin)
        done: list[ir.Statement] = [*lets.values()]
        for statement in walk.rewrite_in(body, lambda e: lets[e].var if e in lets else e):
            if isinstance(statement, ir.Store):
                field = self._field(statement)
                statement = self.set(self.own(field), write(field, statement.value))
            done.append(statement)
        return sizes.substitute_in(tuple(done), self.fixed)

    def whole(self, *steps: ir.Statement) -> Block:
        count = sizes.product([*self.counts, Const(self.tiling.threads)])
        note = f"and a block takes a tile through up to {self.tiling.rounds} rounds"
        body = *self.first, *steps
        return (replace(self.grid[0], var=self.item, stop=count, body=body, note=note),)


class _Staying(_Tile):
    def loop(self) -> Block:
        before = {field: self.registers(field, "_before") for field in self.results}
        loads = [
            self.set(self.own(f), self.in_grid(f, f.array, *self.places)) for f in self.results
        ]
        copies = [self.set(Load(held, (self.row,)), self.own(f)) for f, held in before.items()]
        copies += [self.set(Load(to, (*self.local,)), self.own(f)) for f, to in self.shared.items()]

        def read(field: Field, offset: Offset) -> Expr:
            return self.near(
                offset, Load(before[field], ()), lambda at: Load(self.shared[field], at)
            )

        computing = self.each_row(self.round(self.without_fixed_values(self.rounds.body), read))
        body = self.each_row(copies), self.barrier(), computing, self.barrier()
        rounds = replace(self.rounds, body=body, tiling=None)
        return self.whole(self.each_row(loads), rounds, self.stored())


class _Streaming(_Tile):
    def loop(self, due: Var) -> Block:
        """It does `due` rounds. Those that are left of `tiling.rounds` only pass slices on."""
        tiling, extent, rounds = self.tiling, self.grid[0].stop, Const(self.tiling.rounds)
        self.back, self.lag = self.footprint.reach[0][0], self.footprint.lag
        names = "level", "turn", "group", "member"
        self.level, self.turn, group, member = map(self.program.variable, names)
        start = self.let("start", sizes.multiply(Const(tiling.slices), self.tile[0]))
        length = sizes.smaller(sizes.subtract(extent, start), Const(tiling.slices))
        top = sizes.subtract(start, Const(tiling.rounds * self.back))
        coming = self.let("coming", _wrapped(top, extent))
        waiting = {
            field: Load(
                self.registers(field, "_ahead", tiling.ahead),
                (Op("modulo", (member, Const(tiling.ahead)), INT), self.row),
            )
            for field in self.results
        }
        loads = (
            self.set(to, self.in_grid(f, f.array, _wide(coming), *self.places))
            for f, to in waiting.items()
        )
        advance = ir.Assign(coming, self._following(coming), origin=self.origin)
        loading = self.each_row(loads), advance
        self.first.append(walk.unrolled(member, Const(tiling.ahead), loading))

        lead = Const(tiling.rounds * (self.back + self.lag))  # turns before the first result
        turns = self.let("turns", sizes.add(length, lead))
        is_result = sizes.all_of(sizes.at_most(lead, self.turn), sizes.below(self.turn, turns))
        results = self.stored(sizes.add(start, sizes.subtract(self.turn, lead)))
        unrolled = Const(math.lcm(tiling.ahead, _UNROLLED))
        body = (
            ir.Let(
                self.turn, sizes.add(sizes.multiply(unrolled, group), member), origin=self.origin
            ),
            self.each_row(self.set(self.own(field), value) for field, value in waiting.items()),
            *loading,
            walk.unrolled(self.level, rounds, self._level(top, due)),
            ir.If(is_result, (results,), origin=self.origin),
            self.barrier(),
        )
        steps, groups = (walk.unrolled(member, unrolled, body),), sizes.divide_up(turns, unrolled)
        return self.whole(ir.For(group, ZERO, groups, steps, origin=self.origin))

    def _following(self, at: Expr) -> Expr:
        following = Op("add", (at, Const(1, _PLACE)), _PLACE)
        wraps = Op("equal", (following, Op("cast", (self.grid[0].stop,), _PLACE)), BOOL)
        return sizes.select(wraps, Const(0, _PLACE), following)

    def _in_shared(self, field: Field, offset: int, index: ir.Index) -> Load:
        slices = self.footprint.slices[field]
        slot = sizes.add(self.turn, Const((offset - self.lag) % slices))
        return Load(
            self.shared[field], (self.level, Op("modulo", (slot, Const(slices)), INT), *index)
        )

    def _level(self, top: Expr, due: Var) -> Block:
        """Takes a slice from the round before, and computes the one that lags behind it."""
        rounds, depth, level = self.tiling.rounds, self.back + self.lag + 1, self.level
        behind = sizes.subtract(top, sizes.multiply(Const(self.lag), sizes.add(level, ONE)))
        at = self.table("slice", level, rounds, _wrapped(behind, self.grid[0].stop))
        windows = {field: self.registers(field, "_window", rounds, depth) for field in self.results}
        blanks, moves = list[ir.Statement](), list[ir.Statement]()
        for field, window in windows.items():
            held = [Load(window, (level, Const(n), self.row)) for n in range(depth)]
            blanks += (self.set(place, folds.number(0, window.dtype)) for place in held)
            moves += map(self.set, held, [*held[1:], self.own(field)])
        self.first.append(walk.unrolled(level, Const(rounds), (self.each_row(blanks),)))
        for field in self.shared:
            moves.append(
                self.set(self._in_shared(field, self.lag, (*self.local,)), self.own(field))
            )

        def read(field: Field, offset: Offset) -> Expr:
            mine = Load(windows[field], (level, Const(self.back + offset[0])))
            return self.near(offset[1:], mine, lambda at: self._in_shared(field, offset[0], at))

        def write(field: Field, value: Expr) -> Expr:
            return sizes.select(sizes.below(level, due), value, read(field, (0,) * len(self.grid)))

        body = self._without_branches(self.without_fixed_values(self.rounds.body))
        body = self._without_uniform_values(self.round(body, read, write), due)
        computing = sizes.substitute_in((self.each_row(body),), {self.counters[0]: _wide(at)})
        return self.each_row(moves), *computing, self.set(at, self._following(at))

    def _without_branches(self, body: Block) -> Block:
        """Both sides of a choice are computed, so that a thread's points do not wait in turn."""
        done: list[ir.Statement] = []

        def named(side: Expr) -> Expr:
            is_named = not isinstance(side, Op)
            return side if is_named else self.program.let(done, self.origin, "term", side)

        def eager(part: Expr) -> Expr:
            if isinstance(part, Op) and part.name == "select" and part.dtype != INT:
                return replace(part, args=(part.args[0], *map(named, part.args[1:])))
            return part

        for statement in body:
            done += walk.rewrite_in((statement,), eager)
        return tuple(done)

    def _without_uniform_values(self, body: Block, due: Var) -> Block:
        """What changes only from round to round, such as a source's strength, is computed once."""
        time = sizes.add(self.rounds.start, sizes.smaller(self.level, sizes.subtract(due, ONE)))
        known: dict[Var, Expr] = {self.rounds.var: time}
        varying, rest = {self.row, self.turn, *self.counters}, list[ir.Statement]()
        for statement in body:
            if isinstance(statement, ir.Let) and not walk.variables(statement.value) & varying:
                value, name = sizes.substitute(statement.value, known), statement.var.name
                known[statement.var] = self.table(name, self.level, self.tiling.rounds, value)
            else:
                varying |= walk.varying((statement,))
                rest.append(statement)
        return sizes.substitute_in(tuple(rest), known)


def _wrapped(at: Expr, extent: Expr) -> Expr:
    return Op("cast", (Op("remainder", (at, extent), INT),), _PLACE)


def _wide(place: Expr) -> Expr:
    return Op("cast", (place,), INT)


def _conjuncts(test: Expr) -> list[Expr]:
    if isinstance(test, Op) and test.name == "and":
        return [part for arg in test.args for part in _conjuncts(arg)]
    return [test]
