"""Reads a program's gauges at intervals, for as long as it is recorded."""

import threading

from workbench.gauges.meter import Meter
from workbench.profile.process import Program
from workbench.profile.samplers.interface import FULL_RATE_S
from workbench.profile.writer import SampleWriter
from workbench.record.profile import Gap, GaugeReading

INTERVAL_S = 0.5
LONG_RUN_INTERVAL_S = 2.0


def record_gauges(program: Program, writer: SampleWriter, stopping: threading.Event) -> None:
    """A GPU that gave readings and then gives none leaves a gap."""
    meter = Meter(program.pid)
    last_s, had_gpu = 0.0, False
    while True:
        reading = meter.read(program.elapsed_s())
        writer.add_gauge(reading)
        failure = _gpu_failure(reading)
        if had_gpu and failure:
            writer.add_gap(Gap(last_s, reading.time_s, f"No GPU readings: {failure}."))
        last_s, had_gpu = reading.time_s, had_gpu or not failure
        if stopping.wait(LONG_RUN_INTERVAL_S if last_s > FULL_RATE_S else INTERVAL_S):
            return


def _gpu_failure(reading: GaugeReading) -> str | None:
    if any(device.used_bytes is not None for device in reading.devices):
        return None
    return next((device.unknown["used_bytes"] for device in reading.devices), reading.no_devices)
