"""python -m benchmarks.programs {work,minute,pairs,traps} --out FOLDER [NAME ...]

Takes the programs in tests/cases through `gpubench run`, verifies every kept port on the whole
program, and sets what happened beside what their index expects. `minute` runs the patches that
`work` left in FOLDER plainly, on inputs for which the originals take about a minute.

Results stay in FOLDER, and a second call resumes. Each of `--jobs` gets its own part of the cores.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from benchmarks.whole_programs import PlainRace, pinned_pool, verify_kept_ports
from workbench.record.store import Run
from workbench.report.blocks import Table
from workbench.report.markdown import markdown
from workbench.units import UNKNOWN, ratio, seconds

CASES = Path(__file__).parent.parent / "tests" / "cases"
RESULT_FILE = "result.json"
ALLOWED_ERROR = 0.25
MINUTE_S = 66.0  # as profiled: the profiler and the program's start do not grow with the scale
# The array and loop programs, slowest to check first: the `--scale` at which each runs for about
# five seconds on a server, and the power of the scale by which its time grows.
SCALES = {
    "shallow_water_basin": (1.3, 1.1),
    "seismic_bandpass_fft": (1.3, 1),
    "galaxy_pair_counts": (1, 1),
    "heat_plate_stencil": (1.1, 1.1),
    "disordered_lattice_modes": (1.4, 1),
    "digitizer_channel_power": (1.3, 1),
    "aquifer": (1.8, 1.5),
    "star_cluster_nbody": (2.5, 1),
    "gait_time_warping": (2.5, 1),
    "rainfall_idw_grid": (2.5, 1),
    "mandelbrot_area": (3, 1),
    "embedding_topk_search": (1.4, 1),
}

Case = dict[str, Any]
Result = dict[str, Any]


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("kind", choices=[*TABLES, "minute"])
    parser.add_argument("names", nargs="*", help="default: all; `scaled`: those of `minute`")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--profile-only", action="store_true")
    parser.add_argument("--as-given", action="store_true", help="no --scale; not for `minute`")
    parser.add_argument("--with", dest="libraries", action="append", default=[])
    parser.add_argument("--budget", default="120")
    parser.add_argument("--jobs", type=int, default=1)
    args = parser.parse_intermixed_args()

    kind = "work" if args.kind == "minute" else args.kind
    index = {case["name"]: case for case in json.loads((CASES / kind / "index.json").read_text())}
    names = args.names or (["scaled"] if args.kind == "minute" else list(index))
    cases = [index[each] for name in names for each in (SCALES if name == "scaled" else [name])]
    if args.kind == "minute":
        _print_minutes(_race_for_a_minute(args, cases))
        return
    with pinned_pool(args.jobs) as pool:
        results = list(pool.map(lambda case: _result(args, kind, case), cases))
    print(_table(kind, cases, results))
    if within := [_is_within(c) for result in results for c in _kept(result) if kind == "work"]:
        print(f"Measured within 25% of predicted: {sum(within)} of {len(within)} kept ports.")


def _table(kind: str, cases: Sequence[Case], results: Sequence[Result]) -> str:
    columns, rows_of = TABLES[kind]
    rows = [row for both in zip(cases, results, strict=True) for row in rows_of(*both)]
    return markdown([Table(columns, rows)])


def _result(args: argparse.Namespace, kind: str, case: Case) -> Result:
    folder = (args.out / kind / case["name"]).resolve()
    if not (folder / RESULT_FILE).exists():
        began = time.monotonic()
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(
            CASES / kind / (case["name"] if kind == "pairs" else ""), folder / "project"
        )
        result = _run_case(args, kind, case, folder)
        (folder / RESULT_FILE).write_text(json.dumps(result))
        took = seconds(time.monotonic() - began)
        print(f"Finished in {took}:", _table(kind, [case], [result]), sep="\n", file=sys.stderr)
    return json.loads((folder / RESULT_FILE).read_text())


def _run_case(args: argparse.Namespace, kind: str, case: Case, folder: Path) -> Result:
    project, run = folder / "project", folder / "run"

    def gpubench(*arguments: str | Path) -> None:
        with open(folder / "log.txt", "a") as log:
            command = [sys.executable, "-m", "gpubench", *arguments]
            subprocess.run(command, cwd=project, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    options = [word for library in args.libraries for word in ("--with", library)]
    command = ["profile"] if args.profile_only else ["run", "--budget", args.budget, *options]
    gpubench(*command, "--out", run, *_program(kind, case, args.as_given))
    verified = {} if kind == "pairs" else verify_kept_ports(Run.open(run), project)
    gpubench("report", run, "--format", "json", "-o", folder / "report.json")
    for call in run.glob("captures/*/call-*"):  # they can take gigabytes
        shutil.rmtree(call)
    return json.loads((folder / "report.json").read_text()) | {"verified": verified}


def _program(kind: str, case: Case, as_given: bool) -> list[str]:
    if kind == "pairs":
        return ["--hotspot", "work", "--port", "port.py:work", "app.py"]
    if kind == "traps":
        return ["--hotspot", "work", f"{case['name']}.py"]
    return _scaled(case) if case["name"] in SCALES and not as_given else case["command"]


def _scaled(case: Case, times_longer: float = 1.0) -> list[str]:
    scale, growth = SCALES[case["name"]]
    return [*case["command"], "--scale", f"{scale * times_longer ** (1 / growth):.3g}"]


def _race_for_a_minute(args: argparse.Namespace, cases: Sequence[Case]) -> dict[str, Result | str]:
    """The originals run side by side, and then each patched program alone. Text: why not."""
    found: dict[str, Result | str] = {}
    races: dict[str, PlainRace] = {}
    for case in cases:
        work, folder = (args.out.resolve() / kind / case["name"] for kind in ("work", "minute"))
        if (folder / RESULT_FILE).exists():
            found[case["name"]] = json.loads((folder / RESULT_FILE).read_text())
        elif not (work / RESULT_FILE).exists():
            found[case["name"]] = "`work` has not finished it"
        elif not _has_patch(result := json.loads((work / RESULT_FILE).read_text())):
            found[case["name"]] = "none"
        else:
            argv = _scaled(case, MINUTE_S / result["target"]["wall_s"])
            races[case["name"]] = PlainRace(Run.open(work / "run"), work / "project", folder, argv)
    for first in range(0, len(races), args.jobs):  # in groups, so that an interruption loses one
        group = list(races)[first : first + args.jobs]
        with pinned_pool(args.jobs) as pool:
            originals = list(pool.map(PlainRace.run_original, map(races.__getitem__, group)))
        for name, original in zip(group, originals, strict=True):
            found[name] = races[name].run_against(original)
            (races[name].folder / RESULT_FILE).write_text(json.dumps(found[name]))
            print(f"Finished {name}: {found[name]}", file=sys.stderr)
    return {case["name"]: found[case["name"]] for case in cases}


def _print_minutes(races: dict[str, Result | str]) -> None:
    rows, speedups = [], []
    for name, race in races.items():
        if isinstance(race, str):
            speedups.append(1.0)
            rows.append([name, UNKNOWN, race, *[UNKNOWN] * 4])
            continue
        speedup = race["original_s"] / race["patched_s"]
        speedups.append(1.0 if race["difference"] else speedup)
        times = seconds(race["original_s"]), seconds(race["patched_s"]), ratio(speedup)
        output = race["difference"] or "same result"
        rows.append([name, race["argv"][-1], race["ports"], *times, output])
    print(markdown([Table(MINUTE_COLUMNS, rows)]))
    median = ratio(statistics.median(speedups))
    print(f"Median: {median}. A program with no patch, or another result, counts as 1x.")


def _has_patch(result: Result) -> bool:
    return any(check["verdict"] == "keep" for check in _checks(result))


def _checks(result: Result) -> list[dict[str, Any]]:
    return [check for hotspot in result["hotspots"] for check in hotspot["checks"]]


def _kept(result: Result) -> list[dict[str, Any]]:
    """Also the ports that verifying then rejected."""
    return [check for check in _checks(result) if check["source"] in result["verified"]]


def _is_within(check: dict[str, Any]) -> bool:
    predicted, measured = (check["program_speedup"][key] for key in ("predicted", "measured"))
    return bool(predicted and measured and abs(measured - predicted) <= ALLOWED_ERROR * predicted)


def _outcome(check: dict[str, Any]) -> str:
    return "declined" if check["declined"] else check["verdict"]


def _patch(result: Result, check: dict[str, Any]) -> str:
    if (verified := result["verified"].get(check["source"])) is None:
        return UNKNOWN
    return "REFUSED" if "refused" in verified else "same result"


def _work_rows(case: Case, result: Result) -> Iterator[Sequence[str]]:
    advice = {
        hotspot["function"]: hotspot["recommendations"][0]["library"]
        for hotspot in reversed(result["hotspots"][:3])
        if hotspot["file"] == case["hot_file"]
    }.get(case["hot_function"])
    fits = advice in (case["first_choice"], *case["also_fine"])
    ran_for = seconds(result["target"]["wall_s"])
    opening = [case["name"], ran_for, f"{advice}{'' if fits else ' MISS'}"]
    if not _checks(result):
        yield [*opening, *[UNKNOWN] * (len(WORK_COLUMNS) - len(opening))]
    for check in _checks(result):
        region, program = check["region"], check["program_speedup"]
        line = "" if region["kind"] == "function" else f":{region['first_line']}"
        yield [
            *opening,
            check["library"],
            region["function"] + line,
            _outcome(check),
            *map(ratio, (check["speedup"], program["predicted"], program["measured"])),
            ("yes" if _is_within(check) else "NO") if check in _kept(result) else UNKNOWN,
            _patch(result, check),
        ]
        opening = [""] * len(opening)


def _pair_rows(case: Case, result: Result) -> Iterator[Sequence[str]]:
    (check,) = _checks(result)
    yield case["name"], str(case["correct"]), str(check["correct"])


def _trap_rows(case: Case, result: Result) -> Iterator[Sequence[str]]:
    for check in _checks(result):
        yield case["name"], check["library"], _outcome(check), _patch(result, check)


WORK_COLUMNS = (
    "Program", "Ran for", "Advice", "Port", "Region", "Verdict", "Call", "Predicted", "Measured",
    "Within 25%", "Patch",
)  # fmt: skip
MINUTE_COLUMNS = ("Program", "Scale", "Patch", "Original", "Patched", "Whole program", "Output")
TABLES = {
    "work": (WORK_COLUMNS, _work_rows),
    "pairs": (("Pair", "Expected", "Found"), _pair_rows),
    "traps": (("Trap", "Port", "Verdict", "Patch"), _trap_rows),
}

if __name__ == "__main__":
    main()
