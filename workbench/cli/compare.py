"""`gpubench compare`: fail when a later run is worse than an earlier one."""

import argparse
from pathlib import Path

from workbench.cli.console import show
from workbench.cli.options import Subparsers


def register(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser("compare", help="compare two runs; exit with 1 on a regression")
    parser.add_argument("before", type=Path, metavar="BEFORE")
    parser.add_argument("after", type=Path, metavar="AFTER")
    parser.set_defaults(handler=_compare)


def _compare(args: argparse.Namespace) -> int:
    from workbench.check.regression import compare_runs
    from workbench.findings import FindingsReader
    from workbench.record.store import Run
    from workbench.report.blocks import Paragraph, Table

    before, after = (FindingsReader(Run.open(path)).read() for path in (args.before, args.after))
    changes = compare_runs(before, after)
    rows = [
        (item.subject, item.before, item.after, "REGRESSION" if item.regression else item.note)
        for item in changes
    ]
    regressions = sum(change.regression for change in changes)
    verdict = f"Regressions: {regressions}." if regressions else "No regression beyond noise."
    show([Table(("What", "Before", "After", "Change"), rows), Paragraph(verdict, strong=True)])
    return 1 if regressions else 0
