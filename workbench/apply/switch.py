"""What stands between a patched program and its ports.

All below this docstring is pasted into the patch's module. So it runs on Python 3.10, with the
standard library alone.
"""

import atexit
import contextlib
import ctypes
import functools
import inspect
import os
import sys
import threading
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, NamedTuple

_THIS_FILE = sys._getframe().f_code
_TURN = "GPUBENCH_PORTS_TURN"
_NO_GPU = "no GPU was found"
_logged: set[str] = set()
_loading = threading.RLock()
_warming: list[threading.Thread] = []
_gpu_process: list[int] = []  # the one that opened the GPU, which its forks cannot use


class Ported(NamedTuple):
    result: Any


class Switch:
    """Call it to run a port. It gives None when the original code should run instead."""

    def __init__(
        self,
        name: str,
        entry: str,
        *,
        gpu: bool,
        opens_gpu: bool = False,
        support: str = "",
        script: str = "",
    ) -> None:
        chosen = os.environ.get("GPUBENCH_PORTS")
        self.name, self.entry, self.gpu = name, entry, gpu
        self.on = chosen in (None, "", "on", "1") or name in str(chosen).split(",")
        self._opens_gpu = opens_gpu  # beside the import, since nothing here chooses a device
        self._support = support
        self._script = script  # the name by which the port may import the running script
        self._module: ModuleType | None = None

    def __call__(self, /, *args: Any, **options: Any) -> Ported | None:
        if (module := self.load()) is None:
            return None
        try:
            result = getattr(module, self.entry)(*args, **options)
        except Exception as error:
            if type(error).__name__ == "Fallback":  # a guard failed before anything was changed
                _log(f"{self.name} fell back: {error}")
                return None
            _log(f"{self.name} ran")
            raise
        _log(f"{self.name} ran")
        return Ported(result)

    def load(self) -> ModuleType | None:
        if self.on and self._module is None:
            with _loading:
                if self.on and (problem := self._import()):
                    self._give_up(problem)
        is_forked = self.gpu and _gpu_process != [os.getpid()]
        return None if is_forked or not self.on else self._module

    def warm(self) -> None:
        """Import the port and open the GPU while the program does other work."""
        if self.on:
            _in_background(self._prepare)

    def activate(self) -> None:
        """Switch on an accelerator mode, under which the original code runs."""
        if module := self.load():
            try:
                getattr(module, self.entry)()
            except Exception as error:
                self._give_up(f"{self.name} did not start ({error})")
            else:
                atexit.register(self._log_accelerator, module)

    def before(self, arguments: Callable[..., Sequence[Any]]) -> Callable[[Any], Any]:
        """A decorator for a function that Numba compiles, which cannot call the port itself."""
        return lambda compiled: _BeforeCompiled(self, compiled, arguments)

    def _import(self) -> str | None:
        """Returns what stands in the port's way, if anything does."""
        if self._module is not None:
            return None
        if self.gpu and _driver() is None:
            return _NO_GPU
        if self._opens_gpu:
            _in_background(_open_gpu)
        if self._script:
            sys.modules.setdefault(self._script, sys.modules["__main__"])
        module = problem = None
        try:
            module = _part(self.name, vars(_part(self._support, {})) if self._support else {})
        except Exception as error:
            problem = f"a port cannot be loaded ({type(error).__name__}: {error})"
        if self.gpu and not _start_driver():
            return _NO_GPU
        self._module = module
        return problem

    def _prepare(self) -> None:
        # A fault here is left for the first call, which meets it too and says so.
        with _loading, contextlib.suppress(Exception):
            self._import()
            values = list(vars(self._module).values()) if self._module else []
            jitted = [value for value in values if type(value).__name__ == "CPUDispatcher"]
            if jitted:
                with sys.modules["numba.core.compiler_lock"].global_compiler_lock:
                    jitted[0].targetctx.refresh()  # the bulk of a cached kernel's first call

    def _give_up(self, reason: str) -> None:
        self.on = False
        _log(f"{self.name} fell back: {reason}")
        if _take_turn_to_speak():
            print(f"fast_ports: {reason}, so the original code is used.", file=sys.stderr)

    def _log_accelerator(self, module: ModuleType) -> None:
        idle = "Nothing ran on the GPU" in module.fallbacks()
        _log(f"{self.name} fell back: nothing ran on the GPU" if idle else f"{self.name} ran")


class _BeforeCompiled:
    def __init__(self, switch: Switch, compiled: Any, arguments: Callable[..., Any]) -> None:
        functools.update_wrapper(self, compiled, updated=())
        self._switch, self._compiled, self._arguments = switch, compiled, arguments
        self._signature = inspect.signature(compiled)

    def __call__(self, *args: Any, **options: Any) -> Any:
        bound = self._signature.bind(*args, **options)
        bound.apply_defaults()
        ported = self._switch(*self._arguments(*bound.arguments.values()))
        return ported.result if ported else self._compiled(*args, **options)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._compiled, name)  # so other compiled functions can still call it

    def __reduce__(self) -> Any:
        return self._compiled.__reduce__()


def _part(part: str, shared: dict[str, Any]) -> ModuleType:
    """Run one part of this file as a module of its own, so that names in ports never collide."""
    name = f"{__name__.rpartition('.')[2]}__{part}"
    if name not in sys.modules:
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = __file__
        vars(module).update({k: v for k, v in shared.items() if not k.startswith("__")})
        try:
            exec(_THIS_FILE, vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


@functools.cache
def _driver() -> Any:
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None


@functools.cache
def _start_driver() -> bool:
    if _driver().cuInit(0) != 0:
        return False
    _gpu_process[:] = [os.getpid()]
    return True


def _open_gpu() -> None:
    """Runs without the GIL. CUDA libraries all share this context."""
    if _start_driver():
        _driver().cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), 0)


def _in_background(task: Callable[[], None]) -> None:
    thread = threading.Thread(target=task, name="warming a port")
    with contextlib.suppress(RuntimeError):  # the program is ending already
        thread.start()
        _warming.append(thread)


def _finish_warming() -> None:
    while _warming:
        if (thread := _warming.pop()) is not threading.current_thread():
            thread.join()


def _offer_turn_to_speak() -> None:
    """One byte in a pipe, which the first of the program's processes to need it takes."""
    if _TURN not in os.environ:
        reading, writing = os.pipe()
        os.write(writing, b".")
        os.close(writing)
        os.environ[_TURN] = f"/proc/{os.getpid()}/fd/{reading} {os.fstat(reading).st_ino}"


def _take_turn_to_speak() -> bool:
    path, _, inode = os.environ.get(_TURN, "").partition(" ")
    with contextlib.suppress(OSError):
        if str(os.stat(path).st_ino) == inode:
            with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as pipe:
                return bool(pipe.read(1))
    return True


def _log(event: str) -> None:
    if (path := os.environ.get("GPUBENCH_PORTS_LOG")) and event not in _logged:
        _logged.add(event)
        with open(path, "a", encoding="utf-8") as log:
            print(event, file=log)


_offer_turn_to_speak()
os.register_at_fork(before=_finish_warming)
