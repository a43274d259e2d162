"""The format of a captured call's values: what is saved, and how it is loaded again."""

from __future__ import annotations

import functools
import io
import os
import pickle
import struct
import sys
import threading
import types
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

from ..boot import load_package
from ..facts import drawn_image, global_names, image_behind, is_a, project_path
from ..unpatch import see_through
from . import rebuild
from .randomness import global_generator, global_generator_ids

PICKLER_PACKAGE = "_gpubench_cloudpickle"
PICKLER_FOLDER = "cloudpickle"  # beside the regions' folders: it can only load what it wrote
SOURCES_FOLDER = "sources"
PROTOCOL = 5
_FUNCTION_ATTRIBUTES = (
    "__name__", "__qualname__", "__doc__", "__defaults__", "__kwdefaults__", "__dict__",
)  # fmt: skip
_LOCKS = {type(threading.Lock()): threading.Lock, type(threading.RLock()): threading.RLock}


class Uncapturable(Exception):
    """The message names the value and says why."""


def module_name(name: str) -> str:
    return rebuild.MAIN if name == "__mp_main__" else name  # as a spawned worker calls it


def load_cloudpickle(call_folder: Path) -> Any:
    return load_package(PICKLER_PACKAGE, str(call_folder.parent.parent / PICKLER_FOLDER))


def saved_array(arrays: Mapping[int, Any], number: int) -> Any:
    """The pickle gives `number`, and `read_values` the rest."""
    return arrays[number]


def saved_code(
    folder: Path, project: str, file: str, name: str, line: int, ordinal: int = 0
) -> Any:
    """The pickle gives the place in the source, and `read_values` the rest."""
    source = (folder / SOURCES_FOLDER / file).read_bytes()
    return rebuild.code_by_place(source, str(Path(project, file)))[name, line][ordinal]


class ValueWriter:
    """Pickles named values, then whatever globals the user's code among them can reach."""

    def __init__(self, stream: BinaryIO, folder: Path, project: str) -> None:
        self.arrays: list[Any] = []
        self.sources: dict[str, bytes] = {}
        self.modules: dict[str, dict[str, str]] = {}
        self.uncaptured: dict[int, str] = {}  # by id
        self._project = project
        self._namespaces: dict[str, Mapping[str, Any]] = {}
        self._wanted: set[tuple[str, str]] = set()  # (module, global)
        self._words: set[str] = set()  # every name and attribute that the code mentions
        self._seen_modules: set[str] = set()
        self._classes: list[type] = []
        self._generators = global_generator_ids()
        cloudpickle = load_cloudpickle(folder)
        for name, module in list(sys.modules.items()):
            is_users = isinstance(module, types.ModuleType) and self._note_module(vars(module))
            if is_users and module.__name__ == name:
                cloudpickle.register_pickle_by_value(module)
        self._plain_reduce = cloudpickle.Pickler.reducer_override
        hooked = type("Pickler", (cloudpickle.Pickler,), {"reducer_override": self._reduce})
        self._pickler = hooked(stream, PROTOCOL)

    def add(self, group: str, name: str, value: object) -> None:
        try:
            self._pickler.dump((group, name, value))
        except (pickle.PicklingError, TypeError, AttributeError, RecursionError) as error:
            raise Uncapturable(f"`{name}` cannot be saved: {error}") from error

    def use_code(
        self, code: types.CodeType, namespace: Mapping[str, Any], own: tuple[str, ...] = ()
    ) -> None:
        """Note the globals that `code` needs, which are those that it names and does not `own`."""
        self._note_module(namespace)
        self._namespaces[module_name(namespace["__name__"])] = namespace
        self._wanted.update(
            (module_name(namespace["__name__"]), name)
            for name in global_names(code)
            if name not in own
        )
        self._words.update(name for inner in rebuild.nested_code(code) for name in inner.co_names)

    def keep_source(self, file: str) -> bytes:
        if file not in self.sources:
            self.sources[file] = see_through(Path(self._project, file).read_bytes())
        return self.sources[file]

    def finish(self) -> None:
        saved: set[tuple[str, str]] = set()
        while pending := sorted({*self._wanted, *self._module_attributes()} - saved):
            saved.update(pending)
            for module, name in pending:
                if name in self._namespaces[module] and not name.startswith("__"):
                    self.add(f"module {module}", name, self._namespaces[module][name])
        identities = {
            (module, name): (os.getpid(), id(self._namespaces[module].get(name)))
            for module, name in sorted(saved)
            if not name.startswith("__")
        }
        self.add("program", "globals", identities)
        self.add("program", "classes", list(self._classes))
        self.add("program", "submodules", list(self._submodules()))

    def _note_module(self, namespace: Mapping[str, Any]) -> bool:
        path = namespace.get("__file__")
        if file := isinstance(path, str) and project_path(path, self._project):
            if not file.endswith(".py") and module_name(namespace["__name__"]) != rebuild.MAIN:
                return False  # an extension module, which is imported as usual
            about = {"file": file, "package": namespace.get("__package__") or ""}
            self.modules[module_name(namespace["__name__"])] = about
            self._namespaces.setdefault(module_name(namespace["__name__"]), namespace)
        return bool(file)

    def _module_attributes(self) -> Iterator[tuple[str, str]]:
        for module, namespace in self._namespaces.items():
            if module in self._seen_modules or {module, module.rpartition(".")[2]} & self._words:
                yield from ((module, word) for word in self._words if word in namespace)

    def _submodules(self) -> Iterator[types.ModuleType]:
        """`scipy.ndimage.label` needs more than `scipy` to have been imported."""
        for name, module in list(sys.modules.items()):
            top, *rest = name.split(".")
            if rest and top in self._seen_modules and self._words.issuperset(rest) and module:
                yield module

    def _reduce(self, value: Any) -> Any:
        if isinstance(value, type):
            return self._reduce_class(value)
        if isinstance(value, types.FunctionType):
            return self._reduce_function(value)
        if isinstance(value, types.CodeType):
            return self._reduce_code(value)
        if isinstance(value, types.ModuleType):
            self._seen_modules.add(name := module_name(value.__name__))
            return (rebuild.user_module, (name,)) if name in self.modules else NotImplemented
        if is_a(value, "numpy", "ndarray") and value.nbytes and not value.dtype.hasobject:
            return self._reduce_array(value)
        try:
            return self._reduce_object(value)
        except Exception:  # each library refuses in its own way
            cls = type(value)
            self.uncaptured[id(value)] = f"a {cls.__module__}.{cls.__qualname__}"
            return rebuild.Uncaptured, (self.uncaptured[id(value)],)

    def _reduce_class(self, cls: type) -> Any:
        reduced = self._plain_reduce(self._pickler, cls)
        module = module_name(cls.__module__)
        if reduced is NotImplemented or module not in self.modules:
            return reduced
        self._classes.append(cls)
        reduced[2][0]["__module__"] = module
        for name, member in vars(cls).items():  # cloudpickle overlooks slots with private names
            if isinstance(member, types.MemberDescriptorType):
                reduced[2][0].pop(name, None)
        if (
            "<locals>" in cls.__qualname__
            or self._namespaces[module].get(cls.__name__, cls) is not cls
        ):
            return reduced
        return rebuild.user_class, (module, cls.__qualname__, *reduced[:2]), *reduced[2:]

    def _reduce_function(self, function: types.FunctionType) -> Any:
        is_users = project_path(function.__code__.co_filename, self._project)
        if not (is_users and self._note_module(function.__globals__)):
            return self._plain_reduce(self._pickler, function)
        self.use_code(function.__code__, function.__globals__)
        parts = (
            function.__code__,
            module_name(function.__globals__["__name__"]),
            function.__closure__,
        )
        attributes = {name: getattr(function, name) for name in _FUNCTION_ATTRIBUTES}
        return rebuild.user_function, parts, attributes, None, None, rebuild.set_attributes

    def _reduce_code(self, code: types.CodeType) -> Any:
        """By its place in the source, so that the replay runs it without our instruments."""
        if (file := project_path(code.co_filename, self._project)) is None:
            return NotImplemented
        places = rebuild.code_by_place(self.keep_source(file), code.co_filename)
        if not (found := places.get((code.co_name, code.co_firstlineno))):
            raise Uncapturable(f"{file} was edited while the program ran")
        ordinal = found.index(code) if code in found else 0
        return saved_code, (file, code.co_name, code.co_firstlineno, ordinal)

    def _reduce_array(self, array: Any) -> Any:
        plain = sys.modules["numpy"].ndarray
        if type(array) is plain:
            self.arrays.append(array)
            return saved_array, (len(self.arrays) - 1,)
        if not hasattr(array, "__dict__"):
            return NotImplemented
        attributes = {name: value for name, value in vars(array).items() if name != "_mmap"}
        return rebuild.array_subclass, (type(array), plain.view(array, plain), attributes)

    def _reduce_object(self, value: Any) -> Any:
        cls = type(value)
        if cls is types.CellType:
            try:
                state = {"cell_contents": value.cell_contents}
            except ValueError:  # not bound yet
                state = {}
            return rebuild.empty_cell, (), state, None, None, rebuild.set_attributes
        if cls is struct.Struct:
            return cls, (value.format,)
        if cls.__name__ == "PixelAccess" and (image := image_behind(value)):
            return rebuild.pixel_access, (image,)
        if image := drawn_image(value):
            return cls, (image, value.mode), {"ink": value.ink, "fill": value.fill}
        if is_a(value, "tqdm.std", "tqdm"):
            return rebuild.quiet_bar, (value.iterable, value.total, value.n)
        if cls in _LOCKS:
            return _LOCKS[cls], ()
        if id(value) in self._generators:
            return global_generator, (self._generators[id(value)],)
        if cls.__name__ == "_lru_cache_wrapper" and module_name(value.__module__) in self.modules:
            return rebuild.cached_function, (value.__wrapped__, value.cache_parameters())
        if isinstance(value, io.TextIOWrapper) and value not in (sys.stdout, sys.stderr):
            if not value.closed and not value.readable():
                return rebuild.WrittenText, (str(getattr(value, "name", "")),)
            raise TypeError("an open file")  # cloudpickle would read it, and move its position
        reducer = self._pickler.dispatch_table.get(cls)
        return reducer(value) if reducer else value.__reduce_ex__(PROTOCOL)


class _Unpickler(pickle.Unpickler):
    """Gives some of the pickle's functions their leading arguments."""

    def __init__(self, stream: BinaryIO, leading: Mapping[str, tuple[Any, ...]]) -> None:
        super().__init__(stream)
        self._leading = leading

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        return functools.partial(found, *self._leading[name]) if module == __name__ else found


def read_values(
    stream: io.BufferedReader, folder: Path, project: str, arrays: Mapping[int, Any]
) -> Iterator[tuple[str, str, Any]]:
    """Each (group, name, value) that was added to the writer, in order."""
    load_cloudpickle(folder)
    unpickler = _Unpickler(stream, {"saved_array": (arrays,), "saved_code": (folder, project)})
    while stream.peek(1):
        yield unpickler.load()
