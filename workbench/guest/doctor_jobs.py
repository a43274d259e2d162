"""One tiny real job for each library. Each raises if it fails or gives a wrong answer."""

from __future__ import annotations

import importlib
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .messages import doctor as messages

DOUBLED = [0.0, 2.0, 4.0, 6.0]
MOJO_SOURCE = """\
from max.gpu.host import DeviceContext

def main() raises:
    print(DeviceContext().name())
"""


@messages.try_import.handler
def try_import(module: str) -> None:
    importlib.import_module(module)


@messages.try_library.handler
def try_library(name: str) -> str:
    job: Callable[[], str] = globals()[name.replace("-", "_")]
    return job()


@messages.try_port.handler
def try_port(source: str, entry: str) -> str:
    import numpy

    port: dict[str, Any] = {"__name__": __name__}
    exec(compile(source, "<port>", "exec"), port)
    _expect(port[entry](values := numpy.arange(4, dtype=numpy.float32)), DOUBLED[-1])
    _expect(values, DOUBLED)
    return "compiled and ran a port"


def cpu() -> str:
    import numba
    import numpy

    _expect(numba.njit(lambda x: x * 2)(numpy.arange(4.0)), DOUBLED)
    return "compiled and ran a loop"


def cupy() -> str:
    import cupy

    _expect(2 * cupy.eye(4) @ cupy.arange(4.0), DOUBLED)
    return "ran an array expression and a matrix product"


def cupti() -> str:
    from . import cuda_driver
    from .cupti import layouts
    from .cupti.activity import Activity
    from .cupti.library import load_cupti

    activity = Activity(load_cupti(), [layouts.KERNEL])
    importlib.import_module("cupy").arange(4.0)
    cuda_driver.synchronize(cuda_driver.active_contexts())
    _expect(bool(activity.drain()[layouts.KERNEL]), True)
    return "recorded a kernel"


def numba_cuda(package: str = "numba") -> str:
    import numpy

    cuda = importlib.import_module(f"{package}.cuda")

    def twice(x: Any) -> None:
        x[cuda.threadIdx.x] *= 2

    values = cuda.to_device(numpy.arange(4.0))
    cuda.jit(twice)[1, 4](values)
    _expect(values.copy_to_host(), DOUBLED)
    return "compiled and ran a kernel"


def numba_cuda_mlir() -> str:
    return numba_cuda("numba_cuda_mlir")


def warp() -> str:
    import warp

    values = warp.array([0.0, 1.0, 2.0, 3.0], dtype=float, device="cuda")
    _expect((values + values).numpy(), DOUBLED)
    return "compiled and ran a kernel"


def mojo() -> str:
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "device.mojo")
        source.write_text(MOJO_SOURCE)
        done = subprocess.run(
            [Path(sys.executable).with_name("mojo"), "run", source], capture_output=True, text=True
        )
    if done.returncode:
        raise RuntimeError(done.stderr.strip().rpartition("\n")[2])
    return f"built a program that opened {done.stdout.strip()}"


def cudf() -> str:
    import cudf

    frame = cudf.DataFrame({"key": ["a", "b", "a"], "value": [1, 2, 3]})
    _expect(frame.groupby("key")["value"].sum().sort_index().to_numpy(), [4, 2])
    return "grouped a frame"


def polars() -> str:
    import polars

    query = polars.LazyFrame({"value": [0.0, 1.0, 2.0, 3.0]}).select(polars.col("value") * 2)
    _expect(query.collect(engine=polars.GPUEngine(raise_on_fail=True))["value"].to_numpy(), DOUBLED)
    return "ran a query"


def cuml() -> str:
    import cuml
    import numpy

    x = numpy.arange(4.0).reshape(4, 1)
    _expect(cuml.LinearRegression().fit(x, 2 * x[:, 0]).predict(x).round(6), DOUBLED)
    return "fitted a model"


def cugraph() -> str:
    import networkx

    _expect(networkx.number_connected_components(networkx.path_graph(4), backend="cugraph"), 1)
    return "ran a NetworkX algorithm"


def cucim() -> str:
    import cupy
    from cucim.skimage.measure import label

    _expect(label(cupy.array([[1, 0, 1]])), [[1, 0, 2]])
    return "labelled an image"


def cuvs() -> str:
    import cupy
    from cuvs.neighbors import brute_force

    points = cupy.eye(4, dtype=cupy.float32)
    nearest = brute_force.search(brute_force.build(points), points, 1)[1]
    _expect(cupy.asarray(nearest).ravel(), [0, 1, 2, 3])
    return "found nearest neighbours"


def kvikio() -> str:
    import cupy
    import kvikio.defaults
    import numpy

    values = cupy.empty(4)
    with tempfile.NamedTemporaryFile() as file:
        numpy.array(DOUBLED).tofile(file.name)
        with kvikio.CuFile(file.name, "r") as source:
            source.read(values)
    _expect(values, DOUBLED)
    posix = kvikio.defaults.is_compat_mode_preferred()
    return f"read a file {'without GPUDirect Storage' if posix else 'through cuFile'}"


def raft() -> str:
    import cupy
    import cupyx.scipy.sparse
    from pylibraft.sparse.linalg import eigsh

    matrix = cupyx.scipy.sparse.diags(cupy.arange(1.0, 101.0)).tocsr()
    _expect(cupy.sort(eigsh(matrix, k=2, which="LA", tol=1e-9)[0]).round(4), [99.0, 100.0])
    return "found eigenvalues"


def newton() -> str:
    import newton

    builder = newton.ModelBuilder()
    builder.add_body(mass=1.0)
    _expect(builder.finalize(device="cuda").body_count, 1)
    return "built a model"


def dask() -> str:
    import cupy
    import dask.array

    _expect((dask.array.from_array(cupy.arange(4.0), chunks=2) * 2).compute(), DOUBLED)
    return "computed a CuPy-backed array"


def torch() -> str:
    import torch

    _expect(torch.arange(4.0, device="cuda") * 2, DOUBLED)
    return "ran a tensor expression"


def jax() -> str:
    import jax

    values = jax.device_put(jax.numpy.arange(4.0), jax.devices("gpu")[0])
    _expect(jax.jit(lambda x: x * 2)(values), DOUBLED)
    return "compiled and ran a function"


def tensorflow() -> str:
    import tensorflow

    tensorflow.config.set_soft_device_placement(False)
    with tensorflow.device("GPU:0"):
        _expect((tensorflow.range(4.0) * 2).numpy(), DOUBLED)
    return "ran a tensor expression"


def _expect(found: Any, expected: object) -> None:
    plain = found.tolist() if hasattr(found, "tolist") else found
    if plain != expected:
        raise ArithmeticError(f"it gave {plain} where {expected} is right")
