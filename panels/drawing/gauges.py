"""GPU and host readings over the length of a run."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from operator import attrgetter

from rich.text import Text

from panels.drawing.charts import area
from panels.drawing.text import (
    Part,
    dim,
    fields,
    half,
    paragraph,
    side_by_side,
    spread,
    stacked_bar,
    swatch,
)
from workbench import units
from workbench.record.profile import DeviceReading, GaugeReading, Profile

HEADROOM = 1.15  # keeps a full plot from touching the one above it
READING_HOLDS_S = 3.0  # after this long without another, a plot shows a hole
READINGS_PER_COLUMN = 6  # at most, so that drawing a long run costs the same as a short one


@dataclass(frozen=True)
class Gauge:
    label: str
    colour: str
    read: Callable[[GaugeReading], float | None]
    text: Callable[[float | None], str]
    least_top: float = 0.0


def _percent(value: float | None) -> str:
    return units.UNKNOWN if value is None else f"{value:.0f}%"


HOST_GAUGES = (
    Gauge("CPU", "cyan", attrgetter("host_cpu_percent"), _percent, 100),
    Gauge("RAM", "blue", attrgetter("host_rss_bytes"), units.size),
)


def device_gauges(uuid: str) -> tuple[Gauge, Gauge]:
    def reader(field: str) -> Callable[[GaugeReading], float | None]:
        return lambda reading: next(
            (getattr(device, field) for device in reading.devices if device.uuid == uuid), None
        )

    return (
        Gauge("GPU", "green", reader("utilisation_percent"), _percent, 100),
        Gauge("VRAM", "magenta", reader("used_bytes"), units.size),
    )


def main_device(profile: Profile) -> DeviceReading | None:
    """The GPU on which the program has held the most memory, or else the first."""
    stride = len(profile.gauges) // 100 + 1
    seen = [device for reading in profile.gauges[::stride] for device in reading.devices]
    return max(seen, key=lambda device: device.own_used_bytes or 0, default=None)


def columns_of(gauge: Gauge, profile: Profile, columns: int) -> list[float | None]:
    """The highest reading in each column's stretch of the run."""
    readings, step_s = profile.gauges, profile.elapsed_s / columns
    edges = [bisect_left(readings, n * step_s, key=attrgetter("time_s")) for n in range(columns)]
    values = []
    for column, (first, end) in enumerate(pairwise([*edges, len(readings)])):
        within = readings[first : end : (end - first) // READINGS_PER_COLUMN + 1]
        if not within and first and column * step_s - readings[first - 1].time_s < READING_HOLDS_S:
            within = readings[first - 1 : first]
        values.append(max((v for v in map(gauge.read, within) if v is not None), default=None))
    return values


def plot(gauge: Gauge, profile: Profile, width: int, height: int) -> tuple[list[Text], str]:
    """The plot, and its highest reading as text."""
    values = columns_of(gauge, profile, max(width, 1))
    peak = max((value for value in values if value is not None), default=None)
    top = HEADROOM * max(peak or 0.0, gauge.least_top)
    return area(values, top, height, gauge.colour), gauge.text(peak)


def pair(
    gauges: Sequence[Gauge], profile: Profile, live: bool, width: int, height: int
) -> list[Text]:
    """Two plots side by side, each under its latest reading, or its peak once the run is over."""

    def titled(gauge: Gauge) -> list[Text]:
        lines, peak = plot(gauge, profile, half(width), height - 1)
        figure = gauge.text(gauge.read(profile.gauges[-1])) if live else f"max {peak}"
        return [spread(dim(gauge.label), figure, half(width)), *lines]

    return side_by_side(titled(gauges[0]), titled(gauges[1]), width) if profile.gauges else []


def devices(profile: Profile, live: bool, width: int, height: int) -> list[Text]:
    if not profile.gauges:
        return [dim("No readings have been taken.")]
    recent = profile.gauges[-2 * profile.ranks :]  # each rank reads the GPUs of its own node
    latest = {device.uuid: device for reading in recent for device in reading.devices}
    plot_height = min(max(height // (len(latest) + 1) - 6, 3), 7)
    lines = [] if latest else paragraph(f"No GPU readings: {recent[-1].no_devices}", width)
    for index, device in enumerate(latest.values()):
        title = Text.assemble((f"GPU {index}  {device.name}", "bold"))
        lines += [spread(title, dim(device.uuid[:12]), width), *_device(device, width)]
        lines += [*pair(device_gauges(device.uuid), profile, live, width, plot_height), Text()]
    host = pair(HOST_GAUGES, profile, live, width, plot_height)
    return [*lines, Text.assemble(("The program on the host", "bold")), *host]


def _device(device: DeviceReading, width: int) -> list[Text]:
    busy = _shares(device.own_utilisation_percent, device.utilisation_percent, 100, _percent)
    memory = _shares(device.own_used_bytes, device.used_bytes, device.total_bytes, units.size)
    state = [
        _with_unit(device.power_w, "W"),
        _with_unit(device.temperature_c, "°C"),
        f"SM {_with_unit(device.sm_clock_mhz, 'MHz')}",
        f"memory {_with_unit(device.memory_clock_mhz, 'MHz')}",
        f"other processes: {_with_unit(device.other_processes, '')}",
    ]
    traffic = (
        f"{units.size(device.pcie_rx_bytes_per_s)}/s to the GPU, "
        f"{units.size(device.pcie_tx_bytes_per_s)}/s from it"
    )
    missing = [("missing", f"{field}: {reason}") for field, reason in device.unknown.items()]
    return fields(
        [
            ("use", busy),
            ("memory", memory),
            ("state", ", ".join(state)),
            ("PCIe", traffic),
            *missing,
        ],
        width,
    )


def _shares(
    own: float | None, used: float | None, total: float | None, text: Callable[[float | None], str]
) -> Text:
    if own is None or used is None or total is None:
        return Text(f"{text(used)} of {text(total)}; this program's part is unknown")
    others = max(used - own, 0)
    parts = [Part("own", own), Part("others", others)]
    filled = stacked_bar(parts, round(min(used / total, 1) * 12))
    return Text.assemble(
        filled,
        dim("·" * (12 - filled.cell_len) + "  "),
        swatch(0),
        f" this program {text(own)}  ",
        swatch(1),
        f" others {text(others)}  ",
        dim(f"of {text(total)}"),
    )


def _with_unit(value: float | None, unit: str) -> str:
    return f"{units.UNKNOWN if value is None else round(value)} {unit}".strip()
