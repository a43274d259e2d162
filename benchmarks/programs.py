"""python -m benchmarks.programs {work,pairs,traps} --out FOLDER [NAME ...]

Takes the programs in tests/cases through `gpubench run`, verifies every kept port on the whole
program, and sets what happened beside what their index expects.

Results stay in FOLDER, and a second call resumes. Each of `--jobs` gets its own part of the cores.
"""

import argparse
import json
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from benchmarks.whole_programs import pinned_pool, verify_kept_ports
from workbench.record.store import Run
from workbench.report.blocks import Table
from workbench.report.markdown import markdown
from workbench.units import UNKNOWN, ratio, seconds

CASES = Path(__file__).parent.parent / "tests" / "cases"
RESULT_FILE = "result.json"
ALLOWED_ERROR = 0.25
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
    parser.add_argument("kind", choices=TABLES)
    parser.add_argument("names", nargs="*", help="default: all; `scaled`: those that take --scale")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--profile-only", action="store_true")
    parser.add_argument("--as-given", action="store_true", help="no --scale")
    parser.add_argument("--with", dest="libraries", action="append", default=[])
    parser.add_argument("--budget", default="120")
    parser.add_argument("--jobs", type=int, default=1)
    args = parser.parse_intermixed_args()

    kind = args.kind
    index = {case["name"]: case for case in json.loads((CASES / kind / "index.json").read_text())}
    names = args.names or list(index)
    cases = [index[each] for name in names for each in (SCALES if name == "scaled" else [name])]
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


def _scaled(case: Case) -> list[str]:
    return [*case["command"], "--scale", str(SCALES[case["name"]][0])]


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

TABLES = {
    "work": (WORK_COLUMNS, _work_rows),
    "pairs": (("Pair", "Expected", "Found"), _pair_rows),
    "traps": (("Trap", "Port", "Verdict", "Patch"), _trap_rows),
}

if __name__ == "__main__":
    main()
