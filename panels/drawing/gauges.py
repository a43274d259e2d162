"""GPU and host readings over the length of a run."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from operator import attrgetter

from rich.text import Text

from panels.drawing.charts import OTHERS, area
from panels.drawing.text import (
    dim,
    fields,
    half,
    paragraph,
    side_by_side,
    spread,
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
    read_all: Callable[[GaugeReading], float | None] | None = None  # with other users' part


def _percent(value: float | None) -> str:
    return units.UNKNOWN if value is None else f"{value:.0f}%"


HOST_GAUGES = (
    Gauge("CPU", "cyan", attrgetter("host_cpu_percent"), _percent, 100),
    Gauge("RAM", "blue", attrgetter("host_rss_bytes"), units.size),
)


def device_gauges(uuid: str) -> tuple[Gauge, Gauge]:
    def reader(field: str, own: bool) -> Callable[[GaugeReading], float | None]:
        def read(reading: GaugeReading) -> float | None:
            device = next((each for each in reading.devices if each.uuid == uuid), None)
            if device is None:
                return None
            # Alone on the card, the program also owns what the driver charges to no process.
            is_alone = device.other_processes == 0 and bool(device.own_used_bytes)
            return getattr(device, f"own_{field}" if own and not is_alone else field)

        return read

    use, memory = "utilisation_percent", "used_bytes"
    return (
        Gauge("GPU", "green", reader(use, True), _percent, 100, reader(use, False)),
        Gauge("VRAM", "magenta", reader(memory, True), units.size, 0, reader(memory, False)),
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


class Plot:
    """One gauge over the run. Its figures are the latest while that is `live`, else the highest."""

    def __init__(self, gauge: Gauge, profile: Profile, width: int, live: bool = False) -> None:
        self.gauge = gauge
        total = replace(gauge, read=gauge.read_all) if gauge.read_all else gauge
        self._own = columns_of(gauge, profile, max(width, 1))
        self._totals = self._own if total is gauge else columns_of(total, profile, max(width, 1))
        latest = [(gauge.read(last), total.read(last)) for last in profile.gauges[-1:]]
        pairs = latest if live else list(zip(self._own, self._totals, strict=True))
        own, everyones = _peak(own for own, _ in pairs), _peak(total for _, total in pairs)
        theirs = _peak(total - own for own, total in pairs if own is not None and total)
        self.figure = gauge.text(own) if live or own is None else f"max {gauge.text(own)}"
        self.others = Text()
        if own is None and everyones:
            self.others = dim(f"{OTHERS} all {gauge.text(everyones)}")
        elif theirs and theirs > 0:
            self.others = dim(f"{OTHERS} others {gauge.text(theirs)}")

    def lines(self, height: int) -> list[Text]:
        top = HEADROOM * max(_peak(self._totals) or 0.0, self.gauge.least_top)
        return area(self._own, top, height, self.gauge.colour, self._totals)


def _peak(values: Iterable[float | None]) -> float | None:
    return max((value for value in values if value is not None), default=None)


def pair(
    gauges: Sequence[Gauge], profile: Profile, live: bool, width: int, height: int
) -> list[Text]:
    """Two plots side by side, each under its figures."""
    left, right = (Plot(gauge, profile, half(width), live) for gauge in gauges)
    is_shared = bool(left.others or right.others)

    def titled(plot: Plot) -> list[Text]:
        title = spread(dim(plot.gauge.label), plot.figure, half(width))
        return [title, *[plot.others] * is_shared, *plot.lines(height - 1 - is_shared)]

    return side_by_side(titled(left), titled(right), width) if profile.gauges else []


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
    own_width, used_width = (round(min(part / total, 1) * 12) for part in (own, used))
    filled = swatch(0, own_width) + dim(OTHERS * (used_width - own_width))
    return Text.assemble(
        filled,
        dim("·" * (12 - filled.cell_len) + "  "),
        swatch(0),
        f" this program {text(own)}  ",
        dim(OTHERS),
        f" others {text(others)}  ",
        dim(f"of {text(total)}"),
    )


def _with_unit(value: float | None, unit: str) -> str:
    return f"{units.UNKNOWN if value is None else round(value)} {unit}".strip()
