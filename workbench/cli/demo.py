"""`gpubench demo`: open a real run that was recorded on a GPU, on any machine."""

import argparse
import sys

from workbench.cli.example import examples_folder
from workbench.cli.options import Subparsers

RUN_FILE = "gpu_run.zip"  # made by `python -m tests.release.save_run --demo`


def register(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser("demo", help="open a bundled run that was recorded on a GPU")
    parser.set_defaults(handler=_open)


def _open(args: argparse.Namespace) -> int:
    pack = str(examples_folder() / RUN_FILE)
    if all(stream.isatty() for stream in (sys.stdin, sys.stdout, sys.stderr)):
        args = args.parser.parse_args(["tui"])
        args.program = [pack]
    else:
        args = args.parser.parse_args(["report", pack])
    return args.handler(args)
