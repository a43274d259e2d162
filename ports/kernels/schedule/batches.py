"""Gives each GPU thread several elements of a large map, so that it has several loads in flight."""

from dataclasses import replace

from ports.kernels import ir, knobs, sizes, walk
from ports.kernels.ir import ONE, ZERO
from ports.kernels.program import Program

BATCH = knobs.BATCH.var
_LARGE = 2**20  # elements; with fewer, there would be too few threads
_LONG_AXIS = 32


def batched(program: Program, kernel: ir.Kernel) -> ir.Kernel:
    loop = kernel.body[0]
    nest = walk.perfect_nest(loop) if isinstance(loop, ir.For) else []
    if (
        not nest
        or not all(n.parallel and not n.carried for n in nest)
        or not walk.is_rectangular(nest)
    ):
        return kernel
    *lets, store = nest[-1].body
    simple = isinstance(store, ir.Store) and all(isinstance(let, ir.Let) for let in lets)
    if not simple or sizes.estimate(kernel.width, program.hints) < _LARGE:
        return kernel
    long = [n for n in nest[:-1] if sizes.estimate(sizes.extent(n), program.hints) >= _LONG_AXIS]
    axis = long[-1] if long else nest[-1]
    name, length = program.names.wanted[axis.var.name], sizes.extent(axis)
    group, member = program.variable(f"{name}_group"), program.variable("member")
    groups = sizes.floor_divide(sizes.add(length, sizes.subtract(BATCH, ONE)), BATCH)
    # Neighbouring rows share a stencil's loads. Along a row, neighbours go to neighbouring threads.
    first, stride = (sizes.multiply(BATCH, group), ONE) if long else (group, groups)

    def position(at: ir.Expr) -> ir.Expr:
        return sizes.add(sizes.add(axis.start, first), sizes.multiply(stride, at))

    body = (ir.Let(axis.var, position(member), origin=axis.origin), *nest[-1].body)
    full = ir.For(member, ZERO, BATCH, body, implicit=True, stores_last=True, origin=axis.origin)
    rest = replace(axis, start=position(ZERO), step=stride, body=nest[-1].body, parallel=False)
    fits = sizes.below(position(sizes.subtract(BATCH, ONE)), axis.stop)
    batch = ir.If(fits, (full,), (rest,), origin=axis.origin)
    loops = [replace(n, var=group, start=ZERO, stop=groups) if n is axis else n for n in nest]
    return replace(kernel, body=walk.renest(loops, (batch,)))
