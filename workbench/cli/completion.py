"""`gpubench completion`: print a shell's completion script."""

import argparse

from workbench.cli.options import Subparsers


def register(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser("completion", help="print a shell completion script")
    parser.add_argument("shell", choices=("bash", "zsh", "tcsh"))
    parser.set_defaults(handler=_print_script)


def _print_script(args: argparse.Namespace) -> int:
    import shtab

    print(shtab.complete(args.parser, shell=args.shell))
    return 0
