"""Real programs under real py-spy."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.profiling import PRELUDE, begin, is_running, profiling, read, record, write_files
from workbench.profile import recording as recording_module

WORK = Path(__file__).parents[1] / "cases" / "work"
WORK_CASES = json.loads((WORK / "index.json").read_text())
SHOW_ITSELF = """\
    import os, signal, sys
    print(sys.argv, sys.path, __name__, __file__, __spec__ and __spec__.name, os.getcwd())
    print(signal.getsignal(signal.SIGINT), signal.pthread_sigmask(signal.SIG_BLOCK, []))
    print(sys.stdin.read(), getattr(sys.modules.get("sitecustomize"), "OWNER", None))
    import ports, panels, workbench
    print(ports.OWNER, panels.OWNER, workbench.OWNER)
    sys.exit(7)
    """
POOL = """
    import multiprocessing

    def task(_):
        spin()

    if __name__ == "__main__":
        with multiprocessing.get_context(sys.argv[1]).Pool(1) as pool:
            pool.map(task, [0])
    """


@pytest.mark.parametrize(
    ("ours", "program"),
    [([], ["pkg/__main__.py", "--out", "--", "a b"]), (["--self-sample"], ["-m", "pkg", "-h"])],
)
def test_the_program_sees_what_it_sees_under_python(tmp_path, ours, program):
    clashing = ("ports", "panels", "workbench", "sitecustomize")
    write_files(tmp_path, {f"lib/{name}.py": "OWNER = 'user'" for name in clashing})
    write_files(tmp_path, {"pkg/__main__.py": SHOW_ITSELF})
    env = {"PYTHONPATH": f"{tmp_path}/lib:{os.environ.get('PYTHONPATH', tmp_path)}"}
    with profiling(tmp_path, *ours, *program, env=env) as process:
        output, _ = process.communicate("typed")
    bare = subprocess.run(
        [sys.executable, *program], cwd=tmp_path, env=env, input=b"typed", capture_output=True
    )
    assert "typed user\nuser user user" in output
    assert (output, process.returncode) == (bare.stdout.decode(), 7)


@pytest.mark.parametrize("self_sample", [False, True])
def test_computing_and_waiting_are_told_apart(tmp_path, self_sample):
    recorded = record(tmp_path, "spin()\nrest()", self_sample=self_sample)
    assert set(recorded.names[:2]) == {"spin", "rest"}
    assert recorded["spin"].split.python_s > recorded["spin"].time_s / 2
    assert recorded["rest"].split.waiting_s > recorded["rest"].time_s / 2
    assert recorded.info.environment["python"] == sys.version.split()[0]
    assert recorded.profile.gauges[-1].time_s > 0 and recorded.profile.gauges[0].host_rss_bytes


@pytest.mark.parametrize(
    ("method", "self_sample"),
    [
        ("fork", False),
        ("fork", True),
        pytest.param("spawn", False, marks=pytest.mark.slow),
        pytest.param("forkserver", False, marks=pytest.mark.slow),
    ],
)
def test_pool_workers_are_followed(tmp_path, method, self_sample):
    spin = record(tmp_path, POOL, argv=["app.py", method], self_sample=self_sample)["spin"]
    assert spin.in_workers
    task, waits_for_it, *_ = spin.callers
    assert (task.function, waits_for_it.function) == ("task", "<module>")
    assert "pool.map" in (tmp_path / "app.py").read_text().splitlines()[waits_for_it.line - 1]


def test_a_function_that_joblib_pickled_is_found_in_its_file(tmp_path):
    program = "import joblib\njoblib.Parallel(2)([joblib.delayed(spin)()])"
    spin = record(tmp_path, program)["spin"]
    assert (spin.file, spin.in_workers) == ("app.py", True)


def test_under_yama_every_python_process_admits_the_recorder(tmp_path, monkeypatch):
    """Yama cannot be switched on from here, so a stand-in for libc logs the calls."""
    ctypes = """
        import os
        c_ulong = int
        class CDLL:
            def __init__(self, name): pass
            def prctl(self, *arguments): print(os.getpid(), *arguments[:2], file=open("log", "a"))
        """
    write_files(tmp_path, {"edge/ctypes.py": ctypes})
    monkeypatch.setattr(recording_module, "yama_scope", lambda: 1)
    program = """
        if os.fork() == 0:
            os._exit(0)
        os.wait()
        os.system(f"{sys.executable} -c pass")
        print(os.getppid(), file=open("recorder", "w"), end="")
        """
    record(tmp_path, program, env={"PYTHONPATH": "edge"})
    calls = [line.split() for line in (tmp_path / "log").read_text().splitlines()]
    assert len({pid for pid, *_ in calls}) == 3
    grant = (str(0x59616D61), (tmp_path / "recorder").read_text())
    assert {tuple(arguments) for _, *arguments in calls} == {grant}


def test_a_duration_ends_the_recording_and_not_the_program(tmp_path):
    program = "while not os.path.exists('go'):\n    time.sleep(0.05)\nsys.exit(5)"
    run, recording = begin(tmp_path, program, duration_s=0.5)
    info = recording.wait()
    assert (info.state, info.target.exit_code) == ("finished", None)
    assert is_running(info.target.pid) and "left running" in info.notes[-1]
    (tmp_path / "go").touch()
    assert recording.wait_for_exit() == run.info().target.exit_code == 5


@pytest.mark.parametrize(
    "argv", [["pytest", "-q"], pytest.param(["-m", "pytest", "-q"], marks=pytest.mark.slow)]
)
def test_an_installed_program_shows_the_users_code_that_it_runs(tmp_path, argv):
    (tmp_path / "test_it.py").write_text(f"{PRELUDE}\ndef test_it():\n    rest()\n")
    recorded = record(tmp_path, argv=argv, env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})
    assert recorded.info.target.exit_code == 0
    assert recorded.hotspots[0].file == "test_it.py"
    assert recorded["rest"].callers[0].function == "test_it"


@pytest.mark.parametrize(
    ("source", "argv", "message"),
    [
        ("def f(:", ["app.py"], "app.py has a syntax error on line"),
        ("", ["-m", "no_such_module"], "has no module no_such_module"),
        ("1 / 0", ["app.py"], "failed with exit code 1"),
    ],
)
def test_a_program_that_fails_gets_one_message(tmp_path, source, argv, message):
    info = record(tmp_path, source, argv=argv).info
    assert info.target.exit_code == 1
    assert [message in note for note in info.notes if "sampled:" not in note] == [True]


def test_a_program_with_none_of_the_users_code_is_called_that(tmp_path):
    write_files(tmp_path, {"site-packages/tool.py": f"{PRELUDE}\nrest()"})
    recorded = record(tmp_path, argv=["site-packages/tool.py"])
    assert not recorded.hotspots and "pip install -e" in recorded.info.notes[-1]


def test_a_very_short_program_is_called_that(tmp_path, monkeypatch):
    monkeypatch.setattr("workbench.profile.notes.SHORT_PROGRAM_S", 60)  # whatever the load
    assert "too short to profile" in record(tmp_path, "pass").info.notes[-1]


@pytest.mark.slow
@pytest.mark.parametrize("case", WORK_CASES, ids=lambda case: case["name"])
def test_the_hot_function_of_each_work_program_is_in_the_top_three(tmp_path, case):
    shutil.copytree(WORK, tmp_path / "work")
    with profiling(tmp_path / "work", *case["command"]) as process:
        process.communicate()
    top = [(each.function, each.file) for each in read(tmp_path / "work/run").hotspots[:3]]
    assert (case["hot_function"], case["hot_file"]) in top
