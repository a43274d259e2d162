"""What a port expects of each input, and how such an input goes to the device.

A port is right for the kinds of value that it was generated for. Any other raises `Fallback`.
An expectation is one of these classes, a tuple of expectations, or a type from `_PLAIN_TYPES`.
"""

import enum
import inspect
import numbers
import pathlib
import random
import re
import struct
from typing import Any

import numpy as np

from ports.runtime.fallback import Fallback
from ports.runtime.like_numpy import _is_sparse, _with_items
from ports.runtime.numpy_version import require_cupy_like_numpy
from ports.runtime.twins import DeviceTwins

_NUMBERS = (numbers.Integral, np.bool_, float, np.floating, complex, np.complexfloating)
_RANDOM_SOURCES = (np.random.Generator, np.random.RandomState, random.Random)
_OTHER_PLAIN = (
    enum.Enum,
    type,
    slice,
    range,
    frozenset,
    np.dtype,
    pathlib.PurePath,
    re.Pattern,
    struct.Struct,
)
_PLAIN_TYPES: dict[Any, Any] = {
    None: type(None),
    bool: (bool, np.bool_),
    int: _NUMBERS[:2],
    float: _NUMBERS[:4],
    complex: _NUMBERS,
    str: (str, bytes),
    object: (*_NUMBERS, str, bytes, type(None), *_OTHER_PLAIN),  # anything without an array in it
}


def admit(twins: DeviceTwins, value: Any, expected: Any) -> Any:
    """The value as the port uses it."""
    if isinstance(expected, tuple):
        _require_that(type(value) is tuple and len(value) == len(expected), value, "a tuple")
        return tuple(admit(twins, *pair) for pair in zip(value, expected, strict=True))
    if expected not in _PLAIN_TYPES:
        return expected.admit(twins, value)
    if not isinstance(value, _PLAIN_TYPES[expected]):
        _require_that(False, value, getattr(expected, "__name__", "None"))
    return value


class ArrayOf:
    """A plain NumPy array. One that is not `read` gets room on the device, but no values."""

    def __init__(
        self, *dtypes: str, ndim: int | None = None, changed: bool = False, read: bool = True
    ) -> None:
        self.dtypes, self.ndim, self.changed, self.read = dtypes, ndim, changed, read

    def admit(self, twins: DeviceTwins, value: Any) -> Any:
        self.check(value)
        return twins.array(value, self.changed, self.read)

    def check(self, value: Any) -> None:
        _require_that(type(value) is np.ndarray, value, "a plain NumPy array")
        dtype = value.dtype
        held = dtype in self.dtypes if self.dtypes else dtype.kind in "biufc" and dtype.isnative
        if not held or value.ndim == 0 or self.ndim not in (None, value.ndim):
            raise Fallback(f"the port was not made for {value.ndim}-D arrays of {dtype}")
        if dtype.kind in "iu" and dtype != np.int64:
            require_cupy_like_numpy()


class SparseMatrix:
    def admit(self, twins: DeviceTwins, value: Any) -> Any:
        _require_that(_is_sparse(value, "scipy"), value, "a SciPy sparse matrix")
        return twins.sparse(value)


class ItemsOf:
    """A list, tuple or dict. `items` holds for every item, or is a dict with one for each key."""

    def __init__(self, container: type, items: Any) -> None:
        self.container, self.items = container, items

    def admit(self, twins: DeviceTwins, value: Any) -> Any:
        _require_that(type(value) is self.container, value, f"a {self.container.__name__}")
        if isinstance(self.items, dict):
            _require_that(value.keys() == self.items.keys(), value, "a dict with other keys")
            twin = {key: admit(twins, item, self.items[key]) for key, item in value.items()}
        else:
            twin = _with_items(value, lambda item: admit(twins, item, self.items))
        return twins.container(value, twin)


class AppendedList:
    """A list that the port only adds to, so that what is in it already stays on the host."""

    def admit(self, twins: DeviceTwins, value: Any) -> Any:
        _require_that(type(value) is list, value, "a list")
        return twins.appended(value)


class ObjectOf:
    """An object of the named class. Its twin has these attributes, and the ported `methods`."""

    def __init__(self, class_name: str, methods: type = object, /, **attributes: Any) -> None:
        self.class_name, self.methods, self.attributes = class_name, methods, attributes

    def admit(self, twins: DeviceTwins, value: Any) -> Any:
        owner = value if isinstance(value, type) else type(value)
        _require_that(owner.__name__ == self.class_name, value, f"a {self.class_name}")
        attributes = {
            name: admit(twins, getattr(value, name), expected)
            for name, expected in self.attributes.items()
        }
        return twins.instance(value, self.methods, attributes)


class NamedFunction:
    """The function or class that was there at capture, and perhaps its `ported` version."""

    def __init__(self, name: str, ported: Any = None) -> None:
        self.name, self.ported = name, ported

    def admit(self, twins: DeviceTwins, value: Any) -> Any:
        name = getattr(value, "__qualname__" if self.ported else "__name__", None)
        _require_that(name == self.name, value, self.name)
        return self.ported or value


class RandomState:
    """A generator. It draws on the host, so that its stream is the original's."""

    def admit(self, twins: DeviceTwins, value: Any) -> Any:
        _require_that(isinstance(value, _RANDOM_SOURCES), value, "a random generator")
        return twins.random_source(value)


class AnyData:
    """Scalars and plain arrays, alone or in tuples, lists and dicts."""

    def __init__(self, changed: bool = False) -> None:
        self.changed = changed

    def admit(self, twins: DeviceTwins, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return ArrayOf(changed=self.changed).admit(twins, value)
        if _is_sparse(value, "scipy") and not self.changed:
            return twins.sparse(value)
        twin = _with_items(value, lambda item: self.admit(twins, item))
        return admit(twins, value, object) if twin is value else twins.container(value, twin)


def outer_value(function: Any, name: str) -> Any:
    """A global or closure variable, as one of the program's functions sees it now."""
    function = _plain_function(function)
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    return cells[name].cell_contents if name in cells else function.__globals__[name]


def globals_of(function: Any) -> Any:
    return _plain_function(function).__globals__


def default_value(function: Any, name: str) -> Any:
    """A parameter's default, which was computed when the program defined the function."""
    value = inspect.signature(_plain_function(function)).parameters[name].default
    _require_that(isinstance(value, _PLAIN_TYPES[object]), value, "a scalar default")
    return value


def _plain_function(function: Any) -> Any:
    return inspect.unwrap(getattr(function, "fget", function))


def _require_that(holds: bool, value: Any, expected: str) -> None:
    if not holds:
        raise Fallback(f"got a {type(value).__name__} where the port was made for {expected}")
