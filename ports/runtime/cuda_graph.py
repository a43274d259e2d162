"""Repeat a step of CuPy code as a CUDA graph, which takes Python out from between its launches."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import cupy as cp

Values = dict[str, Any]

TURNS_IN_GRAPH = 2  # so that two arrays which take turns are back in their places
FEWEST_REPLAYS = 8  # recording a graph takes about as long as running it this often in Python


def repeat_as_graph(
    step: Callable[..., Any], turns: range, carried: Sequence[str], /, **values: Any
) -> tuple[Any, ...]:
    """`step(**values)` for every turn. It returns the next turn's values of the `carried` names.

    The first turns compile its kernels, and the last make the arrays that the caller is left with.
    """

    def after(count: int, values: Values) -> Values:
        for _ in range(count):
            values = values | dict(zip(carried, step(**values), strict=True))
        return values

    replays, left = len(turns) // TURNS_IN_GRAPH - 2, len(turns)
    if replays >= FEWEST_REPLAYS:
        before, values = values, after(TURNS_IN_GRAPH, values)
        left -= TURNS_IN_GRAPH
        if _replay(functools.partial(after, TURNS_IN_GRAPH), replays, before, values):
            left -= TURNS_IN_GRAPH * replays
    values = after(left, values)
    return tuple(values[name] for name in carried)


def _replay(
    advance: Callable[[Values], Values], count: int, before: Values, values: Values
) -> bool:
    """False, with nothing run, if the turns cannot be a graph."""
    rebound = [name for name in values if values[name] is not before[name]]
    if not all(_owns_its_memory(name, values, before) for name in rebound):
        return False
    # The graph keeps writing to its temporaries, so nothing else may be given their memory.
    pool, stream = cp.cuda.MemoryPool(), cp.cuda.Stream(non_blocking=True)
    cp.cuda.get_current_stream().synchronize()
    with stream, cp.cuda.using_allocator(pool.malloc):
        stream.begin_capture()
        try:
            try:
                _carry_over(advance(values), values, rebound)
            finally:
                graph = stream.end_capture()
        except (RuntimeError, TypeError, ValueError):  # it reads a value, or calls cuBLAS
            return False
        for _ in range(count):
            graph.launch()
        stream.synchronize()
    return True


def _owns_its_memory(name: str, values: Values, before: Values) -> bool:
    """Whether this is a new array, which the graph may overwrite with its next value."""
    array = values[name]
    others = [*before.values(), *(value for other, value in values.items() if other != name)]
    return isinstance(array, cp.ndarray) and not any(
        isinstance(other, cp.ndarray) and other.data.mem is array.data.mem for other in others
    )


def _carry_over(later: Values, values: Values, rebound: list[str]) -> None:
    for name, old in values.items():
        new = later[name]
        if name in rebound and (new.shape, new.dtype) == (old.shape, old.dtype):
            cp.copyto(old, new)
        elif new is not old:
            raise ValueError(f"{name} changes its kind from turn to turn")
