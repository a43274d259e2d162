"""`--format text`, which is also what `run`, `check` and `profile` print."""

import io
from collections.abc import Iterable

from rich import table as rich_table
from rich.console import Console, RenderableType
from rich.text import Text

from workbench.report.blocks import Block, Fields, Heading, Listing, Paragraph, Table, printable
from workbench.report.contents import Contents
from workbench.report.outline import outline

FILE_WIDTH = 100
CELL_STYLES = {"keep": "bold green", "revise": "yellow", "reject": "bold red", "NO": "bold red"}


def render_text(contents: Contents) -> str:
    return plain_text(outline(contents))


def plain_text(blocks: Iterable[Block]) -> str:
    page = io.StringIO()
    print_blocks(
        blocks, Console(file=page, width=FILE_WIDTH, color_system=None, force_jupyter=False)
    )
    return "".join(f"{line.rstrip()}\n" for line in page.getvalue().splitlines())


def print_blocks(blocks: Iterable[Block], console: Console) -> None:
    previous: Block | None = None
    for block in blocks:
        if isinstance(block, Fields) and not block.rows:
            continue
        if previous is not None and not isinstance(previous, Heading):
            console.print()
        # A paragraph may hold a command, which has to stay on one line to be copied.
        console.print(_drawn(block), soft_wrap=isinstance(block, Paragraph))
        previous = block


def _drawn(block: Block) -> RenderableType:
    match block:
        case Heading(level, text):
            return _text(f"{'==' if level < 3 else '--'} {text}", "bold")
        case Paragraph(text, strong):
            return _text(text, "bold" if strong else "")
        case Listing(title, text):
            return _text(f"{title}:\n{text.rstrip()}")
        case Fields(rows):
            grid = rich_table.Table.grid(padding=(0, 2))
            grid.add_column(style="dim", max_width=32)
            grid.add_column(overflow="fold")
            for label, value in rows:
                grid.add_row(_text(label), _text(value))
            return grid
        case Table(columns, rows):
            table = rich_table.Table(box=None, pad_edge=False, header_style="underline")
            for index, column in enumerate(columns):
                # A name in the first column stays whole, so that it can be copied.
                is_name = index == 0 and not any(" " in row[0] for row in rows)
                table.add_column(_text(column), overflow="fold", no_wrap=is_name)
            for row in rows:
                table.add_row(*(_text(cell, CELL_STYLES.get(cell, "")) for cell in row))
            return table


def _text(text: str, style: str = "") -> Text:
    return Text(printable(text), style)
