"""Lets a team take several iterations at once, when each would read the same long arrays.

In `for i: for j: total += f(x[i], y[j])`, one load of `y[j]` then serves several values of `i`,
whose variables become arrays in registers.
"""

from dataclasses import replace
from itertools import groupby

from ports.kernels import folds, ir, knobs, sizes, walk
from ports.kernels.ir import ONE, ZERO, Block, Buffer, Expr, Load, Statement, Var
from ports.kernels.program import Program

_TOGETHER = knobs.TOGETHER.var
_FEWEST_ROWS, _SHORTEST_ROW, _FEWEST_PAIRS = 512, 512, 2**24
_CHEAP = {
    *sizes.COMPARISONS, *folds.FOLDS, "subtract", "negative", "absolute", "square", "cast",
    "select", "logical_not", "wrapping_subtract", "divide", "sqrt", "non_negative", "non_zero",
}  # fmt: skip


def grouped(program: Program, kernel: ir.Kernel) -> ir.Kernel:
    """The kernel with a loop over the members of each group, for `interleaved` to move inwards."""
    outer, *rest = kernel.body
    if rest or not (isinstance(outer, ir.For) and outer.parallel and not outer.carried):
        return kernel
    *around, axis = walk.parallel_box(outer)
    if not _shares_loads(program, [*around, axis]):
        return kernel
    name, origin = program.names.wanted[axis.var.name], axis.origin
    group, member = program.variable(f"{name}_group"), program.variable("member")
    own = sizes.add(axis.start, sizes.add(sizes.multiply(_TOGETHER, group), member))
    # Members past the end repeat the last iteration, and store nothing.
    position = ir.Let(axis.var, sizes.smaller(own, sizes.subtract(axis.stop, ONE)), origin=origin)
    body = tuple(
        ir.If(sizes.below(own, axis.stop), (s,), origin=s.origin)
        if walk.written_buffers([s])
        else s
        for s in axis.body
    )
    members = replace(walk.unrolled(member, _TOGETHER, (position, *body)), interleaved=True)
    groups = replace(
        axis, var=group, start=ZERO, stop=sizes.divide_up(sizes.extent(axis), _TOGETHER)
    )
    return replace(kernel, body=walk.renest([*around, groups], (members,)))


def _shares_loads(program: Program, nest: list[ir.For]) -> bool:
    body = nest[-1].body
    rows = [s for s in body if isinstance(s, ir.For)]
    own = {nest[-1].var} | {s.var for s in body if isinstance(s, ir.Let)}
    if not rows or walk.contains(body, ir.While, ir.Break, ir.Continue, ir.Atomic):
        return False
    if walk.has_parallel_loop(s for s in body if s not in rows) or walk.written_buffers(rows):
        return False
    if (
        walk.read_buffers(rows) & walk.written_buffers(body)
        or walk.operations(tuple(rows)) - _CHEAP
    ):
        return False
    count = sizes.estimate(sizes.product(map(sizes.extent, nest)), program.hints)
    for row in rows:
        indices = [
            walk.variables(*p.index) for e in walk.expressions(row.body) for p in walk.loads(e)
        ]
        streamed = [used for used in indices if row.var in used]
        length = sizes.estimate(sizes.extent(row), program.hints)
        if not streamed or any(used & own for used in streamed):
            return False
        ends = [
            e
            for loop in walk.statements([row])
            if isinstance(loop, ir.For)
            for e in (loop.start, loop.stop)
        ]
        if walk.variables(*ends) & own or length < _SHORTEST_ROW or count * length < _FEWEST_PAIRS:
            return False
    return count >= _FEWEST_ROWS


def interleaved(program: Program, body: Block) -> Block:
    """One thread's code, with each loop over members moved inside the loops that they share."""

    def change(statement: Statement) -> Block:
        if isinstance(statement, ir.For) and statement.interleaved:
            return _moved_inwards(program, replace(statement, interleaved=False))
        return (statement,)

    return walk.map_statements(body, change)


def _moved_inwards(program: Program, members: ir.For) -> Block:
    differing = {members.var}
    for statement in members.body:
        if isinstance(statement, ir.Let) and (
            walk.variables(statement.value) & differing
            or statement.var in walk.assigned(members.body)
        ):
            differing.add(statement.var)
    alike = [s for s in members.body if isinstance(s, ir.Let) and s.var not in differing]
    arrays = {
        var: Buffer(
            program.names.fresh(f"{program.names.wanted[var.name]}_of"),
            var.dtype,
            (_TOGETHER,),
            home="thread",
        )
        for var in sorted(differing - {members.var}, key=str)
    }

    def element(expr: Expr) -> Expr:
        return (
            Load(arrays[expr], (members.var,)) if isinstance(expr, Var) and expr in arrays else expr
        )

    def into_array(statement: Statement) -> Block:
        if isinstance(statement, ir.Let | ir.Assign) and statement.var in arrays:
            array, origin = arrays[statement.var], statement.origin
            return (ir.Store(array, (members.var,), statement.value, origin=origin),)
        return (statement,)

    body = tuple(s for s in members.body if s not in alike)
    body = walk.map_statements(
        walk.map_expressions(body, lambda e: walk.rewrite(e, element)), into_array
    )
    done: list[Statement] = [*alike, *(ir.Alloc(a, origin=members.origin) for a in arrays.values())]
    for is_row, group in groupby(body, lambda statement: isinstance(statement, ir.For)):
        if is_row:
            done += [walk.with_blocks(row, lambda b: (replace(members, body=b),)) for row in group]
        else:
            done.append(replace(members, body=tuple(group)))
    return tuple(done)
