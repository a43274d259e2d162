"""Keep a recorder running for the life of a process, and of the children that it forks."""

from __future__ import annotations

import atexit
import os
import sys

from .. import cuda_driver as cuda
from ..cupti.library import CuptiError, load_cupti
from ..messages.trace import Batch
from .recorder import Recorder, append_batch
from .sites import Sites


class Session:
    """It never raises: the program runs on, and the run says why it has no trace."""

    def __init__(self, folder: str, project: str) -> None:
        self._folder = folder
        self._sites = Sites(project)
        self._recorder: Recorder | None = None
        self._paused = False

    def open(self) -> None:
        self._start()
        atexit.register(self._finish)
        os.register_at_fork(
            before=self._pause, after_in_parent=self._resume, after_in_child=self._resume_in_child
        )

    def _start(self) -> None:
        try:
            self._recorder = Recorder(load_cupti(), self._folder, self._sites)
        except CuptiError as error:
            append_batch(self._folder, Batch(notes=[f"No GPU trace. {error}"]))

    def _finish(self) -> None:
        if self._recorder:
            self._recorder.finish()

    def _pause(self) -> None:
        """CUPTI does not survive a fork. Nor does CUDA, so after that starts no child cares."""
        if self._recorder and not cuda.device_count():
            self._recorder.finish()
            load_cupti().functions.cuptiFinalize()
            self._recorder, self._paused = None, True

    def _resume(self) -> None:
        if self._paused:
            self._paused = False
            self._start()

    def _resume_in_child(self) -> None:
        self._recorder = None
        self._sites.forget_reported()
        self._resume()
        # Its workers leave without running `atexit`, and first clear what they have inherited.
        if util := sys.modules.get("multiprocessing.util"):
            util.register_after_fork(
                self, lambda _: util.Finalize(None, self._finish, exitpriority=0)
            )
