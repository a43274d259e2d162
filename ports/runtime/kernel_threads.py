"""Threads of a `cpu` port's own, which run a kernel's chunks without Python.

Numba's `prange` would start its threading layer, of which a process has one. That is usually GNU
OpenMP, and a child that is forked afterwards dies when its own code uses it.
"""

# mypy: disable-error-code="attr-defined,call-arg,call-overload"
# Numba's annotations cover neither its settings nor calls of intrinsics and of C.

import ctypes
import functools
from typing import Any

import numba
import numpy as np
from llvmlite import ir as llvm
from numba.core import ccallback, cgutils
from numba.extending import intrinsic

from ports.runtime.kernel_cache import with_cache

# Each thread has a row of 64-bit words: two semaphores, in separate cache lines, and its task.
_STARTED, _FINISHED, _CODE, _ARGUMENTS, _CHUNK, _FAILED, _ROW_WORDS = 0, 16, 8, 9, 10, 24, 32
# Kernels often follow each other at once, so a thread looks for work for about as long as waking
# it would take, and then sleeps. Any longer, and it would hold a core that others could use.
_LOOKS = 10_000

_sem_post = numba.types.ExternalFunction("sem_post", numba.int32(numba.intp))
_sem_trywait = numba.types.ExternalFunction("sem_trywait", numba.int32(numba.intp))
_sem_wait = numba.types.ExternalFunction("sem_wait", numba.int32(numba.intp))
_I64 = llvm.IntType(64)
_TASK = llvm.FunctionType(_I64, [_I64, _I64])  # (its arguments' address, a chunk) -> failed


@functools.cache
def thread_rows(process: int) -> Any:
    """Starts the threads that help this process's main one, as many as the system allows."""
    libc, count = ctypes.CDLL(None), numba.config.NUMBA_NUM_THREADS - 1
    libc.valloc.restype = ctypes.POINTER(ctypes.c_int64)
    # Never freed, since the threads outlive the interpreter.
    rows = np.ctypeslib.as_array(libc.valloc(8 * _ROW_WORDS * (count + 1)), (count, _ROW_WORDS))
    serving = with_cache(ccallback.CFunc(_serve, ((numba.intp,), numba.void), {}, {}))
    serving.compile()
    serve = serving.ctypes
    for started, row in enumerate(rows):
        for semaphore in (_STARTED, _FINISHED):
            libc.sem_init(row[semaphore:].ctypes, 0, 0)
        if libc.pthread_create(ctypes.byref(ctypes.c_void_p()), None, serve, row.ctypes):
            return rows[:started]
    return rows


@intrinsic
def on_threads(typing: Any, rows: Any, kernel: Any, args: Any) -> Any:
    """`kernel(chunk, *args)` for each chunk, at once. `args[0]` is how many there are."""
    call = kernel.get_call_type(typing, (numba.int64, *args), {})

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        compiled = kernel.dispatcher.overloads[call.args]
        context.add_linking_libs([compiled.library])
        stored = cgutils.alloca_once_value(builder, values[2])
        task = llvm.Function(builder.module, _TASK, builder.module.get_unique_name("task"))
        task.linkage = "internal"
        inner = llvm.IRBuilder(task.append_basic_block())
        given = cgutils.unpack_tuple(inner, inner.load(inner.inttoptr(task.args[0], stored.type)))
        status, _ = context.call_internal_no_propagate(
            inner, compiled.fndesc, call, [task.args[1], *given]
        )
        inner.ret(inner.zext(status.is_error, _I64))
        words = [*(builder.ptrtoint(place, _I64) for place in (task, stored))]
        words.append(builder.extract_value(values[2], 0))
        sharing = numba.void(rows, *[numba.int64] * len(words))
        return context.compile_internal(builder, _share, sharing, [values[0], *words])

    return numba.void(rows, kernel, args), generate


def _share(rows: Any, code: int, arguments: int, chunks: int) -> None:
    helpers, failed = min(len(rows), chunks - 1), 0
    for at in range(helpers):
        rows[at, _CODE], rows[at, _ARGUMENTS], rows[at, _CHUNK] = code, arguments, at
        _sem_post(rows.ctypes.data + 8 * (at * _ROW_WORDS + _STARTED))
    for chunk in range(helpers, chunks):
        failed |= _run_task(code, arguments, chunk)
    # On a busy machine a helper may not have had a core yet, so its chunk is taken back.
    for at in range(helpers):
        if not _sem_trywait(rows.ctypes.data + 8 * (at * _ROW_WORDS + _STARTED)):
            _do_task(rows[at])
    for at in range(helpers):
        _wait_for(rows.ctypes.data + 8 * (at * _ROW_WORDS + _FINISHED))
        failed |= rows[at, _FAILED]
    if failed:
        raise RuntimeError("a kernel failed on one of its threads")


def _serve(address: int) -> None:
    row = numba.carray(_words_at(address), _ROW_WORDS)
    while True:
        _wait_for(address + 8 * _STARTED)
        _do_task(row)


@numba.njit
def _do_task(row: Any) -> None:
    row[_FAILED] = _run_task(row[_CODE], row[_ARGUMENTS], row[_CHUNK])
    _sem_post(row.ctypes.data + 8 * _FINISHED)


@numba.njit
def _wait_for(semaphore: int) -> None:
    for _ in range(_LOOKS):
        if not _sem_trywait(semaphore):
            return
    while _sem_wait(semaphore):  # a signal ends the wait early
        pass


@intrinsic
def _run_task(typing: Any, code: Any, arguments: Any, chunk: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.call(builder.inttoptr(values[0], _TASK.as_pointer()), values[1:])

    return numba.int64(numba.int64, numba.int64, numba.int64), generate


@intrinsic
def _words_at(typing: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], _I64.as_pointer())

    return numba.types.CPointer(numba.int64)(numba.intp), generate
