"""One hotspot: what is known of it, and the choice among its recommendations."""

from functools import partial
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from panels.drawing import hotspots
from panels.drawing.text import Cell, Column, dim, paragraph
from panels.drawing.verdict import blockers, headline
from panels.screens import messages
from panels.screens.dialogs import Choice, Option, Prompt
from panels.screens.messages import Link
from panels.screens.page import Page
from panels.session import Snapshot
from panels.widgets.menu import Menu
from panels.widgets.pane import Pane, Readout
from ports.advise.advice import Recommendation
from ports.registry import LIBRARIES
from workbench import units
from workbench.doctor.environment import Problem
from workbench.profile.notebook import with_places
from workbench.record.check import Check
from workbench.record.findings import Finding

COLUMNS = (Column("option", 14, names=True), Column("so far", 22), Column("why"))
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
            lambda size: hotspots.summary(finding, snapshot.project, size.width),
            f"{hotspot.title} ({with_places(snapshot.project, hotspot.location)}): {cost}",
        )
        self._options.offer(
            finding.recommendations,
            COLUMNS,
            self._cells,
            empty="Nothing to offer.",
            suggested=self._most_promising(),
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
        if check and check.declined:
            return "This port was declined, for the reason above. ↑ ↓ for others."
        if self._obstacle(option):
            return "This cannot run here. Enter shows the port, to read; ↑ ↓ for others."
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
        option = self._options.current
        assert option is not None
        self._options.choose((option.library, option.action))
        self._read_port(option.library)

    def action_race(self) -> None:
        self.link.post(messages.RacePorts(self._finding.hotspot))

    def action_verdicts(self) -> None:
        self.link.post(messages.ShowVerdict(self._finding.hotspot, self._finding.checks[0]))

    def action_other_library(self) -> None:
        unready = self.link.snapshot.unready
        options = [
            Option(
                "",
                name,
                partial(self._read_port, name),
                f"{library.title}: {unready[name].what}" if name in unready else library.title,
            )
            for name, library in sorted(LIBRARIES.items(), key=lambda item: item[0] in unready)
            if library.has_port
        ]
        self.app.push_screen(Choice("Port with", "Those that can run here come first.", *options))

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

    def _obstacle(self, option: Recommendation) -> Problem | None:
        """What keeps a port from being checked here, unless it has a verdict already."""
        check = self._check_with(option.library)
        if option.action != "port" or (check and (check.comparison or check.declined)):
            return None
        return self.link.snapshot.unready.get(option.library)

    def _most_promising(self) -> Recommendation | None:
        """The best port that was kept, else the first that can run here."""
        ports = {
            each.library: each for each in self._finding.recommendations if each.action == "port"
        }
        kept = (
            check.library for check in self._finding.checks if check.judgement.verdict == "keep"
        )
        declined = {check.library for check in self._finding.checks if check.declined}
        ready = (name for name in ports if name not in declined and not self._obstacle(ports[name]))
        return next((ports[name] for name in (*kept, *ready) if name in ports), None)

    def _cells(self, option: Recommendation) -> list[Cell]:
        check = self._check_with(option.library) if option.action == "port" else None
        if obstacle := self._obstacle(option):
            return [dim(hotspots.action(option).plain), dim("cannot run here"), obstacle.what]
        why = check.declined.reason if check and check.declined else option.reason
        return [hotspots.action(option), hotspots.outcome(check) if check else "", dim(why)]

    def _why(self, width: int) -> list[Text]:
        if (option := self._options.current) is None:
            return []
        project = self.link.snapshot.project
        check = self._check_with(option.library) if option.action == "port" else None
        if obstacle := self._obstacle(option):
            state = paragraph(Text.assemble((str(obstacle), "yellow")), width)
        else:
            state = (
                [*headline(check, project, width), *blockers(check, project, width)]
                if check
                else []
            )
        return [*state, *[Text()] * bool(state), *hotspots.reasoning(option, project, width)]
