"""`gpubench report`: render a saved run."""

import argparse
import sys
from pathlib import Path

from workbench.cli.options import Subparsers
from workbench.report.formats import FORMATS, render


def register(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser("report", help="render a saved run")
    parser.add_argument("run", type=Path, metavar="RUN", help="its folder, or its pack")
    parser.add_argument("--format", choices=FORMATS, default="text")
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="default: stdout")
    parser.set_defaults(handler=_report)


def _report(args: argparse.Namespace) -> int:
    from workbench.findings import FindingsReader
    from workbench.record.sharing.unpack import opened

    with opened(args.run) as run:
        text = render(FindingsReader(run).read(), run, args.format)
    content = text.encode(errors="backslashreplace")
    if args.output:
        args.output.write_bytes(content)
    else:
        sys.stdout.buffer.write(content)
    return 0
