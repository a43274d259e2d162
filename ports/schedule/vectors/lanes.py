"""Runs neighbouring iterations of a parallel loop in step, through the inner loops that they hold.

    for i: total = 0; for j: total += f(i, j)
    for group: (for lane: total[lane] = 0); for j: for lane: total[lane] += f(group + lane, j)

So a sum in order, or a recurrence, uses the vector units, and each result is rounded as before.
"""

from dataclasses import replace
from functools import partial
from itertools import combinations, groupby

from ports import ir
from ports.ir import dependences, folds, sizes, walk
from ports.ir.nodes import ZERO, Block, Const, Expr, Load, Op, Statement, Var
from ports.schedule import early_loads
from ports.schedule.device import DeviceProgram
from ports.schedule.reduce_loops import contiguity

_LANES = 32
_SCATTERED_LANES = 8  # each with rows of its own, which only hide each other's latency
_IN_VECTORS = {
    *sizes.COMPARISONS, *folds.LOWEST, *folds.HIGHEST, "add", "subtract", "multiply", "divide",
    "negative", "absolute", "square", "sqrt", "select", "and", "or", "logical_not", "bitwise_and",
    "bitwise_or", "cast", "rint", "floor", "ceil", "trunc", "copysign", "wrapping_add", "ensure",
    "non_zero", "non_negative", "positive", "not_infinite", "not_nan",
}  # fmt: skip


def in_lanes(program: DeviceProgram, block: Block, is_shared: bool = False) -> Block:
    """It `is_shared` among threads if a parallel loop is round it."""
    done: list[Statement] = []
    for old in block:
        inside = partial(in_lanes, program, is_shared=is_shared or walk.is_parallel(old))
        new = walk.with_blocks(old, inside)
        if isinstance(new, ir.For) and new.parallel and new == old:
            lanes, groups = _lane_count(program, new), program.device.fewest_lane_groups
            if lanes and program.estimate(sizes.extent(new)) >= lanes * (
                1 if is_shared else groups
            ):
                new = _Lanes(program, new, lanes).loop()
        done.append(new)
    return tuple(done)


def _lane_count(program: DeviceProgram, loop: ir.For) -> int | None:
    inner = walk.find(loop.body, ir.For)
    others = ir.While, ir.Alloc, ir.Host, ir.Break, ir.Continue
    if not inner or walk.contains(loop.body, *others) or not _keeps_step(loop, loop.body):
        return None
    own = [n for n in inner if not walk.contains(n.body, ir.For)]
    parts = [part for expr in walk.expressions(own) for part in walk.parts(expr)]
    names = {part.name for part in parts if isinstance(part, Op) and "simd_" not in part.name}
    if not names <= _IN_VECTORS or any(folds.is_complex(part.dtype) for part in parts):
        return None
    if any(program.estimate(sizes.extent(n)) < program.device.shortest_vector for n in own):
        return None
    is_scattered = False
    for each in own:
        places = [access.place for access in dependences.accesses(each.body)]
        is_free_sum = each.implicit and contiguity(each.var, places) >= 0
        if each.parallel and (is_free_sum or not each.carried):
            return None  # it has vectors of its own
        local = walk.varying(each.body)
        if any(walk.variables(place) & local or walk.loads(place)[1:] for place in places):
            return None
        both = (place for place in places if {loop.var, each.var} <= walk.variables(place))
        is_scattered |= any(contiguity(loop.var, [place]) < 0 for place in both)
    if is_scattered:
        waits = "divide" in names and not any(each.parallel for each in own)
        return _SCATTERED_LANES if waits else None
    return _LANES


def _keeps_step(loop: ir.For, block: Block) -> bool:
    """Whether all iterations take the same way to their inner loops, and fold in one place."""
    varying = walk.varying((loop,)) - {inner.var for inner in walk.find(loop.body, ir.For)}
    around = [s for s in walk.statements(block) if walk.contains((s,), ir.For)]
    tests = [expr for statement in around for expr in walk.own_expressions(statement)]
    if walk.variables(*tests) & varying or walk.buffers(tests):
        return False
    runs = [tuple(run) for _, run in groupby(block, lambda s: walk.contains((s,), ir.For))]
    folding = [run for run in runs if walk.assigned(run) & {item.var for item in loop.carried}]
    if any(item.op not in folds.FOLDS for item in loop.carried):
        return False
    return len(folding) <= 1 and not any(walk.contains(run, ir.For) for run in folding)


class _Lanes:
    def __init__(self, program: DeviceProgram, outer: ir.For, lanes: int) -> None:
        self.program, self.outer, self.lanes, self.origin = program, outer, lanes, outer.origin
        self.first = program.variable("first")
        self.assumed = [*dependences.size_guards(program), *sizes.inside(outer)]
        self.arrays: dict[Var, ir.Buffer] = {}

    def loop(self) -> ir.For:
        outer, origin, width = self.outer, self.origin, Const(self.lanes)
        group, body = self.program.variable("group"), self._with_own_elements(outer.body)
        self._find_shared(body)
        start = sizes.add(outer.start, sizes.multiply(width, group))
        count = sizes.smaller(sizes.subtract(outer.stop, self.first), width)
        body = (
            ir.Let(self.first, start, origin=origin),
            *(ir.Alloc(array, origin=origin) for array in self.arrays.values()),
            *self._in_step(body, count),
        )
        groups = sizes.divide_up(sizes.extent(outer), width)
        return replace(outer, var=group, start=ZERO, stop=groups, body=body)

    def _with_own_elements(self, body: Block) -> Block:
        """An element that is an iteration's own throughout the inner loops becomes a variable."""
        var, local, origin = self.outer.var, walk.varying(body), self.origin
        places = dict.fromkeys(access.place for access in dependences.accesses(body))
        inner = {a.place for a in dependences.accesses(tuple(walk.find(body, ir.For)))}
        written = self.program.with_aliases(walk.written_buffers(body))

        def is_own(place: Load) -> bool:
            is_plain = not (walk.loads(place)[1:] or walk.can_fail(place))
            return is_plain and var in place.index and not walk.variables(place) & local

        for place in (place for place in places if place in inner and is_own(place)):
            same = [p for p in places if p.buffer in self.program.with_aliases({place.buffer})]
            if place.buffer in written and not (all(map(is_own, same)) and _are_apart(same)):
                continue
            name = self.program.variable(place.buffer.name, place.dtype, "_here")
            is_stored = any(store.place == place for store in walk.find(body, ir.Store))
            store = ir.Store(place.buffer, place.index, name, origin=origin)
            body = (
                ir.Let(name, early_loads.safely(place, self.assumed), origin=origin),
                *walk.in_variable(body, place, name),
                *walk.guarded(early_loads.in_bounds(place, self.assumed), store) * is_stored,
            )
        return body

    def _find_shared(self, block: Block) -> None:
        """A variable that outlives its run of plain statements gets an element for each lane."""
        for at, statement in enumerate(block):
            if walk.contains((statement,), ir.For):
                for inner in walk.blocks(statement):
                    self._find_shared(inner)
            elif isinstance(statement, ir.Let):
                loops = (
                    n for n in range(at, len(block)) if walk.contains(block[n : n + 1], ir.For)
                )
                later = block[next(loops, len(block)) :]
                if (var := statement.var) in walk.read_variables(later) | walk.assigned(later):
                    name, shape = self.program.names.wanted[var.name], (Const(self.lanes),)
                    self.arrays[var] = self.program.buffer(f"{name}_lanes", var.dtype, shape)

    def _in_step(self, block: Block, count: Expr) -> Block:
        done: list[Statement] = []
        for has_loops, run in groupby(block, lambda s: walk.contains((s,), ir.For)):
            if not has_loops:
                done.append(self._for_each_lane(tuple(run), count))
                continue
            for statement in run:
                new = walk.with_blocks(statement, lambda inner: self._in_step(inner, count))
                if isinstance(new, ir.For):
                    note = new.note or "each lane adds its terms one by one"
                    new = replace(new, parallel=False, carried=(), note=note)
                done.append(new)
        return tuple(done)

    def _for_each_lane(self, run: Block, count: Expr) -> ir.For:
        lane = self.program.variable("lane")
        values: dict[Var, Expr] = {var: Load(array, (lane,)) for var, array in self.arrays.items()}

        def stored(statement: Statement) -> Block:
            if isinstance(statement, ir.Let | ir.Assign) and statement.var in self.arrays:
                array = self.arrays[statement.var]
                return (ir.Store(array, (lane,), statement.value, origin=statement.origin),)
            return (statement,)

        values[self.outer.var] = sizes.add(self.first, lane)
        body = sizes.substitute_in(walk.map_statements(run, stored), values)
        is_free = not walk.outer_assigned(body)
        return ir.For(lane, ZERO, count, body, is_free, implicit=True, origin=self.origin)


def _are_apart(places: list[Load]) -> bool:
    """Whether they differ only in their constants, as `force[i, 0]` and `force[i, 1]` do."""
    return all(
        one.buffer is two.buffer
        and all(
            a == b or (isinstance(a, Const) and isinstance(b, Const))
            for a, b in zip(one.index, two.index, strict=True)
        )
        for one, two in combinations(places, 2)
    )
