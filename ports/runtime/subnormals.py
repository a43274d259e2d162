"""Keeps float32 numbers below 1e-38, which CuPy's kernels take for zero and NumPy does not.

CuPy has no setting for this: it adds `-ftz=true` after its caller's options. And it keeps one
kernel in memory for a port and for the program's own CuPy code. So each kernel that it compiles
gets a second build when the other side first launches it.
"""

import functools
import gc
import threading
import types
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import cupy as cp


class WithoutFlushing(tuple[str, ...]):
    """Options that turn CuPy's addition down. It then hashes them, so its disk cache has both."""

    is_final = True

    def __add__(self, more: Any) -> Any:
        if "-ftz=true" in more:
            return (*self, *(option.replace("-ftz=true", "-ftz=false") for option in more))
        return WithoutFlushing((*self, *more))


@contextmanager
def keeping_subnormals() -> Iterator[None]:
    """For the CuPy calls that this thread makes inside."""
    thread = _thread_state()
    before, thread.keeps = getattr(thread, "keeps", False), True
    try:
        yield
    finally:
        thread.keeps = before


@functools.cache
def _thread_state() -> Any:
    """Ports have their own copies of this code. The first to run serves them all."""
    compiler = cp.cuda.compiler
    fresh = types.SimpleNamespace(thread=threading.local(), lock=threading.Lock(), is_set_up=False)
    shared = vars(compiler).setdefault("_subnormals_in_ports", fresh)
    with shared.lock:
        if not shared.is_set_up:
            compiler._compile_module_with_cache = _compiling_both_ways(
                compiler._compile_module_with_cache, shared.thread
            )
            if compiler._empty_file_preprocess_cache:  # it has compiled something
                _forget_kernels()
            shared.is_set_up = True
    return shared.thread


def _forget_kernels() -> None:
    """CuPy keeps them in dicts, by (device, ...). It will load them from disk again."""
    kernels = [item for item in gc.get_objects() if type(item) is cp.cuda.function.Function]
    for cache in gc.get_referrers(*kernels):
        for key, kernel in list(cache.items()) if type(cache) is dict else ():
            if type(kernel) is type(kernels[0]) and type(key) is tuple and type(key[0]) is int:
                del cache[key]


def _compiling_both_ways(build: Callable[..., Any], thread: Any) -> Callable[..., Any]:
    cuda: Any = cp.cuda.function

    class Kernel(cuda.Function):
        def __init__(self, module: Any, name: str) -> None:
            super().__init__(module, name)
            self.other = functools.cache(lambda: module.other().get_function(name))

        def __call__(self, *args: Any, **options: Any) -> None:
            cuda.Function.__call__(self.for_this_thread(), *args, **options)

        def linear_launch(self, *args: Any, **options: Any) -> None:
            cuda.Function.linear_launch(self.for_this_thread(), *args, **options)

        def for_this_thread(self) -> Any:
            return self if self.module.keeps == getattr(thread, "keeps", False) else self.other()

    class Module(cuda.Module):
        def __init__(self, built: Any, keeps: bool, other: Callable[[], Any]) -> None:
            self.ptr, built.ptr = built.ptr, 0  # whichever holds it unloads it
            self._set_mapping(built.mapping)
            self.keeps, self.other = keeps, functools.cache(other)

        def get_function(self, name: Any) -> Any:
            return Kernel(self, name.decode() if isinstance(name, bytes) else name)

    def compile_module(source: str, options: Any = (), *args: Any, **keywords: Any) -> Any:
        def built(keeps: bool) -> Any:
            return build(source, WithoutFlushing(options) if keeps else options, *args, **keywords)

        if hasattr(options, "is_final") or keywords.get("to_ltoir"):
            return built(False)
        keeps = getattr(thread, "keeps", False)
        return Module(built(keeps), keeps, lambda: built(not keeps))

    return compile_module
