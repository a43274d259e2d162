"""`gpubench example`: copy a bundled program to try gpubench on."""

import argparse
from pathlib import Path

from workbench.cli.options import Subparsers
from workbench.errors import WorkbenchError

PACKAGE_FOLDER = Path(__file__).resolve().parent.parent


def register(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser("example", help="list the bundled programs, or copy one here")
    parser.add_argument("name", nargs="?")
    parser.set_defaults(handler=_copy_example)


def examples_folder() -> Path:
    """A wheel carries the examples inside the package; a checkout has them beside it."""
    inside = PACKAGE_FOLDER / "examples"
    return inside if inside.is_dir() else PACKAGE_FOLDER.parent / "examples"


def _copy_example(args: argparse.Namespace) -> int:
    examples = {path.stem: path for path in sorted(examples_folder().glob("*.py"))}
    if args.name is None:
        print("\n".join(examples))
        return 0
    source = examples.get(args.name.removesuffix(".py"))
    if source is None:
        raise WorkbenchError(f"There is no example {args.name!r}. Use: {', '.join(examples)}.")
    copy = Path(source.name)
    if copy.exists() and copy.read_bytes() != source.read_bytes():
        raise WorkbenchError(f"{copy} is here already. Move it, or change folder.")
    copy.write_bytes(source.read_bytes())
    print(copy)
    return 0
