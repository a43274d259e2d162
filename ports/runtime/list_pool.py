"""Room for the lists that kernels make, grow and share, and the collection of those they drop.

A list is a number, its *handle*. The array `pool` has a header for each, which says where its items
are in the *columns*, of which there is one for each number in an item. Handles within lists have
their column in `pool` too, so that it alone says which lists can still be reached.
"""

import functools
from typing import Any

import numpy as np

from ports.runtime.kernel_guards import require
from ports.runtime.kernel_lists import reserve

MOST_ITEMS, MOST_LISTS, MOST_ROOTS = 2**28, 2**23, 2**24
# At the start of `pool`. `AT_FREE` has the first unused list of each size.
AT_LISTS, AT_ITEMS, AT_GIVEN, AT_CREDIT, AT_SWEEPS, AT_ROOTS_END, AT_STAMP, AT_FREE = range(1, 9)
POOL_ROOTS = 64  # the handles that variables and objects hold
POOL_HEADERS = MOST_ROOTS
# In a header. A list owns a block of 2**size places, and its room is what is left from its start.
HEADER_LENGTH = 8
LIST_START, LIST_LENGTH, LIST_ROOM, LIST_BLOCK = range(4)
LIST_SIZE, LIST_LINKED, LIST_NEXT, LIST_SWEPT = range(4, HEADER_LENGTH)
POOL_LINKS = POOL_HEADERS + HEADER_LENGTH * MOST_LISTS
POOL_LENGTH = POOL_LINKS + MOST_ITEMS
HASH_SPREAD = -0x61C8864680B583EB  # 2**64 over the golden ratio
_SMALLEST_LIST = 2
_LEAST_CREDIT = 2**15  # places between collections, few enough to stay in a core's cache


def new_list(pool: Any, length: int, has_links: int) -> int:
    size = _SMALLEST_LIST
    while 1 << size < length:
        size += 1
    if pool[AT_CREDIT] < 0:
        collect_lists(pool)
    pool[AT_CREDIT] -= (1 << size) + HEADER_LENGTH
    handle = pool[AT_FREE + size] or pool[AT_LISTS]
    at = POOL_HEADERS + HEADER_LENGTH * handle
    if handle == pool[AT_LISTS]:
        if handle == MOST_LISTS or pool[AT_ITEMS] + (1 << size) > MOST_ITEMS:
            raise MemoryError("the lists need more room than was set aside")
        pool[at + LIST_BLOCK], pool[at + LIST_SIZE] = pool[AT_ITEMS], size
        pool[AT_LISTS] += 1
        pool[AT_ITEMS] += 1 << size
    else:
        pool[AT_FREE + size] = pool[at + LIST_NEXT]
    pool[at + LIST_START], pool[at + LIST_ROOM] = pool[at + LIST_BLOCK], 1 << size
    pool[at + LIST_LENGTH], pool[at + LIST_LINKED] = length, has_links
    return handle


def more_room(pool: Any, handle: int) -> int:
    """The list's new start. Its items stay where they were until the next list is made."""
    at = POOL_HEADERS + HEADER_LENGTH * handle
    spare = POOL_HEADERS + HEADER_LENGTH * new_list(pool, pool[at + LIST_LENGTH] * 3 // 2 + 1, 0)
    for field in (LIST_BLOCK, LIST_SIZE, LIST_ROOM):
        pool[at + field], pool[spare + field] = pool[spare + field], pool[at + field]
    pool[spare + LIST_START], pool[spare + LIST_LENGTH] = pool[spare + LIST_BLOCK], 0
    return pool[at + LIST_BLOCK]


def mark_list(pool: Any, handle: int, waiting: int) -> int:
    at = POOL_HEADERS + HEADER_LENGTH * handle
    if not 0 < handle < pool[AT_LISTS] or pool[at + LIST_SWEPT] == pool[AT_SWEEPS]:
        return waiting
    pool[at + LIST_SWEPT], pool[at + LIST_NEXT] = pool[AT_SWEEPS], waiting
    return handle


def collect_lists(pool: Any) -> None:
    """Mark and sweep. The caller's lists are never dropped."""
    pool[AT_SWEEPS] += 1
    waiting, work = 0, pool[AT_ROOTS_END] + pool[AT_LISTS]
    for handle in range(pool[AT_GIVEN]):
        waiting = mark_list(pool, handle, waiting)
    for root in range(POOL_ROOTS, pool[AT_ROOTS_END]):
        waiting = mark_list(pool, pool[root], waiting)
    while waiting:
        at = POOL_HEADERS + HEADER_LENGTH * waiting
        waiting, first = pool[at + LIST_NEXT], POOL_LINKS + pool[at + LIST_START]
        work += pool[at + LIST_LENGTH] + HEADER_LENGTH
        for link in range(first, first + pool[at + LIST_LENGTH] * pool[at + LIST_LINKED]):
            waiting = mark_list(pool, pool[link], waiting)
    for size in range(AT_FREE, POOL_ROOTS):
        pool[size] = 0
    for handle in range(pool[AT_LISTS] - 1, 0, -1):
        at = POOL_HEADERS + HEADER_LENGTH * handle
        if pool[at + LIST_SWEPT] != pool[AT_SWEEPS]:
            pool[at + LIST_NEXT], pool[AT_FREE + pool[at + LIST_SIZE]] = (
                pool[AT_FREE + pool[at + LIST_SIZE]],
                handle,
            )
    pool[AT_CREDIT] = max(work, _LEAST_CREDIT)


class ListPool:
    """The host's side. A column's key is its dtype and its role, or None for that of handles."""

    def __init__(self, roots: int) -> None:
        self.pool = reserve(np.int64, POOL_LENGTH)
        self.pool[[AT_LISTS, AT_GIVEN, AT_CREDIT, AT_ROOTS_END]] = (
            1,
            1,
            _LEAST_CREDIT,
            POOL_ROOTS + roots,
        )
        self._headers = self.pool[POOL_HEADERS:POOL_LINKS].reshape(-1, HEADER_LENGTH)
        self._columns: dict[Any, Any] = {None: self.pool[POOL_LINKS:]}

    def column(self, key: Any) -> Any:
        if key not in self._columns:
            self._columns[key] = reserve(key[0], MOST_ITEMS)
        return self._columns[key]

    def add(self, lengths: list[int], keys: Any, columns: list[Any]) -> range:
        """The handles of the caller's lists, whose items are in `columns` one after another."""
        pool = self.pool
        handles = range(pool[AT_LISTS], pool[AT_LISTS] + len(lengths))
        sizes = np.frexp(np.maximum(lengths, 2**_SMALLEST_LIST) - 1)[1].astype(np.int64)
        ends = pool[AT_ITEMS] + np.cumsum(1 << sizes)
        require(handles.stop <= MOST_LISTS and ends[-1] <= MOST_ITEMS, "the lists are too long")
        starts = ends - (1 << sizes)
        own = self._headers[handles.start : handles.stop].T
        own[[LIST_START, LIST_LENGTH, LIST_ROOM, LIST_BLOCK, LIST_SIZE]] = (
            starts,
            lengths,
            1 << sizes,
            starts,
            sizes,
        )
        own[LIST_LINKED] = None in keys
        pool[[AT_LISTS, AT_GIVEN, AT_ITEMS]] = handles.stop, handles.stop, ends[-1]
        places = self._places(handles)[1]
        for key, values in zip(keys, columns, strict=False):
            self.column(key)[places] = values
        return handles

    def link(self, handles: Any, keys: Any, numbers: list[Any]) -> None:
        """Chains the entries of new dicts, as `ports.ops.pooled_dicts` does."""
        codes, heads, links = map(self.column, keys[:3])
        lengths, own = self._places(handles)[0], self._headers[handles]
        starts, rooms = (np.repeat(own[:, at], lengths) for at in (LIST_START, LIST_ROOM))
        places = np.arange(len(starts)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
        code = functools.reduce(lambda code, more: code * HASH_SPREAD + more, numbers)
        chains = starts + ((code * HASH_SPREAD >> 32) & (rooms - 1))
        order = np.argsort(chains, kind="stable")
        codes[starts + places], chains, places = code, chains[order], places[order]
        is_last = np.append(chains[1:] != chains[:-1], True)
        heads[chains[is_last]] = places[is_last] + 1
        links[(starts[order] + places)[1:]] = np.where(is_last, 0, places + 1)[:-1]

    def contents(self, handles: Any, keys: Any) -> tuple[list[int], list[Any]]:
        """The inverse of `add`."""
        lengths, places = self._places(handles)
        return lengths.tolist(), [self.column(key)[places] for key in keys]

    def _places(self, handles: Any) -> tuple[Any, Any]:
        own = self._headers[np.asarray(handles) % MOST_LISTS]
        starts, lengths = own[:, LIST_START], own[:, LIST_LENGTH]
        if len(lengths) == 1:
            return lengths, slice(starts[0], starts[0] + lengths[0])
        before = np.cumsum(lengths) - lengths
        return lengths, np.repeat(starts - before, lengths) + np.arange(lengths.sum())
