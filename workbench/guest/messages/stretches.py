"""Making a long call short, through the inputs that set its length."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .wire import remote

CUTS_FILE = "cuts.json"  # in a stretch's folder, whose other entries lead to the captured call's
DATA = "the data"  # the name of a cut that no loop of the user's counts up to


@dataclass(frozen=True)
class Cut:
    """`name` goes from `old` to `new`."""

    name: str  # of the variable, attribute or key
    old: float
    new: float
    alone: bool  # or else every count and length that matches it follows
    pinned: tuple[str, ...] = ()  # other names in the loop's header, which may not be varied
    start: float = 0  # where the loop begins
    file: str = ""  # for a literal, whose text is as long as `name`
    place: tuple[int, int] = (0, 0)  # its line, and its column in bytes
    by_value: bool = False  # equal numbers follow, and so do axes that end there


@dataclass(frozen=True)
class Stretch:
    path: str  # loads like a captured call
    cuts: tuple[Cut, ...]
    seconds: float


@dataclass(frozen=True)
class Shortened:
    short: Stretch | None = None  # to compare on; None if the call is short, or nothing cuts it
    long: Stretch | None = None  # to time; None if the whole call will do
    whole_s: float | None = None  # if it was seen to end
    raised: str | None = None  # by the whole call
    fewer: tuple[Stretch, ...] = ()  # ever shorter than `short`, for a loop that is chaotic
    is_guessed: bool = False  # cutting the user's loops was not enough
    all_data: Stretch | None = None  # `short` but for its cut of the data; its time is a guess
    beginnings: tuple[Stretch, ...] = ()  # a loop's first rounds, to tell what later ones add
    longer: tuple[Stretch, ...] = ()  # for a loop that seldom reports; their times are guesses

    @property
    def keeps_whole(self) -> bool:
        """Whether the whole call is compared and timed all the same."""
        return self.short is None or self.whole_s is not None

    @property
    def loosens_solver(self) -> bool:
        """Two right answers may then differ by that tolerance, which the program never gives."""
        cuts = self.short.cuts if self.short and self.is_guessed else ()
        return any(cut.new > cut.old for cut in cuts)


@remote("replay.shortening")
def shorten(
    call: Path, project: Path, folder: Path, hint: Stretch | None, to_time: bool,
    guesses: int, longest_s: float,
) -> Shortened:  # fmt: skip
    """Stretches go under `folder`. A long one is sought `to_time`, unless `hint` serves.

    The worker ends itself to leave a long native call. Asked again, a new one goes on from there.
    """


def in_words(cuts: Sequence[Cut]) -> str:
    return " and ".join(
        f"{_named(cut)} cut from {_number(cut.old)} to {_number(cut.new)}" for cut in cuts
    )


def _named(cut: Cut) -> str:
    if cut.file:
        return f"the {'number' if cut.by_value or cut.old < 1 else 'loop'} on line {cut.place[0]}"
    return "the data's length" if cut.name == DATA else f"`{cut.name}`"


def _number(value: float) -> str:
    return f"{value:,.0f}" if value == round(value) else f"{value:,.9g}"
