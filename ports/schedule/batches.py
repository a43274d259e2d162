"""Gives each GPU thread several elements of a large map, so that it has several loads in flight."""

import math
from dataclasses import replace

import numpy as np

from ports import ir
from ports.ir import knobs, sizes, walk
from ports.ir.nodes import ONE, ZERO, Block, Statement
from ports.schedule.device import DeviceProgram


def batched(program: DeviceProgram, loop: ir.For) -> ir.For:
    nest, device = walk.perfect_nest(loop), program.device
    lengths = [program.estimate(sizes.extent(inner)) for inner in nest]
    if loop.note or not _is_a_map(nest) or math.prod(lengths) < device.batch_from:
        return loop
    long = [n for n, length in zip(nest[:-1], lengths, strict=False) if length >= device.long_loop]
    axis, body = long[-1] if long else nest[-1], nest[-1].body
    batch = _batch_length(nest, shorter=math.prod(lengths) < device.full_batch_from)
    group = program.another(axis.var, "_group")
    member, groups = program.variable("member"), sizes.divide_up(sizes.extent(axis), batch)
    # Neighbouring rows share a stencil's loads. Along a row, neighbours go to neighbouring threads.
    first, stride = (sizes.multiply(batch, group), ONE) if long else (group, groups)

    def position(at: ir.Expr) -> ir.Expr:
        return sizes.add(sizes.add(axis.start, first), sizes.multiply(stride, at))

    at_member = ir.Let(axis.var, position(member), origin=axis.origin)
    full = _stores_last(program, walk.unrolled(member, batch, (at_member, *body)))
    rest = replace(axis, start=position(ZERO), step=stride, body=body, parallel=False, note="")
    fits = sizes.below(position(sizes.subtract(batch, ONE)), axis.stop)
    loops = [replace(n, var=group, start=ZERO, stop=groups) if n is axis else n for n in nest]
    (changed,) = walk.renest(loops, (ir.If(fits, full, (rest,), origin=axis.origin),))
    assert isinstance(changed, ir.For)
    return changed


def _batch_length(nest: list[ir.For], shorter: bool) -> ir.Expr:
    """Longer for small elements, to keep the memory busy; shorter for few, to keep the threads."""
    small = all(np.dtype(array.dtype).itemsize <= 4 for array in walk.used_buffers(nest[-1].body))
    longer = small and len(nest) <= 2
    if longer == shorter:
        return knobs.BATCH.var
    return ir.Op("multiply" if longer else "quotient", (knobs.BATCH.var, ir.Const(2)), ir.INT)


def _is_a_map(nest: list[ir.For]) -> bool:
    """Whether its iterations only compute and store, and read nothing that they have stored."""
    body = nest[-1].body
    first_stores = {s.buffer: at for at, s in [*enumerate(body)][::-1] if isinstance(s, ir.Store)}
    return (
        all(loop.parallel and not loop.carried for loop in nest)
        and walk.is_rectangular(nest)
        and all(isinstance(statement, ir.Let | ir.Store) for statement in body)
        and not any(
            array in walk.read_buffers(body[at + 1 :]) for array, at in first_stores.items()
        )
    )


def _stores_last(program: DeviceProgram, batch: ir.For) -> Block:
    """A store would hold up the loads behind it, so the values wait in registers."""
    rooms: list[Statement] = []
    computing: list[Statement] = []
    storing: list[Statement] = []
    for statement in batch.body:
        if isinstance(statement, ir.Store):
            name, dtype = f"{statement.buffer.name}_batch", statement.buffer.dtype
            room = ir.Buffer(program.names.fresh(name), dtype, (batch.stop,), home="thread")
            rooms.append(ir.Alloc(room, origin=statement.origin))
            storing.append(replace(statement, value=ir.Load(room, (batch.var,))))
            statement = replace(statement, buffer=room, index=(batch.var,))
        computing.append(statement)
    for let in reversed(batch.body):
        if isinstance(let, ir.Let) and let.var in walk.read_variables(storing):
            storing.insert(0, let)
    return *rooms, replace(batch, body=tuple(computing)), replace(batch, body=tuple(storing))
