"""Make a run for a program without profiling it, and capture its regions."""

import os
import subprocess
import sys
import textwrap
import time
from datetime import UTC, datetime

from ports.source.regions import region_at
from workbench.check.capture import capture_regions, live_capture_env, requests, saved_capture
from workbench.check.job import CheckOptions
from workbench.containment import Permissions, Sandbox
from workbench.guest.unpatch import see_through
from workbench.guest_command import GUEST_FOLDER
from workbench.profile.file_names import is_own_file
from workbench.profile.program import guest_environment
from workbench.progress import Progress
from workbench.record.store import Run
from workbench.record.target import FORMAT, RunInfo, Target


def write_project(folder, files):
    """`files` maps names to text (dedented) or bytes."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            content = textwrap.dedent(content).lstrip("\n").encode()
        (folder / name).write_bytes(content)
    return folder


def run_for(project, argv=("app.py",), wall_s=1.0, python=sys.executable):
    """A finished run, in a folder beside the project."""
    run = Run.create(project.parent / f"{project.name}-run")
    target = Target(tuple(argv), python, str(project), str(project), exit_code=0, wall_s=wall_s)
    run.save_info(RunInfo(FORMAT, target, datetime.now(UTC).isoformat(), "finished"))
    for file in project.rglob("*.py"):
        if is_own_file(file, project):
            run.save_source(os.path.relpath(file, project), see_through(file.read_bytes()))
    return run


def region_holding(run, text, file="app.py"):
    """The region around the first line of `file` that holds `text`."""
    project = run.project()
    line = next(n for n, content in enumerate(project[file].lines, 1) if text in content)
    return region_at(project, file, line)


def options_for(run, **options):
    target = run.info().target
    return CheckOptions(
        target.python, run.folder.parent / os.path.basename(target.project), **options
    )


def capture_of(run, region, **options):
    return capture_regions(run, [region], options_for(run, **options), Progress())[region]


def captured_while_running(run, region, linger_s=0.2):
    """With what it printed. The program makes the file `started`, and ends once there is `stop`."""
    options = options_for(run)
    python, project = options.python, options.project
    env = guest_environment(["capture"], os.environ | live_capture_env(run, [], options))
    with subprocess.Popen([python, "app.py"], cwd=project, env=env, stdout=subprocess.PIPE) as app:
        try:
            while not (project / "started").exists():
                time.sleep(0.02)
            time.sleep(0.1)
            requests._request(run, [region], options, requests.LIVE_REQUESTS, late=True)
            deadline = time.monotonic() + 60
            while not (capture := saved_capture(run, region)) and time.monotonic() < deadline:
                time.sleep(0.1)
            time.sleep(linger_s)  # for a tick, which drops the frame's copies
        finally:
            (project / "stop").touch()
        return capture, app.stdout.read()


_REPLAY = """
import json, runpy, sys
runpy.run_path(sys.argv[1] + "/boot.py")["load_package"]("_gpubench_guest", sys.argv[1])
from pathlib import Path
from _gpubench_guest import replay, sandbox
from _gpubench_guest.messages.ports import PortFile
project, paths = sys.argv[2], sys.argv[4:]
load = lambda index=0: replay.load_call(paths[index], project)
contained = sandbox.contained
exec(sys.argv[3])
"""


def in_replay(run, capture, code, python=sys.executable):
    """Run `code` in a fresh interpreter that has `load(index)` and `contained()`; its stdout."""
    command = [
        python,
        "-c",
        _REPLAY,
        GUEST_FOLDER,
        run.info().target.project,
        textwrap.dedent(code),
    ]
    with Sandbox(run.folder, Permissions()) as sandbox:
        command = sandbox.command([*map(str, (*command, *capture.call_paths))])
        done = subprocess.run(command, cwd=run.folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def captured(tmp_path, source, marker="def work", files=None, **options):
    """(run, capture) for the region at `marker` of a program `app.py`."""
    run = run_for(write_project(tmp_path / "p", {"app.py": source, **(files or {})}))
    return run, capture_of(run, region_holding(run, marker), **options)
