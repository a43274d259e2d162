"""Pictures of the main screens. After a change, look at them and use --snapshot-update."""

import pytest

from panels.app import WorkbenchApp
from tests.panels.records import TRACE, StillSession, snapshot

SCREENS = {
    "overview": ([], (80, 24)),
    "overview_wide": ([], (200, 50)),
    "options": (["enter"], (80, 24)),
    "port": (["enter", "enter"], (80, 24)),
    "verdict": (["enter", "v"], (80, 24)),
    "patch": (["a"], (80, 24)),
    "flame": (["2"], (80, 24)),
    "timeline": (["4"], (80, 24)),
}


async def settle(pilot):
    for _ in range(2):  # a worker's result can open a screen that starts another
        await pilot.app.workers.wait_for_complete()
        await pilot.pause()


@pytest.mark.parametrize("name", SCREENS)
def test_screen(name, snap_compare, monkeypatch):
    monkeypatch.delenv("NO_COLOR", raising=False)
    keys, size = SCREENS[name]

    async def drive(pilot):
        await pilot.press(*keys)
        await settle(pilot)

    app = WorkbenchApp(StillSession(snapshot(trace=TRACE)))
    assert snap_compare(app, terminal_size=size, run_before=drive)


def test_no_gpu_and_no_colour(snap_compare, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    app = WorkbenchApp(StillSession(snapshot(gpu=False, checks=())))
    assert snap_compare(app, terminal_size=(80, 24), run_before=settle)
