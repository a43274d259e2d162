"""A pytest file that checks a kept port again on the calls that were captured."""

import os
import re
import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from ports.bundle import standalone
from ports.facts import Value
from workbench.apply.choice import as_checked
from workbench.check.capture import saved_capture
from workbench.check.comparison import compare
from workbench.check.job import Candidate, CheckOptions, Job
from workbench.containment import offered_means
from workbench.doctor.environment import obstacle
from workbench.errors import WorkbenchError
from workbench.guest.capture.pickling import PICKLER_FOLDER
from workbench.progress import Progress
from workbench.record.check import Check
from workbench.record.comparison import Comparison
from workbench.record.sharing.fingerprints import knows_environment
from workbench.record.sharing.stand_ins import mask_export
from workbench.record.store import Run, region_slug, slug

_HEADER = '''"""Each port must give what the original code gave, on calls captured from the program.

This needs gpubench, and the folder {data!r} beside this file, which holds the calls, the
original code and the ports.
"""

from pathlib import Path

import pytest

from workbench.apply.export import compare_again

HERE = Path(__file__).parent
'''
_TEST = """

def test_{name}_agrees_with_the_original():
    comparison = compare_again(HERE / {data!r}, {port!r}, project=HERE / {project!r})
    if isinstance(comparison, str):
        pytest.skip(comparison)
    assert comparison.correct, comparison.summary
"""


def regression_test(run: Run, checks: list[Check], project: Path, path: Path) -> str:
    """Write the test at `path`, and its data in a folder beside it. Returns what was done."""
    data = path.with_name(f"{path.stem}_data")
    if taken := next(filter(Path.exists, (path, data)), None):
        raise WorkbenchError(f"{taken} is already there. Choose another name, or delete it.")
    if lacking := next((c for c in checks if not saved_capture(run, c.region)), None):
        raise WorkbenchError(
            f"The run has no captured calls of {lacking.region.function} to test with."
        )
    if not knows_environment(run) and any(_may_hold_text(run, check) for check in checks):
        raise WorkbenchError(
            "The captured calls hold strings, and this run is too old to tell which of them are "
            "secrets from the environment. Nothing was written. Record the program again with "
            "`gpubench run`, and export that run."
        )
    text = _HEADER.format(data=data.name)
    relative = os.path.relpath(project, path.parent.resolve())
    # In the run, so that nothing reaches the project before it is masked.
    with tempfile.TemporaryDirectory(prefix="scratch-", dir=run.folder) as scratch:
        kept = Run.create(Path(scratch, "data"))
        names = [_copy_check(run, kept, check) for check in checks]
        if is_masked := mask_export(run, kept):
            for name in names:
                _require_agreement(kept, f"{name}.py", project, run.info().target.python)
        data.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(kept.folder, data)
    for name in names:
        text += _TEST.format(name=name, data=data.name, port=f"{name}.py", project=relative)
    path.write_text(text, encoding="utf-8")
    stand_ins = " Secrets in it were replaced by stand-ins." if is_masked else ""
    return f"Wrote {path}, and its data in {data}.{stand_ins}"


def _copy_check(run: Run, kept: Run, check: Check) -> str:
    """With its port and its calls. Returns the port's name in the test."""
    assert check.port is not None
    name = slug(f"{check.region.function}_{check.region.first_line}_{check.library}")
    for folder in (PICKLER_FOLDER, region_slug(check.region)):
        shutil.copytree(
            run.path("captures", folder),
            kept.path("captures", folder),
            ignore=shutil.ignore_patterns("__pycache__"),
            dirs_exist_ok=True,
        )
    with kept.replacing(f"{name}.py") as port:
        port.write_text(standalone(as_checked(run, check.port, check.source).body), "utf-8")
    kept.save_check(replace(check, source=f"{name}.py", comparison=None, measurement=None))
    return name


def _may_hold_text(run: Run, check: Check) -> bool:
    def may(value: Value) -> bool:
        is_text = value.kind in ("string", "mapping", "object", "frame", "series")
        is_text_array = re.search(r"[<>|][SUOV]|object|String", value.dtype or "")
        return bool(is_text or is_text_array) or any(map(may, value.items.values()))

    facts = run.facts(check.region)
    return facts is None or any(may(v) for call in facts.calls for v in call.scope.values())


def _require_agreement(kept: Run, port_file: str, project: Path, python: str) -> None:
    result = compare_again(kept.folder, port_file, project, shutil.which(python) or sys.executable)
    if not isinstance(result, str) and not result.correct:
        raise WorkbenchError(
            "The captured calls hold a secret, and the test does not pass with a stand-in for it. "
            f"Nothing was written. {result.summary} Record the program with a value that may be "
            "shared, or keep the secret out of this function's reach."
        )


def compare_again(
    data: Path, port_file: str, project: Path, python: str = sys.executable
) -> Comparison | str:
    """What an exported test calls. A string says why the port cannot run on this machine."""
    run = Run.open(data)
    check = next(check for check in run.checks() if check.source == port_file)
    capture = saved_capture(run, check.region)
    if check.port is None or capture is None:
        raise WorkbenchError(f"{data} is incomplete. Export the test again.")
    if why_not := obstacle(check.port.requires, check.port.device == "gpu", python):
        return why_not
    if offered_means() == "none":
        return "This machine cannot contain the code that the test would run."
    options = CheckOptions(python, project.resolve())
    with tempfile.TemporaryDirectory() as scratch:
        job = Job(capture, options, Path(scratch), Progress())
        return compare(job, Candidate(check.port, run.path(port_file)))
