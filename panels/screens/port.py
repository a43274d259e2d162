"""A port beside its original."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container

from panels.drawing import placement, source
from panels.drawing.verdict import in_brief, port_name
from panels.screens import messages
from panels.screens.check_page import CheckPage, identity
from panels.screens.messages import Link
from panels.session import Snapshot
from panels.widgets.pane import Pane, Readout
from ports.port import Port
from workbench.profile.notebook import place
from workbench.record.check import Check
from workbench.record.hotspot import Hotspot

BESIDE_WIDTH = 140  # any narrower, and two listings would each lose most of their lines' ends


class PortPage(CheckPage):
    AUTO_FOCUS = "#port"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("v", "verdict", "verdict", tooltip="See this port's verdict"),
        Binding("z", "toggle_layout", "layout", tooltip="Side by side, or one above the other"),
    ]

    def __init__(self, link: Link, hotspot: Hotspot, check: Check) -> None:
        super().__init__(link, hotspot, check)
        self.trail = (hotspot.title, port_name(check))
        self._state = Readout(id="state")
        self._original = Pane(
            id="original",
            about="Your code, with where each line runs, why, and where data is moved.",
        )
        self._port = Pane(
            id="port",
            about="The port: plain Python that needs no gpubench. Arrows scroll, sideways too.",
        )
        self._drawn_source: str | None = None
        self.set_class(self.app.size.width >= BESIDE_WIDTH, "-beside")

    def compose_body(self) -> ComposeResult:
        yield self._state
        yield Container(self._original, self._port, id="sides")

    def draw(self, snapshot: Snapshot) -> None:
        finding = snapshot.finding(self.hotspot.location)
        saved = finding.checks if finding else ()
        check = next((one for one in saved if identity(one) == identity(self.check)), self.check)
        self.check, region = check, check.region
        self._state.show(lambda size: in_brief(check, snapshot.project, size.width))
        where = place(snapshot.project, region.file, region.first_line)
        self._original.show(
            lambda size: placement.annotated(snapshot.project, check, size.width),
            f"Original: {where}{placement.legend(check)}",
        )
        self._port.display = check.source is not None
        if check.port and check.source:
            self._draw_port(check.port, self.port_source())

    def next_step(self) -> str:
        if self.check.declined:
            return "Esc goes back, to try another option or a port of your own."
        if self.check.comparison:
            return "Tab shows where each of your lines runs. v shows the verdict."
        if problem := self.link.snapshot.unready.get(self.check.library):
            return f"{problem.what}. Tab shows where your lines run."
        return "c checks the port. Tab shows where each of your lines runs."

    def checked(self, check: Check) -> None:
        self.check = check
        self.action_verdict()

    def action_verdict(self) -> None:
        self.link.post(messages.ShowVerdict(self.hotspot, self.check))

    def action_toggle_layout(self) -> None:
        self.toggle_class("-beside")

    def _draw_port(self, port: Port, code: str) -> None:
        if code != self._drawn_source:
            self._drawn_source, lines = code, source.port_listing(code)
            self._port.start_at(lambda size: source.work_line(code, port))
            self._port.show(lambda size: lines, f"Port: {self.check.source}")
