"""Save the variables that a cell starts from, and restore them in its script.

Functions are saved without their code, which is taken from the script as that is running. So they
are watched when it is captured, and patched when it is verified.
"""

import contextlib
import io
import os
import pickle
import shutil
import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from workbench.guest.capture import rebuild
from workbench.guest.capture.arrays import ArrayWriter, read_arrays
from workbench.guest.capture.randomness import global_random_states, restore_random_states
from workbench.guest.facts import is_a
from workbench.units import size

VALUES_FILE, SETTING_FILE = "values.pickle", "setting.pickle"
RESULT_PREFIX = "variable "
_PLAIN = (int, float, complex, str, bytes, type(None))
_DATA_PACKAGES = ("numpy", "pandas", "scipy")
_DEEPEST = 6


class TooLarge(Exception):
    """The message says how large."""


class Snapshot(cloudpickle.Pickler):
    """`is_in_cell` says of a function's code whether the script will hold it."""

    def __init__(self, namespace: dict[str, Any], is_in_cell: Callable[[CodeType], bool]) -> None:
        self._stream = io.BytesIO()
        super().__init__(self._stream, pickle.HIGHEST_PROTOCOL)
        self._namespace, self._is_in_cell = namespace, is_in_cell
        self.globals_ref[id(namespace)] = namespace  # so functions share it, and not a copy
        self.codes: list[CodeType] = []
        self._arrays: dict[int, tuple[int, Any]] = {}

    def save(self, names: Iterable[str], folder: Path, limit_bytes: int) -> None:
        self.dump(({name: self._namespace[name] for name in names}, global_random_states()))
        folder.mkdir(parents=True)
        arrays = ArrayWriter([array for _, array in self._arrays.values()], folder)
        total_bytes = arrays.size_bytes + self._stream.tell()
        if total_bytes > min(limit_bytes, shutil.disk_usage(folder).free / 2):
            raise TooLarge(f"they take {size(total_bytes)}, over --capture-limit or half the disk")
        arrays.write()
        (folder / VALUES_FILE).write_bytes(self._stream.getbuffer())

    def persistent_id(self, value: Any) -> tuple[str, Any] | None:
        if value is self._namespace:
            return "namespace", None
        if type(value) is CodeType and self._is_in_cell(value):
            self.codes.append(value)
            return "code", len(self.codes) - 1
        if value is sys.stdout or value is sys.stderr:
            return "stream", "stdout" if value is sys.stdout else "stderr"
        is_array = type(value) is getattr(sys.modules.get("numpy"), "ndarray", None)
        if is_array and value.nbytes and not value.dtype.hasobject:
            return "array", self._arrays.setdefault(id(value), (len(self._arrays), value))[0]
        return None

    def reducer_override(self, value: Any) -> Any:
        """What cannot be saved, such as a connection, matters only if the cell uses it."""
        if isinstance(value, type | FunctionType):
            return super().reducer_override(value)
        cls = type(value)
        is_file = isinstance(value, io.IOBase) and cls not in (io.BytesIO, io.StringIO)
        if not (is_file or is_a(value, "IPython", "InteractiveShell")):
            with contextlib.suppress(Exception):  # each library refuses in its own way
                reducer = self.dispatch_table.get(cls)
                return reducer(value) if reducer else value.__reduce_ex__(pickle.HIGHEST_PROTOCOL)
        return rebuild.Uncaptured, (f"a {cls.__module__}.{cls.__qualname__}",)


def save_setting(folder: Path, places: list[tuple[str, int]]) -> None:
    """For each of a snapshot's `codes`, its name and which of the script's namesakes it is."""
    (folder / SETTING_FILE).write_bytes(pickle.dumps((places, sys.path)))


def restore(name: str) -> None:
    """The script's first step. `name` is the snapshot's folder, from the script's."""
    script = sys._getframe(1)
    folder = Path(script.f_code.co_filename).parent / name
    places, sys.path[1:] = pickle.loads((folder / SETTING_FILE).read_bytes())
    codes, arrays = list(rebuild.nested_code(script.f_code)), read_arrays(folder)

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, reference: tuple[str, Any]) -> Any:
            kind, key = reference
            if kind == "code":
                return [code for code in codes if code.co_name == places[key][0]][places[key][1]]
            if kind == "namespace":
                return script.f_globals
            return arrays[key] if kind == "array" else getattr(sys, key)

    with open(folder / VALUES_FILE, "rb") as file:
        variables, random_states = Unpickler(file).load()
    script.f_globals.update(variables)
    restore_random_states(random_states)


def keep(name: str, value: object) -> None:
    """The script's last step. A cell's result is its variables, and verifying compares files."""
    if (data := _data(value, _DEEPEST)) is not None:
        with contextlib.suppress(OSError, pickle.PicklingError, TypeError, AttributeError):
            folder = os.path.dirname(sys._getframe(1).f_code.co_filename)
            Path(folder, f"{RESULT_PREFIX}{name}").with_suffix(".pickle").write_bytes(
                pickle.dumps(data)
            )


def end() -> None:
    """A call, since a compiler may drop the definitions below a `raise`."""
    sys.exit()


def _data(value: Any, depth: int) -> object:
    """Without figures, functions and the like."""
    package = type(value).__module__.partition(".")[0]
    if isinstance(value, _PLAIN) or (package in _DATA_PACKAGES and not callable(value)):
        return value
    if not depth or isinstance(value, type | ModuleType | FunctionType):
        return None
    if isinstance(value, list | tuple):
        return [_data(item, depth - 1) for item in value]
    items = getattr(value, "__dict__", None) if package == "__main__" else value
    if isinstance(items, Mapping):
        return {repr(key): _data(item, depth - 1) for key, item in items.items()}
    return None
