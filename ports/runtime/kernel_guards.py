"""When a compiled port may take a call, and how it hands one back."""

import functools
import sys
import zlib
from collections.abc import Callable, Iterator, Sequence
from types import CodeType
from typing import Any

import numpy as np

from ports.runtime.fallback import Fallback

_FAULTS = {
    1: "an index is out of bounds",
    2: "an integer does not fit its type",
    3: "a division by zero, or a number outside a function's domain",
    4: "the original would raise, or an assumption about shapes does not hold",
}
_OVERLAP_STEPS: Any = 1000  # of NumPy's exact test, after which arrays count as overlapping
_DEEPEST_ITEM = 6  # as deep as a capture looks into a list
_dtype = functools.cache(np.dtype)  # comparing with a name parses it each time


class PartlyRun(RuntimeError):
    """A port failed unexpectedly after it had changed the caller's arrays."""


def falls_back(port: Callable[..., Any]) -> Callable[..., Any]:
    """Whatever goes wrong in a port, the original takes the call and gives the real outcome."""

    @functools.wraps(port)
    def guarded(*args: Any) -> Any:
        if "raise" in np.geterr().values():
            raise Fallback("NumPy is set to raise on float errors")
        try:
            with np.errstate(all="ignore"):
                return port(*args)
        except (Fallback, PartlyRun):
            raise
        except Exception as error:
            raise Fallback(f"{type(error).__name__}: {error}") from error

    return guarded


def require(holds: Any, reason: str) -> None:
    if not holds:
        raise Fallback(reason)


def is_array(value: Any, dtype: str, ndim: int) -> bool:
    return type(value) is np.ndarray and value.dtype == _dtype(dtype) and value.ndim == ndim


def is_int(value: Any) -> bool:
    return type(value) is int and -(2**63) <= value < 2**63


def recursion_room(calls: int) -> int:
    """How deep a function may call itself, from `calls` below here, before Python raises."""
    frame: Any = sys._getframe()
    while frame:
        frame, calls = frame.f_back, calls + 1
    return sys.getrecursionlimit() - calls


def code_digest(code: CodeType) -> str:
    """Lambdas all have one name. This tells them apart, wherever their lines have moved."""
    inner = [code_digest(each) if isinstance(each, CodeType) else each for each in code.co_consts]
    return f"{zlib.crc32(ascii((code.co_code, code.co_names, code.co_freevars, inner)).encode()):x}"


def require_separate(changed: Sequence[Any], args: Sequence[Any]) -> None:
    """The loops were analysed as if writing to one array never changed another."""
    if not changed:
        return
    arrays = []
    for arg in args:
        if isinstance(arg, np.ndarray):
            arrays.append(arg)
        elif type(arg) is list:
            arrays += _arrays_in(arg)
    # The usual case, and quick to see: each has memory of its own.
    are_apart = len({id(array) for array in arrays if array.flags.owndata}) == len(arrays)
    for array in changed:
        require(array.flags.writeable, "an array that the code changes is read-only")
        if are_apart:
            continue
        sharing = sum(
            other is array or np.may_share_memory(array, other, _OVERLAP_STEPS) for other in arrays
        )
        require(sharing == 1, "an array that the code changes shares memory with another")


def _arrays_in(value: Any, depth: int = _DEEPEST_ITEM) -> Iterator[Any]:
    if isinstance(value, np.ndarray):
        yield value
    elif depth and not isinstance(value, (int, float, str, np.generic)):
        members = (
            value if isinstance(value, (list, tuple, dict)) else getattr(value, "__dict__", ())
        )
        for member in members.values() if isinstance(members, dict) else members:
            yield from _arrays_in(member, depth - 1)


def raise_fault(code: Any) -> None:
    if code:
        raise Fallback(_FAULTS[min(int(code), 4)])


class _FaultOnHost:
    def __setitem__(self, index: int, code: int) -> None:
        raise_fault(code)


HOST_FAULT = _FaultOnHost()


def require_elements(xp: Any, *arrays: Any, finite: bool) -> None:
    """For a function of CuPy's that goes wrong on an empty array, or on one that is not finite."""
    for array in (array for array in arrays if isinstance(array, xp.ndarray)):
        require(array.size > 0, "a library is given an empty array")
        require(not finite or xp.isfinite(array).all(), "a library is given NaN or infinity")


def library_result(xp: Any, result: Any, *expected: tuple[str, int]) -> Any:
    """What a library returned, in the dtypes and ranks that the kernels were made for."""
    if xp is np and not expected[1:] and is_array(result, *expected[0]) and result.ndim:
        return np.ascontiguousarray(result)  # the usual case, in brief
    parts = []
    returned = result if isinstance(result, tuple | list) else [result]
    for part, (dtype, ndim) in zip(returned, expected, strict=True):
        array = xp.asarray(part) if ndim or isinstance(part, xp.ndarray) else np.asarray(part)
        same_type = array.dtype == dtype or (
            xp is not np and array.dtype.kind == np.dtype(dtype).kind
        )
        require(same_type and array.ndim == ndim, "a library call returned another type")
        parts.append(
            xp.ascontiguousarray(array, dtype) if ndim else np.dtype(dtype).type(array.item())
        )
    return parts if expected[1:] else parts[0]
