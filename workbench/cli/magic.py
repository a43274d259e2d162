"""`%%gpubench`: run a cell in the live kernel, port and check it, and offer the patched cell."""

import argparse
import functools
import os
import shlex
import subprocess
import sys
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Any

from IPython.core.error import UsageError
from IPython.display import Code, DisplayHandle, display

from workbench.apply.choice import NothingToApply, Selection
from workbench.apply.patch import Change, Patch, build_patch
from workbench.check.job import CheckOptions
from workbench.cli.main import parse
from workbench.cli.summary import outcome_rows
from workbench.errors import WorkbenchError
from workbench.findings import FindingsReader, best_first
from workbench.guest.unpatch import PACKAGE_NAME
from workbench.kernel.cell import RecordedCell
from workbench.profile.notebook import place, with_places
from workbench.report.blocks import Block, Fields, Paragraph, Table
from workbench.report.outline import in_cells
from workbench.report.phrases import headline
from workbench.report.text import plain_text
from workbench.units import percent

LISTED_HOTSPOTS = 3
GAIN_FOR_A_CALL = 2.0
_NOT_FOR_A_CELL = ("python", "project", "no_rerun")
_ALSO_FOR_APPLY = ("rtol", "atol", "device", "allow_effects", "allow_uncontained")


def register(shell: Any) -> None:
    magic = functools.update_wrapper(functools.partial(gpubench, shell), gpubench)
    shell.register_magic_function(magic, "cell", "gpubench")


def gpubench(shell: Any, line: str, body: str) -> Any:
    """Run this cell once, port its hot spot, check the port, and offer the patched cell.

    It takes the flags of `gpubench check`, such as --hotspot NAME, --with LIBRARY and --budget S.
    """
    try:
        flags = shlex.split(line)
        args = parse(["check", "RUN", *flags])
        if given := [f for f in flags if f[2:].split("=")[0].replace("-", "_") in _NOT_FOR_A_CELL]:
            raise WorkbenchError(f"{given[0]} does not apply to a cell. Leave it out.")
        limit_bytes = int((args.capture_limit or 0) * 1e9) or CheckOptions.capture_limit_bytes
        cell = RecordedCell(shell, line, body, limit_bytes)
    except SystemExit:  # argparse has said why
        raise UsageError("The cell was not run.") from None
    except (WorkbenchError, ValueError, OSError) as error:
        raise UsageError(f"{error} The cell was not run.") from None
    value = cell.execute()
    try:
        _port(shell, cell, flags, args)
    except WorkbenchError as error:
        print(with_places(cell.run.project(), str(error)))
    print(f"`gpubench report {shlex.quote(cell.run.shown_folder)}` has the details.")
    return None if body.rstrip().endswith(";") else value


def _port(shell: Any, cell: RecordedCell, flags: Sequence[str], args: argparse.Namespace) -> None:
    try:
        if cell.obstacle:
            raise WorkbenchError(cell.obstacle)
        _command(cell, ["check", *flags, f"--python={sys.executable}"], allowed=(0, 1))
    finally:
        print(plain_text(in_cells(_result(cell), cell.run.project())))
    # A verdict counts start-up against the port, and a kernel pays that once for many runs.
    gaining = [
        check.library
        for check in cell.run.checks()
        if check.judgement.verdict in ("keep", "revise")
        and (check.judgement.speedup or 0.0) >= GAIN_FOR_A_CALL
    ]
    is_kept = any(check.judgement.verdict == "keep" for check in cell.run.checks())
    libraries = [] if is_kept else list(dict.fromkeys(gaining))
    try:
        patch = build_patch(cell.run, cell.project, Selection(libraries))
    except NothingToApply:
        return
    passed = [f"--with={library}" for library in libraries] + [
        f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
        for name in _ALSO_FOR_APPLY
        if (value := getattr(args, name)) not in (None, False)
    ]
    own = [change for change in patch.changes if not _is_generated(change.file)]
    files = [change.file for change in own if change.file != cell.file]
    action = "--verify" if files else "--write"
    said = _command(cell, ["apply", action, f"--python={sys.executable}", *passed])
    print(said.partition(" Wrote ")[0].replace("patched program", "patched cell"))
    print("Those times are of fresh processes. A kernel starts a port's libraries only once.")
    cell.forget_ports()
    if not files:  # as written, without any port that never ran
        written = (cell.project / cell.file).read_bytes()
        own = [Change(cell.file, cell.script.text.encode(), written)]
    display(Code(Patch((), tuple(own)).diff_to_read.decode(errors="replace"), language="diff"))
    if files:
        command = shlex.join(["gpubench", "apply", cell.run.shown_folder, "--write", *passed])
        print(f"It changes {', '.join(files)}. `{command}` writes it; then restart the kernel.")
        return
    print("The ports are in fast_ports/. The patched cell is offered below, and has not been run.")
    if (
        dropped := cell.script.temporaries
        if any(p.region.kind == "span" for p in patch.ports)
        else ()
    ):
        print(
            f"A ported loop does not leave {', '.join(dropped)}. If you need one later, name it "
            "below the loop and run %%gpubench again."
        )
    for advice in patch.advice:
        print(advice)
    shell.set_next_input(cell.script.patched(cell.file, written))


def _command(cell: RecordedCell, words: Sequence[str], allowed: Sequence[int] = (0,)) -> str:
    """Shows its progress in one line. Returns what it said last, of how it went."""
    command = [sys.executable, "-P", "-m", "gpubench", words[0], str(cell.run.folder), *words[1:]]
    said: list[str] = []
    with subprocess.Popen(
        command,
        cwd=cell.project,
        env=os.environ | {"MPLBACKEND": "Agg"},  # the kernel's own draws in the notebook
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        status = DisplayHandle()
        try:
            for line in process.stderr or ():
                said.append(line.removeprefix("gpubench: ").strip())
                shown = {"text/plain": said[-1]}
                (status.update if said[1:] else status.display)(shown, raw=True)
        except KeyboardInterrupt:
            process.terminate()
            raise
        finally:
            status.update({"text/plain": ""}, raw=True)
    if process.returncode not in allowed:
        raise WorkbenchError(said[-1] if said else f"gpubench {words[0]} failed.")
    return next((line for line in reversed(said) if " It took " in line), "")


def _result(cell: RecordedCell) -> list[Block]:
    findings, project = FindingsReader(cell.run).read(), cell.run.project()
    listed = [f for at, f in enumerate(findings.hotspots) if at < LISTED_HOTSPOTS or f.checks]
    hotspots = [
        (
            each.hotspot.title,
            place(project, each.hotspot.file, each.hotspot.line),
            percent(each.hotspot.share),
        )
        for each in listed
    ]
    checks = best_first([check for each in listed for check in each.checks])
    return [
        *[Table(("Hotspot", "Place", "Share"), hotspots)] * bool(hotspots),
        Fields([("Note", note) for note in findings.info.notes] + outcome_rows(checks)),
        Paragraph(headline(findings)),
    ]


def _is_generated(file: str) -> bool:
    return any(map(PACKAGE_NAME.fullmatch, PurePosixPath(file).parts))
