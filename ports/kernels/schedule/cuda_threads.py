"""The order in which a `cuda` kernel's work is regrouped and shared among its threads."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from ports.kernels import ir, sizes, walk
from ports.kernels.ir import Block, Statement
from ports.kernels.program import Program
from ports.kernels.schedule import (
    all_pairs,
    batches,
    narrow_steps,
    recurrences,
    tallies,
    teams,
    time_tiles,
)

_WORTH_COMPILING_FOR = 2**16  # iterations


def share(program: Program, kernel: ir.Kernel) -> Block:
    """Host statements that do what the kernel does, with the code of one thread in each kernel."""
    _learn_sizes(program)
    steps = _each_kernel(program, (kernel,), tallies.with_copies)
    steps = _each_kernel(program, steps, _with_sizes)
    steps = _each_kernel(program, steps, time_tiles.tiled)
    return _each_kernel(program, steps, _for_threads)


def _learn_sizes(program: Program) -> None:
    """A capture shows no number's value, but a guard such as `n == u_rows` tells it."""
    for guard in program.prologue:
        match guard:
            case ir.Require(ir.Op("equal", pair)):
                for unknown, known in (pair, pair[::-1]):
                    if isinstance(unknown, ir.Var) and walk.variables(known) <= program.hints.keys():
                        program.hints.setdefault(unknown, sizes.estimate(known, program.hints))


def _each_kernel(
    program: Program, steps: Block, change: Callable[[Program, ir.Kernel], Block]
) -> Block:
    return walk.map_statements(
        steps, lambda s: change(program, s) if isinstance(s, ir.Kernel) else (s,)
    )


def _for_threads(program: Program, kernel: ir.Kernel) -> Block:
    tally = tallies.kept_by_blocks(program, kernel)
    kernel = all_pairs.grouped(program, kernel)
    kernel = replace(kernel, body=narrow_steps.on_one_block(program, kernel))

    def finish(step: Statement) -> Statement:
        if not isinstance(step, ir.Kernel):
            return step
        body = recurrences.in_registers(program, all_pairs.interleaved(program, step.body))
        return replace(step, body=tallies.in_shared_memory(program, body, tally) if tally else body)

    return tuple(map(finish, teams.shared(program, kernel, partial(batches.batched, program))))


def _with_sizes(program, kernel):
    return (replace(kernel, sizes=_sizes_to_compile_for(program, kernel)),)


def _sizes_to_compile_for(program: Program, kernel: ir.Kernel) -> tuple[ir.Var, ...]:
    """Those that shape its parallel work, and are the same throughout a call."""
    steady = {item.holder for item in program.inputs if isinstance(item.holder, ir.Var)}
    steady |= walk.varying(program.prologue)
    steady -= walk.varying(program.body)
    for let in program.body:
        if (
            isinstance(let, ir.Let)
            and sizes.is_arithmetic(let.value)
            and walk.variables(let.value) <= steady
        ):
            steady |= {let.var} - walk.assigned(program.body)
    small = sizes.estimate(kernel.work, program.hints) < _WORTH_COMPILING_FOR
    if small or not walk.variables(kernel.width) <= steady:
        return ()
    shared = [s for s in walk.statements(kernel.body) if isinstance(s, ir.For) and s.parallel]
    loops = [s for s in walk.statements(shared) if isinstance(s, ir.For)]
    lengths = [end for loop in loops for end in (loop.start, loop.stop)]
    lengths += [size for array in walk.used_buffers(kernel.body) for size in array.shape[1:]]
    return tuple(
        sorted(
            (v for v in walk.variables(kernel.width, *lengths) & steady if v.dtype == ir.INT),
            key=str,
        )
    )
