"""How the TUI feels through a pseudo-terminal: start-up, keys, traffic, CPU and memory.

    python -m benchmarks.tui [--only start|live|hour] [--watch 10] [--repeats 5]

Start-up and the live view are measured on real programs. The hour of samples is made up, and goes
on growing by a window each second while the keys are timed, as a live run does.
"""

import argparse
import random
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import psutil

from benchmarks.tui_terminal import Terminal
from workbench.profile.control import hold_lock, stop_program
from workbench.record.profile import DeviceReading, Frame, GaugeReading, ThreadSamples, Window
from workbench.record.samples import SAMPLES_FILE, Chunk, append_chunk
from workbench.record.store import Run
from workbench.record.target import FORMAT, RunInfo, Target

SIZES = ((80, 24), (200, 50))
HOUR_S = 3600
KEY_PAUSE_S = 0.1
TREE_IS_BUILT = {"2": "of all samples", "3": "1 of"}  # in the background, on the first visit
FUNCTIONS, STACKS, STACKS_PER_WINDOW = 40, 2000, 50

COMPUTING = """\
import numpy as np

def smooth(grid):
    for _ in range(200):
        grid[1:-1] = (grid[2:] + grid[:-2]) / 2

grid = np.ones((500, 500))
while True:
    smooth(grid)
    print(grid.sum())
"""
FLOODING = """\
def smooth(count):
    print(f"\\x1b[2J\\x1b[31m[bold]line {count} " + "x" * (count % 200))

for count in range(10**9):
    smooth(count)
"""
# What is timed: the key, and the text that answers it.
KEYS = (
    ("next hotspot", "j", "2 of"),
    ("previous hotspot", "k", "1 of"),
    ("open a hotspot", "\r", "least disruptive"),
    ("flame graph", "2", "Flame graph"),
    ("down the graph", "j", "of all samples"),
    ("up the graph", "k", "of all samples"),
    ("callers", "3", "Called by"),
    ("next function", "j", "2 of"),
    ("previous function", "k", "1 of"),
    ("timeline", "4", "peak"),
    ("along the timeline", "l", "▼"),
    ("GPUs", "5", "on the host"),
    ("help", "?", "Everywhere"),
    ("close help", "q", "on the host"),
    ("hotspots", "1", "least disruptive"),
    ("back", "\x1b[27u", "Hotspots by"),  # Escape as a whole sequence, which needs no time-out
)


@contextmanager
def live(program: str, size: tuple[int, int]) -> Iterator[tuple[Terminal, float]]:
    """The TUI on a running program, and how long its first hotspot took to show."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        Path(folder, "app.py").write_text(program)
        started = time.perf_counter()
        with Terminal(["--out", "run", "app.py"], Path(folder), size) as terminal:
            try:
                terminal.wait_for(r"%.* smooth")
                yield terminal, time.perf_counter() - started
            finally:
                stop_program(Run(Path(folder, "run")))
                terminal.wait_for("after|ended")


def cost(terminal: Terminal, watch_s: float) -> str:
    process = psutil.Process(terminal.process.pid)
    terminal.watch(3)
    sent, cpu_s = len(terminal.received), sum(process.cpu_times()[:2])
    terminal.watch(watch_s)
    rate = (len(terminal.received) - sent) / watch_s / 1000
    share = (sum(process.cpu_times()[:2]) - cpu_s) / watch_s
    return f"{rate:5.1f} KB/s  {share:5.1%} of a core  {process.memory_info().rss / 1e6:4.0f} MB"


def made_up_run(folder: Path) -> Run:
    run, chance = Run.create(folder / "run"), random.Random(0)
    target = Target(("app.py",), sys.executable, str(folder), str(folder))
    run.save_info(RunInfo(FORMAT, target, datetime.now(UTC).isoformat()))
    body = "".join(f"    a = np.sqrt(a[1:] + a[:-1] * {line})\n" for line in range(9))
    functions = "".join(f"def step_{n}(a):\n{body}" for n in range(FUNCTIONS))
    run.save_source("app.py", f"import numpy as np\n{functions}".encode())
    own = [
        Frame(f"step_{n}", "app.py", 3 + 10 * n + line)
        for n in range(FUNCTIONS)
        for line in range(9)
    ]
    library = [Frame(f"inner_{n}", "numpy/core.py", n, "numpy") for n in range(200)]
    stacks = [
        (*chance.sample(range(len(own)), 4), *chance.sample(range(len(own), len(own) + 200), 8))
        for _ in range(STACKS)
    ]
    append_chunk(run.path(SAMPLES_FILE), Chunk(True, own + library, stacks))
    for second in range(HOUR_S):
        add_second(run, second)
    return run


def add_second(run: Run, second: int) -> None:
    chance = random.Random(second)
    seconds = dict.fromkeys(chance.sample(range(STACKS), STACKS_PER_WINDOW), 1 / STACKS_PER_WINDOW)
    used_bytes, busy = chance.randrange(10**10), chance.uniform(0, 100)
    device = DeviceReading("GPU-0", "made up", used_bytes, 10**10, used_bytes, busy, busy)
    chunk = Chunk(
        window=Window(second, second + 1, (ThreadSamples(1, "MainThread", seconds),)),
        gauge=GaugeReading(second, (device,), None, used_bytes, busy),
    )
    append_chunk(run.path(SAMPLES_FILE), chunk)


@contextmanager
def growing(run: Run) -> Iterator[None]:
    done = threading.Event()

    def grow() -> None:
        second = HOUR_S
        while not done.wait(1):
            add_second(run, second)
            second += 1

    with hold_lock(run):
        grower = threading.Thread(target=grow)
        grower.start()
        try:
            yield
        finally:
            done.set()
            grower.join()


def time_keys(terminal: Terminal, repeats: int) -> None:
    taken_ms: dict[str, list[float]] = {name: [] for name, _, _ in KEYS}
    for _ in range(repeats):
        for name, key, answer in KEYS:
            times, started = taken_ms[name], time.perf_counter()
            terminal.press(key)
            terminal.wait_for(answer)
            times.append((time.perf_counter() - started) * 1000)
            if key in TREE_IS_BUILT:
                terminal.wait_for(TREE_IS_BUILT[key])
            terminal.watch(KEY_PAUSE_S)
    for name, times in taken_ms.items():
        first, median, worst = times[0], statistics.median(times), max(times)
        print(f"  {name:20} first {first:4.0f} ms, median {median:4.0f} ms, worst {worst:4.0f} ms")


def measure_start(repeats: int) -> None:
    starts_s = []
    for _ in range(repeats):
        with live(COMPUTING, SIZES[0]) as (_terminal, first_s):
            starts_s.append(first_s)
    print("first hotspot after", ", ".join(f"{first_s:.2f} s" for first_s in starts_s))


def measure_live(watch_s: float) -> None:
    for name, program in (("computing", COMPUTING), ("flooding its output", FLOODING)):
        for size in SIZES:
            with live(program, size) as (terminal, _):
                print(f"{name:20} {size[0]:3}x{size[1]}  {cost(terminal, watch_s)}")


def measure_hour(watch_s: float, repeats: int) -> None:
    with tempfile.TemporaryDirectory() as folder, growing(made_up_run(Path(folder))):
        for size in SIZES:
            with Terminal(["run"], Path(folder), size) as terminal:
                terminal.wait_for("step_")
                print(f"an hour of samples   {size[0]:3}x{size[1]}  {cost(terminal, watch_s)}")
                time_keys(terminal, repeats)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=("start", "live", "hour"))
    parser.add_argument("--watch", type=float, default=10, help="seconds to watch each live view")
    parser.add_argument("--repeats", type=int, default=5)
    args = parser.parse_args()
    if args.only in (None, "start"):
        measure_start(args.repeats)
    if args.only in (None, "live"):
        measure_live(args.watch)
    if args.only in (None, "hour"):
        measure_hour(args.watch, args.repeats)


if __name__ == "__main__":
    main()
