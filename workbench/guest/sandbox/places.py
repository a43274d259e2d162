"""The paths that are not the user's data: GPU devices, compilers' caches and temporary files."""

from __future__ import annotations

import os
import re

# What computing needs. Any other device may be an instrument or a disk.
DEVICES = (
    "null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts", "nvidia*", "dri", "kfd",
    "dxg", "gdrdrv", "udmabuf", "nvmap", "nvhost*", "nvgpu", "char",
)  # fmt: skip
_DEVICE = re.compile(rf"/dev/({'|'.join(DEVICES).replace('*', '.*')})(/|$)|/proc/(\d+|driver)/")

CACHE_VARIABLES = (
    "CUPY_CACHE_DIR", "NUMBA_CACHE_DIR", "CUDA_CACHE_PATH", "WARP_CACHE_PATH", "TRITON_CACHE_DIR",
    "TORCHINDUCTOR_CACHE_DIR",
)  # fmt: skip
_IN_HOME = (".cupy", ".nv", ".triton", ".modular")
_IN_CACHE_HOME = (
    "numba", "warp", "torch/kernels", "mojo-kernels", "modular", "fontconfig",
    # Of pyopencl, and of the drivers for OpenCL, HIP and Vulkan.
    "pyopencl", "pytools", "pocl", "comgr", "neo_compiler_cache", "nvidia",
    "mesa_shader_cache", "mesa_shader_cache_db", "radv_builtin_shaders",
)  # fmt: skip
_COMPILED_SUFFIXES = (".pyc", ".nbi", ".nbc", ".cubin")
# A variable may name a folder that holds the user's files too. A cache's own have such names.
_CACHE_ENTRY = re.compile(r"/(\w{32,}|wp_\w+|[0-9a-f]/[0-9a-f]/[0-9a-f]+$|index$)")


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def is_device(path: str) -> bool:
    return bool(_DEVICE.match(path))


def temporary_folders() -> set[str]:
    chosen = filter(None, map(os.environ.get, ("TMPDIR", "TEMP", "TMP")))
    return set(map(os.path.realpath, ("/tmp", "/var/tmp", "/dev/shm", *chosen)))


class Caches:
    """What compilers keep between runs. It is no output, and is the one thing that is kept."""

    def __init__(self) -> None:
        home = os.path.expanduser("~")
        cache_home = os.environ.get("XDG_CACHE_HOME") or f"{home}/.cache"
        own = [f"{home}/{name}" for name in _IN_HOME]
        own += [f"{cache_home}/{name}" for name in _IN_CACHE_HOME]
        self.folders = [os.path.realpath(folder) for folder in own]
        self._prefixes = (
            *(f"{folder}/" for folder in self.folders),
            *(f"{folder}/torchinductor_" for folder in temporary_folders()),
        )
        chosen = filter(None, map(os.environ.get, (*CACHE_VARIABLES, "PYTHONPYCACHEPREFIX")))
        self._shared = [os.path.realpath(folder) for folder in chosen]

    def hold(self, path: str) -> bool:
        is_compiled = path.endswith(_COMPILED_SUFFIXES)
        if path.startswith(self._prefixes) or (is_compiled and "/__pycache__/" in path):
            return True
        return any(
            is_within(path, folder) and (is_compiled or _CACHE_ENTRY.search(path, len(folder)))
            for folder in self._shared
        )
