"""Whether a port gave the original's answer, and the evidence."""

from dataclasses import dataclass


@dataclass(frozen=True)
class HistogramBin:
    label: str
    count: int


@dataclass(frozen=True)
class Mismatch:
    case: str  # which input, such as "call 2" or "call 1, perturbed"
    where: str  # such as "result['z'].high" or "stdout"
    what: str
    expected: str | None = None
    actual: str | None = None
    count: int | None = None  # elements that differ
    total: int | None = None
    max_abs_error: float | None = None
    max_rel_error: float | None = None
    histogram: tuple[HistogramBin, ...] = ()


@dataclass(frozen=True)
class Comparison:
    correct: bool | None  # None: nothing can be told
    summary: str  # one sentence: what agreed, what differed, or why nothing can be told
    cases: int = 0
    values: int = 0  # elements compared
    bit_exact: bool | None = None
    tolerance: str | None = None  # how it was derived, and how large it got
    rules: tuple[str, ...] = ()  # named equivalences that were needed, each explained
    planted_error_caught: bool | None = None
    mismatches: tuple[Mismatch, ...] = ()
    fallbacks: tuple[str, ...] = ()  # calls that the port handed to the original, and why
    guards_held: tuple[str, ...] = ()  # inputs that it was not made for, and rightly handed back
    skipped: tuple[str, ...] = ()  # varied inputs that told nothing, and why
    crashed: bool = False
    detail: str | None = None  # the traceback or log of a crash

    @property
    def is_other_sample(self) -> bool:
        """It passed for having the original's distribution, not its random numbers."""
        return bool(self.correct) and any(rule.startswith("distribution") for rule in self.rules)
