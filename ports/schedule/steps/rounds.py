"""A time loop as sweeps from one copy of its state to another, each doing one round or several.

The loop itself stays, for the rounds that are left over. It does them all if a size is not as was
assumed. A round may be *turned*, so that it starts at a later statement. With `collide; stream`
as `stream; collide`, a point reads its neighbours' results and need not compute them:

    collide;  for _ in range(n - 1): (stream; collide);  stream
"""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ports import ir
from ports.ir import sizes, walk
from ports.ir.nodes import INT, ONE, ZERO, Block, Buffer, Const, Expr, Load, Op, Statement, Var
from ports.schedule.device import DeviceProgram
from ports.schedule.steps.names import Names
from ports.schedule.steps.planning import Planner, allocated, by_name
from ports.schedule.steps.sweep import Sweep
from ports.schedule.steps.tiles import LONGEST_AXIS
from ports.schedule.steps.versions import NotFusable, short_length

_MOST_TURNS = 4  # places in a round at which to try starting it
_TURNING = 1.15  # times the cost, for the longer port and the round that is left unfused


@dataclass(frozen=True)
class _Plan:
    sweep: Sweep
    cost: float  # of one round
    steps: int  # rounds in one sweep
    first: Block  # the part of a round that is turned to the back
    second: Block
    time: Var  # the loop's counter as a sweep begins
    tiling: ir.Tiling | None = None  # with one, a sweep may also do fewer rounds


def between_two_copies(planner: Planner, original: ir.For) -> Block | None:
    if walk.buffers((original.start, original.stop)):
        return None
    with contextlib.suppress(NotFusable):
        names = Names(planner, original)
        loop, device = names.loop, planner.device
        if (
            planner.largest(walk.written_buffers(loop.body) - allocated(loop.body))
            < device.fuse_from
        ):
            return None
        plans = _plans(planner, loop, names.known, turns=names.period == 1)
        best = min(plans, key=lambda plan: plan.cost, default=None)
        if best and planner.is_worth(best.cost, original.body):
            size = len(best.sweep.values(best.sweep.rim))
            if planner.swaps(best.sweep.arrays) or size <= device.longest_with_barriers:
                return _statements(planner, names, best)
    return None


def _plans(planner: Planner, loop: ir.For, known: dict[Var, Expr], turns: bool) -> Iterator[_Plan]:
    ends = [at + 1 for at, s in enumerate(loop.body[:-1]) if isinstance(s, ir.For)] * turns
    for turn in [0, *reversed(ends[-_MOST_TURNS:])]:
        with contextlib.suppress(NotFusable, RecursionError):
            for steps in range(1, planner.device.most_steps_at_once + 1):
                sweep, time = _sweep(planner, loop, known, steps, turn)
                planner.split(sweep, in_patches=True)
                cost = planner.sweep_cost(sweep, []) / steps * (_TURNING if turn else 1)
                yield _Plan(sweep, cost, steps, loop.body[:turn], loop.body[turn:], time)
                if len(sweep.values(sweep.rim)) > planner.device.longest_repeated:
                    break
    if planner.device.has_tiles:
        with contextlib.suppress(NotFusable, RecursionError):
            sweep, time = _sweep(planner, loop, known, 1, 0, on_tiles=True)
            for tiling, cost in planner.tilings(sweep):
                yield _Plan(sweep, cost, tiling.rounds, (), loop.body, time, tiling)


def _sweep(
    planner: Planner,
    loop: ir.For,
    known: dict[Var, Expr],
    steps: int,
    turn: int,
    on_tiles: bool = False,
) -> tuple[Sweep, Var]:
    program, first, second = planner.program, loop.body[:turn], loop.body[turn:]
    if walk.varying(first) & (walk.read_variables(second) | walk.assigned(second)):
        raise NotFusable
    time, body = program.another(loop.var), ir.Block()
    for step in range(steps):
        body += sizes.substitute_in(second, {loop.var: sizes.add(time, Const(step))})
        body += sizes.substitute_in(first, {loop.var: sizes.add(time, Const(step + 1))})
    arrays = (walk.written_buffers(body) - allocated(body)) | _handed(first, second)
    lengths = (size for array in walk.used_buffers(body) for size in array.shape)
    if walk.variables(*lengths) & walk.varying((loop,)):
        raise NotFusable
    versions, tiled = planner.versions(body, known), arrays if on_tiles else None
    sweep = Sweep(program, versions, by_name(arrays), loop.origin, tiled)
    if (state := arrays & {load.buffer for load in sweep.loads()}) != {*sweep.arrays}:
        sweep = Sweep(program, versions, by_name(state), loop.origin, tiled)
        if on_tiles and not state <= {load.buffer for load in sweep.loads()}:
            raise NotFusable
    return sweep, time


def _handed(first: Block, second: Block) -> set[Buffer]:
    return allocated(first) & walk.used_buffers(second)


def _leaves_all_current(planner: Planner, loop: ir.For, plan: _Plan) -> bool:
    """Or do the last rounds have to make the arrays that are no part of the state?"""
    outer = walk.written_buffers(loop.body) - allocated(loop.body)
    stale = (outer | _handed(plan.first, plan.second)) - {*plan.sweep.arrays}
    if stale and plan.first:
        with contextlib.suppress(NotFusable):
            versions = planner.versions(plan.second, plan.sweep.versions.known)
            loads = Sweep(planner.program, versions, by_name(outer), loop.origin).loads()
            return not stale & {load.buffer for load in loads}
    return not stale


def _statements(planner: Planner, names: Names, plan: _Plan) -> Block:
    """If the host `swaps` the copies, each turn is one sweep. Otherwise it is there and back."""
    program, sweep, loop = planner.program, plan.sweep, names.loop
    origin, swaps = loop.origin, planner.swaps(sweep.arrays)
    handed = {
        array: program.buffer(array.name, array.dtype, array.shape)
        for array in by_name(_handed(plan.first, plan.second))
    }
    copies = {a: _Copies(program, sweep, a, handed.get(a, a), swaps) for a in sweep.arrays}
    stride = plan.steps * (1 if swaps else 2)
    # What is no part of the state follows from it after as many rounds as were worked out together.
    together = 1 if plan.tiling else plan.steps
    spare = bool(plan.first) + together * (not _leaves_all_current(planner, loop, plan))
    unit = Const(names.period if plan.tiling else math.lcm(names.period, stride))
    count = sizes.floor_divide(sizes.subtract(sizes.extent(loop), Const(spare)), unit)
    rounds, turns, turn = map(program.variable, ("rounds", "turns", "turn"))
    program.hints[turns] = program.estimate(sizes.extent(loop)) // stride
    program.hints[plan.time] = program.estimate(loop.start)
    end = sizes.add(loop.start, rounds)

    def without_allocating(s: Statement) -> Block:
        return program.refilling(s) if isinstance(s, ir.Alloc) and s.buffer in handed else (s,)

    def alone(part: Block, at: Expr) -> Block:
        part = walk.with_arrays(walk.map_statements(part, without_allocating), handed)
        return sizes.substitute_in(part, {loop.var: at})

    ahead, there = _sweeping(program, loop, plan, copies, 0, end)
    if swaps:
        back = tuple(copy.swap() for copy in copies.values())
    else:
        more, back = _sweeping(program, loop, plan, copies, 1, end)
        ahead += more
    time = sizes.add(loop.start, sizes.multiply(Const(stride), turn))
    body = ir.Let(plan.time, time, origin=origin), *there, *back
    note = f"{loop.note}. One sweep does {plan.steps} round{'s' * (plan.steps > 1)}"
    fused = (
        *names.enter(),
        *alone(plan.first, loop.start),
        *(statement for copy in copies.values() for statement in copy.load()),
        *ahead,
        replace(loop, var=turn, start=ZERO, stop=turns, body=body, note=note),
        *(statement for copy in copies.values() for statement in copy.store(turns)),
        *(alone(plan.second, end) if plan.first else ()),
        *names.leave(),
    )
    fits = (sizes.at_most(n, Const(LONGEST_AXIS)) for n in sweep.grid.extents if plan.tiling)
    holds = sizes.all_of(*sweep.assumptions(), *names.assumptions, *fits)
    whole = sizes.multiply(unit, sizes.larger(count, ZERO))
    turned = sizes.smaller(rounds, ONE) if plan.first else ZERO
    return (
        ir.Let(rounds, sizes.select(holds, whole, ZERO), origin=origin),
        ir.Let(turns, sizes.divide_up(rounds, Const(stride)), origin=origin),
        # Outside the branch, where the figure for peak memory counts them.
        *(ir.Alloc(array, origin=origin) for array in (*names.copies.values(), *handed.values())),
        *(statement for copy in copies.values() for statement in copy.declare()),
        ir.If(sizes.below(ZERO, turns), fused, origin=origin),
        ir.Let(taken := program.variable("rounds_done"), sizes.add(end, turned), origin=origin),
        replace(names.original, start=taken),
    )


def _sweeping(
    program: DeviceProgram,
    loop: ir.For,
    plan: _Plan,
    copies: dict[Buffer, "_Copies"],
    side: int,
    end: Expr,
) -> tuple[Block, Block]:
    """From the copy on one `side` to the other. The rounds stop at `end`."""
    written = program.with_aliases(walk.written_buffers(loop.body))
    ahead, nests = plan.sweep.statements(
        source=lambda at: copies[at.buffer].place(side, at) if at.buffer in copies else at,
        target=lambda at: copies[at.buffer].place(1 - side, at),
        is_early=lambda load: load.buffer not in written,
        changing={plan.time},
    )
    start = sizes.add(plan.time, Const(side * plan.steps))
    if not plan.tiling:
        return ahead, sizes.substitute_in(nests, {plan.time: start} if side else {})
    *lets, nest = nests
    assert isinstance(nest, ir.For)
    grid, time = walk.perfect_nest(nest), program.another(loop.var)
    body = sizes.substitute_in((*lets, *grid[-1].body), {plan.time: time})
    arrays = tuple((c.pair[side].name, c.pair[1 - side].name) for c in copies.values())
    stop = sizes.smaller(sizes.add(start, Const(plan.steps)), end)
    tiling = replace(plan.tiling, arrays=arrays)
    return ahead, walk.renest(
        grid, (ir.For(time, start, stop, body, tiling=tiling, origin=loop.origin),)
    )


class _Copies:
    """Two arrays that take turns to hold one of the state's, with its short axes first.

    Where those come first already, the array's own `home` is one of the two.
    """

    def __init__(
        self, program: DeviceProgram, sweep: Sweep, array: Buffer, home: Buffer, swaps: bool
    ) -> None:
        self.program, self.home, self.origin, self.swaps = program, home, sweep.origin, swaps
        shape = sweep.versions.shape(array)
        self.order = sorted(range(len(shape)), key=lambda axis: short_length(shape[axis]) is None)
        self.is_moved = self.order != sorted(self.order)
        laid = tuple(array.shape[axis] for axis in self.order)
        now, other = (
            program.buffer(f"{array.name}_{n}", array.dtype, laid) for n in ("now", "next")
        )
        self.pair = now if swaps or self.is_moved else home, other
        alike = {*self.pair} | (set() if self.is_moved else {home})
        for name in alike if swaps else ():
            program.aliases[name] = program.aliases.get(name, frozenset()) | alike

    def place(self, side: int, place: Load) -> Load:
        return Load(self.pair[side], tuple(place.index[axis] for axis in self.order))

    def declare(self) -> Block:
        now, other = (ir.Alloc(array, origin=self.origin) for array in self.pair)
        same = ir.Host(self.pair[:1], ir.Whole(self.home), origin=self.origin)
        return (now, other) if self.is_moved else (same, other) if self.swaps else (other,)

    def swap(self) -> Statement:
        return ir.Host(self.pair, ir.Pack((*map(ir.Whole, self.pair[::-1]),)), origin=self.origin)

    def load(self) -> Block:
        index = self.program.indices(self.home.shape)
        old = Load(self.home, index)
        store = ir.Store(self.pair[0], self.place(0, old).index, old, origin=self.origin)
        return walk.array_loops(index, self.home.shape, (store,), self.origin) * self.is_moved

    def store(self, turns: Expr) -> Block:
        home = self.home
        (back,) = self.program.filling(home, lambda at: self.place(0, Load(home, at)), self.origin)
        is_odd = sizes.equal(Op("remainder", (turns, Const(2)), INT), ONE)
        return (back,) if self.is_moved else walk.guarded(is_odd, back) * self.swaps
