"""Gives a run of small steps, such as a grid's edges, to one block, whose barriers are quick."""

from itertools import groupby

from ports.kernels import ir, sizes, walk
from ports.kernels.ir import ONE, ZERO, Block, Statement
from ports.kernels.program import Program
from ports.kernels.schedule import dependences, partition

_NARROW = 4096  # iterations
_WIDE = 8192  # iterations in the widest step; with fewer, the whole kernel is one block


def on_one_block(program: Program, kernel: ir.Kernel) -> Block:
    """The kernel's body, changed."""
    varying = walk.varying(kernel.body)

    def is_narrow(step: Statement) -> bool:
        one = (step,)
        if not (isinstance(step, ir.For) and step.parallel) or walk.assigned(one) - walk.declared(
            one
        ):
            return False
        known = not walk.variables(step.start, step.stop) & varying
        work = partition.iterations(one, False, varying=varying)
        return known and sizes.estimate(work, program.hints) <= _NARROW

    def gather(block: Block) -> Block:
        done: list[Statement] = []
        for narrow, group in groupby(block, is_narrow):
            steps = tuple(group)
            if narrow and _wait_for_one_another(program, steps):
                once, origin = program.variable("once"), steps[0].origin
                note = "one block takes these small steps"
                done.append(
                    ir.For(once, ZERO, ONE, steps, True, note=note, by_blocks=True, origin=origin)
                )
            else:
                done += [s if _is_shared(s) else walk.with_blocks(s, gather) for s in steps]
        return tuple(done)

    wide = sizes.estimate(kernel.width, program.hints) > _WIDE
    return gather(kernel.body) if wide else kernel.body


def _is_shared(statement: Statement) -> bool:
    return isinstance(statement, ir.For) and statement.parallel


def _wait_for_one_another(program: Program, steps: Block) -> bool:
    facts = dependences.size_guards(program)
    return any(dependences.touch(steps[:at], steps[at:], facts) for at in range(1, len(steps)))
