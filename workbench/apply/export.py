"""A pytest file that checks a kept port again on the calls that were captured."""

import os
import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from ports.bundle import standalone
from workbench.apply.choice import as_checked
from workbench.check.capture import saved_capture
from workbench.check.comparison import compare
from workbench.check.job import Candidate, CheckOptions, Job
from workbench.doctor.environment import obstacle
from workbench.errors import WorkbenchError
from workbench.guest.capture.pickling import PICKLER_FOLDER
from workbench.progress import Progress
from workbench.record.check import Check
from workbench.record.comparison import Comparison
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
    kept = Run.create(data)
    kept.save_info(run.info())
    text = _HEADER.format(data=data.name)
    relative = os.path.relpath(project, path.parent.resolve())
    for check in checks:
        name = slug(f"{check.region.function}_{check.region.first_line}_{check.library}")
        for folder in (PICKLER_FOLDER, region_slug(check.region)):
            shutil.copytree(
                run.path("captures", folder), kept.path("captures", folder), dirs_exist_ok=True
            )
        assert check.port is not None
        with kept.replacing(f"{name}.py") as port:
            body = as_checked(run, check.port, check.source).body
            port.write_text(standalone(body), encoding="utf-8")
        kept.save_check(replace(check, source=f"{name}.py"))
        text += _TEST.format(name=name, data=data.name, port=f"{name}.py", project=relative)
    path.write_text(text, encoding="utf-8")
    return f"Wrote {path}, and its data in {data}."


def compare_again(data: Path, port_file: str, project: Path) -> Comparison | str:
    """What an exported test calls. A string says why the port cannot run on this machine."""
    run = Run.open(data)
    check = next(check for check in run.checks() if check.source == port_file)
    capture = saved_capture(run, check.region)
    if check.port is None or capture is None:
        raise WorkbenchError(f"{data} is incomplete. Export the test again.")
    if why_not := obstacle(check.port, sys.executable):
        return why_not
    options = CheckOptions(sys.executable, project.resolve())
    with tempfile.TemporaryDirectory() as scratch:
        job = Job(capture, options, Path(scratch), Progress())
        return compare(job, Candidate(check.port, run.path(port_file)))
