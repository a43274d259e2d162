"""Gives a run of small steps, such as a grid's edges, to one block, whose barriers are quick."""

from dataclasses import replace
from itertools import groupby

from ports import ir
from ports.ir import dependences, sizes, walk
from ports.ir.nodes import ONE, ZERO, Block, Statement
from ports.ir.program import Program
from ports.schedule import partition

_NARROW = 4096  # iterations


def on_one_block(program: Program, kernel: ir.Kernel) -> ir.Kernel:
    varying = walk.varying(kernel.body)

    def is_narrow(step: Statement) -> bool:
        if not walk.is_parallel(step) or walk.sets_outer_variable(step):
            return False
        fixed = not walk.variables(*walk.own_expressions(step)) & varying
        work = partition.iterations((step,), False, varying=varying)
        captured = walk.variables(work) <= program.hints.keys()
        return fixed and captured and sizes.estimate(work, program.hints) <= _NARROW

    def gather(block: Block) -> Block:
        done: list[Statement] = []
        for narrow, group in groupby(block, is_narrow):
            steps = tuple(group)
            if narrow and _wait_for_one_another(program, steps):
                done.append(_for_one_block(program, steps))
            else:
                done += [s if walk.is_parallel(s) else walk.with_blocks(s, gather) for s in steps]
        return tuple(done)

    wide = sizes.estimate(kernel.width, program.hints) > _NARROW
    return replace(kernel, body=gather(kernel.body)) if wide else kernel


def _wait_for_one_another(program: Program, steps: Block) -> bool:
    facts = dependences.size_guards(program)
    return any(dependences.touch(steps[:at], steps[at:], facts) for at in range(1, len(steps)))


def _for_one_block(program: Program, steps: Block) -> ir.For:
    once, note = program.variable("once"), "one block takes these small steps"
    return ir.For(once, ZERO, ONE, steps, True, note=note, by_blocks=True, origin=steps[0].origin)
