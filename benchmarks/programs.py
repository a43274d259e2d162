"""python -m benchmarks.programs {work,pairs,traps} --out FOLDER [NAME ...]

Takes the programs in tests/cases through the commands that a user would type, and sets what
happened beside what their index expects. Results stay in FOLDER, and a second call resumes.
"""

import argparse
import json
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from workbench.report.blocks import Table
from workbench.report.markdown import markdown
from workbench.report.units import UNKNOWN, ratio, seconds

CASES = Path(__file__).parent.parent / "tests" / "cases"
RESULT_FILE = "result.json"
SCALE_MARGIN = 1.3  # a program's start-up does not grow with its scale

Case = dict[str, Any]


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("kind", choices=TABLES)
    parser.add_argument("names", nargs="*", help="default: all")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seconds", type=float, help="work: scale each to run this long")
    parser.add_argument("--profile-only", action="store_true")
    parser.add_argument("--with", dest="libraries", action="append", default=[])
    parser.add_argument("--budget", default="120")
    parser.add_argument("--jobs", type=int, default=1)
    args = parser.parse_intermixed_args()

    index = json.loads((CASES / args.kind / "index.json").read_text())
    cases = [case for case in index if case["name"] in args.names or not args.names]
    with ThreadPoolExecutor(args.jobs) as pool:
        results = list(pool.map(lambda case: _result(args, case), cases))
    columns, rows_of = TABLES[args.kind]
    rows = [row for both in zip(cases, results, strict=True) for row in rows_of(*both)]
    print(markdown([Table(columns, rows)]))


def _result(args: argparse.Namespace, case: Case) -> dict[str, Any]:
    folder = (args.out / args.kind / case["name"]).resolve()
    if not (folder / RESULT_FILE).exists():
        shutil.rmtree(folder, ignore_errors=True)
        source = CASES / args.kind / (case["name"] if args.kind == "pairs" else "")
        shutil.copytree(source, folder / "project")
        (folder / RESULT_FILE).write_text(json.dumps(_run_case(args, case, folder)))
        shutil.rmtree(folder / "run" / "captures", ignore_errors=True)
        print(f"finished {case['name']}", file=sys.stderr)
    return json.loads((folder / RESULT_FILE).read_text())


def _run_case(args: argparse.Namespace, case: Case, folder: Path) -> dict[str, Any]:
    project, run = folder / "project", str(folder / "run")

    def gpubench(*arguments: str) -> int:
        with open(folder / "log.txt", "a") as log:
            command = [sys.executable, "-m", "gpubench", *arguments]
            return subprocess.run(command, cwd=project, stdout=log, stderr=log).returncode

    def report() -> dict[str, Any]:
        gpubench("report", run, "--format", "json", "-o", str(folder / "report.json"))
        return json.loads((folder / "report.json").read_text())

    program = _program(args, case, project)
    if args.profile_only:
        gpubench("profile", "--out", run, *program)
        return report()
    options = [word for library in args.libraries for word in ("--with", library)]
    gpubench("run", "--out", run, "--budget", args.budget, *options, *program)
    if args.kind == "pairs" or not any(c["verdict"] == "keep" for c in _checks(report())):
        return report()
    verify_status = gpubench("apply", run, "--verify")
    return report() | {"same_result": verify_status == 0}


def _program(args: argparse.Namespace, case: Case, project: Path) -> list[str]:
    if args.kind == "pairs":
        return ["--hotspot", "work", "--port", "port.py:work", "app.py"]
    if args.kind == "traps":
        return ["--hotspot", "work", f"{case['name']}.py"]
    if not args.seconds:
        return case["command"]
    start = time.perf_counter()
    subprocess.run([sys.executable, *case["command"]], cwd=project, capture_output=True, check=True)
    scale = SCALE_MARGIN * args.seconds / (time.perf_counter() - start)
    return [*case["command"], "--scale", f"{scale:.1f}"]


def _checks(report: dict[str, Any]) -> list[dict[str, Any]]:
    return [check for hotspot in report["hotspots"] for check in hotspot["checks"]]


def _outcome(check: dict[str, Any]) -> str:
    return "declined" if check["declined"] else check["verdict"]


def _patch(report: dict[str, Any]) -> str:
    return {True: "same result", False: "REFUSED", None: "none"}[report.get("same_result")]


def _work_rows(case: Case, report: dict[str, Any]) -> Iterator[Sequence[str]]:
    advice = {
        hotspot["function"]: hotspot["recommendations"][0]["library"]
        for hotspot in reversed(report["hotspots"][:3])
        if hotspot["file"] == case["hot_file"]
    }.get(case["hot_function"])
    fits = advice in (case["first_choice"], *case["also_fine"])
    opening = [
        case["name"],
        seconds(report["target"]["wall_s"]),
        f"{advice}{'' if fits else ' MISS'}",
    ]
    checks = _checks(report)
    if not checks:
        yield [*opening, *[UNKNOWN] * 7]
    for check in checks:
        region, program = check["region"], check["program_speedup"]
        yield [
            *opening,
            check["library"],
            region["function"]
            + ("" if region["kind"] == "function" else f":{region['first_line']}"),
            _outcome(check),
            *map(ratio, (check["speedup"], program["predicted"], program["measured"])),
            _patch(report) if check is checks[0] else "",
        ]
        opening = [""] * len(opening)


def _pair_rows(case: Case, report: dict[str, Any]) -> Iterator[Sequence[str]]:
    (check,) = _checks(report)
    yield case["name"], str(case["correct"]), str(check["correct"])


def _trap_rows(case: Case, report: dict[str, Any]) -> Iterator[Sequence[str]]:
    outcomes = ", ".join(f"{check['library']} {_outcome(check)}" for check in _checks(report))
    yield case["name"], outcomes, _patch(report)


WORK_COLUMNS = (
    "Program", "Ran for", "Advice", "Port", "Region", "Verdict", "Call", "Predicted", "Measured",
    "Patch",
)  # fmt: skip
TABLES = {
    "work": (WORK_COLUMNS, _work_rows),
    "pairs": (("Pair", "Expected", "Found"), _pair_rows),
    "traps": (("Trap", "Ports", "Patch"), _trap_rows),
}

if __name__ == "__main__":
    main()
