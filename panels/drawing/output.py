"""The program's output as plain lines."""

import re

from rich.text import Text

LONGEST_LINE = 500
# Control sequences (CSI), and strings that end in a bell or a terminator (OSC, DCS and the like).
_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)?|[ -/]*.)")


def output_lines(tail: bytes, count: int) -> list[Text]:
    """The last `count` lines, as a terminal would have left them but without its escape codes."""
    lines = tail.removesuffix(b"\n").rsplit(b"\n", count)[-count:] if tail and count else []
    return [Text(_plain(line.decode(errors="replace"))) for line in lines]


def _plain(line: str) -> str:
    last_drawn = line.rstrip("\r").rpartition("\r")[2]  # a progress bar redraws its line
    return _ESCAPES.sub("", last_drawn)[:LONGEST_LINE].expandtabs()
