"""What Python's dicts do, for those that are held by handle. See `ports.front.pool_dicts`.

Entries lie in the order of their insertion, and are chained by their keys' codes. The chains have
as many heads as there is room for entries. A link is an entry's place plus 1, or 0 at the end.
"""

from typing import TYPE_CHECKING, Any

from ports.runtime.list_pool import HASH_SPREAD

if TYPE_CHECKING:
    import numpy as np


def code_of(numbers: Any) -> Any:
    code = np.int64(numbers[0])
    for number in numbers[1:]:
        code = code * np.int64(HASH_SPREAD) + number
    return code


def chain_of(code: Any, room: int) -> Any:
    return (code * np.int64(HASH_SPREAD) >> 32) & (room - 1)


def find(codes: Any, heads: Any, links: Any, code: Any) -> Any:
    """The entry's place, or -1."""
    place = heads[chain_of(code, len(heads))] - 1
    while place >= 0 and codes[place] != code:
        place = min(links[place], place) - 1  # which ends even after a failed check
    return place


def link(codes: Any, heads: Any, links: Any, first: int, count: int) -> None:
    for chain in range(len(heads) * (first == 0)):
        heads[chain] = 0
    for place in range(first, count):
        chain = chain_of(codes[place], len(heads))
        links[place], heads[chain] = heads[chain], place + 1


def get(entries: Any, key: Any, default: Any = None) -> Any:
    return entries[key] if key in entries else default  # noqa: SIM401


def setdefault(entries: Any, key: Any, default: Any = None) -> Any:
    if key not in entries:
        entries[key] = default
    return entries[key]


def update(entries: Any, other: Any) -> None:
    for key, value in other.items():
        entries[key] = value


def are_equal(one: Any, two: Any) -> bool:
    same = len(one) == len(two)
    for key, value in one.items():
        assert value == value  # dicts take a NaN to equal itself
        same = same and key in two and bool(value == two[key])
    return same


METHODS = {method.__name__: method for method in (get, setdefault, update)}
