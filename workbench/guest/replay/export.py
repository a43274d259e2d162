"""Save a captured call as a plain pickle, in which the user's code is only named."""

from __future__ import annotations

import io
import pickle
import types
from pathlib import Path
from typing import Any

from ..capture import rebuild
from ..capture.pickling import SOURCES_FOLDER
from ..capture.randomness import global_generator_ids, global_random_states
from ..facts import project_path
from ..messages import export
from .call import is_data, load_call


@export.rewrite.handler
def rewrite(calls: tuple[Path, ...], project: Path, folder: Path) -> None:
    for number, path in enumerate(calls, 1):
        call = load_call(path, project)
        outer = {place: value for place, value in call.globals().items() if is_data(value)}
        unset = [(module, name) for module, name in call.globals() if not _is_set(module, name)]
        own = {name: call.scope[name] for name in call.local_names}
        with open(folder / f"call-{number}.pickle", "wb") as file:
            writer = _Writer(file, path, str(project))
            writer.dump((list(outer), unset, global_random_states()))
            # The plain ones first, since a definition may use them as defaults.
            for item in sorted(outer.items(), key=lambda item: _names_code(item, path, project)):
                writer.dump(item)
            writer.dump(own)


def _is_set(module: str, name: str) -> bool:
    return name in vars(rebuild.user_module(module))


def _names_code(value: object, call: Path, project: Path) -> bool:
    writer = _Writer(io.BytesIO(), call, str(project))
    writer.dump(value)
    return writer.names_code


class _Writer(pickle.Pickler):
    def __init__(self, file: Any, call: Path, project: str) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._call, self._project = call, project
        self._generators = global_generator_ids()
        self.names_code = False

    def persistent_id(self, value: Any) -> Any:
        if isinstance(value, rebuild.Uncaptured):
            return ("nothing",)
        if isinstance(value, types.ModuleType):
            return "named", value.__name__, ""
        if id(value) in self._generators:
            return "named", self._generators[id(value)], "random.__self__"
        function = getattr(value, "py_func", None) if callable(value) else None
        function = function or getattr(value, "__wrapped__", value) if callable(value) else None
        if not isinstance(function, (type, types.FunctionType)):
            return None
        module = function.__module__
        if isinstance(function, types.FunctionType):
            module = function.__globals__.get("__name__", "")
        if not (isinstance(module, str) and rebuild.is_user_module(module)):
            return None
        self.names_code = True
        if "<" not in function.__qualname__:
            return "named", module, function.__qualname__
        if isinstance(function, type):
            raise pickle.PicklingError(f"the class {function.__qualname__} is made in a function")
        cells = [cell.cell_contents for cell in function.__closure__ or ()]
        closure = dict(zip(function.__code__.co_freevars, cells, strict=True))
        return "nested", module, *self._place(function), closure, function.__defaults__

    def _place(self, function: types.FunctionType) -> tuple[str, int]:
        """Its name, and which of its file's functions of that name it is."""
        code = function.__code__
        file = project_path(code.co_filename, self._project) or ""
        source = (self._call / SOURCES_FOLDER / file).read_bytes()
        whole = compile(source, code.co_filename, "exec", dont_inherit=True)
        namesakes = [each for each in rebuild.nested_code(whole) if each.co_name == code.co_name]
        return code.co_name, namesakes.index(code)
