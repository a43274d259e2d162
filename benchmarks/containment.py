"""What containment costs a program: python -m benchmarks.containment"""

import statistics
import subprocess
import sys
import time

from workbench.containment import Permissions, Sandbox
from workbench.scratch import scratch_folder

REPEATS = 5
PROGRAMS = {
    "nothing": "pass",
    "import numba": "import numba",
    "read a file 10,000 times": "import os\nfor _ in range(10_000): open(os.__file__).close()",
    "write 1,000 files": "for n in range(1000): open(str(n), 'w').close()",
}


def seconds(source: str, contained: bool) -> float:
    command = [sys.executable, "-c", source]
    with scratch_folder() as folder, Sandbox(folder, Permissions()) as sandbox:
        sandbox.as_second_run((time.time(), time.time()), hides=True, linger_s=0)
        began = time.perf_counter()
        subprocess.run(sandbox.command(command) if contained else command, cwd=folder, check=True)
        return time.perf_counter() - began


def main() -> None:
    print("| Program | Plain | Contained |\n| --- | --- | --- |")
    for name, source in PROGRAMS.items():
        pairs = [(seconds(source, False), seconds(source, True)) for _ in range(REPEATS)]
        plain, contained = map(statistics.median, zip(*pairs, strict=True))
        print(f"| {name} | {plain:.2f} s | {contained:.2f} s |")


if __name__ == "__main__":
    main()
