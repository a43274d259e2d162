"""What a patch's switch costs: for each call, at the first call, and on import.

    python -m benchmarks.switch_cost

The port does nothing, so its time is the switch's. Times are the processor's, the least of five.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from ports.port import Port
from ports.source.regions import region_at
from workbench.apply.choice import named
from workbench.apply.patch import patch_for
from workbench.apply.write import write_changes
from workbench.check.capture import capture_regions
from workbench.check.job import CheckOptions
from workbench.profile.launch import LaunchOptions, prepare
from workbench.progress import Progress
from workbench.record.check import NOT_CHECKED, Check

HELPERS = (0, 1, 10)
MEASURE = """
import numpy, time, timeit
def ms(action): return timeit.timeit(action, number=1, timer=time.process_time) * 1e3
loading = ms(lambda: __import__("fast_ports"))
from app import work
first = ms(work)
assert work() == "ported"
each = min(timeit.repeat(work, number=20_000, timer=time.process_time)) / 20_000
empty = min(timeit.repeat(numpy.zeros(1).sum, number=20_000, timer=time.process_time)) / 20_000
print(f"{each * 1e6:5.1f} µs a call (summing one number in NumPy: {empty * 1e6:.1f}),", end="")
print(f" {first:5.1f} ms for the first, {loading:4.1f} ms to import")
"""


def measure(project: Path, helpers: int) -> str:
    chain = [
        f"def f{n}(): return {f'f{n + 1}()' if n < helpers else 0}" for n in range(helpers + 1)
    ]
    (project / "app.py").write_text("\n".join(chain).replace("f0", "work") + "\nwork()\n")
    run = prepare(LaunchOptions(("app.py",), sys.executable, cwd=project, out=project / "run"))
    region = region_at(run.project(), "app.py", 1)
    capture_regions(run, [region], CheckOptions(sys.executable, project), Progress())
    port = Port("cpu", "def port(): return 'ported'", "port", device="cpu")
    chosen = named(Check("app.py:1", "cpu", region, NOT_CHECKED, port), port)
    write_changes(project, patch_for(run, project, [chosen]))
    (project / "app.py").write_text((project / "app.py").read_text().removesuffix("work()\n"))
    command = [sys.executable, "-c", MEASURE]
    subprocess.check_output(command, cwd=project)  # which writes the bytecode
    return subprocess.check_output(command, cwd=project, text=True).strip()


if __name__ == "__main__":
    for count in HELPERS:
        with tempfile.TemporaryDirectory() as folder:
            print(f"{count:2} helpers: {measure(Path(folder).resolve(), count)}")
