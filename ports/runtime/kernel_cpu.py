"""Runs kernels on the CPU's cores, directly on the caller's arrays."""

import multiprocessing
import os
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np

from ports.runtime.fallback import Fallback
from ports.runtime.kernel_cache import with_cache
from ports.runtime.kernel_guards import PartlyRun, require_separate
from ports.runtime.kernel_threads import on_threads, thread_rows
from ports.runtime.kernel_vectors import KernelCompiler

_THREADS_FROM = 100_000  # iterations
_COPY_ON_THREADS_FROM = 2**25  # bytes
_FIRST_PROCESS = os.getpid()


def cpu_kernel(function: Any) -> Any:
    jit = numba.njit(error_model="numpy", nogil=True, pipeline_class=KernelCompiler)
    return with_cache(jit(function))


def chunk_count(iterations: int, work: int) -> int:
    """One in the program's own worker processes and threads, which share the cores already."""
    if work < _THREADS_FROM:
        return 1
    worker = os.getpid() != _FIRST_PROCESS or multiprocessing.parent_process() is not None
    if worker or threading.current_thread() is not threading.main_thread():
        return 1
    return max(1, min(int(iterations), _threads_allowed()))


def _threads_allowed() -> int:
    """`get_num_threads` starts Numba's threading layer, unless the program has."""
    try:
        numba.threading_layer()  # type: ignore[attr-defined]
    except ValueError:
        return numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
    return numba.get_num_threads()


def run_chunks(kernel: Any, threaded: Any, chunks: int, *args: Any) -> None:
    if chunks == 1:
        kernel(0, 1, *args)
    else:
        threaded(thread_rows(os.getpid()), chunks, *args)


@cpu_kernel
def _copy_share(chunk: int, chunks: int, target: Any, source: Any) -> None:
    for at in range(len(source) * chunk // chunks, len(source) * (chunk + 1) // chunks):
        target[at] = source[at]


@cpu_kernel
def _copy_on_threads(rows: Any, *args: Any) -> None:
    on_threads(rows, _copy_share, args)  # type: ignore[call-arg]


def _saved_copy(array: Any) -> Any:
    """One thread would take as long over a large array as many rounds of a time loop do."""
    is_large = array.nbytes >= _COPY_ON_THREADS_FROM and array.flags.c_contiguous
    if not is_large or (chunks := chunk_count(array.size, array.size)) == 1:
        return array.copy()
    copy = np.empty_like(array)
    whole = (each.reshape(-1).view(np.uint8) for each in (copy, array))
    run_chunks(_copy_share, _copy_on_threads, chunks, *whole)
    return copy


def run_in_place(
    function: Callable[..., Any], args: Sequence[Any], changed: Sequence[Any], may_fail: bool
) -> Any:
    """If it `may_fail` after it has begun to write, the arrays are then put back as they were."""
    require_separate(changed, args)
    saved = [(array, _saved_copy(array)) for array in changed] if may_fail else ()
    try:
        return function(*args)
    except Exception as error:
        if changed and not may_fail and not isinstance(error, Fallback):
            raise PartlyRun(
                "the compiled port failed, and its arrays may be half updated"
            ) from error
        for array, copy in saved:
            array[...] = copy
        raise
