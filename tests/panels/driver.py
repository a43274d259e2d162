"""Drives the application by keys, and reads what is on its screen."""

import asyncio
import functools
import re
import time
from contextlib import asynccontextmanager

from panels.app import WorkbenchApp
from panels.screens.working import Working

PATIENCE_S = 90


def in_event_loop(test):
    @functools.wraps(test)
    def run(*arguments, **options):
        asyncio.run(test(*arguments, **options))

    return run


class User:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    @property
    def screen(self):
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    async def press(self, *keys):
        await self.pilot.press(*keys)

    async def enter(self, text):
        self.app.focused.value = text
        await self.press("enter")

    async def pick(self, label):
        """Goes down a dialog's options to the one with this label."""
        for _ in range(50):
            if re.search(rf"│ +▶ +(\w +)?{label}\b(?!-)", self.screen):
                return await self.press("enter")
            await self.press("down")
        raise AssertionError(self.screen)

    async def sees(self, *patterns):
        """Waits until the patterns are all on the screen, and no work is going on."""
        await self.until(
            lambda: (
                not isinstance(self.app.screen, Working)
                and all(re.search(pattern, self.screen) for pattern in patterns)
            )
        )

    async def until(self, condition):
        deadline = time.monotonic() + PATIENCE_S
        while not condition():
            assert time.monotonic() < deadline, self.screen
            await self.pilot.pause(0.05)


@asynccontextmanager
async def using(session, size=(80, 24)):
    async with WorkbenchApp(session).run_test(size=size, notifications=True) as pilot:
        yield User(pilot)
