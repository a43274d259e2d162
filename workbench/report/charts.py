"""The figures of the HTML report, as geometry for its template to draw."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from ports.source.project import Project
from workbench.record.comparison import Comparison
from workbench.record.hotspot import Hotspot
from workbench.record.measurement import Measurement
from workbench.record.profile import Profile
from workbench.report.flame import CallNode, call_tree
from workbench.report.gauges import readings_by_device
from workbench.report.roofline import intensity_label, rate_label, roofline
from workbench.units import percent, seconds, size

MAX_POINTS = 400
MAX_SOURCE_LINES = 200
MAX_FLAME_DEPTH = 60
NARROWEST_FLAME_SHARE = 0.002

Points = Sequence[tuple[float, float | None]]
Label = Callable[[float], str]


@dataclass(frozen=True)
class Plot:
    title: str
    paths: dict[str, str]  # SVG path data in a 100 x 100 box, by series
    x_labels: tuple[str, str]
    y_labels: tuple[str, str]
    dotted: tuple[str, ...] = ()  # the series that are single points


@dataclass(frozen=True)
class Segment:
    name: str
    label: str
    width_percent: float


@dataclass(frozen=True)
class Bars:
    title: str
    rows: dict[str, list[Segment]]


@dataclass(frozen=True)
class FlameCell:
    name: str
    tip: str
    is_library: bool
    depth: int
    left: float  # as shares of the whole
    width: float


@dataclass(frozen=True)
class Flame:
    cells: list[FlameCell]
    depth: int


@dataclass(frozen=True)
class SourceHeat:
    lines: list[tuple[int, str, float, str]]  # number, time, heat from 0 to 1, text


Figure = Plot | Bars | Flame | SourceHeat


def flame(profile: Profile) -> Flame:
    root = call_tree(profile)
    cells = list(_flame_cells(root, root.total_s, 0, 0.0)) if root.total_s else []
    return Flame(cells, max((cell.depth + 1 for cell in cells), default=0))


def _flame_cells(node: CallNode, whole_s: float, depth: int, left: float) -> Iterator[FlameCell]:
    width = node.total_s / whole_s
    if width < NARROWEST_FLAME_SHARE or depth > MAX_FLAME_DEPTH:
        return
    tip = f"{node.name} {node.file}: {seconds(node.total_s)}, {percent(width)}"
    yield FlameCell(node.name, tip, node.library is not None, depth, left, width)
    for child in node.widest_first():
        yield from _flame_cells(child, whole_s, depth + 1, left)
        left += child.total_s / whole_s


def gauge_plots(profile: Profile) -> Iterator[Plot]:
    gauges = profile.gauges
    cpu = [(item.time_s, item.host_cpu_percent) for item in gauges]
    yield from _plot("Host CPU", {"program": cpu}, seconds, _percentage)
    memory = [(item.time_s, item.host_rss_bytes) for item in gauges]
    yield from _plot("Host memory", {"program": memory}, seconds, size)
    for readings in readings_by_device(profile).values():
        for title, field, label in (
            ("utilisation", "utilisation_percent", _percentage),
            ("memory", "used_bytes", size),
        ):
            series = {
                name: [(time_s, getattr(reading, prefix + field)) for time_s, reading in readings]
                for name, prefix in (("all users", ""), ("program", "own_"))
            }
            yield from _plot(f"{readings[0][1].name} {title}", series, seconds, label)


def source_heat(hotspot: Hotspot, project: Project) -> Iterator[SourceHeat]:
    if source := project.get(hotspot.file):
        hottest_s = max(hotspot.line_s.values(), default=0.0) or 1.0
        text = source.lines[hotspot.line - 1 : hotspot.last_line][:MAX_SOURCE_LINES]
        timed = [(at, hotspot.line_s.get(at), line) for at, line in enumerate(text, hotspot.line)]
        yield SourceHeat(
            [(at, seconds(s) if s else "", (s or 0.0) / hottest_s, line) for at, s, line in timed]
        )


def measurement_figures(measurement: Measurement) -> Iterator[Figure]:
    original_s, port_s = measurement.original.median_s, measurement.port.median_s
    yield _bars("One call", {"original": {"host": original_s}, "port": {"port": port_s}}, seconds)
    if (parts := measurement.breakdown) and measurement.ran_on != "cpu":
        stages = {"up": parts.h2d_s, "kernels": parts.kernel_s, "down": parts.d2h_s}
        yield _bars("Inside the port", {"port": {**stages, "host": parts.host_s}}, seconds)
    sweep = {
        "original": [(point.input_bytes, point.original_s) for point in measurement.sweep],
        "port": [(point.input_bytes, point.port_s) for point in measurement.sweep],
    }
    yield from _plot("Break-even: time by input size", sweep, size, seconds, logarithmic=True)
    if found := roofline(measurement):
        series = {"the device's limit": found.roof, "kernels": _dots(found.kernels)}
        for plot in _plot("Roofline", series, intensity_label, rate_label, logarithmic=True):
            yield replace(plot, dotted=("kernels",))


def _dots(points: Points) -> Points:
    """A line of no length is drawn as a dot, and a hole keeps it from the next."""
    return [step for x, y in points for step in ((x, y), (x, y), (x, None))]


def error_histogram(comparison: Comparison) -> Iterator[Bars]:
    for mismatch in comparison.mismatches[:1]:
        if mismatch.histogram:
            rows = {item.label: {"elements": item.count} for item in mismatch.histogram}
            yield _bars(f"Errors in {mismatch.where}", rows, "{:,}".format)


def _bars(title: str, rows: Mapping[str, Mapping[str, float | None]], label: Label) -> Bars:
    longest = max(sum(filter(None, parts.values())) for parts in rows.values()) or 1.0
    return Bars(
        title,
        {
            row: [
                Segment(name, label(value), 100 * value / longest)
                for name, value in parts.items()
                if value
            ]
            for row, parts in rows.items()
        },
    )


def _plot(
    title: str,
    series: Mapping[str, Points],
    x_label: Label,
    y_label: Label,
    logarithmic: bool = False,
) -> Iterator[Plot]:
    """A plot, unless there is nothing to draw. Unknown readings leave a hole in the line."""
    known = [(x, y) for points in series.values() for x, y in points if y is not None]
    if len(known) < 2 or (logarithmic and min(map(min, known)) <= 0):
        return
    xs, ys = zip(*known, strict=True)
    x_range, y_range = (min(xs), max(xs)), (min(ys) if logarithmic else 0.0, max(ys))

    def place(value: float, low: float, high: float) -> float:
        scale = math.log if logarithmic else float
        return 100 * (scale(value) - scale(low)) / ((scale(high) - scale(low)) or 1.0)

    paths = {}
    for name, points in series.items():
        steps, pen = [], "M"
        for x, y in points[:: len(points) // MAX_POINTS + 1]:
            if y is not None:
                steps.append(f"{pen}{place(x, *x_range):.2f} {100 - place(y, *y_range):.2f}")
            pen = "M" if y is None else "L"
        if steps:
            paths[name] = " ".join(steps)
    yield Plot(
        title,
        paths,
        (x_label(x_range[0]), x_label(x_range[1])),
        (y_label(y_range[0]), y_label(y_range[1])),
    )


def _percentage(value: float) -> str:
    return f"{value:.0f}%"
