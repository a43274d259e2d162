"""The detached recorder, its socket, and attaching to a running program."""

import os
import signal
import stat
import subprocess
import sys

import pytest

from tests.support.profiling import begin, is_running, profiling, read, wait_until, write_app
from workbench.errors import WorkbenchError
from workbench.profile import control
from workbench.profile.launch import LaunchOptions, prepare
from workbench.profile.output_relay import MAX_FILE_BYTES

ECHO = """
    print("tty", sys.stdout.isatty())
    while True:
        print("got", input())
    """


def printed(run, text):
    return wait_until(lambda: text in control.output_tail(run, 1000))


def test_a_detached_program_takes_input_and_stops_on_request(tmp_path):
    out = tmp_path / ("far too long for a socket's address " * 4) / "run"
    run, recording = begin(tmp_path, ECHO, detached=True, out=out)
    assert control.is_live(run)
    printed(run, b"tty True\n")
    socket = run.path(control.SOCKET_FILE)
    wait_until(lambda: socket.exists() and stat.S_IMODE(socket.stat().st_mode) == 0o600)
    assert stat.S_IMODE(out.stat().st_mode) == 0o700
    control.send_input(run, "[bold]é\n")
    printed(run, "got [bold]é\n".encode())
    with pytest.raises(WorkbenchError, match="limited"):
        control.send_input(run, "x" * 5000)
    control.stop_program(run)
    assert recording.wait().target.exit_code == -signal.SIGINT
    assert not control.is_live(run) and not socket.exists()


def test_a_program_can_be_stopped_while_its_recorder_is_still_starting(tmp_path):
    run, recording = begin(tmp_path, "time.sleep(600)", detached=True)
    control.stop_program(run)
    assert recording.wait().target.exit_code not in (0, None)
    control.stop_program(run)  # too late, which is no error


def test_a_flood_of_output_takes_bounded_room(tmp_path):
    flood = "for _ in range(300):\n    print('x' * 100_000)\nprint('the end')"
    run, recording = begin(tmp_path, flood, detached=True)
    recording.wait()
    printed(run, b"x\nthe end\n")
    assert sum(path.stat().st_size for path in run.folder.glob("output*")) < 2.1 * MAX_FILE_BYTES
    assert len(control.output_tail(run, MAX_FILE_BYTES)) == MAX_FILE_BYTES


def test_a_hang_up_ends_neither_the_program_nor_the_recording(tmp_path):
    write_app(tmp_path, "while not os.path.exists('go'):\n    time.sleep(0.05)\nrest()")
    front = """if True:
        import os, pathlib, signal
        from workbench.profile import launch
        options = launch.LaunchOptions(["app.py"], out=pathlib.Path("run"), detached=True)
        launch.start(launch.prepare(options), options)
        os.killpg(0, signal.SIGHUP)
        """
    env = {**os.environ, "RUN_FOLDER": "run"}
    done = subprocess.run([sys.executable, "-c", front], cwd=tmp_path, env=env, process_group=0)
    (tmp_path / "go").touch()
    assert done.returncode == -signal.SIGHUP
    wait_until(lambda: not control.is_live(read(tmp_path / "run").run))
    recorded = read(tmp_path / "run")
    assert recorded.info.target.exit_code == 0 and "rest" in recorded.names


def test_a_detached_program_prints_on_after_its_recorder_is_killed(tmp_path):
    program = """
        recorder = os.getppid()
        os.kill(recorder, 9)
        while os.getppid() == recorder:
            time.sleep(0.01)
        print("x" * 1_000_000, "still here")
        """
    run, recording = begin(tmp_path, program, detached=True)
    assert recording.wait().state == "recording"
    assert printed(run, b"still here") and not control.is_live(run)


def test_detaching_from_a_running_program_leaves_it_running(tmp_path):
    consent = "import ctypes\nctypes.CDLL(None).prctl(0x59616D61, ctypes.c_long(-1), 0, 0, 0)\n"
    write_app(tmp_path, f"{consent}def serve():\n    print()\n    input()\nserve()")
    command = [sys.executable, "-X", "utf8", "-u", "app.py", "-v"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    (tmp_path / "elsewhere").mkdir()
    with subprocess.Popen(command, cwd=tmp_path, **pipes) as program:
        program.stdout.readline()
        with profiling(tmp_path / "elsewhere", "--pid", str(program.pid)) as process:
            folder = tmp_path / "elsewhere/run"
            wait_until(lambda: (folder / "run.json").exists() and read(folder).hotspots)
            process.send_signal(signal.SIGINT)
            assert process.wait() == 0
        assert is_running(program.pid)
        program.communicate(b"\n")
    recorded = read(folder)
    assert recorded.names == ["serve"] and program.returncode == 0
    assert recorded.info.target.attached and recorded.info.target.argv == ("app.py", "-v")


def test_only_a_running_python_can_be_attached_to():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other:
        with pytest.raises(WorkbenchError, match=f"Cannot attach to process {other.pid}"):
            prepare(LaunchOptions((), pid=other.pid))
        other.communicate()
    with pytest.raises(WorkbenchError, match="There is no process"):
        prepare(LaunchOptions((), pid=other.pid))
