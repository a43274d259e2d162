"""Each implementation of a kernel, behind one interface, so that all are timed the same way."""

import inspect
import shutil
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.npbench_runner.reference import returned
from benchmarks.npbench_runner.suite import Kernel, import_file, load_kernels
from benchmarks.porting import Ported, ported
from ports.port import Declined, Port
from workbench.record.store import Run

ORIGINAL = "NumPy"
PEERS = {"CuPy": "cupy", "JAX": "jax", "DaCe": "dace"}

Call = Callable[[Sequence[Any]], object]


@dataclass(frozen=True)
class Entry:
    """Who is to be timed on which kernel."""

    checkout: Path
    kernel_name: str
    who: str  # the original, a peer, or the library of a port of ours
    code: Path  # a source file, a DaCe build, or a run that holds our port
    folder: Path  # the race's files for this kernel
    cap_s: float

    @cached_property
    def kernel(self) -> Kernel:
        return load_kernels(self.checkout)[self.kernel_name]

    @property
    def is_peer(self) -> bool:
        return self.who in PEERS

    def words(self) -> list[str]:
        return [str(field) for field in astuple(self)]

    @classmethod
    def from_words(cls, words: Sequence[str]) -> "Entry":
        checkout, name, who, code, folder, cap_s = words
        return cls(Path(checkout), name, who, Path(code), Path(folder), float(cap_s))


def _nothing(*unused: object) -> None:
    return None


@dataclass(frozen=True)
class Contestant:
    """Both calls take the kernel's own arguments, and are over when `wait` returns."""

    end_to_end: Call  # NumPy arrays in and out
    on_device: Call | None = None  # arrays that `upload` made
    upload: Callable[[Any], Any] = np.asarray
    wait: Callable[[object], object] = _nothing
    works_in_place: bool = True  # as the original does, so that their answers can be compared


def load_contestant(entry: Entry, data: dict[str, Any], written: Sequence[int]) -> Contestant:
    if entry.who == ORIGINAL:
        return Contestant(_function(entry))
    if entry.who == "CuPy":
        return _on_cupy_arrays(_function(entry), written)
    if entry.who == "DaCe":
        return _on_cupy_arrays(_dace_program(entry, data), written)
    return _jax_peer(entry) if entry.who == "JAX" else _our_port(entry, data)


def _function(entry: Entry) -> Call:
    function = import_file(entry.code)[entry.kernel.function]
    return lambda arguments: function(*arguments)


def _dace_program(entry: Entry, data: dict[str, Any]) -> Call:
    from dace.codegen.compiler import load_precompiled_sdfg

    program = load_precompiled_sdfg(entry.code)
    wanted = set(program.sdfg.arglist())

    def call(arguments: Sequence[Any]) -> object:
        given = data | dict(zip(entry.kernel.info["input_args"], arguments, strict=True))
        return program(**{name: value for name, value in given.items() if name in wanted})

    return call


def _wait_for_cuda(result: object) -> None:
    import cupy

    cupy.cuda.Device().synchronize()


def _on_cupy_arrays(on_device: Call, written: Sequence[int]) -> Contestant:
    import cupy

    def end_to_end(arguments: Sequence[Any]) -> object:
        uploaded = uploaded_with(cupy.asarray, arguments)
        _wait_for_cuda(uploaded)  # DaCe has streams of its own
        result = on_device(uploaded)
        for index in written:
            uploaded[index].get(out=arguments[index])
        return [cupy.asnumpy(item) for item in returned(result)]

    return Contestant(end_to_end, on_device, cupy.asarray, _wait_for_cuda)


def _jax_peer(entry: Entry) -> Contestant:
    import jax

    jax.config.update("jax_enable_x64", True)  # the original's precision
    jax.config.update("jax_default_matmul_precision", "highest")
    on_device = _function(entry)
    return Contestant(
        lambda arguments: jax.device_get(on_device(uploaded_with(jax.device_put, arguments))),
        on_device,
        jax.device_put,
        jax.block_until_ready,
        works_in_place=False,
    )


def _our_port(entry: Entry, data: dict[str, Any]) -> Contestant:
    original = entry.kernel.original()
    parameters = inspect.signature(original).parameters
    defaults = original.__globals__ | {name: p.default for name, p in parameters.items()}
    port: Port | Ported
    if entry.code.is_dir():
        run = Run.open(entry.code)
        check = next(
            c for c in run.checks() if (c.library, c.region.kind) == (entry.who, "function")
        )
        assert check.port is not None and check.source is not None
        # A copy, since Numba's cache beside the source is tied to the name that the check gave it.
        port, module = (
            check.port,
            import_file(Path(shutil.copy(run.path(check.source), entry.folder))),
        )
    else:
        given = entry.kernel.arguments(data)
        given += [defaults[name] for name in [*parameters][len(given) :]]
        try:
            port = ported(
                original,
                entry.who,
                (*given,),
                entry.folder / f"port_{entry.who.replace('-', '_')}.py",
            )
        except Declined:
            port = ported(
                original, "cpu", (*given,), entry.folder / f"port_{entry.who.replace('-', '_')}.py"
            )
        module = vars(port.module)

    def calling(function: Callable[..., object]) -> Call:
        def call(arguments: Sequence[Any]) -> object:
            given = dict(zip(parameters, arguments, strict=False))
            return function(*(given.get(name, defaults.get(name)) for name in port.arguments))

        return call

    # Only a port that keeps its arrays in CuPy's can be given arrays that are on the device.
    on_device = module.get(f"{port.entry}_on_device")
    if not on_device or "cp" not in module:
        return Contestant(calling(module[port.entry]))
    return Contestant(
        calling(module[port.entry]), calling(on_device), module["cp"].asarray, _wait_for_cuda
    )


def uploaded_with(upload: Callable[[Any], Any], arguments: Sequence[Any]) -> list[Any]:
    return [upload(value) if isinstance(value, np.ndarray) else value for value in arguments]
