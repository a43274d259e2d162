"""The real command in a real pseudo-terminal."""

import re
import subprocess
import sys

import psutil
import pytest

from benchmarks.tui_terminal import Terminal
from tests.support.sample_run import sample_run
from workbench.profile.control import is_live, stop_program
from workbench.record.store import Run

WAITING = """\
import sys

def spin():
    return sum(number * number for number in range(3_000_000))

spin()
print("\\x1b[?47h\\x1b]0;stolen\\x07[bold]ready")
print("heard", input())
input()
"""
COLOUR = re.compile(rb"\x1b\[(?:\d+;)*(?:[34][0-8]|9[0-7]|10[0-7])(?:;\d+)*m")


@pytest.fixture
def run(tmp_path):
    (tmp_path / "app.py").write_text(WAITING)
    yield Run(tmp_path / "run")
    stop_program(Run(tmp_path / "run"))


def test_a_hang_up_costs_nothing_and_the_run_is_picked_up_again(run, tmp_path):
    with Terminal(["--out", "run", "app.py"], tmp_path, env={"TERM": "screen"}) as first:
        first.wait_for(r"\[bold\]ready")
        first.hang_up()
    assert b"\x1b]0;stolen" not in first.received and b"\x1b[?47h" not in first.received
    assert b"38;5;" not in first.received and b"38;2;" not in first.received  # sixteen colours
    assert COLOUR.search(first.received)
    program = psutil.Process(run.info().target.pid)
    assert is_live(run) and program.is_running()

    with Terminal(["run"], tmp_path, env={"NO_COLOR": "1"}) as second:
        second.wait_for("running")
        second.press("i")
        second.wait_for("standard input")
        second.press("again\r")
        second.wait_for("heard again")
        second.resize(200, 50)
        second.wait_for("This hotspot")
        second.press("q")
        second.wait_for("Leave it running")
        second.press("l")
        second.wait_for("still being recorded. Open it with: gpubench tui run")
        assert second.process.wait(30) == 0
    assert not COLOUR.search(second.received)
    assert is_live(run) and program.is_running()


def test_quitting_detaches_from_a_process_and_leaves_it_running(run, tmp_path):
    allow_any_tracer = (
        "import ctypes; ctypes.CDLL(None).prctl(0x59616D61, ctypes.c_long(-1), 0, 0, 0)\n"
    )
    (tmp_path / "app.py").write_text(allow_any_tracer + WAITING)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-u", "app.py"], cwd=tmp_path, **pipes) as program:
        program.stdout.readline()
        with Terminal(["--out", "run", "--pid", str(program.pid)], tmp_path) as terminal:
            terminal.wait_for("running")
            terminal.press("q")
            terminal.wait_for("Detach")
            terminal.press("s")
            terminal.wait_for("The run is saved")
        assert program.poll() is None
        program.kill()


def test_a_key_typed_after_q_does_no_harm(tmp_path):
    sample_run(tmp_path / "run")
    with Terminal(["run"], tmp_path) as terminal:
        terminal.wait_for("Hotspots by")
        terminal.press("q2")
        terminal.wait_for("The run is saved")
        assert terminal.process.wait(30) == 0


def test_without_a_terminal_it_points_to_run(tmp_path):
    command = [sys.executable, "-m", "gpubench", "tui", "app.py"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 2 and "`gpubench run`" in result.stderr
    assert not list(tmp_path.iterdir())
