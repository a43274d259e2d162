"""A time loop as sweeps from one copy of its state to another, each doing one round or several.

The loop itself stays, for the rounds that are left over. It does them all if a size is not as was
assumed. A round may be *turned*, so that it starts at a later statement. With `collide; stream`
as `stream; collide`, a point reads its neighbours' results and need not compute them:

    collide;  for _ in range(n - 1): (stream; collide);  stream
"""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ports import ir
from ports.ir import sizes, walk
from ports.ir.nodes import INT, ONE, ZERO, Block, Buffer, Const, Expr, Load, Op, Statement, Var
from ports.schedule.device import DeviceProgram
from ports.schedule.steps.planning import Planner, allocated, by_name
from ports.schedule.steps.sweep import Sweep, short_length
from ports.schedule.steps.versions import NotFusable

_MOST_TURNS = 4  # places in a round at which to try starting it


@dataclass(frozen=True)
class _Plan:
    sweep: Sweep
    cost: float  # of one round
    steps: int  # rounds in one sweep
    first: Block  # the part of a round that is turned to the back
    second: Block
    time: Var  # the loop's counter as a sweep begins


def between_two_copies(planner: Planner, loop: ir.For) -> Block | None:
    arrays = walk.written_buffers(loop.body) - allocated(loop.body)
    steady = not walk.loads(sizes.extent(loop)) and planner.are_distinct(loop.body)
    if not steady or planner.largest(arrays) < planner.device.two_copies_from:
        return None
    known = planner.short_sizes(loop.body, only_vectors=False)
    best = min(_plans(planner, loop, known), key=lambda plan: plan.cost, default=None)
    if best is None or not planner.is_worth(best.cost, loop.body):
        return None
    return _statements(planner, loop, best)


def _plans(planner: Planner, loop: ir.For, known: dict[Var, Expr]) -> Iterator[_Plan]:
    ends = [at + 1 for at, s in enumerate(loop.body[:-1]) if isinstance(s, ir.For)]
    for turn in [0, *reversed(ends[-_MOST_TURNS:])]:
        with contextlib.suppress(NotFusable, RecursionError):
            for steps in range(1, planner.device.most_steps_at_once + 1):
                yield (plan := _plan(planner, loop, known, steps, turn))
                if len(plan.sweep.values(plan.sweep.rim)) > planner.device.patch_values // 3:
                    break


def _plan(planner: Planner, loop: ir.For, known: dict[Var, Expr], steps: int, turn: int) -> _Plan:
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
    versions = planner.versions(body, known)
    sweep = Sweep(program, versions, by_name(arrays), loop.origin)
    if (state := arrays & {load.buffer for load in sweep.loads()}) != arrays:
        sweep = Sweep(program, versions, by_name(state), loop.origin)
    planner.split(sweep)
    return _Plan(sweep, planner.sweep_cost(sweep, []) / steps, steps, first, second, time)


def _handed(first: Block, second: Block) -> set[Buffer]:
    return allocated(first) & walk.used_buffers(second)


def _leaves_all_current(planner: Planner, loop: ir.For, plan: _Plan) -> bool:
    """Or does a last round have to make the arrays that are no part of the state?"""
    outer = walk.written_buffers(loop.body) - allocated(loop.body)
    stale = (outer | _handed(plan.first, plan.second)) - {*plan.sweep.arrays}
    if stale and plan.first:
        with contextlib.suppress(NotFusable):
            versions = planner.versions(plan.second, plan.sweep.versions.known)
            loads = Sweep(planner.program, versions, by_name(outer), loop.origin).loads()
            return not stale & {load.buffer for load in loads}
    return not stale


def _statements(planner: Planner, loop: ir.For, plan: _Plan) -> Block:
    program, sweep, origin = planner.program, plan.sweep, loop.origin
    handed = {
        array: program.buffer(array.name, array.dtype, array.shape)
        for array in by_name(_handed(plan.first, plan.second))
    }
    spare = bool(plan.first) + (not _leaves_all_current(planner, loop, plan))
    count = sizes.floor_divide(sizes.subtract(sizes.extent(loop), Const(spare)), Const(plan.steps))
    holds = sizes.all_of(*sweep.assumptions())
    sweeps, done, taken = map(program.variable, ("sweeps", "sweeps_done", "rounds_done"))
    program.hints[sweeps] = program.estimate(count)
    written = program.with_aliases(walk.written_buffers(loop.body))
    copies = {a: _Copies(program, sweep, a, handed.get(a, a)) for a in sweep.arrays}
    ahead, nests = sweep.statements(
        source=lambda at: copies[at.buffer].present(at) if at.buffer in copies else at,
        target=lambda at: copies[at.buffer].following(at),
        is_early=lambda load: load.buffer not in written,
        changing={plan.time},
    )

    def after(sweeps: Expr) -> Expr:
        return sizes.add(loop.start, sizes.multiply(Const(plan.steps), sweeps))

    def alone(part: Block, at: Expr) -> Block:
        part = walk.map_statements(part, lambda s: _without_allocating(program, handed, s))
        part = walk.map_places(part, lambda p: Load(handed.get(p.buffer, p.buffer), p.index))
        return sizes.substitute_in(part, {loop.var: at})

    note = f"{loop.note}. One sweep does {plan.steps} round{'s' * (plan.steps > 1)}"
    body = (
        ir.Let(plan.time, after(done), origin=origin),
        *nests,
        *map(_Copies.swap, copies.values()),
    )
    fused = (
        *alone(plan.first, loop.start),
        *(statement for copy in copies.values() for statement in copy.load()),
        *ahead,
        replace(loop, var=done, start=ZERO, stop=sweeps, body=body, note=note),
        *(statement for copy in copies.values() for statement in copy.store(sweeps)),
        *(alone(plan.second, after(sweeps)) if plan.first else ()),
    )
    turned = sizes.smaller(sweeps, ONE) if plan.first else ZERO
    return (
        ir.Let(sweeps, sizes.select(holds, sizes.larger(count, ZERO), ZERO), origin=origin),
        *(ir.Alloc(array, origin=origin) for array in handed.values()),
        *(statement for copy in copies.values() for statement in copy.declare()),
        ir.If(sizes.below(ZERO, sweeps), fused, origin=origin),
        ir.Let(taken, sizes.add(after(sweeps), turned), origin=origin),
        replace(loop, start=taken),
    )


def _without_allocating(
    program: DeviceProgram, arrays: dict[Buffer, Buffer], made: Statement
) -> Block:
    if not (isinstance(made, ir.Alloc) and made.buffer in arrays):
        return (made,)
    fill = made.fill
    return program.filling(made.buffer, lambda _: fill, made.origin) if fill else ()


class _Copies:
    """Two arrays that take turns to hold one of the state's, with its short axes first.

    Where those come first already, the array's own `home` is one of the two.
    """

    def __init__(self, program: DeviceProgram, sweep: Sweep, array: Buffer, home: Buffer) -> None:
        self.program, self.home, self.origin = program, home, sweep.origin
        shape = sweep.versions.shape(array)
        self.order = sorted(range(len(shape)), key=lambda axis: short_length(shape[axis]) is None)
        self.is_moved = self.order != sorted(self.order)
        laid = tuple(array.shape[axis] for axis in self.order)
        names = (f"{array.name}_{when}" for when in ("now", "next"))
        self.now, self.next = (program.buffer(name, array.dtype, laid) for name in names)
        alike = {self.now, self.next} | (set() if self.is_moved else {home})
        for name in alike:
            program.aliases[name] = program.aliases.get(name, frozenset()) | alike

    def present(self, place: Load) -> Load:
        return Load(self.now, tuple(place.index[axis] for axis in self.order))

    def following(self, place: Load) -> Load:
        return Load(self.next, self.present(place).index)

    def declare(self) -> Block:
        same = ir.Host((self.now,), ir.Whole(self.home), origin=self.origin)
        own = ir.Alloc(self.now, origin=self.origin)
        return own if self.is_moved else same, ir.Alloc(self.next, origin=self.origin)

    def swap(self) -> Statement:
        pair = ir.Pack((ir.Whole(self.next), ir.Whole(self.now)))
        return ir.Host((self.now, self.next), pair, origin=self.origin)

    def load(self) -> Block:
        index = self.program.indices(self.home.shape)
        place = Load(self.home, index)
        store = ir.Store(self.now, self.present(place).index, place, origin=self.origin)
        return walk.array_loops(index, self.home.shape, (store,), self.origin) * self.is_moved

    def store(self, sweeps: Expr) -> Block:
        home = self.home
        (back,) = self.program.filling(home, lambda at: self.present(Load(home, at)), self.origin)
        is_odd = sizes.equal(Op("remainder", (sweeps, Const(2)), INT), ONE)
        return walk.guarded(ir.TRUE if self.is_moved else is_odd, back)
