"""Paragraphs, tables and bars, in the terminal's sixteen colours."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from rich.console import Console
from rich.text import Span, Text

from workbench.report.blocks import printable

Cell = str | Text

ACCENT = "cyan"
SERIES_COLOURS = ("cyan", "green", "yellow", "magenta", "bright_blue", "red")
FILLS = "█▓▒▄"  # they tell neighbouring parts apart where there is no colour
GAP = "  "

_WRAPPING_CONSOLE = Console()


@dataclass(frozen=True)
class Column:
    title: str
    width: int | None = None  # None: an equal part of the room that the others leave
    most: int | None = None  # the widest that such a part gets
    right: bool = False
    names: bool = False  # it names its row, so a menu's cursor shows here
    keep_end: bool = False  # cut from the front, as suits a path


@dataclass(frozen=True)
class Part:
    """One stretch of a stacked bar."""

    label: str
    amount: float
    detail: str = ""


def one_line(text: str) -> str:
    """Escape codes in a name or a message must not reach the terminal, nor a line end a row."""
    return printable(text).replace("\n", " ").replace("\t", " ")


def as_text(cell: Cell) -> Text:
    return Text(cell) if isinstance(cell, str) else cell


def dim(text: str) -> Text:
    return Text(text, spans=[Span(0, len(text), "dim")])


def fit(cell: Cell, width: int, right: bool = False) -> Text:
    """Cut or padded to exactly `width` columns."""
    text = as_text(cell).copy()
    if (spare := width - text.cell_len) < 0:
        text.truncate(max(width, 1), overflow="ellipsis")
    elif right:
        text.pad_left(spare)
    else:
        text.pad_right(spare)
    return text


def spread(left: Cell, right: Cell, width: int) -> Text:
    end = as_text(right)
    return Text.assemble(fit(left, width - end.cell_len - 1), " ", end)


def paragraph(cell: Cell, width: int, lead: Cell = "") -> list[Text]:
    """Wrapped lines, which hang under the end of `lead`."""
    first, text = as_text(lead), as_text(cell)
    room = max(width - first.cell_len, 8)
    fits = text.cell_len <= room and text.plain.isprintable()  # wrapping is slow, and seldom needed
    lines = [text] if fits else text.wrap(_WRAPPING_CONSOLE, room)
    hang = " " * first.cell_len
    return [Text.assemble(hang if index else first, line) for index, line in enumerate(lines)]


def fields(pairs: Iterable[tuple[str, Cell | None]], width: int) -> list[Text]:
    """Labelled values. Those that are None are left out."""
    known = [(label, value) for label, value in pairs if value is not None]
    indent = min(max((len(label) for label, _ in known), default=0) + 2, width // 2)
    return [
        line for label, value in known for line in paragraph(value, width, fit(dim(label), indent))
    ]


def section(title: str, lines: Sequence[Text]) -> list[Text]:
    return [Text(), Text.assemble((title, f"bold {ACCENT}")), *lines] if lines else []


def row(columns: Sequence[Column], cells: Sequence[Cell], width: int, marked: bool = False) -> Text:
    fixed = sum(column.width or 0 for column in columns) + len(GAP) * (len(columns) - 1)
    flexible = (width - fixed) // max(sum(column.width is None for column in columns), 1)
    return Text(GAP).join(
        _cell(column, cell, column.width or min(flexible, column.most or flexible), marked)
        for column, cell in zip(columns, cells, strict=True)
    )


def _cell(column: Column, cell: Cell, width: int, marked: bool) -> Text:
    if column.keep_end and len(cell) > width > 1:
        cell = dim("…") + as_text(cell)[1 - width :]
    text = fit(cell, width, column.right)
    return Text.assemble((text.plain, "bold reverse")) if marked and column.names else text


def header(columns: Sequence[Column], width: int) -> Text:
    return row(columns, [dim(column.title) for column in columns], width)


def table(columns: Sequence[Column], rows: Sequence[Sequence[Cell]], width: int) -> list[Text]:
    return [header(columns, width), *(row(columns, cells, width) for cells in rows)] if rows else []


def side_by_side(left: Sequence[Text], right: Sequence[Text], width: int) -> list[Text]:
    return [
        Text.assemble(fit(first, half(width)), dim(" │ "), fit(second, half(width)))
        for first, second in zip_longest(left, right, fillvalue=Text())
    ]


def half(width: int) -> int:
    """The room on each side of `side_by_side`."""
    return (width - 3) // 2


def bar(fraction: float, width: int, colour: str = ACCENT) -> Text:
    """A bar in eighths of a column. Anything above zero shows."""
    eighths = max(round(min(fraction, 1.0) * width * 8), int(fraction > 0))
    whole, rest = divmod(eighths, 8)
    return Text.assemble((("█" * whole + " ▏▎▍▌▋▊▉"[rest].strip()).ljust(width), colour))


def swatch(index: int, width: int = 1) -> Text:
    colour = SERIES_COLOURS[index % len(SERIES_COLOURS)]
    return Text.assemble((FILLS[index % len(FILLS)] * width, colour))


def stacked_bar(parts: Sequence[Part], width: int) -> Text:
    total = sum(part.amount for part in parts) or 1.0
    line, reached = Text(), 0.0
    for index, part in enumerate(parts):
        reached += part.amount
        line += swatch(index, round(reached / total * width) - line.cell_len)
    return line
