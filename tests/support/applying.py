"""Runs with kept ports, made without checking them."""

import os
import shutil
import subprocess
import sys
import textwrap

from ports.port import Port
from tests.support.capturing import capture_of, region_holding, run_for, write_project
from workbench.apply.installed import packages_in, ports_in
from workbench.apply.patch import build_patch
from workbench.apply.write import write_changes
from workbench.record.check import Check, Judgement, ProgramSpeedup
from workbench.record.comparison import Comparison


def keep(run, body, arguments=(), marker="def work", file="app.py", *, region=None, **about):
    """Save a kept port whose entry is `port`. `about` sets the fields below, or the port's."""
    about.setdefault("device", "cpu")
    region = region or region_holding(run, marker, file)
    gain = ProgramSpeedup(about.pop("predicted", 2.0))
    judgement = Judgement(about.pop("verdict", "keep"), "", program_speedup=gain)
    comparison = Comparison(True, "", bit_exact=about.pop("bit_exact", False))
    library, hotspot = about.pop("library", "cpu"), f"{region.file}:{region.first_line}"
    port = Port(library, textwrap.dedent(body), "port", tuple(arguments), **about)
    run.save_check(Check(hotspot, library, region, judgement, port, comparison=comparison))


def git_apply(patch, folder):
    subprocess.run(["git", "apply"], input=patch.diff, cwd=folder, check=True, capture_output=True)


def python(folder, *argv, **env):
    """Without site-packages, so without gpubench."""
    command = [sys.executable, "-S", *(argv or ["app.py"])]
    done = subprocess.run(command, cwd=folder, env=os.environ | env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def patched_project(folder, files, *ports, **about):
    """Each port is (marker, file, body), and for a span a function that finds the region."""
    project = write_project(folder / "p", files)
    run = run_with_ports(project, *ports, **about)
    write_changes(project, build_patch(run, project))
    return project


def run_with_ports(project, *ports, argv=("app.py",), **about):
    shutil.rmtree(project.parent / f"{project.name}-run", ignore_errors=True)
    run = run_for(project, argv)
    for marker, file, body, *narrow in ports:
        region = region_holding(run, marker, file)
        region = narrow[0](run, region) if narrow else region
        capture_of(run, region)
        keep(run, body, region=region, **about)
    return run


def output(project, *argv, python=sys.executable, **env):
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"} | env
    command = [python, *(argv or ["app.py"])]
    done = subprocess.run(command, cwd=project, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip(), done.stderr


def edit(project, file, old, new):
    text = (project / file).read_text()
    assert old in text
    (project / file).write_text(text.replace(old, new))


def changes(project):
    return [port.change for package in packages_in(project) for port in ports_in(project, package)]
