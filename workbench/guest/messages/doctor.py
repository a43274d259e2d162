"""What the doctor asks of an interpreter."""

from __future__ import annotations

from dataclasses import dataclass

from .wire import remote


@dataclass(frozen=True)
class Driver:
    cuda_version: tuple[int, int] | None  # the newest that it runs; None: there is no driver
    error: str | None = None  # why CUDA would not start
    capability: tuple[int, int] | None = None  # of the oldest GPU
    float64_slowdown: int | None = None  # of the first GPU, against its float32


@dataclass(frozen=True)
class Inventory:
    python_version: str
    distributions: dict[str, str]  # versions by normalised name


@remote("doctor")
def inventory() -> Inventory: ...


@remote("doctor")
def driver() -> Driver: ...


@remote("doctor")
def requirements(names: list[str]) -> dict[str, list[str]]:
    """What each of those distributions declares."""


@remote("doctor")
def missing_modules(modules: list[str]) -> list[str]: ...


@remote("doctor_jobs")
def try_import(module: str) -> None: ...


@remote("doctor_jobs")
def try_library(name: str) -> str:
    """Run its job, and say what that did."""


@dataclass(frozen=True)
class OtherDevice:
    name: str
    is_gpu: bool


@remote("doctor_vendors")
def other_devices(module: str) -> list[OtherDevice]:
    """Those that pyopencl, wgpu or CuPy's build for ROCm finds."""


@remote("doctor_jobs")
def try_port(source: str, entry: str) -> str:
    """Run a port of `workbench.doctor.sample`'s function, and say so."""
