"""Picks the sizes whose values a `cuda` kernel is compiled for."""

from dataclasses import replace

from ports import ir
from ports.ir import dependences, walk
from ports.ir.nodes import Block, Statement
from ports.schedule.device import DeviceProgram


def learn_sizes(program: DeviceProgram, block: Block) -> Block:
    """Where a capture does not show a number's value, guards such as `n == u_rows` tell it.

    So does `n <= u_rows`, near enough, if `n` is where a loop stops.
    """
    loops = walk.find(block, ir.For)
    stops = walk.variables(*(n.stop for n in loops)) - walk.variables(*(n.start for n in loops))
    pairs: list[tuple[ir.Expr, ir.Expr]] = []
    for guard in dependences.size_guards(program):
        match guard:
            case ir.Op("equal", (left, right)):
                pairs = [(left, right), (right, left), *pairs]
            case ir.Op("less_equal", (left, right)) if left in stops and walk.variables(right):
                pairs.append((left, right))
    for unknown, known in pairs:
        if isinstance(unknown, ir.Var) and program.was_captured(known):
            program.hints.setdefault(unknown, program.estimate(known))
    return block


def with_sizes(program: DeviceProgram, block: Block) -> Block:
    steady = _steady_integers(program)
    return walk.map_statements(
        block, lambda s: _specialised(program, s, steady) if isinstance(s, ir.Kernel) else (s,)
    )


def _specialised(program: DeviceProgram, kernel: ir.Kernel, steady: set[ir.Var]) -> Block:
    """Names the sizes that shape its parallel work, if that is large and alike at each launch."""
    small = program.estimate(kernel.work) < program.device.specialise_from
    if small or not walk.variables(kernel.width) <= steady:
        return (kernel,)
    inner: list[Statement] = [
        *walk.statements(filter(walk.is_parallel, walk.statements(kernel.body)))
    ]
    loops = (s for s in inner if isinstance(s, ir.For) and not s.tiling)
    lengths = [end for loop in loops for end in (loop.start, loop.stop)]
    lengths += [size for array in walk.used_buffers(kernel.body) for size in array.shape[1:]]
    found = walk.variables(kernel.width, *lengths) & steady
    return (replace(kernel, sizes=tuple(sorted(found, key=str))),)


def _steady_integers(program: DeviceProgram) -> set[ir.Var]:
    """Those that follow from the arguments' numbers and shapes, and hold throughout a call."""
    changing = walk.varying(program.body)
    given = {item.holder for item in program.inputs if isinstance(item.holder, ir.Var)}
    steady = (given | walk.varying(program.prologue)) - changing
    assigned = walk.assigned(program.body)
    for let in program.body:
        if isinstance(let, ir.Let) and _follows_from(let.value, steady):
            steady |= {let.var} - assigned
    return {var for var in steady if var.dtype == ir.INT}


def _follows_from(expr: ir.Expr, known: set[ir.Var]) -> bool:
    return all(isinstance(part, ir.Const | ir.Op) or part in known for part in walk.parts(expr))
