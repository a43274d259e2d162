"""Shares a kernel's work among GPU threads, leaving plain code that each thread runs.

A team is the whole grid, a block, part of a warp, or one thread. All its members run the
sequential code alike, and only the first of them stores. A parallel loop deals its iterations out
to smaller teams, whose size is chosen when the kernel runs, so one kernel suits many shapes.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

from ports import ir
from ports.ir import dependences, folds, sizes, walk
from ports.ir.nodes import BOOL, INT, ONE, ZERO, Block, Const, Expr, Op, Statement
from ports.schedule import arg_reductions, batches, chunks, loops, partition
from ports.schedule.device import DeviceProgram
from ports.schedule.reduce_loops import contiguity

BLOCK_SIZE = Op("block_size", (), INT)

Regroup = Callable[[ir.For], ir.For]


@dataclass(frozen=True)
class Team:
    rank: Expr
    size: Expr

    @property
    def leads(self) -> Expr:
        return sizes.equal(self.rank, ZERO)

    def fold(self, op: str, value: Expr) -> Expr:
        """`value` folded over the members, for all of them."""
        if op == "checked_add":  # no team is large enough to overflow with parts this small
            op, value = "add", Op("in_range", (value, Const(-(2**42)), Const(2**42)), INT)
        return Op(f"team_{op}", (self.size, value), value.dtype)

    def is_leaders(self, statement: Statement) -> bool:
        return isinstance(statement, ir.If) and statement.condition == self.leads


@dataclass
class _Hazards:
    """The arrays that members have touched since they last waited for one another."""

    read: set[ir.Buffer] = field(default_factory=set)
    written: set[ir.Buffer] = field(default_factory=set)

    def clashes(self, read: set[ir.Buffer], written: set[ir.Buffer]) -> bool:
        return bool(self.written & (read | written) or self.read & written)

    def add(self, read: set[ir.Buffer], written: set[ir.Buffer]) -> None:
        self.read |= read
        self.written |= written

    def clear(self) -> None:
        self.read, self.written = set(), set()

    def copy(self) -> "_Hazards":
        return _Hazards(set(self.read), set(self.written))


def shared(
    program: DeviceProgram, kernel: ir.Kernel, regroup: Regroup = lambda loop: loop
) -> Block:
    """Host statements for a kernel, whose body is now the code that each thread runs.

    `regroup` may change each loop that the whole grid shares.
    """
    rank, size, origin = program.variable("thread"), program.variable("threads"), kernel.origin
    start = (
        ir.Let(rank, Op("thread_rank", (), INT), origin=origin),
        ir.Let(size, Op("thread_count", (), INT), origin=origin),
    )
    grid = Team(rank, size)
    sharing = _Sharing(program, walk.has_checks(kernel.body), grid, regroup)
    steps = with_output_cells(
        program,
        kernel,
        lambda stores: start + sharing.block(kernel.body + stores, grid, _Hazards()),
    )
    (first, *_), width = kernel.body, kernel.width
    if isinstance(first, ir.For) and first.parallel and not sharing.has_teams:
        # Each thread runs the inner loops alone, so there is work only for the outer ones' count.
        width = sizes.product(map(sizes.extent, walk.parallel_box(regroup(first))))
    return tuple(replace(s, width=width) if isinstance(s, ir.Kernel) else s for s in steps)


def shared_in_batches(program: DeviceProgram, kernel: ir.Kernel) -> Block:
    return shared(program, kernel, partial(batches.batched, program))


def with_output_cells(
    program: DeviceProgram, kernel: ir.Kernel, body_with: Callable[[Block], Block]
) -> Block:
    """A GPU kernel returns nothing, so it hands variables to the host in arrays of one element.

    `body_with` gives the kernel's body, ending in the given stores.
    """
    origin = kernel.origin
    cells = {var: program.buffer(f"{var.name}_out", var.dtype, (ONE,)) for var in kernel.outputs}
    stores = tuple(ir.Store(cell, (ZERO,), var, origin=origin) for var, cell in cells.items())
    return (
        *(ir.Alloc(cell, origin=origin) for cell in cells.values()),
        replace(kernel, body=body_with(stores), outputs=()),
        *(ir.Assign(var, ir.Load(cell, (ZERO,)), origin=origin) for var, cell in cells.items()),
    )


def as_one_loop(program: DeviceProgram, nest: list[ir.For]) -> ir.For:
    """A rectangular nest of loops as one, which counts through all their iterations."""
    if len(nest) == 1:
        return nest[0]
    item, extents = program.variable("item"), [sizes.extent(inner) for inner in nest]
    positions = zip(nest, sizes.unflatten(item, extents), strict=True)
    unpack = [ir.Let(n.var, sizes.add(n.start, at), origin=n.origin) for n, at in positions]
    count = sizes.product(sizes.larger(extent, ZERO) for extent in extents)
    return replace(nest[0], var=item, start=ZERO, stop=count, body=(*unpack, *nest[-1].body))


def _needs_no_team(statement: Statement) -> bool:
    """Whether members can go through it without a word to one another."""
    if isinstance(statement, ir.Let):
        return not walk.loads(statement.value)
    return isinstance(statement, ir.For) and statement.parallel and not statement.carried


class _Sharing:
    def __init__(
        self, program: DeviceProgram, may_fail: bool, grid: Team, regroup: Regroup
    ) -> None:
        self.program = program
        self.may_fail = may_fail
        self.grid = grid
        self.regroup = regroup
        self.guards = dependences.size_guards(program)
        self.just_declared: Block = ()
        self.has_teams = False  # smaller than the grid, and larger than one thread

    def block(self, block: Block, team: Team, hazards: _Hazards) -> Block:
        if team.size == ONE:
            return self._alone(block)
        done: list[Statement] = []
        for group in self._side_by_side(self._with_leader_sections(block, team), team):
            if len(group) == 1:
                done += self._statement(group[0], team, hazards)
                continue
            read, written = walk.read_buffers(group), walk.written_buffers(group)
            if hazards.clashes(read, written):
                done += self._wait(team, hazards, group[0].origin)
            for loop in group:
                done += self._statement(loop, team, _Hazards())
            hazards.add(read, written)
        return tuple(done)

    def _side_by_side(self, block: list[Statement], team: Team) -> list[Block]:
        """Neighbouring steps need no barrier between them if they touch different elements."""
        groups: list[Block] = []
        for statement in block:
            joined = (*groups[-1], statement) if groups else ()
            plain = all(team.is_leaders(s) or _needs_no_team(s) for s in joined)
            if joined and plain and not dependences.touch(groups[-1], (statement,), self.guards):
                groups[-1] = joined
            else:
                groups.append((statement,))
        return groups

    def _alone(self, block: Block) -> Block:
        return walk.in_order(chunks.stopping_on_fault(block) if self.may_fail else block)

    def _with_leader_sections(self, block: Block, team: Team) -> list[Statement]:
        """Statements that only store are left to the first member, and run without waiting."""
        grouped: list[Statement] = []
        for statement in block:
            one = (statement,)
            if (
                walk.has_parallel_loop(one)
                or walk.outer_assigned(one)
                or not walk.written_buffers(one)
                or walk.leaves_loop(one)
            ):
                grouped.append(statement)
            elif grouped and isinstance(last := grouped[-1], ir.If) and team.is_leaders(last):
                grouped[-1] = replace(last, body=last.body + one)
            else:
                grouped.append(ir.If(team.leads, one, origin=statement.origin))
        return grouped

    def _wait(self, team: Team, hazards: _Hazards, origin: ir.Origin) -> list[Statement]:
        hazards.clear()
        return [ir.Evaluate(Op("team_sync", (team.size,), BOOL), origin=origin)]

    def _statement(self, statement: Statement, team: Team, hazards: _Hazards) -> list[Statement]:
        one, origin, declared = (statement,), statement.origin, self.just_declared
        is_let = isinstance(statement, ir.Let)
        self.just_declared = (*declared, statement) if is_let else ()
        if isinstance(statement, ir.Break | ir.Continue):
            clear = hazards == _Hazards()
            return [statement] if clear else [*self._wait(team, hazards, origin), statement]
        read, written = walk.read_buffers(one), walk.written_buffers(one)
        done = self._wait(team, hazards, origin) if hazards.clashes(read, written) else []
        jumps = walk.leaves_loop(one)
        if team.is_leaders(statement) or not (written or jumps or walk.has_parallel_loop(one)):
            hazards.add(read, written)
            return done + list(self._alone(one))
        assert isinstance(statement, ir.For | ir.While | ir.If)
        if isinstance(statement, ir.For) and statement.parallel:
            hazards.add(read, written)
            if statement.carried:  # a fold makes the members wait for one another
                hazards.clear()
            loop = self.regroup(statement) if team == self.grid else statement
            return done + self._spread(loop, team, declared)
        header = {load.buffer for e in walk.own_expressions(statement) for load in walk.loads(e)}
        hazards.add(header, set())
        if isinstance(statement, ir.If):
            return [*done, self._branch(statement, team, hazards)]
        return [*done, self._repeat(statement, team, hazards)]

    def _branch(self, branch: ir.If, team: Team, hazards: _Hazards) -> Statement:
        other = hazards.copy()
        body = self.block(branch.body, team, hazards)
        orelse = self.block(branch.orelse, team, other)
        hazards.add(other.read, other.written)
        return replace(branch, body=body, orelse=orelse)

    def _repeat(self, loop: ir.For | ir.While, team: Team, hazards: _Hazards) -> Statement:
        inside = hazards.copy()
        body = self.block(loop.body, team, inside)
        if inside.clashes(walk.read_buffers([loop]), walk.written_buffers([loop])):
            body += tuple(self._wait(team, inside, loop.origin))
        hazards.add(inside.read, inside.written)
        if isinstance(loop, ir.While) and self.may_fail:
            healthy = team.fold("and", chunks.NO_FAULT)
            loop = replace(loop, condition=sizes.all_of(loop.condition, healthy))
        return replace(loop, body=body)

    def _spread(self, loop: ir.For, team: Team, declared: Block) -> list[Statement]:
        """`declared` holds the declarations that come just before the loop."""
        nest, origin = walk.parallel_box(loop), loop.origin
        before, after = list[Statement](), list[Statement]()

        def let(name: str, value: Expr) -> Expr:
            is_fixed = isinstance(value, Const)
            return value if is_fixed else self.program.let(before, origin, name, value)

        loop = as_one_loop(self.program, nest)
        if nest[1:]:
            loop = replace(loop, stop=let("count", loop.stop))
        lanes = let("lanes", self._lanes(team, sizes.extent(loop), nest))
        self.has_teams |= lanes != ONE
        members, first, step = Team(ZERO, ONE), team.rank, team.size
        if lanes != ONE:
            members = Team(let("lane", Op("modulo", (team.rank, lanes), INT)), lanes)
            first, step = (Op("quotient", (whole, lanes), INT) for whole in (first, step))
        body, tracked = arg_reductions.track(self.program, loop.carried, loop.body, loop.var)
        before += [ir.Let(arg.when, arg.never, origin=origin) for arg in tracked]
        for var, op in ((item.var, item.op) for item in loop.carried if item.op in folds.FOLDS):
            nothing = folds.identity(op, var.dtype)
            total = team.fold(op, sizes.select(members.leads, var, nothing))
            if ir.Let(var, nothing, origin=origin) not in declared:
                earlier = let(f"{self.program.names.wanted[var.name]}_before", var)
                before.append(ir.Assign(var, nothing, origin=origin))
                total = folds.fold(op, earlier, total)
            after.append(ir.Assign(var, total, origin=origin))
        for arg in tracked:
            after += arg_reductions.combine(self.program, arg, team.fold, members.leads, origin)
        body = self.block(body, members, _Hazards())
        if any(isinstance(s, ir.Alloc) and s.buffer.home == "block" for s in body):
            body += tuple(self._wait(members, _Hazards(), origin))  # before it is used again
        dealt = replace(loop, start=sizes.add(loop.start, first), step=step, body=body)
        return [*before, dealt, *after]

    def _lanes(self, team: Team, count: Expr, nest: list[ir.For]) -> Expr:
        """How many threads share each iteration."""
        if nest[0].by_blocks:
            return BLOCK_SIZE
        program, body = self.program, nest[-1].body
        varying = walk.varying(tuple(nest[:1]))
        inner = partition.iterations(body, True, nest, varying)
        shared = [s for s in walk.statements(body) if isinstance(s, ir.For) and s.parallel]
        if not shared or program.estimate(inner) <= program.device.short_sum:
            return ONE
        along = max(contiguity(s.var, loops.places(s.body)) for s in shared)
        in_rows = along > contiguity(nest[-1].var, loops.places(body))
        outer = program.estimate(sizes.product(map(sizes.extent, nest)))
        if not in_rows and outer * 4 >= program.device.threads_to_fill:
            return ONE
        return Op("team_lanes", (team.size, count, inner, Const(in_rows, BOOL)), INT)
