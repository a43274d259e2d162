"""Takes a call's arrays to the GPU, and brings back what it changed and returned."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import cupy as cp
import cupyx
import numpy as np

from ports.runtime.kernel_guards import require_separate
from ports.runtime.transfer import to_device, to_host


def run_on_device(function: Callable[..., Any], args: Sequence[Any], changed: Sequence[Any]) -> Any:
    """The caller's arrays are written only once the whole function has succeeded."""
    require_separate(changed, args)
    arrays = {id(arg): arg for arg in args if isinstance(arg, np.ndarray)}
    twins = {key: cp.ascontiguousarray(to_device(array)) for key, array in arrays.items()}
    with cupyx.errstate(linalg="raise"):
        result = function(*(twins.get(id(arg), arg) for arg in args))
    result = _on_host(result, {id(twins[key]): array for key, array in arrays.items()})
    for array in changed:
        to_host(twins[id(array)], out=array)
    return result


def _on_host(value: Any, known: dict[int, Any]) -> Any:
    """An array that is an argument, or is returned twice, stays one object."""
    if isinstance(value, tuple | list):
        return type(value)(_on_host(item, known) for item in value)
    if not isinstance(value, cp.ndarray):
        return value
    if id(value) not in known:
        known[id(value)] = to_host(value)
    return known[id(value)]


def element(array: Any, *index: Any) -> Any:
    return array[index].get()[()]


@functools.cache
def multiprocessors(device: int) -> int:
    return cp.cuda.Device(device).attributes["MultiProcessorCount"]
