"""Every library that a hotspot can be ported to: its generator, and how it is installed."""

import pkgutil
import shlex
from collections.abc import Iterable
from dataclasses import dataclass

from ports.advise.advice import Recommendation
from ports.facts import RegionFacts
from ports.port import Declined, Port
from ports.source.project import Project


@dataclass(frozen=True)
class Library:
    title: str
    # "module:function", imported on first use so that recommending stays light. None: advice only.
    generator: str | None = None
    takes_target: bool = False  # its generator serves several libraries, and is told which
    raced: bool = True  # by default, as opposed to only under `--with`


_KERNELS = "ports.libraries.kernel:generate"
_TENSOR_CORES = "ports.libraries.tensor_cores:generate"
_CUVS = "ports.libraries.cuvs:generate"
_TORCH = "ports.libraries.torch:generate"
_JAX = "ports.libraries.jax:generate"

LIBRARIES = {
    "cupy": Library("CuPy", "ports.libraries.arrays:generate"),
    "numba-cuda": Library("Numba-CUDA", _KERNELS, takes_target=True),
    "numba-cuda-mlir": Library("Numba-CUDA-MLIR", _KERNELS, takes_target=True, raced=False),
    "cuda": Library("CUDA C++", _KERNELS, takes_target=True),
    "cupy-tf32": Library("CuPy, in TF32", _TENSOR_CORES, takes_target=True, raced=False),
    "cupy-half": Library("CuPy, in half", _TENSOR_CORES, takes_target=True, raced=False),
    "cuda-tf32": Library("CUDA C++, in TF32", _TENSOR_CORES, takes_target=True, raced=False),
    "cuda-half": Library("CUDA C++, in half", _TENSOR_CORES, takes_target=True, raced=False),
    "warp": Library("Warp", _KERNELS, takes_target=True, raced=False),
    "mojo": Library("Mojo", _KERNELS, takes_target=True, raced=False),
    "cudf": Library("cudf.pandas", "ports.libraries.cudf:generate"),
    "cuml": Library("cuml.accel", "ports.libraries.cuml:generate"),
    "cugraph": Library("nx-cugraph", "ports.libraries.cugraph:generate"),
    "cucim": Library("cuCIM", "ports.libraries.cucim:generate"),
    "cuvs": Library("cuVS", _CUVS, takes_target=True),
    "cuvs-approximate": Library("cuVS, approximate", _CUVS, takes_target=True, raced=False),
    "kvikio": Library("KvikIO", "ports.libraries.kvikio:generate"),
    "raft": Library("RAFT", "ports.libraries.raft:generate"),
    "newton": Library("Newton"),
    "dask": Library("Dask-CUDA", "ports.libraries.cupy.generate:generate_for_dask", raced=False),
    "torch": Library("PyTorch", _TORCH, takes_target=True),
    "torch-compile": Library("PyTorch, compiled", _TORCH, takes_target=True),
    "jax": Library("JAX", _JAX, takes_target=True),
    "jax-eager": Library("JAX, without jit", _JAX, takes_target=True),
    "tensorflow": Library("TensorFlow"),
    "cpu": Library("the CPU", _KERNELS, takes_target=True),
}

# What to install for a module that a port imports. Any other module is installed by its own name.
REQUIREMENTS = {
    "cupy": ("cupy-cuda{cuda}x[ctk]",),
    "cupyx": ("cupy-cuda{cuda}x[ctk]",),
    "numba_cuda": ("numba-cuda[cu{cuda}]", "numpy<2.5"),  # it calls np.row_stack, gone in 2.5
    "numba_cuda_mlir": ("numba-cuda-mlir[cu{cuda}]",),
    "warp": ("warp-lang",),
    "mojo": ("mojo", "max-core"),  # the GPU modules ship with MAX
    "cudf": ("cudf-cu{cuda}",),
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
WIDEST_CUDA_MAJOR = 12  # its wheels also run under CUDA 13's drivers


def generate(library: str, project: Project, facts: RegionFacts) -> Port:
    """The region's port to `library`. Raises `Declined` for what cannot be ported safely."""
    entry, region = LIBRARIES[library], facts.region
    if entry.generator is None:
        reason = f"{entry.title} is offered as advice only, so there is no port to check"
        raise Declined(region.file, region.first_line, reason)
    generator = pkgutil.resolve_name(entry.generator)
    port: Port = generator(project, facts, *([library] if entry.takes_target else []))
    return port


def race_order(recommendations: Iterable[Recommendation]) -> list[str]:
    """The libraries that a default `run` tries for a hotspot, best first."""
    offered = dict.fromkeys(item.library for item in recommendations if item.action == "port")
    return [library for library in offered if LIBRARIES[library].raced]


def install_command(
    modules: Iterable[str], cuda_major: int | None, python: str, has_pip: bool = True
) -> str:
    """The shell command that gives the interpreter `python` those modules."""
    return pip_command("install", requirements(modules, cuda_major), python, has_pip)


def requirements(modules: Iterable[str], cuda_major: int | None) -> list[str]:
    wanted = (each for module in modules for each in REQUIREMENTS.get(module, (module,)))
    return list(dict.fromkeys(each.format(cuda=cuda_major or WIDEST_CUDA_MAJOR) for each in wanted))


def pip_command(verb: str, arguments: Iterable[str], python: str, has_pip: bool) -> str:
    """Environments made by uv or pipx have no pip, so uv manages those from outside."""
    if not has_pip:
        return shlex.join(["uv", "pip", verb, "--python", python, *arguments])
    assume_yes = ["-y"] if verb == "uninstall" else []
    return shlex.join([python, "-m", "pip", verb, *assume_yes, *arguments])
