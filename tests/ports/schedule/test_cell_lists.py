"""Radius searches over cells, on points that are placed to be missed."""

import itertools
import math
import random
import shutil
import textwrap
from dataclasses import replace

import numpy as np
import pytest

from benchmarks import radius_searches
from ports.emit import target as targets
from ports.runtime.kernel_cells import points_by_cell
from tests.support.cuda_on_cpu import emulate
from tests.support.kernel_ports import Compiled
from tests.support.porting import load_module

needs_cxx = pytest.mark.skipif(not shutil.which("g++"), reason="needs a C++ compiler")
WRAPS = [
    "",
    "{d} -= box * np.rint({d} / box)",
    "{d} = {d} - np.floor({d} * (1 / box) + 0.5) * box",
    "{d} = ({d} + box / 2) % box - box / 2",
    "{d} = min(abs({d}), box - abs({d}))",
    "if {d} > box / 2: {d} -= box\nelif {d} < -box / 2: {d} += box",
    "if abs({d}) > box / 2: {d} -= math.copysign(box, {d})",
    "{d} -= box * round({d} / box)",
]
TESTS = [
    "dx * dx + dy * dy <= r * r",
    "math.sqrt(dx**2 + dy**2) < r and i != j",
    "not (dx**2 + dy**2) ** 0.5 > r",
    "np.hypot(dx, dy) / r <= 1",
    "abs(dx) <= r and abs(dy) <= r / 2",
    "r - max(abs(dx), abs(dy)) >= 0",
    "(dx / r) ** 2 + (dy / r) ** 2 <= 1 or dx * dx + dy * dy + 1e-3 < r * r / 4",
]
RANGES = ["len(p)", "i + 1, len(p)", "min(i, len(p))"]
EFFECTS = [
    "out[i] = (out[i] * 31 + j) % 1000003",
    "out[i] += j\nout[j] -= i",
    "out[i] = j + 1\nif j % 3 == 0: break",
]


@pytest.fixture(autouse=True)
def cells_cost_nothing(monkeypatch):
    for name in ("CPU", "GPU"):
        eager = replace(getattr(targets, name), cells_from=0, cell_entry_cost=0)
        monkeypatch.setattr(targets, name, eager)


def search(folder, wrap="", test=TESTS[0], over=RANGES[0], effect=EFFECTS[0], before=""):
    lines = ["dx, dy = q[i, 0] - p[j, 0], p[j, 1] - q[i, 1]", wrap.format(d="dx")]
    lines += [wrap.format(d="dy"), before, f"if {test}:", textwrap.indent(effect, "    ")]
    path = folder / f"search_{len([*folder.iterdir()])}.py"
    path.write_text(
        "import math\nimport numpy as np\ndef search(p, q, box, r):\n"
        "    out = np.zeros(len(p) + len(q), np.int64)\n"
        f"    for i in range(len(q)):\n        for j in range({over}):\n"
        + textwrap.indent("\n".join(lines), " " * 12)
        + "\n    return out\n"
    )
    return load_module(path).search


def ported(folder, function, target, *args):
    """Its `built` notes, for each list of cells that a call asks for, whether it was made."""
    compiled = Compiled(folder, function, target, args)
    assert "cell-lists" in compiled.ir.changed_by
    port = compiled.interpret() if target == "cpu" else emulate(compiled)
    port.built = []

    def noted(xp, *given):
        found = points_by_cell(np, *given)
        port.built.append(found[2] > 0)
        return found

    port.module.points_by_cell = noted
    return port


def captured(dtype="float64"):
    return np.zeros((900, 2), dtype), np.zeros((900, 2), dtype), 1.0, 0.1


def on_borders(rng, count, dtype):
    """A lattice a radius apart, give or take a last digit, and perhaps far from the origin."""
    r = rng.choice([0.1, 1 / 3, 0.25, 7.3])
    box = r * rng.choice([8, 9, 12.5])
    points = rng.integers(-1, 10, (count, 2)) * r + rng.integers(-1, 2, (count, 2)) * box
    points = (points + rng.choice([0, 0, 40 * box])).astype(dtype)
    points += np.spacing(points) * rng.integers(-1, 2, points.shape).astype(dtype)
    return points, float(box), float(r)


def check_random_search(folder, seed, target):
    choose, rng = random.Random(seed).choice, np.random.default_rng(seed)
    dtype = "float32" if seed % 5 == 4 else "float64"
    parts = WRAPS[seed % len(WRAPS)], choose(TESTS), choose(RANGES), choose(EFFECTS)
    if dtype == "float32":  # Python's own functions would make some of the numbers doubles
        parts = WRAPS[seed % 4], TESTS[0], *parts[2:]
    if target != "cpu":
        parts = *parts[:3], choose(EFFECTS[:2]) if parts[2] == RANGES[0] else EFFECTS[1]
    port = ported(folder, search(folder, *parts), target, *captured(dtype))
    for _ in range(3):
        points, box, r = on_borders(rng, 60, dtype)
        assert port.agrees_on(points, points[::-1].copy(), box, r), port.reason
    assert any(port.built)
    for wild in np.nan, np.inf, 1e30, 1e9:
        queries = points[:8].copy()
        queries[3, seed % 2] = wild
        port.agrees_on(points, queries, box, r)
        port.agrees_on(np.concatenate([points, queries]), points[:8].copy(), box, r)
    for odd in (box, 0.0), (box, -r), (box, math.nan), (box, math.inf), (-box, r), (0.0, r):
        port.agrees_on(points, points[:8].copy(), *odd)
    assert port.agrees_on(points[:0], points[:0], box, r)


@pytest.mark.parametrize(
    "seed", [*range(5), *(pytest.param(n, marks=pytest.mark.slow) for n in range(5, 64))]
)
def test_the_same_pairs_are_taken_in_the_same_order(tmp_path, seed):
    check_random_search(tmp_path, seed, "cpu")


@needs_cxx
@pytest.mark.slow
@pytest.mark.parametrize("seed", range(5))
def test_the_same_pairs_are_taken_by_cuda(tmp_path, seed):
    check_random_search(tmp_path, seed, "cuda")


@pytest.mark.parametrize(
    "parts",
    [
        {"test": "dx * dx + dy * dy > r"},
        {"test": "dx * dx - dy * dy < r"},
        {"test": "dx + dy < r"},
        {"test": "dx * dx + dy * dy < r or j == 7"},
        {"test": "dx * dx + dy * dy < p[j, 0]"},
        {"test": "not dx * dx + dy * dy + np.log(dx) ** 2 > r"},
        {"before": "out[i] += 1"},
        {"before": "if dx > 3: break"},
        {"before": "if math.log(dx + 5) > 9: continue"},
        {"before": "dx, dy = np.sin(dx), np.sin(dy)"},
        {"effect": "p[j, 0] += 0.5\np[j, 1] += 0.5"},
    ],
    ids=str,
)
def test_far_points_may_matter(tmp_path, parts):
    compiled = Compiled(tmp_path, search(tmp_path, **parts), "cpu", captured())
    assert "cell-lists" not in compiled.ir.changed_by


def weighted(p, weights, r):
    out = np.zeros(len(p))
    for i in range(len(p)):
        distance = np.sqrt(((p - p[i]) ** 2).sum(axis=1))
        out[i] = (weights * (distance < r)).sum() + (np.maximum(r - distance, 0) ** 3).sum()
    return out


def test_a_far_nan_that_is_multiplied_by_zero_still_spreads(tmp_path):
    port = ported(tmp_path, weighted, "cpu", np.zeros((900, 2)), np.zeros(900), 0.1)
    points, weights = np.random.default_rng(0).random((50, 2)), np.ones(50)
    assert port.agrees_on(points, weights, 0.1)
    weights[7] = np.nan
    assert port.agrees_on(points, weights, 0.1)
    assert port.built == [True, False]


def pair_terms(gap, r):
    r2 = np.dot(gap, gap)
    if r2 >= r * r:
        return 0.0, np.zeros(2)
    return r2**2, gap / r2


def by_a_helper(p, r):
    forces, energy = np.zeros_like(p), 0
    for i in range(len(p)):
        for j in range(i):
            part, push = pair_terms(p[i] - p[j], r)
            energy += part
            forces[j] -= push
    return forces, energy


def by_later_rows(p, r):
    forces, touches = np.zeros_like(p), 0
    for i in range(len(p) - 1):
        gaps = p[i] - p[i + 1 :]
        r2 = ((gaps - np.rint(gaps)) ** 2).sum(axis=1)
        inverse = np.where(r2 < r**2, 1 / r2, 0.0)
        touches += np.any(inverse > 500)
        forces[i + 1 :] -= gaps * (inverse**3 * inverse)[:, None]
    return forces, touches


def as_a_list(p, r):
    pairs = []
    for i, (x, y) in enumerate(p):
        for j, (a, b) in enumerate(p):
            if math.hypot(x - a, y - b) < r:
                pairs.append((i, j))
    return pairs


@pytest.mark.parametrize("function", [by_a_helper, by_later_rows, as_a_list])
def test_other_ways_to_write_it(tmp_path, function):
    port = ported(tmp_path, function, "cpu", np.zeros((900, 2)), 0.1)
    points = np.random.default_rng(0).random((40, 2))
    for given, r in (points, 0.1), (points, 1e-4), (points[:1], 0.1):
        assert port.agrees_on(given, r), port.reason
    assert port.built[:2] == [True, True]


@pytest.mark.parametrize("name", radius_searches.SEARCHES)
def test_a_benchmark_agrees(tmp_path, name):
    function, arguments = radius_searches.SEARCHES[name]
    port = ported(tmp_path, function, "cpu", *arguments(2000))
    *arrays, box, _ = arguments(40)
    assert port.agrees_on(*arrays, box, box / 7), port.reason
    assert port.built and all(port.built)


@pytest.mark.gpu
@pytest.mark.parametrize("name", radius_searches.SEARCHES)
def test_a_benchmark_agrees_on_the_gpu(tmp_path, name):
    function, arguments = radius_searches.SEARCHES[name]
    port = Compiled(tmp_path, function, "cuda", arguments(2000)).load()
    *arrays, box, _ = arguments(200)
    assert port.agrees_on(*arrays, box, box / 7), port.reason


@pytest.mark.parametrize("period", [None, 1.0])
def test_each_list_has_all_the_near_points_once_and_in_order(period):
    points = np.random.default_rng(1).random((3, 400))
    points[:, 0] = 1e6 if period is None else -3.5
    starts, listed, farthest, *grid = points_by_cell(
        np, points, [(0.12, period)] * 3, "float64", 1e32, 10**9, 0
    )
    assert farthest > 0 and len(starts) <= 4 * 400 + 2
    for query in points.T:
        cell = np.ravel_multi_index(np.floor(query * grid[:3]).astype(int), grid[3:], "wrap")
        own, gaps = listed[starts[cell] : starts[cell + 1]], points.T - query
        near = np.abs(gaps - np.rint(gaps) * bool(period)).max(axis=1) <= 0.12
        assert {*np.flatnonzero(near)} <= {*own}
        assert all(one < two for one, two in itertools.pairwise(own))
