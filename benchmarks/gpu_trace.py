"""What `gpubench profile --gpu-trace` costs a program that launches 10,000 kernels a second.

The program is bound by the host, which is the worst case: each launch follows a fixed amount of
Python work, so whatever tracing adds to a launch is added to the run.

    python benchmarks/gpu_trace.py [--seconds 10] [--repeats 3] [--rate 10000]
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PROGRAM = """
import sys, time
import cupy as cp

launches, work = map(int, sys.argv[1:])
x = cp.zeros(1024)
x += 1.0
start = time.perf_counter()
for _ in range(launches):
    sum(range(work))
    x += 1.0
cp.cuda.Device().synchronize()
print(time.perf_counter() - start)
"""
PROFILE = (sys.executable, "-m", "gpubench", "profile")
COMMANDS = {"bare": (sys.executable,), "profile": PROFILE, "--gpu-trace": (*PROFILE, "--gpu-trace")}
TRIAL_LAUNCHES = 3000
TRIAL_WORK = 5000


def run(command: tuple[str, ...], folder: str, launches: int, work: int) -> tuple[float, float]:
    """The seconds of the program's loop, and of the whole command."""
    start = time.perf_counter()
    arguments = [*command, "app.py", str(launches), str(work)]
    output = subprocess.run(arguments, cwd=folder, capture_output=True, text=True, check=True)
    return float(output.stdout), time.perf_counter() - start


def work_for_rate(folder: str, rate: int) -> int:
    idle_s, busy_s = (
        run(COMMANDS["bare"], folder, TRIAL_LAUNCHES, work)[0] / TRIAL_LAUNCHES
        for work in (0, TRIAL_WORK)
    )
    return max(0, round(TRIAL_WORK * (1 / rate - idle_s) / (busy_s - idle_s)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--rate", type=int, default=10_000, help="launches a second")
    args = parser.parse_args()
    launches = round(args.seconds * args.rate)
    times: dict[str, list[tuple[float, float]]] = {name: [] for name in COMMANDS}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "app.py").write_text(PROGRAM)
        work = work_for_rate(folder, args.rate)
        for _ in range(args.repeats):
            for name, command in COMMANDS.items():
                times[name].append(run(command, folder, launches, work))
    medians = {
        name: [statistics.median(column) for column in zip(*runs, strict=True)]
        for name, runs in times.items()
    }
    bare_loop_s = medians["bare"][0]
    print(f"{launches / bare_loop_s:,.0f} launches a second, median of {args.repeats}")
    print(f"{'':12} {'loop':>8} {'ratio':>7} {'whole command':>14}")
    for name, (loop_s, whole_s) in medians.items():
        print(f"{name:12} {loop_s:7.2f}s {loop_s / bare_loop_s:6.3f}x {whole_s:13.2f}s")


if __name__ == "__main__":
    main()
