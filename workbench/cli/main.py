"""The `gpubench` command: pick the subcommand, and turn known failures into an exit code."""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from workbench.cli.console import make_streams_safe, tell
from workbench.cli.defaults import apply_project_defaults
from workbench.disk import full_disk
from workbench.errors import Cancelled, WorkbenchError

COMMANDS = (
    "run", "tui", "profile", "check", "apply", "ports", "report", "compare", "runs", "doctor",
    "demo", "example", "completion",
)  # fmt: skip
BROKEN_PIPE_STATUS = 141


class _Parser(argparse.ArgumentParser):
    """Flags are spelled out, so that a new one never changes what a script's `--b` meant."""

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)


class _ShowVersion(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *unused: object) -> None:
        from importlib.metadata import version

        print(f"gpubench {version('gpubench')}")
        parser.exit()


def build_parser() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    """The parser, and each subcommand's."""
    parser = _Parser(
        prog="gpubench",
        description="Find where a Python program's time goes, port that part, check that the "
        "answer is the same, and get the faster program as a diff.",
        epilog="Start with: gpubench run app.py ARGS",
    )
    parser.add_argument("--version", action=_ShowVersion, nargs=0, help="show the version")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name in COMMANDS:
        importlib.import_module(f"workbench.cli.{name}").register(subparsers)
    parser.set_defaults(parser=parser)
    return parser, dict(subparsers.choices)


def parse(argv: Sequence[str]) -> argparse.Namespace:
    parser, commands = build_parser()
    command = commands.get(argv[0]) if argv else None
    own, program = _split_program(command, argv)
    args, unknown = parser.parse_known_args(own)
    if unknown:  # argparse would answer with the usage of `gpubench`, which lists no flags
        (command or parser).error(f"unrecognized arguments: {' '.join(unknown)}")
    if command is not None:
        apply_project_defaults(args, commands)
    if "program" in args:
        args.program = program
    return args


def _split_program(
    command: argparse.ArgumentParser | None, argv: Sequence[str]
) -> tuple[list[str], list[str]]:
    """Our arguments, and the program's. argparse would take `--` and look-alikes out of those."""
    options = command._option_string_actions if command else {}
    if "-m" not in options:
        return list(argv), []
    index = 1
    while index < len(argv):
        word = argv[index]
        if word == "--":
            return list(argv[:index]), list(argv[index + 1 :])
        if word.startswith("-m") and word != "-m":
            return list(argv[:index]), ["-m", word[2:], *argv[index + 1 :]]
        if word == "-m" or not word.startswith("-"):
            break
        index += 2 if word in options and options[word].nargs != 0 else 1
    return list(argv[:index]), list(argv[index:])


def execute(argv: Sequence[str]) -> int:
    make_streams_safe()
    args = argparse.Namespace()
    try:
        args = parse(argv)
        status: int = args.handler(args)
        sys.stdout.flush()
        return status
    except WorkbenchError as error:
        tell(str(error))
        return error.exit_code
    except KeyboardInterrupt:
        tell("Interrupted. What was finished is kept in the run.")
        return Cancelled.exit_code
    except BrokenPipeError:  # as in `gpubench report RUN | head`
        _drop_output()
        return BROKEN_PIPE_STATUS
    except OSError as error:
        paths = [value for value in vars(args).values() if isinstance(value, Path)]
        paths.append(Path("/dev/stdout").resolve())
        try:
            sys.stdout.flush()
        except OSError:
            _drop_output()
        advice = f"{error}. Check the path and its permissions, then try again."
        tell(str(full_disk(str(error), *paths) or advice))
        return WorkbenchError.exit_code


def _drop_output() -> None:
    """Or Python would try to write it once more, and print that failure, as it exits."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
