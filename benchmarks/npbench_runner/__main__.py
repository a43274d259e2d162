"""python -m benchmarks.npbench_runner CHECKOUT --out FOLDER [KERNEL ...]

Results stay in FOLDER, and a second call takes up what is missing there.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.npbench_runner.checking import REPORT_FILE, check_kernel, read_checks
from benchmarks.npbench_runner.contestants import PEERS
from benchmarks.npbench_runner.suite import Kernel, load_kernels
from benchmarks.npbench_runner.tables import TIMES_FILE, check_table, race_table, read_times
from workbench.report.markdown import markdown

_saving = threading.Lock()


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("checkout", type=Path, help="spcl/npbench at f2d7f27")
    parser.add_argument("kernels", nargs="*", help="default: all")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--preset", default="M", choices=("S", "M", "L", "paper"))
    parser.add_argument("--with", dest="libraries", action="append", help="default: cuda")
    parser.add_argument("--budget", type=float, default=10.0, help="for each check, in seconds")
    parser.add_argument("--jobs", type=int, default=1, help="kernels at once")
    parser.add_argument("--race", action="store_true", help="time correct ports against peers")
    parser.add_argument("--cap", type=float, default=60.0, help="for a contestant's first calls")
    args = parser.parse_intermixed_args()

    known = load_kernels(args.checkout.resolve())
    if unknown := set(args.kernels) - set(known) or not known:
        parser.error(f"{args.checkout} lacks {unknown if known else 'bench_info/'}")
    folders = {name: (args.out / args.preset / name).resolve() for name in args.kernels or known}
    libraries = args.libraries or ["cuda"]

    def check(name: str) -> None:
        if not (folders[name] / REPORT_FILE).exists():
            check_kernel(known[name], args.preset, libraries, args.budget, folders[name])
            print(f"checked {name}", file=sys.stderr)

    with ThreadPoolExecutor(args.jobs) as pool:
        list(pool.map(check, folders))
        print(markdown(check_table(list(folders.values()), libraries)))
        if args.race:
            entries = [(name, who) for name in folders for who in _untimed(folders[name])]
            list(pool.map(lambda e: _race(args, known[e[0]], e[1], folders[e[0]]), entries))
            print(markdown(race_table(list(folders.values()))))


def _untimed(folder: Path) -> list[str]:
    correct = [check["library"] for check in read_checks(folder) if check["correct"]]
    return [who for who in ("numpy", *correct, *PEERS) if who not in read_times(folder)]


def _race(args: argparse.Namespace, kernel: Kernel, who: str, folder: Path) -> None:
    arguments = (args.checkout, kernel.name, args.preset, who, folder, args.cap)
    ending = subprocess.run(
        [sys.executable, "-m", "benchmarks.npbench_runner.racing", *map(str, arguments)],
        env=os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"},
        capture_output=True,
        text=True,
    )
    if ending.returncode == 0:
        times = json.loads(ending.stdout.splitlines()[-1])
    else:
        times = {"failed": "past the cap" if ending.returncode == -signal.SIGALRM else "failed"}
        (folder / f"{who}.log").write_text(ending.stderr)
    with _saving:
        (folder / TIMES_FILE).write_text(json.dumps(read_times(folder) | {who: times}, indent=1))


if __name__ == "__main__":
    main()
