"""Turns `u = f(u)` in a loop over small arrays into a copy, so that the loop can be one kernel."""

from dataclasses import replace
from functools import partial

from ports import ir
from ports.ir import sizes, walk
from ports.ir.nodes import Block, Buffer, Statement
from ports.schedule.device import DeviceProgram


def copy_small_arrays(program: DeviceProgram, block: Block) -> Block:
    for position, loop in enumerate(block):
        if isinstance(loop, ir.For) and (changed := _with_copies(program, block, position)):
            return copy_small_arrays(program, changed)
    return block


def renamings(statement: Statement) -> list[tuple[Buffer, Buffer]]:
    """(name, array) for a statement that only gives arrays other names."""
    match statement:
        case ir.Host((Buffer() as name,), ir.Whole(array)):
            return [(name, array)]
        case ir.Host(names, ir.Pack(arrays, "tuple")):
            pairs = zip(names, arrays, strict=True)
            return [
                (a, b.buffer) for a, b in pairs if isinstance(a, Buffer) and isinstance(b, ir.Whole)
            ]
    return []


def _with_copies(program: DeviceProgram, block: Block, position: int) -> Block | None:
    loop = block[position]
    assert isinstance(loop, ir.For)
    renewed = dict(renamings(loop.body[-1]))
    first = {
        name: array for s in block[:position] for name, array in renamings(s) if name in renewed
    }
    if not renewed or walk.needs_python(loop.body[:-1]) or first.keys() != renewed.keys():
        return None
    made = {s.buffer for s in loop.body if isinstance(s, ir.Alloc)}
    written = walk.written_buffers(block[position:])
    for name, fresh in renewed.items():
        alone = program.aliases[name] == {name, first[name], fresh}
        small = program.elements(name) <= program.device.most_copied
        if not (alone and small and fresh in made) or written & {name, first[name]}:
            return None
    for buffer in (*renewed, *renewed.values(), *first.values()):
        del program.aliases[buffer]

    def copies(sources: dict[Buffer, Buffer]) -> list[Statement]:
        filled = (
            program.filling(to, partial(ir.Load, of), loop.origin) for to, of in sources.items()
        )
        return [statement for block in filled for statement in block]

    # With no iteration, the name would be the first array itself and not a copy of it.
    runs = ir.Require(sizes.below(loop.start, loop.stop), "a loop is empty", origin=loop.origin)
    return (
        *(s for s in block[:position] if not any(name in renewed for name, _ in renamings(s))),
        runs,
        *(ir.Alloc(name, origin=loop.origin) for name in renewed),
        *copies(first),
        replace(loop, body=(*loop.body[:-1], *copies(renewed))),
        *block[position + 1 :],
    )
