"""The hook behind `--gpu-trace`: record a program's GPU work, and the lines that asked for it."""

from __future__ import annotations

import importlib.machinery
import sys
from typing import Any

from ..messages.variables import TRACE_FOLDER, TRACE_PROJECT

GPU_MODULES = frozenset({"cupy", "cuda", "numba.cuda", "torch", "jax", "warp", "pycuda", "nvtx"})


class _StartOnImport:
    """Watches imports, so that a process with no GPU library pays nothing."""

    def __init__(self) -> None:
        self.started = False

    def find_spec(self, name: str, path: Any = None, target: object = None) -> Any:
        if name in GPU_MODULES and not self.started:
            self.started = True
            from .session import Session

            Session(TRACE_FOLDER.read(), TRACE_PROJECT.read()).open()
        return _with_named_domain(name, path) if name == "nvtx.nvtx" else None


def install() -> None:
    sys.meta_path.insert(0, _StartOnImport())


def _with_named_domain(name: str, path: Any) -> Any:
    """CUPTI drops the `nvtx` package's ranges in the default domain, so they get a named one."""
    spec: Any = importlib.machinery.PathFinder.find_spec(name, path)
    execute = spec.loader.exec_module

    def execute_and_rename(module: Any) -> None:
        execute(module)
        if get_domain := vars(module).get("get_domain"):
            module.get_domain = lambda name=None: get_domain(name or "Python")

    spec.loader.exec_module = execute_and_rename
    return spec
