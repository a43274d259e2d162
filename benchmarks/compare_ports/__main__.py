"""Show how generated ports differ between two commits, or a commit and the working tree.

    python -m benchmarks.compare_ports main --cache /tmp/ports --npbench ~/npbench
    python -m benchmarks.compare_ports v1 v2 --cache /tmp/ports -k 'npbench/*' --target warp

A port's text and notes are compared, and a refusal's line and reason. The support code in
`ports/runtime` is not pasted in: `git diff` shows its changes. Exits with 1 if anything differs.

Each case is captured once, and each version of `ports/` generates each port once. Delete the
cache's `cases` folder to capture again, as after a change to the cases or to the facts.
"""

import argparse
import difflib
import fcntl
import hashlib
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.compare_ports.cases import ROOT, captured_cases

DEFAULT_TARGETS = ("cuda", "cpu", "cupy")
WORKING_TREE = "working tree"

Outcomes = dict[tuple[str, str], str]  # by case and target; the first word is the outcome's kind


def git(*arguments: str, env: dict[str, str] | None = None) -> str:
    return subprocess.check_output(["git", *arguments], cwd=ROOT, env=env, text=True).strip()


def tree_hash(revision: str) -> str:
    """Git's name for the contents of `ports/`."""
    if revision != WORKING_TREE:
        return git("rev-parse", f"{revision}:ports")
    with tempfile.TemporaryDirectory() as folder:
        own_index = os.environ | {"GIT_INDEX_FILE": f"{folder}/index"}
        git("add", "ports", env=own_index)
        return git("write-tree", "--prefix=ports/", env=own_index)


def outcomes_at(revision: str, cases: dict[str, Path], targets: list[str], cache: Path) -> Outcomes:
    tree = tree_hash(revision)
    folder = cache / "ports" / tree
    folder.mkdir(parents=True, exist_ok=True)
    files = {
        (name, target): folder / f"{hashlib.sha1(case.read_bytes()).hexdigest()}.{target}"
        for name, case in cases.items()
        for target in targets
    }
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # a second comparison waits, and finds the work done
        jobs = [
            (str(cases[name]), target, str(file))
            for (name, target), file in files.items()
            if not file.exists()
        ]
        if jobs:
            print(f"{revision}: generating {len(jobs)} ports", file=sys.stderr)
            generate(tree, jobs)
    return {key: file.read_text() for key, file in files.items()}


def generate(tree: str, jobs: list[tuple[str, str, str]]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        git("archive", "--prefix=ports/", "-o", f"{folder}/ports.tar", tree)
        subprocess.run(["tar", "xf", "ports.tar"], cwd=folder, check=True)
        subprocess.run(
            [sys.executable, "-P", str(Path(__file__).with_name("generate.py"))],
            input=json.dumps(jobs),
            text=True,
            env=os.environ | {"PYTHONPATH": folder, "OMP_NUM_THREADS": "1"},
            check=True,
        )


def kind(outcome: str) -> str:
    return outcome.split(maxsplit=1)[0]


def print_counts(revision: str, outcomes: Outcomes) -> None:
    counts: dict[tuple[str, str], Counter[str]] = {}
    for (name, target), outcome in outcomes.items():
        counts.setdefault((name.partition("/")[0], target), Counter())[kind(outcome)] += 1
    print(f"{revision}:")
    for (group, target), kinds in counts.items():
        print(f"  {group:9} {target:11}", ", ".join(f"{n} {k}" for k, n in kinds.most_common()))


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("old", help="a commit")
    parser.add_argument("new", nargs="?", default=WORKING_TREE, help="default: the working tree")
    parser.add_argument("--cache", type=Path, required=True, help="a folder for facts and ports")
    parser.add_argument("--npbench", type=Path, help="a checkout of NPBench, to add its kernels")
    parser.add_argument("--preset", default="S", help="NPBench's size of inputs (default: S)")
    parser.add_argument(
        "-k", action="append", metavar="PATTERN", help="only cases whose name holds it (repeatable)"
    )
    parser.add_argument(
        "--target", action="append", help=f"repeatable (default: {', '.join(DEFAULT_TARGETS)})"
    )
    parser.add_argument("--names", action="store_true", help="list what differs, without diffs")
    parser.add_argument("--counts", action="store_true", help="count ports and refusals too")
    args = parser.parse_args()

    cache, targets = args.cache.resolve(), args.target or [*DEFAULT_TARGETS]
    cases = captured_cases(cache / "cases", args.k or ["*"], args.npbench, args.preset)
    if not cases:
        parser.error("no case matches -k; names look like work/mandelbrot_area or npbench/gemm")
    old, new = (outcomes_at(side, cases, targets, cache) for side in (args.old, args.new))
    changed = [key for key in old if old[key] != new[key]]
    for key in changed:
        print(f"=== {' '.join(key)}: {kind(old[key])} -> {kind(new[key])}")
        if not args.names:
            diff = difflib.unified_diff(old[key].splitlines(), new[key].splitlines(), n=2)
            print(*(line.rstrip("\n") for line in list(diff)[2:]), sep="\n")
    if args.counts:
        print_counts(args.old, old)
        print_counts(args.new, new)
    print(f"{len(changed)} of {len(old)} differ")
    return 1 if changed else 0


if __name__ == "__main__":
    sys.exit(main())
