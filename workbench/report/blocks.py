"""The pieces of a report, before any format. All their text is plain, and renderers escape it."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


@dataclass(frozen=True)
class Heading:
    level: int
    text: str


@dataclass(frozen=True)
class Paragraph:
    text: str
    strong: bool = False


@dataclass(frozen=True)
class Table:
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]


@dataclass(frozen=True)
class Fields:
    rows: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Listing:
    title: str
    text: str
    language: str = ""


Block = Heading | Paragraph | Table | Fields | Listing


def reworded(block: Block, change: Callable[[str], str]) -> Block:
    """With each piece of its prose changed. A listing is code, and stays."""
    match block:
        case Heading() | Paragraph():
            return replace(block, text=change(block.text))
        case Table(columns, rows):
            return Table(columns, [[*map(change, row)] for row in rows])
        case Fields(rows):
            return Fields([(change(label), change(value)) for label, value in rows])
    return block


def printable(text: str) -> str:
    """Control characters spelled out, so that a program's text cannot steer a terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)
