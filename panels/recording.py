"""Start a recording that outlives the terminal, and check its hotspots while it runs."""

import threading
from collections.abc import Callable
from dataclasses import replace

from workbench.check.capture import live_capture_env
from workbench.check.job import CheckOptions
from workbench.errors import Cancelled
from workbench.profile import launch
from workbench.progress import Progress
from workbench.record.store import Run

OptionsFor = Callable[[Run], CheckOptions]
FIRST_DRAWING_S = 1.5  # the checker is slow to import, and would hold that up


def record(options: launch.LaunchOptions, options_for: OptionsFor) -> Run:
    run = launch.prepare(options)
    env = live_capture_env(run, [], options_for(run)) if options.pid is None else {}
    launch.start(run, replace(options, detached=True, env={**options.env, **env}))
    return run


class LiveChecks:
    """In a thread of its own, which lowers its priority and so cannot be one of Textual's pool."""

    def __init__(self, run: Run, options_for: OptionsFor) -> None:
        self.step = ""
        self.failure: Exception | None = None
        self._progress = Progress(lambda step: setattr(self, "step", step))
        self._thread = threading.Thread(target=self._check, args=(run, options_for), daemon=True)
        self._thread.start()

    @property
    def is_running(self) -> bool:
        return self._thread.is_alive()

    def stop(self) -> None:
        self._progress.cancel()
        self._thread.join()

    def _check(self, run: Run, options_for: OptionsFor) -> None:
        if self._progress.cancelled.wait(FIRST_DRAWING_S):
            return
        from workbench.check.live import follow

        try:
            follow(run, options_for(run), self._progress)
        except Cancelled:
            pass
        except Exception as failure:
            self.failure = failure
