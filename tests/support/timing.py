"""Capture a small program for real, and time a port of its function `work`."""

import sys
import textwrap

from ports.source.regions import region_at
from workbench.check.candidates import user_candidate
from workbench.check.capture import capture_regions
from workbench.check.job import CheckOptions, Job
from workbench.profile.launch import LaunchOptions, prepare
from workbench.progress import Progress


def captured_job(folder, source):
    source = textwrap.dedent(source)
    (folder / "app.py").write_text(source)
    run = prepare(
        LaunchOptions((str(folder / "app.py"),), sys.executable, folder.with_suffix(".run"))
    )
    line = source[: source.index("def work")].count("\n") + 1
    region = region_at(run.project(), "app.py", line)
    options = CheckOptions(sys.executable, folder, thorough=True)
    capture = capture_regions(run, [region], options, Progress())[region]
    assert not isinstance(capture, str), capture
    (folder / "scratch").mkdir()
    return Job(capture, options, folder / "scratch", Progress())


def port_of(folder, source):
    (folder / "port.py").write_text(textwrap.dedent(source))
    return user_candidate(f"{folder / 'port.py'}:work")
