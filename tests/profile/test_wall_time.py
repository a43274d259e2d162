from collections import Counter

from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from workbench.profile.hotspots.wall_time import charge_window
from workbench.profile.samplers.interface import SampledThread
from workbench.profile.samplers.pyspy import SpiedThread, SpyResult
from workbench.profile.samplers.spy import add_waiting, busy_threads
from workbench.profile.samplers.waiting import mark_blocking_calls, mark_native_threads
from workbench.record.profile import ThreadSamples, Window

WORK = (("work", "/p/app.py", 1),)
SLEEP = (("rest", "/p/app.py", 2),)
JOIN = (("_try_wait", "/usr/lib/python3.10/subprocess.py", 3),)
JAX = (("block", "/v/lib/python3.12/site-packages/jax/api.py", 4),)


@st.composite
def threads(draw, role):
    busy_s = draw(st.integers(0, 100)) / 100
    stacks = st.integers(0, 5)
    waiting_s = {draw(stacks): 1 - busy_s} if busy_s < 1 else {}
    return ThreadSamples(1, role, {draw(stacks): busy_s}, waiting_s=waiting_s, role=role)


@given(threads("main"), st.lists(threads("child"), max_size=6))
def test_a_windows_charges_add_up_to_its_length(main, workers):
    window = Window(3.0, 4.0, (main, *workers))
    charges = charge_window(window, lambda stack: stack % 2 == 0, lambda stack: stack < 3)
    seconds = [charge.scale * value for charge in charges for value in charge.seconds.values()]
    assert min(seconds) >= 0
    assert sum(seconds) == approx(1.0)


def seen(samples, ticks=None, errors=0):
    thread = SpiedThread(7, "MainThread", True, Counter(samples))
    return SpyResult({(7, "7"): thread}, 100.0, ticks, errors)


def test_ticks_without_a_sample_are_waiting_where_only_the_idle_view_saw_the_thread():
    found = busy_threads(seen({WORK: 25}, ticks=100), 1.0, 7)
    add_waiting(found, seen({WORK: 9, SLEEP: 31}), 1.0, 7)
    assert (found[7, "7"].busy_s, found[7, "7"].waiting_s) == ({WORK: 0.25}, approx({SLEEP: 0.75}))


def test_samples_that_could_not_be_read_are_not_waiting():
    found = busy_threads(seen({WORK: 80}, ticks=100, errors=20), 1.0, 7)
    add_waiting(found, seen({WORK: 40}), 1.0, 7)
    assert (found[7, "7"].busy_s, found[7, "7"].waiting_s) == ({WORK: 1.0}, {})


def test_a_known_blocking_call_is_waiting_whatever_the_sampler_says():
    thread = SampledThread(1, "", "main", {JOIN: 0.6, WORK: 0.4})
    mark_blocking_calls(thread)
    assert (thread.busy_s, thread.waiting_s) == ({WORK: 0.4}, {JOIN: 0.6})


def test_sleeping_while_native_threads_use_the_cpu_is_computing():
    for process_cpu_s, busy_s in ((4.0, {JAX: 0.7}), (0.01, {})):
        thread = SampledThread(1, "", "main", waiting_s={JAX: 0.7, JOIN: 0.3})
        mark_native_threads([thread], process_cpu_s)
        assert thread.busy_s == busy_s
