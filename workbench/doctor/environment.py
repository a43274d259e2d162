"""What an interpreter has, and what keeps a port from running in it."""

import functools
import os
import re
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ports.registry import MAJOR_FLOORS, pip_command, requirements
from workbench.doctor.vendors import Interface, interface_for, why_no_device
from workbench.errors import WorkbenchError
from workbench.gauges.cards import other_vendors
from workbench.guest.cuda_choice import OLDEST_CUDA_MAJOR, best_cuda_major, can_use
from workbench.guest.messages import doctor as messages
from workbench.guest.messages.doctor import Driver
from workbench.guest.messages.wire import Reply, Request
from workbench.progress import Progress
from workbench.worker import Worker, WorkerFailed

PROBE_TIMEOUT_S = 60.0
CUPY_BUILD = re.compile(r"cupy(?:-cuda(?P<major>\d\d)\w+)?")


@dataclass(frozen=True)
class Problem:
    what: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.what}. To mend it: {self.remedy}"


@dataclass(frozen=True)
class Environment:
    python: str
    python_version: str
    distributions: dict[str, str]  # versions by normalised name
    driver: Driver

    @property
    def cupy_builds(self) -> dict[str, int | None]:
        """Each installed CuPy, with the CUDA that its name says it was built for."""
        builds = filter(None, map(CUPY_BUILD.fullmatch, sorted(self.distributions)))
        return {build[0]: int(build["major"]) if build["major"] else None for build in builds}

    @property
    def cuda_major(self) -> int | None:
        """The CUDA to install wheels for: CuPy's if that works here, so that they all match."""
        in_use = [major for major in self.cupy_builds.values() if major]
        if self.driver.cuda_version is None:
            return max(in_use, default=None)
        usable = [n for n in in_use if n >= OLDEST_CUDA_MAJOR and can_use(self.driver, n)]
        best = best_cuda_major(self.driver, _release(self.python_version)[:2])
        return max(usable, default=best or OLDEST_CUDA_MAJOR)

    def named(self, name: str) -> list[str]:
        """The installed distributions of that name, with any CUDA suffix."""
        pattern = re.compile(rf"{re.escape(name)}(-cu\d+|-cuda\d+x)?")
        return sorted(filter(pattern.fullmatch, self.distributions))

    def version_of(self, name: str) -> str | None:
        return next((self.distributions[found] for found in self.named(name)), None)

    def install(self, modules: Iterable[str], *options: str) -> str:
        """A command to paste, which ends in a comment if it would upset the user's own code."""
        modules = list(modules)
        command = self.pip("install", *options, *requirements(modules, self.cuda_major))
        floors = {floor for module in modules for floor in MAJOR_FLOORS.get(module, {}).items()}
        moved = [
            f"{name} {self.distributions[name]} with {major}"
            for name, major in sorted(floors)
            if name in self.distributions and _release(self.distributions[name]) < (major,)
        ]
        if not moved:
            return command
        return (
            f"{command}  # This replaces {' and '.join(moved)}. To keep yours, install it in a "
            "separate environment (python -m venv FOLDER), and name that with --python"
        )

    def pip(self, verb: str, *requirements: str) -> str:
        return pip_command(verb, requirements, self.python, "pip" in self.distributions)


def obstacle(modules: Sequence[str], needs_gpu: bool, python: str) -> str | None:
    """Why a port cannot run in that interpreter, with the remedy. None if nothing is in its way."""
    environment = read_environment(python)
    interface = interface_for(modules)
    if needs_gpu and not interface and (problem := driver_problem(environment.driver)):
        return str(problem)
    needed = dict.fromkeys(["numpy", *modules])  # the comparison runs on NumPy
    problem = missing_problem(environment, needed) or next(
        iter(conflicts(environment, modules)), None
    )
    if interface and not problem:
        problem = device_problem(python, interface)
    if problem:
        other_devices.cache_clear()
        read_environment.cache_clear()  # the user may mend it, and try again from the TUI
    return str(problem) if problem else None


@functools.cache
def read_environment(python: str) -> Environment:
    found, driver = ask(python, messages.inventory()), ask(python, messages.driver())
    return Environment(python, found.python_version, found.distributions, driver)


@functools.cache
def other_devices(python: str, interface: Interface) -> list[messages.OtherDevice] | str:
    """Or else why they cannot be listed. The interface's module is installed."""
    try:
        return ask(python, messages.other_devices(interface.module))
    except WorkbenchError as error:
        return str(error.__cause__).strip().partition("\n")[0]


def device_problem(python: str, interface: Interface) -> Problem | None:
    if isinstance(devices := other_devices(python, interface), str):
        return Problem(f"{interface.title} does not start ({devices})", interface.remedy)
    why = why_no_device(interface, devices)
    return Problem(*why) if why else None


def driver_problem(driver: Driver) -> Problem | None:
    if driver.cuda_version is None:
        remedy = "use a machine with an NVIDIA GPU and its driver (in Docker, pass --gpus all)"
        vendors = other_vendors()
        return Problem(
            "This machine has no NVIDIA driver",
            f"for the {vendors} GPU here, pass --with opencl" if vendors else remedy,
        )
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if driver.error and visible is not None:
        return Problem(
            f"CUDA finds no GPU with CUDA_VISIBLE_DEVICES={visible!r} ({driver.error})",
            "unset CUDA_VISIBLE_DEVICES",
        )
    if driver.error:
        return Problem(
            f"The NVIDIA driver is installed but CUDA does not start ({driver.error})",
            "see what nvidia-smi says; after a driver update the machine needs a restart",
        )
    if driver.cuda_version[0] < OLDEST_CUDA_MAJOR:
        return Problem(
            "The NVIDIA driver only runs CUDA {}.{}".format(*driver.cuda_version),
            f"install driver r525 or later, for CUDA {OLDEST_CUDA_MAJOR}",
        )
    return None


def missing_problem(environment: Environment, modules: Iterable[str]) -> Problem | None:
    wanted = list(modules)
    missing = wanted and ask(environment.python, messages.missing_modules(wanted))
    if not missing:
        return None
    return Problem(f"{environment.python} lacks {', '.join(missing)}", environment.install(missing))


def conflicts(environment: Environment, modules: Iterable[str]) -> list[Problem]:
    """Installed packages that are known to break those modules."""
    checks = {
        "cupy": _cupy_conflict,
        "numba_cuda": _numba_cuda_conflict,
        "nx_cugraph": _networkx_conflict,
    }
    found = (checks[module](environment) for module in modules if module in checks)
    return [problem for problem in found if problem]


def _cupy_conflict(environment: Environment) -> Problem | None:
    builds, driver = environment.cupy_builds, environment.driver
    reinstall = f"{environment.pip('uninstall', *builds)} && {environment.install(['cupy'])}"
    if len(builds) > 1:
        return Problem(f"{' and '.join(builds)} overwrite each other's files", reinstall)
    for name, major in builds.items():
        if major and driver.cuda_version and not can_use(driver, major):
            limit = "the driver runs {}.{}".format(*driver.cuda_version)
            if driver.capability and major <= driver.cuda_version[0]:
                limit = "that cannot compile for a GPU of compute capability {}.{}"
                limit = limit.format(*driver.capability)
            return Problem(f"{name} is built for CUDA {major}, but {limit}", reinstall)
    return None


def _numba_cuda_conflict(environment: Environment) -> Problem | None:
    numba_cuda, numpy = (environment.distributions.get(name) for name in ("numba-cuda", "numpy"))
    if numba_cuda and numpy and _release(numba_cuda) <= (0, 30) and _release(numpy) >= (2, 5):
        return Problem(
            f"numba-cuda {numba_cuda} calls np.row_stack, which NumPy {numpy} no longer has",
            environment.pip("install", "numpy<2.5"),
        )
    return None


def _networkx_conflict(environment: Environment) -> Problem | None:
    """nx-cugraph itself allows 3.2."""
    if (version := environment.distributions.get("networkx")) and _release(version) < (3, 4):
        return Problem(
            f"NetworkX {version} cannot be told to hand only its algorithms to nx-cugraph",
            environment.pip("install", "networkx>=3.4"),
        )
    return None


def _release(version: str) -> tuple[int, ...]:
    return tuple(int(part) for part in re.findall(r"\d+", version)[:2])


def ask(python: str, request: Request[Reply]) -> Reply:
    try:
        with Worker(python, Path(tempfile.gettempdir()), Progress()) as worker:
            return worker.ask(request, PROBE_TIMEOUT_S)
    except (OSError, WorkerFailed) as error:
        raise WorkbenchError(
            f"{python} cannot be inspected: {error}. Give --python a Python 3.10 or later."
        ) from error
