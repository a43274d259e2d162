"""Keeps a `cpu` port's compiled kernels on disk, and loads them without readying the compiler."""

# mypy: disable-error-code="attr-defined,no-untyped-call"
# Numba's annotations cover neither its settings nor its cache.

import contextlib
import functools
import hashlib
import os
import re
import shutil
from typing import Any

import numba
from numba.core import caching
from numba.core.runtime import rtsys

_MOST_CACHED_PORTS = 500  # of some hundreds of kilobytes each


@functools.cache
def _source_digest(module: str, *files: str) -> str:
    """Compiled code holds its module's name, and the support code that it calls."""
    digest = hashlib.sha256(module.encode())
    for file in files:
        with open(file, "rb") as source:
            digest.update(hashlib.sha256(source.read()).digest())
    return digest.hexdigest()[:32]


@functools.cache
def _make_room(folder: str) -> None:
    """Marks a port's folder as just used. A new one pushes out those that were used longest ago."""
    with contextlib.suppress(OSError):  # another process may be at the same work
        if os.path.isdir(folder):
            return os.utime(folder)
        entries = os.scandir(os.path.dirname(folder))
        ports = [entry for entry in entries if re.fullmatch("port_[0-9a-f]{32}", entry.name)]
        ports.sort(key=lambda entry: entry.stat().st_mtime, reverse=True)
        for stale in ports[_MOST_CACHED_PORTS - 1 :]:
            shutil.rmtree(stale, ignore_errors=True)


class _ByContent(caching.UserWideCacheLocator):
    """Numba goes by a file's path, so a patch would compile again what its verification did."""

    def __init__(self, function: Any, file: str) -> None:
        super().__init__(function, file)
        self._digest = _source_digest(function.__module__, file, __file__)
        folder = numba.config.CACHE_DIR or os.path.dirname(self._cache_path)
        self._cache_path = os.path.join(folder, f"port_{self._digest}")

    def ensure_cache_path(self) -> None:
        _make_room(self.get_cache_path())
        super().ensure_cache_path()

    def get_source_stamp(self) -> str:
        return self._digest


class _BesideTheSource(_ByContent):
    """For a user whose home cannot be written to."""

    def get_cache_path(self) -> str:
        return os.path.join(os.path.dirname(self._py_file), "__pycache__", f"port_{self._digest}")


class _KernelFiles(caching.CompileResultCacheImpl):
    _locator_classes = (_ByContent, _BesideTheSource)  # type: ignore[assignment]


class _KernelCache(caching.FunctionCache):
    _impl_class = _KernelFiles

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(OSError):  # its folder may be pushed out meanwhile
            super().save_overload(signature, compiled)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba would first import all that it can compile, and SciPy: half of the start-up."""
        rtsys.initialize(context)
        return self._load_overload(signature, context)


def with_cache(compiled: Any) -> Any:
    """For a function of Numba's that has compiled nothing yet."""
    if numba.config.DISABLE_JIT:
        return compiled
    try:
        compiled._cache = _KernelCache(compiled.__wrapped__)
    except RuntimeError:  # nowhere can be written to, so each run compiles
        compiled._cache = caching.NullCache()
    return compiled
