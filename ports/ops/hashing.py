"""A hash table over arrays, for the dicts and sets that gain keys. `front.hashing` makes one.

Entries lie in the order of their insertion. A slot counts only if it names an entry in use whose
home it is, so emptying a table takes no time, however large it has grown.
"""

from typing import TYPE_CHECKING, Any

from ports.ops.pooled_dicts import chain_of, code_of

if TYPE_CHECKING:
    import numpy as np

USED, MASK, REMOVED = 0, 1, 2  # the places in a table's `state`
FIRST_MASK = 63


def clear(table: Any) -> None:
    table.state[USED], table.state[MASK], table.state[REMOVED] = 0, FIRST_MASK, 0


def probe(table: Any, codes: Any) -> tuple[Any, Any]:
    """The slot for a key's numbers, and its entry or -1."""
    slot, found = chain_of(code_of(codes), table.state[MASK] + 1), np.int64(-1)
    while True:
        entry = table.slots[slot]
        if not (0 <= entry < table.state[USED] and table.homes[entry] == slot):
            break
        is_same = True
        for part, code in enumerate(codes):
            is_same &= bool(table.codes[entry, part] == code)
        if is_same:
            found = entry
            break
        slot = (slot + 1) & table.state[MASK]
    return slot, found


def find(table: Any, codes: Any) -> Any:
    entry = probe(table, codes)[1]
    return entry if entry >= 0 and table.is_present[entry] else np.int64(-1)


def claim(table: Any, codes: Any, key: Any, first: Any) -> Any:
    """The key's entry. If that is new, it gets the value `first`, unless that is None."""
    slot, entry = probe(table, codes)
    if entry < 0:
        entry = table.state[USED]
        assert entry < len(table.homes)
        table.state[USED] = min(entry + 1, np.int64(len(table.homes)))
        table.slots[slot], table.homes[entry], table.keys[entry] = entry, slot, key
        table.hashes[entry] = code_of(codes)
        for part, code in enumerate(codes):
            table.codes[entry, part] = code
        if first is not None:
            table.values[entry] = first
        if 2 * entry > table.state[MASK] and table.state[MASK] + 1 < len(table.slots):
            grow(table)
    elif not table.is_present[entry]:
        table.state[REMOVED] -= 1
    table.is_present[entry] = True
    return entry


def grow(table: Any) -> None:
    mask = table.state[MASK] = 2 * table.state[MASK] + 1
    for entry in range(table.state[USED]):
        slot = chain_of(table.hashes[entry], mask + 1)
        while 0 <= table.slots[slot] < entry and table.homes[table.slots[slot]] == slot:
            slot = (slot + 1) & mask
        table.slots[slot], table.homes[entry] = entry, slot


def take_out(table: Any, codes: Any, must_be_there: bool) -> None:
    """For a set, where it does not matter that the key would come back to the same entry."""
    entry = find(table, codes)
    assert entry >= 0 or not must_be_there
    if entry >= 0:
        table.is_present[entry] = False
        table.state[REMOVED] += 1


def in_pythons_order(table: Any) -> list[Any]:
    """A set of integers as CPython lists it, if none was added after one was removed.

    That is the order of its own table, so the additions and its growth are acted out again.
    """
    count, size, filled = int(table.state[USED]), 8, 0
    assert count <= 50_000  # from where it grows otherwise
    places, waiting = np.full(8 * count + 8, -1), np.arange(count)
    added, left = 0, 0  # of the entries, and of those that wait to go into a larger table
    while added < count or filled < left:
        entry = waiting[filled] if filled < left else np.int64(added)
        added += filled >= left
        assert 0 <= table.codes[entry, 0] < 2**60  # so that it is its own hash
        places[free_place(places, size - 1, int(table.codes[entry, 0]))] = entry
        filled += 1
        if filled >= left and filled * 5 >= (size - 1) * 3:
            left = 0
            for at in range(size):
                if places[at] >= 0:
                    waiting[left], places[at], left = places[at], -1, left + 1
            while size <= 4 * filled:
                size *= 2
            filled = 0
    found = []
    for at in range(size):
        if places[at] >= 0 and table.is_present[places[at]]:
            found.append(table.keys[places[at]])
    return found


def free_place(places: Any, mask: int, rest: int) -> int:
    """Nine neighbours are tried where there are as many, before the hash's higher bits are."""
    first, step = rest & mask, 0
    while places[first + step] >= 0:
        if step < 9 and first + 9 <= mask:
            step += 1
        else:
            rest >>= 5
            first, step = (first * 5 + 1 + rest) & mask, 0
    return first + step


def value_or(table: Any, codes: Any, default: Any) -> Any:
    entry = find(table, codes)
    return table.values[entry] if entry >= 0 else default


def add_all(keyed: Any, keys: Any) -> None:
    for key in keys:
        keyed.add(key)


def store_all(keyed: Any, pairs: Any) -> None:
    for key, value in pairs:
        keyed[key] = value


def with_default(keyed: Any, key: Any, factory: Any) -> None:
    if key not in keyed:
        keyed[key] = factory()


def count_all(keyed: Any, keys: Any) -> None:
    for key in keys:
        keyed[key] += 1


def most_common(counter: Any, count: Any = None) -> Any:
    ranked = sorted(counter.items(), key=lambda pair: pair[1], reverse=True)
    return ranked if count is None else ranked[: max(count, 0)]
