"""The screens, driven by keys over a made-up run."""

import threading
from dataclasses import replace

import pytest
from textual import events

from ports.source.project import Project
from tests.panels import records
from tests.panels.driver import in_event_loop, using
from tests.panels.records import StillSession, snapshot
from workbench.errors import WorkbenchError
from workbench.record.balance import Balance, RankTime
from workbench.record.check import Tuning
from workbench.record.findings import Finding


def with_findings(shown, **changes):
    return replace(shown, findings=replace(shown.findings, **changes))


@in_event_loop
async def test_from_a_hotspot_to_its_patch_and_back():
    async with using(StillSession(snapshot())) as user:
        await user.sees(r"▶ +75%.* smooth", r"80% .* 10 +grid\[1:-1\]", "Test GPU", "step 2")
        await user.press("enter")
        await user.sees(r"grid: float64\[2000, 2000\]", "1 of 1 calls", "would be 4x faster")
        await user.press("enter")
        await user.sees(r"on_device = cp.asarray\(grid\)")
        await user.press("v")
        await user.sees("✔ keep", r"15 s .*│ 300 ms", r"kernels +150 ms +50%", r"2.9x est\.")
        await user.press("end")
        await user.sees("the device's limit")
        await user.press("n")
        await user.sees("✘ reject +The answer differs", "3 of 100")
        await user.press("n")
        await user.sees(r"declined +app.py:11: grid\[i\] carries")
        await user.press("a")
        await user.sees(r"- def smooth\(grid, steps\): +│ \+ @ported", r"fast.py \(new file\)")
        await user.press("escape", "escape", "escape")
        await user.sees("Hotspots by worth")


@in_event_loop
async def test_the_cursor_stays_on_its_hotspot_when_rows_reorder():
    async with using(StillSession(snapshot())) as user:
        await user.press("down")
        await user.sees("▶.* load", "2 of 2", "app.py:4")
        await user.press("s", "s")
        await user.sees("by name", "▶.* load", "1 of 2")


@in_event_loop
async def test_search_narrows_the_hotspots_until_escape():
    async with using(StillSession(snapshot())) as user:
        await user.press("slash", *"LOA", "enter")
        await user.sees("▶.* load", "Esc shows them all")
        assert "75%" not in user.screen
        await user.press("escape")
        await user.sees("75%")


@in_event_loop
async def test_a_prompt_answered_twice_closes_once():
    async with using(StillSession(snapshot())) as user:
        await user.press("slash", "l")
        field = user.app.focused
        await field.action_submit()
        await field.action_submit()
        await user.sees("with 'l'", "▶.* load")


@in_event_loop
async def test_the_flame_graph_zooms_and_unfolds_libraries():
    async with using(StillSession(snapshot())) as user:
        await user.press("2")
        await user.sees("▏smooth +▏load", "▏random")
        assert "_fill" not in user.screen
        await user.press("down", "down", "right", "enter", "f")
        await user.sees("(?m)^▶load", "(?m)^▏_fill", r"load \(app.py:5\): 4 s")
        await user.press("escape", "p")
        await user.sees("MainThread", "▏smooth")
        await user.press("3")
        await user.sees("1 of 4", "15 s +smooth")
        await user.press("down")
        await user.sees(r"Called by.*\n +15 s +<module>")


@in_event_loop
async def test_a_stretch_of_the_timeline_filters_the_hotspots():
    session = StillSession(snapshot(trace=records.TRACE))
    async with using(session) as user:
        await user.press("4")
        await user.sees("█ smooth +▓ load", "kernels +■", "not recorded from 19 s to 20 s: disk")
        await user.sees("NVTX +▏solve")
        await user.press("L", "space", "L", "enter")
        await user.sees("Hotspots by worth · from 3.23 s to 6.77 s")
        await user.press("escape")
        assert session.during is None


@in_event_loop
async def test_gpus_and_trace_findings():
    async with using(StillSession(snapshot(trace=records.TRACE))) as user:
        await user.press("5")
        await user.sees("this program 19 GB +░ others 10 GB", "power_w: not supported")
        await user.press("6")
        await user.sees("2 s +A copy in a loop +app.py:11", r"np.sqrt\(grid\[i\]\)", "Hoist it")


@in_event_loop
async def test_the_timeline_shows_the_balance_of_ranks():
    balance = Balance((RankTime(0, 9.0, 1.0, 0.0, 0.0), RankTime(1, 3.0, 7.0, 0.0, 0.0)), 1.5, 0.4)
    async with using(StillSession(with_findings(snapshot(), balance=balance))) as user:
        await user.sees("2 ranks")
        await user.press("4", "end")
        await user.sees("computes 1.5x the mean; communication is 40%", "rank 1 +3 s +7 s")


@in_event_loop
async def test_output_holds_still_while_it_is_read():
    session = StillSession(snapshot(output=b"".join(b"line %d\n" % n for n in range(100))))
    async with using(session) as user:
        await user.press("7")
        await user.sees("line 99")
        await user.press("home")
        session.shown = snapshot(output=session.shown.output[20:] + b"the end\n")
        user.app.perform("Reading", lambda progress: None)
        await user.until(lambda: user.app.snapshot.output.endswith(b"the end\n"))
        await user.sees("line 0 ")
        await user.press("end")
        await user.sees("the end")


@in_event_loop
async def test_without_a_gpu_the_reason_is_given():
    async with using(StillSession(snapshot(gpu=False))) as user:
        await user.press("5")
        await user.sees("No GPU readings: no driver")


@in_event_loop
async def test_help_follows_the_focus_and_the_palette_runs_commands():
    async with using(StillSession(snapshot())) as user:
        await user.press("tab", "question_mark")
        await user.sees("Each line's part", "Sort by worth")
        await user.press("escape", "colon", *"theme")
        await user.until(lambda: "Change the theme" in user.screen and "Go back" not in user.screen)
        await user.press("enter")
        await user.until(lambda: user.app.theme == "textual-dark")


@in_event_loop
async def test_the_users_text_stays_text():
    name = "[bold]a[i]\x1b[2J"
    hotspot = replace(records.SMOOTH, function=name, file="[/x].py")
    shown = snapshot(
        output=b"\x1b]0;title\x07\x1b[31m[bold]red[/]\n10%\r99%\n",
        project=Project({"[/x].py": records.SOURCE}.get),
    )
    async with using(StillSession(with_findings(shown, hotspots=(Finding(hotspot),)))) as user:
        await user.sees(r"\[bold\]a\[i\]", r"─ \[/x\].py:8", r" \[bold\]red\[/\]", " 99%")
        await user.press("enter")
        await user.sees("Nothing to offer")
        assert "\x1b" not in user.screen


@pytest.mark.parametrize("size", [(30, 8), (200, 50)])
@in_event_loop
async def test_every_screen_survives_a_resize(size):
    async with using(StillSession(snapshot(trace=records.TRACE))) as user:
        await user.pilot.resize_terminal(*size)
        await user.press(*"2345671", "enter", "enter", "v")
        await user.pilot.resize_terminal(80, 24)
        await user.sees(r"15 s .*│ 300 ms")


@in_event_loop
async def test_an_empty_run_has_every_view():
    empty = with_findings(snapshot(), hotspots=(), profile=records.Profile())
    async with using(StillSession(empty)) as user:
        await user.press("2", "down", "3", "down", "4", "right", *"5671", "down", "enter")
        await user.sees("No samples were taken")


@pytest.mark.parametrize(
    ("error", "shown"),
    [(WorkbenchError("Mend [it]."), r"Mend \[it\]\."), (KeyError("x"), "a fault in gpubench")],
)
@in_event_loop
async def test_a_workers_failure_reaches_the_user(error, shown):
    def fail(progress):
        raise error

    async with using(StillSession(snapshot())) as user:
        user.app.perform("Working", fail)
        await user.sees("Working: failed", shown)


@in_event_loop
async def test_escape_cancels_long_work():
    finished = []

    def endless(progress):
        progress.say("Timing")
        while not threading.Event().wait(0.01):
            progress.raise_if_cancelled()

    async with using(StillSession(snapshot())) as user:
        user.app.perform("Working", endless, finished.append)
        await user.until(lambda: "Timing" in user.screen)
        await user.press("escape")
        await user.sees("Hotspots by worth", "Cancelled")
        assert not finished


@in_event_loop
async def test_a_copied_port_can_be_saved_but_never_over_a_file(tmp_path):
    path = tmp_path / "my port.py"
    async with using(StillSession(snapshot())) as user:
        await user.press("enter", "enter", "y", "s")
        assert user.app.clipboard == records.PORT_SOURCE
        await user.enter(str(path))
        await user.sees("Saved")
        assert path.read_text() == records.PORT_SOURCE
        path.write_text("mine")
        await user.press("y", "s")
        await user.enter(str(path))
        await user.sees("Saving: failed")
        assert path.read_text() == "mine"


@in_event_loop
async def test_keys_typed_ahead_into_the_palette_run_one_command():
    async with using(StillSession(snapshot())) as user:
        await user.press("colon", "pagedown", "pagedown", "pagedown")
        await user.sees("▶ f +Pick any function")
        await user.press(*"zz", "pagedown")
        await user.sees("No command")
        await user.press("backspace", "backspace", *"sort")
        for _ in range(2):
            user.app.post_message(events.Key("enter", None))
        await user.sees("Hotspots by time")


@in_event_loop
async def test_a_verdict_says_what_tuning_gained():
    shown = snapshot()
    tuned = replace(records.KEPT, tuning=Tuning("BLOCK = 64 was the fastest of 9 settings."))
    finding = replace(shown.findings.hotspots[0], checks=(tuned,))
    async with using(StillSession(with_findings(shown, hotspots=(finding,))), (200, 50)) as user:
        await user.press("enter", "v")
        await user.sees("Tuning", "BLOCK = 64 was the fastest")


@in_event_loop
async def test_a_port_that_may_not_be_shared_is_not_copied():
    class Secretive(StillSession):
        def shareable(self, text, file_name):
            raise WorkbenchError("This holds a secret.")

    async with using(Secretive(snapshot())) as user:
        await user.press("enter", "enter", "y")
        await user.sees("Not shared", "holds a secret")
        assert not user.app.clipboard
