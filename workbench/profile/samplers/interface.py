"""What a sampler hands to the recorder, whichever way it samples."""

from dataclasses import dataclass, field
from typing import Protocol

from workbench.record.profile import Role

RawFrame = tuple[str, str, int]  # function, file as the interpreter names it, line
RawStack = tuple[RawFrame, ...]  # root first
Seconds = dict[RawStack, float]

FULL_RATE_HZ = 100
LOW_RATE_HZ = 25
FULL_RATE_S = 600  # by then there are samples enough, and a long job should pay less
FULL_RATE_PROCESSES = 4


@dataclass
class SampledThread:
    pid: int
    name: str
    role: Role
    busy_s: Seconds = field(default_factory=dict)
    waiting_s: Seconds = field(default_factory=dict)
    gil_s: Seconds | None = None


class SamplingFailed(Exception):
    """One window was lost. The message says why, and what to do about it."""


class Sampler(Protocol):
    def next_window(self, rate_hz: int) -> list[SampledThread]:
        """Blocks for about a second, or until `interrupt`. Covers the time since the last call."""

    def has_more(self) -> bool:
        """Whether a window has begun that `next_window` has not handed over."""

    def interrupt(self) -> None:
        """End the window in progress now, and start no other. Called from another thread."""


def sampling_rate_hz(elapsed_s: float, processes: int) -> int:
    if elapsed_s > FULL_RATE_S:
        return LOW_RATE_HZ
    return max(
        LOW_RATE_HZ, FULL_RATE_HZ * FULL_RATE_PROCESSES // max(FULL_RATE_PROCESSES, processes)
    )


def thread_role(pid: int, is_main_thread: bool, program_pid: int) -> Role:
    if pid != program_pid:
        return "child"
    return "main" if is_main_thread else "thread"
