"""What a user must see, and be able to do, at 80x24 with arrows and Enter."""

import re
import string
import sys
from dataclasses import replace

import pytest
from textual import events
from textual.keys import Keys

from panels.screens.dialogs import Dialog
from panels.screens.palette import Palette
from ports.advise.advice import Recommendation
from ports.port import Blocker, LineNote
from ports.source.project import Project
from tests.panels import records
from tests.panels.driver import in_event_loop, using
from tests.panels.records import KEPT, StillSession, snapshot
from workbench.doctor import readiness
from workbench.doctor.environment import Problem
from workbench.record.check import Check, Judgement

NO_CUPY = Problem("cupy is not installed", "pip install cupy-cuda13x")


def with_finding(shown, **changes):
    finding = replace(shown.findings.hotspots[0], **changes)
    return replace(shown, findings=replace(shown.findings, hotspots=(finding,)))


@in_event_loop
async def test_the_cursor_starts_on_what_can_run_and_libraries_come_from_a_menu():
    shown = snapshot(checks=(), unready={"cupy": NO_CUPY, "cuda": NO_CUPY})
    options = (*shown.findings.hotspots[0].recommendations, Recommendation("cpu", "port", "Numba."))
    async with using(StillSession(with_finding(shown, recommendations=options))) as user:
        await user.sees("smooth .* try cpu")
        await user.press("enter")
        await user.sees("▶ try cpu", "try cupy +cannot run here +cupy is not installed")
        await user.press("up")
        await user.sees("pip install cupy-cuda13x", "This cannot run here")
        asked = []
        user.app.post = asked.append
        await user.press("w", "pagedown", "pagedown", "pagedown")
        await user.sees("cuda +CUDA C..: cupy is not installed")
        await user.press("pageup", "pageup", "pageup")
        await user.pick("cuda-tf32")
        assert [message.library for message in asked] == ["cuda-tf32"]


def test_readiness_names_a_missing_library_and_a_missing_gpu(monkeypatch):
    monkeypatch.setattr(readiness, "has_gpu", lambda: False)
    unready = readiness.unready_libraries(None)
    assert "cpu" not in unready and {"cuda", "cuda-tf32", "torch-compile"} <= unready.keys()
    monkeypatch.setattr(readiness, "driver_problem", lambda driver: None)
    unready = readiness.unready_libraries(sys.executable)
    assert unready.keys().isdisjoint({"cpu", "cuda", "numba-cuda"})
    assert "numba-cuda-mlir" in unready["numba-cuda-mlir"].remedy


@in_event_loop
async def test_each_gain_says_what_it_is_for_and_the_transfers_are_in_view():
    reason = "It is correct. " * 18  # as long as a real one gets
    kept = replace(KEPT, judgement=replace(KEPT.judgement, reason=reason, next_step=reason))
    others = [replace(records.DECLINED, library=name) for name in "abcdefg"]
    async with using(StillSession(snapshot(checks=(kept, *others)))) as user:
        await user.sees("keep 2.9x program")
        await user.press("enter")
        await user.sees("keep 2.9x program")
        await user.press("enter")
        await user.sees(r"50x for a call, 2.9x for the program \(est", "host to device 60 ms")
        await user.sees("def smooth.*\n.*on_device = cp", r"on_device.get\(out=grid\)")
        await user.press("v")
        await user.sees("a call +program", "host to device +60 ms", "device to host +60 ms")
        asked = []
        user.app.post = asked.append
        await user.press("d", "c")
        assert [message.thorough for message in asked] == [True, False]


@in_event_loop
async def test_other_users_load_is_theirs_on_every_page():
    async with using(StillSession(snapshot())) as user:
        for view in "145":
            await user.press(view)
            await user.sees("GPU +max 80%", "░ others 10%", "░ others 10 GB")
            assert "90%" not in user.screen and "29 GB" not in user.screen


@in_event_loop
async def test_a_long_hot_line_is_whole_and_stays_in_view():
    terms = " + ".join(f"weight_{n} * x" for n in range(8))
    source = "def smooth(x):\n" + "    x += 1\n" * 70 + f"    x = {terms} + last\n" + "    x\n" * 70
    hotspot = replace(records.SMOOTH, line=1, last_line=142, line_s={72: 9.0, 2: 1.0})
    shown = with_finding(snapshot(project=Project({"app.py": source}.get)), hotspot=hotspot)
    async with using(StillSession(shown), (200, 60)) as user:
        for size in ((200, 60), (80, 24), (140, 30), (80, 24)):
            await user.pilot.resize_terminal(*size)
            await user.sees("90% .* 72 +x = weight_0", "last", *(f"weight_{n}" for n in range(8)))
        await user.press("tab", "home")
        await user.pilot.resize_terminal(90, 26)
        await user.sees("1 def smooth")


@in_event_loop
async def test_each_line_says_where_it_runs_and_where_transfers_fall():
    notes = (
        LineNote("app.py", 9, "host", "stays in Python", "python"),
        LineNote("app.py", 10, "parallel", "one kernel", "gpu"),
        LineNote("app.py", 11, "host", "stays in Python", "python", "brings back grid"),
        LineNote("app.py", 5, "parallel", "a helper's kernel", "gpu"),
    )
    port = replace(KEPT.port, notes=notes, parts={"island": ""})
    outlined = replace(
        KEPT, port=port, blockers=(Blocker("app.py", 11, "it plots", 0.2, edit="Plot less."),)
    )
    skipped = Check("app.py:8", "cuda", KEPT.region, Judgement("unverified", "Skipped: no gain."))
    async with using(StillSession(snapshot(checks=(outlined, skipped)))) as user:
        await user.press("enter", "enter", "tab")
        await user.sees(" py +9 +for i", "GPU +10 +grid", " py +11 .*\n +⇅ brings back grid")
        await user.sees("↳ it plots", r"⇅ inputs go to the GPU \(32 MB")
        await user.press("end")
        await user.sees("GPU +5 +return np.random", "⇅ results come back")
        await user.press("v")
        await user.sees("cuda +- skipped")
        await user.press("pagedown")
        await user.sees("20% app.py:11 +it plots. Plot less.")


@in_event_loop
async def test_dialogs_take_arrows_and_enter_and_start_on_a_safe_answer():
    async with using(StillSession(snapshot())) as user:
        await user.press("X", "down", "down", "up", "enter")
        await user.sees("Name a new file", "report.md")
        await user.press("escape", "R")
        await user.sees("runs for real", "▶ esc +Go back")
        await user.press("enter", "question_mark", "down", "enter")
        assert not isinstance(user.app.screen, Dialog)


@pytest.mark.parametrize("typed", ["", "zz"], ids=["all commands", "no command"])
@in_event_loop
async def test_no_key_crashes_the_palette(typed):
    leaving = {"enter", "escape", "ctrl+c", "ctrl+q"}
    named = [(key.value, None) for key in Keys if re.fullmatch(r"[\w+]+", key.value)]
    keys = [*named, *((letter, letter) for letter in string.punctuation + "é模")]
    async with using(StillSession(snapshot())) as user:
        await user.press("colon", *typed)
        for key, character in keys:
            if key not in leaving:
                user.app.post_message(events.Key(key, character))
        user.app.post_message(events.Paste("[/]\x1b[2J\nsort"))
        await user.pilot.pause()
        await user.press("z", "z")
        await user.sees("No command")
        assert isinstance(user.app.screen, Palette)
        await user.press("enter")
        await user.sees("Hotspots by worth")


@in_event_loop
async def test_a_notebooks_places_are_cell_and_line():
    file = ".gpubench/study.ipynb.py"
    hotspot = replace(records.LOAD, file=file, line=5, last_line=6, line_s={6: 4.0}, cell=2)
    script = "# %% cell 1\nimport time\n\n# %% cell 2\ndef load():\n    time.sleep(4)\n"
    advice = Recommendation("cpu", "stay", "It waits.", (f"Led by {file}:6",))
    shown = snapshot(project=Project({file: script}.get))
    shown = with_finding(shown, hotspot=hotspot, recommendations=(advice,), checks=())
    async with using(StillSession(shown)) as user:
        await user.sees("study.ipynb, cell 2, line 1", "100% .* 2 +time.sleep")
        await user.press("enter")
        await user.sees("Led by study.ipynb, cell 2, line 2")
        assert ".gpubench" not in user.screen


@in_event_loop
async def test_verdicts_are_awaited_after_the_program_has_ended():
    session = StillSession(snapshot(checks=(), checking="Comparing the cuda port"))
    async with using(session) as user:
        await user.sees("●checking", "by themselves. Comparing the cuda port")
        session.shown = snapshot()
        await user.sees("keep 2.9x program")
        assert "checking" not in user.screen
