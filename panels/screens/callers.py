"""Every function, with who calls it and what it calls."""

from rich.text import Text
from textual.app import ComposeResult

from panels.drawing import flame
from panels.drawing.text import Cell, Column, dim
from panels.screens.call_tree import CallTreePage
from panels.screens.messages import Link
from panels.widgets.menu import Menu
from panels.widgets.pane import Pane
from workbench import units

COLUMNS = (
    Column("total", 8, right=True),
    Column("itself", 8, right=True),
    Column("function", most=50, names=True),
    Column("file", keep_end=True),
)


class CallersPage(CallTreePage):
    view = "callers"

    def __init__(self, link: Link) -> None:
        super().__init__(link)
        self._menu: Menu[flame.Function] = Menu(
            "Functions",
            id="functions",
            about="`total` counts what a function calls, and `itself` does not. Threads add up, "
            "so both can be longer than the run.",
            identity=lambda function: function.key,
        )
        self._callers = Pane("Called by", id="callers", about="Its time, by who called it.")
        self._callees = Pane("Calls", id="callees", about="Its time in each function it calls.")

    def compose_body(self) -> ComposeResult:
        yield from (self._menu, self._callers, self._callees)

    def draw_tree(self, title: str) -> None:
        found = [one for one in self.functions if self.search.lower() in one.key[1].lower()]
        self._menu.offer(
            found, COLUMNS, _cells, empty="No samples yet.", title=f"Functions · {title}"
        )
        current = self._menu.current
        self._callers.show(lambda size: _neighbours(current.callers if current else {}))
        self._callees.show(lambda size: _neighbours(current.callees if current else {}))

    def next_step(self) -> str:
        return "↑ ↓ pick a function, to see who calls it and what it calls."


def _cells(function: flame.Function) -> list[Cell]:
    file, name = function.key
    return [units.seconds(function.total_s), units.seconds(function.self_s), name, dim(file)]


def _neighbours(seconds: dict[flame.Key, float]) -> list[Text]:
    longest_first = sorted(seconds.items(), key=lambda item: -item[1])
    return [Text(f"{units.seconds(time_s):>10}  {name}") for (_, name), time_s in longest_first]
