"""A call that is already running is captured between two rounds, and the program is none the wiser.

GPUBENCH_TEST_PYTHONS names other interpreters to try, with `:` between them.
"""

import os
import shutil
import subprocess
import sys
import time

import pytest

from ports.facts import RegionFacts
from ports.source.regions import inner_regions
from tests.support.capturing import (
    captured_while_running,
    in_replay,
    options_for,
    region_holding,
    run_for,
    write_project,
)
from workbench.check.capture import live_capture_env, requests, saved_capture
from workbench.profile.program import guest_environment

PYTHONS = [sys.executable, *filter(None, os.environ.get("GPUBENCH_TEST_PYTHONS", "").split(":"))]
# Between two rounds, and only then, the two accounts are equal.
ROUND = """
        left[0] += 1
        for _ in range(20):
            sum(range(20_000))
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
    region = region_holding(run, "work")
    if kind == "main":
        region = inner_regions(run.project(), region, {region.first_line + 3: 1.0})[0]
    capture, printed = captured_while_running(run, region)
    assert printed == b"True True None\n"
    assert capture.is_mid_call
    shown = "s = load().scope; print(s['left'] == s['right'] > [0])"
    assert in_replay(run, capture, shown, python) == "True\n"


CALLED_AGAIN = f"""
def work(total=0):
    for _ in range(50):
        total += sum(range(2000)) / 2
{WHILE}
    work()
"""


def test_a_loop_that_is_entered_again_is_captured_at_its_start_and_read_once(tmp_path):
    project = write_project(tmp_path / "p", {"app.py": (HEAD + CALLED_AGAIN).encode()})
    run = run_for(project)
    function = region_holding(run, "def work")
    loop = inner_regions(run.project(), function, {function.first_line + 2: 1.0})[0]
    captured_while_running(run, loop, linger_s=0.3)
    capture, again = saved_capture(run, loop), saved_capture(run, loop)
    assert not capture.is_mid_call
    assert in_replay(run, capture, "print(repr(load().scope['total']))") == "0\n"
    assert capture.facts.calls[0].scope is again.facts.calls[0].scope
    assert run.facts(loop) is again.facts
    run.write(run.capture_folder(loop) / "facts.json", other := RegionFacts(loop, ()))
    assert run.facts(loop) == other


NATIVE_WAITS = """
#include <time.h>
int interrupted(int waits) {
    int count = 0;
    for (struct timespec moment = {0, 100000}; waits--; count += nanosleep(&moment, 0) != 0)
        for (volatile int busy = 0; busy < 100000; busy++);
    return count;
}
"""
WAITING = """
    import ctypes, os
    count = 0
    open("started", "w").close()
    while not os.path.exists("stop"):
        count += ctypes.CDLL("./waits.so").interrupted(20)
    print(count)
"""


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_capturing_interrupts_no_wait_in_native_code(tmp_path):
    project = write_project(tmp_path / "p", {"app.py": WAITING, "waits.c": NATIVE_WAITS})
    subprocess.run(["cc", "-shared", "-fPIC", "waits.c", "-o", "waits.so"], cwd=project, check=True)
    run = run_for(project)
    capture, printed = captured_while_running(run, region_holding(run, "while"), linger_s=1.0)
    assert capture and printed == b"0\n"


BUSY_EVENT_LOOP = """
    import asyncio, signal, sys, time
    next(m for n, m in sys.modules.items() if n.endswith("capture.ticks")).TICK_S = 0.001
    async def main():
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, print)
        while time.process_time() < 6:
            sum(range(10_000))
    asyncio.run(main())
"""


@pytest.mark.slow
def test_ticks_do_not_fill_an_event_loops_queue_of_signals(tmp_path):
    run = run_for(project := write_project(tmp_path / "p", {"app.py": BUSY_EVENT_LOOP}))
    env = guest_environment(["capture"], os.environ | live_capture_env(run, [], options_for(run)))
    done = subprocess.run([sys.executable, "app.py"], cwd=project, env=env, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")


def test_a_recursion_under_way_is_not_taken_for_calls_and_gets_its_speed_back(tmp_path):
    source = """
        import os
        def work(n):
            return n if n < 2 else work(n - 1) + work(n - 2) if n < 99 else wait()
        def wait():
            open('started', 'w').close()
            plain = work.__code__
            while work.__code__ is plain:
                work(10)
            while '__gpubench_watch__' in work.__code__.co_consts:
                work(10)
        work(99)
        work(5)
    """
    run = run_for(project := write_project(tmp_path / "p", {"app.py": source}))
    region, options = region_holding(run, "def work"), options_for(run)
    env = guest_environment(["capture"], os.environ | live_capture_env(run, [], options))
    with subprocess.Popen([sys.executable, "app.py"], cwd=project, env=env) as app:
        try:
            while not (project / "started").exists() and app.poll() is None:
                time.sleep(0.02)
            requests._request(run, [region], options, requests.LIVE_REQUESTS, late=True)
            assert app.wait(60) == 0
        finally:
            app.kill()
    assert saved_capture(run, region) is None
