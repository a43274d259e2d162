"""Functions that call themselves run on a stack of their own, in Python's order."""

import random
from functools import cache

import numpy as np
import pytest

from ports.port import Declined
from tests.support.kernel_ports import Compiled

WEIGHTS = [3, 1, 4, 1, 5, 9, 2, 6]


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def plain(items, n):
    return sum(fibonacci(k) for k in range(n)), fibonacci(n * 1.5)


def best_load(items, room, n, memo=None):
    if memo is None:
        memo = {}
    if (room, n) in memo:
        return memo[room, n]
    if n == 0:
        return 0
    if items[n - 1] > room:
        return best_load(items, room, n - 1, memo)
    memo[room, n] = max(
        best_load(items, room, n - 1, memo),
        items[n - 1] ** 2 + best_load(items, room - items[n - 1], n - 1, memo=memo),
    )
    return memo[room, n]


def with_memo(items, n):
    return best_load(items, 3 * n, len(items))


def with_new_memos(items, n):
    return best_load(items, 3 * n, len(items), {}) + best_load(items, n, 2, memo={})


def with_cache(items, n):
    @cache
    def cost(first, last):
        if last - first < 2:
            return 0
        return min(
            cost(first, cut) + cost(cut, last) + items[first] * items[cut] * items[last]
            for cut in range(first + 1, last)
        )

    @cache
    def noise(k):
        k //= 2
        return random.Random(k).random()

    return cost(0, n), cost(1, n), noise(n)


def walks(x, y, left, seen):
    if (x, y) in seen:
        return 0
    if not left:
        return 1
    seen.add((x, y))
    total = 0
    for dx, dy in [(0, 1), (1, 0), (0, -1), (-1, 0)]:
        total += walks(x + dx, y + dy, left - 1, seen)
    seen.remove((x, y))
    return total


def with_set(items, n):
    return walks(0, 0, n // 2, set())


def fill(grid, y, x, order, label=1):
    if not (0 <= y < len(grid) and 0 <= x < len(grid)) or grid[y, x]:
        return
    order[0] += 1
    grid[y, x] = order[0] * label
    for row, column in [(y + 1, x), (y, x + 1), (y - 1, x)]:
        fill(grid, row, column, order, label + 1)
    fill(grid, y, x - 1, order)


def flooded(items, n):
    grid = np.eye(n + 1, dtype=np.int64)[::-1] * -1
    fill(grid, 0, 0, np.zeros(1, np.int64))
    return grid


class Queens:
    def __init__(self):
        self.tried = 0

    def place(self, columns, n):
        if len(columns) == n:
            return True
        for column in range(n - 1, -1, -1):
            self.tried += 1
            if any(abs(c - column) in (0, len(columns) - r) for r, c in enumerate(columns)):
                continue
            columns.append(column)
            if self.place(columns, n) and self.tried > 40:
                break
            columns.pop()
        else:
            return False
        return True


def backtracking(items, n):
    board, columns = Queens(), []
    return board.place(columns, n), columns, board.tried


def distance(one, two):
    if not one or not two:
        return len(one) + len(two)
    change = distance(one[1:], two[1:]) + (one[0] != two[0])
    return min(change, distance(one[1:], two) + 1, distance(one, two[1:]) + 1)


def of_strings(items, n):
    return distance("kitten"[:n], "sit")


def root(parents, at):
    if parents[at] != at:
        parents[at] = root(parents, parents[at])
    return parents[at]


def long_chain(items, n):
    parents = [max(at - 1, 0) for at in range(5 * n + 1)]
    return root(parents, 5 * n), parents


def in_order(items, n):
    count = 0

    def visit(left):
        nonlocal count
        count += 1
        items[0] = count
        if left <= 0:
            return count, 1.5
        return items[0] - visit(left - 1)[0] + count * visit(left - 2)[0] % 7, left / 2

    return visit(n), count


def merged(items):
    if len(items) < 2:
        return items
    low, high = merged(items[: len(items) // 2]), merged(items[len(items) // 2 :])
    return sorted(low + high)


def of_lists(items, n):
    return merged(items[:n])


def descents(n, memo={}):  # noqa: B006
    if n not in memo:
        memo[n] = 1 if n < 2 else descents(n - 1) + descents(n // 2)
    return memo[n]


def with_default(items, n):
    return descents(3 * n)


QUICK = [plain, with_memo, with_new_memos, flooded, in_order]
OTHERS = [with_cache, with_set, backtracking, of_strings, long_chain, of_lists, with_default]


@pytest.mark.parametrize(
    "function", [*QUICK, *(pytest.param(each, marks=pytest.mark.slow) for each in OTHERS)]
)
def test_the_answer_is_pythons(tmp_path, function):
    descents(1)
    port = Compiled(tmp_path, function, "cpu", (WEIGHTS, 6)).interpret()
    for n in (6, 1, 5):
        assert port.agrees_on(WEIGHTS, n), port.reason


def test_a_region_may_be_recursive_itself(tmp_path):
    assert Compiled(tmp_path, fibonacci, "cpu", (5,)).interpret().agrees_on(9)


@pytest.mark.slow
def test_a_region_whose_calls_share_a_default_dict_has_to_be_given_it(tmp_path):
    descents(1)
    (memo,) = descents.__defaults__
    port = Compiled(tmp_path, descents, "cpu", (9, memo)).interpret()
    assert not port.agrees_on(40, {1: 7})
    scope = {"n": 40, "memo": memo, "descents": descents}
    found = getattr(port.module, port.port.entry)(*map(scope.get, port.port.arguments))
    assert found == memo.pop(40) == descents(39) + descents(20)


def test_it_falls_back_where_python_would_run_out_of_stack(tmp_path):
    port = Compiled(tmp_path, long_chain, "cpu", (WEIGHTS, 6)).interpret()
    assert port.agrees_on(WEIGHTS, 100)
    assert not port.agrees_on(WEIGHTS, 10_000)


def is_even(n):
    return n == 0 or (not is_odd(n) and is_even(n - 2))


def is_odd(n):
    return n == 1 or (n > 1 and is_even(n - 1))


def test_calls_by_way_of_another_function_are_declined(tmp_path):
    with pytest.raises(Declined, match="recursive"):
        Compiled(tmp_path, is_even, "cpu", (4,))


class Counter:
    total = 0

    def advance(self, n):
        self.total += n


def advance(counter, n):
    for _ in range(3):
        counter.advance(n)
    return counter.total


def test_a_method_with_the_functions_name_is_another_function(tmp_path):
    port = Compiled(tmp_path, advance, "cpu", (Counter(), 2)).interpret()
    assert port.agrees_on(Counter(), 5)
