"""What docs/internals/faults.md promises, each with real processes."""

import os
import random
import signal
import subprocess
import sys
import time
from datetime import datetime

import psutil
import pytest

from tests.support.profiling import (
    begin,
    is_running,
    profiling,
    read,
    record,
    wait_until,
    write_app,
)
from workbench.profile import launch
from workbench.profile.control import is_live

slow = pytest.mark.slow
COUNT_SIGNALS = """
    import signal
    seen = []
    signal.signal(int(sys.argv[1]), lambda *_: seen.append(1))
    rest()
    print("ready", flush=True)
    while not seen:
        time.sleep(0.02)
    time.sleep(1)
    sys.exit(10 + len(seen))
    """


def children(process):
    try:
        return psutil.Process(process.pid).children(recursive=True)
    except psutil.NoSuchProcess:
        return []


def kill_gpubench(folder, delay_s, *flags):
    """Kills it that long after the run began. Returns how many seconds the run lacks."""
    folder.mkdir()
    write_app(folder, "print(os.getpid(), flush=True)\ninput()\nopen('survived', 'w')")
    with profiling(folder, *flags, "app.py") as process:
        wait_until((folder / "run/run.json").exists)
        time.sleep(delay_s)
        started = children(process)
        process.kill()
        killed_at = time.time()
        process.wait()
        if pid := process.stdout.readline():  # else it was killed before it started the program
            process.stdin.write("\n")
            process.stdin.flush()
            wait_until((folder / "survived").exists)
            wait_until(lambda: not is_running(int(pid)))
        wait_until(lambda: not any(is_running(child.pid) for child in started))
    recorded = read(folder / "run")
    assert not is_live(recorded.run)
    began_at = datetime.fromisoformat(recorded.info.started_at).timestamp()
    return killed_at - began_at - recorded.profile.elapsed_s


@pytest.mark.parametrize(("delay_s", "flags"), [(0, []), (1.5, ["--blocking"])])
def test_killing_gpubench_leaves_a_run_that_opens_and_a_program_that_runs(tmp_path, delay_s, flags):
    kill_gpubench(tmp_path / "once", delay_s, *flags)


@slow
@pytest.mark.timeout(1800)
def test_a_hundred_kills_lose_at_most_two_seconds_each(tmp_path):
    moments = random.Random(0)
    for index in range(100):
        flags = [[], ["--blocking"], ["--self-sample"]][index % 3]
        assert kill_gpubench(tmp_path / str(index), moments.uniform(0, 4), *flags) <= 2


def test_no_check_worker_outlives_a_killed_gpubench(tmp_path):
    checker = """if True:
        import os, pathlib, signal, sys
        from workbench.guest.messages import doctor
        from workbench.worker import Worker
        from workbench.progress import Progress
        worker = Worker(sys.executable, pathlib.Path(), Progress())
        worker.ask(doctor.driver(), 60)
        print(worker.pid, flush=True)
        os.kill(worker.pid, signal.SIGSTOP)  # so that it cannot notice its pipe closing
        os.kill(os.getpid(), signal.SIGKILL)
        """
    killed = subprocess.run([sys.executable, "-c", checker], cwd=tmp_path, capture_output=True)
    assert wait_until(lambda: not is_running(int(killed.stdout)))


@pytest.mark.parametrize(
    ("ending", "exit_code", "note"),
    [
        ("os.kill(os.getpid(), 9)", -signal.SIGKILL, "killed by SIGKILL"),
        ("import ctypes; ctypes.string_at(0)", -signal.SIGSEGV, "killed by SIGSEGV"),
        ("os._exit(4)", 4, "exit code 4"),
        ("os.execv('/bin/sh', ['sh', '-c', 'exit 6'])", 6, "exit code 6"),
        ("os.fork() and os._exit(8); time.sleep(1)", 8, "exit code 8"),
    ],
)
def test_however_the_program_ends_its_status_and_profile_are_kept(
    tmp_path, ending, exit_code, note
):
    recorded = record(tmp_path, f"rest()\n{ending}")
    assert (recorded.info.state, recorded.info.target.exit_code) == ("finished", exit_code)
    assert note in recorded.info.notes[-1] and "rest" in recorded.names


def test_sampling_follows_an_exec_and_a_change_of_folder(tmp_path):
    program = """
        def after_exec():
            os.chdir("/")
            rest()
        if sys.argv[1:]:
            after_exec()
        else:
            rest()
            os.execv(sys.executable, [sys.executable, __file__, "again"])
        """
    recorded = record(tmp_path, program)
    assert "after_exec" in [caller.function for caller in recorded["rest"].callers]
    assert recorded["rest"].file == "app.py" and recorded.info.target.exit_code == 0


@pytest.mark.parametrize(
    ("send", "number"),
    [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM)],
    ids=["ctrl-c to the group", "a signal to gpubench alone"],
)
def test_a_signal_reaches_the_program_exactly_once(tmp_path, send, number):
    write_app(tmp_path, COUNT_SIGNALS)
    with profiling(tmp_path, "app.py", str(number.value)) as process:
        assert process.stdout.readline() == "ready\n"
        send(process.pid, number)
        process.communicate()
    recorded = read(tmp_path / "run")
    assert process.returncode == recorded.info.target.exit_code == 11
    assert "rest" in recorded.names


def test_when_py_spy_dies_the_gap_is_marked_and_sampling_goes_on(tmp_path):
    program = "rest()\nwhile not os.path.exists('go'):\n    time.sleep(0.05)\nspin()"
    run, recording = begin(tmp_path, program)
    wait_until(lambda: read(run.folder).hotspots)

    def kill_samplers():
        for child in psutil.Process().children():
            if is_running(child.pid) and child.name() == "py-spy":
                os.kill(child.pid, signal.SIGKILL)
        return [gap for gap in read(run.folder).profile.gaps if "SIGKILL" in gap.reason]

    (gap, *_) = wait_until(kill_samplers)
    (tmp_path / "go").touch()
    assert recording.wait().target.exit_code == 0
    recorded = read(run.folder)
    assert gap.end_s > gap.start_s and "spin" in recorded.names
    assert any("py-spy was killed" in note for note in recorded.info.notes)


def test_when_the_disk_fills_the_program_runs_on_and_the_gap_is_marked(tmp_path):
    private_mounts = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    mount = "mkdir -p run && mount -t tmpfs -o size=256k none run"
    if subprocess.run([*private_mounts, mount], cwd=tmp_path, capture_output=True).returncode:
        pytest.skip("cannot mount a small file system here")
    program = """
        rest()
        os.system("cat /dev/zero >> run/samples.filler")
        for step in range(50):  # ever new stacks, to fill the sample file's last block
            name = os.urandom(500).hex()
            exec(f"def f{name}(): time.sleep(0.06)\\nf{name}()")
        sys.exit(3)
        """
    write_app(tmp_path, program)
    keep = f'{mount} && "$@"; cp -r run kept'
    with profiling(tmp_path, "app.py", before=[*private_mounts, keep, "sh"]) as process:
        _, said = process.communicate()
    recorded = read(tmp_path / "kept")
    assert (recorded.info.state, recorded.info.target.exit_code) == ("finished", 3)
    assert "rest" in recorded.names and "No space left" in " ".join(said.split())
    assert any("No space left" in gap.reason for gap in recorded.profile.gaps)


def test_two_runs_at_once_in_one_folder_keep_apart(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_app(tmp_path, "def first(): rest()\ndef second(): rest()\nglobals()[sys.argv[1]]()")
    started = {}
    for name in ("first", "second"):
        run = launch.prepare(launch.LaunchOptions(["app.py", name]))
        options = launch.LaunchOptions([], detached=True, env={"RUN_FOLDER": str(run.folder)})
        started[name] = run, launch.start(run, options)
    for name, (run, recording) in started.items():
        recording.wait()
        assert {caller.function for caller in read(run.folder)["rest"].callers} == {
            name,
            "<module>",
        }


def test_a_source_edited_mid_run_is_shown_as_it_ran(tmp_path):
    recorded = record(tmp_path, "open(__file__, 'w').write('\\n' * 50 + 'edited = 1')\nrest()")
    assert recorded.run.project()["app.py"].lines[recorded["rest"].line - 1] == "def rest():"
