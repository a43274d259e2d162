"""The whole way through by keys, on a real program with the real engine."""

import contextlib
from pathlib import Path

import pytest

from panels.recording import record
from panels.session import Session
from tests.panels.driver import in_event_loop, using
from workbench import containment
from workbench.check.job import CheckOptions
from workbench.profile.control import is_live, stop_program
from workbench.profile.launch import LaunchOptions

PROGRAM = """\
import sys


def total(count):
    result = 0
    for number in range(count):
        result += number * number
    return result


print(total(int(sys.argv[1])))
"""
WRONG_PORT = """\
def total(count):
    return (count - 1) * count * (2 * count - 1) // 6 + 1
"""
LOOPS = """\
import numpy as np


def roots(values):
    result = np.zeros(len(values))
    for i in range(len(values)):
        result[i] = (values[i] * values[i] + 1.0) ** 0.5
    return result


for step in range(40):
    print(f"{roots(np.arange(50_000.0) + step).max():.3f}")
"""
ASKING = "print('got', input('name? '))\ninput()\n"


def options_for(run):
    target = run.info().target
    return CheckOptions(target.python, Path(target.project), budget_s=1)


@pytest.fixture
def start(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runs = []

    def start(source, *arguments):
        Path("app.py").write_text(source)
        runs.append(record(LaunchOptions(["app.py", *arguments]), options_for))
        return Session(runs[-1], options_for)

    yield start
    for run in runs:
        stop_program(run)


@in_event_loop
async def test_a_port_is_rejected_then_edited_then_accepted(start, monkeypatch):
    monkeypatch.delenv("VISUAL", raising=False)
    monkeypatch.setenv("EDITOR", "sed -i 's/ + 1$//'")
    Path("my port.py").write_text(WRONG_PORT)
    session = start(PROGRAM, "20000")
    async with using(session) as user:
        user.app.suspend = contextlib.nullcontext  # there is no terminal to hand to the editor
        await user.sees("ended in")
        await user.press("f")
        await user.enter("total")
        await user.sees("least disruptive")
        await user.press("p")
        await user.enter("my port.py:total")
        await user.sees(r"Run the program again\?", "app.py 20000")
        await user.press("escape")
        assert not session.run.checks()

        await user.press("p", "enter")
        await user.sees(r"Run the program again\?")
        await user.press("y")
        await user.sees("✘ reject")
        await user.press("e")
        await user.sees("✔ keep|~ revise", "The original +│ The user port")
        [check] = session.run.checks()
        assert check.comparison.correct
        assert Path("my port.py").read_text() == WRONG_PORT

        await user.press("X", "m", "enter")
        await user.sees("Saved report.md")
        assert "user port of total" in Path("report.md").read_text()


@in_event_loop
async def test_from_the_profile_to_an_applied_patch_and_back(start):
    async with using(start(LOOPS)) as user:
        await user.sees("ended in", "▶.* roots")
        await user.press("enter", "w")
        await user.pick("cpu")
        await user.sees(r"Run the program again\?")
        await user.press("y")
        await user.sees("def roots_line")
        await user.press("tab")
        await user.sees("CPU +6 +for i in", "parallel")
        await user.press("c")
        await user.sees("✔ keep|~ revise", "on the CPU")
        await user.press("A")
        await user.sees("with the patch")
        await user.press("w", "y")
        await user.sees("Applied")
        assert Path("app.py").read_text() != LOOPS
        await user.press("escape", "u")
        await user.sees("w apply")
        assert Path("app.py").read_text() == LOOPS


@in_event_loop
async def test_input_stop_compare_and_rerun(start):
    session = start(ASKING)
    async with using(session) as user:
        await user.press("7")
        await user.sees(r"name\?")
        await user.press("i")
        await user.enter("[ada]")
        await user.sees(r"got \[ada\]")
        await user.press("q")
        await user.sees("Leave it running", "Stop it")
        await user.press("escape", "S", "y")
        await user.sees("✘ (signal|exit)")
        assert not is_live(session.run)

        await user.press("o")
        await user.sees("app.py .* open")
        await user.press("c")
        await user.sees("No regression")
        await user.press("escape", "R", "y")
        await user.until(lambda: user.app.return_value)
    again = user.app.return_value
    assert again.folder != session.run.folder
    async with using(Session(again, options_for)) as user:
        await user.sees("running", r"name\?")
        await user.press("q", "s")
        await user.until(lambda: not is_live(again))


@in_event_loop
async def test_where_nothing_can_contain_it_the_program_runs_again_only_when_agreed(
    start, monkeypatch
):
    monkeypatch.setattr(containment, "offered_means", lambda: "none")
    Path("port.py").write_text(WRONG_PORT)
    session = start(f"open('runs.txt', 'a').write('x')\n{PROGRAM}", "20000")
    session.may_rerun = True
    async with using(session) as user:
        await user.sees("ended in")
        await user.press("f")
        await user.enter("total")
        await user.sees("least disruptive")
        await user.press("p")
        await user.enter("port.py:total")
        await user.sees("will really happen again")
        await user.press("y", "escape")
        assert Path("runs.txt").read_text() == "x"

        await user.press("p", "enter")
        await user.sees("will really happen again")
        await user.press("U")
        await user.sees("✘ reject")
        assert Path("runs.txt").read_text() == "xx"


@pytest.mark.slow
@in_event_loop
async def test_a_verdict_arrives_while_the_program_runs(start):
    session = start(LOOPS.replace("range(40)", "range(10**9)"))
    session.start_live_checks()
    async with using(session) as user:
        await user.sees("● running", "●checking")
        await user.sees("● running", r"(keep|revise) [\d.]+x program")
    session.stop_live_checks()
