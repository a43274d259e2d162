"""Lanes on one time axis: what the CPU ran, the gauges, and the GPU's own work when traced."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter

from rich.cells import set_cell_size
from rich.text import Text

from panels.drawing.gauges import HOST_GAUGES, Plot, device_gauges, main_device
from panels.drawing.text import Cell, Column, dim, fit, paragraph, section, spread, swatch, table
from workbench import units
from workbench.record.balance import Balance
from workbench.record.profile import Gap, Profile
from workbench.record.trace import GpuTrace, Lane

LABEL_WIDTH = 17
RANK_COLUMNS = (
    Column("", LABEL_WIDTH),
    *(Column(title, 13, right=True) for title in ("computing", "communicating", "waiting")),
)
NAMED_PHASES = 4
WAITING = "(waiting)"
GAP_MARK = "×"  # noqa: RUF001
LANE_COLOURS = {"kernel": "green", "h2d": "cyan", "d2h": "magenta", "nvtx": "yellow"}


def lanes(profile: Profile, trace: GpuTrace | None, width: int, height: int) -> list[Text]:
    columns = max(width - LABEL_WIDTH, 1)
    device = main_device(profile)
    gauges = [*(device_gauges(device.uuid) if device else ()), *HOST_GAUGES]
    traced = trace.lanes if trace else ()
    lines = _phase_lane(profile, columns)
    plot_height = min(max((height - len(lines) - len(traced)) // len(gauges), 2), 9)
    for gauge in gauges:
        plot = Plot(gauge, profile, columns)
        rows, title = plot.lines(plot_height), Text.assemble(gauge.label, dim(f" {plot.figure}"))
        labels = [title, plot.others, *[Text()] * plot_height]
        lines += [_labelled(label, row) for label, row in zip(labels, rows, strict=False)]
    step_s = profile.elapsed_s / columns
    lines += [_labelled(lane.name, _traced_lane(lane, step_s, columns)) for lane in traced]
    for gap in profile.gaps:
        when = f"{units.seconds(gap.start_s)} to {units.seconds(gap.end_s)}"
        lines += paragraph(f"not recorded from {when}: {gap.reason}", width, f"{GAP_MARK} ")
    return lines


def ruler(elapsed_s: float, width: int, cursor: int, selected: range) -> list[Text]:
    """The axis, with a mark at column `cursor` and the `selected` columns drawn heavy."""
    columns = max(width - LABEL_WIDTH, 1)
    marks = ["━" if column in selected else "─" for column in range(columns)]
    marks[cursor] = "▼"
    axis = Text("".join(marks))
    axis.stylize("bold cyan", selected.start, selected.stop)
    return [
        _labelled("", spread(dim("0 s"), dim(units.seconds(elapsed_s)), columns)),
        _labelled(f"at {units.seconds(elapsed_s * cursor / columns)}", axis),
    ]


def rank_shares(balance: Balance | None, width: int) -> list[Text]:
    if balance is None:
        return []
    rows = [
        [
            f"rank {one.rank}",
            *map(units.seconds, (one.computing_s, one.communicating_s, one.waiting_s)),
        ]
        for one in balance.ranks
    ]
    title = (
        f"Ranks: the busiest computes {units.ratio(balance.imbalance)} the mean; "
        f"communication is {units.percent(balance.communication_share)}"
    )
    return section(title, table(RANK_COLUMNS, rows, width))


def _labelled(label: Cell, lane: Text) -> Text:
    return Text.assemble(fit(label, LABEL_WIDTH - 1), " ", lane)


def _phase_lane(profile: Profile, columns: int) -> list[Text]:
    times_s = [(column + 0.5) * profile.elapsed_s / columns for column in range(columns)]
    names = [_busiest_function(profile, time_s) for time_s in times_s]
    named = [name for name, _ in Counter(filter(None, names)).most_common(NAMED_PHASES)]
    lane = Text().join(
        swatch(named.index(name)) if name in named else _unnamed(name, time_s, profile.gaps)
        for name, time_s in zip(names, times_s, strict=True)
    )
    legend = Text("  ").join(Text.assemble(swatch(n), f" {name}") for n, name in enumerate(named))
    return [_labelled("running", lane), _labelled("", fit(legend, columns))]


def _unnamed(name: str | None, time_s: float, gaps: Sequence[Gap]) -> Text:
    in_gap = any(gap.start_s <= time_s < gap.end_s for gap in gaps)
    return dim(GAP_MARK if in_gap else "·" if name else " ")


def _busiest_function(profile: Profile, time_s: float) -> str | None:
    """The user's function with the most samples in the window that holds `time_s`."""
    index = bisect_right(profile.windows, time_s, key=attrgetter("start_s")) - 1
    if index < 0 or any(gap.start_s <= time_s < gap.end_s for gap in profile.gaps):
        return None
    threads = profile.windows[index].threads
    computing = [item for thread in threads for item in thread.seconds.items()]
    if not computing:
        return WAITING
    stack, _ = max(computing, key=lambda item: item[1])
    frames = (profile.frames[n] for n in reversed(profile.stacks[stack]))
    return next((frame.name for frame in frames if frame.library is None), None)


def _traced_lane(lane: Lane, step_s: float, columns: int) -> Text:
    line, colour = Text(), LANE_COLOURS.get(lane.kind, "")
    for name, run in groupby(_work_in(lane, n * step_s, step_s) for n in range(columns)):
        width = len(list(run))
        if name is None:
            line.append(" " * width)
        elif lane.kind == "nvtx":
            line.append(set_cell_size(f"▏{name}", width), f"reverse {colour}")
        else:
            line.append("■" * width, colour)
    return line


def _work_in(lane: Lane, start_s: float, length_s: float) -> str | None:
    """The name of the last work to begin before this stretch is over, if it reaches into it."""
    after = bisect_left(lane.spans, start_s + length_s, key=attrgetter("start_s"))
    return lane.spans[after - 1].name if after and lane.spans[after - 1].end_s >= start_s else None
