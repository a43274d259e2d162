"""The switch, which a patched program calls where the original code starts.

Importing this is all that a program pays for a port that it does not reach.
"""

from __future__ import annotations

import _thread
import atexit
import contextlib
import functools
import importlib
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from types import CodeType, ModuleType

TYPE_CHECKING = False  # `typing` alone takes longer to import than all of this
if TYPE_CHECKING:
    from typing import Any

CELL_MAGIC = "%%gpubench"  # the program of a port that was made in a kernel
INSTALLED = "site-packages/"  # starts the name of a file in an installed package
_PACKAGE = __name__.rsplit(".", 2)[0]
_FOLDER = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
_ALL_ON = ("", "on", "1", "true", "yes", "all")
_TURNS = "GPUBENCH_PORTS_TURNS"
_ANY_PORT = "*"
_NO_GPU = "no GPU was found"
_saved: dict[str, bytes] = {}  # the source files as they were at the start, which is what runs
_logged: set[str] = set()
_attached: set[str] = set()
_spoken: set[str] = set()
_loading = _thread.RLock()
_warming: list[Any] = []
_gpu_process: list[int] = []  # the one that opened the GPU, which its forks cannot use


class Ported:
    __slots__ = ("result",)

    def __init__(self, result: Any) -> None:
        self.result = result


class Switch:
    """Call it to run a port. It gives None when the original code should run instead.

    The call passes the local variables named in `given`. The port's other `arguments` are the
    caller's globals, so that deleting one of those makes the port stale and not the call fail.
    """

    def __init__(
        self,
        name: str,
        *,
        module: str,
        entry: str,
        program: str,
        library: str = "",
        requires: Sequence[str] = (),
        given: Sequence[str] = (),
        arguments: Sequence[str] = (),
        gpu: bool = False,
        opens_gpu: bool = False,
        warms: bool = False,
        alone: bool = False,
        script: str = "",
        files: Sequence[str] = (),
        made_from: Mapping[str, Any] | None = None,
    ) -> None:
        chosen = os.environ.get("GPUBENCH_PORTS", "").lower().replace(" ", "")
        self.name, self.gpu = name, gpu
        self.on = chosen in _ALL_ON or name in chosen.split(",")
        self._module_name, self._entry, self._program = module, entry, program
        self.library, self._requires = library, requires
        self._given, self._arguments = given, arguments
        self._opens_gpu = opens_gpu  # beside the import, since nothing here chooses a device
        self._alone = alone  # it sends itself to machines that lack this package
        self._script = script  # the name by which the port may import the running script
        self._made_from = made_from or {}
        self._module: ModuleType | None = None
        self._log_file = os.environ.get("GPUBENCH_PORTS_LOG")
        if self.on:
            _save(files)
            _offer_turns_to_speak(_ANY_PORT, name)
            if warms and _is_at_work(program):
                _in_background(self._prepare)

    def __call__(self, /, *given: Any) -> Ported | None:
        if not self.on:
            return None
        caller = sys._getframe(1)
        return self.run(
            caller.f_code, dict(zip(self._given, given, strict=False)), caller.f_globals
        )

    def run(self, code: CodeType, own: dict[str, Any], outer: dict[str, Any]) -> Ported | None:
        if (
            not self._passes(self._checks.obstacle(code, own, outer))
            or (module := self.load()) is None
        ):
            return None
        try:
            args, options = _collected(self._arguments, own, outer)
        except KeyError as missing:
            self._log(f"fell back: {missing} is not defined")
            return None
        if "parts" in self._made_from:  # its host code has effects, so there is no going back
            return Ported(getattr(module, self._entry)(IslandSwitch(self, outer), *args))
        try:
            result = getattr(module, self._entry)(*args, **options)
        except Exception as error:
            if type(error).__name__ == "Fallback":  # a guard failed before anything was changed
                self._log(f"fell back: {error}")
                return None
            self._log("ran")
            raise
        self._log("ran")
        # A loop would have set these. Another cell or module must not find an older value.
        for name in self._made_from.get("drops", ()):
            outer.pop(name, None)
        return Ported(result)

    def _passes(self, obstacle: Any) -> bool:
        if obstacle:
            self._log(f"fell back: {obstacle}")
            if obstacle.is_edit and _take_turn_to_speak(self.name):
                way = CELL_MAGIC if self._program == CELL_MAGIC else "gpubench ports --refresh"
                _say(
                    f"the port {self.name} is stale ({obstacle}), so the original code is used. "
                    f"`{way}` makes it anew."
                )
        return not obstacle

    def load(self) -> ModuleType | None:
        if self.on and self._module is None:
            with _loading:
                if self.on and (problem := self._import()):
                    self._give_up(problem)
        is_forked = self.gpu and _gpu_process != [os.getpid()]
        return None if is_forked or not self.on else self._module

    def activate(self) -> None:
        """Switch on an accelerator mode, under which the original code runs."""
        if module := self.load():
            try:
                getattr(module, self._entry)()
            except Exception as error:
                self._give_up(f"{self.name} did not start ({error})")
            else:
                atexit.register(self._log_accelerator, module)

    def before(self, compiled: Any) -> Any:
        """A decorator for a function that Numba compiles, which cannot call the port itself."""
        return (
            _import_inside("_runtime.wrapping").BeforeCompiled(self, compiled)
            if self.on
            else compiled
        )

    def attach(self) -> None:
        """Stand in for a function of an installed package, whose files stay as they are."""
        if self.on and (place := self._made_from["in package"]) not in _attached:
            _attached.add(place)
            _import_inside("_runtime.wrapping").attach(self, place, self._give_up)

    @functools.cached_property
    def _checks(self) -> Any:
        from workbench.apply.runtime.checks import Checks

        return Checks(self.name, self._made_from, _saved)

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
            module = (_import_alone if self._alone else _import_inside)(self._module_name)
        except Exception as error:
            is_lacking = self._requires and isinstance(error, ImportError)
            needs = f"; it needs {' and '.join(self._requires)}" if is_lacking else ""
            problem = f"a port cannot be loaded ({type(error).__name__}: {error}{needs})"
        if self.gpu and not _start_driver():
            return _NO_GPU
        self._module = module
        return problem

    def _prepare(self) -> None:
        """Import the port and open the GPU while the program does other work."""
        # A fault here is left for the first call, which meets it too and says so.
        with _loading, contextlib.suppress(Exception):
            self._import()

    def _give_up(self, reason: str) -> None:
        self.on = False
        self._log(f"fell back: {reason}")
        if _take_turn_to_speak(_ANY_PORT):
            _say(f"{reason}, so the original code is used.")

    def _log_accelerator(self, module: ModuleType) -> None:
        idle = "Nothing ran on the GPU" in module.fallbacks()
        self._log("fell back: nothing ran on the GPU" if idle else "ran")

    def _log(self, event: str) -> None:
        if self._log_file and (line := f"{self.name} {event}") not in _logged:
            _logged.add(line)
            with open(self._log_file, "a", encoding="utf-8") as log:
                print(line, file=log)


class IslandSwitch:
    """What an outlined port asks and tells as it runs, about its islands and its helpers."""

    def __init__(self, switch: Switch, namespace: dict[str, Any]) -> None:
        self._switch, self.namespace = switch, namespace

    def allows(self, part: str, own: dict[str, Any], outer: dict[str, Any]) -> bool:
        return self._switch._passes(self._switch._checks.obstacle_to(part, own, outer))

    def ran(self, island: str) -> None:
        self._switch._log("ran")

    def fell_back(self, island: str, reason: str) -> None:
        self._switch._log(f"fell back: {island}: {reason}")


def _collected(
    arguments: Sequence[str], own: dict[str, Any], outer: dict[str, Any]
) -> tuple[list[Any], dict[str, Any]]:
    """Each argument is a name, or for a hand-written port `*name`, `name=` or `**name`."""
    args, options = [], {}
    for argument in arguments:
        if argument in own:
            args.append(own[argument])
        elif argument.isidentifier():
            args.append(outer[argument])
        elif argument.endswith("="):
            options[argument[:-1]] = own[argument[:-1]]
        elif argument.startswith("**"):
            options.update(own[argument[2:]])
        else:
            args += own[argument[1:]]
    return args, options


def _save(files: Sequence[str]) -> None:
    for file in set(files).difference(_saved):
        with contextlib.suppress(OSError), open(_path_of(file), "rb") as source:
            _saved[file] = source.read()


def _path_of(file: str) -> str:
    if not file.startswith(INSTALLED):
        return os.path.normpath(os.path.join(_FOLDER, os.pardir, file))
    import importlib.util

    package, _, rest = file.removeprefix(INSTALLED).partition("/")
    spec = importlib.util.find_spec(package.removesuffix(".py"))
    folders = spec and spec.submodule_search_locations
    return os.path.join(next(iter(folders)), rest) if folders else (spec and spec.origin) or ""


def _is_at_work(program: str) -> bool:
    """Whether this is the program that was profiled, and it was not just asked about itself."""
    name = os.path.basename(program.removeprefix("-m ").strip("'"))
    words = set(map(os.path.basename, sys.orig_argv))
    is_program = words & {name, f"{name}.py", "ipykernel_launcher"}
    return bool(is_program) and not words & {"-h", "--help", "--version"}


def _import_inside(name: str) -> ModuleType:
    return importlib.import_module(f"{_PACKAGE}.{name}")


def _import_alone(name: str) -> ModuleType:
    import importlib.util

    path = os.path.join(_FOLDER, f"{name}.py")
    spec: Any = importlib.util.spec_from_file_location(f"fast_ports__{name}", path)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@functools.cache
def _driver() -> Any:
    import ctypes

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
    import ctypes

    if _start_driver():
        _driver().cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), 0)


def _in_background(task: Callable[[], None]) -> None:
    import threading

    thread = threading.Thread(target=task, name="warming a port")
    with contextlib.suppress(RuntimeError):  # the program is ending already
        thread.start()
        _warming.append(thread)


def _finish_warming() -> None:
    while _warming:
        if (thread := _warming.pop()).ident != _thread.get_ident():
            thread.join()


def _offer_turns_to_speak(*subjects: str) -> None:
    """For each, one byte in a pipe, which the first of the program's processes to need it takes."""
    for subject in set(subjects).difference(_turns()) if sys.platform == "linux" else ():
        reading, writing = os.pipe()
        os.write(writing, b".")
        os.close(writing)
        turn = f"{subject}=/proc/{os.getpid()}/fd/{reading}:{os.fstat(reading).st_ino}"
        os.environ[_TURNS] = f"{os.environ.get(_TURNS, '')} {turn}"


def _turns() -> dict[str, str]:
    return dict(turn.partition("=")[::2] for turn in os.environ.get(_TURNS, "").split())


def _take_turn_to_speak(subject: str) -> bool:
    if subject in _spoken:
        return False
    _spoken.add(subject)
    path, _, inode = _turns().get(subject, "").partition(":")
    with contextlib.suppress(OSError):
        if sys.platform == "linux" and str(os.stat(path).st_ino) == inode:
            with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as pipe:
                return bool(pipe.read(1))
    return True


def _say(message: str) -> None:
    print(f"fast_ports: {message}", file=sys.stderr)


if sys.platform != "win32":
    os.register_at_fork(before=_finish_warming)
