"""Run a captured call again, through the original code or through a port."""

from __future__ import annotations

import importlib.util
import inspect
import os
import sys
import types
from collections import ChainMap
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from .. import sandbox
from ..capture import rebuild
from ..capture.arrays import read_arrays
from ..capture.pickling import read_values
from ..capture.randomness import restore_random_states
from ..capture.save import FILES_FOLDER, VALUES_FILE
from ..messages.capture import CALL_FILE, ENTRY_TYPES_FILE, CallRecord
from ..messages.ports import PortFile
from ..messages.stretches import CUTS_FILE, Cut
from ..messages.wire import decode
from .original import original_function, original_runner
from .slots import Slot, apply_cuts, retype_numbers

_UNBOUND = object()
_IMMUTABLE = (int, float, complex, str, bytes, type(None))


class FellBack(Exception):
    """The port handed the call back to the original code. The message is its reason."""


class RanInPython(FellBack):
    """An outlined port ran to its end, but none of its islands did."""


class _IslandTally:
    """In the place of a patch's switch."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        self.namespace = namespace
        self.any_ran = False
        self.reason = "none was reached"

    def allows(self, *_: object) -> bool:
        return True

    def ran(self, island: str) -> None:
        self.any_ran = True

    def fell_back(self, island: str, reason: str) -> None:
        self.reason = f"{island}: {reason}"


class Lines(NamedTuple):
    file: str
    first: int
    last: int


class _Borrowed(NamedTuple):
    module: str
    name: str
    identity: tuple[int, int]  # the process, and the object's address there


@dataclass(frozen=True)
class LoadedPort:
    module: types.ModuleType
    entry: Callable[..., Any]
    arguments: tuple[str, ...]
    mode: str
    rules: tuple[str, ...]
    borrowed: dict[str, _Borrowed]  # what a user's port took with `from app import NAME`
    outlined: bool


def load_port(spec: PortFile, project: str, call_path: Path | None = None) -> LoadedPort:
    """Load it before any call. With `call_path`, a user's port can import from the program."""
    path, mode = spec.path, spec.mode
    module = call = None
    if mode == "user":
        sys.path.insert(0, str(path.parent))
        if call_path:
            call = load_call(call_path, project)
            module = rebuild.module_with_source(path.read_bytes())
        sys.path.append(os.fspath(project))
    module = module or _import_file(path)
    entry = getattr(module, spec.entry)
    if mode == "accelerator":
        entry()
    borrowed = call.lent_to(module) if call else {}
    return LoadedPort(module, entry, spec.arguments, mode, spec.rules, borrowed, spec.outlined)


def load_call(path: str | os.PathLike[str], project: str | os.PathLike[str]) -> Call:
    """Fresh inputs, with the global random generators as the program had them."""
    folder, project = Path(path), os.path.realpath(project)
    groups: dict[str, dict[str, Any]] = {"scope": {}}
    if Call.active:
        Call.active.step_aside()
    with open(folder / VALUES_FILE, "rb") as stream:
        record = decode(CallRecord, (folder / CALL_FILE).read_bytes())
        rebuild.declare(record.modules, project)
        # Libraries that the program reached by changing its path; the installed ones come first.
        sys.path += [entry for entry in record.import_path if entry not in sys.path]
        sys.argv[:] = record.argv or sys.argv
        for group, name, value in read_values(stream, folder, project, read_arrays(folder)):
            groups.setdefault(group, {})[name] = value
    scope, pinned = groups["scope"], []
    if (folder / ENTRY_TYPES_FILE).exists():
        retype_numbers(scope, decode(dict[str, str], (folder / ENTRY_TYPES_FILE).read_bytes()))
    if (folder / CUTS_FILE).exists():
        pinned = apply_cuts(_Reached(groups), decode(list[Cut], (folder / CUTS_FILE).read_bytes()))
    call = Call(folder, project, record, groups)
    call.pinned = pinned
    call.take_over()
    restore_random_states(groups["program"]["random"])
    return call


class _Reached(ChainMap[str, Any]):
    """A call's inputs, and behind them the globals that only its helpers name."""

    def __init__(self, groups: dict[str, dict[str, Any]]) -> None:
        modules = (values for name, values in groups.items() if name.startswith("module "))
        super().__init__(groups["scope"], *modules)

    def __setitem__(self, name: str, value: Any) -> None:
        old = self[name]
        for values in self.maps:
            if values.get(name, _UNBOUND) is old:
                values[name] = value


class Call:
    """One captured call. The user's modules are shared, and hold the values of the active call."""

    active: Call | None = None

    def __init__(
        self, folder: Path, project: str, record: CallRecord, groups: dict[str, dict[str, Any]]
    ) -> None:
        request, program = record.request, groups["program"]
        self.scope: dict[str, Any] = groups["scope"]
        self.reached = _Reached(groups)  # as they were loaded
        self.parameters = tuple(name for name in request.inputs if name in self.scope)
        self.lines = Lines(request.file, request.first_line, request.last_line)
        self.pinned: list[Slot] = []  # the numbers that keep a stretch short
        self._module = rebuild.user_module(record.module)
        self.local_names = [name for name in self.scope if name in record.local_names]
        self._global_names = [name for name in self.scope if name not in record.local_names]
        self._span_variables = set(record.assigned)
        self._identities: dict[tuple[str, str], tuple[int, int]] = program["globals"]
        self._shared = _shared_values(groups)
        self.original_function = function = original_function(folder, project, record, self._module)
        self._run = original_runner(function, record, program["dispatcher"])
        code, cells = function.__code__, function.__closure__ or ()
        self._cells = dict(zip(code.co_freevars, cells, strict=True))
        for name in self._cells.keys() & self.scope.keys():
            self._cells[name].cell_contents = self.scope[name]
        self._passing = _passing(code, request.kind == "span", self.parameters)
        saved_files = os.path.realpath(folder / FILES_FOLDER)
        self._backdrop = sandbox.Backdrop(record.cwd, saved_files, request.project, project)

    def run_original(self) -> Any:
        args, options = self._prepare()
        return self._run(*args, **options)

    def run_port(self, port: LoadedPort) -> Any:
        if port.mode == "accelerator":
            return self.run_original()
        args, options = self._prepare()
        if port.outlined:
            return self._run_outlined(port)
        try:
            if port.mode == "user":
                self._lend_again(port)
                return port.entry(*args, **options)
            return port.entry(*[self._argument(name) for name in port.arguments])
        except Exception as error:
            if type(error).__name__ == "Fallback":  # each port has its own copy of the class
                raise FellBack(str(error)) from error
            raise

    def _run_outlined(self, port: LoadedPort) -> Any:
        tally = _IslandTally(vars(self._module))
        result = port.entry(tally, *[self._argument(name) for name in port.arguments])
        if not tally.any_ran:
            raise RanInPython(f"no compiled part ran ({tally.reason})")
        return result

    def state(self) -> dict[str, object]:
        """The inputs, and the user's globals, closure variables and class attributes, as of now."""
        if Call.active is self:
            self._read_back()
        state = {name: self.scope[name] for name in self.parameters}
        state.update(
            (name, cell.cell_contents) for name, cell in self._cells.items() if name in self.scope
        )
        for (owner, name), value in self._shared.items():
            is_input = name in self.parameters and name in self._global_names
            if owner is self._module and (is_input or name in self._span_variables):
                continue  # what a span assigns is its result
            is_plain = owner is self._module and name not in state
            state[name if is_plain else f"{owner.__name__}.{name}"] = value
        return {
            name: value
            for name, value in state.items()
            if name in self.parameters or is_data(value)
        }

    def globals(self) -> dict[tuple[str, str], object]:
        """Those that it reaches, by module and name."""
        shared = {k: v for k, v in self._shared.items() if isinstance(k[0], types.ModuleType)}
        shared |= {(self._module, name): self.scope[name] for name in self._global_names}
        return {(owner.__name__, name): value for (owner, name), value in shared.items()}

    def lent_to(self, port: types.ModuleType) -> dict[str, _Borrowed]:
        """The port's globals that are this call's own mutable values."""
        lent = {}
        for (module, name), identity in self._identities.items():
            value = vars(rebuild.user_module(module)).get(name, _UNBOUND)
            if is_data(value) and not isinstance(value, _IMMUTABLE):
                lent[id(value)] = _Borrowed(module, name, identity)
        return {name: lent[id(value)] for name, value in vars(port).items() if id(value) in lent}

    def take_over(self) -> None:
        if Call.active:
            Call.active.step_aside()
        for name in self._span_variables - self.scope.keys():  # left by an earlier replay
            vars(self._module).pop(name, None)
        for (owner, name), value in self._shared.items():
            if value is not _UNBOUND:
                setattr(owner, name, value)
            elif name in vars(owner):
                delattr(owner, name)
        sandbox.show(self._backdrop)
        Call.active = self

    def step_aside(self) -> None:
        self._read_back()
        Call.active = None

    def _read_back(self) -> None:
        for owner, name in self._shared:
            self._shared[owner, name] = vars(owner).get(name, _UNBOUND)

    def bind_scope(self) -> None:
        """Give the globals and closure variables what the caller has replaced in `scope`."""
        vars(self._module).update({name: self.scope[name] for name in self._global_names})
        for name, cell in self._cells.items():
            if name in self.scope:
                cell.cell_contents = self.scope[name]

    def _prepare(self) -> tuple[list[Any], dict[str, Any]]:
        """Lay out the call's arguments."""
        if Call.active is not self:
            self.take_over()
        self.bind_scope()
        scope = self.scope
        positional, rest, keywords, more = self._passing
        args = [scope[name] for name in positional] + list(scope[rest] if rest else ())
        return args, {name: scope[name] for name in keywords} | (scope[more] if more else {})

    def _lend_again(self, port: LoadedPort) -> None:
        """Where the program kept one object in a global, the port has that object on every call."""
        for own_name, (module, name, (process, address)) in port.borrowed.items():
            now = self._identities.get((module, name))
            if now and (now[0] != process or now[1] == address):
                vars(port.module)[own_name] = vars(rebuild.user_module(module))[name]

    def _argument(self, name: str) -> Any:
        if name not in self.scope:  # a variable that is not set yet, on this call only
            raise FellBack(f"`{name}` has no value here")
        return self.scope[name]


def _shared_values(groups: dict[str, dict[str, Any]]) -> dict[tuple[Any, str], Any]:
    """What a call has in each place that calls share: globals, and attributes of classes."""
    shared: dict[tuple[Any, str], Any] = {}
    for module, name in groups["program"]["globals"]:
        saved = groups.get(f"module {module}", {})
        shared[rebuild.user_module(module), name] = saved.get(name, _UNBOUND)
    for cls in groups["program"]["classes"]:
        shared.update(((cls, name), value) for name, value in _class_data(cls))
    return shared


def _passing(code: types.CodeType, is_span: bool, parameters: tuple[str, ...]) -> Any:
    """The names passed by position, as `*args`, by keyword and as `**options`."""
    if is_span:
        return parameters, None, (), None
    names, rest, more = inspect.getargs(code)
    return names[: code.co_argcount], rest, names[code.co_argcount :], more


def is_data(value: object) -> bool:
    is_code = isinstance(value, (types.ModuleType, type)) or inspect.isroutine(value)
    return not (value is _UNBOUND or is_code or (callable(value) and hasattr(value, "__name__")))


def _class_data(cls: type) -> list[tuple[str, object]]:
    if hasattr(cls, "__members__"):  # an enum's cannot change
        return []
    return [
        (name, value)
        for name, value in vars(cls).items()
        if is_data(value)
        and not hasattr(type(value), "__get__")
        and not name.startswith(("__", "_abc_", "_field"))
    ]


def _import_file(path: Path) -> types.ModuleType:
    name = f"_gpubench_port_{path.stem}"
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        raise ImportError(f"{path} is not a Python file")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
