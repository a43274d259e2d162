"""Generators, closures, strings, late arrays and new objects, each beside the original."""

import copy
import textwrap

import numpy as np
import pytest

from ports.port import Declined
from tests.support.kernel_ports import Compiled, assert_same
from tests.support.porting import load_module

PROGRAM = """\
import copy, functools, itertools, sys
from collections import defaultdict

import numpy as np

PAIRS = {{one + two: ord(one) - ord(two) for one in "ACGT" for two in "ACGT"}}

class Cell:
    rate, divisions = 0.5, 0
    def __init__(self, size):
        self.size, self.age, self.place = size, 0, np.array([size, 1.0])
    def grown(self, by):
        return self.size + by * self.rate

class Base:
    def __init__(self, size):
        super().__init__()
        self.size = size
    def scaled(self, by):
        return self.size * by

class Shifted(Base):
    def __init__(self, size):
        super(Shifted, self).__init__(size + 1)
    def scaled(self, by):
        return super().scaled(by) + 1

def near(x, i):
    for k in (i - 1, i + 1):
        if not 0 <= k < len(x):
            continue
        yield k, x[k]
    if i % 2:
        return
    yield from [(i, -1.0)]

def doubling(value):
    while True:
        yield value
        value *= 2

def is_inside(i, count):
    if i < 0 or i >= count:
        return False
    return True

def power(x, k):
    return x**k

def work(x, rows, counts, text, cells, method, bound):
    total = 0
{}
"""
PARALLEL = {
    "a zero that becomes an array on some paths": """
        out = np.zeros(rows.shape)
        for i in range(len(rows)):
            weight = pixel = 0
            for k in range(i - 1, i + 2):
                if k >= len(rows):
                    continue
                weight += np.exp(-rows[k])
                pixel = pixel + rows[k] * rows[i]
            out[i] = pixel / weight
        return out""",
    "a generator's items": """
        out = np.zeros(len(x))
        for i in range(len(x)):
            for k, value in near(x, i):
                out[i] += k * value
        return out""",
    "an index that a helper keeps in bounds": """
        count, out = len(x), np.zeros(len(counts))
        for i in range(len(counts)):
            if is_inside(i + 1, count):
                out[i] = x[i + 1]
        return out""",
    "extremes among infinities": """
        for i in range(len(x)):
            total += max(range(3), key=lambda k: -np.inf if x[i] < 0.5 else k)
            total += min(np.inf if value < x[i] + 0.3 else value for value in x) > 9
        return total""",
    "super, a bound method and a partial": """
        for value in x:
            total += Shifted(value).scaled(2) + method(value) + bound(value)
        return total""",
    "slices and pairs of characters": """
        for i in range(len(text)):
            for j in range(len(text)):
                total += (text[i : i + 3] == text[j : j + 3]) + PAIRS[text[i] + text[j]]
                total += (text[i] + text[j] in ("AC", "T", "")) + (text[i:j] == "")
        return total""",
}
IN_ORDER = {
    "the best array, or None": """
        best, low = None, 0.4
        for row in rows:
            if row[0] < low and (best is None or best[1] > 0.01):
                low, best = row[0], row * 2
        return best""",
    "a generator sees what the loop does, and is left": """
        for i in range(len(x)):
            for k, value in near(x, i):
                if value > 0.9:
                    continue
                x[(k + 2) % len(x)] += 0.125
                if value < 0.2:
                    break
                total += value
            for step, size in enumerate(doubling(i + 1), 1):
                if size > 20:
                    break
            total += step + sum(doubled for _, doubled in near(x, i)) + len(list(near(x, i)))
        return total""",
    "a closure assigns": """
        def count(value):
            nonlocal total
            total += value if value > 0.5 else 1
            return 2
        seen = 0
        for value in x:
            seen = seen + total * count(value) + total
        return total, seen""",
    "the first that fits, and endless counts": """
        for n in counts:
            total += next((m for m in counts if m > n), -1) + next(m for m in counts if m >= n)
            for k in itertools.count(n, 3):
                if k > 9:
                    break
            total += k + list(itertools.accumulate(counts))[n % 2]
        return total""",
    "columns of rows": """
        made = []
        for n in counts:
            made.append([n, n * n])
            firsts, seconds = zip(*made)
            total += sum(firsts) * max(seconds) + firsts[-1]
        return total""",
    "characters in lists, and words among zeros": """
        moves, kept = [[0] * len(text) for _ in range(2)], []
        for i, letter in enumerate(text):
            kept.append(letter if i % 3 else "gap")
            if kept[i // 2] == letter:
                moves[i % 2][i] = "diagonal"
        return moves, kept""",
    "handlers for new keys and for zeros": """
        seen = {}
        for n, value in zip(counts, x):
            try:
                seen[n] += 1
            except KeyError:
                seen[n] = 1
            try:
                total += 1 / (n % 2) + value / (n % 3)
            except ZeroDivisionError:
                total = -1
        return seen, total""",
    "lists of a number, a word and a list": """
        agents = [[n, "well", []] for n in counts]
        for value in x:
            for agent in agents:
                n, state, _ = agent
                if state == "well" and n * value > 2:
                    agent[1], agent[0] = "ill", n / 2
                agent[-1].append(len(agent))
                for twin in (agent.copy(), copy.copy(agent), list(agent), agent[:]):
                    twin[0] += 1
                    twin[2].append(0)
        return sorted(agents, key=lambda agent: agent[0])""",
    "the largest integer for infinity": """
        fewest = [0] + [sys.maxsize] * 20
        for n in counts:
            for k in range(n, 21):
                if fewest[k - n] != sys.maxsize:
                    fewest[k] = min(fewest[k], fewest[k - n] + 1)
        return fewest""",
    "powers that may be fractions": """
        made = []
        for k in range(len(x)):
            made.append((2 ** (k - 3), (-1) ** (1 - k), [1, -1][k > 2]))
        return made""",
    "an array from the round before": """
        for i in range(len(rows)):
            now = rows[i] * 2
            if i > 0:
                total += np.abs(now - before).sum()
            before = now
        return total""",
    "handlers for the edges": """
        for i in range(len(x)):
            for j in range(4):
                try:
                    if x[i + 1] > 0.5 and rows[i, j] > 0.2:
                        total += 1
                    total += rows[i - 7][j]
                except IndexError:
                    continue
                else:
                    total += 10
        return total""",
    "sets of integers in Python's own order": """
        orders = []
        for n in counts:
            for length in (3, 9, 40, 130):
                made = set((k * k * (n + 1) * 7919) % (50 * n + 9) for k in range(length))
                orders.append([k for k in made])
            left = set(range(n + 2))
            while left:
                nearest = min(left, key=lambda k: k % 3)
                left.remove(nearest)
                total = total * 2 + nearest % 2
            total %= 1000
        return orders, total""",
    "rows that end in a label": """
        labelled = [[float(value), n, "odd" if n % 2 else "even"] for value, n in zip(x, counts)]
        for one in labelled:
            one[0] += 1
            for k in range(len(one) - 1):
                total += one[k] * (one[-1] == labelled[0][-1])
        return total""",
    "dicts in a list": """
        found = []
        for n in counts:
            entry = {"n": n, "half": n / 2, "kind": "odd" if n % 2 else "even"}
            found.append(entry)
        return found""",
    "a dict with its own default": """
        seen = defaultdict(lambda: [1])
        for n in counts:
            seen[n % 3].append(n)
            total += sum(seen[(n + 1) % 3])
        return total""",
    "arrays in a list that is read": """
        path = [np.ones(3)]
        near_by = [[], []]
        for i, row in enumerate(rows):
            path.append(path[i // 2] + row)
            near_by[i % 2].append(row * 2)
            path[-1][0] += np.mean(near_by[0], axis=0)[1]
        return path, near_by""",
    "objects are born and die": """
        for value in x:
            young = []
            for cell in cells:
                cell.size, cell.age = cell.grown(float(value)), cell.age + 1
                cell.place += 1
                if cell.size > 1:
                    cell.size /= 2
                    young.append(Cell(cell.size / 2))
                    Cell.divisions += 1
            cells = [cell for cell in cells if cell.age < 4] + young
        return cells""",
}
FALLING_BACK = {
    "the zero never becomes an array": """
        for row in rows:
            if row[0] > 2:
                total += row
        return total""",
    "a smaller array is added first": """
        for row in rows:
            if row[0] > 2:
                total += row
            if row[0] < 2:
                total += row[:1]
        return total""",
    "another exception than the handler's": """
        for n in counts:
            try:
                total += 1 / (n - n) + counts[99]
            except IndexError:
                pass""",
    "there is nothing to compare": "for n in counts:\n total += min(m for m in counts if m > n)",
    "nothing comes next": "for n in counts:\n total += next(m for m in counts if m > n)",
}
DECLINED = {
    "a generator is kept": "kept = near(x, 1)\nfor _ in x:\n for k, _ in kept: total += k",
    "one is kept in a tuple": "kept = near(x, 1), 1\nfor _ in x:\n for k, _ in kept[0]: pass",
    "a generator may not be used up": "for _ in x:\n total += len(list(zip(near(x, 1), x)))",
    "a set loses and gains keys, and is listed": """
        left = set(counts)
        for n in counts:
            left.discard(n)
            left.add(n + 8)
            total += [k for k in left][0]""",
    "one dict is appended again": """
        d, out = {'n': 1, 'w': 0.5}, []
        for _ in x: out.append(d)
        return out""",
    "a class's attribute is read through an object": """
        for cell in cells:
            Cell.divisions += 1
            total += cell.divisions""",
}


def arguments(module, count=6):
    rng, cells = np.random.default_rng(count), [module.Cell(n / 13) for n in range(13)]
    counts, text = rng.integers(0, 9, count).tolist(), "ACGTACGGA"[:count]
    bound = module.functools.partial(module.power, k=2)
    return rng.random(count), rng.random((count, 3)), counts, text, cells, cells[3].grown, bound


def port_of(tmp_path, body, target="cpu"):
    text = PROGRAM.format(textwrap.indent(textwrap.dedent(body), "    "))
    module = load_module(tmp_path / "program.py", text)
    return Compiled(tmp_path, module.work, target, arguments(module)), module


def agrees(port, args):
    """The functions are only called, and have no equality of their own."""
    function, entry = port.function, getattr(port.module, port.port.entry)
    others = [function.__globals__[name] for name in port.port.arguments[len(args) :]]
    theirs, ours = copy.deepcopy(args[:-2]), copy.deepcopy(args[:-2])
    try:
        got = entry(*ours, *args[-2:], *others)
    except port.module.Fallback as reason:
        port.reason = str(reason)
        assert_same(args[:-2], ours)
        return False
    cell = function.__globals__["Cell"]
    divisions, cell.divisions = cell.divisions, 0
    expected = function(*theirs, *args[-2:])
    assert_same((expected, theirs, cell.divisions), (got, ours, divisions))
    cell.divisions = 0
    return True


@pytest.mark.parametrize(
    "case", [*PARALLEL, *(pytest.param(case, marks=pytest.mark.slow) for case in IN_ORDER)]
)
def test_a_port_agrees_with_the_original(tmp_path, case):
    port, module = port_of(tmp_path, (PARALLEL | IN_ORDER)[case])
    port.interpret()
    for count in (6, 9, 2):
        assert agrees(port, arguments(module, count)), port.reason
    agrees(port, arguments(module, 0))
    assert case in IN_ORDER or any(note.kind == "parallel" for note in port.port.notes)


@pytest.mark.gpu
@pytest.mark.parametrize("case", PARALLEL)
def test_a_port_agrees_on_a_gpu(tmp_path, case):
    port, module = port_of(tmp_path, PARALLEL[case], "cuda")
    assert agrees(port.load(), arguments(module, 9)), port.reason


@pytest.mark.parametrize("case", FALLING_BACK)
def test_a_port_falls_back(tmp_path, case):
    port, module = port_of(tmp_path, FALLING_BACK[case])
    assert not agrees(port.interpret(), arguments(module))


@pytest.mark.parametrize("case", DECLINED)
def test_it_is_declined(tmp_path, case):
    with pytest.raises(Declined):
        port_of(tmp_path, DECLINED[case])
