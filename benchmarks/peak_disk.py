"""The most disk that `gpubench run` holds at once, for a program with one large argument.

    python -m benchmarks.peak_disk [--megabytes 250] [--checkout DIR]

The run's folder and the temporary folder are read 20 times a second. Hard links count once.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from workbench.guest.capture.save import used_bytes

PROGRAM = """
import sys
import numpy as np

def work(x):
    return {}

x = np.random.default_rng(0).random(int(sys.argv[1]) * 125_000)
for _ in range(3):
    print(work(x).sum())
"""
BODIES = {
    "a small result": "np.where(x > 0.5, x * x, x / 3).sum()",
    "a result as large": "np.where(x > 0.5, x * x, x / 3)",
}


def peak_bytes(body: str, megabytes: str, checkout: Path) -> tuple[int, str]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "app.py").write_text(PROGRAM.format(body))
        options = ["--out", "run", "--hotspot", "work", "--with", "cpu", "--budget", "10"]
        command = [sys.executable, "-m", "gpubench", "run", *options, "app.py", megabytes]
        variables = {**os.environ, "TMPDIR": name, "PYTHONPATH": str(checkout.resolve())}
        with open(folder / "log", "w") as log:
            process = subprocess.Popen(command, cwd=folder, env=variables, stdout=log, stderr=log)
        peak = 0
        while process.poll() is None:
            peak = max(peak, used_bytes(folder))
            time.sleep(0.05)
        lines = (folder / "log").read_text().splitlines()
        return peak, "\n".join(lines[-8:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", default="250")
    parser.add_argument("--checkout", type=Path, default=Path(__file__).parent.parent)
    arguments = parser.parse_args()
    for label, body in BODIES.items():
        peak, last_lines = peak_bytes(body, arguments.megabytes, arguments.checkout)
        print(f"With {label}: {peak / 1e6:,.0f} MB at the peak\n{last_lines}\n", flush=True)


if __name__ == "__main__":
    main()
