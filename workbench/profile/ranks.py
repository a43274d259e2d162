"""Runs that a cluster launcher starts: each rank records its own part, in `ranks/N/`."""

import os
import time
from dataclasses import dataclass, replace
from pathlib import Path

from workbench.errors import WorkbenchError
from workbench.record.store import INFO_FILE, PRIVATE_FOLDER, Run
from workbench.record.target import RunInfo

RANKS_FOLDER = "ranks"
OTHER_RANKS_S = 5.0
POLL_S = 0.1
# Innermost launcher first: torchrun and mpirun often run under srun.
RANK_VARIABLES = (
    ("RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
)


@dataclass(frozen=True)
class Rank:
    number: int
    count: int


def current_rank() -> Rank | None:
    """This process's place among several that a launcher started."""
    for names in RANK_VARIABLES:
        number, count = (os.environ.get(name, "") for name in names)
        if number.isdecimal() and count.isdecimal() and int(count) > 1:
            return Rank(int(number), int(count))
    return None


def join_run(out: Path | None, rank: Rank, info: RunInfo) -> Run:
    """The run that all ranks share, with a new part for this one."""
    if out is None:
        raise WorkbenchError(
            f"This is one of {rank.count} ranks. Give --out a folder that all of them can write."
        )
    run, info = Run(out), replace(info, ranks=rank.count)
    try:
        out.mkdir(parents=True, exist_ok=True)
        if not _is_open_to(run, rank):
            raise FileExistsError
        out.chmod(PRIVATE_FOLDER)
        _part(run, rank.number).folder.mkdir(parents=True)
        _part(run, rank.number).save_info(info)
        if not run.path(INFO_FILE).exists():
            run.save_info(info)
    except FileExistsError as error:
        raise WorkbenchError(f"{out} is not empty. Give --out a new folder.") from error
    except OSError as error:
        raise WorkbenchError(
            f"Cannot make the run folder: {error}. Give --out a folder that all ranks can write."
        ) from error
    return run


def own_part(run: Run) -> Run:
    """Where this process records."""
    rank = current_rank()
    return _part(run, rank.number) if rank else run


def run_parts(run: Run) -> dict[int | None, Run]:
    """The parts that have begun, by rank. A run without ranks is its own only part."""
    if not run.path(RANKS_FOLDER).is_dir():
        return {None: run}
    names = (path.parent.name for path in run.path(RANKS_FOLDER).glob(f"*/{INFO_FILE}"))
    return {number: _part(run, number) for number in sorted(map(int, filter(str.isdecimal, names)))}


def merge_info(run: Run) -> None:
    """Sum up the parts in the run's own info.

    Cluster file systems often have no locks. So whoever writes looks again afterwards, and the
    last writer has seen every part.
    """
    while (merged := _merged_info(run)) != run.info():
        run.save_info(merged)


def await_other_ranks(run: Run) -> None:
    """Ranks end at about the same time, and the first one's summary should cover them all."""
    rank = current_rank()
    deadline = time.monotonic() + (OTHER_RANKS_S if rank and rank.number == 0 else 0)
    while time.monotonic() < deadline and run.info().state != "finished":
        time.sleep(POLL_S)


def _part(run: Run, number: int) -> Run:
    return Run(run.path(RANKS_FOLDER, str(number)))


def _is_open_to(run: Run, rank: Rank) -> bool:
    entries = os.listdir(run.folder)
    if INFO_FILE in entries:
        return run.info().ranks == rank.count and run.info().state == "recording"
    return not entries or run.path(RANKS_FOLDER).is_dir()


def _merged_info(run: Run) -> RunInfo:
    parts = {number: part.info() for number, part in run_parts(run).items()}
    first = next(iter(parts.values()))
    targets = [info.target for info in parts.values()]
    finished = len(parts) == first.ranks and all(i.state == "finished" for i in parts.values())
    failures = (target.exit_code for target in targets if target.exit_code)
    target = replace(
        first.target,
        exit_code=next(failures, first.target.exit_code if finished else None),
        wall_s=max(target.wall_s or 0.0 for target in targets) if finished else None,
    )
    return replace(
        first,
        target=target,
        started_at=min(info.started_at for info in parts.values()),
        state="finished" if finished else "recording",
        notes=_merged_notes(parts),
    )


def _merged_notes(parts: dict[int | None, RunInfo]) -> tuple[str, ...]:
    ranks_by_note: dict[str, list[str]] = {}
    for number, info in parts.items():
        for note in info.notes:
            ranks_by_note.setdefault(note, []).append(str(number))
    return tuple(
        note if len(ranks) == len(parts) else f"Rank {', '.join(ranks)}: {note}"
        for note, ranks in ranks_by_note.items()
    )
