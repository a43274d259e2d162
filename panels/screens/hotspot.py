"""One hotspot: what is known of it, and the choice among its recommendations."""

from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from panels.drawing import hotspots
from panels.drawing.text import Cell, Column, dim
from panels.drawing.verdict import headline
from panels.screens import messages
from panels.screens.dialogs import Notice, Prompt
from panels.screens.messages import Link
from panels.screens.page import Page
from panels.session import Snapshot
from panels.widgets.menu import Menu
from panels.widgets.pane import Pane, Readout
from ports.advise.advice import Recommendation
from ports.registry import LIBRARIES
from workbench import units
from workbench.record.check import Check
from workbench.record.findings import Finding

COLUMNS = (Column("option", 15, names=True), Column("so far", 14), Column("why"))
PORTING_ACTIONS = ("read_port", "race", "other_library", "own_port")


class HotspotPage(Page):
    AUTO_FOCUS = "#options"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "read_port", "read port", tooltip="Write this port, and read it"),
        Binding("r", "race", "race all", tooltip="Check every port that applies, and compare them"),
        Binding("v", "verdicts", "verdicts", tooltip="See the verdicts so far"),
        Binding("w", "other_library", "with…", tooltip="Port to a library that is not listed"),
        Binding("p", "own_port", "your port", tooltip="Check a port that you wrote"),
    ]

    def __init__(self, link: Link, finding: Finding) -> None:
        super().__init__(link)
        self._finding = finding
        self.trail = (finding.hotspot.title,)
        self._own_port = ""
        self._summary = Readout(id="summary")
        self._options: Menu[Recommendation] = Menu(
            "What could be done, least disruptive first",
            id="options",
            about="`try` leads to a port that is written and checked. `stay` and `see` are advice.",
            identity=lambda option: (option.library, option.action),
        )
        self._reasons = Pane("Why", id="reasons", about="The evidence behind the chosen option.")

    def compose_body(self) -> ComposeResult:
        yield from (self._summary, self._options, self._reasons)

    def draw(self, snapshot: Snapshot) -> None:
        finding = self._finding = snapshot.finding(self._finding.hotspot.location) or self._finding
        hotspot = finding.hotspot
        cost = f"{units.seconds(hotspot.time_s)}, {units.percent(hotspot.share)} of the program"
        cost = "not sampled" if hotspot.share is None else cost
        self._summary.show(
            lambda size: hotspots.summary(finding, size.width),
            f"{hotspot.title} ({hotspot.location}): {cost}",
        )
        self._options.offer(
            finding.recommendations, COLUMNS, self._cells, empty="Nothing to offer."
        )
        self._reasons.show(lambda size: self._why(size.width))

    def next_step(self) -> str:
        option = self._options.current
        if self.link.snapshot.findings.info.target.attached:
            return "To check a port, start the program with `gpubench tui app.py`."
        if option is None or option.action != "port":
            return "This is advice, with nothing to check. ↑ ↓ for others; Esc goes back."
        if (check := self._check_with(option.library)) and check.comparison:
            return "v shows the verdicts; r races all the ports."
        return f"Enter writes the {option.library} port for you to read. r races them all."

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        option = self._options.current
        if action in PORTING_ACTIONS and self.link.snapshot.findings.info.target.attached:
            return False
        if action == "read_port":
            return option is not None and option.action == "port"
        if action == "race":
            return any(option.action == "port" for option in self._finding.recommendations)
        return action != "verdicts" or bool(self._finding.checks)

    def action_read_port(self) -> None:
        assert self._options.current is not None
        self._read_port(self._options.current.library)

    def action_race(self) -> None:
        self.link.post(messages.RacePorts(self._finding.hotspot))

    def action_verdicts(self) -> None:
        self.link.post(messages.ShowVerdict(self._finding.hotspot, self._finding.checks[0]))

    def action_other_library(self) -> None:
        names = [name for name, library in LIBRARIES.items() if library.has_port]

        def read_port(library: str) -> None:
            if library.strip() in names:
                self._read_port(library.strip())
            else:
                self.app.push_screen(Notice("No such library", f"Choose from {', '.join(names)}."))

        self.app.push_screen(Prompt("Port with", f"One of {', '.join(names)}:", read_port))

    def action_own_port(self) -> None:
        def read(reference: str) -> None:
            self._own_port = reference
            self.link.post(messages.CheckOwnPort(self._finding.hotspot, reference))

        question = "FILE:FUNCTION of a function that takes the same arguments, such as port.py:work"
        self.app.push_screen(Prompt("Your own port", question, read, self._own_port))

    def _read_port(self, library: str) -> None:
        hotspot = self._finding.hotspot
        # A port that is there already may have been edited, so it is not written anew.
        if (existing := self._check_with(library)) and existing.source:
            self.link.post(messages.ShowPort(hotspot, existing))
        else:
            self.link.post(messages.WritePort(hotspot, library))

    def _check_with(self, library: str) -> Check | None:
        return next((check for check in self._finding.checks if check.library == library), None)

    def _cells(self, option: Recommendation) -> list[Cell]:
        check = self._check_with(option.library) if option.action == "port" else None
        return [
            hotspots.action(option),
            hotspots.outcome(check) if check else "",
            dim(option.reason),
        ]

    def _why(self, width: int) -> list[Text]:
        if (option := self._options.current) is None:
            return []
        check = self._check_with(option.library) if option.action == "port" else None
        return [
            *hotspots.reasoning(option, width),
            Text(),
            *(headline(check, width) if check else ()),
        ]
