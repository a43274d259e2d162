"""A run's gauge readings, by device."""

from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean

from workbench.record.profile import DeviceReading, Profile


@dataclass(frozen=True)
class DeviceSummary:
    """One GPU over the whole run. `own` is the program's share, apart from other users'."""

    uuid: str
    name: str
    total_bytes: float | None
    peak_used_bytes: float | None
    peak_own_used_bytes: float | None
    mean_utilisation_percent: float | None
    mean_own_utilisation_percent: float | None
    peak_power_w: float | None
    peak_temperature_c: float | None
    peak_sm_clock_mhz: float | None
    peak_pcie_tx_bytes_per_s: float | None
    peak_pcie_rx_bytes_per_s: float | None
    unknown: dict[str, str]


def readings_by_device(profile: Profile) -> dict[str, list[tuple[float, DeviceReading]]]:
    by_device: dict[str, list[tuple[float, DeviceReading]]] = {}
    for gauge in profile.gauges:
        for device in gauge.devices:
            by_device.setdefault(device.uuid, []).append((gauge.time_s, device))
    return by_device


def summarise_devices(profile: Profile) -> list[DeviceSummary]:
    return [
        _summarise([reading for _, reading in timed])
        for timed in readings_by_device(profile).values()
    ]


def no_devices_reason(profile: Profile) -> str | None:
    if any(gauge.devices for gauge in profile.gauges):
        return None
    return next((gauge.no_devices for gauge in profile.gauges), "the GPUs were not read")


def _summarise(readings: list[DeviceReading]) -> DeviceSummary:
    return DeviceSummary(
        uuid=readings[0].uuid,
        name=readings[0].name,
        total_bytes=_peak(item.total_bytes for item in readings),
        peak_used_bytes=_peak(item.used_bytes for item in readings),
        peak_own_used_bytes=_peak(item.own_used_bytes for item in readings),
        mean_utilisation_percent=_mean(item.utilisation_percent for item in readings),
        mean_own_utilisation_percent=_mean(item.own_utilisation_percent for item in readings),
        peak_power_w=_peak(item.power_w for item in readings),
        peak_temperature_c=_peak(item.temperature_c for item in readings),
        peak_sm_clock_mhz=_peak(item.sm_clock_mhz for item in readings),
        peak_pcie_tx_bytes_per_s=_peak(item.pcie_tx_bytes_per_s for item in readings),
        peak_pcie_rx_bytes_per_s=_peak(item.pcie_rx_bytes_per_s for item in readings),
        unknown=readings[-1].unknown,
    )


def _peak(values: Iterable[float | None]) -> float | None:
    return max((value for value in values if value is not None), default=None)


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None
