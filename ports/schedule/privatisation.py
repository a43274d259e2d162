"""Gives each iteration a scratch array of its own, which frees it from the others."""

from dataclasses import replace

from ports import ir
from ports.ir import sizes, walk
from ports.ir.nodes import ZERO, Block, Buffer
from ports.ir.program import Program


def with_private_scratch(program: Program, block: Block) -> Block:
    """An array that only one loop uses, and that each iteration first fills, moves into it."""
    loops = tuple(s for s in block if isinstance(s, ir.For) and not s.implicit)
    movable = walk.used_buffers(loops) - program.escaping(block)
    for allocation in [s for s in block if isinstance(s, ir.Alloc) and s.buffer in movable]:
        rest = tuple(statement for statement in block if statement is not allocation)
        moved = _moved_in(rest, replace(allocation, fill=None))
        block = moved or block
    return tuple(
        walk.with_blocks(s, lambda inner: with_private_scratch(program, inner)) for s in block
    )


def _moved_in(block: Block, allocation: ir.Alloc) -> Block | None:
    users = walk.users(block, allocation.buffer)
    loop = block[users[0]] if len(users) == 1 else None
    if not isinstance(loop, ir.For) or loop.implicit:
        return None
    body = _moved_in(loop.body, allocation)
    if body is None and _is_filled_first(loop.body, allocation.buffer):
        body = (allocation, *loop.body)
    return body and (*block[: users[0]], replace(loop, body=body), *block[users[0] + 1 :])


def _is_filled_first(block: Block, buffer: Buffer) -> bool:
    length = sizes.constant(buffer.shape[0]) if len(buffer.shape) == 1 else None
    stored: set[ir.Index] = set()
    for statement in block:
        if buffer in walk.read_buffers([statement]):
            return False
        loops, body = walk.unnest(statement)
        spans = [(loop.var, loop.stop) for loop in loops if loop.start == ZERO]
        jumps = walk.leaves_loop(body)
        for store in (
            s for s in body if isinstance(s, ir.Store) and s.buffer is buffer and not jumps
        ):
            if not loops and sizes.constant(store.index[0]) is not None:
                stored.add(store.index)
            whole = len(spans) == len(loops) and spans == list(
                zip(store.index, buffer.shape, strict=True)
            )
            if whole or len(stored) == length:
                return True
    return False
