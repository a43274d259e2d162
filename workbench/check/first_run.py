"""Capture during the profiled run, so that the program need not run a second time."""

import contextlib
import threading
import time
from collections.abc import Iterator, Sequence

from ports.facts import Region
from ports.source.regions import region_at
from workbench.check.capture import request_live_capture, saved_capture
from workbench.check.choice import worth_checking
from workbench.errors import WorkbenchError
from workbench.findings import FindingsReader
from workbench.profile.control import is_live
from workbench.progress import Progress
from workbench.record.store import Run

FOLLOW_INTERVAL_S = 0.5
NEXT_CALL_WAIT_S = 10.0


@contextlib.contextmanager
def capturing_hotspots(run: Run, libraries: Sequence[str] | None) -> Iterator[None]:
    """Meanwhile, ask the program for the next calls of each hotspot as soon as it shows."""
    over = threading.Event()

    def follow() -> None:
        reader, asked = FindingsReader(run), set()
        while not over.wait(FOLLOW_INTERVAL_S):
            with contextlib.suppress(WorkbenchError, OSError):  # the check says what is wrong
                for hotspot in worth_checking(reader.read(), libraries):
                    region = region_at(reader.project, hotspot.file, hotspot.line)
                    if region not in asked and request_live_capture(run, region):
                        asked.add(region)

    follower = threading.Thread(target=follow)
    follower.start()
    try:
        yield
    finally:
        over.set()
        follower.join()


def await_live_capture(run: Run, region: Region, progress: Progress) -> None:
    """If the program is still running, give it a moment to enter the region again."""
    if saved_capture(run, region) or not request_live_capture(run, region):
        return
    progress.say(f"Waiting for the program's next call of {region.function}")
    deadline = time.monotonic() + NEXT_CALL_WAIT_S
    while is_live(run) and time.monotonic() < deadline and not saved_capture(run, region):
        progress.raise_if_cancelled()
        time.sleep(FOLLOW_INTERVAL_S / 4)
