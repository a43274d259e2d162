"""Reads all gauges for one program: its processes on the host, and every GPU."""

import contextlib

import psutil

from workbench.gauges.nvml import NoDevices, read_devices
from workbench.record.profile import GaugeReading


class Meter:
    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._cpu_s: dict[int, float] = {}
        self._read_at_s: float | None = None

    def read(self, time_s: float) -> GaugeReading:
        rss_bytes, cpu_s = self._read_processes()
        cpu_percent = None
        if cpu_s and self._read_at_s is not None:
            used_s = sum(now_s - self._cpu_s.get(pid, 0.0) for pid, now_s in cpu_s.items())
            cpu_percent = round(100 * max(0.0, used_s) / (time_s - self._read_at_s), 1)
        self._cpu_s, self._read_at_s = cpu_s, time_s
        try:
            devices, no_devices = read_devices(cpu_s.keys()), None
        except NoDevices as reason:
            devices, no_devices = (), str(reason)
        return GaugeReading(time_s, devices, no_devices, rss_bytes or None, cpu_percent)

    def _read_processes(self) -> tuple[int, dict[int, float]]:
        rss_bytes, cpu_s = 0, {}
        with contextlib.suppress(psutil.Error):  # any of them may end at any moment
            program = psutil.Process(self._pid)
            for process in (program, *program.children(recursive=True)):
                with contextlib.suppress(psutil.Error):
                    rss_bytes += process.memory_info().rss
                    cpu_s[process.pid] = sum(process.cpu_times()[:2])
        return rss_bytes, cpu_s
