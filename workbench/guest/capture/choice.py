"""Which of a region's calls are worth saving. Each saved call is replayed many times."""

from __future__ import annotations

import math
import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from ..messages.capture import MID_CALL
from .signature import Signature

# How many calls may be saved for each reason, among all the program's processes.
LIMITS = {"kind": 8, "detail": 6, "later": 2, "raised": 2, "duration": 3, MID_CALL: 3}
LATER_CALLS = (2, 50)  # same shapes, other data: they show a cached answer or a drifting state
SLOW_TOTAL_S = 20.0  # once the saved calls take this long, only a new kind of call is added
UNLIKE_FACTOR = 4.0
MATTERING_SHARE = 0.15  # of the calls, or of their time
SHORTEST_S = 2e-4  # below this, durations differ by noise


@dataclass
class SavedCall:
    name: str
    kind: str
    elapsed_s: float | None = None
    raised: str | None = None


def duration_class(elapsed_s: float) -> int:
    return round(math.log2(max(elapsed_s, SHORTEST_S)))


class Chooser:
    """Names the reason to save a call, or gives None."""

    def __init__(self, folder: Path) -> None:
        self.saved: list[SavedCall] = []
        self.changes_inputs = False
        self._folder = folder
        self._asked: set[tuple[str, str]] = set()
        self._wants_another = False
        self._counts: Counter[int] = Counter()

    def on_entry(self, signature: Signature, number: int, thrifty: bool) -> str | None:
        if self._claim("kind", signature.kind):
            self._claim("detail", signature.detail)
            return "kind"
        if thrifty or self._is_slow():
            return None
        if self._claim("detail", signature.detail):
            return "detail"
        if self._wants_another and self._claim("duration", f"{os.getpid()}-{number}"):
            self._wants_another = False
            return "duration"
        return "later" if number in LATER_CALLS and self._claim("later", str(number)) else None

    def on_round(self, number: int) -> bool:
        return self._claim(MID_CALL, f"{os.getpid()}-{number}")

    def count(self, elapsed_s: float) -> None:
        self._counts[duration_class(elapsed_s)] += 1

    def on_exit(self, signature: Signature, elapsed_s: float, raised: str | None) -> str | None:
        """For a call that was not saved on entry, whose inputs are still at hand."""
        if raised:
            is_new = all(call.raised != raised for call in self.saved)
            return "raised" if is_new and self._claim("raised", raised) else None
        this = duration_class(elapsed_s)
        same_kind = [call for call in self.saved if call.kind == signature.kind]
        known = [duration_class(c.elapsed_s or elapsed_s) for c in same_kind if not c.raised]
        if not same_kind or any(abs(this - other) < math.log2(UNLIKE_FACTOR) for other in known):
            return None
        alike, totals = self._counts[this], [n * 2.0**c for c, n in self._counts.items()]
        if max(alike / self._counts.total(), alike * 2.0**this / sum(totals)) < MATTERING_SHARE:
            return None  # a hiccup of the machine's
        if self.changes_inputs:  # this call's are spoilt, but the next may be like it
            self._wants_another = True
            return None
        return "duration" if self._claim("duration", f"{signature.kind}{this}") else None

    def _is_slow(self) -> bool:
        return sum(call.elapsed_s or 0.0 for call in self.saved) > SLOW_TOTAL_S

    def _claim(self, reason: str, what: str) -> bool:
        """True for only one process, and only once."""
        if (reason, what) in self._asked or (reason, "full") in self._asked:
            return False
        self._asked.add((reason, what))
        claims = self._folder / "claims" / reason
        claims.mkdir(parents=True, exist_ok=True)
        if len(os.listdir(claims)) >= LIMITS[reason]:
            self._asked.add((reason, "full"))
            return False
        try:
            (claims / what).mkdir()
        except FileExistsError:
            return False
        return True
