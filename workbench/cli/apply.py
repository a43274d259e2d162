"""`gpubench apply`: print, verify, write or undo the patch for a run's kept ports."""

import argparse
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from ports.registry import LIBRARIES
from workbench.cli import options as flags
from workbench.cli.console import stderr_progress, tell

if TYPE_CHECKING:
    from workbench.apply.patch import Patch


def register(subparsers: flags.Subparsers) -> None:
    parser = subparsers.add_parser("apply", help="print the patch for the kept ports, or write it")
    parser.add_argument("run", type=Path, metavar="RUN")
    action = parser.add_mutually_exclusive_group()
    action.add_argument(
        "--verify", action="store_true", help="run the whole program, original against patched"
    )
    action.add_argument("--write", action="store_true", help="verify, then change the project")
    action.add_argument("--undo", action="store_true", help="take out what --write wrote")
    action.add_argument(
        "--export-test", type=Path, metavar="FILE", help="write a pytest regression test"
    )
    group = parser.add_argument_group("which ports")
    group.add_argument(
        "--with",
        dest="libraries",
        action="append",
        choices=list(dict.fromkeys([*LIBRARIES, "user"])),
        metavar="LIBRARY",
        help="repeatable: only this library's correct ports, kept or not",
    )
    group.add_argument(
        "--unverified",
        action="store_true",
        help="also ports that could not be compared; implies --verify",
    )
    group = parser.add_argument_group("verifying")
    group.add_argument(
        "--require-speedup",
        type=flags.positive,
        metavar="X",
        help="exit with 1 unless the program is measured this much faster; implies --verify",
    )
    group.add_argument(
        "--thorough", action="store_true", help="run the original again, and whole, however long"
    )
    group.add_argument("--rtol", type=flags.non_negative, help="let floats in the output differ")
    group.add_argument("--atol", type=flags.non_negative, help="let floats in the output differ")
    flags.add_permission_options(group)
    flags.add_moved_run_options(parser)
    parser.set_defaults(handler=_apply)


def _apply(args: argparse.Namespace) -> int:
    from workbench.apply.choice import NothingToApply

    try:
        _act(args)
    except NothingToApply as nothing:
        tell(str(nothing))
        return int(args.require_speedup is not None)
    return 0


def _act(args: argparse.Namespace) -> None:
    from workbench.apply import write
    from workbench.apply.choice import Selection, choose
    from workbench.apply.patch import build_patch
    from workbench.record.store import Run

    run = Run.open(args.run)
    project = (args.project or Path(run.info().target.project)).resolve()
    selection = Selection(args.libraries or (), args.unverified)
    if args.undo:
        tell(write.undo(run, project))
    elif args.export_test:
        from workbench.apply.export import regression_test

        checks = [item.check for item in choose(run, selection)]
        tell(regression_test(run, checks, project, args.export_test))
    elif args.write:
        with stderr_progress() as progress:
            options = flags.check_options(args, run)
            outcome = write.apply_patch(run, options, progress, selection, args.require_speedup)
        project_flag = ["--project", str(args.project)] if args.project else []
        undoing = shlex.join(["gpubench", "apply", str(args.run), *project_flag, "--undo"])
        tell(outcome)
        tell(f"`{undoing}` takes it out.")
    elif args.verify or args.unverified or args.require_speedup:
        with stderr_progress() as progress:
            options = flags.check_options(args, run)
            patch, verified = write.verified_patch(
                run, options, progress, selection, args.require_speedup
            )
        _print(patch)
        tell(verified.summary())
    else:
        _print(build_patch(run, project, selection))
        tell(
            f"Pipe this to `git apply` in {project}, or give --write, which first verifies it on "
            "the whole program."
        )


def _print(patch: "Patch") -> None:
    sys.stdout.buffer.write(patch.diff_to_read if sys.stdout.isatty() else patch.diff)
    sys.stdout.flush()
    for advice in patch.advice:
        tell(advice)
