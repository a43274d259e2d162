"""Plots made of characters: readings over time, and points on logarithmic axes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from rich.text import Text

from panels.drawing.text import dim, fit, spread

LEVELS = " ▁▂▃▄▅▆▇█"
NOT_READ = "·"
OTHERS = "░"
AXIS_LABEL_WIDTH = 10

Point = tuple[float, float]


def area(
    values: Sequence[float | None],
    top: float,
    height: int,
    colour: str,
    totals: Sequence[float | None] = (),
) -> list[Text]:
    """One column for each value, with shading above it up to its total.

    A missing reading is a dot, so that it never looks like zero.
    """

    def eighths(value: float | None) -> int | None:
        return None if value is None else round(value / (top or 1.0) * height * 8)

    columns = list(zip(map(eighths, values), map(eighths, totals or values), strict=True))
    lines = []
    for floor in reversed(range(height)):
        line = Text.assemble(("".join(_level(*column, floor) for column in columns), colour))
        line.highlight_regex(f"{OTHERS}+", "dim default")
        lines.append(line)
    return lines


def _level(own: int | None, total: int | None, floor: int) -> str:
    """A cell has one character, which goes to whichever fills more of it."""
    own_part, total_part = (min(max((part or 0) - 8 * floor, 0), 8) for part in (own, total))
    if total_part - own_part > own_part:
        return OTHERS
    if own is None:
        return " " if floor else NOT_READ
    return LEVELS[own_part if floor else max(own_part, 1)]


@dataclass(frozen=True)
class Series:
    label: str
    mark: str
    colour: str
    points: Sequence[Point]
    joined: bool = False


def log_plot(
    series: Sequence[Series],
    x_text: Callable[[float], str],
    y_text: Callable[[float], str],
    width: int,
    height: int,
) -> list[Text]:
    """Later series are drawn over earlier ones. Points must be above zero."""
    xs, ys = zip(*(point for one in series for point in one.points), strict=True)
    columns = max(width - AXIS_LABEL_WIDTH - 2, 2)
    across, up = _log_scale(xs, columns), _log_scale(ys, height)
    grid: list[list[str | tuple[str, str]]] = [[" "] * columns for _ in range(height)]
    for one in series:
        cells = [(across(x), up(y)) for x, y in one.points]
        for column, level in _between(cells) if one.joined else ():
            grid[level][column] = ("·", one.colour)
        for column, level in cells:
            grid[level][column] = (one.mark, f"bold {one.colour}")
    labels = {0: y_text(min(ys)), height - 1: y_text(max(ys))}
    margin = " " * (AXIS_LABEL_WIDTH + 1)
    legend = Text("   ").join(
        Text.assemble((one.mark, f"bold {one.colour}"), f" {one.label}") for one in series
    )
    return [
        *(
            Text.assemble(
                fit(dim(labels.get(level, "")), AXIS_LABEL_WIDTH, right=True),
                dim(" │"),
                *grid[level],
            )
            for level in reversed(range(height))
        ),
        dim(f"{margin}└{'─' * columns}"),
        Text.assemble(margin, spread(dim(x_text(min(xs))), dim(x_text(max(xs))), columns + 1)),
        Text.assemble(margin, legend),
    ]


def _log_scale(values: Sequence[float], cells: int) -> Callable[[float], int]:
    low = min(values)
    span = math.log(max(values) / low) or 1.0
    return lambda value: round(math.log(value / low) / span * (cells - 1))


def _between(cells: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    return [
        (column, round(y0 + (y1 - y0) * (column - x0) / (x1 - x0)))
        for (x0, y0), (x1, y1) in pairwise(sorted(cells))
        for column in range(x0 + 1, x1)
    ]
