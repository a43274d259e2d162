"""The one door to NVML. A query that fails spoils only its own field, and says why."""

import functools
import os
import time
from collections.abc import Callable, Set
from dataclasses import dataclass
from typing import Any

import pynvml

from workbench.gauges.cards import other_vendors
from workbench.record.profile import DeviceReading

INITIAL_PID_NAMESPACE = "pid:[4026531836]"  # the kernel gives the host's this fixed number
UTILISATION_LOOKBACK_S = 1.0
FOREIGN_PIDS = "process ids in this container differ from the driver's"
NO_DRIVER = "no NVIDIA driver is installed here (in a container, start it with --gpus all)"


class NoDevices(Exception):
    """NVML cannot list any GPU. The message says why."""


class _Unknown(Exception):
    pass


@dataclass(frozen=True)
class Device:
    index: int  # as nvidia-smi counts, which CUDA need not
    uuid: str
    name: str
    handle: Any
    is_mig: bool = False  # one instance of a GPU that is split


def has_gpu() -> bool:
    try:
        return bool(list_devices())
    except NoDevices:
        return False


def list_devices() -> list[Device]:
    """Every GPU that we may see, each followed by its MIG instances."""
    try:
        _initialise()
        count = pynvml.nvmlDeviceGetCount()
    except pynvml.NVMLError_LibraryNotFound as error:
        only_nvml = f"gauges need NVIDIA's NVML, which cannot read the {other_vendors()} GPU here"
        raise NoDevices(only_nvml if other_vendors() else NO_DRIVER) from error
    except pynvml.NVMLError as error:
        raise NoDevices(f"NVML failed: {error}; see whether nvidia-smi works") from error
    devices = [device for index in range(count) for device in _devices_at(index)]
    if not devices:
        raise NoDevices("the NVIDIA driver shows no GPU to this user")
    return devices


def describe_driver() -> dict[str, str]:
    """The GPUs' names, the driver's version and the newest CUDA that it runs; empty without one."""
    try:
        names = [device.name for device in list_devices()]
        cuda = pynvml.nvmlSystemGetCudaDriverVersion()
        driver = pynvml.nvmlSystemGetDriverVersion()
    except (NoDevices, pynvml.NVMLError):
        return {}
    gpus = ", ".join(f"{names.count(name)} x {name}" for name in dict.fromkeys(names))
    return {
        "gpu": gpus.removeprefix("1 x "),
        "driver": driver,
        "cuda": f"{cuda // 1000}.{cuda % 1000 // 10}",
    }


def read_devices(own_pids: Set[int]) -> tuple[DeviceReading, ...]:
    """Takes about 50 ms for each GPU. Raises `NoDevices`."""
    return tuple(_DeviceQueries(device, own_pids).read() for device in list_devices())


@functools.cache
def _initialise() -> None:
    pynvml.nvmlInit()


def _devices_at(index: int) -> list[Device]:
    def described(handle: Any, is_mig: bool) -> Device:
        uuid, name = pynvml.nvmlDeviceGetUUID(handle), pynvml.nvmlDeviceGetName(handle)
        return Device(index, uuid, name, handle, is_mig)

    devices = []
    try:
        gpu = pynvml.nvmlDeviceGetHandleByIndex(index)
        devices.append(described(gpu, False))
        is_split = pynvml.nvmlDeviceGetMigMode(gpu)[0] == pynvml.NVML_DEVICE_MIG_ENABLE
        slots = pynvml.nvmlDeviceGetMaxMigDeviceCount(gpu) if is_split else 0
    except pynvml.NVMLError:  # another job's GPU, or one without MIG
        return devices
    for slot in range(slots):
        try:
            devices.append(described(pynvml.nvmlDeviceGetMigDeviceHandleByIndex(gpu, slot), True))
        except pynvml.NVMLError:  # an empty slot
            continue
    return devices


class _DeviceQueries:
    def __init__(self, device: Device, own_pids: Set[int]) -> None:
        self._device = device
        self._own_pids = own_pids

    def read(self) -> DeviceReading:
        values: dict[str, Any] = {}
        unknown = {}
        for field, query in self._queries().items():
            try:
                values[field] = query()
            except (pynvml.NVMLError, _Unknown) as error:
                on_mig = " on a MIG instance" if self._device.is_mig else ""
                unknown[field] = f"{str(error).lower()}{on_mig}"
        return DeviceReading(self._device.uuid, self._device.name, unknown=unknown, **values)

    def _queries(self) -> dict[str, Callable[[], float]]:
        handle = self._device.handle
        # Version 2 does not count the memory that the driver reserves as used.
        memory = functools.cache(
            lambda: pynvml.nvmlDeviceGetMemoryInfo(handle, pynvml.nvmlMemory_v2)
        )
        clock = functools.partial(pynvml.nvmlDeviceGetClockInfo, handle)
        pcie_kb_per_s = functools.partial(pynvml.nvmlDeviceGetPcieThroughput, handle)
        return {
            "used_bytes": lambda: memory().used,
            "total_bytes": lambda: memory().total,
            "own_used_bytes": self._own_used_bytes,
            "utilisation_percent": lambda: pynvml.nvmlDeviceGetUtilizationRates(handle).gpu,
            "own_utilisation_percent": self._own_utilisation_percent,
            "other_processes": lambda: len(self._processes[1]),
            "power_w": lambda: pynvml.nvmlDeviceGetPowerUsage(handle) / 1000,
            "temperature_c": lambda: pynvml.nvmlDeviceGetTemperature(
                handle, pynvml.NVML_TEMPERATURE_GPU
            ),
            "sm_clock_mhz": lambda: clock(pynvml.NVML_CLOCK_SM),
            "memory_clock_mhz": lambda: clock(pynvml.NVML_CLOCK_MEM),
            "pcie_tx_bytes_per_s": lambda: 1000 * pcie_kb_per_s(pynvml.NVML_PCIE_UTIL_TX_BYTES),
            "pcie_rx_bytes_per_s": lambda: 1000 * pcie_kb_per_s(pynvml.NVML_PCIE_UTIL_RX_BYTES),
        }

    @functools.cached_property
    def _processes(self) -> tuple[list[Any], list[Any]]:
        """The program's processes on this device, and the others."""
        listed = pynvml.nvmlDeviceGetComputeRunningProcesses(self._device.handle)
        own = [process for process in listed if process.pid in self._own_pids]
        others = [process for process in listed if process.pid not in self._own_pids]
        if not own and _in_pid_namespace() and any(map(_has_gpu_open, self._own_pids)):
            raise _Unknown(FOREIGN_PIDS)
        return own, others

    def _own_used_bytes(self) -> int:
        used = [process.usedGpuMemory for process in self._processes[0]]
        if None in used:
            raise _Unknown("the driver does not report memory by process")
        return sum(used)

    def _own_utilisation_percent(self) -> float:
        own = {process.pid for process in self._processes[0]}
        if not own:
            return 0.0
        since_us = int((time.time() - UTILISATION_LOOKBACK_S) * 1e6)
        try:
            samples = pynvml.nvmlDeviceGetProcessUtilization(self._device.handle, since_us)
        except pynvml.NVMLError_NotFound:  # no process has used the GPU since then
            return 0.0
        ordered = sorted(samples, key=lambda sample: sample.timeStamp)
        latest = {sample.pid: sample.smUtil for sample in ordered if sample.pid in own}
        return min(100.0, sum(latest.values()))


def _in_pid_namespace() -> bool:
    return os.readlink("/proc/self/ns/pid") != INITIAL_PID_NAMESPACE


def _has_gpu_open(pid: int) -> bool:
    """CUDA opens this device when it starts; a process without it certainly uses no GPU."""
    folder = f"/proc/{pid}/fd"
    try:
        return any(os.path.realpath(fd) == "/dev/nvidia-uvm" for fd in os.scandir(folder))
    except OSError:  # it has just ended
        return False
