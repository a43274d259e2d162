"""Each library's state, from a tiny real job in a worker of its own."""

import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ports.bundle import standalone
from ports.registry import ON_OBJECTS
from workbench.doctor.diagnosis import Finding
from workbench.doctor.environment import (
    Environment,
    conflicts,
    driver_problem,
    obstacle,
    other_devices,
)
from workbench.doctor.sample import port_job
from workbench.doctor.vendors import DEVICE_VARIABLE, Interface, in_words, interface_for
from workbench.guest.messages import doctor as messages
from workbench.guest.messages.wire import Reply, Request
from workbench.progress import Progress
from workbench.worker import Worker, WorkerFailed

JOB_TIMEOUT_S = 180.0
JOB_ENVIRONMENT = {
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # JAX and TensorFlow would take most of the GPU
    "TF_FORCE_GPU_ALLOW_GROWTH": "true",
    "CUML_ACCEL_ENABLED": "0",  # it would turn managed memory on
    "MODULAR_TELEMETRY_ENABLED": "false",
}


@dataclass(frozen=True)
class Probe:
    name: str  # with underscores for dashes, its function in `guest.doctor_jobs`, if it has one
    modules: tuple[str, ...]  # the library's own first
    distribution: str  # its name, without the CUDA suffix
    imported: str | None = None  # what to import with no GPU, if not its first module


PROBES = (
    Probe("cpu", ("numba",), "numba"),
    Probe("cupy", ("cupy",), "cupy"),
    Probe("cuda", ("cupy",), "cupy"),
    Probe("numba-cuda", ("numba_cuda",), "numba-cuda", "numba.cuda"),
    Probe("numba-cuda-mlir", ("numba_cuda_mlir",), "numba-cuda-mlir"),
    Probe("warp", ("warp",), "warp-lang"),
    Probe("mojo", ("mojo",), "mojo"),
    Probe("opencl", ("pyopencl",), "pyopencl"),
    Probe("hip", ("cupy_backends",), "cupy-rocm-7-0"),
    Probe("vulkan", ("wgpu",), "wgpu"),
    Probe("cudf", ("cudf",), "cudf"),
    Probe("polars", ("cudf_polars",), "cudf-polars"),
    Probe("cuml", ("cuml",), "cuml"),
    Probe("cugraph", ("nx_cugraph",), "nx-cugraph"),
    Probe("cucim", ("cucim", "cupy"), "cucim", "cucim.skimage.measure"),
    Probe("cuvs", ("cuvs", "cupy"), "cuvs"),
    Probe("kvikio", ("kvikio", "cupy"), "kvikio"),
    Probe("raft", ("pylibraft", "cupy"), "pylibraft"),
    Probe("newton", ("newton",), "newton"),
    Probe("dask", ("dask_cuda", "cupy"), "dask-cuda"),
    Probe("torch", ("torch",), "torch"),
    Probe("jax", ("jax",), "jax"),
    Probe("tensorflow", ("tensorflow",), "tensorflow"),
)


def library_obstacle(library: str, python: str) -> str | None:
    """Why no port to `library` could run in that interpreter, if that can be told without one."""
    if library == ON_OBJECTS:
        return _compiler_obstacle(python) or obstacle((), False, python)
    return obstacle(modules_of(library), needs_gpu(library), python)


def _compiler_obstacle(python: str) -> str | None:
    """Asked in the port's own words, of the interpreter that would load it."""
    asking = (
        "from ports.runtime.native_build import native_obstacle\n\nprint(native_obstacle() or '')"
    )
    command = [python, "-I", "-c", standalone(asking)]
    return subprocess.run(command, capture_output=True, text=True).stdout.strip() or None


def examine_compiler(environment: Environment) -> Finding:
    if problem := _compiler_obstacle(environment.python):
        what, _, remedy = problem.partition(": ")
        return Finding(ON_OBJECTS, "missing", what, remedy=remedy or None)
    if not environment.version_of("numpy"):
        return Finding(ON_OBJECTS, "missing", "needs numpy", remedy=environment.install(["numpy"]))
    return Finding(ON_OBJECTS, "ok", "a C compiler and Python's headers are there")


def modules_of(library: str) -> tuple[str, ...]:
    """A variant, such as `cuda-tf32`, needs what its library does."""
    names = (library, library.partition("-")[0])
    return next((probe.modules for name in names for probe in PROBES if probe.name == name), ())


def needs_gpu(library: str) -> bool:
    return library.partition("-")[0] not in ("cpu", "jax")


def examine_library(
    environment: Environment, probe: Probe, missing: set[str], progress: Progress
) -> Finding:
    version = environment.version_of(probe.distribution)
    if lacking := [module for module in probe.modules if module in missing]:
        detail = "not installed" if probe.modules[0] in lacking else f"needs {lacking[0]}"
        return Finding(probe.name, "missing", detail, version, environment.install(lacking))
    if known := conflicts(environment, probe.modules):
        return Finding(probe.name, "broken", known[0].what, version, known[0].remedy)
    progress.say(f"Trying {probe.name}")
    if interface := interface_for(probe.modules):
        return _examine_interface(environment, probe, interface, progress)
    try:
        if probe.name == "cpu" or driver_problem(environment.driver) is None:
            is_port = probe.name == "cuda"
            job = port_job("cuda", environment) if is_port else messages.try_library(probe.name)
            return Finding(probe.name, "ok", run_job(environment, job, progress), version)
        run_job(environment, messages.try_import(probe.imported or probe.modules[0]), progress)
    except WorkerFailed as failure:
        remedy = environment.install(probe.modules, "--upgrade")
        return Finding(probe.name, "broken", first_line(failure), version, remedy)
    return Finding(probe.name, "untried", "it imports, but there is no GPU to run it on", version)


def _examine_interface(
    environment: Environment, probe: Probe, interface: Interface, progress: Progress
) -> Finding:
    """Every device is listed, and each GPU is tried."""
    name, version = probe.name, environment.version_of(probe.distribution)
    devices = other_devices(environment.python, interface)
    if name == "hip" and environment.cupy_builds and not version and not devices:
        return Finding(
            name, "missing", "the CuPy here is not for AMD's GPUs", None, interface.remedy
        )
    if isinstance(devices, str):
        return Finding(name, "broken", devices, version, interface.remedy)
    gpus = [device.name for device in devices if device.is_gpu]
    others = [in_words(device) for device in devices if not device.is_gpu]
    if not gpus:
        detail = f"it finds no GPU{', only ' * bool(others)}{', '.join(others)}"
        return Finding(name, "untried", detail, version, interface.remedy)
    job = port_job(name, environment)
    for gpu in gpus:
        try:
            did = run_job(environment, job, progress, {DEVICE_VARIABLE: gpu})
        except WorkerFailed as failure:
            return Finding(
                name, "broken", f"{gpu}: {first_line(failure)}", version, interface.remedy
            )
    detail = f"{did} on {', '.join(gpus)}{'; it also finds ' * bool(others)}{', '.join(others)}"
    return Finding(name, "ok", detail, version)


def examine_cupti(environment: Environment, missing: set[str], progress: Progress) -> Finding:
    version = environment.version_of("nvidia-cuda-cupti")
    if driver_problem(environment.driver) or "cupy" in missing:
        return Finding("cupti", "untried", "trying it takes a GPU and CuPy", version)
    try:
        did = run_job(environment, messages.try_library("cupti"), progress)
        return Finding("cupti", "ok", did, version)
    except WorkerFailed as failure:
        major = environment.cuda_major
        wheel = "nvidia-cuda-cupti-cu12" if major == 12 else f"nvidia-cuda-cupti=={major}.*"
        cause = first_line(failure).partition(". ")[0]
        detail = f"{cause}. Timings will use CUDA events, and --gpu-trace will not work"
        remedy = environment.pip("install", wheel)
        return Finding("cupti", "broken" if version else "missing", detail, version, remedy)


def run_job(
    environment: Environment,
    job: Request[Reply],
    progress: Progress,
    variables: Mapping[str, str] = {},
) -> Reply:
    with (
        tempfile.TemporaryDirectory() as folder,  # some libraries leave logs where they run
        Worker(
            environment.python, Path(folder), progress, {**JOB_ENVIRONMENT, **variables}
        ) as worker,
    ):
        return worker.ask(job, JOB_TIMEOUT_S)


def first_line(failure: WorkerFailed) -> str:
    lines = [line.strip() for line in str(failure).splitlines() if any(map(str.isalnum, line))]
    return " ".join(lines[:2]) if lines[0].endswith(":") else lines[0]
