"""Gives each GPU thread several elements of a large map, so that it has several loads in flight."""

import math
from dataclasses import replace

from ports.kernels import ir, knobs, sizes, walk
from ports.kernels.ir import ONE, ZERO, Block, Statement
from ports.kernels.program import Program

_BATCH = knobs.BATCH.var
_LARGE = 2**18  # elements; with fewer, there would be too few threads
_LONG_AXIS = 32


def batched(program: Program, loop: ir.For) -> ir.For:
    nest = walk.perfect_nest(loop)
    lengths = [sizes.estimate(sizes.extent(inner), program.hints) for inner in nest]
    if not _is_a_map(nest) or math.prod(lengths) < _LARGE:
        return loop
    long = [
        inner for inner, length in zip(nest[:-1], lengths, strict=False) if length >= _LONG_AXIS
    ]
    axis, body = long[-1] if long else nest[-1], nest[-1].body
    group = program.variable(f"{program.names.wanted[axis.var.name]}_group")
    member, groups = program.variable("member"), sizes.divide_up(sizes.extent(axis), _BATCH)
    # Neighbouring rows share a stencil's loads. Along a row, neighbours go to neighbouring threads.
    first, stride = (sizes.multiply(_BATCH, group), ONE) if long else (group, groups)

    def position(at: ir.Expr) -> ir.Expr:
        return sizes.add(sizes.add(axis.start, first), sizes.multiply(stride, at))

    full = _stores_last(
        program, member, ir.Let(axis.var, position(member), origin=axis.origin), body
    )
    rest = replace(axis, start=position(ZERO), step=stride, body=body, parallel=False, note="")
    fits = sizes.below(position(sizes.subtract(_BATCH, ONE)), axis.stop)
    loops = [replace(n, var=group, start=ZERO, stop=groups) if n is axis else n for n in nest]
    (changed,) = walk.renest(loops, (ir.If(fits, full, (rest,), origin=axis.origin),))
    assert isinstance(changed, ir.For)
    return changed


def _is_a_map(nest: list[ir.For]) -> bool:
    """Whether its iterations only compute and store, and read nothing that they have stored."""
    body = nest[-1].body
    return (
        all(loop.parallel and not loop.carried for loop in nest)
        and walk.is_rectangular(nest)
        and all(isinstance(statement, ir.Let | ir.Store) for statement in body)
        and not any(
            walk.written_buffers(body[:at]) & walk.read_buffers(body[at:])
            for at in range(len(body))
        )
    )


def _stores_last(program: Program, member: ir.Var, position: ir.Let, body: Block) -> Block:
    """A store would hold up the loads behind it, so the values wait in registers."""
    rooms: list[Statement] = []
    computing: list[Statement] = [position]
    storing: list[Statement] = []
    for statement in body:
        if isinstance(statement, ir.Store):
            name, dtype = f"{statement.buffer.name}_batch", statement.buffer.dtype
            room = ir.Buffer(program.names.fresh(name), dtype, (_BATCH,), home="thread")
            rooms.append(ir.Alloc(room, origin=statement.origin))
            storing.append(replace(statement, value=ir.Load(room, (member,))))
            statement = replace(statement, buffer=room, index=(member,))
        computing.append(statement)
    lets = [statement for statement in body if isinstance(statement, ir.Let)]
    needed = lets if walk.read_variables(storing) & walk.declared(lets) else []
    passes = tuple(computing), (position, *needed, *storing)
    return *rooms, *(walk.unrolled(member, _BATCH, work) for work in passes)
