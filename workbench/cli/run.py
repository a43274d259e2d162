"""`gpubench run`: the whole job. Profile, recommend, port, check, and print the result."""

import argparse
import contextlib
import shlex
import sys
from dataclasses import replace
from typing import TYPE_CHECKING

from workbench.cli import options as flags
from workbench.cli.check import check_and_report, read_user_port
from workbench.cli.console import tell
from workbench.cli.summary import show_summary
from workbench.errors import ProgramFailed, WorkbenchError

if TYPE_CHECKING:
    from workbench.record.store import Run


def register(subparsers: flags.Subparsers) -> None:
    parser = subparsers.add_parser("run", help="profile, port and check: the whole job")
    flags.add_race_options(parser)
    flags.add_check_options(parser)
    flags.add_program_options(parser)
    parser.set_defaults(handler=_run)


def _run(args: argparse.Namespace) -> int:
    from workbench.check.capture.stdin import keep_stdin
    from workbench.check.first_run import capturing_hotspots
    from workbench.profile import launch
    from workbench.profile.ranks import current_rank

    if current_rank():
        raise WorkbenchError(
            "Under srun, mpirun or torchrun, use `gpubench profile --out RUN`, and then "
            "`gpubench check RUN` once."
        )
    own_port = read_user_port(args)
    options = flags.launch_options(args)
    run = launch.prepare(options)
    names = args.hotspots or ([own_port.port.entry] if own_port else [])
    keep_stdin(run, copy_pipe=not args.no_rerun)
    recording = launch.start(run, replace(options, env=_capture_variables(args, run, names)))
    following = capturing_hotspots(run, args.libraries) if args.no_rerun else None
    with following or contextlib.nullcontext():
        info = recording.wait()
    again = f"`gpubench check {shlex.quote(run.shown_folder)}`"
    if info.target.exit_code:
        show_summary(run, sys.stdout)
        raise ProgramFailed(
            "The program failed, so nothing was ported. Mend it and run again, or check what did "
            f"run with {again}."
        )
    try:
        return check_and_report(args, run, own_port)
    except WorkbenchError:
        tell(f"The profile is saved, so {again} can go on from it.")
        raise


def _capture_variables(args: argparse.Namespace, run: "Run", names: list[str]) -> dict[str, str]:
    """A hotspot that is named beforehand is captured in the first run, which saves the rerun."""
    from ports.source.regions import region_at
    from workbench.check.capture import live_capture_env
    from workbench.check.choice import named_hotspot

    regions = []
    for name in names:
        # It may be in a file that only running the program shows.
        with contextlib.suppress(WorkbenchError, SyntaxError):
            hotspot = named_hotspot(run, name)
            regions.append(region_at(run.project(), hotspot.file, hotspot.line))
    if not regions and not args.no_rerun:
        return {}
    return live_capture_env(run, list(dict.fromkeys(regions)), flags.check_options(args, run))
