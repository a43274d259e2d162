"""A program's run time under `gpubench profile`, beside its bare time and py-spy's alone.

Each time is that of the whole command, so gpubench's own start-up and summary count.

    python benchmarks/profile_overhead.py [--repeats N] app.py ARGS
"""

import argparse
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from workbench.profile.samplers.pyspy import find_py_spy
from workbench.record.store import Run


def commands(program: list[str], scratch: Path) -> dict[str, list[str]]:
    python = [sys.executable, *program]
    py_spy = [str(find_py_spy()), "record", "--nonblocking", "--subprocesses", "--format=raw"]
    gpubench = [sys.executable, "-m", "gpubench", "profile", "--python", sys.executable]
    return {
        "bare": python,
        "py-spy alone": [*py_spy, f"--output={scratch / 'stacks'}", "--", *python],
        "gpubench profile": [*gpubench, "--out", str(scratch / "run"), *program],
    }


def one_round(program: list[str]) -> dict[str, float]:
    seconds = {}
    with tempfile.TemporaryDirectory() as scratch:
        for name, command in commands(program, Path(scratch)).items():
            began = time.perf_counter()
            # py-spy can exit with 1 after a good recording, when it finds its child already gone.
            subprocess.run(command, capture_output=True, check=name != "py-spy alone")
            seconds[name] = time.perf_counter() - began
        wall_s = Run.open(Path(scratch, "run")).info().target.wall_s
    assert wall_s is not None
    return {**seconds, "  of that, the program": wall_s}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("program", nargs=argparse.REMAINDER)
    args = parser.parse_args()
    rounds = [one_round(args.program) for _ in range(args.repeats)]
    print(f"{shlex.join(args.program)}: median (least..most) of {args.repeats}, taking turns")
    bare_s = statistics.median(each["bare"] for each in rounds)
    for name in rounds[0]:
        times = [each[name] for each in rounds]
        median_s = statistics.median(times)
        spread = f"({min(times):.2f}..{max(times):.2f})"
        print(f"  {name:24}{median_s:7.2f} s {spread:16}{median_s / bare_s:6.3f}x")


if __name__ == "__main__":
    main()
