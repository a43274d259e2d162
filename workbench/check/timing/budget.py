"""The time that a measurement may still take."""

import time


class Budget:
    def __init__(self, seconds: float) -> None:
        self._deadline = time.monotonic() + seconds

    @property
    def left_s(self) -> float:
        return max(0.0, self._deadline - time.monotonic())

    def affords(self, seconds: float) -> bool:
        return seconds < self.left_s

    def part(self, at_most_s: float) -> "Budget":
        return Budget(min(at_most_s, self.left_s))
