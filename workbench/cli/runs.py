"""`gpubench runs`: list, remove and pack the saved runs of this folder."""

import argparse
import shlex
from pathlib import Path
from typing import TYPE_CHECKING

from workbench.cli.console import show, tell
from workbench.cli.options import Subparsers
from workbench.errors import WorkbenchError

if TYPE_CHECKING:
    from workbench.record.store import Run


def register(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser("runs", help="list, clean up and pack saved runs")
    parser.set_defaults(handler=_list)
    actions = parser.add_subparsers(metavar="ACTION")
    actions.add_parser("list", help="the runs under .gpubench/, newest first (the default)")

    clean = actions.add_parser("clean", help="remove the named runs, or all but the newest")
    clean.add_argument("runs", type=Path, nargs="*", metavar="RUN")
    clean.add_argument("--keep", type=int, default=5, metavar="N", help="default: 5")
    clean.set_defaults(handler=_clean)

    pack = actions.add_parser("pack", help="zip a run without its captured data or output")
    pack.add_argument("run", type=Path, metavar="RUN")
    pack.add_argument("-o", "--output", type=Path, metavar="FILE", help="default: RUN's name, .zip")
    pack.set_defaults(handler=_pack)


def _list(args: argparse.Namespace) -> int:
    from workbench.record.catalogue import recent_runs
    from workbench.report.blocks import Table

    if runs := recent_runs():
        show([Table(("Run", "Program", "Took", "Size", "State"), [_row(run) for run in runs])])
    else:
        tell("There are no runs under .gpubench/ here. Make one with `gpubench run app.py`.")
    return 0


def _row(run: "Run") -> tuple[str, ...]:
    from workbench.profile.control import is_live
    from workbench.record.catalogue import size_bytes
    from workbench.record.sharing.mask import Mask
    from workbench.record.store import Run
    from workbench.units import UNKNOWN, seconds, size

    name, taken = run.shown_folder, size(size_bytes(run))
    try:
        target, checks = Mask(Run.open(run.folder)).record(run.info().target), run.checks()
    except WorkbenchError:
        return name, UNKNOWN, UNKNOWN, taken, "unreadable"
    kept = sum(check.judgement.verdict == "keep" for check in checks)
    state = "live" if is_live(run) else f"{kept} of {len(checks)} kept" if checks else "profiled"
    return name, shlex.join(target.argv), seconds(target.wall_s), taken, state


def _clean(args: argparse.Namespace) -> int:
    from workbench.record import catalogue
    from workbench.record.store import Run

    if args.keep < 0:
        raise WorkbenchError("--keep takes a count of zero or more.")
    for run in [Run.open(path) for path in args.runs] or catalogue.recent_runs()[args.keep :]:
        if reason := _reason_to_keep(run):
            tell(f"Kept {run.shown_folder}: {reason}.")
        else:
            catalogue.remove(run)
            tell(f"Removed {run.shown_folder}.")
    return 0


def _reason_to_keep(run: "Run") -> str | None:
    from workbench.apply.write import can_undo
    from workbench.profile.control import is_live

    if is_live(run):
        return "it is still being recorded"
    return "it can undo an applied patch; delete it by hand" if can_undo(run) else None


def _pack(args: argparse.Namespace) -> int:
    from workbench.record.sharing.mask import MASKED, Mask
    from workbench.record.sharing.pack import pack
    from workbench.record.store import Run

    run = Run.open(args.run)
    archive = args.output or Path(f"{Mask(run).text(run.folder.name).replace(MASKED, 'run')}.zip")
    for loss in pack(run, archive):
        tell(loss)
    tell(
        "The archive holds the program's source, but no captured data and none of its output. "
        "Secrets are masked."
    )
    print(archive)
    return 0
