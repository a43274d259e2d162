"""Every GPU, with the program's share set apart from other users'."""

from textual.app import ComposeResult

from panels.drawing.gauges import devices
from panels.screens.page import Page
from panels.session import Snapshot
from panels.widgets.pane import Pane


class GpusPage(Page):
    view = "gpus"

    def compose_body(self) -> ComposeResult:
        yield Pane(
            "GPUs",
            id="devices",
            about="The latest readings from NVML, and plots of the whole run. A dash or a dot is "
            "a reading that could not be taken, and `missing` says why.",
        )

    def draw(self, snapshot: Snapshot) -> None:
        findings = snapshot.findings
        self.query_one("#devices", Pane).show(
            lambda size: devices(findings.profile, findings.live, *size)
        )

    def next_step(self) -> str:
        return "↑ ↓ scroll. `gpubench doctor` says what works on this machine."
