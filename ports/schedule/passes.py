"""The passes, in their order.

Set GPUBENCH_DUMP_IR to "all", or to some of their names, to print the IR after them. With
GPUBENCH_VERIFY_IR set, as it is in the tests, the IR is verified after each that changes it.
"""

import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from ports import ir
from ports.ir import walk
from ports.ir.dump import dump
from ports.ir.program import Program
from ports.ir.verify import InvalidIR, Stage, verify
from ports.schedule import (
    atomics,
    choices,
    chunks,
    cleanup,
    common_reductions,
    distinct_arrays,
    draws,
    gpu_calls,
    launches,
    loops,
    narrow_steps,
    partition,
    powers,
    privatisation,
    products,
    real_pairs,
    rebinding,
    recurrences,
    reduce_loops,
    renaming_loops,
    scatters,
    seeded_tasks,
    short_axes,
    specialise,
    steady_calls,
    task_streams,
    teams,
    temporaries,
    time_tiles,
    window_sums,
)
from ports.schedule.cells import cell_lists
from ports.schedule.device import Device, DeviceProgram
from ports.schedule.idioms import (
    routines,
    scalings,
    shrinking,
    snapshots,
    solves,
    sweeps,
    transforms,
)
from ports.schedule.row_split import largest_input
from ports.schedule.steps import runs, tiles
from ports.schedule.vectors import bands, lanes, quicker_calls, rounding, rows

Rewrite = Callable[[DeviceProgram, ir.Block], ir.Block]


@dataclass(frozen=True)
class Pass:
    name: str
    rewrite: Rewrite  # gives the program's new body
    only: Literal["gpu", "cupy", "cpu"] | None = None
    reaches: Stage = Stage.LOWERED  # whose rules hold from this pass on, unless a later one's do
    then: tuple["Pass", ...] = ()  # run only if this pass has changed something


def _each_kernel(change: Callable[[DeviceProgram, ir.Kernel], ir.Block]) -> Rewrite:
    """`change` gives the host statements that take a kernel's place."""
    return lambda program, block: walk.map_statements(
        block, lambda s: change(program, s) if isinstance(s, ir.Kernel) else (s,)
    )


def _in_kernels(rewrite: Rewrite) -> Rewrite:
    return _each_kernel(lambda program, k: (replace(k, body=rewrite(program, k.body)),))


CHOOSE = Pass("loops-or-library", choices.choose)
_DEAD_CODE = Pass("dead-code", cleanup.without_dead_code)
_INLINE = Pass("inline-temporaries", temporaries.inline_temporaries)
_SHORT_NAMES = Pass("short-names", _each_kernel(cleanup.with_short_names))

# From the front end's program to host code with `Kernel` statements.
PASSES = (
    CHOOSE,
    Pass("steady-calls", steady_calls.before_their_loops),
    Pass("task-streams", task_streams.with_task_streams),
    Pass("parallel-scatters", scatters.in_parallel, only="gpu"),
    Pass("update-in-place", snapshots.copy_less),
    _DEAD_CODE,
    Pass("copy-small-arrays", rebinding.copy_small_arrays),
    Pass("seeded-tasks", seeded_tasks.with_own_generators),
    Pass("draw-ahead", draws.with_draws_ahead),
    Pass("privatise-scratch", privatisation.with_private_scratch),
    Pass("share-reductions", common_reductions.share_reductions),
    _INLINE,
    Pass("hoist-products", products.hoist_products, then=(_DEAD_CODE, _INLINE)),
    Pass("scale-afterwards", scalings.scale_afterwards, then=(_DEAD_CODE, _INLINE)),
    Pass("unused-names", cleanup.without_unused_names, only="gpu"),
    Pass("mask-shrinking-arrays", shrinking.mask_instead_of_shrinking, only="gpu"),
    Pass("share-sweeps", sweeps.share_sweeps, only="gpu"),
    Pass("quicker-routines", routines.with_quicker_routines, only="cupy"),
    Pass("solve-in-groups", solves.solve_in_groups, only="cupy"),
    Pass("keep-factors", steady_calls.with_factors_kept, only="cpu"),
    Pass("check-library-calls", gpu_calls.check_library_calls, only="cupy"),
    Pass("lean-transforms", transforms.with_lean_transforms, only="cupy"),
    replace(_DEAD_CODE, only="gpu"),
    Pass("window-sums", window_sums.in_numpys_order),
    Pass("reduce-in-two-stages", reduce_loops.in_two_stages, only="gpu"),
    Pass("reduce-row-by-row", reduce_loops.row_by_row, only="cpu"),
    Pass("expand-reductions", reduce_loops.expand_reductions, reaches=Stage.LOOPS),
    Pass("parallelise-and-fuse", loops.parallelise_and_fuse),
    Pass("restructure-serial-loops", loops.restructure_serial_loops, only="gpu"),
    Pass("cell-lists", cell_lists.with_cell_lists, then=(_DEAD_CODE,)),
    Pass("write-out-short-axes", short_axes.write_out),
    Pass("perfect-nests", loops.with_perfect_nests, only="gpu"),
    Pass("contiguous-innermost", loops.with_contiguous_innermost),
    Pass("learn-sizes", specialise.learn_sizes),
    Pass("fuse-steps", runs.fuse_steps, then=(_DEAD_CODE,)),
    Pass("long-loops-outermost", rows.reordered, only="cpu"),
    Pass("rows-in-bands", bands.in_bands, only="cpu"),
    Pass("split-rolled-rows", rows.split_where_they_wrap, only="cpu"),
    Pass("original-rounding", rounding.as_the_original, only="cpu"),
    Pass("powers-by-roots", powers.by_square_roots),
    Pass("vector-routines", quicker_calls.with_vector_routines, only="cpu"),
    Pass("threaded-transforms", quicker_calls.with_threads_for_transforms, only="cpu"),
    Pass("lanes", lanes.in_lanes, only="cpu"),
    Pass("name-repeats", cleanup.with_repeats_named),
    Pass("partition", partition.into_kernels, reaches=Stage.KERNELS),
    Pass("sure-guards", distinct_arrays.without_sure_guards, only="cpu"),
    Pass("rename-in-kernels", renaming_loops.as_kernels, only="cpu"),
    Pass("draw-at-once", draws.at_once, only="cpu"),
    Pass("draw-in-kernels", _in_kernels(draws.one_at_a_time), only="cpu"),
    Pass("prune-prologue", cleanup.prune_prologue),
)

# From there to kernels that hold the code of one thread. Each target names one of these lists.
CPU_CHUNKS = (Pass("chunks", _each_kernel(chunks.for_chunks)), _SHORT_NAMES)
GPU_LAUNCHES = (
    Pass("launches", _each_kernel(launches.as_launches)),
    Pass("real-pairs", _in_kernels(real_pairs.as_real_pairs)),
    _SHORT_NAMES,
)
_BOUNDED = Pass("bounded-launches", _each_kernel(launches.bounded))
GPU_TEAMS = (_BOUNDED, Pass("teams", _each_kernel(teams.shared)), _SHORT_NAMES)
CUDA_TEAMS = (
    Pass("privatise-atomics", _each_kernel(atomics.privatised)),
    Pass("specialise-sizes", specialise.with_sizes),
    _BOUNDED,
    Pass("rounds-on-tiles", _each_kernel(tiles.on_tiles)),
    Pass("time-tiles", _each_kernel(time_tiles.tiled)),
    Pass("narrow-steps", _each_kernel(narrow_steps.on_one_block)),
    Pass("teams", _each_kernel(teams.shared_in_batches)),
    Pass("recurrences", _in_kernels(recurrences.in_registers)),
    Pass("atomics-in-shared-memory", _each_kernel(atomics.in_shared_memory)),
    Pass("needless-clamps", _in_kernels(cleanup.without_needless_clamps)),
    _SHORT_NAMES,
)


def schedule(
    program: Program, device: Device, name: str, passes: Sequence[Pass] = PASSES
) -> DeviceProgram:
    """Its kernels are named after `name`. `program` is used up."""
    scheduled = DeviceProgram(**vars(program), device=device, name=name)
    if device.is_gpu and largest_input(program) >= device.stream_from:
        scheduled.lowered = replace(program, inputs=[*program.inputs], aliases={**program.aliases})
    _inspect(scheduled, "lower", changed=True)
    _verify(scheduled, "lower", Stage.LOWERED)
    _run(scheduled, passes, Stage.LOWERED)
    return scheduled


def share_among_threads(program: DeviceProgram, passes: Sequence[Pass]) -> DeviceProgram:
    """`program` keeps its own body, for the analyses that need its parallel loops."""
    shared = replace(program)
    _run(shared, passes, Stage.THREADS)
    return shared


def _run(program: DeviceProgram, passes: Sequence[Pass], stage: Stage) -> None:
    device = program.device
    kinds = ("gpu", "cupy" if device.has_cupy else "gpu") if device.is_gpu else ("cpu",)
    for step in passes:
        if step.only in (None, *kinds):
            before, stage = (program.prologue, program.body), max(stage, step.reaches)
            program.body = step.rewrite(program, program.body)
            changed = (program.prologue, program.body) != before
            _inspect(program, step.name, changed)
            if changed or step.reaches > Stage.LOWERED:
                _verify(program, step.name, stage)
            _run(program, step.then if changed else (), stage)


def _inspect(program: DeviceProgram, after: str, changed: bool) -> None:
    wanted = os.environ.get("GPUBENCH_DUMP_IR", "").split(",")
    if after in wanted or "all" in wanted:
        text = f"\n{dump(program)}\n" if changed or after in wanted else " no change"
        print(f"== {program.name} after {after}:{text}", file=sys.stderr)


def _verify(program: DeviceProgram, after: str, stage: Stage) -> None:
    if os.environ.get("GPUBENCH_VERIFY_IR"):
        try:
            verify(program, stage)
        except InvalidIR as error:
            raise InvalidIR(f"after {after}: {error}") from None
