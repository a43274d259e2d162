"""What Python's lists do, for those that are held by handle. See `ports.front.pool`.

`shorten` and `drop_first` are the two methods that the compiler adds to them.
"""

from typing import Any


def extend(items: Any, more: Any) -> None:
    for item in list(more):
        items.append(item)


def insert(items: Any, place: int, item: Any) -> None:
    place = max(place + len(items), 0) if place < 0 else place
    items.append(item)
    for at in range(len(items) - 1, place, -1):
        items[at], items[at - 1] = items[at - 1], items[at]


def pop(items: Any, place: int = -1) -> Any:
    item = items[place]
    if place == 0:
        items.drop_first()
    else:
        if place != -1:
            for at in range(place if place > 0 else place + len(items), len(items) - 1):
                items[at] = items[at + 1]
        items.shorten(len(items) - 1)
    return item


def popleft(items: Any) -> Any:
    return pop(items, 0)


def appendleft(items: Any, item: Any) -> None:
    insert(items, 0, item)


def remove(items: Any, sought: Any) -> None:
    at = 0
    while at < len(items) and not items[at] == sought:  # noqa: SIM201
        at += 1
    pop(items, at)


def clear(items: Any) -> None:
    items.shorten(0)


def replace_part(items: Any, start: Any, stop: Any, values: Any) -> None:
    """`items[start:stop] = values`."""
    new, first = list(values), _bound(start, 0, len(items))
    last = max(first, _bound(stop, len(items), len(items)))
    if len(new) == last - first:
        for at in range(len(new)):
            items[first + at] = new[at]
    else:
        rest = items[last:]
        items.shorten(first)
        for item in new:
            items.append(item)
        for item in rest:
            items.append(item)


def _bound(given: Any, otherwise: int, length: int) -> int:
    if given is None:
        return otherwise
    return max(int(given) + length, 0) if given < 0 else min(int(given), length)


def repeated(items: Any, times: int) -> list[Any]:
    return [items[at % len(items)] for at in range(len(items) * max(times, 0))]


def are_equal(one: Any, two: Any) -> bool:
    same = len(one) == len(two)
    if same:
        for at in range(len(one)):
            if not one[at] == two[at]:  # noqa: SIM201
                assert one[at] == one[at]  # lists take a NaN to equal itself
                same = False
                break
    return same


_METHODS = (extend, insert, pop, popleft, appendleft, remove, clear)
METHODS = {method.__name__: method for method in _METHODS}
