"""The `cuda` target: CUDA C++, compiled and launched through CuPy."""

from dataclasses import replace

from ports import ir
from ports.emit import text
from ports.emit.c import CPrinter, CTarget, has_complex
from ports.ir import folds, knobs, walk
from ports.schedule import passes
from ports.schedule.device import Device


def cuda_support(target: CTarget, kernel: ir.Kernel, teams: str) -> list[str]:
    """`teams` is the part with which its threads wait for one another."""
    first = ["CUDA_BASICS", *["CUDA_COMPLEX"] * has_complex(kernel)]
    last = [teams] * text.waits(kernel.body)
    before, after = (
        [target.imports.use("kernel_cuda_source", name) for name in names]
        for names in (first, last)
    )
    return [*before, *target.arithmetic(kernel), *after]


class CudaTarget(CTarget):
    title = "CUDA C++ kernels"
    requires = ("cupy",)
    threads = passes.CUDA_TEAMS

    @property
    def device(self) -> Device:
        return replace(super().device, has_tiles=True)

    def support(self, kernel: ir.Kernel) -> list[str]:
        return cuda_support(self, kernel, "CUDA_TEAMS")

    def launch(self, printer: CPrinter) -> tuple[str, list[str]]:
        body = printer.kernel.body
        operations, steps = walk.operations(body), text.takes_steps(body)
        # Large blocks would make for few teams.
        block = knobs.STEP_BLOCK if steps and "team_lanes" not in operations else knobs.BLOCK
        threads = printer.kernel.threads
        options = [str(threads or self.use_setting(block)), *["waits=True"] * printer.waits]
        if threads:
            options.append("whole_blocks=True")
        elif steps:  # a fold over the grid costs about as much again as its barrier
            has_fold = any(f"team_{fold}" in operations for fold in folds.FOLDS)
            options.append(
                f"one_block_up_to={'4 * ' * has_fold}{self.use_setting(knobs.ONE_BLOCK)}"
            )
        options += ["flushes=True"] * self.options.resident
        return self.imports.use("kernel_cuda", "launch_cuda"), options
