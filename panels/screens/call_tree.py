"""What the flame graph and the caller view share: a call tree, built off the UI thread."""

import math
from functools import partial
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.worker import Worker, WorkerState

from panels.drawing.flame import Function, functions
from panels.screens.dialogs import Prompt
from panels.screens.messages import Link
from panels.screens.page import Page
from panels.session import Snapshot
from workbench import units
from workbench.report.flame import CallNode, call_tree

# Building a long run's tree slows every key meanwhile, and one more second does not show in it.
REBUILD_GROWTH = 1.02


class CallTreePage(Page):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("f", "toggle_libraries", "libraries", tooltip="Fold or unfold library frames"),
        Binding("p", "toggle_threads", "threads", tooltip="Split by process and thread"),
        Binding("slash", "search", "search", tooltip="Find functions by name"),
    ]

    def __init__(self, link: Link) -> None:
        super().__init__(link)
        self.root = CallNode("all")
        self.functions: list[Function] = []
        self.search = ""
        self._folded, self._by_thread = True, False
        self._built_for: object = None

    def draw_tree(self, title: str) -> None:
        raise NotImplementedError

    def draw(self, snapshot: Snapshot) -> None:
        folded, by_thread = self._folded, self._by_thread
        growth = int(math.log(1 + len(snapshot.findings.profile.windows), REBUILD_GROWTH))
        wanted = (growth, snapshot.findings.live, snapshot.during, folded, by_thread)
        if wanted != self._built_for:
            self._built_for = wanted
            build = partial(_build, snapshot, folded, by_thread)
            self.run_worker(build, thread=True, exclusive=True, description="call tree")
        title = [
            "libraries folded" if folded else "all frames",
            "by thread" if by_thread else "threads merged",
        ]
        if snapshot.during:
            title.append("from {} to {}".format(*map(units.seconds, snapshot.during)))
        self.draw_tree(" · ".join(title))

    def on_worker_state_changed(self, event: Worker.StateChanged) -> None:
        if event.state is WorkerState.SUCCESS and event.worker.result is not None:
            self.root, self.functions = event.worker.result
            self.redraw()

    def action_toggle_libraries(self) -> None:
        self._folded = not self._folded
        self.redraw()

    def action_toggle_threads(self) -> None:
        self._by_thread = not self._by_thread
        self.redraw()

    def action_search(self) -> None:
        def search_for(text: str) -> None:
            self.search = text
            self.redraw()

        question = "Find the functions whose name has this text (nothing, to clear):"
        self.app.push_screen(Prompt("Search", question, search_for, self.search))


def _build(snapshot: Snapshot, folded: bool, by_thread: bool) -> tuple[CallNode, list[Function]]:
    profile = snapshot.findings.profile
    root = call_tree(profile, snapshot.during, by_thread=by_thread, fold_libraries=folded)
    return root, functions(root)
