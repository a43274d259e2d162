"""Dicts, sets, queues, heaps and lists of arrays that change, each beside the original."""

import collections
import textwrap
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ports.port import Declined
from tests.support.kernel_ports import Compiled
from tests.support.porting import load_module
from workbench.guest.compare.poison import poisoned_host_memory

PROGRAM = """\
import heapq
from collections import Counter, defaultdict, deque

import numpy as np

def note(seen, key):
    seen.add(key)

def work(keys, x, counts, sums, visited, layers, named, depth):
    total = 0.0
    for i in range(len(x)):
        total += x[i]
{}
"""
COMPILED = {
    "a set for each round": """
        for n in range(len(keys)):
            seen = {keys[n]}
            for key in keys[:n]:
                note(seen, key)
            seen.discard(3)
            total += len(seen) + (2 in seen) + (1 if seen else 0)
        return total""",
    "a table in a dict": """
        best = {}
        for n, key in enumerate(keys):
            best[n, key] = best.get((n - 1, key), 0) + x[n]
        return best""",
    "a dict that starts with words": """
        moves = {"up": 0}
        for key in keys:
            word = "up" if key > 2 else "down"
            moves[word] = moves.get(word, 0) + 1
        return moves, max(moves, key=moves.get)""",
    "counters": """
        own, tally = defaultdict(float), Counter(keys)
        for key in keys:
            own[(key, 1), 2] += tally[key] + tally[key + 1]
        return own, tally, [k + n for k, n in tally.items()], {k: k - 1 for k in keys}""",
    "a vote": "return Counter(keys).most_common(2), np.bincount(keys).argmax()",
    "moves by their number": """
        moves = {0: (0, 1), 1: (1, 0.5), 2: (-1, 0)}
        for n, key in enumerate(keys):
            across, down = moves[key % 3]
            near = [k for k in keys if k > key + 4]
            total += across * down + (near == []) + sum(x[:n]) + ([1, 2] * 2)[n % 4]
        return total""",
    "a few elements, picked in a loop": """
        for level in x:
            low, high = x[x < level], x[x >= level]
            x[:] = np.concatenate((high, low))
            total += len(low) + high[-1]
        return total""",
    "an array from a list is a copy": """
        rows = np.reshape(keys, (2, -1))
        rows[0, 0] = 99
        return rows""",
    "the caller's dicts gain keys": """
        for n, key in enumerate(keys):
            counts[key] = counts.setdefault(key, 5) + 1
            sums[key, n % 2] += x[n]
            if key not in visited:
                visited.add(key)
        return len(counts), sum(counts.values())""",
    "the caller's are read": """
        for key, count in counts.items():
            total += key * count + (key in visited) + (key in {1, 9}) + (key in range(3))
        for name, weights in named.items():
            total += weights.sum() * (name == "W1")
        return total, len(counts)""",
    "a queue": """
        waiting = deque([0])
        order = []
        while waiting:
            at = waiting.popleft()
            order += [at]
            if at < len(keys):
                waiting.extend([2 * at + 1, 2 * at + 2])
        return order""",
    "a heap": """
        heap, order = [], []
        for n, key in enumerate(keys):
            heapq.heappush(heap, (key, x[n]))
            if n % 3 == 2:
                order.append(heapq.heappop(heap))
        return heap, order""",
    "insertions": """
        line = [0, 1]
        for key in keys:
            line.insert(key - 4, key)
            if key == 2:
                del line[1]
        line[1:3] = reversed(line[1:3])
        return line""",
    "orders": """
        pairs = [(key, -n) for n, key in enumerate(keys)]
        by_key = sorted(pairs, key=lambda pair: pair[0], reverse=True)
        pairs.sort()
        return by_key, pairs, min(pairs), max((keys[0], "up"), (keys[0], "left"))[1] == "up" """,
    "layers": """
        for _ in range(3):
            seen = [x[:2]]
            for at in range(len(layers)):
                seen.append(np.tanh(seen[-1] @ layers[at]))
            for at in reversed(range(len(layers))):
                layers[at] = layers[at] - np.outer(seen[at], seen[at + 1])""",
    "layers by their names": """
        for _ in range(3):
            signal, slopes = x[:2], {}
            for at in range(1, depth + 1):
                signal = signal @ named["W" + str(at)]
                slopes[f"W{at}"] = signal * 0.1
            for name in named:
                named[name] = named[name] - slopes[name]""",
    "a second name sees the change": """
        parts = [x * 2, x[:2] * 3]
        other = parts
        parts[0] = x[:3] + 1
        return other[0], len(other)""",
    "a choice after a known truth": "return total, False or (total < 0 if depth else total > 0)",
}  # fmt: skip
DECLINED = {
    "for key in {1, keys[0]}: total = total * 2 + key\nreturn total": "order depends",
    "return set(keys)": "handed back",
    "seen = set()\nfor key in keys: seen = {key, len(seen)}": "on some paths",
    "listed = counts.keys()\ncounts[keys[0]] = 1\nreturn len(listed)": "view of a dict",
    "waiting = deque([1], 3)\nreturn waiting": "a deque",
    "for w in layers: layers[1] = w * 2": "in a loop over it",
    "for name in named: total += 1\nnamed['new'] = x * 2": "gains a key",
}


def arguments(keys=(3, 1, 4, 1, 5, 9, 2, 6, 5, 3), depth=2):
    rng = np.random.default_rng(0)
    layers = [rng.random((2, 3)), rng.random((3, 1))]
    named = {"W1": rng.random((2, 3)), "W2": rng.random((3, 1))}
    sums = collections.defaultdict(float)
    return list(keys), rng.random(len(keys) + 2), {9: 2, 1: 7}, sums, {4}, layers, named, depth


def compiled(folder, body):
    source = PROGRAM.format(textwrap.indent(textwrap.dedent(body), "    "))
    return Compiled(folder, load_module(folder / "changing.py", source).work, "cpu", arguments())


@pytest.mark.parametrize("name", COMPILED)
def test_agrees(tmp_path, name):
    port = compiled(tmp_path, COMPILED[name]).interpret()
    assert port.agrees_on(*arguments()), port.reason


@pytest.mark.slow
@pytest.mark.parametrize("name", COMPILED)
def test_agrees_under_numba(tmp_path, name):
    port = compiled(tmp_path, COMPILED[name]).load()
    assert port.agrees_on(*arguments()), port.reason


@pytest.mark.parametrize("body", DECLINED)
def test_declines(tmp_path, body):
    with pytest.raises(Declined, match=DECLINED[body]):
        compiled(tmp_path, body)


@pytest.mark.parametrize(
    "name", ["a set for each round", "counters", "a heap", "insertions", "orders"]
)
def test_agrees_for_any_keys(tmp_path, name):
    port = compiled(tmp_path, COMPILED[name]).interpret()

    @settings(max_examples=12, deadline=None, derandomize=True)
    @given(st.lists(st.integers(-4, 9) | st.integers(-(2**40), 2**40), min_size=2, max_size=40))
    def agrees(keys):
        assert port.agrees_on(*arguments(keys)), port.reason

    agrees()
    assert port.agrees_on(*arguments([key * 64 % 1000 for key in range(150)])), port.reason


def test_a_guess_at_a_count_of_layers_is_checked(tmp_path):
    port = compiled(tmp_path, COMPILED["layers by their names"]).interpret()
    assert not port.agrees_on(*arguments(depth=1))


def test_a_second_large_table_is_still_described(tmp_path):
    source = """
        def work(first, second):
            for i in range(len(first)):
                first[i][70] = second[i][i] + first[i][0]
    """
    tables = [[0] * 80 + [0.5] for _ in range(70)], [[1] * 80 for _ in range(70)]
    port = Compiled(tmp_path, load_module(tmp_path / "tables.py", source).work, "cpu", tables)
    assert port.interpret().agrees_on(*tables)


def test_room_that_is_set_aside_is_not_touched_under_poison(tmp_path):
    source = """
        def work(keys):
            seen, order, at = set(), [], 0
            while keys[at] not in seen:
                seen.add(keys[at])
                order.append(at)
                at = keys[at]
            return order
    """
    keys = np.array([2, 0, 3, 1])
    port = Compiled(tmp_path, load_module(tmp_path / "walk.py", source).work, "cpu", (keys,))
    port = port.interpret()
    tracemalloc.start()
    with poisoned_host_memory():
        assert port.agrees_on(keys), port.reason
    most_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert most_bytes < 2**24
