"""NumPy's meaning, at the places where CuPy's differs."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import Any

import cupy as cp
import numpy as np

from ports.runtime.subnormals import keeping_subnormals
from ports.runtime.transfer import to_device, to_host


@contextlib.contextmanager
def computing_like_numpy() -> Iterator[None]:
    """On this thread, subnormals count, and a failed factorisation raises rather than gives NaN."""
    cupyx = sys.modules.get("cupyx")  # slow to import, so a port does only for `linalg`
    with (
        keeping_subnormals(),
        cupyx.errstate(linalg="raise") if cupyx else contextlib.nullcontext(),
    ):
        yield


def on_host(value: Any) -> Any:
    """`value` with a NumPy copy of each device array in it."""
    return to_host(value) if isinstance(value, cp.ndarray) else _with_items(value, on_host)


def on_device(value: Any) -> Any:
    """`value` with a device copy of each NumPy array in it."""
    return to_device(value) if isinstance(value, np.ndarray) else _with_items(value, on_device)


def _is_sparse(value: Any) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and sparse.issparse(value)


def _with_items(value: Any, convert: Callable[[Any], Any]) -> Any:
    """A copy of a tuple, list or dict with each item converted; else `value` itself."""
    if type(value) in (list, tuple):
        return type(value)(map(convert, value))
    return {key: convert(item) for key, item in value.items()} if type(value) is dict else value
