"""The memory and time that capturing one large argument adds to a program.

python benchmarks/capture_memory.py [--gigabytes 2]
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from workbench.guest.capture.save import used_bytes

PROGRAM = """
import resource, sys, time
import numpy as np

def work(table):
    return table[::4096].sum()

table = np.ones(int(float(sys.argv[1]) * 1e9 / 8))
began = time.perf_counter()
work(table)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024)
"""


def measure(command: list[str], folder: Path) -> tuple[float, float]:
    """The call's seconds and the program's peak bytes, as the program itself reports them."""
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    seconds, peak = done.stdout.split()[:2]
    return float(seconds), float(peak)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", default="2")
    program = ["app.py", parser.parse_args().gigabytes]
    gpubench = str(Path(sys.executable).with_name("gpubench"))
    capturing = ["run", "--out", "run", "--hotspot", "work", "--with", "cudf"]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "app.py").write_text(PROGRAM)
        bare = measure([sys.executable, *program], folder)
        captured = measure([gpubench, *capturing, "--no-rerun", *program], folder)
        saved = used_bytes(folder / "run" / "captures")
    print(f"saved {saved / 1e6:,.0f} MB")
    for label, (seconds, peak) in (("bare", bare), ("captured", captured)):
        print(f"{label:9} call {seconds:6.2f} s   peak memory {peak / 1e6:7,.0f} MB")
    print(f"extra memory {captured[1] / bare[1] - 1:.1%}")


if __name__ == "__main__":
    main()
