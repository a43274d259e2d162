"""A port must take the values that its loop starts with, though it was captured in mid-loop."""

import subprocess
import sys

import pytest

from tests.support.capturing import (
    captured_while_running,
    in_replay,
    options_for,
    region_holding,
    run_for,
    write_project,
)
from workbench.check.capture import capture_entry, saved_capture
from workbench.check.capture.results import rounds_like_entry
from workbench.check.capture.running import has_entry_types
from workbench.check.evaluator import NO_ENTRY
from workbench.check.job import Capture
from workbench.progress import Progress

APP = """
    import os
    import numpy as np
    class Clock:
        def __init__(self):
            self.time = 0
    {first}
    open("started", "w").close()
    while not os.path.exists("stop"):
        {statement}
"""


def mid_loop(folder, first, statement):
    run = run_for(write_project(folder / "p", {"app.py": APP.format(**locals())}))
    region = region_holding(run, "while")
    capture, _ = captured_while_running(run, region, linger_s=0)
    assert capture.is_mid_call
    return run, region, capture


@pytest.mark.parametrize(
    ("first", "statement", "shown", "entry_type", "later_type"),
    [
        ("x = 0", "x += 0.5", "type(x)", "int", "int"),
        ("x = Clock()", "x.time += np.float64(0.5)", "type(x.time)", "int", "int"),
        ("x = np.ones(9, int)", "x = x * 1.0", "x.dtype", "int64", None),
        pytest.param(
            "import pandas; x = pandas.DataFrame({'a': [1]})",
            "x.loc[0, 'b'] = 1.0",
            "list(x)",
            "['a']",
            None,
            marks=pytest.mark.slow,
        ),
    ],
)
def test_the_entry_takes_the_place_of_the_rounds(
    tmp_path, first, statement, shown, entry_type, later_type
):
    run, region, capture = mid_loop(tmp_path, first, statement)
    assert not has_entry_types(run.project(), capture.facts)
    assert not capture_entry(run, region, options_for(run, rerun=False), Progress())
    (tmp_path / "p" / "stop").unlink()  # so the rerun would never end by itself
    assert capture_entry(run, region, options_for(run), Progress())
    entry, code = saved_capture(run, region), f"x = load().scope['x']; print({shown})"
    assert not entry.is_mid_call and entry_type in in_replay(run, entry, code)
    rounds = tuple(rounds_like_entry(run, region))
    assert bool(rounds) == bool(later_type)
    assert not rounds or later_type in in_replay(run, Capture(entry.facts, rounds), code)


@pytest.mark.parametrize(("first", "kept"), [("y, x = 1, 0", "int"), ("x = 0; x += 0.5", "float")])
def test_with_no_rerun_a_number_has_the_type_of_its_literal(tmp_path, first, kept):
    run, _, capture = mid_loop(tmp_path, first, "x += 0.5")
    assert capture.facts.calls[0].scope["x"].type_name == f"builtins.{kept}"
    assert kept in in_replay(run, capture, "print(type(load().scope['x']))")


def test_a_loop_that_only_stores_in_arrays_needs_no_rerun(tmp_path):
    run, _, capture = mid_loop(tmp_path, "x = np.ones(9)", "x[1:] += np.sin(x[:-1])")
    assert has_entry_types(run.project(), capture.facts)


LONG_LOOP = """
    import numpy as np
    class Clock:
        def __init__(self):
            self.time = 0
    clock, total, dt = Clock(), 0, np.float64(0.5)
    for step in range(20_000_000):
        clock.time += dt
        total += step % 7 * 0.25
    print(clock.time, total)
"""


@pytest.mark.slow
@pytest.mark.parametrize("flags", [[], ["--no-rerun"]])
def test_the_kept_port_runs_in_the_patched_program(tmp_path, flags):
    def gpubench(*arguments):
        command = [sys.executable, "-m", "gpubench", *arguments]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return " ".join((done.stdout + done.stderr).split())

    write_project(tmp_path, {"app.py": LONG_LOOP})
    verdict = gpubench("run", "--out", "run", "--with", "cpu", *flags, "app.py")
    assert "Keep the cpu port" in verdict and "for a stretch of a call," in verdict
    assert (NO_ENTRY in verdict) == bool(flags)
    assert ("as far as the start" in gpubench("apply", "run", "--write")) == bool(flags)


FILLING = """
    import numpy as np
    rows, best = 300, np.zeros((300, 300))
    for y in range(rows):
        for x in range(300):
            for j in range(400):
                if (x * j + y) % 997 > best[y, x]:
                    best[y, x] = (x * j + y) % 997
    print(best.sum())
"""


@pytest.mark.slow
def test_a_loop_whose_first_rows_are_filled_already_is_compared_from_its_start(tmp_path):
    write_project(tmp_path, {"app.py": FILLING})
    command = [sys.executable, "-m", "gpubench", "run", "--out", "run", "--with", "cpu", "app.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "Keep the cpu port" in done.stdout
    (entry,) = tmp_path.glob("run/captures/*/entry")
    assert any(entry.parent.glob("round-*"))
