"""The hook behind `--gpu-trace`: record a program's GPU work, and the lines that asked for it."""

from __future__ import annotations

import os
import sys

GPU_PACKAGES = frozenset({"cupy", "cuda", "numba_cuda", "torch", "jax", "warp", "pycuda", "nvtx"})


class _StartOnImport:
    """A finder that finds nothing. Processes that import no GPU library pay nothing for it."""

    def __init__(self) -> None:
        self.started = False

    def find_spec(self, name: str, *where: object) -> None:
        if not self.started and (name in GPU_PACKAGES or name == "numba.cuda"):
            self.started = True
            from .recorder import start_recording

            start_recording(
                os.environ["GPUBENCH_TRACE_FOLDER"], os.environ["GPUBENCH_TRACE_PROJECT"]
            )


def install() -> None:
    sys.meta_path.insert(0, _StartOnImport())
