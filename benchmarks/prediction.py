"""python -m benchmarks.prediction [NAME ...]

Sets the predicted whole-program speed-up beside the measured one, for several patterns of calls.
The programs sleep in place of working, so what error is left is the model's and not the machine's.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from workbench.report.blocks import Table
from workbench.report.markdown import markdown
from workbench.units import ratio

PROGRAM = """\
import concurrent.futures as futures
import time
import numpy as np

def work(x):
    time.sleep({original_s})
    return x * 2

if __name__ == "__main__":
    print(sum(y.sum() for y in {mapper}(work, [{inputs}])))
"""
PORT = """\
import time
time.sleep(0.5)

def work(x):
    time.sleep({port_s})
    return x + x
"""


class Pattern(NamedTuple):
    """Pieces of source."""

    original_s: str
    port_s: str
    inputs: str
    mapper: str = "map"


GROWING = "np.ones(100 * n) for n in range(1, 21)"
RISING = "np.full(9, 1.0 * n) for n in range(24)"
BY_VALUE = "0.04 + 0.011 * min(abs(x[0]), 30)"
PATTERNS = {
    "growing": Pattern("x.size * 2e-4", "0.004", GROWING),
    "cubic": Pattern("x.size**3 * 1e-10", "0.004", GROWING),
    "rising": Pattern(BY_VALUE, "0.004", RISING),
    "rising-port": Pattern(BY_VALUE, f"({BY_VALUE}) / 4", RISING),
    "falling": Pattern(BY_VALUE, "0.004", "np.full(9, 1.0 * n) for n in range(24, 0, -1)"),
    "tiny": Pattern("7e-4", "1e-4", "np.full(9, 1.0 * n) for n in range(6000)"),
    "threads": Pattern("0.6", "0.06", RISING, "futures.ThreadPoolExecutor(4).map"),
    "processes": Pattern("0.6", "0.06", RISING, "futures.ProcessPoolExecutor(3).map"),
}


def speedups(pattern: Pattern, folder: Path) -> tuple[float, float]:
    (folder / "app.py").write_text(PROGRAM.format(**pattern._asdict()))
    (folder / "port.py").write_text(PORT.format(**pattern._asdict()))

    def gpubench(words: str) -> bytes:
        command = [sys.executable, "-m", "gpubench", *words.split()]
        return subprocess.run(command, cwd=folder, check=True, capture_output=True).stdout

    gpubench("run --out run --budget 15 --port port.py:work app.py")
    gpubench("apply run --verify")
    (check,) = json.loads(gpubench("report run --format json"))["hotspots"][0]["checks"]
    return check["program_speedup"]["predicted"], check["program_speedup"]["measured"]


def main(names: Sequence[str]) -> None:
    rows = []
    for name in names or PATTERNS:
        with tempfile.TemporaryDirectory() as folder:
            predicted, measured = speedups(PATTERNS[name], Path(folder))
        rows.append([name, *map(ratio, (predicted, measured, measured / predicted))])
    print(markdown([Table(("Calls", "Predicted", "Measured", "Ratio"), rows)]))


if __name__ == "__main__":
    main(sys.argv[1:])
