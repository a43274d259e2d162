"""What to tell the user about how a program ended, and about what its run lacks."""

import platform
import signal
from pathlib import Path

from ports.source.project import Project
from workbench.profile.hotspots.places import parsed_source
from workbench.profile.interpreter import package_locations, syntax_error
from workbench.profile.program import main_file
from workbench.profile.sources import MAX_SOURCE_BYTES, MAX_SOURCE_FILES
from workbench.record.store import Run
from workbench.record.target import Target

SHORT_PROGRAM_S = 0.3


def ending_note(target: Target, sampled: bool) -> str | None:
    """One message, for a program that failed or was too short to profile."""
    code, wall_s = target.exit_code, target.wall_s or 0.0
    kept = "What was recorded until then is kept." if sampled else "Nothing was sampled by then."
    if code is not None and code < 0:
        remedy = " It may have run out of memory." if -code == signal.SIGKILL else ""
        names = {member.value: member.name for member in signal.Signals}
        how = f"{names.get(-code, -code)} ({signal.strsignal(-code)})"
        return f"The program was killed by {how} after {wall_s:.1f} s.{remedy} {kept}"
    if code:
        return _failure_to_start(target) or (
            f"The program failed with exit code {code} after {wall_s:.1f} s. {kept} "
            "Mend the error that it printed, and run it again."
        )
    if wall_s < SHORT_PROGRAM_S and not target.attached:
        return (
            f"The program ended after {wall_s * 1000:.0f} ms: too short to profile, and a GPU "
            "takes longer than that to start. Give it an input that runs for a few seconds."
        )
    return None


def no_own_code_note(target: Target) -> str:
    return (
        f"No sample was in your own code, under {target.project}. Run gpubench from the folder "
        "that holds it, and install your package with `pip install -e`."
    )


def unreadable_source_note(run: Run, project: Project, file: str) -> str | None:
    """For a sampled file of the user's in which no hotspot can be placed."""
    if parsed_source(project, file):
        return None
    lost = "so it cannot be ported, and its time goes to its callers"
    if not run.source_path(file).is_file():
        return (
            f"The run has no copy of {file}, {lost}. A run keeps {MAX_SOURCE_FILES:,} source "
            f"files of up to {MAX_SOURCE_BYTES >> 20} MB each: move the hot code to a smaller file."
        )
    return (
        f"gpubench runs on Python {platform.python_version()}, which cannot parse {file}, {lost}. "
        "Install gpubench with a Python as new as the program's."
    )


def _failure_to_start(target: Target) -> str | None:
    if target.exit_code != 1:
        return None
    if main := main_file(target.argv, Path(target.cwd)):
        if where := syntax_error(target.python, main):
            return f"{main.name} has a syntax error {where}. Mend it, and run it again."
    elif not package_locations(target.python, Path(target.cwd), [target.argv[1]]):
        return (
            f"{target.python} has no module {target.argv[1]}. Run gpubench from the folder that "
            "holds it, or choose its environment with --python."
        )
    return None
