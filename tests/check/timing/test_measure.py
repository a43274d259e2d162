"""Sleeps stand for work, so that a loaded machine can only make a time longer."""

import os
from dataclasses import replace

import pytest

from ports.port import Port
from tests.support.timing import captured_job, port_of
from workbench.check.timing import measure
from workbench.check.timing.nvidia_tools import run_under
from workbench.progress import Progress
from workbench.worker import WorkerFailed

SLEEPER = """
    import time

    def work(values):
        time.sleep(0.05)
        return sum(values)

    work([1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0] * 30)
"""


@pytest.fixture(scope="module")
def sleeper(tmp_path_factory):
    return captured_job(tmp_path_factory.mktemp("sleeper"), SLEEPER)


def test_times_both_sides_and_keeps_start_up_apart(sleeper, tmp_path):
    port = """
        import time
        time.sleep(0.2)
        started = []

        def work(values):
            if not started:
                started.append(time.sleep(0.6))
            return sum(values)
    """
    measured = measure(sleeper, port_of(tmp_path, port), 60)
    assert 0.05 <= measured.original.low_s <= measured.original.median_s <= measured.original.high_s
    assert measured.port.median_s < 0.05
    assert measured.startup.import_s >= 0.2
    assert measured.startup.first_call_s >= 0.55
    assert measured.startup.cold_s >= 0.75
    assert measured.breakdown.startup_s == measured.startup.total_s
    assert (measured.ran_on, measured.breakdown.launches) == ("cpu", None)
    assert measured.environment.keys() >= {"cpu", "cores", "python"}


@pytest.mark.parametrize("abrupt", [False, True])
def test_shutdown_is_paid_only_where_the_program_reaches_it(sleeper, tmp_path, abrupt):
    port = "import atexit, time; atexit.register(time.sleep, 1.6); work = sum"
    capture = replace(sleeper.capture, facts=replace(sleeper.capture.facts, ends_abruptly=abrupt))
    measured = measure(replace(sleeper, capture=capture), port_of(tmp_path, port), 0)
    assert (measured.startup.exit_s < 1) == abrupt


def test_one_lucky_start_does_not_set_the_start_up(sleeper, tmp_path, monkeypatch):
    port = """
        import os, time
        time.sleep(float(os.environ.get("PAUSE", 0.06)))
        work = sum
    """
    progress = Progress(lambda news: "again" in news and monkeypatch.setenv("PAUSE", "0.3"))
    measured = measure(replace(sleeper, progress=progress), port_of(tmp_path, port), 60)
    assert measured.startup.import_s >= 0.3


def test_every_repeat_gets_fresh_inputs(sleeper, tmp_path):
    port = """
        def work(values):
            assert len(values) == 210
            return values.pop()
    """
    assert measure(sleeper, port_of(tmp_path, port), 60).port.repeats >= 6


@pytest.mark.parametrize("key", ["id(values)", "tuple(values)"])
def test_a_cached_answer_is_timed_as_if_it_were_computed(sleeper, tmp_path, key):
    port = f"""
        import time
        answers = {{}}

        def work(values):
            if {key} not in answers:
                time.sleep(0.06)
                answers[{key}] = sum(values)
            return answers[{key}]
    """
    measured = measure(sleeper, port_of(tmp_path, port), 1.5)
    assert measured.port.median_s >= 0.06
    assert any("cached answer" in text for text in measured.warnings) == (key != "id(values)")


def test_work_put_off_in_a_generator_is_timed(sleeper, tmp_path):
    port = """
        import time

        def work(values):
            yield time.sleep(0.06)
    """
    assert measure(sleeper, port_of(tmp_path, port), 0).port.median_s >= 0.06


def test_a_silent_fallback_to_the_cpu_is_named(sleeper, tmp_path):
    port = """
        def work(values):
            if len(values) > 1000:
                from numba import cuda
            return sum(values)
    """
    measured = measure(sleeper, port_of(tmp_path, port), 0)
    assert measured.ran_on == "cpu"
    assert measured.fallbacks == ("it imports numba.cuda, but launched no kernel",)


def test_a_failed_guard_costs_the_original_too(sleeper, tmp_path):
    body = """
        class Fallback(Exception):
            pass

        def work(values):
            raise Fallback("too short")

        def observations():
            return ["It looked at the length."]
    """
    candidate = replace(
        port_of(tmp_path, body), port=Port("cpu", "", "work", ("values",), device="cpu")
    )
    measured = measure(sleeper, candidate, 0)
    assert measured.port.median_s >= 0.05
    assert measured.fallbacks == ("a guard failed: too short",)
    assert "It looked at the length." in measured.warnings


@pytest.mark.parametrize(
    ("failure", "message"),
    [("raise MemoryError('full')", "MemoryError: full"), ("os.abort()", "SIGABRT")],
)
def test_a_port_that_fails_on_a_repeat_is_not_a_fast_one(sleeper, tmp_path, failure, message):
    port = f"""
        import os
        calls = []

        def work(values):
            calls.append(1)
            if len(calls) > 1:
                {failure}
    """
    with pytest.raises(WorkerFailed, match=message):
        measure(sleeper, port_of(tmp_path, port), 60)


def test_a_long_original_is_not_run_again_when_the_answer_is_clear(sleeper, tmp_path):
    (tmp_path / "original_seconds_0").write_text("20.0")
    job = replace(sleeper, scratch=tmp_path)
    measured = measure(job, port_of(tmp_path, "def work(values): return sum(values)"), 120)
    assert (measured.original.median_s, measured.original.repeats) == (20.0, 1)
    assert measured.port.repeats >= 6


@pytest.mark.parametrize("captured_here", [True, False])
def test_the_programs_own_time_serves_only_if_it_is_from_this_machine(tmp_path, captured_here):
    job = captured_job(tmp_path, SLEEPER)
    facts = replace(job.capture.facts, calls=(replace(job.capture.facts.calls[0], elapsed_s=900),))
    if not captured_here:
        os.utime(job.capture.call_paths[0], (0, 0))
    job = replace(job, capture=replace(job.capture, facts=facts))
    measured = measure(job, port_of(tmp_path, "def work(values): pass"), 0)
    assert (measured.original.median_s == 900) == captured_here


def test_calls_are_weighted_and_a_short_budget_drops_the_lightest(tmp_path):
    job = captured_job(
        tmp_path,
        """
        import time

        def work(delay):
            time.sleep(delay)

        work(0)
        work(0.1)
        """,
    )
    quick, slow = job.capture.facts.calls
    calls = (replace(quick, elapsed_s=0.001), replace(slow, stands_for=9))
    job = replace(job, capture=replace(job.capture, facts=replace(job.capture.facts, calls=calls)))
    port = port_of(tmp_path, "def work(delay): pass")
    assert measure(job, port, 60).original.median_s >= 0.09
    assert any("Only 1 of the 2" in text for text in measure(job, port, 0).warnings)


def test_the_sweep_finds_sizes_on_both_sides_of_the_break_even(tmp_path):
    job = captured_job(
        tmp_path,
        """
        import time
        import numpy as np

        def work(x, n):
            assert len(x) == n
            time.sleep(n * 1e-4)

        work(np.ones(1024), 1024)
        """,
    )
    port = port_of(tmp_path, "import time\ndef work(x, n): time.sleep(0.01)")
    sweep = measure(job, port, 60).sweep
    assert (sweep[0].input_bytes, sweep[-1].input_bytes) == (16 * 8, 1024 * 8)
    assert all(point.original_s >= point.input_bytes / 8 * 1e-4 for point in sweep)


@pytest.mark.parametrize(("limited_s", "warned"), [(0.005, True), (0.4, False)])
def test_fewer_threads_are_used_only_if_they_are_faster(tmp_path, limited_s, warned):
    job = captured_job(
        tmp_path,
        f"""
        import os, time

        def work():
            time.sleep({limited_s} if os.environ.get("NUMBA_NUM_THREADS") == "3" else 0.1)

        work()
        """,
    )
    (job.scratch / "original_threads").write_text("3")
    measured = measure(job, port_of(tmp_path, "def work(): pass"), 60)
    assert (measured.original.median_s < 0.1) == warned
    assert any("OMP_NUM_THREADS=3" in text for text in measured.warnings) == warned


def test_a_tool_is_given_a_program_that_calls_the_port(sleeper, tmp_path):
    (tool := tmp_path / "watcher").write_text('#!/bin/sh\nshift 2; exec "$@"')
    tool.chmod(0o755)
    port = port_of(tmp_path, "def work(values): print(len(values))")
    assert run_under([str(tool)], sleeper, port, [0], 120).output == "210\n"
