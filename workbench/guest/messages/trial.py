"""How one run of the whole program is set up, to verify a patch."""

from __future__ import annotations

from dataclasses import dataclass

from .stretches import Cut
from .variables import Variable
from .wire import decode, encode


@dataclass(frozen=True)
class RoundedRegion:
    """Every operation in it is rounded in one direction."""

    path: str  # with its links resolved
    kind: str
    first_line: int
    last_line: int
    direction: str


@dataclass(frozen=True)
class BoundedLoop:
    """The first time that the code runs, a variable that its loop counts up to is lowered."""

    path: str  # with its links resolved
    holder: str  # the name of the function, or "<module>"
    kind: str  # of the region
    cut: Cut
    sign: str  # a file that is made once that is done


@dataclass(frozen=True)
class TrialSettings:
    project: str
    seeded: bool  # a program that takes no seed then gives the same numbers in each run
    staged: dict[str, str] | None = None  # the patch's files, by their places in the project
    fast_clocks: bool = False
    bounded: BoundedLoop | None = None
    rounded: tuple[RoundedRegion, ...] = ()


TRIAL = Variable("GPUBENCH_TRIAL", lambda text: decode(TrialSettings, text), encode)
