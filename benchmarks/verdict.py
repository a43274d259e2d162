"""python -m benchmarks.verdict {waits,hour} --out FOLDER [--list LIST --public PROGRAMS] [NAME ...]

How long a user waits, with default flags. Results stay in FOLDER, and a second call resumes.

waits  `run` beyond the program's own time, and `apply --write` beyond three patched runs. The
       programs are those of tests/cases/work at about --seconds (15) each, or a public --list.
       What `benchmarks.public measure` has left in FOLDER is used as it is.
       --jobs N          N programs at a time, each on cores of its own; the table says so
       --profiled-time   a program's own time is that of its profiled run, which spares a plain one
       --full-race       if a port was skipped, hold the patch against one from a race of them all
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
from pathlib import Path
from typing import Any

from benchmarks.programs import CASES, SCALES
from benchmarks.public.catalogue import LISTS, read_list
from benchmarks.public.trial import Trial
from benchmarks.whole_programs import pinned_pool
from ports.facts import Region
from workbench.check.capture import capture_overhead_s
from workbench.record.store import INFO_FILE, Run
from workbench.report.blocks import Table
from workbench.report.markdown import markdown
from workbench.units import UNKNOWN, percent, ratio, seconds

SCALED_S, UNSCALED_S = 5.0, 3.0  # what the programs take at the scale in SCALES, and at 1
HOUR_S, WATCHED_S, WORK_S = 3600.0, 120.0, 15.0
WANTED_SHARE = 0.9
FULL_RACE = ("--thorough", "--budget", "6")  # every port, with no time for tuning or counters
CLOSE_REPEATS = 3  # of two patches that are held against each other
MEDIAN_WAIT_S, LONGEST_WAIT_S, APPLY_S = 30.0, 90.0, 15.0  # the targets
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
    parser.add_argument("--list", choices=["work", *LISTS], default="work")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--limit", type=float, default=900, help="seconds, for each step")
    parser.add_argument("--profiled-time", action="store_true")
    parser.add_argument("--full-race", action="store_true")
    args = parser.parse_intermixed_args()
    if args.task == "hour":
        print(_hour(args.out.resolve(), args.seconds or WATCHED_S))
        return
    if (args.list == "work") == bool(args.public):
        parser.error("a public --list and --public go together")
    programs = read_list(args.list) if args.public else _work_cases(args.seconds or WORK_S)
    if unknown := {*args.names} - programs.keys():
        parser.error(f"not in the list: {', '.join(sorted(unknown))}")
    trials, rivals = (
        [
            Trial(name, programs[name], args.public or CASES, folder, "full", args.limit)
            for name in args.names or programs
        ]
        for folder in (args.out, args.out / "thorough")
    )
    with pinned_pool(args.jobs) as pool:
        list(pool.map(Trial.port, trials))
        if not args.profiled_time:
            list(pool.map(lambda trial: trial.time("original", args.jobs > 1), trials))
        if args.full_race:
            list(pool.map(_race_fully, trials, rivals))
    for pair in zip(trials, rivals, strict=True):
        _time_patches(*pair)
    print(_waits(trials, rivals, args.profiled_time))
    if args.jobs > 1:
        print(f"{args.jobs} programs ran side by side, and shared any GPU. Patched ones ran alone.")


def _work_cases(wanted_s: float) -> dict[str, Any]:
    cases = json.loads((CASES / "work" / "index.json").read_text())
    return {case["name"]: WorkCase(case, wanted_s) for case in cases}


def _has_skipped(trial: Trial) -> bool:
    return any(check.was_skipped for check in trial.checks())


def _race_fully(trial: Trial, rival: Trial) -> None:
    if _has_skipped(trial):
        rival.port(*FULL_RACE)


def _applied(trial: Trial) -> set[tuple[Region, str]]:
    measured = (check for check in trial.checks() if check.judgement.program_speedup.measured)
    return {(check.region, check.library) for check in measured if trial.is_patched}


def _time_patches(trial: Trial, rival: Trial) -> None:
    is_contested = rival.is_patched and _applied(trial) != _applied(rival)
    for each in (trial, rival) if is_contested else (trial,):
        if each.is_patched:
            each.time("patched", False, CLOSE_REPEATS if is_contested else 1)


def _share(trial: Trial, rival: Trial, own_s: float) -> float | None:
    """Of the full race's speed-up. With no patch, a race leaves the program as it is."""
    if not _seconds(rival, "run"):
        return None
    if _applied(trial) == _applied(rival):
        return 1.0
    times = [_seconds(each, "patched") if each.is_patched else own_s for each in (rival, trial)]
    return times[0] and times[1] and times[0] / times[1]


def _waits(trials: list[Trial], rivals: list[Trial], by_profile: bool) -> str:
    rows, waits, extras, shares = [], list[float](), list[float](), list[float]()
    for trial, rival in zip(trials, rivals, strict=True):
        own_s = _profiled_s(trial) if by_profile else _seconds(trial, "original")
        run, patched_s = trial.step("run"), _seconds(trial, "patched")
        wait_s = run.elapsed_s - own_s if run and own_s else None  # also if it was stopped
        extra_s = patched_s and (_seconds(trial, "apply") or 0.0) - 3 * patched_s
        share = own_s and _share(trial, rival, own_s)
        for found, value in ((waits, wait_s), (extras, extra_s), (shares, share)):
            found += [] if value is None else [value]
        times = [UNKNOWN if s is None else f"{s:.1f} s" for s in (own_s, wait_s, extra_s)]
        gain = ratio(own_s and patched_s and own_s / patched_s)
        of_race = percent(share) if _has_skipped(trial) else "none skipped"
        rows.append([trial.name, *times, gain, of_race, _failures(trial, rival)])
    own = "Own time, when profiled" if by_profile else "Own time"
    columns = ("Program", own, "Run, beyond it", "Apply, beyond 3 patched runs")
    lines = [markdown([Table((*columns, "Speed-up", "Of the full race's", "Failed"), rows)])]
    for command, added, targets in (
        ("run", waits, f"{MEDIAN_WAIT_S:g} s and {LONGEST_WAIT_S:g} s"),
        ("apply --write", extras, f"at most {APPLY_S:g} s"),
    ):
        if added:
            lines.append(
                f"`{command}` adds a median of {statistics.median(added):.1f} s, and at most "
                f"{max(added):.1f} s, over {len(added)} programs (target: {targets})."
            )
    if shares:
        lines.append(
            f"{sum(share >= WANTED_SHARE for share in shares)} of {len(shares)} get "
            f"{percent(WANTED_SHARE)} of the full race's speed-up. "
            f"The least is {percent(min(shares))}."
        )
    return "\n".join(lines)


def _seconds(trial: Trial, name: str) -> float | None:
    """None unless that step ended well."""
    return step.elapsed_s if (step := trial.step(name)) and not step.status else None


def _profiled_s(trial: Trial) -> float | None:
    if not (trial.folder / "run" / INFO_FILE).exists():
        return None
    run = Run.open(trial.folder / "run")
    return (wall_s := run.info().target.wall_s) and wall_s - capture_overhead_s(run)


def _failures(trial: Trial, rival: Trial) -> str:
    steps = {name: trial.step(name) for name in ("original", "run", "apply", "patched")}
    steps |= {f"{name} --thorough": rival.step(name) for name in ("run", "apply")}
    return ", ".join(name for name, step in steps.items() if step and step.status)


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
