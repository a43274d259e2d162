"""Did the patched program give what the original gives?

A second run of the original, with its clocks running fast, shows what varies anyway. Probes, which
are runs of it that round otherwise, show how far rounding alone moves each number.
"""

import filecmp
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from ports.port import OTHER_SAMPLE
from workbench.errors import WorkbenchError
from workbench.guest.compare.formats.side_files import MAIN, FileSet, file_sets
from workbench.guest.compare.lines import TextComparer
from workbench.guest.messages.outputs import OutputComparison, OutputTolerance, compare_file
from workbench.guest.messages.sandbox import Effects
from workbench.progress import Progress
from workbench.scratch import scratch_folder
from workbench.worker import Worker, WorkerFailed

STREAMS = ("stdout", "stderr")
READING_TIMEOUT_S = 3600.0


@dataclass(frozen=True)
class Outcome:
    """All that one run of the program left behind."""

    status: int
    elapsed_s: float
    files: dict[str, Path]  # "stdout", "stderr", and each written file by its name
    deleted: tuple[str, ...]
    effects: Effects = field(default_factory=Effects)
    queued_share: float = 0.0  # of its time, for which it waited for a core


@dataclass
class Agreement:
    difference: str | None = None  # the first one
    inconclusive: bool = False  # the original varies too much to blame the patch for it
    compared: int = 0  # outputs that had content
    rounded: list[str] = field(default_factory=list)  # outputs that differ by rounding alone
    sensitive: list[str] = field(default_factory=list)  # ... by as much as it moves the original
    other_sample: bool = False  # so no number was compared
    too_sensitive: bool = False  # the difference is such a one, but too large to accept
    varying: list[str] = field(default_factory=list)  # outputs in which something was not compared
    uncompared: dict[str, str] = field(default_factory=dict)  # files, each with the reason


class FileReader:
    """Compares files in the program's interpreter, which has the libraries that wrote them.

    Archives are unpacked under `folder`. The worker starts when it is needed, and ends on exit.
    """

    def __init__(self, python: str, folder: Path, progress: Progress) -> None:
        self._python, self._folder, self._progress = python, folder, progress
        self._stack = ExitStack()
        self._worker: Worker | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()
        self._worker = None

    def compare(
        self, name: str, runs: Sequence[FileSet], tolerance: OutputTolerance
    ) -> OutputComparison:
        try:
            return self._ask(name, runs, tolerance, None)
        except WorkerFailed as crash:  # a damaged file can do that to a library
            self.__exit__()
            why_raw = f"it cannot be read ({crash})"
        try:
            return self._ask(name, runs, tolerance, why_raw)
        except WorkerFailed as failure:
            raise WorkbenchError(
                f"{name} differs, and comparing it failed: {failure}."
            ) from failure

    def _ask(
        self, name: str, runs: Sequence[FileSet], tolerance: OutputTolerance, why_raw: str | None
    ) -> OutputComparison:
        if self._worker is None:
            self._scratch = self._stack.enter_context(scratch_folder(self._folder))
            worker = Worker(self._python, self._scratch, self._progress)
            self._worker = self._stack.enter_context(worker)
        request = compare_file(name, list(runs), tolerance, str(self._scratch), why_raw)
        return self._worker.ask(request, READING_TIMEOUT_S)


def compare_outcomes(
    original: Outcome,
    patched: Outcome,
    again: Outcome | None,
    tolerance: OutputTolerance,
    reader: FileReader,
    probes: Sequence[Outcome] = (),
) -> Agreement:
    """`again` is a second run of the original."""
    runs = (original, patched, again or original)
    files, probed = list(map(_file_sets, runs)), list(map(_file_sets, probes))
    agreement = Agreement(_difference_in_effects(*runs) or _difference_in_names(*files))
    agreement.other_sample = tolerance.other_sample
    # Files whose names vary, as with a date in them, are paired in order.
    steady = [name for name in files[0] if name in files[2]]
    names = [[*steady, *sorted(run.keys() - steady)] for run in files]
    with reader:
        for same_file in zip(*names, strict=False):
            if agreement.difference:
                break
            sets = [run[name] for run, name in zip(files, same_file, strict=True)]
            sets += [run[same_file[0]] for run in probed if same_file[0] in run]
            found = _compare_output(same_file[0], sets, tolerance, reader)
            _add(agreement, same_file[0], found, Path(sets[0][MAIN]).stat().st_size > 0)
    return agreement


def _file_sets(run: Outcome) -> dict[str, FileSet]:
    return file_sets({name: path.absolute() for name, path in run.files.items()})


def _compare_output(
    name: str, runs: list[FileSet], tolerance: OutputTolerance, reader: FileReader
) -> OutputComparison:
    found, (original, patched, *_) = OutputComparison(), runs
    if original.keys() == patched.keys() and all(
        filecmp.cmp(original[key], patched[key], shallow=False) for key in original
    ):
        return found
    if name not in STREAMS and tolerance.other_sample:
        return OutputComparison(uncompared=f"it comes from {OTHER_SAMPLE}")
    if name not in STREAMS:
        return reader.compare(name, runs, tolerance)
    paths = [run[MAIN] for run in runs]
    found.difference = TextComparer(tolerance, found).file_difference(name, paths)
    return found


def _add(agreement: Agreement, name: str, found: OutputComparison, has_content: bool) -> None:
    agreement.difference, agreement.inconclusive = found.difference, found.inconclusive
    agreement.compared += has_content and not found.uncompared
    agreement.rounded += [name] * found.rounded
    agreement.sensitive += [name] * found.sensitive
    agreement.too_sensitive = found.too_sensitive
    agreement.varying += [name] * found.varying
    if found.uncompared:
        agreement.uncompared[name] = found.uncompared


def _difference_in_effects(original: Outcome, patched: Outcome, again: Outcome) -> str | None:
    if patched.status != original.status:
        return f"the exit status is {patched.status}, not {original.status}"
    if odd := set(patched.effects.denied) - {*original.effects.denied, *again.effects.denied}:
        return f"it {min(odd)}, and the original does not"
    if patched.deleted != original.deleted == again.deleted:
        return f"it deletes {list(patched.deleted)}, not {list(original.deleted)}"
    return None


def _difference_in_names(*runs: dict[str, FileSet]) -> str | None:
    original, patched, again = (run.keys() for run in runs)
    if missing := (original & again) - patched:
        return f"it does not write {min(missing)}"
    if not len(patched) == len(original) == len(again):
        return f"not every run writes {min(patched ^ original or again ^ original)}"
    return None
