"""Gives a run of small steps, such as a grid's edges, to one block, whose barriers are quick."""

from dataclasses import replace
from itertools import groupby

from ports import ir
from ports.ir import dependences, walk
from ports.ir.nodes import ONE, ZERO, Block, Statement
from ports.schedule import partition
from ports.schedule.device import DeviceProgram


def on_one_block(program: DeviceProgram, kernel: ir.Kernel) -> Block:
    varying, most = walk.varying(kernel.body), program.device.one_block_work

    def is_narrow(step: Statement) -> bool:
        if not walk.is_parallel(step) or walk.outer_assigned((step,)):
            return False
        fixed = not walk.variables(*walk.own_expressions(step)) & varying
        work = partition.iterations((step,), False, varying=varying)
        captured = program.was_captured(work)
        return fixed and captured and program.estimate(work) <= most

    def gather(block: Block) -> Block:
        done: list[Statement] = []
        for narrow, group in groupby(block, is_narrow):
            steps = tuple(group)
            if narrow and _wait_for_one_another(program, steps):
                done.append(_for_one_block(program, steps))
            else:
                done += [s if walk.is_parallel(s) else walk.with_blocks(s, gather) for s in steps]
        return tuple(done)

    wide = program.estimate(kernel.width) > most
    return (replace(kernel, body=gather(kernel.body)) if wide else kernel,)


def _wait_for_one_another(program: DeviceProgram, steps: Block) -> bool:
    assumed = dependences.size_guards(program)
    return any(dependences.touch(steps[:at], steps[at:], assumed) for at in range(1, len(steps)))


def _for_one_block(program: DeviceProgram, steps: Block) -> ir.For:
    once, note = program.variable("once"), "one block takes these small steps"
    return ir.For(once, ZERO, ONE, steps, True, note=note, by_blocks=True, origin=steps[0].origin)
