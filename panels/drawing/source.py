"""Python source: with its heat, as a port's listing, and as a diff."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import groupby, zip_longest

from rich.syntax import Syntax
from rich.text import Text

from panels.drawing.text import bar, dim, fit, half, paragraph, side_by_side
from ports.bundle import SUPPORT_BANNER
from ports.port import Port
from ports.source.project import SourceFile
from workbench import units
from workbench.profile.notebook import shown_line
from workbench.record.hotspot import Hotspot

CONTEXT_LINES = 15
TAB_SIZE = 4
HEAT_BAR_WIDTH = 4
MIN_CODE_WIDTH = 24
FOLD = "↪ "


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


def work_line(code: str, port: Port) -> int:
    """How many lines come before the port's real work: its first kernel, or else its entry."""
    kernel = None if port.parts else re.search(r"^def \w+_line\d+\w*\(", code, re.MULTILINE)
    start = kernel or re.search(rf"^def {re.escape(port.entry)}\(", code, re.MULTILINE)
    return code.count("\n", 0, start.start()) if start else 0


def folded(gutter: Text, code: Text, width: int) -> list[Text]:
    """A line of code that goes on below itself where it is too long, so that none of it is lost."""
    room = max(width - gutter.cell_len, MIN_CODE_WIDTH)
    if code.cell_len <= room:
        return [gutter + code]
    indent = min(len(code.plain) - len(code.plain.lstrip()), room // 2)
    first, *rest = paragraph(code[indent:], room - indent - len(FOLD))
    hang = " " * (gutter.cell_len + indent)
    return [
        gutter + code[:indent] + first,
        *(Text.assemble(hang, dim(FOLD), part) for part in rest),
    ]


def heat(source: SourceFile, hotspot: Hotspot, width: int) -> list[Text]:
    """The hotspot with each line's part of its time, between dimmed lines of context."""
    return [line for _, line in _heat_rows(source, hotspot, width)]


def heat_start(source: SourceFile, hotspot: Hotspot, width: int, height: int) -> int:
    """Where to scroll `heat` so that the hottest line shows, with as much else of it as fits."""
    numbers = [number for number, _ in _heat_rows(source, hotspot, width)]
    hottest = max(hotspot.line_s, key=hotspot.line_s.__getitem__, default=hotspot.line)
    first, end = bisect_left(numbers, hotspot.line), bisect_right(numbers, hotspot.last_line)
    if end - first <= height:
        return max(first - (height - (end - first)) // 3, 0)
    lowest = bisect_left(numbers, hottest)
    highest = min(max(bisect_right(numbers, hottest) - height, first), lowest)

    def time_in_view_s(top: int) -> float:
        whole = set(numbers[top : top + height]) - set(numbers[top + height :][:1])
        return sum(hotspot.line_s.get(number, 0.0) for number in whole)

    return max(range(highest, lowest + 1), key=time_in_view_s)


def _heat_rows(source: SourceFile, hotspot: Hotspot, width: int) -> Iterator[tuple[int, Text]]:
    own = highlighted(_between(source, hotspot.line, hotspot.last_line))
    total_s = sum(hotspot.line_s.values()) or 1.0
    for number in _heat_range(source, hotspot):
        share = hotspot.line_s.get(number, 0.0) / total_s
        gutter = Text.assemble(_heat_gutter(share), dim(f"{shown_line(source, number):>4} "))
        if hotspot.line <= number <= hotspot.last_line:
            yield from ((number, row) for row in folded(gutter, own[number - hotspot.line], width))
        else:
            yield number, gutter + dim(source.lines[number - 1].expandtabs(TAB_SIZE))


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
