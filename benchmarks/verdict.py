"""python -m benchmarks.verdict {waits,hour} --out FOLDER [--public PROGRAMS] [NAME ...]

How long a user waits, with default flags. Results stay in FOLDER, and a second call resumes.

waits  `run` beyond the program's own time, and `apply --write` beyond three patched runs, for the
       programs in tests/cases/work at about --seconds (15) each, and with --public for the
       public ones. --full-race also holds each patch against the one that `--thorough` gives.
hour   when a time loop of an hour or more has a kept port, and how much that slows its rounds.
       It is watched for --seconds (120), once plainly and once under `run`.
"""

import argparse
import json
import shutil
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.programs import CASES, SCALES
from benchmarks.public.catalogue import read_list
from benchmarks.public.trial import Trial
from workbench.record.store import INFO_FILE, Run
from workbench.report.blocks import Table
from workbench.report.markdown import markdown
from workbench.units import UNKNOWN, percent, ratio, seconds

SCALED_S, UNSCALED_S = 5.0, 3.0  # what the programs take at the scale in SCALES, and at 1
HOUR_S, WATCHED_S, WORK_S = 3600.0, 120.0, 15.0
WANTED_SHARE = 0.9
TIME_LOOP = """\
import sys, time
import numpy as np

def laplacian(a):
    return np.roll(a, 1, 0) + np.roll(a, -1, 0) + np.roll(a, 1, 1) + np.roll(a, -1, 1) - 4 * a

def main():
    steps = int(sys.argv[1])
    u, v = np.ones((512, 512)), 0.02 * np.random.default_rng(1).random((512, 512))
    v[200:280, 200:280] = 0.25
    try:
        for step in range(steps):
            reaction = u * v * v
            u = u + 0.16 * laplacian(u) - reaction + 0.035 * (1 - u)
            v = v + 0.08 * laplacian(v) + reaction - 0.1 * v
            if step % 100 == 0:
                print(step, f"{v.mean():.6f}", flush=True)
    except KeyboardInterrupt:
        pass

main()
"""


class WorkCase:
    """What a `Trial` needs of a program."""

    timing = None

    def __init__(self, case: dict[str, Any], wanted_s: float) -> None:
        scale, growth = SCALES.get(case["name"], (SCALED_S / UNSCALED_S, 1))
        scale *= (wanted_s / SCALED_S) ** (1 / growth)
        self.argv = [*case["command"], "--scale", f"{scale:.3g}"]

    def working_folder(self, checkout: Path) -> Path:
        return checkout

    def copy(self, checkout: Path, target: Path, size: str) -> None:
        shutil.rmtree(target, ignore_errors=True)
        shutil.copytree(CASES / "work", target)


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("task", choices=["waits", "hour"])
    parser.add_argument("names", nargs="*", help="default: all")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seconds", type=float)
    parser.add_argument("--public", type=Path, metavar="PROGRAMS")
    parser.add_argument("--full-race", action="store_true")
    args = parser.parse_intermixed_args()
    if args.task == "hour":
        print(_hour(args.out.resolve(), args.seconds or WATCHED_S))
        return
    rows, waits, extras, shares = [], [], [], []
    for trial, rival in zip(_trials(args, "default"), _trials(args, "thorough"), strict=True):
        trial.time("original", False)
        own_s, run_s, apply_s, patched_s = _times(trial)
        waits.append(run_s - own_s)
        extra_s = apply_s and patched_s and apply_s - 3 * patched_s
        extras += [extra_s] if extra_s else []
        # With no patch, a race leaves the program as it is.
        share = (
            (_times(rival, "--thorough")[-1] or own_s) / (patched_s or own_s)
            if args.full_race
            else None
        )
        shares += [share] if share else []
        times = [f"{s:.1f} s" if s else UNKNOWN for s in (own_s, waits[-1], extra_s)]
        gain = ratio(patched_s and own_s / patched_s)
        rows.append([trial.name, *times, gain, percent(share), _failures(trial, rival)])
        print(*rows[-1], file=sys.stderr)
    columns = ("Program", "Own time", "Run, beyond it", "Apply, beyond 3 patched runs")
    print(markdown([Table((*columns, "Speed-up", "Of the full race's", "Failed"), rows)]))
    for command, added in (("run", waits), ("apply --write", extras)):
        if added:
            median_s, most_s = statistics.median(added), max(added)
            print(f"`{command}` adds a median of {median_s:.1f} s, and at most {most_s:.1f} s.")
    if shares:
        print(
            f"{sum(share >= WANTED_SHARE for share in shares)} of {len(shares)} get "
            f"{percent(WANTED_SHARE)} of the full race's speed-up. "
            f"The least is {percent(min(shares))}."
        )


def _failures(trial: Trial, rival: Trial) -> str:
    steps = {name: trial.step(name) for name in ("original", "run", "apply", "patched")}
    steps |= {f"{name} --thorough": rival.step(name) for name in ("run", "apply")}
    return ", ".join(name for name, step in steps.items() if step and step.status)


def _trials(args: argparse.Namespace, race: str) -> Iterator[Trial]:
    cases = json.loads((CASES / "work" / "index.json").read_text())
    programs: dict[str, Any] = {
        case["name"]: WorkCase(case, args.seconds or WORK_S) for case in cases
    }
    programs |= read_list("studied") if args.public else {}
    for name in args.names or programs:
        yield Trial(name, programs[name], args.public or CASES, args.out / race, "full", 900)


def _times(trial: Trial, *flags: str) -> tuple[float, float, float | None, float | None]:
    """Of the original, `run`, `apply --write` and the patched program."""
    trial.port(*flags)
    if trial.is_patched:
        trial.time("patched", False)
    own, run, apply, patched = map(trial.step, ("original", "run", "apply", "patched"))
    assert run is not None
    applied_s = apply.elapsed_s if apply and patched else None
    return (
        own.elapsed_s if own else 0.0,
        run.elapsed_s,
        applied_s,
        patched.elapsed_s if patched else None,
    )


def _hour(folder: Path, watched_s: float) -> str:
    """Both runs are stopped after `watched_s`. The second half's rate is taken to last the hour."""
    shutil.rmtree(folder := folder / "hour", ignore_errors=True)
    folder.mkdir(parents=True)
    (folder / "app.py").write_text(TIME_LOOP)
    plain, _ = _watch([], folder, watched_s)
    watched, kept_s = _watch(["-m", "gpubench", "run", "--out", "run"], folder, watched_s)
    half_s = watched_s / 2
    plain_rate = plain[1] / watched_s
    hour_s = half_s + (HOUR_S * plain_rate - watched[0]) / ((watched[1] - watched[0]) / half_s)
    kept = f"A port was kept after {seconds(kept_s)}" if kept_s else "No port was kept"
    return (
        f"{kept}. The first {seconds(watched_s)} were "
        f"{ratio(plain[1] / watched[1])} slower, which makes {ratio(hour_s / HOUR_S)} for an hour."
    )


def _watch(launcher: list[str], folder: Path, watched_s: float) -> tuple[list[float], float | None]:
    """The steps made by half of `watched_s` and by its end, and when a port was kept."""
    steps, kept_s, began = [0.0, 0.0], None, time.monotonic()
    command = [sys.executable, *launcher, "app.py", str(10**8)]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as program:
        assert program.stdout is not None
        for line in program.stdout:
            now_s = time.monotonic() - began
            part = int(now_s > watched_s / 2)
            steps[part] = int(line.split()[0]) * (part + 1) * watched_s / 2 / now_s
            if launcher and not kept_s and (folder / "run" / INFO_FILE).exists():
                verdicts = (check.judgement.verdict for check in Run(folder / "run").checks())
                kept_s = now_s if "keep" in verdicts else None
            if now_s > watched_s:
                break
        program.send_signal(signal.SIGINT)
        program.communicate()
    return steps, kept_s


if __name__ == "__main__":
    main()
