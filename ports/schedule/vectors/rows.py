"""Reorders and splits loops so that threads share long rows, and each row is a plain run."""

from collections.abc import Callable
from dataclasses import replace

from ports import ir
from ports.ir import dependences, sizes, walk
from ports.ir.nodes import INT, ZERO, Block, Const, Expr, Op, Statement
from ports.schedule import fusion, partition
from ports.schedule.device import DeviceProgram

_FEW = 32  # iterations, which threads cannot share evenly
_LONGEST_RUN = 2**13  # elements, of which a few arrays stay in the cache
_STRIP = 256  # columns
_MOST_WRAPS = 2  # in one loop, each of which doubles it
_LONGEST_SPLIT = 12  # statements


def reordered(program: DeviceProgram, block: Block) -> Block:
    done: list[Statement] = []
    has_moved = False
    for statement in block:
        if isinstance(statement, ir.For) and (new := _reordered(program, statement)):
            done, has_moved = [*done, *new], True
            continue
        if not walk.is_parallel(statement):
            statement = walk.with_blocks(statement, lambda inner: reordered(program, inner))
        done.append(statement)
    return fusion.fuse(program, tuple(done), (), always=True) if has_moved else tuple(done)


def _reordered(program: DeviceProgram, nest: ir.For) -> Block | None:
    work = partition.iterations((nest,), parallel_only=False)
    if not program.was_captured(work) or program.estimate(work) < program.device.cpu_threads_from:
        return None
    return _short_loop_inside(program, nest) or _in_strips(program, nest)


def _short_loop_inside(program: DeviceProgram, loop: ir.For) -> Block | None:
    """`for q: for y: for x` as `for y: for q: for x`. Each `q` finds the rows in the cache."""
    *lets, inner = loop.body or (loop,)
    if not (loop.parallel and walk.is_parallel(inner) and all(isinstance(s, ir.Let) for s in lets)):
        return None
    assert isinstance(inner, ir.For)
    box = walk.parallel_box(inner)
    volumes = [program.estimate(sizes.product(map(sizes.extent, box[n:]))) for n in range(len(box))]
    cut = min(max(sum(volume > _LONGEST_RUN for volume in volumes), 1), len(box) - 1)
    rows, last = box[:cut], box[cut]
    ends = [end for row in rows for end in (row.start, row.stop)]
    if not rows or loop.carried or inner.carried or program.estimate(sizes.extent(loop)) > _FEW:
        return None
    if walk.variables(*ends) & walk.varying((loop,)) or walk.buffers(ends):
        return None
    if walk.read_buffers(lets) & program.with_aliases(walk.written_buffers(loop.body)):
        return None
    if program.estimate(sizes.extent(inner)) <= _FEW:
        return None
    moved = walk.renest([*rows, loop], (*lets, last))
    if not walk.has_checks(tuple(lets)):
        return moved
    is_empty = sizes.any_of(*(sizes.at_most(row.stop, row.start) for row in rows))
    return *moved, *walk.guarded(is_empty, replace(loop, body=tuple(lets)))


def _in_strips(program: DeviceProgram, loop: ir.For) -> Block | None:
    """A sum of rows, with threads for strips of its columns."""
    *rows, last = nest = walk.perfect_nest(loop)
    if not last.parallel or last.carried or any(n.parallel or not n.implicit for n in rows):
        return None
    if not rows or not walk.is_rectangular(nest) or walk.outer_assigned(loop.body):
        return None
    if program.estimate(sizes.extent(last)) < 2 * _STRIP:
        return None
    if any(dependences.carried(replace(last, body=walk.renest(rows, last.body)), ())):
        return None
    strip, width = program.variable("strip"), Const(_STRIP)
    start = sizes.add(last.start, sizes.multiply(width, strip))
    own = replace(last, start=start, stop=sizes.smaller(sizes.add(start, width), last.stop))
    strips, body = sizes.divide_up(sizes.extent(last), width), walk.renest(rows, (own,))
    return (replace(last, var=strip, start=ZERO, stop=strips, body=body),)


def split_where_they_wrap(program: DeviceProgram, block: Block) -> Block:
    """A loop over a rolled row becomes one for each side of the seam, which needs no gathers."""

    def change(loop: Statement) -> Block:
        if not (isinstance(loop, ir.For) and loop.parallel) or walk.contains(loop.body, ir.For):
            return (loop,)
        seams, extent = _seams(loop), sizes.extent(loop)
        is_long = program.was_captured(extent) and program.estimate(extent) > 2 * _FEW
        if not is_long or len(seams) > _MOST_WRAPS or len(loop.body) > _LONGEST_SPLIT:
            return (loop,)
        parts = [loop]
        for test, seam in seams.items():
            parts = [half for part in parts for half in _halves(part, test, seam)]
        return tuple(parts)

    def inside(nest: Statement) -> Block:
        if isinstance(nest, ir.For) and nest.parallel:
            return (replace(nest, body=tuple(new for s in nest.body for new in change(s))),)
        return (nest,)

    return walk.map_statements(block, inside)


def _seams(loop: ir.For) -> dict[Expr, Expr]:
    """Each test in an index that holds only below some value of the counter, with that value."""
    found: dict[Expr, Expr] = {}
    for access in dependences.accesses(loop.body):
        match access.place.index[-1:]:
            case (Op("select", (Op("less", (at, limit)) as test, _, _), ir.INT),) if (
                at.dtype == INT
            ):
                seam = sizes.add(sizes.subtract(limit, at), loop.var)
                if not (walk.variables(seam) & walk.varying((loop,)) or walk.buffers([seam])):
                    found[test] = seam
    return found


def _halves(loop: ir.For, test: Expr, seam: Expr) -> list[ir.For]:
    def settled(holds: bool) -> Callable[[Expr], Expr]:
        def change(expr: Expr) -> Expr:
            is_it = isinstance(expr, Op) and expr.name == "select" and expr.args[0] == test
            return walk.operands(expr)[2 - holds] if is_it else expr

        return change

    before, after = (walk.rewrite_in(loop.body, settled(holds)) for holds in (True, False))
    return [
        replace(loop, stop=sizes.smaller(loop.stop, seam), body=before),
        replace(loop, start=sizes.larger(loop.start, seam), body=after),
    ]
