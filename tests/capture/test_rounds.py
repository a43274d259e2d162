"""A call that is already running is captured between two rounds, and the program is none the wiser.

GPUBENCH_TEST_PYTHONS names other interpreters to try, with `:` between them.
"""

import os
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest

from ports.source.regions import inner_regions
from tests.support.capturing import in_replay, options_for, region_holding, run_for, write_project
from workbench.check.capture import live_capture_env, requests, saved_capture
from workbench.guest.capture import rounds
from workbench.profile.program import guest_environment

PYTHONS = [sys.executable, *filter(None, os.environ.get("GPUBENCH_TEST_PYTHONS", "").split(":"))]
# Between two rounds, and only then, the two accounts are equal.
ROUND = """
        left[0] += 1
        for _ in range(20):
            time.sleep(0.0005)
        right[0] += 1
        total = total + 0.5
"""
HEAD = "import os, sys, time\nleft, right = [0], [0]\nopen('started', 'w').close()\n"
ENDING = "print(left == right, total * 2 == left[0], sys.gettrace())"
WHILE = "while not os.path.exists('stop'):"
PROGRAMS = {
    "main": f"def work():\n    total = 0\n    {WHILE}{ROUND}    {ENDING}\nwork()",
    "module": f"total = 0\nfor work in iter(lambda: os.path.exists('stop'), True):{ROUND}{ENDING}",
    "function": (
        f"def work(left, right):\n    total = 0\n    while True:{ROUND}"
        f"        if os.path.exists('stop'): break\n    {ENDING}\nwork(left, right)"
    ),
}


@pytest.mark.parametrize("python", PYTHONS)
@pytest.mark.parametrize("kind", PROGRAMS)
def test_a_running_loop_is_captured_between_rounds(tmp_path, kind, python):
    project = write_project(tmp_path / "p", {"app.py": (HEAD + PROGRAMS[kind]).encode()})
    run = run_for(project, python=python)
    region, options = region_holding(run, "work"), options_for(run)
    if kind == "main":
        region = inner_regions(run.project(), region, {region.first_line + 3: 1.0})[0]
    env = guest_environment(["capture"], os.environ | live_capture_env(run, [], options))
    with subprocess.Popen([python, "app.py"], cwd=project, env=env, stdout=subprocess.PIPE) as app:
        try:
            while not (project / "started").exists():
                time.sleep(0.02)
            time.sleep(0.1)
            requests._request(run, [region], options, requests.LIVE_REQUESTS, late=True)
            deadline = time.monotonic() + 60
            while not (capture := saved_capture(run, region)) and time.monotonic() < deadline:
                app.send_signal(requests.NEW_REQUEST_SIGNAL)
                time.sleep(0.1)
            app.send_signal(requests.NEW_REQUEST_SIGNAL)  # which drops the frame's copies
            time.sleep(0.05)
        finally:
            (project / "stop").touch()
        assert (app.stdout.read(), app.wait()) == (b"True True None\n", 0)
    assert capture.is_mid_call
    shown = "s = load().scope; print(s['left'] == s['right'] > [0], repr(s.get('total', 0)))"
    assert in_replay(run, capture, shown, python) == "True 0\n"  # as the loop is really entered


@pytest.mark.parametrize(
    ("statement", "is_left"), [("df.loc[i, 'new'] = 1", True), ("x[i] = df.loc[i, 'a']", False)]
)
def test_a_loop_that_may_add_columns_is_left_for_its_entry(tmp_path, statement, is_left):
    (tmp_path / "app.py").write_text(f"for i in range(9):\n    {statement}\n")
    request = SimpleNamespace(project=tmp_path, file="app.py", first_line=1, last_line=2)
    assert rounds._may_add_columns(request) == is_left
