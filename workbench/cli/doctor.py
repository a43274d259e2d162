"""`gpubench doctor`: what works on this machine, and the command that mends what does not."""

import argparse
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from workbench.cli.console import stderr_progress
from workbench.cli.options import Subparsers
from workbench.errors import WorkbenchError

if TYPE_CHECKING:
    from workbench.doctor.diagnosis import Diagnosis


def register(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser("doctor", help="say what works here, and how to mend the rest")
    parser.add_argument(
        "--python", metavar="PATH", help="the interpreter (default: the active environment's)"
    )
    parser.add_argument("--format", choices=("text", "json"), default="text")
    parser.set_defaults(handler=_doctor)


def _doctor(args: argparse.Namespace) -> int:
    import msgspec

    from workbench.doctor.examination import examine
    from workbench.profile.program import default_python

    python = shutil.which(args.python or default_python())
    if python is None:
        raise WorkbenchError(f"There is no interpreter at {args.python}. Name one with --python.")
    with stderr_progress() as progress:
        diagnosis = examine(str(Path(python).absolute()), progress)
    if args.format == "json":
        print(msgspec.json.format(msgspec.json.encode(diagnosis)).decode())
    else:
        print(*_lines(diagnosis), sep="\n")
    return 0


def _lines(diagnosis: "Diagnosis") -> Iterator[str]:
    """Plain lines, never wrapped, so that a command can be copied whole."""
    yield f"Python {diagnosis.python_version} at {diagnosis.python}"
    sections = {
        "Machine": diagnosis.machine,
        "Conflicts": diagnosis.conflicts,
        "Libraries": diagnosis.libraries,
    }
    for title, findings in sections.items():
        if findings:
            yield f"\n{title}"
        for finding in findings:
            version = f"{finding.version}: " if finding.version else ""
            yield f"  {finding.state:<8}{finding.name:<16}{version}{finding.detail}"
            if finding.remedy:
                yield f"{'':10}fix: {finding.remedy}"
