"""python -m benchmarks.everyday --out FOLDER [NAME ...]

Takes the programs in tests/cases/everyday through `gpubench run --with cpu` and `apply --write`,
and then times each beside its original, both started plainly. The first patched run compiles.

It takes about 15 minutes. Results stay in FOLDER, and a second call resumes.
"""

import argparse
import shutil
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.programs import CASES
from workbench.report.blocks import Table
from workbench.report.markdown import markdown
from workbench.units import UNKNOWN, ratio, seconds

COLUMNS = "Program", "Scale", "Original", "First patched run", "Later", "Whole program", "Output"
# The `--scale` at which each runs for about 30 seconds.
SCALES = {
    "mixed_draws": 4,
    "orchard_blight": 28,
    "solver_callback": 15,
    "lamp_exposure": 17,
    "vector_class": 5,
    "object_state": 22,
    "tiny_helpers": 25,
    "herd_forecast": 20,
    "brand_switching": 16,
    "loan_book": 20,
}


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("names", nargs="*", default=[*SCALES])
    parser.add_argument("--out", type=Path, required=True)
    args = parser.parse_args()
    rows = []
    for name in args.names:
        folder = args.out.resolve() / name
        if not (saved := folder / "row.txt").exists():
            saved.write_text("\t".join(_row(name, folder)))
            print(saved.read_text(), file=sys.stderr)
        rows.append(saved.read_text().split("\t"))
    print(markdown([Table(COLUMNS, rows)]))


def _row(name: str, folder: Path) -> list[str]:
    shutil.rmtree(folder, ignore_errors=True)
    (project := folder / "project").mkdir(parents=True)
    shutil.copy(CASES / "everyday" / f"{name}.py", project)
    program, run = [f"{name}.py", "--scale", str(SCALES[name])], str(folder / "run")

    def timed(*argv: str) -> tuple[float, subprocess.CompletedProcess[str]]:
        began = time.monotonic()
        done = subprocess.run([sys.executable, *argv], cwd=project, capture_output=True, text=True)
        with open(folder / "log.txt", "a") as log:
            log.write(done.stderr + done.stdout)
        return time.monotonic() - began, done

    original_s, original = timed(*program)
    opening = [name, program[-1], seconds(original_s)]
    timed("-m", "gpubench", "run", "--with", "cpu", "--out", run, *program)
    if timed("-m", "gpubench", "apply", run, "--write")[1].returncode:
        return [*opening, *[UNKNOWN] * 3, "no patch"]
    (first_s, first), (later_s, later) = timed(*program), timed(*program)
    is_same = original.stdout == first.stdout == later.stdout and not later.returncode
    times = seconds(first_s), seconds(later_s), ratio(original_s / later_s)
    return [*opening, *times, "same text" if is_same else "DIFFERS"]


if __name__ == "__main__":
    main()
