"""Compiles a `cpu-objects` port with the machine's C compiler, and keeps the result on disk."""

import contextlib
import functools
import hashlib
import importlib.util
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from types import ModuleType

from ports.runtime.pasted import pasted

_C_HEADERS = pasted("native_c/values.h", "native_c/common_cases.h", "native_c/guesses.h")
_C_SUPPORT = pasted(
    "native_c/values.c", "native_c/containers.c", "native_c/attributes.c", "native_c/calls.c",
    "native_c/builtins.c", "native_c/random.c", "native_c/arrays.c", "native_c/array_random.c",
    "native_c/module.c",
)  # fmt: skip
_MOST_COMPILERS = 8
# Arithmetic stays as it is written, and `pow` and its like stay the C library's.
_C_FLAGS = (
    "-fPIC", "-w", "-DNDEBUG", "-fwrapv", "-fno-strict-aliasing", "-ffp-contract=off",
    "-fno-builtin-pow", "-fno-builtin-sin", "-fno-builtin-cos", "-fno-stack-protector", "-pipe",
    "-fno-tree-vectorize", "-fno-plt",
)  # fmt: skip


def _c_command() -> list[str]:
    return shlex.split(os.environ.get("CC") or "cc")


def native_obstacle() -> str | None:
    is_known = (3, 11) <= sys.version_info[:2] <= (3, 13) and sys.implementation.name == "cpython"
    if not (is_known and sys.platform == "linux" and sys.maxsize > 2**32) or sys.abiflags:
        return "it needs a standard 64-bit build of CPython 3.11 to 3.13, on Linux"
    if not shutil.which(_c_command()[0]):
        return "it needs a C compiler: install gcc, or name one in CC"
    if not os.path.exists(os.path.join(headers := sysconfig.get_path("include"), "Python.h")):
        return f"it needs Python's headers in {headers}: install python3-dev or python3-devel"
    return None


def built_module(source: str) -> ModuleType:
    support = _C_HEADERS + _C_SUPPORT
    with tempfile.TemporaryDirectory(prefix="port_") as scratch:
        shared, whole = _kept_at(scratch, support), _kept_at(scratch, support + source)
        if not os.path.exists(whole):  # a cluster's nodes may share it, and have no compiler
            if problem := native_obstacle():
                raise ImportError(problem)
            parts = sorted(source.split("\n\n"), key=len)
            count = min(len(os.sched_getaffinity(0)), _MOST_COMPILERS, 1 + len(source) // 30_000)
            new, *own = (os.path.join(scratch, f"{at}.o") for at in range(count + 1))
            texts = ("\n".join([_C_HEADERS, *parts[at::count]]) for at in range(count))
            jobs = [_compiling(text, "-O1", path) for text, path in zip(texts, own, strict=True)]
            if not os.path.exists(shared):
                _finish(_compiling(support, "-O2", new), *jobs)
                _publish(new, shared)
            _finish(*jobs)
            _finish(_compiler("-shared", *own, shared, "-lm", "-o", new))
            _publish(new, whole)
        # A copy, since a library is loaded once, and two ports' tables must not be the same.
        path = shutil.copy(whole, os.path.join(scratch, "compiled.so"))
        spec = importlib.util.spec_from_file_location("compiled", path)
        assert spec is not None
        module = importlib.util.module_from_spec(spec)
    if sys.modules.get("compiled") is module:  # the name may be one of the program's
        del sys.modules["compiled"]
    return module


def _kept_at(scratch: str, source: str) -> str:
    """Beside the kernels of `cpu` ports, which push out what was used longest ago."""
    words = f"{sys.version}{os.uname().machine}{_C_FLAGS}{source}"
    name = f"port_{hashlib.sha256(words.encode()).hexdigest()[:32]}"
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    folder = os.path.join(os.environ.get("NUMBA_CACHE_DIR") or os.path.join(home, "numba"), name)
    with contextlib.suppress(OSError):
        os.makedirs(folder, 0o700, exist_ok=True)
        os.utime(folder)
        status = os.lstat(folder)
        if (
            status.st_uid == os.getuid() and not status.st_mode & 0o022
        ):  # or others could plant code
            return os.path.join(folder, "compiled")
    return os.path.join(scratch, name)


def _publish(new: str, path: str) -> None:
    os.replace(shutil.copy(new, f"{path}.{os.getpid()}"), path)


def _compiler(*arguments: str) -> "subprocess.Popen[str]":
    return subprocess.Popen([*_c_command(), *arguments], stderr=subprocess.PIPE, text=True)


def _compiling(source: str, level: str, output: str) -> "subprocess.Popen[str]":
    headers = sysconfig.get_path("include")
    with open(path := f"{output}.c", "w", encoding="utf-8") as file:
        file.write(source)
    return _compiler(*_C_FLAGS, *_tuning(), level, f"-I{headers}", "-c", path, "-o", output)


@functools.cache
def _tuning() -> tuple[str, ...]:
    """Where the compiler takes them. A value copied through a vector register stalls on x86."""
    flags = "-mno-stv", "-mtune-ctrl=^sse_unaligned_load_optimal,^sse_unaligned_store_optimal"
    trial = _compiler(*flags, "-fsyntax-only", "-xc", os.devnull)
    return () if trial.communicate()[1] or trial.returncode else flags


def _finish(*jobs: "subprocess.Popen[str]") -> None:
    errors = [job.communicate()[1] for job in jobs if job.returncode is None]
    if any(job.returncode for job in jobs):
        raise ImportError(f"the C compiler failed: {''.join(errors)[:2000]}")
