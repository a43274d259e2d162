"""Which arrays a statement of host code can reach, found without running any of the program.

A statement's operands come as a lambda, such as `lambda: (self.t, u[n // 2])`. It is called with a
`_Peek` in place of each object, which follows only the attributes and items that are plainly
stored. What cannot be seen through raises `Opaque`, and may then reach every array.
"""

import builtins
import collections
import dataclasses
import enum
import functools
import gc
import io
import itertools
import random
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

_SCALARS = frozenset({
    type(None), bool, int, float, complex, str, bytes, range, type(...),
    *(kind for kind in np.sctypeDict.values() if issubclass(kind, (np.number, np.bool_, np.str_))),
})  # fmt: skip
_MAPPINGS = frozenset({dict, collections.OrderedDict, collections.Counter, collections.defaultdict})
_COLLECTIONS = _MAPPINGS | {list, tuple, set, frozenset, collections.deque}
_SELF_CONTAINED = frozenset({
    io.TextIOWrapper, io.BufferedWriter, io.BufferedReader, io.BufferedRandom, io.FileIO,
    io.StringIO, io.BytesIO, random.Random, np.random.Generator, np.random.RandomState, np.errstate,
    itertools.count,
})  # fmt: skip
# The same, by name, so that nothing is imported for them.
_SELF_CONTAINED_NAMES = frozenset({
    "logging.Logger", "logging.RootLogger", "contextlib.suppress", "pathlib.PosixPath",
    "datetime.datetime", "datetime.timedelta", "_csv.writer",
})  # fmt: skip
# Their functions work on their arguments alone.
_LIBRARIES = frozenset({
    "builtins", "cmath", "contextlib", "io", "_io", "itertools", "logging", "math", "numpy",
    "posixpath", "scipy", "statistics", "time", "tqdm",
})  # fmt: skip
_REFLECTIVE = frozenset({
    "breakpoint", "eval", "exec", "globals", "locals", "super", "vars", "__import__",
})  # fmt: skip
_ABOUT_ARRAY = frozenset({"shape", "ndim", "size", "dtype", "itemsize", "nbytes", "strides"})
# Methods that look at no item of a collection or an array.
_MOVING = frozenset({"__len__", "__iter__", "append", "appendleft", "items", "keys", "values"})
_STORED = (types.MemberDescriptorType, type(collections.namedtuple("Fields", "x").x))  # type: ignore[attr-defined]
_PLAIN_ACCESS = (object, tuple, types.SimpleNamespace)
_ITERATOR_WRAPPERS = (enumerate, zip, reversed, type(iter(np.empty(0))), itertools.islice)
_ITERABLES: list[Any] = [
    [],
    (),
    {0},
    range(0),
    "",
    {}.keys(),
    {}.values(),
    {}.items(),
    reversed([]),
]
_VIEWS_OF_COLLECTIONS = frozenset(map(type, [*_ITERABLES, *map(iter, _ITERABLES)]))
_MOST_VISITED = 1000  # values that are not numbers or text
_ABSENT = object()
_library_functions: set[int] = set()  # by id; their modules keep them alive


class Opaque(Exception):
    """A value that may run the program's own code, or hold arrays where they cannot be seen."""


def arrays_reached(value: Any, found: list[Any]) -> None:
    """Add those that can be read or changed by any operation on `value`."""
    waiting, seen = [value], set()
    while waiting:
        value = waiting.pop()
        kind = type(value)
        if kind in _SCALARS or value is _ABSENT or id(value) in _library_functions:
            continue
        if id(value) in seen:
            continue
        seen.add(id(value))
        if len(seen) > _MOST_VISITED:
            raise Opaque
        if kind is np.ndarray and not value.dtype.hasobject:
            found.append(value)
        else:
            waiting += _members_of(value)


def _members_of(value: Any) -> list[Any]:
    kind = type(value)
    if _is_collection(value) or _is_record(kind):
        members = [*value, *value.values()] if kind in _MAPPINGS else value
        return [] if _SCALARS.issuperset(map(type, members)) else list(members)
    if issubclass(kind, enum.Enum):
        return [value._value_]
    if kind is slice:
        return [value.start, value.stop, value.step]
    if _is_bar(kind):
        return [getattr(value, "iterable", None)]
    if _is_self_contained(kind) or _is_library_function(value):
        return []
    if kind in (types.MethodType, types.BuiltinMethodType):
        is_own = getattr(type(value.__self__), value.__name__, None) is not None
        if is_own and value.__self__ is not None:
            return [value.__self__]
    raise Opaque


def _is_collection(value: Any) -> bool:
    if type(value) is collections.defaultdict:
        return value.default_factory in (list, dict, set, int, float)
    return type(value) in _COLLECTIONS


def _is_record(kind: type) -> bool:
    """A named tuple with no methods of the program's."""
    made_with = (each.__module__ for each in vars(kind).values() if hasattr(each, "__code__"))
    is_plain = kind.__bases__ == (tuple,) and kind.__module__ not in made_with
    return is_plain and not any(isinstance(each, property) for each in vars(kind).values())


def _is_bar(kind: type) -> bool:
    return kind.__module__.startswith("tqdm.") and hasattr(kind, "set_postfix")


def _is_self_contained(kind: type) -> bool:
    name = f"{kind.__module__.partition('.')[0]}.{kind.__name__}"
    return kind in _SELF_CONTAINED or name in _SELF_CONTAINED_NAMES or issubclass(kind, np.dtype)


def _is_library_function(value: Any) -> bool:
    """It has to be the very one that its module offers, so that no closure passes for one."""
    kind = type(value)
    made_by = kind.__module__.partition(".")[0]
    if not callable(value) or not (made_by in _LIBRARIES or made_by.startswith("_cython")):
        return False
    name = getattr(value, "__name__", "")
    homes = ["numpy", "scipy.special"] if kind is np.ufunc else [getattr(value, "__module__", None)]
    for home in filter(None, homes):
        is_offered = getattr(sys.modules.get(home), "__dict__", {}).get(name) is value
        if is_offered and home.partition(".")[0] in _LIBRARIES and name not in _REFLECTIVE:
            _library_functions.add(id(value))
            return True
    return False


def read_in_steps(iterable: Any) -> Iterator[Any]:
    """What taking the next item may read. Taking one from a list only moves a reference."""
    kind = type(iterable)
    if kind in _SCALARS or kind in _COLLECTIONS or kind in _VIEWS_OF_COLLECTIONS:
        return
    if kind in _ITERATOR_WRAPPERS:
        inner = gc.get_referents(iterable)
        inner += [each for part in inner if kind is zip and type(part) is tuple for each in part]
    elif _is_bar(kind):
        inner = [getattr(iterable, "iterable", None)]
    elif kind is types.GeneratorType and (bar := _bar_behind(iterable)) is not None:
        inner = [bar]
    else:
        inner = []
        if kind is not np.ndarray or iterable.ndim < 2:  # its rows are views
            yield iterable
    for each in inner:
        yield from read_in_steps(each)


def is_lazy_or_plain(value: Any) -> bool:
    """Whether asking for its length, its type or an iterator reads no array."""
    kind = type(value)
    is_lazy = kind in _ITERATOR_WRAPPERS or kind in _VIEWS_OF_COLLECTIONS or _is_bar(kind)
    return is_lazy or kind in _SCALARS or kind in _COLLECTIONS or kind in (np.ndarray, type)


def _bar_behind(generator: Any) -> Any:
    frame = generator.gi_frame
    is_bars = frame and frame.f_globals.get("__name__") == "tqdm.std"
    return frame.f_locals.get("self") if is_bars else None


def ends_quietly(manager: Any) -> bool:
    """Whether entering and leaving a `with` block on it reaches no array."""
    return _is_bar(type(manager)) or _is_self_contained(type(manager))


@dataclasses.dataclass(slots=True)
class Found:
    """Where a chain of attributes and items has led."""

    value: Any
    read: tuple[Any, ...] = ()  # what getting there reads
    is_part: bool = False  # of an array or a list, so that assigning to it copies values
    is_lost: bool = False  # the chain went on from `value`, by a way that cannot be followed
    is_safe: bool = True  # even so, it reads no more than `read`

    def attribute(self, name: str) -> "Found":
        value, kind = self.value, type(self.value)
        if self.is_lost or value is _ABSENT:
            return self
        if name in _MOVING and (kind is np.ndarray or _is_collection(value)):
            return Found(value, self.read, is_lost=True)
        if kind is np.ndarray and (name in _ABOUT_ARRAY or name in ("T", "base")):
            return Found(getattr(value, name), self.read)
        if kind is types.ModuleType and name in vars(value):
            return Found(vars(value)[name], self.read)
        if kind is not np.ndarray and (stored := _stored_in(value, name)) is not None:
            return Found(stored[0], self.read)
        return Found(value, self.read, is_lost=True, is_safe=False)

    def item(self, key: Any) -> "Found":
        value, kind = self.value, type(self.value)
        if value is _ABSENT:
            return self
        keys = [found_by(each) for each in (key if type(key) is tuple else (key,))]
        read = (*self.read, *(each for found in keys for each in (found.value, *found.read)))
        key = tuple(found.value for found in keys) if type(key) is tuple else keys[0].value
        parts = key if type(key) is tuple else (key,)
        is_sure = not (self.is_lost or any(found.is_lost for found in keys))
        if kind is np.ndarray and not value.dtype.hasobject:
            if not (is_sure and all(map(_is_basic_index, parts))):
                return Found(value, (*read, value), is_part=True, is_lost=True)
            view = value[parts if any(part is ... for part in parts) else (*parts, ...)]
            return Found(view, read if view.ndim else (*read, view), is_part=True)
        if is_sure and _is_collection(value) and all(map(_is_plain_key, parts)):
            if key is ...:  # for any key, as a target
                return Found(_ABSENT, read, is_part=kind not in _MAPPINGS)
            if kind in _MAPPINGS:
                return Found(value.get(key, _ABSENT), read)
            return Found(value[key], read, is_part=type(key) is slice)
        return Found(value, read, is_lost=True, is_safe=False)


def _is_basic_index(part: Any) -> bool:
    if type(part) is slice:
        return _SCALARS.issuperset(map(type, (part.start, part.stop, part.step)))
    return type(part) is int or part is None or part is ... or isinstance(part, np.integer)


def _is_plain_key(part: Any) -> bool:
    return type(part) in _SCALARS or _is_basic_index(part)


@functools.lru_cache(maxsize=256)
def _plain_members(kind: type) -> list[Any] | None:
    """Those of a class and its bases, unless it has its own way to get or set attributes."""
    members = [vars(base) for base in kind.__mro__]
    getter, setter, missing = (
        next((each[key] for each in members if key in each), None)
        for key in ("__getattribute__", "__setattr__", "__getattr__")
    )
    is_frozen = getattr(members[0].get("__dataclass_params__"), "frozen", False)
    hooks = (getter,) if is_frozen else (getter, setter)
    is_plain = all(getattr(hook, "__objclass__", None) in _PLAIN_ACCESS for hook in hooks)
    is_known = _is_bar(kind) or _is_self_contained(kind)  # whose methods may be called as well
    return members if is_plain and missing is None and not is_known else None


def _stored_in(owner: Any, name: str) -> tuple[Any] | None:
    """The attribute, unless getting or setting it may run the program's own code."""
    if (members := _plain_members(type(owner))) is None:  # type: ignore[arg-type]
        return None
    shared = _ABSENT
    for each in members:
        if name in each:
            shared = each[name]
            if type(shared) in _STORED:
                return (getattr(owner, name, _ABSENT),)
            if type(shared) is not types.FunctionType and hasattr(type(shared), "__get__"):
                return None
            break
    return (getattr(owner, "__dict__", {}).get(name, shared),)


class _Peek:
    """Any other operation on it raises `TypeError`."""

    __slots__ = ("found",)

    def __init__(self, found: Found) -> None:
        self.found = found

    def __getattribute__(self, name: str) -> Any:
        return _peek_at(found_by(self).attribute(name))

    def __getitem__(self, key: Any) -> Any:
        return _peek_at(found_by(self).item(key))


def found_by(operand: Any) -> Found:
    return object.__getattribute__(operand, "found") if type(operand) is _Peek else Found(operand)


def _peek_at(found: Found) -> Any:
    """A number stands for itself, so that an index can be computed from it."""
    is_scalar = type(found.value) in _SCALARS and not found.is_lost
    is_scalar = is_scalar and (not found.read or _SCALARS.issuperset(map(type, found.read)))
    return found.value if is_scalar else _Peek(found)


def peeked(operands: Callable[[], Any]) -> Any:
    """What the lambda gives. It raises where the statement might, as for an unset variable."""
    code, outer = operands.__code__, operands.__globals__
    names = {}
    for name in code.co_names:
        value = outer[name] if name in outer else vars(builtins).get(name, _ABSENT)
        if value is not _ABSENT:
            names[name] = _peek_into(value)
    cells = [types.CellType(_peek_into(cell.cell_contents)) for cell in operands.__closure__ or ()]
    return types.FunctionType(code, names, None, None, tuple(cells))()


def _peek_into(value: Any) -> Any:
    return value if type(value) in _SCALARS else _Peek(Found(value))
