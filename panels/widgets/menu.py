"""A table with a cursor that stays on its item when the rows are reordered."""

from collections.abc import Callable, Hashable, Sequence
from typing import ClassVar, Generic, TypeVar

from rich.text import Text
from textual.binding import Binding, BindingType
from textual.geometry import Size
from textual.message import Message

from panels.drawing.text import Cell, Column, header, paragraph, row
from panels.widgets.pane import Pane

Item = TypeVar("Item")
CURSOR = "▶ "
PAGE_ROWS = 10


class Menu(Pane, Generic[Item]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "move(-1)", show=False),
        Binding("down,j", "move(1)", show=False),
        Binding("pageup", f"move(-{PAGE_ROWS})", show=False),
        Binding("pagedown", f"move({PAGE_ROWS})", show=False),
    ]

    class Moved(Message):
        """The user put the cursor on another item. The page answers by offering them again."""

    def __init__(
        self, title: str, *, id: str, about: str, identity: Callable[[Item], Hashable]
    ) -> None:
        super().__init__(title, id=id, about=about)
        self._heading = title
        self._identity = identity
        self._items: Sequence[Item] = ()
        self._chosen: Hashable = None  # until the user moves, the cursor is on `_suggested`
        self._suggested: Hashable = None
        self._top = 0

    @property
    def current(self) -> Item | None:
        return self._items[self._index] if self._items else None

    @property
    def _index(self) -> int:
        identities = [self._identity(item) for item in self._items]
        wanted = (each for each in (self._chosen, self._suggested) if each in identities)
        return next(map(identities.index, wanted), 0)

    def choose(self, identity: Hashable) -> None:
        self._chosen = identity

    def offer(
        self,
        items: Sequence[Item],
        columns: Sequence[Column],
        cells: Callable[[Item], Sequence[Cell]],
        *,
        empty: str = "",
        title: str | None = None,
        suggested: Item | None = None,
    ) -> None:
        def draw(size: Size) -> list[Text]:
            if not items:
                return paragraph(empty, size.width)
            width, current = size.width - len(CURSOR), self.current
            lines = [Text.assemble(" " * len(CURSOR), header(columns, width))]
            for item in items[self._rows_in_view(max(size.height - 1, 1))]:
                cursor = CURSOR if item is current else " " * len(CURSOR)
                lines.append(Text(cursor) + row(columns, cells(item), width, item is current))
            # Rows out of view are not drawn, but a pane that fits its content must count them.
            return lines + [Text()] * (len(items) + 1 - len(lines))

        self._items = items
        self._suggested = None if suggested is None else self._identity(suggested)
        self._heading = title or self._heading
        place = f" · {self._index + 1} of {len(items)}" if len(items) > 1 else ""
        self.show(draw, self._heading + place)

    def action_move(self, rows: int) -> None:
        if self._items:
            index = min(max(self._index + rows, 0), len(self._items) - 1)
            self.choose(self._identity(self._items[index]))
            self.post_message(self.Moved())

    def _rows_in_view(self, room: int) -> slice:
        index = self._index
        self._top = min(max(self._top, index - room + 1), index, max(len(self._items) - room, 0))
        return slice(self._top, self._top + room)
