"""Replaying the two sides of a check, and judging what they did."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, get_args

from .ports import PortFile
from .stretches import Cut
from .wire import remote

ARRAYS_SUFFIX = ".arrays"  # of the folder that holds a replay's arrays, beside its outcome
OTHER_SHARING = "the memory that it shares differs"

EdgeCase = Literal["ties", "edges", "repeats", "nan", "infinity", "limits"]
Perturbation = Literal["bold", "gentle", "slight"]
Variation = Literal[Perturbation, "plain", "dtype", "aliased", "index", "size", EdgeCase]
# What the original's code shows of itself.
Trait = Literal[
    "compares", "tests for NaN", "leaves ties open", "sorts", "rounds to even", "accumulates"
]
VARIATION_NAMES: dict[Variation, str] = {
    "bold": "perturbed",
    "gentle": "gently perturbed",
    "slight": "slightly perturbed",
    "plain": "with other numbers",
    "dtype": "with another dtype",
    "aliased": "with one array passed twice",
    "index": "with an index out of range",
    "size": "at another size",
    "ties": "with ties",
    "edges": "with values on edges",
    "repeats": "with repeated integers",
    "nan": "perturbed with NaNs",
    "infinity": "with infinities",
    "limits": "with large integers",
}


@dataclass(frozen=True)
class Case:
    number: int  # of the captured call, from 0
    path: Path
    rules: tuple[str, ...] = ()  # those that change how values are taken down
    variation: Variation | None = None
    generated: bool = False  # the port is given every outer name, so those can vary too
    written: tuple[str, ...] = ()  # what the original changes on the captured call
    gentle: bool = False  # of an edge case: it stays inside the captured range
    resized: bool = False  # of an edge case: made from the call at another size, to save time

    @property
    def name(self) -> str:
        varied = f", {VARIATION_NAMES[self.variation]}" if self.variation else ""
        return f"call {self.number + 1}{varied}{' (gently)' * self.gentle}"

    @property
    def is_edge_case(self) -> bool:
        return self.variation in get_args(EdgeCase)

    @property
    def is_perturbed(self) -> bool:
        return self.variation in get_args(Perturbation)

    @property
    def captured(self) -> Case:
        return Case(self.number, self.path, self.rules)


@dataclass(frozen=True)
class NonFinite:
    """NaNs and infinities."""

    share: float = 0.0  # of the results' floats
    most: int = 0  # in any one result
    given: int = 0  # in the inputs, counted only if the results have any


@dataclass(frozen=True)
class Replayed:
    out: str = ""  # the file that holds the outcome
    applies: bool = True  # False: the call has nothing to vary in that way
    failure: str | None = None  # it died, hung, or could not be replayed
    detail: str | None = None
    elapsed_s: float = 0.0
    raised: str | None = None
    drew: dict[str, str] = field(default_factory=dict)  # global generators' states, if advanced
    non_finite: NonFinite = NonFinite()
    # Of the original:
    written: tuple[str, ...] = ()
    raised_on_purpose: bool = False
    undefined: str | None = None  # an operation that it did on an edge case has no right answer
    traits: tuple[Trait, ...] = ()
    narrow: bool = False  # some input is float32 or narrower
    worth_observing: bool = False
    makes_generators: bool = False
    spoils_worker: bool = False
    # Of a port:
    fell_back: str | None = None
    fault: str | None = None  # what it did wrong, whatever its values

    @property
    def ran(self) -> bool:
        return self.applies and self.failure is None


@dataclass(frozen=True)
class Replay:
    case: Case
    out: str  # the file to save the outcome in
    project: str
    scratch: str


@dataclass(frozen=True)
class Discrepancy:
    """A mismatch, before it is known on which case."""

    where: str
    what: str
    expected: str | None = None
    actual: str | None = None
    count: int | None = None
    total: int | None = None
    max_abs_error: float | None = None
    max_rel_error: float | None = None
    histogram: tuple[tuple[str, int], ...] = ()


@dataclass(frozen=True)
class Question:
    """Whether two saved outcomes agree."""

    expected: str
    actual: str
    probes: dict[str, str]  # more outcomes of the original, by name
    rules: tuple[str, ...]
    given: tuple[float, float] | None  # the user's rtol and atol
    random_paths: tuple[str, ...]  # of these, only the types count
    either_direction: bool  # one directed rounding that tips a result is enough


@dataclass(frozen=True)
class Finding:
    status: Literal["agrees", "differs", "unclear"]
    final: bool = True  # more runs of the original would not change it
    reason: str | None = None  # why it is unclear
    mismatches: tuple[Discrepancy, ...] = ()
    rules: tuple[str, ...] = ()
    values: int = 0
    bit_exact: bool = False
    widest_tolerance: float = 0.0  # as a part of the data's scale
    past_limit: bool = True  # by more than any derived tolerance could allow
    is_blown_up: bool = False  # wherever it differs, the original too is past that limit
    question: Question | None = None  # that it answers


@dataclass(frozen=True)
class Proof:
    idle_port_fails: bool
    planted_error_caught: bool


@dataclass(frozen=True)
class Distributions:
    random_paths: tuple[str, ...]
    same_stream: bool  # the port follows the original's draws, so it is held to its values
    mismatches: tuple[Discrepancy, ...]
    planted_error_caught: bool
    rule: str


@remote("compare.original")
def run_original(request: Replay) -> Replayed: ...


@remote("compare.original")
def probe(request: Replay, name: str) -> Replayed:
    """Run the original in a slightly different way."""


@remote("compare.port")
def run_port(request: Replay, port: PortFile) -> Replayed: ...


@remote("compare.sampling")
def sample(request: Replay, seeds: list[int], port: PortFile | None = None) -> Replayed: ...


@remote("compare.judge")
def judge(question: Question) -> Finding: ...


@remote("compare.proof")
def prove(question: Question) -> Proof:
    """For a case on which the port agreed."""


@remote("compare.rounds")
def shows_work(outcomes: list[str], cuts: list[Cut]) -> bool:
    """The original's outcomes on a loop's first rounds, on a few more, and on the stretch."""


@remote("compare.distribution")
def compare_samples(expected: list[str], actual: list[str]) -> Distributions:
    """Run i of each side had the same seeds."""
