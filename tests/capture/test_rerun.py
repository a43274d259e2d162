"""When the program is run again, for how long, and what is said when nothing can be captured."""

import os
import subprocess
import sys
import time
from dataclasses import replace

import pytest

from tests.support.capturing import (
    capture_of,
    captured,
    options_for,
    region_holding,
    run_for,
    write_project,
)
from workbench.check.capture import capture_regions, live_capture_env, rerun, saved_capture
from workbench.check.capture.stdin import COPY_FILE
from workbench.profile.launch import LaunchOptions, prepare, start
from workbench.profile.program import guest_environment
from workbench.progress import Progress


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("def work(rows): pass\nwork(k for k in [])", "`rows` is a builtins.generator"),
        ("def work(log): pass\nwork(open('log', 'w+'))", "`log` is a _io.TextIOWrapper"),
        ("def work(x): yield x\nlist(work(1))", "is a generator"),
        ("def work(x): pass\nwork(bytes(3_000_000))", "there is room for 1 MB"),
        ("def work(): pass", "did not run this code"),
        ("def work(): pass\n1 / 0", "status 1 (ZeroDivisionError: division by zero)"),
        ("import sys\ndef work(text): pass\nwork(sys.stdin.read())", "reads standard input"),
        ("import numba\ndef work(x): pass\nnumba.njit(work)(1)", "compiled by Numba"),
    ],
)
def test_what_cannot_be_captured_is_named(tmp_path, source, reason):
    assert reason in captured(tmp_path, source, capture_limit_bytes=10**6)[1]


def test_facts_are_kept_where_the_values_cannot_be(tmp_path):
    run, _ = captured(tmp_path, "def work(n, rows): pass\nwork(3, (k for k in []))")
    assert run.facts(region_holding(run, "def work")).calls[0].scope["n"].kind == "scalar"


def test_one_rerun_serves_all_regions_and_is_not_repeated(tmp_path):
    source = "def first(): pass\ndef second(): pass\nfirst(), second()"
    run = run_for(write_project(tmp_path / "p", {"app.py": source}))
    regions, said = [region_holding(run, f"def {name}") for name in ("first", "second")], []
    for _ in range(2):
        found = capture_regions(run, regions, options_for(run), Progress(said.append))
        assert [capture.facts.calls_seen for capture in found.values()] == [1, 1]
    assert said == ["Running the program again to capture first, second"]


def test_a_long_program_is_stopped_once_nothing_new_comes(tmp_path, monkeypatch):
    monkeypatch.setattr(rerun, "PATIENCE_S", 0.2)
    source = "import time\ndef work(): time.sleep(0.01)\nwhile True: work()"
    run = run_for(write_project(tmp_path / "p", {"app.py": source}), wall_s=3600.0)
    assert not capture_of(run, region_holding(run, "def work")).facts.saw_every_call


def test_a_rerun_gets_the_input_that_was_kept(tmp_path):
    source = "import sys\ndef work(words): pass\nwork(sys.stdin.read().split())"
    run = run_for(write_project(tmp_path / "p", {"app.py": source}))
    run.path(COPY_FILE).write_text("a b c")
    assert capture_of(run, region_holding(run, "def work")).facts.calls[0].scope["words"].shape == (
        3,
    )


def test_an_edited_program_is_not_rerun(tmp_path):
    run = run_for(write_project(tmp_path / "p", {"app.py": "def work(): pass\nwork()"}))
    (tmp_path / "p/app.py").write_text("def work(): return 1\nwork()")
    assert "app.py has changed" in capture_of(run, region_holding(run, "def work"))


@pytest.mark.parametrize("ending", ["work(0)", "raise KeyboardInterrupt"])
def test_capturing_in_the_first_run_changes_nothing_that_the_program_shows(tmp_path, ending):
    source = f'''
        import atexit, sys
        def work(n):
            """Doubles."""
            return 2 // n
        atexit.register(print, "bye")
        print(work.__doc__, __name__, __file__, __spec__, sys.argv, sys.path[0], sorted(globals()))
        for n in range(200_000):
            work(n + 1)
        {ending}
    '''
    project = write_project(tmp_path / "p", {"app.py": source})
    run = run_for(project)
    region = region_holding(run, "def work")
    extra = live_capture_env(run, [region], options_for(run))
    bare, watched = (
        subprocess.run(
            [sys.executable, "app.py"], cwd=project, env=env, capture_output=True, text=True
        )
        for env in (os.environ, guest_environment(["capture"], os.environ | extra))
    )
    assert (watched.returncode, watched.stdout, watched.stderr) == (
        bare.returncode,
        bare.stdout,
        bare.stderr,
    )
    facts = capture_of(run, region, rerun=False).facts
    assert facts.calls_seen < 200_000 and not facts.saw_every_call  # it stopped watching


def test_a_running_program_hands_over_its_next_calls(tmp_path):
    source = """
        import os, time
        def work(step): sum(range(200_000))
        work(0)
        open("started", "w").close()
        while not os.path.exists("stop"): work(1)
    """
    project = write_project(tmp_path / "p", {"app.py": source})
    launch = LaunchOptions(("app.py",), out=tmp_path / "run", cwd=project, detached=True)
    run = prepare(launch)
    options = options_for(run, rerun=False)
    recording = start(run, replace(launch, env=live_capture_env(run, [], options)))
    try:
        while not (project / "started").exists():
            time.sleep(0.02)
        region = region_holding(run, "def work")
        capture = capture_regions(run, [region], options, Progress())[region]
    finally:
        (project / "stop").touch()
        recording.wait()
    assert not capture.facts.saw_every_call and saved_capture(run, region)


def test_a_watched_function_still_runs_where_there_is_no_hook(tmp_path):
    source = """
        import marshal, subprocess, sys
        def work(n): return n + 1
        code = f"__import__('marshal').loads({marshal.dumps(work.__code__)})"
        job = f"print(type(lambda: 0)({code}, {{}})(1))"
        print(subprocess.run([sys.executable, "-I", "-c", job], capture_output=True).stdout)
    """
    run = run_for(project := write_project(tmp_path / "p", {"app.py": source}))
    extra = live_capture_env(run, [region_holding(run, "def work")], options_for(run))
    env = guest_environment(["capture"], os.environ | extra)
    done = subprocess.run([sys.executable, "app.py"], cwd=project, env=env, capture_output=True)
    assert done.stdout == b"b'2\\n'\n"
