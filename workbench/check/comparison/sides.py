"""Replay cases in workers: the original's side by side and once for all ports, a port's in turn."""

import hashlib
import os
import shutil
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from pathlib import Path
from typing import Self

import msgspec
import psutil

from workbench.check.job import UNTIMED_CALL_S, Candidate, Job
from workbench.guest.messages import compare as messages
from workbench.guest.messages.compare import (
    ARRAYS_SUFFIX,
    Case,
    Replay,
    Replayed,
)
from workbench.guest.messages.wire import Request
from workbench.progress import Progress
from workbench.worker import CANCEL_POLL_S, Worker, WorkerFailed

# A replay is hung when it takes this many times as long as the original, plus an allowance.
HANG_FACTOR = 20
VARIED_HANG_FACTOR = 5
LOADING_S = 20.0
LOADING_BYTES_PER_S = 20e6
COMPILING_S = {"user": 60.0, "function": 180.0, "accelerator": 180.0}

QUICK_CALL_S = 0.2  # a second worker takes longer than this to start
MAX_LANES = 8
LANE_BYTES = 2 << 30
LANE_COPIES = 8  # of the inputs, for a lane's variations and the original's own temporaries

# Results are bulky if they are larger than this, and are quicker to make again than this.
BULKY_BYTES = 64 << 20
BULKY_BYTES_PER_S = 20e6

REPLAY_ENVIRONMENT = {
    "PYTHONHASHSEED": "0",  # so both sides iterate over a set of strings alike
    "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0",  # that cache would skip the poison
    "OPENBLAS_THREAD_TIMEOUT": "4",  # idle threads of one lane must not spin on another's cores
    "OMP_WAIT_POLICY": "passive",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # several workers share the GPU
}

Asking = Callable[[Replay], Request[Replayed]]
PLAIN_RUN = "run"


class _Side:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._folder = job.scratch / "compare"
        self._folder.mkdir(exist_ok=True)
        self._input_bytes = max(map(_bytes_in, job.capture.call_paths), default=0)
        self._loading_s = LOADING_S + self._input_bytes / LOADING_BYTES_PER_S

    def _start(self, progress: Progress) -> Worker:
        job = self._job
        return Worker(job.options.python, self._folder, progress, REPLAY_ENVIRONMENT, job.sandbox())

    def _ask(
        self, worker: Worker, asking: Asking, timeout_s: float, case: Case, out: Path
    ) -> Replayed:
        project = str(self._job.options.project.resolve())
        try:
            return worker.ask(asking(Replay(case, str(out), project, str(self._folder))), timeout_s)
        except WorkerFailed as failure:
            return Replayed(failure=str(failure), detail=failure.detail)


class OriginalSide(_Side):
    """Each reply is saved in the job's scratch folder, where the next candidate finds it."""

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self.lanes = self._count_lanes()
        self._pool = ThreadPoolExecutor(self.lanes)
        self._futures: dict[Path, Future[Replayed]] = {}
        self._outs: dict[Case, dict[Path, str]] = {}  # each with the kind of replay that wrote it
        self._lane = threading.local()
        self._workers: list[ExitStack] = []
        self._stop = Progress()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._stop.cancel()
        self._pool.shutdown(cancel_futures=True)
        for worker in self._workers:
            worker.close()

    def run(self, case: Case) -> Future[Replayed]:
        if case.variation:
            return self._submit(
                PLAIN_RUN, messages.run_original, self._varied_timeout_s(case), case
            )
        in_program_s = self._job.capture.facts.calls[case.number].elapsed_s or UNTIMED_CALL_S
        timeout_s = COMPILING_S["function"] + HANG_FACTOR * in_program_s
        return self._submit(PLAIN_RUN, messages.run_original, self._loading_s + timeout_s, case)

    def replayed(self, case: Case) -> Replayed:
        return self.result(self.run(case))

    def probe(self, case: Case, name: str) -> Future[Replayed]:
        timeout_s = self._varied_timeout_s(case)
        return self._submit(name, lambda replay: messages.probe(replay, name), timeout_s, case)

    def sample(self, case: Case, seeds: range) -> Future[Replayed]:
        timeout_s = len(seeds) * self._varied_timeout_s(case)
        return self._submit(
            str(seeds), lambda replay: messages.sample(replay, list(seeds)), timeout_s, case
        )

    def result(self, future: Future[Replayed]) -> Replayed:
        while not wait([future], CANCEL_POLL_S).done:
            self._job.progress.raise_if_cancelled()
        return future.result()

    def is_bulky(self, case: Case) -> bool:
        """Then only one case's results are on disk at a time, and each port replays its own."""
        replay = self.run(case.captured)
        limit = max(BULKY_BYTES, BULKY_BYTES_PER_S * self.seconds(case))
        if not replay.done() and self._input_bytes <= limit:  # not worth waiting to be sure
            return False
        return _bytes_in(Path(self.result(replay).out + ARRAYS_SUFFIX)) > limit

    def release(self, case: Case) -> None:
        """Once the case is judged. The captured call's own results stay."""
        for out, kind in self._outs.pop(case, {}).items() if self.is_bulky(case) else ():
            if case.variation or kind != PLAIN_RUN:
                self.result(self._futures.pop(out))
                out.with_suffix(".json").unlink()
                _delete_outcome(out)

    def seconds(self, case: Case) -> float:
        """How long the captured call may take. This waits for its replay only if it must."""
        in_program_s = self._job.capture.facts.calls[case.number].elapsed_s
        replay = self.run(case.captured)
        if (at_most_s := in_program_s or self._job.region_s) and not replay.done():
            return at_most_s
        return max(in_program_s or 0.0, self.result(replay).elapsed_s)

    def _varied_timeout_s(self, case: Case) -> float:
        return self._loading_s + VARIED_HANG_FACTOR * self.seconds(case)

    def _submit(self, kind: str, asking: Asking, timeout_s: float, case: Case) -> Future[Replayed]:
        key = hashlib.sha256(repr((kind, case)).encode()).hexdigest()[:24]
        out = self._folder / f"original-{key}"
        self._outs.setdefault(case, {})[out] = kind
        if out not in self._futures:
            self._futures[out] = self._pool.submit(self._replay, asking, timeout_s, case, out)
        return self._futures[out]

    def _replay(self, asking: Asking, timeout_s: float, case: Case, out: Path) -> Replayed:
        saved = out.with_suffix(".json")
        if saved.exists():
            return msgspec.json.decode(saved.read_bytes(), type=Replayed)
        lane = self._lane
        if getattr(lane, "worker", None) is None:
            lane.stack = ExitStack()
            self._workers.append(lane.stack)
            lane.worker = lane.stack.enter_context(self._start(self._stop))
        replayed = self._ask(lane.worker, asking, timeout_s, case, out)
        if replayed.failure or replayed.spoils_worker:
            lane.stack.close()
            lane.worker = None
        saved.write_bytes(msgspec.json.encode(replayed))
        return replayed

    def _count_lanes(self) -> int:
        calls = self._job.capture.facts.calls
        if all((call.elapsed_s or UNTIMED_CALL_S) < QUICK_CALL_S for call in calls):
            return 1
        room = psutil.virtual_memory().available // (LANE_BYTES + LANE_COPIES * self._input_bytes)
        cores = len(os.sched_getaffinity(0)) // (2 if self._job.is_beside else 1)
        return max(1, min(MAX_LANES, cores, room // 2))


class PortSide(_Side):
    def __init__(self, job: Job, candidate: Candidate, original: OriginalSide) -> None:
        super().__init__(job)
        self._original = original
        self._file = candidate.spec()
        self._stack = ExitStack()
        self._worker: Worker | None = None
        self._replays = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()
        self.release()

    def release(self) -> None:
        """Delete what its replays left, once they are judged."""
        for out in self._folder.glob("port-*"):
            _delete_outcome(out.with_suffix(""))

    def run(self, case: Case) -> Replayed:
        return self._replay(lambda replay: messages.run_port(replay, self._file), 1, case)

    def sample(self, case: Case, seeds: range) -> Replayed:
        return self._replay(
            lambda replay: messages.sample(replay, list(seeds), self._file), len(seeds), case
        )

    def _replay(self, asking: Asking, runs: int, case: Case) -> Replayed:
        if self._worker is None:
            self._worker = self._stack.enter_context(self._start(self._job.progress))
        self._replays += 1
        out = self._folder / f"port-{self._replays}"
        each_s = self._loading_s + HANG_FACTOR * self._original.seconds(case)
        timeout_s = COMPILING_S[self._file.mode] + runs * each_s
        replayed = self._ask(self._worker, asking, timeout_s, case, out)
        if replayed.failure:
            self._stack.close()
            self._worker = None
        return replayed


def _delete_outcome(out: Path) -> None:
    out.unlink(missing_ok=True)
    shutil.rmtree(f"{out}{ARRAYS_SUFFIX}", ignore_errors=True)


def _bytes_in(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
