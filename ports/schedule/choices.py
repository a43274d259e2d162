"""Decides between loops and a call to the library, where the front end has offered both."""

import math
from functools import partial

from ports import ir
from ports.ir import walk
from ports.schedule.device import Device, DeviceProgram


def choose(program: DeviceProgram, block: ir.Block, in_loop: bool = False) -> ir.Block:
    done: list[ir.Statement] = []
    for statement in block:
        if not isinstance(statement, ir.Choice):
            repeats = in_loop or isinstance(statement, ir.For | ir.While)
            done.append(walk.with_blocks(statement, partial(choose, program, in_loop=repeats)))
        elif _suits_library(program.device, statement.product, in_loop):
            done = [
                s for s in done if not (isinstance(s, ir.Alloc) and s.buffer is statement.buffer)
            ]
            done += statement.orelse
        else:
            done += statement.body
    return tuple(done)


def _suits_library(device: Device, product: ir.Product | None, in_loop: bool) -> bool:
    if product is None:
        return device.library_beats_kernels and not in_loop
    rows, terms, columns = sides = product.sides
    if terms <= device.short_sum:
        return False
    if min(rows, columns) <= (1 if product.is_input else device.few_vectors):
        return device.library_beats_kernels and product.is_stored and not in_loop
    # A loop's small products are better in its kernel, or in one call for the whole loop.
    large = min(sides) >= device.shortest_side and math.prod(sides) >= device.worth_a_call
    return large or not in_loop
