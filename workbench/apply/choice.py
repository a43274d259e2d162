"""Which of a run's ports go into the patch."""

import builtins
import itertools
import keyword
import shlex
from collections.abc import Sequence, Set
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from ports.bundle import with_saved_support
from ports.facts import MODULE_LEVEL, Region
from ports.port import OTHER_SAMPLE, TASK_STREAMS_RULE, TENSOR_CORES_RULE, Port
from ports.registry import OTHER_VENDORS
from ports.source.project import name_in_package
from workbench.errors import WorkbenchError
from workbench.findings import best_first
from workbench.record.check import Check
from workbench.record.store import Run, slug

# A port's name is a variable of the package, and a word in GPUBENCH_PORTS.
_RESERVED = frozenset([*dir(builtins), "on", "off", "true", "false", "yes", "no"])


class NothingToApply(WorkbenchError):
    """No port was kept. That is a result, not a fault."""


@dataclass(frozen=True)
class Selection:
    libraries: Sequence[str] = ()  # only these; a correct port of theirs need not have gained
    unverified: bool = False  # also ports that could not be compared call by call
    bit_exact: bool = False  # only those


@dataclass(frozen=True)
class Chosen:
    name: str  # in the patch's package
    check: Check
    port: Port

    @property
    def region(self) -> Region:
        return self.check.region

    @property
    def title(self) -> str:
        label = f" ({OTHER_SAMPLE})" * self.is_other_sample
        return f"{self.check.library} port of {self.region.function}{label}"

    @property
    def is_other_sample(self) -> bool:
        return TASK_STREAMS_RULE in self.port.rules

    @property
    def assigned(self) -> tuple[str, ...]:
        """By the patch's lines. At module level, an outlined port assigns the globals itself."""
        is_direct = self.port.parts and self.region.function == MODULE_LEVEL
        return () if is_direct else self.region.outputs

    @property
    def is_installed(self) -> bool:
        """Its region is in an installed package, so the program attaches its switch."""
        return self.port.mode != "accelerator" and name_in_package(self.region.file) is not None

    @property
    def is_bit_exact(self) -> bool:
        return bool(self.check.comparison and self.check.comparison.bit_exact)

    @property
    def draws_differently(self) -> bool:
        """It was accepted for having the original's distribution, not its random numbers."""
        rules = self.check.comparison.rules if self.check.comparison else ()
        return any("distribution" in rule for rule in rules)

    @property
    def ships_itself(self) -> bool:
        """It sends its own file to a cluster's workers, so that must hold its support code."""
        return self.port.library == "dask"

    @property
    def needs_gpu(self) -> bool:
        measurement = self.check.measurement
        if self.port.device is None:
            return measurement is not None and measurement.ran_on in ("gpu", "mixed")
        return self.port.device == "gpu"

    @property
    def needs_cuda(self) -> bool:
        return self.needs_gpu and self.port.library not in OTHER_VENDORS


def choose(run: Run, selection: Selection) -> list[Chosen]:
    """The best port for each hotspot, and of overlapping regions only the better one."""
    verdicts = {"keep"} | ({"revise"} if selection.libraries else set())
    verdicts |= {"unverified"} if selection.unverified else set()
    chosen: list[Chosen] = []
    for check in best_first(run.checks()):
        is_wanted = not selection.libraries or check.library in selection.libraries
        is_fit = is_wanted and check.judgement.verdict in verdicts and not _errs_unseen(check)
        is_fit &= not selection.bit_exact or bool(check.comparison and check.comparison.bit_exact)
        if check.port and is_fit and not any(_conflict(check, c.check) for c in chosen):
            port = as_checked(run, check.port, check.source)
            chosen.append(named(check, port, {c.name for c in chosen}))
    if not chosen:
        raise NothingToApply(
            "No port in this run was kept, so there is no patch. "
            f"`gpubench report {shlex.quote(run.shown_folder)}` says why, and what to try."
        )
    return sorted(chosen, key=lambda item: (item.region.file, item.region.first_line))


def as_checked(run: Run, port: Port, source: str | None) -> Port:
    if not (source and run.path(source).is_file()):
        return port
    saved = run.path(source).read_text(encoding="utf-8", errors="replace")
    return replace(port, body=with_saved_support(port.body, saved))


def _errs_unseen(check: Check) -> bool:
    """A port that changes the answer is only taken once a comparison has shown how."""
    rules = check.port.rules if check.port else ()
    changes = TENSOR_CORES_RULE in rules or TASK_STREAMS_RULE in rules
    return changes and not (check.comparison and check.comparison.correct)


def _conflict(one: Check, other: Check) -> bool:
    if one.hotspot == other.hotspot:
        return True
    if one.port and other.port and "accelerator" in (one.port.mode, other.port.mode):
        return one.port.mode == other.port.mode and one.library == other.library
    a, b = one.region, other.region
    return a.file == b.file and a.first_line <= b.last_line and b.first_line <= a.last_line


def named(check: Check, port: Port, taken: Set[str] = frozenset()) -> Chosen:
    """The port with a name for it in the patch's package."""
    region = check.region
    if port.mode == "accelerator":
        stem = slug(check.library)
    elif region.kind == "span":
        file = PurePosixPath(region.file).name.partition(".")[0]
        holder = file if region.function == MODULE_LEVEL else region.function
        stem = slug(f"{holder.replace('<locals>.', '')} loop")
    else:
        stem = slug(region.function.replace("<locals>.", ""))
    is_free = stem.isidentifier() and not keyword.iskeyword(stem) and stem not in _RESERVED
    return Chosen(free_name(stem if is_free else f"port_{stem}", taken), check, port)


def free_name(name: str, taken: Set[str]) -> str:
    names = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(2)))
    return next(each for each in names if each not in taken)
