"""Take one kernel through `gpubench run`, as a user would."""

import json
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmarks.npbench_runner.suite import Kernel

GPUBENCH = (sys.executable, "-m", "gpubench")
REPORT_FILE = "report.json"


def check_kernel(
    kernel: Kernel, preset: str, libraries: Sequence[str], budget_s: float, folder: Path
) -> None:
    """Leaves the run, without its captured data, and its JSON report in `folder`."""
    run = folder / "run"
    shutil.rmtree(run, ignore_errors=True)
    program = kernel.stage(preset, folder / "project")
    command = [*GPUBENCH, "run", "--out", str(run), "--budget", str(budget_s)]
    command += ["--hotspot", f"{kernel.implementation('numpy').name}:{kernel.function}"]
    command += [word for library in libraries for word in ("--with", library)]
    with open(folder / "log.txt", "w") as log:
        ending = subprocess.run(
            [*command, program.name], cwd=program.parent, stdout=log, stderr=log
        )
    if ending.returncode == 0:
        report = ["report", str(run), "--format", "json", "-o", str(folder / REPORT_FILE)]
        subprocess.run([*GPUBENCH, *report], check=True)
    for call in run.glob("captures/*/*/"):
        shutil.rmtree(call)


def read_checks(folder: Path) -> list[dict[str, Any]]:
    """The checks of the kernel's whole function, as the report gives them."""
    if not (folder / REPORT_FILE).exists():
        return []
    checks = json.loads((folder / REPORT_FILE).read_text())["hotspots"][0]["checks"]
    return [check for check in checks if check["region"]["kind"] == "function"]
