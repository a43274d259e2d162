"""python -m benchmarks.public {measure,draft,originals,show} PROGRAMS --out FOLDER [NAME ...]

PROGRAMS has a folder for each name in the list, with that repository's files at the listed commit.
Read them before you run them. Results stay in FOLDER, and a second call resumes.

measure    `gpubench run` and `apply --write`, then the original and the patched program by the
           wall clock, one at a time, with their output compared
draft      only profile, capture and write ports; a second call writes them anew
originals  only time the originals, to set their sizes
show       print what FOLDER holds so far
"""

import argparse
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from benchmarks.public import tables
from benchmarks.public.catalogue import LISTS, read_list
from benchmarks.public.trial import Trial
from benchmarks.whole_programs import pinned_pool
from workbench.errors import WorkbenchError


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("task", choices=["measure", "draft", "originals", "show"])
    parser.add_argument("programs", type=Path)
    parser.add_argument("names", nargs="*", help="default: all")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--list", choices=LISTS, default="studied")
    parser.add_argument("--size", choices=["small", "full"], default="full")
    parser.add_argument("--with", dest="library", default="cpu", help="for `draft`")
    parser.add_argument("--jobs", type=int, default=1, help="for the steps that are not timed")
    parser.add_argument(
        "--timed-jobs", type=int, default=1, help="time originals side by side, and say so"
    )
    parser.add_argument("--limit", type=float, default=900, help="seconds, for each step")
    args = parser.parse_intermixed_args()

    listed = read_list(args.list)
    if unknown := {*args.names} - listed.keys():
        parser.error(f"not in the list: {', '.join(sorted(unknown))}")
    trials = [
        Trial(name, listed[name], args.programs, args.out, args.size, args.limit)
        for name in args.names or listed
    ]
    shared = args.timed_jobs > 1
    if args.task == "draft":
        _each(trials, args.jobs, "drafted", lambda trial: trial.draft(args.library))
        print(tables.drafts(trials), tables.causes(trials), sep="\n")
        return
    if args.task == "originals":
        _each(trials, args.timed_jobs, "timed", lambda trial: trial.time("original", shared))
        print(tables.originals(trials))
        return
    if args.task == "measure":
        _each(trials, args.jobs, "ported", Trial.port)
        patched = [trial for trial in trials if trial.is_patched]
        _each(patched, args.timed_jobs, "timed", lambda trial: trial.time("original", shared))
        _each(patched, 1, "timed patched", lambda trial: trial.time("patched", False))
    print(tables.speeds(trials), tables.causes(trials), sep="\n")


def _each(trials: Sequence[Trial], jobs: int, done: str, step: Callable[[Trial], None]) -> None:
    def attempt(trial: Trial) -> None:
        try:
            step(trial)
        except WorkbenchError as error:
            print(f"{trial.name}: {error}", file=sys.stderr)
        else:
            print(f"{trial.name}: {done}", file=sys.stderr)

    with pinned_pool(jobs) as pool:
        list(pool.map(attempt, trials))


if __name__ == "__main__":
    main()
