"""Python's iterators, as generators. The combinatorial ones go over the places of their items."""

from typing import TYPE_CHECKING, Any

from ports.ops.python import as_list
from ports.ops.row import Inline, Kind, Row

if TYPE_CHECKING:
    import numpy as np

    from ports.ops.intrinsics import picked


def combinations(may_repeat: int, iterable: Any, r: int) -> Any:
    items = as_list(iterable)
    assert r >= 0
    step, count = 1 - may_repeat, len(items)
    places = np.arange(r + 1) * step  # never empty
    goes_on = r == 0 or (r - 1) * step < count
    while goes_on:
        yield picked(items, places, r)
        last = r - 1
        while last >= 0 and places[last] == count - 1 - (r - 1 - last) * step:
            last -= 1
        goes_on = last >= 0
        if goes_on:
            places[last] += 1
            for later in range(last + 1, r):
                places[later] = places[later - 1] + step


def permutations(iterable: Any, r: Any = None) -> Any:
    """With the places that are left out falling, the next in order of all of them is wanted."""
    items = as_list(iterable)
    count = len(items)
    taken = len(iterable) if r is None else r
    assert taken >= 0
    places, goes_on = np.arange(count), taken <= count
    while goes_on:
        yield picked(items, places, taken)
        turn_round(places, taken)
        last = count - 2
        while last >= 0 and places[last] > places[last + 1]:
            last -= 1
        goes_on = last >= 0
        if goes_on:
            other = count - 1
            while places[other] < places[last]:
                other -= 1
            places[last], places[other] = places[other], places[last]
            turn_round(places, last + 1)


def turn_round(places: Any, first: int) -> None:
    last = len(places) - 1
    while first < last:
        places[first], places[last] = places[last], places[first]
        first, last = first + 1, last - 1


def power(iterable: Any, /, *, repeat: int = 1) -> Any:
    items = as_list(iterable)
    assert repeat >= 0
    places, goes_on = np.zeros(repeat + 1, np.int64), repeat == 0 or len(items) > 0
    while goes_on:
        yield picked(items, places, repeat)
        last = repeat - 1
        while last >= 0 and places[last] == len(items) - 1:
            places[last] = 0
            last -= 1
        goes_on = last >= 0
        if goes_on:
            places[last] += 1


def pairs(first: Any, second: Any, /) -> Any:
    outer, inner = as_list(first), as_list(second)
    for one in outer:
        for two in inner:
            yield one, two


def triples(first: Any, second: Any, third: Any, /) -> Any:
    last = as_list(third)
    for one, two in pairs(first, second):
        for three in last:
            yield one, two, three


def mapping(function: Any, first: Any, *others: Any) -> Any:
    if others:
        for items in zip(first, *others):  # noqa: B905
            yield function(*items)
    else:
        for item in first:
            yield function(item)


def filtering(function: Any, items: Any) -> Any:
    for item in items:
        if item if function is None else function(item):
            yield item


def accumulating(items: Any, func: Any = None) -> Any:
    total = items[0]
    for at, item in enumerate(items):
        if at:
            total = total + item if func is None else func(total, item)
        yield total


def pairing(items: Any) -> Any:
    before = items[0]
    for at, item in enumerate(items):
        if at:
            yield before, item
        before = item


# For a `for`, whose body may change what the next item is made from.
IN_TURN: dict[str, Any] = {
    "builtins.map": mapping,
    "builtins.filter": filtering,
    "itertools.accumulate": accumulating,
    "itertools.pairwise": pairing,
}
ROWS = (
    *(Row(f"itertools.{name}", Kind.PYTHON, "items, 2 | vector, 0 + 3",
        (Inline(combinations, given=(may_repeat,)),))
        for may_repeat, name in enumerate(("combinations", "combinations_with_replacement"))),
    Row("itertools.permutations", Kind.PYTHON, "items | vector, 2", (Inline(permutations),)),
    Row("itertools.product", Kind.PYTHON,
        "items, repeat=2 | items, vector | items, range(count), items",
        (Inline(power), Inline(pairs), Inline(triples))),
)  # fmt: skip
