import importlib
import os
import pkgutil
import signal
import sys
import threading
from pathlib import Path

import psutil
import pytest

from workbench.errors import Cancelled
from workbench.guest import messages
from workbench.guest.messages import doctor
from workbench.guest.messages.compare import Case, Finding, Question, Replay
from workbench.guest.messages.wire import Remote, decode, encode
from workbench.progress import Progress
from workbench.worker import Worker, WorkerFailed


def ask_something(worker, timeout_s=60):
    return worker.ask(doctor.missing_modules(["os", "x"]), timeout_s)


def test_the_guest_runs_beside_a_users_modules_of_our_names(tmp_path):
    for name in ("workbench", "ports", "panels"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('imported')")
    with Worker(sys.executable, tmp_path, Progress(), {"PYTHONPATH": str(tmp_path)}) as worker:
        assert ask_something(worker) == ["x"]


def test_an_exception_comes_back_and_the_worker_goes_on(tmp_path):
    with Worker(sys.executable, tmp_path, Progress()) as worker:
        with pytest.raises(WorkerFailed, match="ModuleNotFoundError"):
            worker.ask(doctor.try_import("x"), 60)
        assert "x" in ask_something(worker)


def test_a_crash_is_named(tmp_path):
    with Worker(sys.executable, tmp_path, Progress()) as worker:
        ask_something(worker)
        os.kill(worker.pid, signal.SIGSEGV)
        with pytest.raises(WorkerFailed, match="SIGSEGV"):
            ask_something(worker)


def test_a_hung_worker_is_ended(tmp_path):
    with Worker(sys.executable, tmp_path, Progress()) as worker:
        os.kill(worker.pid, signal.SIGSTOP)
        with pytest.raises(WorkerFailed, match="no answer"):
            ask_something(worker, timeout_s=0.2)
        assert not psutil.pid_exists(worker.pid)


def test_cancelling_ends_the_wait_and_the_worker(tmp_path):
    progress = Progress()
    with pytest.raises(Cancelled), Worker(sys.executable, tmp_path, progress) as worker:
        os.kill(worker.pid, signal.SIGSTOP)
        threading.Timer(0.1, progress.cancel).start()
        ask_something(worker)
    assert not psutil.pid_exists(worker.pid)


def test_every_request_has_a_handler_where_it_says():
    subjects = [
        importlib.import_module(f"{messages.__name__}.{found.name}")
        for found in pkgutil.iter_modules(messages.__path__)
    ]
    remotes = [one for module in subjects for one in vars(module).values() if type(one) is Remote]
    assert len(remotes) > 20
    for remote in remotes:
        home = importlib.import_module(f"workbench.guest.{remote.home}")
        assert remote._handler.__module__ == home.__name__


def test_a_message_reaches_the_guest_with_its_types():
    case = Case(1, Path("a b/é"), ("unordered",), "ties", written=("x",))
    question = Question("a", "b", {"up": "c"}, (), (1e-3, 0.0), ("result",), True)
    for message in (Replay(case, "out", "p", "s"), Finding("agrees", question=question)):
        assert decode(type(message), encode(message)) == message
