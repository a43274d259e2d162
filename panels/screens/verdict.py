"""The race table, and the chosen port's verdict with its evidence."""

from functools import partial
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from panels.drawing import verdict
from panels.screens import messages
from panels.screens.check_page import CheckPage, identity
from panels.screens.dialogs import Choice, Option
from panels.screens.messages import Link
from panels.session import Snapshot
from panels.widgets.menu import Menu
from panels.widgets.pane import Pane
from workbench.apply.choice import Selection
from workbench.check.inspections import INSPECTIONS
from workbench.record.check import Check
from workbench.record.hotspot import Hotspot
from workbench.record.store import slug


class VerdictPage(CheckPage):
    AUTO_FOCUS = "#report"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("a", "app.review_patch", "patch", tooltip="Review the patch for the kept ports"),
        Binding("n", "next_port", "next", tooltip="Show the next port in the race"),
        Binding("enter", "read_port", "port", tooltip="Read this port beside the original"),
        Binding("d", "detail", "detail", tooltip="Check again, with tuning, sizes and counters"),
        Binding("s", "inspect", "sanitize", tooltip="Run compute-sanitizer or Nsight Compute"),
        Binding("A", "patch_with", "patch with this", tooltip="Patch with this library's ports"),
        Binding("x", "export_test", "test", tooltip="Export a pytest regression test"),
    ]

    def __init__(self, link: Link, hotspot: Hotspot, check: Check) -> None:
        super().__init__(link, hotspot, check)
        self.trail = (hotspot.title, "verdicts")
        self._race: Menu[Check] = Menu(
            "The race, best first",
            id="race",
            about="Times are for one call, host arrays in and host arrays out. The figure for "
            "the program counts the start-up, and is an estimate until the patch is applied.",
            identity=identity,
        )
        self._race.choose(identity(check))
        self._report = Pane(
            id="report",
            about="keep: correct, and the program gains. revise: correct, no gain yet. reject: "
            "wrong, or it crashed. unverified: not compared. Scroll down for the evidence.",
        )
        self._checks: tuple[Check, ...] = (check,)

    def compose_body(self) -> ComposeResult:
        yield from (self._race, self._report)

    def draw(self, snapshot: Snapshot) -> None:
        finding = snapshot.finding(self.hotspot.location)
        checks = self._checks = finding.checks if finding and finding.checks else self._checks
        self._race.offer(checks, verdict.RACE_COLUMNS, verdict.race_cells)
        check = self._race.current or self.check
        if check != self.check:
            self.check = check
            self._report.start_at(lambda size: 0)
        self._report.show(
            lambda size: verdict.report(check, snapshot.project, size.width),
            verdict.port_name(check),
        )

    def next_step(self) -> str:
        if self.check.judgement.verdict == "keep":
            if self.check != self._checks[0]:
                return "A shows the patch with this library; a, with the fastest."
            return "a shows the patch for your program. ↓ scrolls to the evidence."
        if self.check.comparison:
            return "↓ for the evidence. e edits and checks again; Esc for other options."
        if self.check.source:
            return "Enter shows the port, and c checks it. Esc goes back to the options."
        return "Esc goes back to the other options."

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        available = {
            "next_port": len(self._checks) > 1,
            "inspect": bool(
                self.check.comparison and self.check.port and self.check.port.device != "cpu"
            ),
            "detail": self.check.measurement is not None,
            "patch_with": self.check.judgement.verdict in ("keep", "revise"),
            "export_test": self.check.judgement.verdict == "keep",
        }
        return available.get(action, super().check_action(action, parameters))

    def checked(self, check: Check) -> None:
        self._race.choose(identity(check))
        self.redraw()

    def action_next_port(self) -> None:
        following = self._checks[(self._checks.index(self.check) + 1) % len(self._checks)]
        self.checked(following)

    def action_read_port(self) -> None:
        self.link.post(messages.ShowPort(self.hotspot, self.check))

    def action_detail(self) -> None:
        self.link.post(messages.Recheck(self.hotspot, self.check, self.checked, thorough=True))

    def action_inspect(self) -> None:
        def inspect(tool: str) -> None:
            self.link.post(messages.Inspect(self.hotspot, self.check, tool))

        options = [
            Option(tool[0], f"{sought.capitalize()} ({tool})", partial(inspect, tool))
            for tool, sought in INSPECTIONS.items()
        ]
        self.app.push_screen(Choice("Inspect the kernels", "Look for what?", *options))

    def action_patch_with(self) -> None:
        self.link.post(messages.ShowPatch(Selection([self.check.library])))

    def action_export_test(self) -> None:
        name = f"test_{slug(self.hotspot.function)}_port.py"
        self.link.post(messages.ExportTest(self.check, name))
