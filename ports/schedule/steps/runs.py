"""Finds the runs of statements, and the time loops, that are quicker as one sweep."""

import contextlib
from dataclasses import replace
from functools import partial

from ports import ir
from ports.ir import walk
from ports.ir.nodes import Block, Buffer, Load, Op, Statement
from ports.schedule import time_tiles
from ports.schedule.device import DeviceProgram
from ports.schedule.steps import rounds
from ports.schedule.steps.planning import Planner, allocated, by_name
from ports.schedule.steps.sweep import Sweep
from ports.schedule.steps.versions import NotFusable, Versions


def fuse_steps(program: DeviceProgram, block: Block) -> Block:
    return _fused(Planner(program), block)


def _fused(planner: Planner, block: Block) -> Block:
    done: list[Statement] = []
    start = 0
    for at, statement in enumerate(block):
        if not _can_join(planner, block[start:at], statement):
            done += _run(planner, block, start, at)
            start = at
            if not _can_join(planner, (), statement):
                done += _compound(planner, statement)
                start = at + 1
    return (*done, *_run(planner, block, start, len(block)))


def _is_large(planner: Planner, statement: Statement) -> bool:
    return planner.largest(walk.written_buffers([statement])) >= planner.device.fuse_from


def _versions(planner: Planner, run: Block) -> Versions:
    return planner.versions(run, planner.short_sizes(run, only_vectors=True))


def _can_join(planner: Planner, run: Block, statement: Statement) -> bool:
    one = (statement,)
    if walk.needs_host(one) or walk.outer_assigned(one):
        return False
    if isinstance(statement, ir.Let | ir.Require | ir.Alloc):  # these go ahead of the sweep
        if not (read := walk.read_buffers(one)):
            return True
        return not read & (planner.program.with_aliases(walk.written_buffers(run)) | allocated(run))
    with contextlib.suppress(NotFusable):
        return _is_large(planner, statement) and bool(_versions(planner, one))
    return False


def _compound(planner: Planner, statement: Statement) -> Block:
    if walk.is_parallel(statement) or not _is_large(planner, statement):
        return (statement,)
    if isinstance(statement, ir.For):
        if planner.device.is_gpu and time_tiles.suits(planner.program, statement):
            return (statement,)
        if fused := rounds.between_two_copies(planner, statement):
            return fused
    return (walk.with_blocks(statement, partial(_fused, planner)),)


def _run(planner: Planner, block: Block, start: int, stop: int) -> Block:
    """One sweep, or else two runs, cut near the middle where the least is handed on."""
    program, run = planner.program, block[start:stop]
    nests = [at for at in range(start, stop) if walk.written_buffers([block[at]])]
    if len(nests) < 2:
        return run
    later = program.escaping(block) | walk.used_buffers(block[stop:])
    live = walk.written_buffers(run) - (allocated(block) - later)
    with contextlib.suppress(NotFusable, RecursionError):
        return _as_one_sweep(planner, run, by_name(live), block[nests[0]].origin)

    def handed_on(cut: int) -> tuple[int, int]:
        arrays = walk.written_buffers(block[start:cut]) & walk.read_buffers(block[cut:stop])
        return sum(map(program.elements, arrays)), abs(2 * cut - start - stop)

    quarter = (len(nests) - 1) // 4
    cut = min((at + 1 for at in nests[quarter : -1 - quarter]), key=handed_on)
    return _run(planner, block, start, cut) + _run(planner, block, cut, stop)


def _as_one_sweep(planner: Planner, run: Block, live: list[Buffer], origin: ir.Origin) -> Block:
    """An array whose old elements are read from other points is made anew, and copied back."""
    program = planner.program
    if not planner.are_distinct(run):
        raise NotFusable
    followed = tuple(s for s in run if not isinstance(s, ir.Let | ir.Require) or _is_a_shift(s))
    sweep = Sweep(program, _versions(planner, followed), live, origin)
    planner.split(sweep, in_patches=False)
    copied = [array for array in live if not sweep.reads_only_its_own(array)]
    cost, assumed = planner.sweep_cost(sweep, copied), sweep.assumptions()
    if not planner.is_worth(cost, run) or walk.variables(*assumed) & walk.varying(program.body):
        raise NotFusable
    reason = f"an array is not of a size that line {origin.line} was compiled for"
    program.prologue += tuple(ir.Require(holds, reason, origin=origin) for holds in assumed)
    written = program.with_aliases(walk.written_buffers(run))
    spares = {a: program.buffer(f"next_{a.name}", a.dtype, a.shape) for a in copied}
    done: list[Statement] = [
        replace(s, fill=None) if isinstance(s, ir.Alloc) and s.buffer in live else s
        for s in run
        if isinstance(s, ir.Let | ir.Require | ir.Alloc)
    ]
    done += [ir.Alloc(spare, origin=origin) for spare in spares.values()]
    for part in sweep.statements(
        source=lambda place: place,
        target=lambda place: Load(spares.get(place.buffer, place.buffer), place.index),
        is_early=lambda load: not (program.device.is_gpu or load.buffer in written),
        changing=set(),
    ):
        done += part
    for array, spare in spares.items():
        done += program.filling(array, partial(Load, spare), origin)
    return tuple(done)


def _is_a_shift(let: Statement) -> bool:
    return isinstance(let, ir.Let) and isinstance(let.value, Op) and let.value.name == "remainder"
