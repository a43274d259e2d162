"""Each implementation of a kernel, behind one interface, so that all are timed the same way."""

import importlib.util
import inspect
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.npbench_runner.suite import Kernel
from workbench.record.store import Run

PEERS = {"npbench-cupy": "cupy", "npbench-jax": "jax"}


def _nothing(*unused: object) -> None:
    return None


@dataclass(frozen=True)
class Contestant:
    """Both calls take the kernel's own arguments, and are over when `wait` returns."""

    end_to_end: Callable[[Sequence[Any]], object]  # NumPy arrays in and out
    on_device: Callable[[Sequence[Any]], object] | None = None  # arrays that `upload` made
    upload: Callable[[Any], Any] = np.asarray
    wait: Callable[[object], object] = _nothing


def load_contestant(name: str, kernel: Kernel, folder: Path) -> Contestant:
    if name == "numpy":
        function = _function(kernel, "numpy")
        return Contestant(lambda arguments: function(*arguments))
    if name in PEERS:
        return {"cupy": _cupy_peer, "jax": _jax_peer}[PEERS[name]](kernel)
    return _our_port(name, kernel, Run.open(folder / "run"))


def _function(kernel: Kernel, framework: str) -> Any:
    return _import(kernel.implementation(framework))[kernel.function]


def _wait_for_cuda(result: object) -> None:
    import cupy

    cupy.cuda.Device().synchronize()


def _cupy_peer(kernel: Kernel) -> Contestant:
    import cupy

    function = _function(kernel, "cupy")
    written = [kernel.info["input_args"].index(name) for name in kernel.info["output_args"]]

    def end_to_end(arguments: Sequence[Any]) -> object:
        uploaded = uploaded_with(cupy.asarray, arguments)
        result = function(*uploaded)
        for index in written:
            uploaded[index].get(out=arguments[index])
        return [cupy.asnumpy(item) for item in (result if isinstance(result, tuple) else [result])]

    return Contestant(end_to_end, lambda values: function(*values), cupy.asarray, _wait_for_cuda)


def _jax_peer(kernel: Kernel) -> Contestant:
    import jax

    jax.config.update("jax_enable_x64", True)  # the original's precision
    jax.config.update("jax_default_matmul_precision", "highest")
    function = _function(kernel, "jax")
    return Contestant(
        lambda arguments: jax.device_get(function(*uploaded_with(jax.device_put, arguments))),
        lambda values: function(*values),
        jax.device_put,
        jax.block_until_ready,
    )


def _our_port(library: str, kernel: Kernel, run: Run) -> Contestant:
    check = next(c for c in run.checks() if c.library == library and c.region.kind == "function")
    assert check.port is not None and check.source is not None
    port, module = check.port, _import(run.path(check.source))
    original = _import(kernel.implementation("numpy"))
    parameters = inspect.signature(original[kernel.function]).parameters
    defaults = original | {name: p.default for name, p in parameters.items()}

    def calling(entry: Callable[..., object]) -> Callable[[Sequence[Any]], object]:
        def call(arguments: Sequence[Any]) -> object:
            given = dict(zip(parameters, arguments, strict=False))
            return entry(*(given.get(name, defaults.get(name)) for name in port.arguments))

        return call

    if port.device == "cpu":
        return Contestant(calling(module[port.entry]))
    import cupy

    on_device = module.get(f"{port.entry}_on_device")
    return Contestant(
        calling(module[port.entry]), on_device and calling(on_device), cupy.asarray, _wait_for_cuda
    )


def uploaded_with(upload: Callable[[Any], Any], arguments: Sequence[Any]) -> list[Any]:
    return [upload(value) if isinstance(value, np.ndarray) else value for value in arguments]


def _import(path: Path) -> dict[str, Any]:
    spec = importlib.util.spec_from_file_location(path.stem, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return vars(module)
