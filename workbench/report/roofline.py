"""Each kernel's arithmetic rate against its arithmetic per byte, under the device's limits."""

from dataclasses import dataclass

from workbench.record.measurement import Measurement

ROOF_REACH = 30  # how far the roof is drawn on each side of its ridge, as a factor

Point = tuple[float, float]  # FLOP for each byte, and GFLOP/s


@dataclass(frozen=True)
class Roofline:
    roof: list[Point]
    kernels: list[Point]


def roofline(measurement: Measurement) -> Roofline | None:
    """None unless both rates of some kernel were counted. The roof is their highest peak."""
    counted = [
        (kernel.gflop_per_s / kernel.gb_per_s, kernel.gflop_per_s, kernel.peak_gflop_per_s)
        for kernel in measurement.kernels
        if kernel.gflop_per_s and kernel.gb_per_s and kernel.peak_gflop_per_s
    ]
    if not counted or not (bandwidth := measurement.peak_gb_per_s):
        return None
    intensities, rates, peaks = zip(*counted, strict=True)
    ridge = max(peaks) / bandwidth
    corners = (min(ridge / ROOF_REACH, *intensities), ridge, max(ridge * ROOF_REACH, *intensities))
    roof = [(x, min(x * bandwidth, max(peaks))) for x in corners]
    return Roofline(roof, list(zip(intensities, rates, strict=True)))


def intensity_label(flop_per_byte: float) -> str:
    return f"{flop_per_byte:,.{0 if flop_per_byte >= 100 else 2}f} FLOP/B"


def rate_label(gflop_per_s: float) -> str:
    return f"{gflop_per_s / 1000:.3g} TF/s" if gflop_per_s >= 1000 else f"{gflop_per_s:.3g} GF/s"
