"""Python source: with its heat, with what a port makes of it, and as a diff."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby, zip_longest

from rich.syntax import Syntax
from rich.text import Text

from panels.drawing.text import bar, dim, fit, half, paragraph, side_by_side
from ports.bundle import SUPPORT_BANNER
from ports.facts import Region
from ports.port import LineNote
from ports.source.project import SourceFile
from workbench import units
from workbench.record.hotspot import Hotspot

CONTEXT_LINES = 15
TAB_SIZE = 4
HEAT_BAR_WIDTH = 4
NOTE_COLOURS = {"parallel": "green", "library": "cyan", "sequential": "yellow", "host": "yellow"}


@lru_cache(maxsize=32)
def highlighted(code: str) -> Sequence[Text]:
    text = Syntax("", "python", theme="ansi_dark").highlight(code.expandtabs(TAB_SIZE))
    return list(text.split("\n", allow_blank=True))[: code.count("\n") + 1]


def numbered(code: str, first: int = 1) -> list[Text]:
    return [
        Text.assemble(dim(f"{number:>4} "), line)
        for number, line in enumerate(highlighted(code.removesuffix("\n")), first)
    ]


def port_listing(code: str) -> list[Text]:
    """The port's own code, and dimmed below it the support code that every port has."""
    own, banner, support = code.removesuffix("\n").partition(SUPPORT_BANNER)
    lines = numbered(own)
    rest = (banner + support).split("\n") if banner else []
    return lines + [dim(f"{number:>4} {line}") for number, line in enumerate(rest, len(lines) + 1)]


def entry_line(code: str, entry: str) -> int:
    """How many lines of imports and support code come before the port's own function."""
    start = re.search(rf"^(@.*\n)*def {re.escape(entry)}\(", code, re.MULTILINE)
    return code.count("\n", 0, start.start()) if start else 0


def heat(source: SourceFile, hotspot: Hotspot) -> list[Text]:
    """The hotspot with each line's part of its time, between dimmed lines of context."""
    own = highlighted(_between(source, hotspot.line, hotspot.last_line))
    total_s = sum(hotspot.line_s.values()) or 1.0
    lines = []
    for number in _heat_range(source, hotspot):
        inside = hotspot.line <= number <= hotspot.last_line
        code = source.lines[number - 1].expandtabs(TAB_SIZE)
        lines.append(
            Text.assemble(
                _heat_gutter(hotspot.line_s.get(number, 0.0) / total_s),
                dim(f"{number:>4} "),
                own[number - hotspot.line] if inside else dim(code),
            )
        )
    return lines


def heat_start(source: SourceFile, hotspot: Hotspot, height: int) -> int:
    """Where to scroll `heat` so that the hottest line shows, and the `def` too if both fit."""
    hottest = max(hotspot.line_s, key=hotspot.line_s.__getitem__, default=hotspot.line)
    spare = max(height - (hotspot.last_line - hotspot.line + 1), 0)
    top = hotspot.line - spare // 3 if hottest < hotspot.line + height else hottest - height // 2
    return max(top - _heat_range(source, hotspot).start, 0)


def _heat_range(source: SourceFile, hotspot: Hotspot) -> range:
    last = min(hotspot.last_line + CONTEXT_LINES, len(source.lines))
    return range(max(hotspot.line - CONTEXT_LINES, 1), last + 1)


def _heat_gutter(share: float) -> Text | str:
    if not share:
        return " " * (HEAT_BAR_WIDTH + 5)
    colour = "red" if share >= 0.3 else "yellow" if share >= 0.1 else "green"
    return Text.assemble(
        (f"{units.percent(share):>4} ", colour), bar(share, HEAT_BAR_WIDTH, colour)
    )


def _between(source: SourceFile, first: int, last: int) -> str:
    return "\n".join(source.lines[first - 1 : last])


def annotated(
    source: SourceFile, region: Region, notes: Sequence[LineNote], width: int
) -> list[Text]:
    """The region, with each note under its line. Notes on the helpers that it calls come last."""
    code = numbered(_between(source, region.first_line, region.last_line), region.first_line)
    lines, left = [], list(notes)
    said: list[tuple[str, str]] = []
    for number, line in enumerate(code, region.first_line):
        own = [note for note in left if (note.file, note.line) == (region.file, number)]
        left = [note for note in left if note not in own]
        lines.append(Text.assemble(("▌", NOTE_COLOURS[own[0].kind]) if own else " ", line))
        # A run of lines with the same note has it once; the margin's mark shows how far it goes.
        before, said = said, [(note.kind, note.text) for note in own]
        lines += [row for note in own if said != before for row in _note(note, "", width)]
    return lines + [row for note in left for row in _note(note, f"{note.file}:{note.line} ", width)]


def _note(note: LineNote, place: str, width: int) -> list[Text]:
    colour = NOTE_COLOURS[note.kind]
    text = Text.assemble((f"{place}{note.kind}: ", f"bold {colour}"), (note.text, colour))
    return paragraph(text, width, Text.assemble(("▌     ↳ ", colour)))


def split_diff(diff: str, width: int) -> list[Text]:
    """A unified diff with the old text on the left and the new on the right. New files last."""
    lines: list[Text] = []
    for name, hunks in sorted(_files(diff), key=lambda file: _is_new(file[1])):
        is_new = _is_new(hunks)
        lines.append(Text.assemble((f" {name}{' (new file)' * is_new} ", "bold reverse")))
        lines += _new_file(hunks[1:]) if is_new else _changed_file(hunks, width)
        lines.append(Text())
    return lines


def _files(diff: str) -> list[tuple[str, list[str]]]:
    files: list[tuple[str, list[str]]] = []
    lines = [line.removesuffix("\r") for line in diff.removesuffix("\n").split("\n")]
    for previous, line, following in zip(["", *lines], lines, [*lines[1:], ""], strict=False):
        if line.startswith("+++ ") and previous.startswith("--- "):
            files.append((line[4:].strip('"\t').removeprefix("b/"), []))
        elif line.startswith("--- ") and following.startswith("+++ "):
            continue
        elif files and line.startswith((" ", "+", "-", "@@")):
            files[-1][1].append(line)
    return files


def _is_new(hunks: list[str]) -> bool:
    return hunks[0].startswith("@@ -0,0")


def _new_file(added: list[str]) -> list[Text]:
    code = highlighted("\n".join(line[1:] for line in added))
    return [Text.assemble(("+ ", "bold green"), line) for line in code]


def _changed_file(hunks: list[str], width: int) -> list[Text]:
    lines: list[Text] = []
    for is_change, group in groupby(hunks, key=lambda line: line[0] in "+-"):
        run = list(group)
        old = [line for line in run if line[0] != "+"]
        new = [line for line in run if line[0] != "-"]
        for before, after in zip_longest(old, new, fillvalue=" "):
            if not is_change and before.startswith("@@"):
                lines.append(fit(dim(before), width))
            else:
                lines += side_by_side(_diff_side(before, width), _diff_side(after, width), width)
    return lines


def _diff_side(line: str, width: int) -> list[Text]:
    colour = {"+": "green", "-": "red"}.get(line[0], "")
    code = Text.assemble((line[1:].expandtabs(TAB_SIZE), colour))
    room = max(half(width) - 2, 8)
    return [
        Text.assemble(dim("↪ ") if index else (f"{line[0]} ", f"bold {colour}"), piece)
        for index, piece in enumerate(code.divide(range(room, len(code), room)))
    ]
