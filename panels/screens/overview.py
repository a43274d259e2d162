"""The first screen: hotspots, the source's heat, the gauges and the program's output."""

from collections.abc import Callable
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from panels.drawing import gauges, hotspots, source
from panels.drawing.output import output_lines
from panels.screens import messages
from panels.screens.dialogs import Notice, Prompt
from panels.screens.hotspot import HotspotPage
from panels.screens.messages import Link
from panels.screens.page import Page
from panels.session import Snapshot
from panels.widgets.menu import Menu
from panels.widgets.pane import Pane, Readout
from workbench import units
from workbench.profile.notebook import with_places
from workbench.record.findings import Finding, Findings
from workbench.record.hotspot import Hotspot

ORDERS: dict[str, Callable[[Finding], tuple[str, float]]] = {
    "worth": lambda finding: ("", 0),
    "time": lambda finding: ("", -(finding.hotspot.time_s or 0.0)),
    "name": lambda finding: (finding.hotspot.title.lower(), 0),
    "place": lambda finding: (finding.hotspot.file, finding.hotspot.line),
}


class OverviewPage(Page):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "open", "options", tooltip="See what can be done about this hotspot"),
        Binding("slash", "search", "search", tooltip="Show only hotspots whose name has some text"),
        Binding("s", "sort", "sort", tooltip="Sort by worth, time, name or place"),
        Binding("a", "app.review_patch", "patch", tooltip="Review the patch for the kept ports"),
        Binding("f", "name_function", "function", tooltip="Pick any function, sampled or not"),
        Binding("n", "notes", "notes", tooltip="Read about problems met while recording"),
    ]

    def __init__(self, link: Link) -> None:
        super().__init__(link)
        self._hotspots: Menu[Finding] = Menu(
            "Hotspots",
            id="hotspots",
            about="Functions and module-level loops, most worth porting first. Time inside a "
            "library is charged to your line that called it. Share is of the wall time.",
            identity=lambda finding: finding.hotspot.location,
        )
        self._source = Pane(
            "Source", id="source", about="Each line's part of this hotspot's time. Arrows scroll."
        )
        self._summary = Readout("This hotspot", id="summary")
        self._gauges = Readout(id="gauges")
        self._output = Readout("Output", id="output")
        self._order = next(iter(ORDERS))
        self._search = ""
        self._gauges_of: Snapshot | None = None
        self._source_of: str | None = None

    def compose_body(self) -> ComposeResult:
        yield from (self._hotspots, self._source, self._summary, self._gauges, self._output)

    def draw(self, snapshot: Snapshot) -> None:
        self._draw_hotspots(snapshot)
        self._draw_selected(snapshot)
        if snapshot is not self._gauges_of:
            self._draw_gauges_and_output(snapshot)

    def next_step(self) -> str:
        findings, finding = self.link.snapshot.findings, self._hotspots.current
        if self._search or self.link.snapshot.during:
            return "These are only some of the hotspots. Esc shows them all."
        if not findings.live and findings.info.target.exit_code not in (0, None):
            return "The program did not end well. 7 shows its output; R runs it again."
        if finding is None:
            return (
                "Wait for the first samples."
                if findings.live
                else "f picks a function by name. R runs the program again."
            )
        if self.link.snapshot.trace and self.link.snapshot.trace.findings and not finding.checks:
            return "6 shows what the GPU trace found. Enter shows this hotspot's options."
        if any(check.judgement.verdict == "keep" for check in finding.checks):
            return "This hotspot has a port worth keeping: a shows the patch."
        if step := self.link.snapshot.checking:
            return f"Verdicts arrive by themselves. {step}."
        return "↑ ↓ pick a hotspot. Enter shows what could be done about it."

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "notes" or bool(self.link.snapshot.findings.info.notes)

    def action_open(self) -> None:
        if finding := self._hotspots.current:
            self._hotspots.choose(finding.hotspot.location)
            self.app.push_screen(HotspotPage(self.link, finding))

    def action_name_function(self) -> None:
        def find(name: str) -> None:
            self.link.post(messages.FindFunction(name))

        question = "Its name, such as Grid.step, or FILE:LINE:"
        self.app.push_screen(Prompt("Pick a function", question, find))

    def action_search(self) -> None:
        question = "Show only the hotspots whose function or file has this text:"
        self.app.push_screen(Prompt("Search", question, self._search_for, self._search))

    def action_sort(self) -> None:
        names = list(ORDERS)
        self._order = names[(names.index(self._order) + 1) % len(names)]
        self.redraw()

    def action_notes(self) -> None:
        notes = self.link.snapshot.findings.info.notes
        self.app.push_screen(Notice("While recording", "\n\n".join(notes)))

    def action_back(self) -> None:
        self._search_for("")
        self.link.post(messages.ShowDuring(None))

    def _search_for(self, text: str) -> None:
        self._search = text
        self.redraw()

    def _draw_hotspots(self, snapshot: Snapshot) -> None:
        found = [
            finding
            for finding in snapshot.findings.hotspots
            if self._search.lower() in f"{finding.hotspot.title} {finding.hotspot.file}".lower()
        ]
        title = [f"Hotspots by {self._order}"]
        if snapshot.findings.balance:
            title.append(f"{len(snapshot.findings.balance.ranks)} ranks (4)")
        if snapshot.during:
            title.append("from {} to {}".format(*map(units.seconds, snapshot.during)))
        if self._search:
            title.append(f"with {self._search!r}")
        if notes := snapshot.findings.info.notes:
            title.append(f"! notes on the recording: {len(notes)} (n)")
        self._hotspots.offer(
            sorted(found, key=ORDERS[self._order]),
            hotspots.COLUMNS,
            lambda finding: hotspots.cells(finding, snapshot.project, snapshot.unready),
            empty="No hotspot matches." if self._search else _why_none(snapshot.findings),
            title=" · ".join(title),
        )

    def _draw_gauges_and_output(self, snapshot: Snapshot) -> None:
        self._gauges_of, findings = snapshot, snapshot.findings
        device = gauges.main_device(findings.profile)
        pair = gauges.device_gauges(device.uuid) if device else gauges.HOST_GAUGES
        self._gauges.show(
            lambda size: gauges.pair(pair, findings.profile, findings.live, *size),
            device.name if device else "No GPU readings (5 says why)",
        )
        self._output.show(lambda size: output_lines(snapshot.output, size.height))

    def _draw_selected(self, snapshot: Snapshot) -> None:
        finding = self._hotspots.current
        file = snapshot.project.get(finding.hotspot.file) if finding else None
        if finding is None or file is None:
            self._source.show(lambda size: (), "Source")
            self._summary.show(lambda size: ())
            return
        hotspot = finding.hotspot
        if hotspot.location != self._source_of:
            self._source_of = hotspot.location
            self._source.start_at(
                lambda size: source.heat_start(file, self._heated(hotspot), *size)
            )
        self._source.show(
            lambda size: source.heat(file, hotspot, size.width),
            with_places(snapshot.project, hotspot.location),
        )
        self._summary.show(
            lambda size: hotspots.profile_and_advice(finding, snapshot.project, size.width)
        )

    def _heated(self, hotspot: Hotspot) -> Hotspot:
        """With the latest samples, since a resize may come long after it was first shown."""
        finding = self.link.snapshot.finding(hotspot.location)
        return finding.hotspot if finding else hotspot


def _why_none(findings: Findings) -> str:
    if findings.live:
        return "Sampling…"
    return " ".join(findings.info.notes) or "No samples were taken in your own code."
