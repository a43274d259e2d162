"""Writes out the short axis of an all-pairs sum, so that its components share one pass.

    for i: for c in range(3): for j: total += gap[i, j, c] * weight(i, j)

becomes one loop over `j` with three totals, which computes each weight once. A length that only
the captured call shows is tested, and the nest stays as it is for any other.
"""

from dataclasses import replace
from functools import partial

from ports import ir
from ports.ir import sizes, walk
from ports.ir.nodes import Block, Const, Statement, Var
from ports.schedule import fusion, partition
from ports.schedule.device import DeviceProgram


def write_out(program: DeviceProgram, block: Block) -> Block:
    return tuple(new for statement in block for new in _statement(program, statement))


def _statement(program: DeviceProgram, nest: Statement) -> Block:
    if not walk.is_parallel(nest):
        return (walk.with_blocks(nest, lambda inner: write_out(program, inner)),)
    device, one = program.device, (nest,)
    loops, varying = walk.find(one, ir.For), walk.varying(one)
    short = [
        loop
        for loop in loops[1:]
        if captured_length(program, loop) in range(2, device.short_axis + 1)
    ]
    sums = any(loop.carried for loop in loops if loop not in short)
    work = program.estimate(partition.iterations(one, parallel_only=False))
    if not (short and sums) or work < device.write_out_from or walk.contains(one, ir.Alloc):
        return one
    lengths = {loop.stop for loop in short if isinstance(loop.stop, Var)} - varying
    known = {var: Const(program.hints[var]) for var in sorted(lengths, key=str)}
    body = sizes.substitute_in(one, known)
    change = partial(written_out, program)
    written: Block = (walk.with_blocks(body[0], lambda inner: walk.map_statements(inner, change)),)
    if written == one or _count(written) > device.most_written_out:
        return one
    holds = sizes.all_of(*(sizes.equal(*pair) for pair in known.items()))
    written = fusion.fuse_inside(program, written, ())
    return (ir.If(holds, written, one, origin=nest.origin),) if known else written


def _count(block: Block) -> int:
    return sum(1 for _ in walk.statements(block))


def captured_length(program: DeviceProgram, loop: ir.For) -> int | None:
    plain = loop.start == ir.ZERO and isinstance(loop.stop, Var | Const)
    return program.estimate(loop.stop) if plain and program.was_captured(loop.stop) else None


def written_out(program: DeviceProgram, loop: Statement) -> Block:
    if not isinstance(loop, ir.For) or loop.start != ir.ZERO or walk.leaves_loop(loop.body):
        return (loop,)
    length = sizes.constant(loop.stop)
    if length is None or length > program.device.short_axis or walk.contains(loop.body, ir.Alloc):
        return (loop,)
    copies = (sizes.substitute_in(loop.body, {loop.var: Const(at)}) for at in range(length))
    bodies = [with_own_names(program, body) for body in copies]
    # Independent iterations take each statement in turn, which brings their loops together.
    groups = zip(*bodies, strict=True) if loop.parallel and not loop.carried else bodies
    return tuple(statement for group in groups for statement in group)


def with_own_names(program: DeviceProgram, block: Block) -> Block:
    own = sorted((item for item in walk.declared(block) if isinstance(item, Var)), key=str)
    names = {var: program.another(var) for var in own}

    def renamed(statement: Statement) -> Block:
        if isinstance(statement, ir.For):
            carried = (
                ir.Carried(names.get(c.var, c.var), c.op, c.key and names.get(c.key, c.key))
                for c in statement.carried
            )
            statement = replace(statement, carried=tuple(carried))
        if isinstance(statement, ir.Let | ir.Assign | ir.For):
            statement = replace(statement, var=names.get(statement.var, statement.var))
        return (statement,)

    return walk.map_statements(sizes.substitute_in(block, names), renamed)
