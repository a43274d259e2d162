"""The targets for other vendors' GPUs, on which no barrier spans the grid."""

from collections.abc import Sequence
from typing import ClassVar

from ports import ir
from ports.emit.c import CPrinter, CTarget
from ports.ir import knobs, walk
from ports.schedule import passes, team_folds, work_groups
from ports.schedule.passes import Pass

_OF_CUDA = {step.name: step for step in passes.CUDA_TEAMS}


def _of_cuda(names: str) -> list[Pass]:
    return [_OF_CUDA[name] for name in names.split()]


GROUP_TEAMS = (
    *_of_cuda("privatise-atomics time-tiles"),
    Pass("work-groups", passes._each_kernel(work_groups.without_grid_barriers)),
    *_of_cuda("specialise-sizes"),
    Pass("teams", passes._each_kernel(work_groups.shared)),
    *_of_cuda("recurrences atomics-in-shared-memory needless-clamps"),
    Pass("team-folds", passes._in_kernels(team_folds.in_shared_memory)),
    *_of_cuda("short-names"),
)


class GroupTarget(CTarget):
    threads: Sequence[Pass] = GROUP_TEAMS
    draws_on_device = False
    launcher: ClassVar[tuple[str, str]]  # a module of the runtime, and a `GroupDevice` in it

    def launch(self, printer: CPrinter) -> tuple[str, list[str]]:
        body = printer.kernel.body
        blocks = any(loop.by_blocks for loop in walk.find(body, ir.For))
        is_one = printer.waits and not blocks and not printer.kernel.block_sums
        block = knobs.STEP_BLOCK if is_one else knobs.BLOCK
        shape = "one block" if is_one else "blocks" if blocks else "threads"
        kinds = " ".join(
            item.dtype if isinstance(item, ir.Var) else "out" if item in printer.written else "in"
            for item in printer.parameters
        )
        options = [repr(kinds), self.use_setting(block), repr(shape)]
        options += ["waits=True"] * (shape == "threads" and printer.waits)
        return f"{self.imports.use(*self.launcher)}.launch", options
