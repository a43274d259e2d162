"""The frame around every screen: where you are, the next step, and the keys that work here."""

import shlex
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container
from textual.screen import Screen

from panels.drawing.frame import key_bar, tabs, title_bar
from panels.drawing.text import fit
from panels.screens.messages import Link
from panels.session import Snapshot
from panels.widgets.pane import Readout

VIEWS = ("hotspots", "flame", "callers", "timeline", "gpus", "trace", "output")


class Page(Screen[None]):
    """Only the page in front is drawn; the others catch up when they come back."""

    AUTO_FOCUS = "Pane"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "back", "back", show=False, tooltip="Go back"),
        Binding("tab", "app.focus_next", "pane", show=False, tooltip="Move to the next pane"),
        Binding("ctrl+c", "app.quit", show=False),
        *(
            Binding(
                str(number), f"app.view('{view}')", view, show=False, tooltip=f"Show the {view}"
            )
            for number, view in enumerate(VIEWS, 1)
        ),
        Binding("i", "app.send_input", "input", show=False, tooltip="Send the program a line"),
        Binding("S", "app.stop_program", "stop", show=False, tooltip="Stop the program"),
        Binding("R", "app.rerun", "rerun", show=False, tooltip="Run the program again"),
        Binding("o", "app.open_runs", "runs", show=False, tooltip="Open or compare saved runs"),
        Binding("X", "app.export_report", "report", show=False, tooltip="Export a report"),
        Binding("t", "app.next_theme", "theme", show=False, tooltip="Change the theme"),
        Binding("colon", "app.find_command", "commands", show=False, tooltip="Find a command"),
        Binding("question_mark", "app.help", "help", show=False, tooltip="Help for this pane"),
        Binding("q", "app.quit", "quit", show=False, tooltip="Quit"),
    ]

    view: ClassVar[str] = VIEWS[0]
    trail: tuple[str, ...] = ()  # the way here from the list of hotspots

    def __init__(self, link: Link) -> None:
        super().__init__()
        self.link = link

    def compose_body(self) -> ComposeResult:
        raise NotImplementedError

    def draw(self, snapshot: Snapshot) -> None:
        raise NotImplementedError

    def next_step(self) -> str:
        raise NotImplementedError

    def compose(self) -> ComposeResult:
        yield Readout(id="top")
        with Container(id="body"):
            yield from self.compose_body()
        yield Readout(id="bottom")

    def redraw(self) -> None:
        if self.app.return_code is not None:
            return  # a key typed after `q` opened this page, and Textual no longer fills it
        snapshot = self.link.snapshot
        self.draw(snapshot)
        program = shlex.join(snapshot.findings.info.target.argv)
        views = tabs(VIEWS, self.view)
        if snapshot.checking:
            views.append("●checking", "bold cyan")
        advice = Text.assemble(("Next: ", "bold cyan"), self.next_step())
        keys = [
            (self.app.get_key_display(key), key.description)
            for key in self.described_keys()
            if key.show
        ]
        self.query_one("#top", Readout).show(
            lambda size: [title_bar(program, self.trail, snapshot.findings, size.width), views]
        )
        self.query_one("#bottom", Readout).show(
            lambda size: [fit(advice, size.width), key_bar(keys, size.width)]
        )

    def described_keys(self) -> list[Binding]:
        """The keys that work now and have a line in help."""
        own = (active.binding for active in self.active_bindings.values() if active.node is self)
        return [key for key in own if key.tooltip]

    def on_screen_resume(self) -> None:
        self.redraw()

    def on_menu_moved(self) -> None:
        self.redraw()

    def action_back(self) -> None:
        if self.is_active:
            self.app.pop_screen()
