"""Learn the rank, kind and memory order of a NumPy result by trying the call on tiny arrays.

This takes the place of a table of NumPy's typing rules. Whatever is not known of the arguments is
tried several ways, and only what all the outcomes share is kept.
"""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from ports.analysis.arrays.values import (
    NUMBER_KINDS,
    Array,
    Container,
    Known,
    Library,
    Many,
    Nothing,
    Plain,
    Tuple,
    Unknown,
    Unsupported,
    join_all,
    parts,
)

SCALAR_TYPES: dict[str, type] = {"b": bool, "i": int, "f": float, "c": complex}
LARGEST_LITERAL = 8  # bigger ones are sizes, which would only cost memory
AXIS_KEYWORDS = ("axis", "axes", "axis1", "axis2")


@dataclass(frozen=True)
class _Guess:
    """One way to fill in what is not known."""

    kind: str
    ndim: int
    side: int = 3  # of every array
    integer: int = 3
    keeps_literals: bool = True


# The first of these for which the call works is used.
_SIZINGS = ((3, 3, True), (3, 1, True), (1, 1, False), (3, 0, True), (3, 1, False))


def try_call(
    function: Callable[..., Any], args: Sequence[Known], keywords: Mapping[str, Known]
) -> Known:
    """What `function` returns for such arguments. The result has no roots."""
    given = [part for value in (*args, *keywords.values()) for part in parts(value)]
    if any(isinstance(value, Nothing) for value in (*args, *keywords.values())):
        return Nothing()
    kinds = "fib" if any(map(_kind_is_open, given)) else "f"
    ranks = (0, 1, 2, 4) if any(map(_rank_is_open, given)) else (1,)
    outcome = join_all(
        result
        for kind, ndim in product(kinds, ranks)
        for result in _first_outcome(function, args, keywords, _Guess(kind, ndim))
    )
    return Unknown() if isinstance(outcome, Nothing) else outcome


def numpy_object(dotted: str) -> Any:
    """The object behind a name in NumPy, or None."""
    found: Any = np
    for name in dotted.split(".")[1:]:
        found = getattr(found, name, None)
    return found


def describe(value: Any) -> Known:
    """What is known of a real value that NumPy gave."""
    if isinstance(value, np.ndarray | np.generic) and not isinstance(value, str | bytes):
        if isinstance(value, np.ndarray) and type(value) is not np.ndarray:
            raise Unsupported(f"CuPy has nothing like NumPy's {type(value).__name__}")
        kind = dtype_kind(value.dtype)
        if kind is None:
            raise Unsupported(f"a GPU array cannot hold {value.dtype} values")
        if isinstance(value, np.generic):
            return Plain(kind)
        return Array(kind, value.ndim, bool(value.flags.fnc)) if value.ndim else Unknown()
    if isinstance(value, tuple):
        return Tuple(tuple(map(describe, value)))
    if isinstance(value, list):
        return Many(join_all(map(describe, value)))
    if isinstance(value, np.dtype):
        return Plain("dtype", SCALAR_TYPES.get(dtype_kind(value) or ""))
    if isinstance(value, slice):
        return Plain("slice")
    kinds = {python: kind for kind, python in SCALAR_TYPES.items()} | {type(None): "none"}
    return Plain(kinds.get(type(value)))


def dtype_kind(dtype: Any) -> str | None:
    """None for a dtype that a GPU cannot hold."""
    try:
        found = np.dtype(dtype)
    except (TypeError, ValueError):  # the text of a structured dtype
        return None
    kind = found.kind.replace("u", "i")
    return kind if kind in NUMBER_KINDS and found.char not in "gG" else None


def _kind_is_open(value: Known) -> bool:
    if isinstance(value, Plain) and value.kind == "dtype":
        return value.constant is None
    return isinstance(value, Unknown) or (isinstance(value, Plain | Array) and not value.kind)


def _rank_is_open(value: Known) -> bool:
    match value:
        case Array(_, None) | Many(_, None) | Unknown() | Plain("b" | None, None):
            return True
    return isinstance(value, Container) and value.slots.length is None


def _first_outcome(
    function: Callable[..., Any],
    args: Sequence[Known],
    keywords: Mapping[str, Known],
    guess: _Guess,
) -> Iterator[Known]:
    for side, integer, keeps_literals in _SIZINGS:
        sized = replace(guess, side=side, integer=integer, keeps_literals=keeps_literals)
        for_axes = replace(sized, integer=0, keeps_literals=True)
        try:
            with warnings.catch_warnings(action="ignore"):
                result = function(
                    *(_example(value, sized) for value in args),
                    **{
                        name: _example(value, for_axes if name in AXIS_KEYWORDS else sized)
                        for name, value in keywords.items()
                    },
                )
        except Exception:  # these examples do not fit each other; the next may
            continue
        yield describe(result)
        return


def _example(value: Known, guess: _Guess) -> Any:
    match value:
        case Array(kind, ndim, fortran):
            array = _example_array(kind or guess.kind, ndim or max(guess.ndim, 1), guess.side)
            return np.asfortranarray(array) if fortran else array
        case Unknown() if guess.ndim:
            return _example_array(guess.kind, guess.ndim, guess.side)
        case Unknown() | Nothing():
            return _example_plain(Plain(), guess)
        case Plain():
            return _example_plain(value, guess)
        case Tuple(items):
            return tuple(_example(item, guess) for item in items)
        case Many(item, length):
            return (_example(item, guess),) * (length or guess.ndim + 1)
        case Container(False, slots):
            return [_example(slots.any_item, guess)] * (slots.length or guess.ndim + 1)
        case Library(name) if name.startswith("numpy."):
            return numpy_object(name)
        case Library(name):
            return {
                f"builtins.{cls.__name__}": cls for cls in (*SCALAR_TYPES.values(), object, str)
            }[name]
    raise TypeError("there is no example of this value")


def _example_plain(value: Plain, guess: _Guess) -> Any:
    constant = value.constant
    match value.kind or guess.kind:
        case "i" if isinstance(constant, int) and guess.keeps_literals:
            return constant if abs(constant) <= LARGEST_LITERAL else guess.integer
        case "i":
            return guess.integer
        case "b":
            return guess.ndim % 2 == 1 if constant is None else constant
        case "f" | "c" as kind:
            return SCALAR_TYPES[kind](1)
        case "dtype":
            return SCALAR_TYPES[guess.kind] if constant is None else constant
        case "slice":
            return constant or slice(None)
        case "none":
            return None
    if constant is None:
        raise TypeError("there is no example of this value")
    return constant


def _example_array(kind: str, ndim: int, side: int) -> Any:
    """Valid indices if they are integers; a positive definite matrix if they are not."""
    array: Any = np.full((side,) * ndim, kind != "i", SCALAR_TYPES[kind])
    return array + np.eye(side) if ndim > 1 and kind in "fc" else array
