"""Cuts a loop into strips, so that the sums that are computed ahead of it take a bounded room."""

from collections.abc import Sequence
from dataclasses import replace

from ports import ir
from ports.ir import sizes, walk
from ports.ir.nodes import ONE, ZERO, Block, Const
from ports.schedule.contractions import Axes, volume
from ports.schedule.device import DeviceProgram


def fills_as_many_axes(loop: ir.For, table: Axes) -> bool:
    """Whether the loop itself stores an array that grows as the table of its sums does."""
    own = walk.declared([loop])
    return any(
        sum(bool(walk.variables(at) & own) for at in store.index) >= len(table)
        for store in walk.statements([loop])
        if isinstance(store, ir.Store) and store.buffer not in own
    )


def in_strips(program: DeviceProgram, loop: ir.For, arrays: Sequence[Axes]) -> Block:
    """At least one of `arrays` has an axis for the loop."""
    widest = max((axes for axes in arrays if any(a.var == loop.var for a in axes)), key=volume)
    rest, origin = tuple(axis for axis in widest if axis.var != loop.var), loop.origin
    length, strip, first, end = map(program.variable, ("strip_length", "strip", "first", "end"))
    room = program.device.strip_elements
    rounds = min(volume(widest), room) // volume(rest) + 1
    program.hints |= {first: 0, end: rounds}
    each = sizes.larger(sizes.product(axis.extent for axis in rest), ONE)
    body = (
        ir.Let(first, sizes.add(loop.start, sizes.multiply(strip, length)), origin=origin),
        ir.Let(end, sizes.smaller(sizes.add(first, length), loop.stop), origin=origin),
        replace(loop, start=first, stop=end, parallel=False, implicit=False),
    )
    strips = sizes.floor_divide(sizes.add(sizes.extent(loop), sizes.subtract(length, ONE)), length)
    note = "its sums are computed a strip at a time"
    return (
        ir.Let(length, sizes.add(sizes.floor_divide(Const(room), each), ONE), origin=origin),
        ir.For(strip, ZERO, strips, body, implicit=True, note=note, origin=origin),
    )
