"""Runs with kept ports, made without checking them."""

import os
import subprocess
import sys
import textwrap

from ports.port import Port
from tests.support.capturing import region_holding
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
