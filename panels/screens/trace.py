"""What a traced GPU program does badly, costliest first."""

from rich.text import Text
from textual.app import ComposeResult

from panels.drawing.text import Cell, Column, dim, fields
from panels.screens.messages import Link
from panels.screens.page import Page
from panels.session import Snapshot
from panels.widgets.menu import Menu
from panels.widgets.pane import Pane
from workbench import units
from workbench.record.trace import GpuTrace, TraceFinding

COLUMNS = (
    Column("cost", 8, right=True),
    Column("finding", most=70, names=True),
    Column("where", 24, keep_end=True),
)
NOT_TRACED = (
    "There is no GPU trace. For a program that already uses the GPU, `gpubench tui --gpu-trace "
    "app.py` records its kernels, copies and syncs; the findings show here when it ends."
)


class TracePage(Page):
    view = "trace"

    def __init__(self, link: Link) -> None:
        super().__init__(link)
        self._findings: Menu[TraceFinding] = Menu(
            "GPU trace",
            id="findings",
            about="Faults in how the program uses the GPU. The cost is the most that mending "
            "one can save.",
            identity=lambda finding: (finding.kind, finding.file, finding.line),
        )
        self._detail = Pane("Evidence", id="detail", about="What was seen, and what to do.")

    def compose_body(self) -> ComposeResult:
        yield from (self._findings, self._detail)

    def draw(self, snapshot: Snapshot) -> None:
        trace = snapshot.trace
        self._findings.offer(
            trace.findings if trace else (),
            COLUMNS,
            _cells,
            empty="Nothing was found to mend." if trace else NOT_TRACED,
            title=_title(trace),
        )
        self._detail.show(lambda size: _detail(snapshot, self._findings.current, size.width))

    def next_step(self) -> str:
        if self._findings.current:
            return "↑ ↓ pick a finding. 4 shows the kernels and copies on the timeline."
        return "Esc goes back to the hotspots."


def _title(trace: GpuTrace | None) -> str:
    if trace is None or trace.launches is None:
        return "GPU trace"
    busy = f"busy for {units.seconds(trace.busy_s)} of {units.seconds(trace.active_s)}"
    return f"GPU trace · {trace.launches:,} launches · {busy}"


def _cells(finding: TraceFinding) -> list[Cell]:
    place = f"{finding.file}:{finding.line}" if finding.file else ""
    return [units.seconds(finding.cost_s), finding.title, dim(place)]


def _detail(snapshot: Snapshot, finding: TraceFinding | None, width: int) -> list[Text]:
    notes = [("note", note) for note in snapshot.trace.notes] if snapshot.trace else []
    if finding is None:
        return fields(notes, width)
    file = snapshot.project.get(finding.file) if finding.file else None
    code = file.lines[finding.line - 1 : finding.line] if file and finding.line else []
    return fields(
        [
            *((f"line {finding.line}", line.strip()) for line in code),
            ("in range", finding.nvtx_range),
            ("evidence", finding.evidence),
            ("remedy", finding.remedy),
            *notes,
        ],
        width,
    )
