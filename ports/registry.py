"""Every library that a hotspot can be ported to: its generator, and how it is installed."""

import shlex
from collections.abc import Iterable
from dataclasses import dataclass

from ports.advise.advice import Recommendation
from ports.facts import Observation, RegionFacts
from ports.port import Declined, Port, Precision
from ports.source.project import Project


@dataclass(frozen=True)
class Library:
    title: str
    has_port: bool = True  # as opposed to advice only
    raced: bool = True  # by default, as opposed to only under `--with`


ON_OBJECTS = "cpu-objects"  # for Python that the kernel compiler has no good port of
LIBRARIES = {
    "cupy": Library("CuPy"),
    "numba-cuda": Library("Numba-CUDA"),
    "numba-cuda-mlir": Library("Numba-CUDA-MLIR", raced=False),
    "cuda": Library("CUDA C++"),
    "cupy-tf32": Library("CuPy, in TF32", raced=False),
    "cupy-half": Library("CuPy, in half", raced=False),
    "cuda-tf32": Library("CUDA C++, in TF32", raced=False),
    "cuda-half": Library("CUDA C++, in half", raced=False),
    "cuda-streams": Library("CUDA C++, with a random stream for each task", raced=False),
    "cpu-streams": Library("the CPU, with a random stream for each task", raced=False),
    "warp": Library("Warp", raced=False),
    "mojo": Library("Mojo", raced=False),
    "opencl": Library("OpenCL"),
    "hip": Library("HIP", raced=False),
    "vulkan": Library("Vulkan", raced=False),
    "cudf": Library("cudf.pandas"),
    "polars": Library("Polars' GPU engine"),
    "xarray": Library("cupy-xarray", has_port=False),
    "cuml": Library("cuml.accel"),
    "cugraph": Library("nx-cugraph"),
    "cucim": Library("cuCIM"),
    "cuvs": Library("cuVS"),
    "cuvs-approximate": Library("cuVS, approximate", raced=False),
    "kvikio": Library("KvikIO"),
    "raft": Library("RAFT"),
    "newton": Library("Newton", has_port=False),
    "dask": Library("Dask-CUDA", raced=False),
    "torch": Library("PyTorch"),
    "torch-compile": Library("PyTorch, compiled"),
    "jax": Library("JAX"),
    "jax-eager": Library("JAX, without jit"),
    "tensorflow": Library("TensorFlow", has_port=False),
    "cpu": Library("the CPU"),
    ON_OBJECTS: Library("the CPU, on Python's own objects"),
}
OTHER_VENDORS = ("opencl", "hip", "vulkan")  # their ports need no NVIDIA driver
# The other libraries take a region whole, or not at all.
OUTLINED = frozenset({
    "cpu", "cuda", "cuda-tf32", "cuda-half", "numba-cuda", "numba-cuda-mlir", "warp", "mojo",
    "cpu-streams", "cuda-streams", *OTHER_VENDORS,
})  # fmt: skip

# What to install for a module that a port imports. Any other module is installed by its own name.
REQUIREMENTS = {
    "cupy": ("cupy-cuda{cuda}x[ctk]",),
    "cupyx": ("cupy-cuda{cuda}x[ctk]",),
    "numba_cuda": ("numba-cuda[cu{cuda}]", "numpy<2.5"),  # it calls np.row_stack, gone in 2.5
    "numba_cuda_mlir": ("numba-cuda-mlir[cu{cuda}]",),
    "cupy_backends": ("cupy-rocm-7-0",),  # what `hip` asks for
    "warp": ("warp-lang",),
    "mojo": ("mojo", "max-core"),  # the GPU modules ship with MAX
    "cudf": ("cudf-cu{cuda}",),
    "cudf_polars": ("cudf-polars-cu{cuda}",),
    "cuml": ("cuml-cu{cuda}",),
    "nx_cugraph": ("nx-cugraph-cu{cuda}",),
    "cucim": ("cucim-cu{cuda}",),
    "cuvs": ("cuvs-cu{cuda}",),
    "kvikio": ("kvikio-cu{cuda}",),
    "pylibraft": ("pylibraft-cu{cuda}",),
    "distributed": ("dask-cuda[cu{cuda}]",),
    "dask_cuda": ("dask-cuda[cu{cuda}]",),
    "jax": ("jax[cuda{cuda}]",),
    "tensorflow": ("tensorflow[and-cuda]",),
    "skimage": ("scikit-image",),
    "sklearn": ("scikit-learn",),
}
# Later releases of these are built for CUDA 13 only.
CUDA_12_REQUIREMENTS = {"torch": ("torch>=2.6,<2.11",), "warp": ("warp-lang<1.18",)}
# Installing a module brings these major versions, whatever the user's own code was written for.
MAJOR_FLOORS = {
    **{
        module: {"numpy": 2}
        for module in ("cupy", "cupyx", "cupy_backends", "cucim", "kvikio", "nx_cugraph", "jax")
    },
    **{module: {"numpy": 2, "pandas": 3} for module in ("cudf", "cuml")},
}
_PRECISIONS: dict[str, Precision] = {"tf32": "tf32", "half": "half"}  # as a name's last part
WIDEST_CUDA_MAJOR = 12  # its wheels also run under CUDA 13's drivers


def generate(library: str, project: Project, facts: RegionFacts) -> Port:
    """The region's port to `library`. Raises `Declined` for what cannot be ported safely."""
    entry, region = LIBRARIES[library], facts.region
    if not entry.has_port:
        reason = f"{entry.title} is offered as advice only, so there is no port to check"
        raise Declined(region.file, region.first_line, reason)
    try:
        return _generate(library, project, facts)
    except RecursionError:
        reason = "its expressions, branches or calls are nested too deeply to follow"
        raise Declined(region.file, region.first_line, f"{reason}; split the longest") from None


def outline(library: str, project: Project, facts: RegionFacts, observation: Observation) -> Port:
    """For a region that one of `OUTLINED` declines as a whole: its text, with compiled islands."""
    from ports.libraries import kernel

    return kernel.outline(project, facts, observation, *_with_precision(library))


def _with_precision(library: str) -> tuple[str, Precision]:
    precision = _PRECISIONS.get(library.rpartition("-")[2], "full")
    return library.removesuffix(f"-{precision}"), precision


def _generate(library: str, project: Project, facts: RegionFacts) -> Port:
    # Each generator is imported on first use, so that recommending stays light.
    library, precision = _with_precision(library)
    match library:
        case "cupy":
            from ports.libraries import arrays

            return arrays.generate(project, facts, precision)
        case "cpu-objects":
            from ports.native.generate import generate as translate

            return translate(project, facts)
        case "dask":
            from ports.libraries.kernel import generate_for_dask

            return generate_for_dask(project, facts)
        case "cudf" | "polars" | "cuml" | "cugraph" | "cucim" | "kvikio" | "raft":
            from ports.libraries import cucim, cudf, cugraph, cuml, kvikio, polars, raft

            return {
                "cudf": cudf.generate, "polars": polars.generate, "cuml": cuml.generate,
                "cugraph": cugraph.generate, "cucim": cucim.generate, "raft": raft.generate,
                "kvikio": kvikio.generate,
            }[library](project, facts)  # fmt: skip
        case "cuvs" | "cuvs-approximate" | "torch" | "torch-compile" | "jax" | "jax-eager":
            from ports.libraries import cuvs, jax, torch

            families = {"cuvs": cuvs.generate, "torch": torch.generate, "jax": jax.generate}
            return families[library.partition("-")[0]](project, facts, library)
        case _:  # a target of the kernel compiler
            from ports.libraries import kernel

            return kernel.generate(project, facts, library, precision)


def race_order(recommendations: Iterable[Recommendation]) -> list[str]:
    """The libraries that a default `run` tries for a hotspot, best first."""
    offered = dict.fromkeys(item.library for item in recommendations if item.action == "port")
    return [library for library in offered if LIBRARIES[library].raced]


def requirements(modules: Iterable[str], cuda_major: int | None) -> list[str]:
    known = REQUIREMENTS | (CUDA_12_REQUIREMENTS if cuda_major == 12 else {})
    wanted = (each for module in modules for each in known.get(module, (module,)))
    return list(dict.fromkeys(each.format(cuda=cuda_major or WIDEST_CUDA_MAJOR) for each in wanted))


def pip_command(verb: str, arguments: Iterable[str], python: str, has_pip: bool) -> str:
    """Environments made by uv or pipx have no pip, so uv manages those from outside."""
    if not has_pip:
        return shlex.join(["uv", "pip", verb, "--python", python, *arguments])
    assume_yes = ["-y"] if verb == "uninstall" else []
    return shlex.join([python, "-m", "pip", verb, *assume_yes, *arguments])
