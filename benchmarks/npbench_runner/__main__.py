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
from benchmarks.npbench_runner.contestants import PEERS, Entry
from benchmarks.npbench_runner.heats import heats_of, run_heat
from benchmarks.npbench_runner.reference import FIRST_CALL_FILE, INPUTS_FILE, FirstCall
from benchmarks.npbench_runner.suite import Kernel, load_kernels
from benchmarks.npbench_runner.tables import check_table, race_table, read_times
from workbench.report.markdown import markdown

PRESETS = ("S", "M", "L", "paper")
HEAT_PER_JOB = 2  # a contestant that warms up mostly waits for the GPU
JOBS_PER_ORIGINAL = 3  # originals are timed, so they leave most cores idle
LAST_ORIGINAL_PATIENCE_S = 5.0
SHORT_S = 0.5  # one call of a shorter original is no fair measure of it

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
    parser.add_argument("--cap", type=float, default=10.0, help="seconds for a peer's call")
    parser.add_argument("--dace", type=Path, help="the folder that dace_builds made")
    return parser.parse_intermixed_args()


def main() -> None:
    args = _arguments()
    known = load_kernels(args.checkout.resolve())
    if unknown := set(args.kernels) - set(known) or not known:
        sys.exit(f"{args.checkout} lacks {unknown if known else 'bench_info/'}")
    kernels = [known[name] for name in args.kernels or known]
    libraries = args.libraries or ["cuda"]

    def prepare(kernel: Kernel) -> None:
        if not (_checked(args, kernel) / REPORT_FILE).exists():
            check_kernel(kernel, args.preset, libraries, args.budget, _checked(args, kernel))
            _say(f"checked {kernel.name}")
        if args.race:
            _make(args, kernel, "inputs", INPUTS_FILE)

    with ThreadPoolExecutor(args.jobs) as pool:
        list(pool.map(prepare, kernels))
    print(markdown(check_table([_checked(args, kernel) for kernel in kernels], libraries)))
    if args.race:
        _race(args, kernels)
        print(markdown(race_table([_raced(args, kernel) for kernel in kernels])))


def _race(args: argparse.Namespace, kernels: list[Kernel]) -> None:
    """One original may run on for minutes after the rest. It leaves cores enough for the heats."""
    with ThreadPoolExecutor(max(1, args.jobs // JOBS_PER_ORIGINAL)) as pool:
        answers = {pool.submit(_make, args, k, "answer", FIRST_CALL_FILE): k for k in kernels}
        all_but_last = itertools.islice(as_completed(answers), len(kernels) - 1)
        for answer in all_but_last:
            answer.result()
        wait(answers, timeout=LAST_ORIGINAL_PATIENCE_S)
        _run_heats(args, [kernel for answer, kernel in answers.items() if answer.done()])
    _run_heats(args, kernels)


def _run_heats(args: argparse.Namespace, kernels: list[Kernel]) -> None:
    entries = [entry for kernel in kernels for entry in _untimed(args, kernel)]
    heats = heats_of(entries, args.jobs * HEAT_PER_JOB)
    for number, heat in enumerate(heats, 1):
        run_heat(heat)
        _say(f"timed heat {number} of {len(heats)}")


def _checked(args: argparse.Namespace, kernel: Kernel) -> Path:
    return (args.out / f"check-{args.preset}" / kernel.name).resolve()


def _raced(args: argparse.Namespace, kernel: Kernel) -> Path:
    return (args.out / f"race-{args.race}" / kernel.name).resolve()


def _make(args: argparse.Namespace, kernel: Kernel, step: str, file: str) -> None:
    folder = _raced(args, kernel)
    if not (folder / file).exists():
        folder.mkdir(parents=True, exist_ok=True)
        words = map(str, (step, args.checkout, kernel.name, args.race, folder))
        # Whole thread pools side by side spin against each other.
        environment = os.environ | {"OPENBLAS_NUM_THREADS": "2"}
        command = [sys.executable, "-m", "benchmarks.npbench_runner.reference", *words]
        subprocess.run(command, env=environment, check=True)
        _say(f"made the {step} of {kernel.name}")


def _untimed(args: argparse.Namespace, kernel: Kernel) -> list[Entry]:
    folder, checked = _raced(args, kernel), _checked(args, kernel)
    code = {check["library"]: checked / "run" for check in read_checks(checked) if check["correct"]}
    for peer, framework in PEERS.items():
        if framework != "dace":
            code[peer] = kernel.implementation(framework)
        elif args.dace:
            code[peer] = args.dace.resolve() / kernel.name
    first_call = FirstCall.read(folder)
    if first_call.used_threads or first_call.seconds < SHORT_S:
        code["numpy"] = kernel.implementation("numpy")
    return [
        Entry(args.checkout, kernel.name, who, path, folder, args.cap)
        for who, path in code.items()
        if path.exists() and who not in read_times(folder)
    ]


def _say(news: str) -> None:
    print(f"{time.perf_counter() - _began:4.0f} s  {news}", file=sys.stderr)


if __name__ == "__main__":
    main()
