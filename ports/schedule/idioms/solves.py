"""Lets a GPU solve the linear systems of several iterations of a loop at once.

The loop is cut into groups. For each, a first loop only collects the systems; then the loop itself
runs, and is handed their solutions in turn.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from typing import Any

from ports import ir
from ports.ir import folds, sizes, walk
from ports.ir.nodes import ONE, ZERO, Block, Buffer, Const, Expr, Statement, Var
from ports.schedule.device import DeviceProgram


def solve_in_groups(program: DeviceProgram, block: Block) -> Block:
    return walk.map_statements(
        block, lambda s: (isinstance(s, ir.For) and _in_groups(program, s)) or [s]
    )


def _solve(statement: Statement) -> ir.Call | None:
    """The call with which a statement solves a system of floats."""
    if not (isinstance(statement, ir.Host) and statement.library):
        return None
    for part in walk.parts(statement.value):
        match part:
            case ir.Call("xp", "linalg.solve" | "linalg.inv", args, ()):
                arrays = [walk.host_buffers([arg]) for arg in args]
                if all(len(one) == 1 and folds.is_float(one.pop().dtype) for one in arrays):
                    return part
    return None


def _largest_argument(call: ir.Call) -> Expr:
    """About how many elements it has. The matrix may be one of a stack."""
    matrix, *sides = call.args
    (source,) = walk.host_buffers([matrix])
    whole = [side.buffer for side in sides if isinstance(side, ir.Whole)]
    shapes = [source.shape[-2:], *(array.shape for array in whole)]
    return reduce(sizes.larger, map(sizes.product, shapes))


def _first_solves(block: Block) -> Iterator[ir.Host]:
    """The first on each path through the block."""
    for statement in block:
        if isinstance(statement, ir.If):
            found = [call for inner in walk.blocks(statement) for call in _first_solves(inner)]
        else:
            found = [statement] if isinstance(statement, ir.Host) and _solve(statement) else []
        yield from found
        if found:
            return


def _in_groups(program: DeviceProgram, loop: ir.For) -> Block | None:
    calls, origin = list(_first_solves(loop.body)), loop.origin
    if not calls or walk.leaves_loop(loop.body):
        return None
    largest = (_largest_argument(solve) for call in calls if (solve := _solve(call)))
    elements = sizes.largest(largest)
    systems, solutions = (program.variable(name, ir.OBJECT) for name in ("systems", "solutions"))
    head = tuple(_collecting(loop.body, systems))
    changes = walk.variables(elements) & walk.varying((loop,))
    if changes or not _can_run_ahead(program, loop, head, systems):
        return None
    size = program.variable("group_size")
    most = Const(program.device.largest_group)
    room = sizes.floor_divide(Const(program.device.group_elements), sizes.larger(elements, ONE))

    def handed(statement: Statement) -> list[Statement]:
        if any(statement is call for call in calls) and (solve := _solve(statement)):
            return [walk.replaced_in(statement, solve, ir.MethodCall(solutions, "pop", (ZERO,)))]
        return [statement]

    group = program.variable("group")
    start = sizes.add(loop.start, sizes.multiply(size, group))
    part = replace(loop, start=start, stop=sizes.smaller(sizes.add(start, size), loop.stop))
    together = ir.Call("runtime", "solve_together", (systems,))
    body = (
        ir.Host((systems,), ir.Pack(kind="list"), origin=origin),
        _with_own_names(program, replace(part, body=head, note="it collects the systems")),
        ir.Host((solutions,), together, calls[0].library, origin=calls[0].origin),
        replace(part, body=walk.map_statements(loop.body, handed), note="it takes their solutions"),
    )
    groups = sizes.floor_divide(sizes.add(sizes.extent(loop), sizes.subtract(size, ONE)), size)
    note = f"it uses {calls[0].library}, for a group of iterations at a time"
    return (
        ir.Let(size, sizes.smaller(sizes.add(room, ONE), most), origin=origin),
        ir.For(group, ZERO, groups, body, note=note, origin=origin),
    )


def _collecting(block: Block, systems: Var) -> Iterator[Statement]:
    """The block up to its first solves, which only note their arguments."""
    for statement in block:
        if solve := _solve(statement):
            note = ir.MethodCall(systems, "append", (ir.Pack(solve.args),))
            yield ir.Host((), note, origin=statement.origin)
            return
        if any(_first_solves((statement,))):
            yield walk.with_blocks(statement, lambda inner: tuple(_collecting(inner, systems)))
            return
        if getattr(statement, "value", None) != ir.NONE:  # a name that a branch will bind
            yield statement


def _can_run_ahead(program: DeviceProgram, loop: ir.For, head: Block, systems: Var) -> bool:
    """Whether the head changes only what it declares, and needs nothing that the loop changes."""
    own = walk.declared(head)
    code = [expr for expr in walk.expressions(head) if systems not in walk.variables(expr)]
    if any(isinstance(part, ir.HostExpr) for expr in code for part in walk.parts(expr)):
        return False
    if not walk.written_buffers(head) | walk.assigned(head) <= own - program.aliases.keys():
        return False
    ahead = (replace(loop, body=head),)
    changed = program.with_aliases(walk.written_buffers(loop.body)) | walk.varying(loop.body)
    needed = walk.read_buffers(ahead) | walk.read_variables(ahead)
    return not (needed - own) & (changed | walk.declared(loop.body))


def _with_own_names(program: DeviceProgram, loop: ir.For) -> Statement:
    """A copy of the loop that shares none of its variables and arrays."""
    own = sorted(walk.declared([loop]), key=lambda item: item.name)
    names = {var: program.another(var) for var in own if isinstance(var, Var)}
    arrays = {}
    for array in (item for item in own if isinstance(item, Buffer)):
        shape = tuple(walk.renamed(size, names) for size in array.shape)
        arrays[array] = program.buffer(program.names.wanted[array.name], array.dtype, shape)
    # The list keeps these, so the next iteration may not use the same ones again.
    listed = walk.host_buffers(walk.expressions([loop])) & arrays.keys()
    program.aliases |= {arrays[array]: frozenset([arrays[array]]) for array in listed}

    def copied(item: Any) -> Any:
        if hasattr(item, "buffer"):
            return replace(item, buffer=arrays.get(item.buffer, item.buffer))
        if hasattr(item, "var"):
            return replace(item, var=names[item.var])
        return names.get(item, item) if isinstance(item, Var) else item

    block = walk.rewrite_in((loop,), copied)
    return walk.map_statements(block, lambda statement: [copied(statement)])[0]
