"""`gpubench run`: the whole job. Profile, recommend, port, check, and print the result."""

import argparse
import contextlib
import shlex
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from workbench.cli import options as flags
from workbench.cli.check import check_and_report, chosen_hotspots, read_user_port, start_budget
from workbench.cli.console import stderr_progress, tell
from workbench.cli.summary import show_answer, show_summary
from workbench.errors import ProgramFailed, WorkbenchError
from workbench.progress import Progress

if TYPE_CHECKING:
    from ports.facts import Region
    from workbench.check.job import Candidate
    from workbench.check.pipeline import Checker
    from workbench.profile.launch import Recording
    from workbench.record.store import Run
    from workbench.record.target import RunInfo


def register(subparsers: flags.Subparsers) -> None:
    parser = subparsers.add_parser("run", help="profile, port and check: the whole job")
    flags.add_race_options(parser)
    flags.add_check_options(parser)
    flags.add_program_options(parser)
    parser.set_defaults(handler=_run)


def _run(args: argparse.Namespace) -> int:
    from workbench.check.capture import live_capture_env
    from workbench.check.capture.stdin import keep_stdin
    from workbench.check.pipeline import Checker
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
    checking = flags.check_options(args, run)
    env = live_capture_env(run, _named_regions(run, names), checking)
    recording = launch.start(run, replace(options, env=env))
    again = f"`gpubench check {shlex.quote(run.shown_folder)}`"
    with Checker(run, checking, Progress()) as checker:
        if _wait_beside(args, run, recording, checker, own_port).target.exit_code:
            has_verdict = any(check.comparison for check in run.checks())
            (show_answer if has_verdict else show_summary)(run, sys.stdout)
            outcome = "checking stopped" if has_verdict else "nothing was ported"
            raise ProgramFailed(
                f"The program failed or was stopped, so {outcome}. Run it again, or check what "
                f"did run with {again}."
            )
        try:
            return check_and_report(args, run, checker, own_port)
        except WorkbenchError:
            tell(f"The profile is saved, so {again} can go on from it.")
            raise


def _wait_beside(
    args: argparse.Namespace,
    run: "Run",
    recording: "Recording",
    checker: "Checker",
    own_port: "Candidate | None",
) -> "RunInfo":
    """For the program, which has the terminal, and then for the check that is under way."""
    from workbench.check.live import capturing, check_beside
    from workbench.profile.notebook import with_places

    choose = partial(chosen_hotspots, args, run, own_port)
    libraries = args.libraries or (["cpu"] if own_port else None)
    with ThreadPoolExecutor(1) as pool:
        try:
            checking = None
            if args.libraries or not own_port:
                announce = partial(_announce, run, set())
                checking = pool.submit(check_beside, run, checker, choose, args.libraries, announce)
            with capturing(run, checker.options, choose, libraries):
                info = recording.wait()
            start_budget(args, run, checker.progress)
            if info.target.exit_code:
                checker.progress.cancel()
            elif checking:
                with stderr_progress(checker.progress, partial(with_places, run.project())):
                    checking.result()
        except BaseException:
            checker.progress.cancel()
            raise
    return info


def _announce(run: "Run", told: set[object]) -> None:
    from workbench.findings import FindingsReader
    from workbench.report.phrases import best_kept, headline, next_step

    findings = FindingsReader(run).read()
    if findings.live and (kept := best_kept(findings)) and kept.source not in told:
        told.add(kept.source)
        step = next_step(findings, run.shown_folder)
        tell(f"{headline(findings)} That is for the run so far, which goes on. {step}")


def _named_regions(run: "Run", names: list[str]) -> "list[Region]":
    """A hotspot that is named beforehand is captured from the program's start."""
    from ports.source.regions import region_at
    from workbench.check.choice import named_hotspot

    regions = []
    for name in names:
        # It may be in a file that only running the program shows.
        with contextlib.suppress(WorkbenchError, SyntaxError):
            hotspot = named_hotspot(run, name)
            regions.append(region_at(run.project(), hotspot.file, hotspot.line))
    return list(dict.fromkeys(regions))
