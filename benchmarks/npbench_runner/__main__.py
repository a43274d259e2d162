"""python -m benchmarks.npbench_runner CHECKOUT --out FOLDER [KERNEL ...]

Results stay in FOLDER, and a second call takes up what is missing there.
"""

import argparse
import itertools
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, as_completed, wait
from pathlib import Path

from benchmarks.npbench_runner.checking import REPORT_FILE, check_kernel, read_checks
from benchmarks.npbench_runner.contestants import ORIGINAL, PEERS, Entry
from benchmarks.npbench_runner.heats import heats_of, run_heat
from benchmarks.npbench_runner.reference import FIRST_CALL_FILE
from benchmarks.npbench_runner.suite import Kernel, load_kernels
from benchmarks.npbench_runner.tables import cell, check_table, race_table, read_times
from workbench.report.markdown import markdown

PRESETS = ("S", "M", "L", "paper")
HEAT_PER_JOB = 2  # a contestant that warms up mostly waits for the GPU
LAST_ORIGINAL_PATIENCE_S = 5.0

_began = time.perf_counter()


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("checkout", type=Path, help="spcl/npbench at f2d7f27")
    parser.add_argument("kernels", nargs="*", help="default: all")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--preset", default="M", choices=PRESETS, help="for the checks")
    parser.add_argument("--with", dest="libraries", action="append", help="default: cuda")
    parser.add_argument("--budget", type=float, default=10.0, help="for each check, in seconds")
    parser.add_argument("--jobs", type=int, default=1, help="kernels at once")
    parser.add_argument("--race", choices=PRESETS, help="time correct ports against peers")
    parser.add_argument(
        "--unchecked", action="store_true", help="race ports that are made for the race's inputs"
    )
    parser.add_argument(
        "--against", action="append", choices=(ORIGINAL, *PEERS), help="default: all of them"
    )
    parser.add_argument("--cap", type=float, default=10.0, help="seconds for a peer's call")
    parser.add_argument("--dace", type=Path, help="the folder that dace_builds made")
    args = parser.parse_intermixed_args()
    if args.unchecked and not args.race:
        parser.error("--unchecked needs --race")
    args.libraries, args.against = args.libraries or ["cuda"], args.against or [ORIGINAL, *PEERS]
    return args


def main() -> None:
    args = _arguments()
    known = load_kernels(args.checkout.resolve())
    if unknown := set(args.kernels) - set(known) or not known:
        sys.exit(f"{args.checkout} lacks {unknown if known else 'bench_info/'}")
    kernels = [known[name] for name in args.kernels or known]

    def check(kernel: Kernel) -> None:
        if not (_checked(args, kernel) / REPORT_FILE).exists():
            check_kernel(kernel, args.preset, args.libraries, args.budget, _checked(args, kernel))
            _say(f"checked {kernel.name}")

    if not args.unchecked:
        with ThreadPoolExecutor(args.jobs) as pool:
            list(pool.map(check, kernels))
        print(markdown(check_table([_checked(args, k) for k in kernels], args.libraries)))
    if args.race:
        try:
            _race(args, kernels)
        finally:  # also after Ctrl-C
            print(markdown(race_table([_raced(args, k) for k in kernels], args.against)))


def _race(args: argparse.Namespace, kernels: list[Kernel]) -> None:
    """One original may run on for minutes after the rest. It leaves cores enough for the heats."""
    pool = ThreadPoolExecutor(args.jobs)
    try:
        answers = [pool.submit(_make_reference, args, kernel) for kernel in kernels]
        list(itertools.islice(as_completed(answers), len(kernels) - 1))
        wait(answers, timeout=LAST_ORIGINAL_PATIENCE_S)
        _run_heats(args, kernels)
        wait(answers)
        _run_heats(args, kernels)
    finally:
        pool.shutdown(cancel_futures=True)


def _run_heats(args: argparse.Namespace, kernels: list[Kernel]) -> None:
    ready = [kernel for kernel in kernels if (_raced(args, kernel) / FIRST_CALL_FILE).exists()]
    entries = [entry for kernel in ready for entry in _untimed(args, kernel)]
    for heat in heats_of(entries, args.jobs * HEAT_PER_JOB):
        for entry in run_heat(heat):
            _say(f"{entry.kernel_name}, {entry.who}: {cell(read_times(entry.folder), entry.who)}")


def _checked(args: argparse.Namespace, kernel: Kernel) -> Path:
    return (args.out / f"check-{args.preset}" / kernel.name).resolve()


def _raced(args: argparse.Namespace, kernel: Kernel) -> Path:
    return (args.out / f"race-{args.race}" / kernel.name).resolve()


def _make_reference(args: argparse.Namespace, kernel: Kernel) -> None:
    folder = _raced(args, kernel)
    if not (folder / FIRST_CALL_FILE).exists():
        folder.mkdir(parents=True, exist_ok=True)
        words = map(str, (args.checkout, kernel.name, args.race, folder))
        # Whole thread pools side by side spin against each other.
        environment = os.environ | {"OPENBLAS_NUM_THREADS": "2"}
        command = [sys.executable, "-m", "benchmarks.npbench_runner.reference", *words]
        failed = subprocess.run(command, env=environment).returncode
        _say(f"{'could not make' if failed else 'made'} the answer of {kernel.name}")


def _untimed(args: argparse.Namespace, kernel: Kernel) -> list[Entry]:
    folder, checked, source = _raced(args, kernel), _checked(args, kernel), kernel.implementation
    if args.unchecked:
        code = dict.fromkeys(args.libraries, source("numpy"))
    else:
        code = {c["library"]: checked / "run" for c in read_checks(checked) if c["correct"]}
    for who in args.against:
        if who != "DaCe":
            code[who] = source(PEERS.get(who, "numpy"))
        elif args.dace:
            code[who] = args.dace.resolve() / kernel.name
    return [
        Entry(args.checkout, kernel.name, who, path, folder, args.cap)
        for who, path in code.items()
        if path.exists() and who not in read_times(folder)
    ]


def _say(news: str) -> None:
    print(f"{time.perf_counter() - _began:4.0f} s  {news}", file=sys.stderr)


if __name__ == "__main__":
    main()
