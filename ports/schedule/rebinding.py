"""Takes the naming of small arrays out of a loop, so that the loop can be one kernel.

`u = f(u)` becomes a copy. An array that is only kept for afterwards, as a layer's output is, is
made once, and gets its name when the loop has ended.
"""

from collections.abc import Iterable, Sequence, Set
from functools import partial

from ports import ir
from ports.ir import sizes, walk
from ports.ir.nodes import Block, Buffer, Statement
from ports.schedule.device import DeviceProgram


def copy_small_arrays(program: DeviceProgram, block: Block) -> Block:
    for position, loop in enumerate(block):
        is_loop = isinstance(loop, ir.For | ir.While)
        if is_loop and (changed := _with_copies(program, block, position)):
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
    before, loop = block[:position], block[position]
    assert isinstance(loop, ir.For | ir.While)
    bare = walk.map_statements((loop,), lambda s: () if renamings(s) else (s,))
    pairs = [pair for s in walk.statements(loop.body) for pair in renamings(s)]
    renewed, first = dict(pairs), dict(pair for s in before for pair in renamings(s))
    if not renewed or walk.needs_python(bare) or not renewed.keys() <= walk.declared(before):
        return None
    if len({*pairs}) > len(renewed) or renewed.keys() & {*renewed.values()}:
        return None
    made = {s.buffer: s for s in loop.body if isinstance(s, ir.Alloc)}
    kept = {name: array for name, array in renewed.items() if name not in walk.used_buffers(bare)}
    carried = {name: array for name, array in renewed.items() if name not in kept}
    written, varying = walk.written_buffers(block[position:]), walk.varying(bare)
    for name, fresh in carried.items():
        alone = name in first and program.aliases[name] == {name, first[name], fresh}
        small = program.elements(name) <= program.device.most_copied
        if not (alone and small and fresh in made) or written & {name, first[name]}:
            return None
    early = {array: made.get(array) for array in kept.values() if array in walk.declared(bare)}
    for array, allocation in early.items():
        small = program.elements(array) <= program.device.most_kept
        if not (allocation and small) or walk.variables(*array.shape) & varying:
            return None
    # A copy will do for a first array that nothing else leads to.
    own = {s.buffer for s in before if isinstance(s, ir.Alloc)} - walk.host_buffers(program.outputs)
    if not _ends_with(loop.body, {n for n in renewed if n in kept or first[n] not in own}):
        return None
    for name, fresh in carried.items():
        for buffer in (name, fresh, first[name]):
            del program.aliases[buffer]
    origin = loop.origin

    def copies(names: Iterable[Buffer], sources: dict[Buffer, Buffer]) -> list[Statement]:
        filled = (program.filling(to, partial(ir.Load, sources[to]), origin) for to in names)
        return [statement for block in filled for statement in block]

    def inside(statement: Statement) -> Sequence[Statement]:
        match statement:
            case ir.Alloc(array, fill) if array in early:
                return program.filling(array, lambda _: fill, origin) if fill else ()
            case _ if named := dict(renamings(statement)):
                return copies([name for name in named if name in carried], carried)
        return (statement,)

    # With no round, a name would keep its first array.
    runs = loop.condition if isinstance(loop, ir.While) else sizes.below(loop.start, loop.stop)
    return (
        *(s for s in before if not any(name in carried for name, _ in renamings(s))),
        *(ir.Alloc(array, origin=origin) for array in (*carried, *early)),
        *copies(carried, first),
        ir.Require(runs, "a loop is empty", origin=origin),
        *walk.map_statements((loop,), inside),
        *(ir.Host((name,), ir.Whole(array), origin=origin) for name, array in kept.items()),
        *block[position + 1 :],
    )


def _ends_with(body: Block, names: Set[Buffer], is_round: bool = True) -> bool:
    """Whether each way out of a round gives all those names their arrays last."""
    ends = [at for at, s in enumerate(body) if isinstance(s, ir.Break | ir.Continue)]
    lasts = (dict(renamings(body[at - 1]) if at else []) for at in ends + [len(body)] * is_round)
    branches = (side for s in body if isinstance(s, ir.If) for side in walk.blocks(s))
    return all(names <= last.keys() for last in lasts) and all(
        _ends_with(side, names, is_round=False) for side in branches
    )
