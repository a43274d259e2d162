"""A stack cut down to what ranking needs: the user's lines, and the libraries that they entered."""

import sys
from collections.abc import Sequence
from typing import NamedTuple

from workbench.profile.file_names import GENERATED, OURS
from workbench.record.profile import Frame

# These only start workers and wait for them.
WORKER_LIBRARIES = frozenset(
    {"concurrent", "joblib", "loky", "multiprocessing", "queue", "subprocess", "threading"}
)


class Step(NamedTuple):
    frame: Frame  # of the user's code
    entered: Frame | None  # the library function that this line called


class Route(NamedTuple):
    steps: tuple[Step, ...]  # outermost first
    library: Frame | None  # where the stack ends up, if that is in a library
    starting_up: bool  # importing, or compiling with Numba
    awaits_workers: bool
    our_frames: int  # how many of gpubench's own lie below the user's last line


def route_of(stack: Sequence[Frame]) -> Route:
    steps: list[Step] = []
    below: list[Frame] = []  # library frames since the user's last line
    our_frames = 0
    for frame in stack:
        if frame.library is None:
            _close_step(steps, below)
            steps.append(Step(frame, None))
            below, our_frames = [], 0
        elif frame.library == OURS:
            our_frames += 1
        elif frame.library != GENERATED:
            below.append(frame)
    _close_step(steps, below)
    return Route(
        tuple(steps),
        library=_entry(below),
        starting_up=any(map(_starts_up, below)),
        awaits_workers=any(frame.library in WORKER_LIBRARIES for frame in below),
        our_frames=our_frames,
    )


def under_main_thread(worker: Route, main: Route) -> Route:
    """A worker's route, continued from the line at which the main thread waits for it."""
    if worker.steps:
        return worker._replace(steps=main.steps + worker.steps) if main.awaits_workers else worker
    # It runs only library code, so it works for the line that started it.
    library = _entry([frame for frame in (main.library, worker.library) if frame])
    return worker._replace(steps=main.steps, library=library)


def call_name(frame: Frame) -> str:
    """A library frame as "package.module.function"."""
    module = frame.file.removesuffix(".py").removesuffix("/__init__")
    return f"{module.replace('/', '.')}.{frame.name}"


def _close_step(steps: list[Step], below: list[Frame]) -> None:
    if steps:
        steps[-1] = steps[-1]._replace(entered=_entry(below))


def _entry(frames: list[Frame]) -> Frame | None:
    """The first frame that does the work, past the standard library and decorators' wrappers."""

    def remoteness(frame: Frame) -> tuple[bool, bool]:
        is_plumbing = frame.library in WORKER_LIBRARIES or frame.library in sys.stdlib_module_names
        return is_plumbing, "<locals>" in frame.name

    return min(frames, key=remoteness, default=None)


def _starts_up(frame: Frame) -> bool:
    return frame.file.startswith("importlib/_bootstrap") or (
        frame.library == "numba" and frame.bare_name in ("_compile_for_args", "compile")
    )
