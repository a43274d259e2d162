"""`gpubench check`: port and check the hotspots of a saved run."""

import argparse
import contextlib
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from workbench.check.inspections import INSPECTIONS
from workbench.cli import options as flags
from workbench.cli.console import show, stderr_progress, tell
from workbench.cli.summary import show_answer
from workbench.errors import WorkbenchError
from workbench.progress import Progress

if TYPE_CHECKING:
    from workbench.check.job import Candidate
    from workbench.check.pipeline import Checker
    from workbench.record.check import Check
    from workbench.record.findings import Findings
    from workbench.record.hotspot import Hotspot
    from workbench.record.store import Run


def register(subparsers: flags.Subparsers) -> None:
    parser = subparsers.add_parser("check", help="port and check the hotspots of a saved run")
    parser.add_argument("run", type=Path, metavar="RUN")
    flags.add_race_options(parser)
    flags.add_check_options(parser)
    flags.add_moved_run_options(parser)
    parser.add_argument(
        "--inspect",
        choices=INSPECTIONS,
        help="also run compute-sanitizer or Nsight Compute on each GPU port",
    )
    parser.set_defaults(handler=_check)


def _check(args: argparse.Namespace) -> int:
    from workbench.check.pipeline import Checker
    from workbench.record.store import Run

    run, own_port = Run.open(args.run), read_user_port(args)
    options = flags.check_options(args, run)
    with Checker(run, options, Progress()) as checker:
        start_budget(args, run, checker.progress, may_rerun=True)
        return check_and_report(args, run, checker, own_port)


def start_budget(
    args: argparse.Namespace, run: "Run", progress: Progress, may_rerun: bool = False
) -> None:
    """What the user asks for by name is never abandoned."""
    from workbench.check.job import DEFAULT_BUDGET_S

    wall_s = run.info().target.wall_s or 0.0
    if not (args.libraries or args.port or args.thorough or getattr(args, "inspect", None)):
        progress.allow(args.budget or max(DEFAULT_BUDGET_S, wall_s) + wall_s * may_rerun)


def read_user_port(args: argparse.Namespace) -> "Candidate | None":
    from workbench.check.candidates import user_candidate

    if args.port and len(args.hotspots) > 1:
        raise WorkbenchError("--port stands in for one function, so give it one --hotspot.")
    return user_candidate(args.port) if args.port else None


def check_and_report(
    args: argparse.Namespace, run: "Run", checker: "Checker", own_port: "Candidate | None"
) -> int:
    from workbench.check.choice import adopt_packages
    from workbench.check.pipeline import Checker
    from workbench.findings import FindingsReader
    from workbench.profile.notebook import with_places
    from workbench.report.blocks import Listing

    if adopt_packages(run, args.hotspots, checker.options):  # the profile now reads otherwise
        checker = Checker(run, checker.options, checker.progress)
    hotspots = chosen_hotspots(args, run, own_port, FindingsReader(run).read())
    checks: list[Check] = []
    with stderr_progress(checker.progress, partial(with_places, run.project())):
        if args.libraries or not own_port:
            checks += checker.race_all(hotspots, args.libraries)
        if own_port:
            checks.append(checker.check_user_port(hotspots[0], own_port))
        inspections = [
            Listing(f"{tool} on the {check.library} port", checker.inspect(check, tool))
            for check in checks
            if (tool := getattr(args, "inspect", None)) and check.comparison and check.port
            if check.port.device != "cpu"
        ]
    show_answer(run, sys.stdout)
    show(inspections)
    return int(_missed_gate(checks, own_port is not None, args.require_speedup))


def chosen_hotspots(
    args: argparse.Namespace, run: "Run", own_port: "Candidate | None", findings: "Findings"
) -> "list[Hotspot]":
    from workbench.check.choice import named_hotspot, worth_checking

    sampled = [finding.hotspot for finding in findings.hotspots]
    named = [named_hotspot(run, name, sampled) for name in args.hotspots]
    if own_port and not named:
        with contextlib.suppress(WorkbenchError):
            named = [named_hotspot(run, own_port.port.entry, sampled)]
    for hotspot in named:
        run.save_named_hotspot(hotspot)
    if named:
        return list({hotspot.location: hotspot for hotspot in named}.values())
    chosen = worth_checking(findings, ["user"] if own_port else args.libraries)
    if own_port and not chosen:
        raise WorkbenchError("No hotspot was sampled. Say what the port replaces with --hotspot.")
    return chosen[:1] if own_port else chosen


def _missed_gate(checks: "list[Check]", has_own_port: bool, required: float | None) -> bool:
    from workbench.report.phrases import program_gain
    from workbench.units import ratio

    if has_own_port and not ((comparison := checks[-1].comparison) and comparison.correct):
        tell("Your port was not shown to be correct.")
        return True
    gains = [program_gain(check) for check in checks if check.judgement.verdict == "keep"]
    if required is not None and max(gains, default=0.0) < required:
        best = f"the best kept port gives {ratio(max(gains))}" if gains else "no port was kept"
        tell(f"{ratio(required)} was required, but {best}.")
        return True
    return False
