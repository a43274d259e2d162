"""Gives a nest of radius searches a second version, which looks only at the points near each query.

    for i: for j in range(n): if distance(i, j) < radius: ...

Ahead of the nest, each cell of a grid gets a list of the points in it and round it. The inner loop
then runs over one list. Its body and its test stay, and a list is in the order of `j`, so the same
pairs have the same effects in the same order. The host picks the version when it has the points.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from ports import ir
from ports.ir import dependences, folds, polyhedra, sizes, walk
from ports.ir.nodes import BOOL, FLOAT, INT, ONE, ZERO, Block, Const, Expr, Load, Op
from ports.schedule import fusion, partition, short_axes, specialise
from ports.schedule.cells.distances import CEILING_DIGITS, Role, as_double, larger
from ports.schedule.cells.searches import Search, as_search
from ports.schedule.cells.trace import Step, Trace
from ports.schedule.device import DeviceProgram
from ports.schedule.early_loads import safely

NOTE = "each takes only the points in the cells round it, where that pays"
_FEWEST_POINTS = 128
_MOST_AXES = 3  # of the grid


def with_cell_lists(program: DeviceProgram, block: Block) -> Block:
    if not program.device.has_cupy:
        return block
    sized = replace(program, hints=dict(program.hints))
    specialise.learn_sizes(sized, block)
    return _in_block(sized, block)


def _in_block(program: DeviceProgram, block: Block) -> Block:
    done: list[ir.Statement] = []
    for at, statement in enumerate(block):
        if _may_search(program, statement):
            others = (*done, *block[at + 1 :])
            shared = walk.used_buffers(others) | program.escaping(block)
            own = [s for s in done if isinstance(s, ir.Alloc) and s.buffer not in shared]
            own = [s for s in own if s.buffer in walk.used_buffers((statement,))]
            if versions := _versions(program, (*own,), statement):  # type: ignore[arg-type]
                done = [*(s for s in done if s not in own), *versions]
                continue
        if not walk.is_parallel(statement):
            statement = walk.with_blocks(statement, partial(_in_block, program))
        done.append(statement)
    return tuple(done)


def _work(program: DeviceProgram, block: Block) -> int:
    return program.estimate(partition.iterations(block, parallel_only=False))


def _may_search(program: DeviceProgram, nest: ir.Statement) -> bool:
    """A quick look, which spares most loops the analysis."""
    if not isinstance(nest, ir.For) or not walk.contains(nest.body, ir.For):
        return False
    if (walk.needs_host if program.device.is_gpu else walk.needs_python)((nest,)):
        return False
    if (work := _work(program, (nest,))) < program.device.cells_from:
        return False
    parts = [part for expr in walk.expressions(nest.body) for part in walk.parts(expr)]
    names = {
        p.name for p in parts if isinstance(p, Op) and p.args and folds.is_real(p.args[0].dtype)
    }
    steady = walk.read_buffers(nest.body) - walk.written_buffers(nest.body)
    counts = (program.elements(array) for array in steady if folds.is_real(array.dtype))
    has_points = any(_FEWEST_POINTS <= count <= work // 8 for count in counts)
    return has_points and "subtract" in names and bool(names & {*sizes.COMPARISONS, *folds.HIGHEST})


def _versions(program: DeviceProgram, allocations: Block, original: ir.For) -> Block | None:
    """The `allocations` are of arrays that only this nest uses."""
    holds, nest = _written_out(program, (*allocations, original))
    *kept, outer = _by_point(_recomputed(program, nest))
    assert isinstance(outer, ir.For)
    trace, origin = Trace(program, outer), outer.origin
    assumed = [*dependences.size_guards(program), *polyhedra.conjuncts(holds)]
    grids: list[_Grid] = []
    found: dict[int, tuple[_Grid, Step, Search]] = {}
    for step in trace.steps({}):
        if (count := _point_count(program, step)) and (search := as_search(program, trace, step)):
            grid = _Grid(program, search, step.statement, count, assumed)  # type: ignore[arg-type]
            shared = next((old for old in grids if old.absorbs(grid)), None)
            grids += [] if shared else [grid]
            found[id(step.statement)] = shared or grid, step, search

    def searching(block: Block) -> Block:
        done: list[ir.Statement] = []
        for old in block:
            new = walk.with_blocks(old, searching)
            if id(old) in found and isinstance(new, ir.For):
                grid, step, search = found[id(old)]
                done += grid.visit(new, search, step.loops)
            else:
                done.append(new)
        return tuple(done)

    note = "; ".join(filter(None, [outer.note, NOTE]))
    near = (*kept, replace(outer, body=searching(outer.body), note=note))
    if not grids or 4 * _work(program, near) > _work(program, nest):
        return None  # some loop still takes all the pairs
    pairs = partition.iterations(nest, parallel_only=False)
    ahead: Block = ()
    if outer.parallel and not program.device.is_gpu:  # one thread makes the lists
        threads = ir.Call("runtime", "chunk_count", (sizes.extent(outer), pairs))
        share = ir.Let(program.variable("threads"), threads, origin=origin)
        ahead, pairs = (share,), sizes.floor_divide(pairs, share.var)
    usable = sizes.all_of(holds, *dict.fromkeys(test for grid in grids for test in grid.tests()))
    return (
        *ahead,
        *(statement for grid in grids for statement in grid.build(pairs)),
        ir.If(usable, near, (*allocations, original), origin=origin),
    )


def _point_count(program: DeviceProgram, step: Step) -> Expr | None:
    """A number of points that takes in all that a long inner loop ever counts through."""
    loop = step.statement
    if not isinstance(loop, ir.For):
        return None
    varying = walk.varying(step.loops[:1])
    first = sizes.bound(loop.start, step.loops, varying, upper=False)
    count = sizes.bound(loop.stop, step.loops, varying, upper=True)
    if first is None or count is None or not program.was_captured(count):
        return None
    is_long = program.estimate(sizes.subtract(count, first)) >= _FEWEST_POINTS
    return count if is_long and sizes.at_most(ZERO, first) == ir.TRUE else None


def _written_out(program: DeviceProgram, block: Block) -> tuple[Expr, Block]:
    """A copy with no loops over a point's few coordinates, and the lengths that it holds for."""
    loops, short = walk.find(block[-1:], ir.For)[1:], range(1, program.device.short_axis + 1)
    stops = {n.stop for n in loops if short_axes.captured_length(program, n) in short}
    lengths = sorted(walk.variables(*stops) - walk.varying(block), key=str)
    known = {var: Const(program.hints[var]) for var in lengths}
    arrays = {
        made.buffer: program.buffer(
            program.names.wanted[made.buffer.name], made.buffer.dtype,
            tuple(sizes.substitute(size, known) for size in made.buffer.shape),
        )
        for made in walk.find(block, ir.Alloc)
    }  # fmt: skip

    def change(statement: ir.Statement) -> Block:
        if isinstance(statement, ir.Alloc):
            return (replace(statement, buffer=arrays[statement.buffer]),)
        return (walk.with_blocks(statement, partial(_unrolled, program)),)

    block = walk.map_statements(sizes.substitute_in(block, known), change)
    block = walk.with_arrays(block, arrays)
    holds = sizes.all_of(*(sizes.equal(*pair) for pair in known.items()))
    return holds, fusion.fuse_inside(program, block, ())


def _unrolled(program: DeviceProgram, block: Block) -> Block:
    return tuple(new for old in block for new in short_axes.written_out(program, old))


def _by_point(block: Block) -> Block:
    """A loop over `points[i + 1:]` counts through the points themselves."""
    written, varying = walk.written_buffers(block), walk.varying(block)

    def change(loop: ir.Statement) -> Block:
        if not isinstance(loop, ir.For) or not loop.implicit or walk.contains(loop.body, ir.Alloc):
            return (loop,)
        loads = (load for expr in walk.expressions(loop.body) for load in walk.loads(expr))
        for at in (at for load in loads if load.buffer not in written for at in load.index):
            shift = sizes.subtract(at, loop.var)
            free = walk.variables(shift)
            if polyhedra.is_affine(at) and free & varying and not free & walk.varying((loop,)):
                body = sizes.substitute_in(loop.body, {loop.var: sizes.subtract(loop.var, shift)})
                start, stop = (sizes.add(end, shift) for end in (loop.start, loop.stop))
                return (replace(loop, start=start, stop=stop, body=body),)
        return (loop,)

    *rest, nest = block
    return *rest, walk.with_blocks(nest, lambda body: walk.map_statements(body, change))


def _recomputed(program: DeviceProgram, block: Block) -> Block:
    """Without the arrays, such as distances and masks, whose elements follow from their indices."""
    for made in walk.find(block, ir.Alloc):
        if made.fill is None and walk.variables(*made.buffer.shape):
            block = _without_array(program, block, made) or block
    return block


def _without_array(program: DeviceProgram, block: Block, made: ir.Alloc) -> Block | None:
    array, nest = made.buffer, block[-1]
    assert isinstance(nest, ir.For)
    steps = [*Trace(program, nest).steps({})]
    place = next((step for step in steps if step.statement == made), Step(made, {}, (), ()))
    stores = [s for s in steps if isinstance(s.statement, ir.Store | ir.Atomic)]
    stores = [step for step in stores if walk.written_buffers([step.statement]) == {array}]
    # Each store fills the elements with its own constants for indices, as in `gap[j, 0]`.
    values: dict[tuple[Expr | None, ...], tuple[ir.Index, Expr]] = {}
    stale = walk.varying(block) - {loop.var for loop in place.loops}
    for step in stores:
        store, loops = step.statement, step.loops[len(place.loops) :]
        if not isinstance(store, ir.Store) or step.conditions != place.conditions:
            return None
        axes = zip(store.index, array.shape, strict=True)
        ranges = [(at, ZERO, size) for at, size in axes if not isinstance(at, Const)]
        is_whole = len(ranges) == len(loops) and {*ranges} == {
            (loop.var, loop.start, loop.stop) for loop in loops
        }
        value = step.closed(store.value)
        free = walk.variables(value) - {loop.var for loop in loops}
        if (
            not is_whole
            or walk.can_fail(store.value)
            or any(v in stale or "<" in v.name for v in free)
        ):
            return None
        if walk.buffers([value]) & program.with_aliases(walk.written_buffers(block)):
            return None
        values[tuple(at if isinstance(at, Const) else None for at in store.index)] = (
            store.index,
            value,
        )
    if len(values) < len(stores) or len({tuple(map(bool, key)) for key in values}) != 1:
        return None

    def element(expr: Expr) -> Expr:
        if isinstance(expr, Load) and expr.buffer is array:
            for fixed, (index, value) in values.items():
                if all(at in (None, given) for at, given in zip(fixed, expr.index, strict=True)):
                    pairs = zip(index, expr.index, strict=True)
                    return sizes.substitute(
                        value, {v: e for v, e in pairs if isinstance(v, ir.Var)}
                    )
        return expr

    def kept(statement: ir.Statement) -> Block:
        is_its = isinstance(statement, ir.Alloc | ir.Store) and statement.buffer is array
        return () if is_its else (statement,)

    block = walk.rewrite_in(walk.map_statements(block, kept), element)
    return None if array in walk.used_buffers(block) else block


def _no_larger(value: Expr, limit: Expr) -> Expr:
    return Op("less_equal", (Op("absolute", (as_double(value),), FLOAT), limit), BOOL)


class _Grid:
    """The cells of one set of points, which several searches may share."""

    def __init__(
        self, program: DeviceProgram, search: Search, loop: ir.For, count: Expr, assumed: list[Expr]
    ) -> None:
        self.program, self.origin, self.assumed, self.count = program, loop.origin, assumed, count
        self.precision, proof, own = search.proof.precision, search.proof, {loop.var: _POINT}
        self.axes = [(sizes.substitute(g.point, own), g.period) for g in search.radii]
        self.radii = [*search.radii.values()]
        self.ceiling = Const(10.0 ** CEILING_DIGITS[self.precision], FLOAT)
        self.others, self.checks = (
            [sizes.substitute(e, own) for e in exprs if proof.role(e) is Role.POINT]
            for exprs in (proof.moderate, search.checks)
        )
        steady = (value for value in proof.moderate if proof.role(value) is Role.STEADY)
        self.guards = [*proof.guards, *(_no_larger(value, self.ceiling) for value in steady)]
        self.farthest = program.variable("farthest", FLOAT)  # of the queries that cells can serve
        self.scales = [program.variable("per_cell", FLOAT) for _ in self.axes[:_MOST_AXES]]
        self.sides = [program.variable("cells") for _ in self.scales]
        self.starts, self.listed = (
            program.buffer(name, INT, (program.variable(f"{name}_len"),))
            for name in ("cell_starts", "cell_points")
        )

    def absorbs(self, other: "_Grid") -> bool:
        differ = polyhedra.possible([*self.assumed, sizes.below(self.count, other.count)])
        if differ or (other.axes, other.precision) != (self.axes, self.precision):
            return False
        self.radii = [*map(larger, self.radii, other.radii)]
        self.others, self.checks = self.others + other.others, self.checks + other.checks
        self.guards += other.guards
        return True

    def tests(self) -> list[Expr]:
        is_built = Op("less", (Const(0.0, FLOAT), self.farthest), BOOL)
        return [is_built, *(safely(guard, self.assumed) for guard in self.guards)]

    def build(self, pairs: Expr) -> Block:
        program, origin, device = self.program, self.origin, self.program.device
        point, count = program.variable("point"), sizes.larger(self.count, ZERO)
        assumed = [*self.assumed, sizes.at_most(ZERO, point), sizes.below(point, self.count)]

        def at_point(expr: Expr) -> Expr:
            return safely(sizes.substitute(expr, {_POINT: point}), assumed)

        rows = [coordinate for coordinate, _ in self.axes]
        rows += dict.fromkeys(other for other in self.others if other not in rows)
        table = program.buffer("coordinates", FLOAT, (Const(len(rows)), count))
        body: list[ir.Statement] = [
            ir.Store(table, (Const(at), point), as_double(at_point(row)), origin=origin)
            for at, row in enumerate(rows)
        ]
        body += self._checking([at_point(check) for check in self.checks])
        named = {radius: program.variable("radius", FLOAT) for radius in dict.fromkeys(self.radii)}
        radii = (named[radius] for radius in self.radii)
        periods = (as_double(safely(p, self.assumed)) if p else ir.NONE for _, p in self.axes)
        axes = ir.Pack(tuple(map(ir.Pack, zip(radii, periods, strict=True))))
        costs = sizes.subtract(pairs, Const(device.cells_from)), Const(device.cell_entry_cost)
        given = ir.XP, ir.Whole(table), axes, ir.Object(self.precision), self.ceiling, *costs
        lists = self.starts, self.listed
        targets: tuple[ir.Var | ir.Buffer, ...] = *lists, self.farthest, *self.scales, *self.sides
        return (
            *(ir.Let(var, safely(r, self.assumed), origin=origin) for r, var in named.items()),
            ir.Alloc(table, origin=origin),
            *walk.array_loops([point], (count,), tuple(body), origin),
            ir.Host(targets, ir.Call("runtime", "points_by_cell", given), origin=origin),
            *(ir.Let(b.shape[0], ir.Size(ir.Whole(b), 0), origin=origin) for b in lists),  # type: ignore[arg-type]
        )

    def _checking(self, checks: Sequence[Expr]) -> list[ir.Statement]:
        return [
            ir.Let(self.program.variable("checked", check.dtype), check, origin=self.origin)
            for check in dict.fromkeys(checks)
        ]

    def visit(self, loop: ir.For, search: Search, around: walk.Loops) -> Block:
        """The loop over one cell's list. The last has every point, for a query that is wild."""
        origin, role, lets = loop.origin, search.proof.role, list[ir.Statement]()
        assumed = [*self.assumed, *(fact for outer in around for fact in sizes.inside(outer))]
        assumed = [fact for fact in assumed if not walk.variables(fact) & walk.assigned(around[:1])]
        let = partial(self.program.let, lets, origin)
        asked = [gap.query for gap in search.radii]
        queries = [let("query", as_double(safely(query, assumed))) for query in asked]
        others = [e for e in search.proof.moderate if role(e) is Role.QUERY and e not in asked]
        is_tame = sizes.all_of(
            *(_no_larger(query, self.farthest) for query in queries),
            *(_no_larger(safely(other, assumed), self.ceiling) for other in others),
        )
        places = []
        for query, scale, side in zip(queries, self.scales, self.sides, strict=False):
            whole = Op("floor", (Op("multiply", (query, scale), FLOAT),), FLOAT)
            places.append(Op("remainder", (Op("cast", (whole,), INT), side), INT))
        flat = sizes.flatten(places, self.sides)
        cell = let("cell", sizes.select(is_tame, flat, sizes.product(self.sides)))
        first, last = (
            let(name, Load(self.starts, (at,)))
            for name, at in (("first", cell), ("last", sizes.add(cell, ONE)))
        )
        lets += self._checking(
            [safely(check, assumed) for check in search.checks if role(check) is not Role.POINT]
        )
        within = [sizes.at_most(let("start", loop.start), loop.var)] if loop.start != ZERO else []
        within += [sizes.below(loop.var, let("stop", loop.stop))] if loop.stop != self.count else []
        body = (ir.If(sizes.all_of(*within), loop.body, origin=origin),) if within else loop.body
        slot = self.program.variable("slot")
        body = (ir.Let(loop.var, Load(self.listed, (slot,)), origin=origin), *body)
        return *lets, *search.ahead, replace(loop, var=slot, start=first, stop=last, body=body)


_POINT = ir.Var("<point>")
