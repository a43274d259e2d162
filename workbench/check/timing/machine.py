"""The machine under a measurement: what it is, and who else is using it."""

import contextlib
import os
import platform
import re
import time
from pathlib import Path

import psutil

from workbench import units
from workbench.gauges import nvml
from workbench.record.profile import DeviceReading

BUSY_CORES = 0.5
BUSY_CORE_SHARE = 0.15
SHORTEST_WATCH_S = 0.2  # the kernel counts CPU time in steps of 10 ms


class Machine:
    """Make it before starting the workers: whatever is on a GPU then is someone else's."""

    def __init__(self) -> None:
        self._cores = os.sched_getaffinity(0)
        self._gpus = _read_gpus(set())
        self._began = time.monotonic()
        self._others_cpu_s = self._cpu_seconds_of_others()

    def describe(self) -> dict[str, str]:
        model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
        cpu = model[1] if model else platform.machine()
        return {"cpu": cpu, "cores": str(len(self._cores)), **nvml.describe_driver()}

    def busy_cores_warning(self) -> str | None:
        watched_s = time.monotonic() - self._began
        busy = (self._cpu_seconds_of_others() - self._others_cpu_s) / watched_s
        if watched_s < SHORTEST_WATCH_S or busy < max(
            BUSY_CORES, BUSY_CORE_SHARE * len(self._cores)
        ):
            return None
        return (
            f"Other programs kept {busy:.1f} of the {len(self._cores)} cores busy, "
            "so these times may be too long. Check again on a quiet machine."
        )

    def busy_gpu_warning(self, worker_pid: int) -> str | None:
        for before, now in self._gpus_used_by(worker_pid):
            if others := max(before.other_processes or 0, now.other_processes or 0):
                return (
                    f"Other processes are using the {now.name} ({others}, holding "
                    f"{units.size(before.used_bytes)} at the start), so its times may be too long. "
                    "Choose a free GPU with CUDA_VISIBLE_DEVICES."
                )
        return None

    def device_bytes(self, worker_pid: int) -> int | None:
        """What a worker holds now, its context included."""
        held = 0
        for before, now in self._gpus_used_by(worker_pid):
            if now.own_used_bytes is not None:
                held += now.own_used_bytes
            elif before.other_processes == 0 and now.used_bytes and before.used_bytes is not None:
                held += now.used_bytes - before.used_bytes  # in a container, pids do not tell
            else:
                return None
        return held or None

    def _gpus_used_by(self, pid: int) -> list[tuple[DeviceReading, DeviceReading]]:
        """Readings from the start and from now, of each GPU that the process may be on."""
        before = {reading.uuid: reading for reading in self._gpus}
        readings = [now for now in _read_gpus({pid}) if now.own_used_bytes != 0]
        return [(before[now.uuid], now) for now in readings if now.uuid in before]

    def _cpu_seconds_of_others(self) -> float:
        cores = [times for core, times in enumerate(psutil.cpu_times(True)) if core in self._cores]
        busy_s = sum(times.user + times.nice + times.system + times.steal for times in cores)
        us = psutil.Process()
        for process in (us, *us.children(recursive=True)):
            with contextlib.suppress(psutil.NoSuchProcess):
                own = process.cpu_times()
                busy_s -= own.user + own.system + own.children_user + own.children_system
        return busy_s


def _read_gpus(own_pids: set[int]) -> tuple[DeviceReading, ...]:
    try:
        return nvml.read_devices(own_pids)
    except nvml.NoDevices:
        return ()
