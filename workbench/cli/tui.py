"""`gpubench tui`: the interactive workbench, on a program, a saved run or a process."""

import argparse
import gc
import shlex
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from workbench.cli.console import tell
from workbench.cli.options import (
    Subparsers,
    add_check_options,
    add_program_options,
    check_options,
    launch_options,
)
from workbench.errors import WorkbenchError

if TYPE_CHECKING:
    from workbench.record.store import Run

YOUNG_OBJECTS = 20_000
THREAD_TURN_S = 0.0005


def register(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "tui",
        help="the interactive workbench, live or on a saved run",
        description="Give a PROGRAM to record, the folder or pack of a RUN, or --pid. "
        "With none of them, the newest run under .gpubench/ opens.",
    )
    parser.add_argument("--pid", type=int, help="attach to a running program, to profile it")
    parser.add_argument("--project", type=Path, metavar="DIR", help="where a moved program is now")
    add_check_options(parser)
    add_program_options(parser)
    parser.set_defaults(handler=_tui)


def _tui(args: argparse.Namespace) -> int:
    if not (sys.stdin.isatty() and sys.stdout.isatty() and sys.stderr.isatty()):
        raise WorkbenchError(
            "`gpubench tui` needs a terminal (with ssh, add -t). Without one, use `gpubench run`."
        )
    from workbench.record.sharing.unpack import is_pack, opened

    if len(args.program) == 1 and is_pack(Path(args.program[0])):
        with opened(Path(args.program[0])) as run:
            return _show(args, run, is_kept=False)
    # Before the slow imports, so that the program is already under way.
    saved = _saved_run(args)
    return _show(args, saved or _record(args), is_new=saved is None)


def _show(args: argparse.Namespace, run: "Run", is_kept: bool = True, is_new: bool = False) -> int:
    """A run `is_new` if this command started its recording."""
    from panels.app import WorkbenchApp
    from panels.session import Session
    from workbench.profile.control import is_live

    while True:
        python = run.info().target.python if is_new else _own_python(args, run)
        session = Session(run, partial(check_options, args), python)
        if is_new and not run.info().target.attached:
            session.start_live_checks()
        app = WorkbenchApp(session)
        _favour_the_keyboard()
        following = app.run(mouse=False)  # the terminal keeps its own selecting and copying
        session.stop_live_checks()
        state = "is still being recorded" if is_live(run) else "is saved"
        if is_kept:
            tell(f"The run {state}. Open it with: gpubench tui {shlex.quote(run.shown_folder)}")
        if following is None:
            return app.return_code or 0
        run, is_kept, is_new = following, True, following is session.rerun_as


def _own_python(args: argparse.Namespace, run: "Run") -> str | None:
    """The program's interpreter, unless only the run, which may be a stranger's, vouches for it."""
    from workbench.profile.program import default_python

    recorded = run.info().target.python
    return args.python or (recorded if recorded == default_python() else None)


def _favour_the_keyboard() -> None:
    """Neither a sweep of all the samples nor the thread that reads them should hold up a key."""
    gc.freeze()
    gc.set_threshold(YOUNG_OBJECTS)
    sys.setswitchinterval(THREAD_TURN_S)


def _saved_run(args: argparse.Namespace) -> "Run | None":
    from workbench.record.catalogue import recent_runs
    from workbench.record.store import Run

    if not args.program and args.pid is None and (recent := recent_runs()):
        return Run.open(recent[0].folder)
    if len(args.program) == 1 and _is_run_folder(Path(args.program[0])):
        return Run.open(Path(args.program[0]))
    return None


def _record(args: argparse.Namespace) -> "Run":
    from panels.recording import record

    return record(launch_options(args), partial(check_options, args))


def _is_run_folder(path: Path) -> bool:
    """Python also runs a folder, if it has a `__main__.py`."""
    return path.is_dir() and not (path / "__main__.py").exists()
