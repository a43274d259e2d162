"""Arrays whose lengths depend on the data, in loops: a tree's splits, neighbours, windows."""

import textwrap

import numpy as np
import pytest

from ports import ir
from ports.ir import walk
from tests.support.kernel_ports import Compiled
from tests.support.porting import load_module

PROGRAM = """\
import numpy as np

def spread(labels):
    _, counts = np.unique(labels, return_counts=True)
    return int(np.sum(counts * (len(labels) - counts)))

def work(x, y, k):
    total = 0
{}
"""
SEARCH = """
    least = 10**9
    for column in range(x.shape[1]):
        for limit in x[:k, column]:
            left, right = np.where(x[:, column] < limit)[0], np.flatnonzero(x[:, column] >= limit)
            cost = spread(y[left]) + spread(y[right])
            if cost < least:
                least = cost
"""
IN_ONE_KERNEL = {
    "the best parts, or None": f"best = rows = None{textwrap.dedent(SEARCH)}"
        "            best, rows = (column, right), x[left]\nreturn best, rows",
    "a dict that gains its keys": f"best = {{'at': 0}}{textwrap.dedent(SEARCH)}"
        "            best['left'] = x[left]\n            best['cost'] = cost\n"
        "best['last'] = k\nreturn best",
    "rows that a mask chooses": """
        for i in range(k):
            near = x[np.abs(x - x[i]).sum(axis=1) < 1.5 * i]
            total += np.sum(near[1:] - near[:-1]) + sum(y[x[:, 0] > x[i, 0] + 1])
        return total""",
    "counts of labels": """
        for i in range(k):
            total += np.bincount(y[x[:, 0] < x[i, 0]], minlength=2)[1] + len(np.unique(y * i % 11))
        return total""",
    "a queue that is joined to": """
        queue, at = np.arange(1), 0
        while at < min(len(queue), k):
            queue = np.concatenate((queue, np.nonzero(x[:, 0] > x[queue[at], 0] + 2)[0]))
            at += 1
        return queue""",
    "arrays that only grow": """
        flat, rows, stack, point = np.array([]), np.zeros((1, 3)), y[:3], x[0].copy()
        for i in range(k):
            point *= 0.5
            flat = np.append(flat, y[i])
            rows = np.append(rows, [point], axis=0)
            for j in range(i + 1):
                if j != 1:
                    stack = np.vstack((stack, point + j))
        return flat, rows, stack""",
    "an array that shrinks and is changed": """
        z = x[:, 0].copy()
        for _ in range(k):
            z = z[z > -1]
            z -= 0.25
        return z""",
    "parts of uneven lengths": """
        for _ in range(2):
            for part in np.array_split(y, k + 1):
                total = total * 3 % 1001 + part.sum() + len(part)
        return total""",
    "the calmest of some windows": """
        for i in range(2, k + 2):
            windows = [x[i - 2 : i, :2], x[i : i + 3, 1:], x[i - 1 : i + 1]]
            total += windows[np.argmin([w.std() for w in windows])].sum()
        return total""",
    "an index that may be None": """
        for i in range(k):
            found = None
            for j in range(3):
                if found is None or x[i, j] > x[i, found]:
                    found = j
            y[i] = x[:, found].argmax() + np.argmin(x) + y[np.r_[0:i, i + 1 : 9]].sum()""",
}  # fmt: skip


def compiled(tmp_path, body, counts=False):
    path = tmp_path / "selections.py"
    path.write_text(PROGRAM.format(textwrap.indent(textwrap.dedent(body), "    ")))
    work = load_module(path).work
    work.has_counts = counts
    return Compiled(tmp_path, work, "cpu", given(0, rows=600))


def given(seed, rows=24, k=4):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(rows, 3)), rng.integers(0, 3, rows), k


def calls_in_loops(port):
    body = port.ir.after["prune-prologue"]
    kernels = [s for kernel in walk.find(body, ir.Kernel) for s in walk.statements(kernel.body)]
    loops = [s for s in walk.statements(body) if isinstance(s, ir.For | ir.While)]
    return [loop for loop in loops if not any(loop is inside for inside in kernels)]


@pytest.mark.parametrize("body", IN_ONE_KERNEL.values(), ids=IN_ONE_KERNEL)
def test_the_host_has_no_loop(tmp_path, body):
    port = compiled(tmp_path, body).interpret()
    assert not calls_in_loops(port)
    assert all(port.agrees_on(*given(seed, k=k)) for seed, k in enumerate((1, 4, 7)))
    port.agrees_on(*given(3, k=0))  # or it falls back


@pytest.mark.slow
@pytest.mark.parametrize("body", IN_ONE_KERNEL.values(), ids=IN_ONE_KERNEL)
def test_numba_compiles_it(tmp_path, body):
    assert compiled(tmp_path, body).load().agrees_on(*given(1, rows=700))


def test_a_dict_that_gains_no_key_or_gains_them_in_another_order_falls_back(tmp_path):
    body = """
        found = {}
        for i in range(k):
            if y[i] == 1:
                found["one"] = i
            if y[i] == 2:
                found["two"] = x[y == 2]
        return found"""
    port, x = compiled(tmp_path, body).interpret(), np.eye(3)
    assert port.agrees_on(x, np.array([1, 2, 1]), 3)
    assert not port.agrees_on(x, np.array([2, 1, 2]), 3)
    assert not port.agrees_on(x, np.array([1, 0, 0]), 3)


def test_a_kernel_stops_at_a_failed_guard_on_a_changing_size(tmp_path):
    body = """
        for _ in range(k):
            y = y[y != y[5]]
            total += y[4]
        return total"""
    port = compiled(tmp_path, body).interpret()
    assert not calls_in_loops(port)
    assert port.agrees_on(np.eye(3), np.arange(20), 4)
    assert not port.agrees_on(np.eye(3), np.arange(7), 4)


def test_an_integers_value_steers_the_schedule_and_is_not_assumed(tmp_path):
    body = """
        for i in range(len(x)):
            total += np.linalg.solve(np.eye(k) * 2 + x[i, 0] ** 2, np.ones(k))[0]
        return total"""
    assert calls_in_loops(compiled(tmp_path, body))
    port = compiled(tmp_path, body, counts=True).interpret()
    assert not calls_in_loops(port)
    assert port.agrees_on(*given(1, rows=3, k=15))


def spikes(levels):
    times, flat = np.zeros((0, 2)), np.zeros(1)
    for step in range(len(levels)):
        fired = np.where(levels[step] > 0)[0]
        times = np.vstack((times, np.column_stack((np.full(len(fired), step), fired))))
        flat = np.append(flat, levels[step][fired])
    return times, flat


def test_an_array_grows_by_pieces_of_any_length(tmp_path):
    levels = np.sin(np.arange(40.0)).reshape(10, 4)
    port = Compiled(tmp_path, spikes, "cpu", (levels,)).interpret()
    assert port.agrees_on(levels), port.reason
    assert port.agrees_on(levels[:3, :3] - 0.5), port.reason
