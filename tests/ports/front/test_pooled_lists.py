"""Lists that are shared, nested and resized, each beside the original, down to which is which."""

import copy
import random
import textwrap

import numpy as np
import pytest

from ports.port import Declined
from ports.runtime import list_pool
from tests.support.kernel_ports import Compiled, assert_same
from tests.support.porting import load_module

PROGRAM = """\
import copy, heapq, random
from collections import defaultdict

import numpy as np

class Walker:
    def __init__(self, x):
        self.place, self.seen = [x, -x], []
        self.best = self.place

def push(items, item):
    items.append(item)
    return items

def work(a, b, rows, walkers, x):
    total = 0
{}
"""
COMPILED = {
    "the best of the lists that rounds make": """
        best = None
        for n in a:
            path = [n]
            while len(path) < n % 5:
                push(path, path[-1] * 2)
            if best is None or sum(path) > sum(best):
                best = path
        return best, best""",
    "rows that come from the row before": """
        made = [[1]]
        for _ in a:
            last = made[-1]
            made.append([1] + [last[k] + last[k + 1] for k in range(len(last) - 1)] + [1])
        return made""",
    "buckets": """
        cells, found, near = [[] for _ in range(3)], {}, defaultdict(list)
        for n in a:
            cells[n % 3].append(n / 2)
            found.setdefault(n % 2, []).append(n)
            near[n % 4, 0] += [n, -n]
        return cells, found, near""",
    "one row many times": """
        grid = [[0] * 2] * 3
        for n in a:
            grid[n % 3][n % 2] += n
            grid.append(grid[0])
        return grid""",
    "the caller's rows change places": """
        for k in range(len(rows) - 1):
            if sum(rows[k]) > sum(rows[k + 1]):
                rows[k], rows[k + 1] = rows[k + 1], rows[k]
            rows[k].append(k)""",
    "removal in a loop over the list": """
        for n in a:
            if n % 2:
                a.remove(n)
        return a""",
    "a field that is another field": """
        for n in a:
            for each in walkers:
                each.place[0] += n
                each.seen.append(each.best[0])
                if n % 3 == 0:
                    each.place = [each.place[1], n]
        return [each for each in walkers if len(each.seen) > 2]""",
    "integers among floats": """
        window, means = [0], []
        for value in x:
            window = push(window, float(value))[-3:]
            means.append(window[0] if value > 0.5 else len(window))
        return means""",
    "NumPy is given rows": """
        pairs = []
        for n in a:
            push(pairs, [n, 2 * n])
            total += np.array(pairs).sum(axis=0)[1] + np.mean(pairs[-1])
        return total""",
    "a heap that a helper fills": """
        queue = []
        for n in a:
            heapq.heappush(queue, (n, -n))
            push(queue, (99, 0))
        while queue:
            total = total * 2 + heapq.heappop(queue)[1]
        return total""",
}
STEPS = """\
P.append(N)
P = Q
P = Q[:]
P = Q[1:] + [N]
P = [N, i]
P = []
P = [v + 1 for v in Q if v % 3]
P += Q[:2]
P = push(Q, N)
P, Q = Q, P
P.insert(N - 2, i)
P.reverse()
P.sort()
P[:1] = Q[:2]
del P[2:]
total += sum(P) + len(Q) + (P is Q) + (P == Q) + (N in P)
if P: total += P.pop()
if P: total += P.pop(0)
if Q: Q[N % len(Q)] = i
if N in P: P.remove(N)
rows.append(P)
rows.append([N] * 2)
rows[N % len(rows)] = P
rows[N % len(rows)].append(i)
P = rows[N % len(rows)]
P = max(rows, key=len)
P = [P, Q][N % 2]
P = P if N % 2 else Q
rows = rows[1:] + [P]
rows = [row[:3] for row in rows]
rows = sorted(rows, key=sum)
rows = list(map(lambda row: push(row[:2], i), rows))
if len(rows) > 2: P = rows.pop(1)
walkers[N % 2].seen = P
P = walkers[N % 2].place""".splitlines()


def arguments(module, count=7):
    rows = [[3, 1], [], [2]]
    a, walkers = [(5 * n + 3) % 11 for n in range(count)], [*map(module.Walker, range(13))]
    return a, [4, 4], rows, walkers, np.random.default_rng(0).random(count)


def numbered(value, seen):
    """With each list or object in the place of its first mention, and a number in later ones."""
    if isinstance(value, list) or hasattr(value, "place"):
        if id(value) in seen:
            return "again", seen[id(value)]
        seen[id(value)] = len(seen)
        return [numbered(item, seen) for item in parts(value)]
    if isinstance(value, dict):
        return type(value).__name__, numbered(tuple(value.items()), seen)
    return tuple(numbered(item, seen) for item in value) if isinstance(value, tuple) else value


def parts(value):
    return value if isinstance(value, list) else vars(value).values()


def agrees(port, *args):
    """Each list of the caller's is followed, even if it is no longer among the arguments."""
    theirs, ours = (copy.deepcopy((args, [*args[2]])) for _ in range(2))
    try:
        got = getattr(port.module, port.port.entry)(*ours[0], *port.others)
    except port.module.Fallback as reason:
        port.reason = str(reason)
        assert_same(numbered(theirs, {}), numbered(ours, {}))
        return False
    assert_same(numbered((port.function(*theirs[0]), theirs), {}), numbered((got, ours), {}))
    return True


def port_of(tmp_path, body, compiles=False):
    text = PROGRAM.format(textwrap.indent(textwrap.dedent(body), "    "))
    module = load_module(tmp_path / "program.py", text)
    port = Compiled(tmp_path, module.work, "cpu", arguments(module))
    port.others = [vars(module)[name] for name in port.port.arguments[5:]]
    if compiles:
        return port.load(), module
    make = getattr(port.interpret().module, "new_list", None)

    def after_collecting(pool, *args):
        pool[list_pool.AT_CREDIT] = -1
        return make(pool, *args)

    port.module.new_list = after_collecting
    return port, module


@pytest.mark.parametrize(
    "case",
    [
        pytest.param(case, marks=[pytest.mark.slow] * (at % 3 > 0))
        for at, case in enumerate(COMPILED)
    ],
)
def test_a_port_agrees_with_the_original(tmp_path, case):
    port, module = port_of(tmp_path, COMPILED[case])
    for count in (7, 12, 0):
        assert agrees(port, *arguments(module, count)), port.reason
    a, _, rows, *rest = arguments(module)
    agrees(port, a, a, [*rows, rows[0]], *rest)


def drawn_program(seed):
    rng, lines = random.Random(seed), ["c = [1, 2]", "for i, v in enumerate(x):"]
    for _ in range(7):
        one, two = rng.sample("abc", 2)
        step = rng.choice(STEPS).replace("P", one).replace("Q", two).replace("N", "int(v * 7)")
        inside = rng.choice(["", "", "if v > 0.4:", "for _ in range(i % 3):"])
        lines += [f" {inside}", f"  {step}"] if inside else [f" {step}"]
    return "\n".join([*lines, "return total, push(a, 0), b, c, rows"])


@pytest.mark.parametrize(
    "seed", [2, 3, *(pytest.param(n, marks=pytest.mark.slow) for n in range(4, 40))]
)
def test_drawn_programs_agree_with_a_collection_at_each_new_list(tmp_path, seed):
    port, module = port_of(tmp_path, drawn_program(seed))
    assert agrees(port, *arguments(module)), port.reason


@pytest.mark.parametrize(
    "body",
    [
        "total += b.pop()",
        "push(b, 1).remove(99)",
        "total += push(b, 1)[len(b)]",
        "for k, m in enumerate(b):\n  if m == 4 and len(b) < 3: push(b, 1)",
        "rows = copy.deepcopy(push(push(rows, b), b))",
        "total += np.array(push(rows, b)).sum()",
    ],
)
def test_what_raises_or_was_not_foreseen_falls_back(tmp_path, body):
    port, module = port_of(tmp_path, f"for n in a:\n {body}\nreturn total, rows")
    assert not agrees(port, *arguments(module))


def test_a_list_that_all_calls_share_is_declined(tmp_path):
    path = tmp_path / "shared.py"
    text = "def note(n, seen=[]):\n seen.append(n)\n return len(seen)\n"
    module = load_module(path, f"{text}def work(a):\n return [note(n) for n in a]")
    with pytest.raises(Declined):
        Compiled(tmp_path, module.work, "cpu", ([1, 2],))


@pytest.mark.slow
def test_lists_that_are_dropped_give_their_room_back(tmp_path):
    body = """
        best = a
        for n in range(len(x)):
            made = push(best[1:] + a * 200, n)
            best = made[:1500] if n % 2 else best
        return best"""
    port, module = port_of(tmp_path, body, compiles=True)
    *lists, _ = arguments(module)
    assert agrees(port, *lists, np.zeros(list_pool.MOST_ITEMS // 2000))
