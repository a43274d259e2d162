"""Builds a port's Mojo kernels as one Python extension, on first use, and launches them."""

import functools
import hashlib
import importlib.metadata
import importlib.util
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cupy as cp

from ports.runtime.fallback import Fallback
from ports.runtime.kernel_mojo_source import MOJO_MODULE, MOJO_SUPPORT


class MojoExtension:
    def __init__(self) -> None:
        self.kernels: dict[str, str] = {}

    def kernel(self, name: str, source: str) -> Callable[..., None]:
        self.kernels[name] = source
        return functools.partial(self._launch, name)

    def source(self) -> str:
        exports = [f'module.def_function[{name}_launch]("{name}")' for name in self.kernels]
        module = MOJO_MODULE.format(exports="\n        ".join(exports))
        return "".join([MOJO_SUPPORT, *self.kernels.values(), module])

    @functools.cached_property
    def _module(self) -> Any:
        return load_mojo(self.source(), f"sm_{cp.cuda.Device().compute_capability}")

    def _launch(self, name: str, threads: int, *args: Any) -> None:
        plain = [a.data.ptr if isinstance(a, cp.ndarray) else plain_number(a) for a in args]
        cp.cuda.get_current_stream().synchronize()  # Mojo works on a stream of its own
        getattr(self._module, name)([cp.cuda.Device().id, int(threads), *plain])


def plain_number(number: Any) -> int | float:
    plain = number.item() if hasattr(number, "item") else number
    return int(plain) if isinstance(plain, bool) else plain


def load_mojo(source: str, architecture: str) -> Any:
    """The extension for `source`, from the user's cache if it was built before."""
    identity = f"{importlib.metadata.version('mojo')} {architecture} {source}"
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "mojo-kernels")
    library = cache / f"{hashlib.sha256(identity.encode()).hexdigest()[:32]}.so"
    if not library.exists():
        _build_mojo(source, architecture, library)
    spec = importlib.util.spec_from_file_location("mojo_kernels", library)
    assert spec is not None
    return importlib.util.module_from_spec(spec)


def _build_mojo(source: str, architecture: str, library: Path) -> None:
    from unittest import mock

    from mojo.run import subprocess_run_mojo

    library.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=library.parent) as folder:
        file, built = Path(folder, "mojo_kernels.mojo"), Path(folder, "built.so")
        file.write_text(source, encoding="utf-8")
        # A fused multiply-add would round differently from Python.
        options = ["--target-accelerator", architecture, "--fp-mode", "contract=off"]
        command = ["build", str(file), "--emit", "shared-lib", "-o", str(built), *options]
        with mock.patch.dict(os.environ, {"MODULAR_TELEMETRY_ENABLED": "false", **os.environ}):
            done = subprocess_run_mojo(command, capture_output=True, text=True)
        if done.returncode:
            errors = [line for line in done.stderr.splitlines() if "error:" in line]
            raise Fallback(f"Mojo could not build the kernels: {' '.join(errors[:3])}")
        built.replace(library)
