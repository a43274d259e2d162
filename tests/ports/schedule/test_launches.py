"""A loop of steps is cut into launches of bounded length, with the same answer."""

import os
import shutil
import signal
import threading
import time
import types
from unittest import mock

import numpy as np
import pytest

from ports.runtime import launch_lengths
from tests.support.cuda_on_cpu import emulate
from tests.support.kernel_ports import Compiled


def cool(steps, u):
    heat = 0.0
    for t in range(2, steps):
        if t % 3 == 1:
            continue
        u[1:] = 0.5 * (u[1:] + u[:-1]) + 0.001 * t
        heat += u.sum()
    return heat


def settle(steps, u):
    rounds = 0
    while u.max() - u.min() > 0.5 and rounds < steps:
        u[1:] = 0.5 * (u[1:] + u[:-1])
        rounds += 1
    return rounds


def settle_or_give_up(steps, u):
    last = -1
    for t in range(steps):
        u[1:] = 0.5 * (u[1:] + u[:-1])
        last = t
        if u.max() - u.min() < 0.5:
            break
    return last


def diffuse(steps, u):
    for _ in range(steps):
        u[1:-1] = 0.3 * (u[:-2] + u[1:-1] + u[2:])


LOOPS = [cool, settle, settle_or_give_up, diffuse]


def line(length):
    return np.random.default_rng(0).uniform(-1, 1, length)


def assert_agrees_in_any_cut(port, length):
    ends, whole = [], port.module.Launches.end_of_next
    for at_once in (1, 2, 5):

        def end_of_next(launches, first, stop, at_once=at_once):
            ends.append(min(first + at_once, stop))
            return ends[-1]

        port.module.Launches.end_of_next = end_of_next
        for steps in (0, 6, 23):
            assert port.agrees_on(steps, line(length)), port.reason
    assert len(ends) > 20
    port.module.Launches.end_of_next = whole


@pytest.mark.skipif(not shutil.which("g++"), reason="needs a C++ compiler")
@pytest.mark.parametrize(
    "function", [f if f is settle else pytest.param(f, marks=pytest.mark.slow) for f in LOOPS]
)
def test_the_cut_does_not_change_the_answer(tmp_path, function):
    assert_agrees_in_any_cut(emulate(Compiled(tmp_path, function, "cuda", (50, line(40)))), 40)


@pytest.mark.gpu
@pytest.mark.parametrize("target", ["cuda", "numba-cuda"])
@pytest.mark.parametrize("function", LOOPS)
def test_the_cut_does_not_change_the_answer_on_the_gpu(tmp_path, function, target):
    port = Compiled(tmp_path, function, target, (50, line(90_000))).load()
    assert_agrees_in_any_cut(port, 90_000)


@pytest.mark.parametrize("step_s", [1e-6, 1e-4, 1e-2, 3.0])
def test_launches_come_to_last_as_long_as_they_should(monkeypatch, step_s):
    now, stream = [0.0], mock.Mock()
    monkeypatch.setattr(launch_lengths, "time", types.SimpleNamespace(perf_counter=lambda: now[0]))
    monkeypatch.setattr(launch_lengths.cp.cuda, "get_current_stream", lambda: stream)
    launches, first, lengths_s = launch_lengths.Launches(2**26), 0, []
    for _ in range(8):
        last = launches.end_of_next(first, 10**12)
        lengths_s.append((last - first) * step_s)
        now[0], first = now[0] + lengths_s[-1], last
    wanted_s = max(launch_lengths.LAUNCH_S, step_s)
    assert max(lengths_s[1:]) == pytest.approx(wanted_s, rel=0.05) == lengths_s[-1]
    assert stream.synchronize.call_count == 7


@pytest.mark.gpu
def test_ctrl_c_ends_a_loop_of_hours_with_nothing_changed(tmp_path):
    port = Compiled(tmp_path, cool, "cuda", (50, u := line(90_000))).load()
    assert port.agrees_on(5, u)
    threading.Timer(1.0, os.kill, (os.getpid(), signal.SIGINT)).start()
    began = time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        getattr(port.module, port.port.entry)(10**9, u)
    print(f"Interrupted after 1 s, it ended after {time.monotonic() - began:.2f} s")
    assert np.array_equal(u, line(90_000))
