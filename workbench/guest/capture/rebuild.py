"""Stand-ins for the user's modules, which hold definitions but never run a top level.

A capture's pickle calls the public functions here to rebuild the user's code and values.
"""

from __future__ import annotations

import ast
import builtins
import collections
import dis
import functools
import importlib.machinery
import io
import operator
import os
import sys
import types
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NoReturn

from ..facts import global_names
from ..unpatch import see_through

MAIN = "__main__"
_DEFINITIONS = (
    ast.FunctionDef,
    ast.ClassDef,
    ast.Import,
    ast.ImportFrom,
    ast.Assign,
    ast.AnnAssign,
)

_images: collections.deque[Any] = collections.deque(maxlen=16)
_modules: dict[str, types.ModuleType] = {}
_classes: dict[tuple[str, str], type] = {}
_replaced: list[object] = []  # a module that is dropped has its globals cleared


class Unreplayable(Exception):
    """The replay needs something that the capture could not keep."""


class Uncaptured:
    """Takes the place of a value that could not be saved. That matters only if it is used."""

    def __init__(self, description: str) -> None:
        self.description = description

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):  # probes by copy, pickle and NumPy
            raise AttributeError(name)
        self._refuse()

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise Unreplayable(f"the code uses {self.description}, which cannot be captured")

    __call__ = __next__ = __iter__ = __getitem__ = __setitem__ = __enter__ = __exit__ = _refuse


class WrittenText(io.TextIOBase):
    """For a text file that was open for writing. What it gets is compared with what is printed."""

    # No Python runs on the way, or a write for each pixel would be timed at several times its cost.
    _sys = sys
    write: Any = property(operator.attrgetter("_sys.stdout.write"))

    def __init__(self, name: str) -> None:
        self.name = name
        if isinstance(sys.stdout, io.TextIOWrapper):  # PYTHONUNBUFFERED does not slow a file
            sys.stdout.reconfigure(write_through=False)

    def writable(self) -> bool:
        return True


def quiet_bar(iterable: Any, total: float | None, done: float) -> Any:
    """For a tqdm bar, which holds a terminal and a lock."""
    bar = importlib.import_module("tqdm").tqdm
    return bar(iterable, total=total, initial=done, disable=True)


def pixel_access(image: Any) -> Any:
    """What `load()` gives holds the pixels, but not the image, which the program itself held."""
    _images.append(image)
    return image.load()


def declare(program_modules: dict[str, dict[str, str]], project: str) -> None:
    """Put a stand-in in `sys.modules` for each module of the user's that the program had loaded."""
    for name, about in sorted(program_modules.items()):
        if name in _modules:
            continue
        module = _modules[name] = types.ModuleType(name)
        module.__file__ = file = os.path.join(project, about["file"])
        module.__package__ = about["package"]
        vars(module).update(__builtins__=builtins, __getattr__=functools.partial(_define, module))
        if name != MAIN:
            module.__spec__ = importlib.machinery.ModuleSpec(name, None, origin=file)
        if os.path.basename(file) == "__init__.py":
            module.__path__ = [os.path.dirname(file)]
        _replaced.append(sys.modules.get(name))
        sys.modules[name] = module
        parent, _, child = name.rpartition(".")
        if parent in _modules:
            vars(_modules[parent]).setdefault(child, module)
    if MAIN in program_modules:  # a port may import the script by its file's name
        stem = program_modules[MAIN]["file"].removesuffix(".py").replace("/", ".")
        sys.modules.setdefault(stem, _modules[MAIN])
    if project not in sys.path:
        sys.path.insert(0, project)


def module_with_source(source: bytes) -> types.ModuleType | None:
    """The stand-in for the module whose file holds exactly `source`."""
    files = {module: Path(module.__file__ or "") for module in _modules.values()}
    return next(
        (m for m, file in files.items() if file.is_file() and file.read_bytes() == source), None
    )


def is_user_module(name: str) -> bool:
    return name in _modules


def user_module(name: str) -> types.ModuleType:
    return _modules[name]


def user_function(code: types.CodeType, module: str, closure: Any) -> types.FunctionType:
    return types.FunctionType(code, vars(_modules[module]), None, None, closure)


def user_class(module: str, name: str, make: Callable[..., type], arguments: Any) -> type:
    """The same class for every call, whichever of the program's processes saved it."""
    if (module, name) not in _classes:
        _classes[module, name] = vars(_modules[module]).get(name) or make(*arguments)
        if "." not in name:
            vars(_modules[module])[name] = _classes[module, name]
    return _classes[module, name]


def empty_cell() -> types.CellType:
    return types.CellType()


def set_attributes(target: object, attributes: dict[str, object]) -> None:
    for name, value in attributes.items():
        setattr(target, name, value)


def cached_function(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def array_subclass(cls: type, array: Any, attributes: dict[str, object]) -> Any:
    view = array.view(cls)
    vars(view).update(attributes)
    return view


def nested_code(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from nested_code(constant)


@functools.cache
def code_by_place(source: bytes, file: str) -> dict[tuple[str, int], list[types.CodeType]]:
    """The functions of a file by name and first line. Lambdas can share both."""
    places: dict[tuple[str, int], list[types.CodeType]] = {}
    for code in nested_code(compile(source, file, "exec", dont_inherit=True)):
        places.setdefault((code.co_name, code.co_firstlineno), []).append(code)
    return places


def _define(module: types.ModuleType, name: str) -> object:
    """Supply a name that the capture did not need, by running only the statement that binds it."""
    file = vars(module)["__file__"]
    statement = None if name.startswith("__") else _definitions(file).get(name)
    if statement is None:
        raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
    del _definitions(file)[name]  # which also ends recursion
    code = compile(ast.Module([statement], []), file, "exec", dont_inherit=True)
    for step in (step for inner in nested_code(code) for step in dis.get_instructions(inner)):
        if step.opname == "LOAD_NAME":  # at the top level or in a class, so needed right away
            getattr(module, step.argval, None)
    exec(code, vars(module))
    for needed in global_names(code):  # for when its functions are called
        getattr(module, needed, None)
    return vars(module)[name]


@functools.cache
def _definitions(file: str) -> dict[str, ast.stmt]:
    found: dict[str, ast.stmt] = {}
    for statement in ast.parse(see_through(Path(file).read_bytes())).body:
        if isinstance(statement, (ast.FunctionDef, ast.ClassDef)):
            found[statement.name] = statement
        elif isinstance(statement, _DEFINITIONS):
            for node in ast.walk(statement):
                if isinstance(node, ast.alias):
                    found[node.asname or node.name.partition(".")[0]] = statement
                elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                    found[node.id] = statement
    return found
