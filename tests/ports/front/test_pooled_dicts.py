"""Dicts that are nested, listed and shared, and deques, each beside the original."""

import pickle
import random
import textwrap
from collections import defaultdict, deque

import numpy as np
import pytest

from ports.port import Declined
from ports.runtime import list_pool
from tests.support.kernel_ports import Compiled, assert_same
from tests.support.porting import load_module

PROGRAM = """\
import copy, heapq
from collections import defaultdict, deque

import numpy as np

def work(a, b, table, moves, queue, x):
    total = 0
{}
"""
COMPILED = {
    "a table of values for moves": """
        state = (0, 0)
        for n in x:
            after = (n % 3, n % 4)
            if after not in moves.keys():
                moves[after] = {"up": 0, "down": 0}
            best = max(moves[state], key=moves[state].get)
            moves[state][best] += 0.5 * (max(moves[after].values()) - n)
            state = after
        return moves[state]""",
    "each round's dict comes from the last": """
        ways, history = {0: 1}, []
        for n in x:
            more = defaultdict(int)
            for reached, count in ways.items():
                more[reached] += count + len(more)
                more[reached + n] += count
            ways = dict(more)
            history.append(ways)
            total += len(history) > 1 and history[-1] == history[-2]
        return ways, history, total""",
    "shortest paths": """
        far, waiting = {node: float("inf") for node in table}, [(0, 1)]
        while waiting:
            distance, node = heapq.heappop(waiting)
            for other, step in table[node].items():
                if distance + step < far[other]:
                    far[other] = distance + step
                    heapq.heappush(waiting, (distance + step, other))
        return far""",
    "missing keys that are caught": """
        for n in x:
            try:
                total += table[n][n % 5]
            except KeyError:
                table.setdefault(n, {})[np.int64(n % 5)] = -n
        return total""",
    "deques": """
        served = deque(x[:2])
        for n in x:
            queue.append(n)
            while queue and sum(queue) > 12 and n not in served:
                served.appendleft(queue.popleft())
            total += queue[0] if queue else len(served)
        return served, total""",
    "a list of the caller's that starts empty": """
        for at, n in enumerate(x):
            best = n
            for earlier in range(at):
                best = max(best, queue[earlier] + x[at - earlier])
            queue.append(best)""",
}
STEPS = (
    "P[N] = i",
    "P[N] = P.get(N - 1, 0) + len(Q)",
    "P = Q",
    "P = Q.copy()",
    "P = {}",
    "P = {k + 1: v for k, v in Q.items() if k % 3}",
    "P, Q = Q, P",
    "P.update(Q)",
    "table[N] = P",
    "P = table.setdefault(N, Q)",
    "total += (P == Q) + (N in P) + (P is Q)",
    "total += sum(k * at for at, k in enumerate(P)) + sum(Q.values())",
)


def arguments(count=9, queue=deque):
    table = {n: {n * k % 40: k for k in range(1, n % 9)} for n in range(40)}
    moves = {(n, 0): {"up": 0, "down": n / 2} for n in range(2)}
    x = [n * n % 11 for n in range(count)]
    return {-3: 1, 2**40: 2}, {n: n for n in range(20)}, table, moves, queue(), x


def port_of(tmp_path, body, given, compiles=False):
    text = PROGRAM.format(textwrap.indent(textwrap.dedent(body), "    "))
    port = Compiled(tmp_path, load_module(tmp_path / "program.py", text).work, "cpu", given)
    if compiles:
        return port.load()
    make = getattr(port.interpret().module, "new_list", None)

    def after_collecting(pool, *args):
        pool[list_pool.AT_CREDIT] = -1
        return make(pool, *args)

    port.module.new_list = after_collecting
    return port


def sharing(value, seen):
    """Which of the dicts in it are the same one."""
    if not isinstance(value, dict | list | tuple):
        return None
    own = seen.setdefault(id(value), len(seen)) if isinstance(value, dict) else None
    return own, [sharing(v, seen) for v in (value.values() if isinstance(value, dict) else value)]


def agrees(port, given):
    ours, theirs = (pickle.loads(pickle.dumps(given)) for _ in range(2))
    names = dict(zip(port.function.__code__.co_varnames, ours, strict=False))
    entry, scope = getattr(port.module, port.port.entry), port.function.__globals__ | names
    try:
        got = entry(*(scope[name] for name in port.port.arguments))
    except port.module.Fallback:
        assert_same(theirs, ours)
        return False
    expected = port.function(*theirs)
    assert_same((expected, theirs), (got, ours))
    assert sharing((expected, theirs), {}) == sharing((got, ours), {})
    return True


@pytest.mark.parametrize(
    "case",
    [
        pytest.param(c, marks=[pytest.mark.slow] * (at % 2 == 1 and at < 5))
        for at, c in enumerate(COMPILED)
    ],
)
def test_a_port_agrees_with_the_original(tmp_path, case):
    queue = list if "list" in case else deque
    port = port_of(tmp_path, COMPILED[case], arguments(queue=queue))
    for count in (9, 30, 0):
        assert agrees(port, arguments(count, queue))


@pytest.mark.slow
@pytest.mark.parametrize("case", ["a table of values for moves", "deques"])
def test_so_does_a_compiled_one(tmp_path, case):
    assert agrees(port_of(tmp_path, COMPILED[case], arguments(), compiles=True), arguments(500))


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in range(1, 25))]
)
def test_drawn_programs_agree_however_the_dicts_are_shared(tmp_path, seed):
    rng, lines = random.Random(seed), ["c = {1: 2}", "for i, n in enumerate(x):", " a, c = c, a"]
    for _ in range(5):
        one, two = rng.sample("abc", 2)
        step = rng.choice(STEPS).replace("P", one).replace("Q", two).replace("N", "(n * i - 4)")
        inside = rng.choice(["", "", "if n > 3:"])
        lines += [f" {inside}", f"  {step}"] if inside else [f" {step}"]
    port = port_of(tmp_path, "\n".join([*lines, "return total, a, b, c"]), arguments())
    a, b, table, *rest = arguments(14)
    assert agrees(port, (a, b, table, *rest))
    assert agrees(port, ({}, {}, {}, *rest))
    agrees(port, (table[7], table[7], table, *rest))


@pytest.mark.parametrize(
    "body",
    [
        "total += table[n][99]",
        "for k in table[8]:\n  table[8][k + 100] = n",
        "total += queue.popleft()\n queue.append(n)",
        "b[n] = 1\n for k in b:\n  b[k + 100] = n",
    ],
)
def test_what_raises_falls_back(tmp_path, body):
    port = port_of(tmp_path, f"for n in x:\n {body}\nreturn total", arguments())
    assert not agrees(port, arguments())


def test_a_table_of_rows_leaves_room_in_the_facts_for_the_next(tmp_path):
    rows = {n: {k: dict.fromkeys(range(50), 1) for k in range(9)} for n in range(50)}
    a, b, table, _, queue, x = arguments()
    given = a, b, [rows], [table], queue, x
    body = "for n in x:\n total += table[0][n][n % 9][n] + len(moves[0][n])\nreturn total"
    assert agrees(port_of(tmp_path, body, given), given)


def test_other_kinds_of_dicts_and_deques_fall_back(tmp_path):
    body = "for n in x:\n queue.append(table[n].get(n, 0))\n table[n][n] = queue[0]"
    port = port_of(tmp_path, body, arguments())
    a, b, table, moves, queue, x = arguments()
    assert agrees(port, (a, b, table, moves, queue, x))
    assert not agrees(port, (a, b, table, moves, deque(maxlen=2), x))
    for row in (defaultdict(int), {1.5: 1}, {"1": 1}, {1: np.float32(1)}):
        assert not agrees(port, (a, b, table | {1: row}, moves, queue, x))


@pytest.mark.parametrize("use", ["queue == x", "queue * 2", "queue + queue", "queue.copy()"])
def test_a_deque_is_never_taken_for_a_list(tmp_path, use):
    with pytest.raises(Declined):
        port_of(tmp_path, f"for n in x:\n queue.append(n)\nreturn {use}", arguments())
