"""Python's lists in order: sorting by a key, the first by a key, and heaps."""

import math
from typing import TYPE_CHECKING, Any

from ports.ops.row import Access, Inline, Kind, Primitive, Row, When

if TYPE_CHECKING:
    import numpy as np


def rank_of(item: Any, key: Any) -> Any:
    rank = item if key is None else key(item)
    assert rank == rank  # where a NaN ends up depends on the algorithm
    return rank


def float_rank(item: Any, key: Any) -> float:
    """With this, the search is a reduction that threads can share."""
    rank = rank_of(item, key)
    assert not isinstance(rank, (tuple, list))
    assert isinstance(rank, (float, np.floating)) or abs(rank) < 2**53  # exact as a float
    return float(rank)


def smallest(items: Any, *, key: Any = None) -> Any:
    found, lowest = None, math.inf
    for item in items:
        rank = float_rank(item, key)
        if rank < lowest:
            found, lowest = item, rank
    if found is None:  # all are infinite
        found = items[0]
    assert found is not None
    return found


def greatest(items: Any, *, key: Any = None) -> Any:
    found, highest = None, -math.inf
    for item in items:
        rank = float_rank(item, key)
        if rank > highest:
            found, highest = item, rank
    if found is None:  # all are infinite
        found = items[0]
    assert found is not None
    return found


def extreme(is_max: bool, first: Any, *others: Any, key: Any = None, default: Any = None) -> Any:
    """For any ranks that `<` compares, such as tuples."""
    assert default is None or not others
    if others:
        return winner(is_max, (first, *others), key)
    found = best = None
    for item in first:
        rank = rank_of(item, key)
        if best is None or (best < rank if is_max else rank < best):
            found, best = item, rank
    if default is not None and found is None:
        return default
    assert found is not None
    return found


def ranks_of(items: Any, key: Any) -> tuple[Any, ...]:
    return (rank_of(items[0], key), *ranks_of(items[1:], key)) if items else ()


def winner(is_max: bool, items: Any, key: Any) -> Any:
    """Each meets the others as they are written, so strings in the code can settle a tie."""
    found, ranks = items[0], ranks_of(items, key)
    for at, rank in enumerate(ranks):
        if all(earlier < rank if is_max else rank < earlier for earlier in ranks[:at]):
            found = items[at]
    return found


def sort_in_place(values: Any) -> None:
    """Shell's sort, which needs no stack. Equal numbers can only differ in the sign of a zero."""
    for value in values:
        assert not isinstance(value, (tuple, list)) and not math.isnan(value)
    shell_sort(values, lambda one, two: one < two)


def shell_sort(values: Any, comes_before: Any) -> None:
    gap = 1
    while gap < len(values) // 3:
        gap = 3 * gap + 1
    while gap > 0:
        for last in range(gap, len(values)):
            moving = values[last]
            place = last
            while place >= gap and comes_before(moving, values[place - gap]):
                values[place] = values[place - gap]
                place -= gap
            values[place] = moving
        gap //= 3


def sorted_numbers(items: Any) -> list[Any]:
    values = list(items)
    sort_in_place(values)
    return values


def sorted_by(items: Any, *, key: Any = None, reverse: bool = False) -> list[Any]:
    """Items of equal rank keep their order, in reverse too."""
    values = list(items)
    ranks = [rank_of(item, key) for item in values]

    def beats(one: int, two: int) -> bool:
        return bool(ranks[two] < ranks[one] if reverse else ranks[one] < ranks[two])

    order = np.array(np.arange(len(values)))
    shell_sort(order, lambda one, two: not beats(two, one) if one < two else beats(one, two))
    return [values[at] for at in order]


def sort_by(items: Any, *, key: Any = None, reverse: bool = False) -> None:
    items[:] = sorted_by(items, key=key, reverse=reverse)


def reverse(items: Any) -> None:
    for at in range(len(items) // 2):
        items[at], items[-1 - at] = items[-1 - at], items[at]


def replace_part(items: Any, part: slice, values: Any) -> None:
    """`items[part] = values`, where that keeps the list's length."""
    new, places = list(values), np.arange(len(items))[part]
    assert len(places) == len(new)
    for at in range(len(new)):
        items[places[at]] = new[at]


def rise(heap: Any, place: int) -> None:
    """Moves an item towards the top of a heap, for as long as it is the smaller."""
    moving = heap[place]
    while place > 0 and moving < heap[(place - 1) // 2]:
        heap[place] = heap[(place - 1) // 2]
        place = (place - 1) // 2
    heap[place] = moving


def exchange_top(heap: Any, last: Any) -> Any:
    """As in `heapq`, the gap sinks all the way, and `last` rises from there."""
    top = last
    if len(heap) > 0:
        top, place, child = heap[0], 0, 1
        while child < len(heap):
            if child + 1 < len(heap) and not heap[child] < heap[child + 1]:
                child += 1
            heap[place] = heap[child]
            place, child = child, 2 * child + 1
        heap[place] = last
        rise(heap, place)
    return top


_EXTREMES = """number, number | vector | items | items, key=abs | (number, 1), (number, 2)
    | number, number, key=abs | items, default=0"""
_SORTS = "items | items, key=abs, reverse=True | items, key=lambda x: (x > 2, -x)"

ROWS = (
    Row("builtins.min", Kind.PYTHON, _EXTREMES,
        (Inline(smallest, When.ITEMS), Primitive("extreme", ("min",)),
         Inline(extreme, given=(False,))), access=Access.CALLS_BACK),
    Row("builtins.max", Kind.PYTHON, _EXTREMES,
        (Inline(greatest, When.ITEMS), Primitive("extreme", ("max",)),
         Inline(extreme, given=(True,))), access=Access.CALLS_BACK),
    Row("builtins.sorted", Kind.PYTHON, f"{_SORTS} | vector",
        (Inline(sorted_numbers), Inline(sorted_by)), access=Access.CALLS_BACK),
    Row("builtins.list.sort", Kind.PYTHON, _SORTS, (Inline(sort_in_place), Inline(sort_by)),
        access=Access.WRITES),
    Row("builtins.list.reverse", Kind.PYTHON, "items", (Inline(reverse),), access=Access.WRITES),
)  # fmt: skip
