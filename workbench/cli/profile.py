"""`gpubench profile`: record the program and recommend, staying out of its way."""

import argparse
import importlib
import sys

from workbench.cli.options import Subparsers, add_program_options, launch_options
from workbench.cli.summary import show_summary

SIGNAL_STATUS_BASE = 128  # as shells report a program that a signal ended
SUMMARY_MODULES = ("workbench.findings", "workbench.report.text")


def register(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser("profile", help="profile and recommend only")
    parser.add_argument("--pid", type=int, help="attach to a running program; Ctrl-C detaches")
    add_program_options(parser)
    parser.set_defaults(handler=_profile)


def _profile(args: argparse.Namespace) -> int:
    from workbench.check.capture.stdin import keep_stdin
    from workbench.profile import launch
    from workbench.profile.ranks import current_rank

    options = launch_options(args)
    run = launch.prepare(options)
    keep_stdin(run, copy_pipe=False)
    recording = launch.start(run, options)
    for module in SUMMARY_MODULES:  # now, while the program runs, rather than after its end
        importlib.import_module(module)
    recording.wait()
    if (rank := current_rank()) is None or rank.number == 0:
        show_summary(run, sys.stderr)
    exit_code = recording.wait_for_exit() or 0
    return exit_code if exit_code >= 0 else SIGNAL_STATUS_BASE - exit_code
