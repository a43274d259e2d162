"""Flags that several subcommands share, and the engine's options made from them."""

import argparse
import math
import os
import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ports.registry import LIBRARIES
from workbench.errors import WorkbenchError

if TYPE_CHECKING:
    from workbench.check.job import CheckOptions
    from workbench.profile.launch import LaunchOptions
    from workbench.record.store import Run

Subparsers = Any  # argparse gives this type no public name


def positive(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"{text} is not a positive number")
    return float(text)


def non_negative(text: str) -> float:
    if not 0 <= float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"{text} is not zero or a positive number")
    return float(text)


def add_program_options(parser: argparse.ArgumentParser) -> None:
    """The program and how to record it. `args.program` is all that follows the options."""
    group = parser.add_argument_group("recording")
    group.add_argument("--out", type=Path, metavar="RUN", help="default: new, under .gpubench/")
    _add_placement(group, "default: the active environment's")
    group.add_argument("--duration", type=positive, metavar="S", help="stop recording after this")
    group.add_argument("--gpu-trace", action="store_true", help="record the program's GPU work")
    group.add_argument(
        "--blocking", action="store_true", help="pause the program for each sample: exact, slower"
    )
    group.add_argument(
        "--self-sample", action="store_true", help="sample from inside, where py-spy cannot read"
    )
    parser.add_argument("-m", dest="module", nargs=argparse.REMAINDER, help="run a module")
    parser.add_argument("program", nargs=argparse.REMAINDER, metavar="PROGRAM", help="app.py ARGS")


def add_check_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("checking")
    group.add_argument("--rtol", type=non_negative, help="replace the derived tolerance")
    group.add_argument("--atol", type=non_negative, help="replace the derived tolerance")
    group.add_argument(
        "--budget",
        type=positive,
        metavar="S",
        help="the longest wait after the program (default: 80)",
    )
    group.add_argument(
        "--thorough",
        action="store_true",
        help="check every port, tune them, and time other sizes, cold caches and counters",
    )
    group.add_argument(
        "--capture-limit", type=positive, metavar="GB", help="for each region (default: 8)"
    )
    group.add_argument("--no-rerun", action="store_true", help="never run the program again")
    add_permission_options(group)


def add_permission_options(group: Any) -> None:
    group.add_argument(
        "--allow-effects", action="store_true", help="let second runs use the network and devices"
    )
    group.add_argument(
        "--allow-uncontained",
        action="store_true",
        help="where this machine cannot redirect writes, let second runs really make them",
    )


def add_race_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("what to port")
    group.add_argument(
        "--hotspot",
        dest="hotspots",
        action="append",
        default=[],
        metavar="NAME",
        help="repeatable: such as Grid.step, or FILE:LINE",
    )
    group.add_argument(
        "--with",
        dest="libraries",
        action="append",
        choices=LIBRARIES,
        metavar="LIBRARY",
        help=f"repeatable: {', '.join(LIBRARIES)}",
    )
    group.add_argument("--scheduler", metavar="ADDRESS", help="a Dask cluster for --with dask")
    group.add_argument("--port", metavar="FILE:FUNCTION", help="check a port of your own")
    group.add_argument(
        "--require-speedup",
        type=positive,
        metavar="X",
        help="exit with 1 unless a kept port speeds the whole program up this much",
    )


def add_moved_run_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("for a run that was moved")
    _add_placement(group, "default: the one that ran the program")
    group.add_argument("--project", type=Path, metavar="DIR", help="where the program is now")


def _add_placement(group: Any, default: str) -> None:
    group.add_argument("--python", metavar="PATH", help=f"the program's interpreter ({default})")
    group.add_argument("--device", help="the GPU to use, by index or UUID")


def launch_options(args: argparse.Namespace) -> "LaunchOptions":
    from workbench.profile.launch import LaunchOptions

    pid = getattr(args, "pid", None)
    if not args.program and pid is None:
        raise WorkbenchError(f"Name the program: gpubench {args.command} app.py ARGS, or -m pkg.")
    return LaunchOptions(
        argv=tuple(args.program),
        python=args.python,
        out=args.out,
        duration_s=args.duration,
        pid=pid,
        blocking=args.blocking,
        gpu_trace=args.gpu_trace,
        self_sample=args.self_sample,
        device=args.device,
    )


def check_options(args: argparse.Namespace, run: "Run") -> "CheckOptions":
    from workbench.check.job import DEFAULT_BUDGET_S, CheckOptions
    from workbench.containment import SCHEDULER_VARIABLE, Permissions
    from workbench.gauges.selection import device_environment
    from workbench.profile.interpreter import require_supported

    if scheduler := getattr(args, "scheduler", None):
        os.environ[SCHEDULER_VARIABLE] = scheduler
    if args.device is not None:
        os.environ.update(device_environment(args.device))  # every worker and rerun inherits it
    target = run.info().target
    python = shutil.which(args.python or target.python)
    if python is None:
        raise WorkbenchError(
            f"There is no interpreter at {args.python or target.python}. Name one with --python."
        )
    if args.python:
        require_supported(python)
    project = (getattr(args, "project", None) or Path(target.project)).resolve()
    if not project.is_dir():
        raise WorkbenchError(f"There is no project at {project}. Say where it is with --project.")
    limit_gb = getattr(args, "capture_limit", None)
    return CheckOptions(
        python=str(Path(python).absolute()),
        project=project,
        rtol=getattr(args, "rtol", None),
        atol=getattr(args, "atol", None),
        budget_s=getattr(args, "budget", None) or DEFAULT_BUDGET_S,
        thorough=getattr(args, "thorough", False),
        rerun=not getattr(args, "no_rerun", False),
        permissions=Permissions(
            getattr(args, "allow_effects", False), getattr(args, "allow_uncontained", False)
        ),
        capture_limit_bytes=int(limit_gb * 1e9) if limit_gb else CheckOptions.capture_limit_bytes,
    )
