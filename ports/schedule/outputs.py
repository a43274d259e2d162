"""A GPU kernel returns nothing, so it hands variables back to the host in arrays of one element."""

from collections.abc import Callable
from dataclasses import replace

from ports import ir
from ports.ir.nodes import ONE, ZERO, Block
from ports.ir.program import Program


def with_output_cells(
    program: Program, kernel: ir.Kernel, body_with: Callable[[Block], Block]
) -> Block:
    """Host statements for the kernel. `body_with` gives its body, ending in the given stores."""
    origin = kernel.origin
    cells = {
        var: ir.Buffer(program.names.fresh(f"{var.name}_out"), var.dtype, (ONE,))
        for var in kernel.outputs
    }
    stores = tuple(ir.Store(cell, (ZERO,), var, origin=origin) for var, cell in cells.items())
    return (
        *(ir.Alloc(cell, origin=origin) for cell in cells.values()),
        replace(kernel, body=body_with(stores), outputs=()),
        *(ir.Assign(var, ir.Load(cell, (ZERO,)), origin=origin) for var, cell in cells.items()),
    )
