"""Values that a compiled port reads through one of the program's functions."""

import enum
import inspect
import numbers
import pathlib
from typing import Any

import numpy as np

from ports.runtime.fallback import Fallback

_UNCHANGING = (
    numbers.Number, np.bool_, str, bytes, type(None), enum.Enum, type, slice, range, frozenset,
    np.dtype, pathlib.PurePath,
)  # fmt: skip


def outer_value(function: Any, name: str) -> Any:
    """A global or closure variable, as one of the program's functions sees it now."""
    function = _plain_function(function)
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    if name == "super":
        (base,) = cells["__class__"].cell_contents.__bases__
        return base
    return cells[name].cell_contents if name in cells else function.__globals__[name]


def globals_of(function: Any) -> Any:
    return _plain_function(function).__globals__


def default_value(function: Any, name: str) -> Any:
    """A parameter's default, which was computed when the program defined the function."""
    value = inspect.signature(_plain_function(function)).parameters[name].default
    if not isinstance(value, (*_UNCHANGING, dict)):
        raise Fallback(f"got a {type(value).__name__} where the port was made for a scalar default")
    return value


def _plain_function(function: Any) -> Any:
    return inspect.unwrap(getattr(function, "fget", function))
