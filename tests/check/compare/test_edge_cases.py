"""Ports that are wrong only for ties, bin edges, repeated indices, NaN or large integers.

No captured call has such data. Each program has a right port too, which must still pass.
"""

import textwrap
import types

from tests.support.comparing import assert_verdict, each_of, right, wrong
from workbench.guest.compare.reading import Reading


def program(parameters, body, call, before=""):
    body = textwrap.indent(textwrap.dedent(body).strip(), "    ")
    return f"{before}\ndef work({parameters}):\n{body}\nwork({call})\n"


def port(parameters, *lines):
    return f"def work({parameters}):\n" + "".join(f"    {line}\n" for line in lines)


NEAREST = program(
    "x, centres",
    """
    out = np.zeros(len(x), np.int64)
    for i in range(len(x)):
        best = np.inf
        for k in range(len(centres)):
            d = abs(x[i] - centres[k])
            if d < best:
                best, out[i] = d, k
    return out
    """,
    "rng.random(500) * 10, rng.random(8) * 10",
)
ASSIGN = program(
    "points, centres",
    """
    labels = np.empty(len(points), np.int64)
    for i, p in enumerate(points):
        best, labels[i] = 1e300, -1
        for k, c in enumerate(centres):
            d = (p[0] - c[0]) ** 2 + (p[1] - c[1]) ** 2
            if d < best:
                best, labels[i] = d, k
    return labels
    """,
    "rng.normal(size=(400, 2)), rng.normal(size=(5, 2))",
)
SQUARES = "((points**2).sum(1)[:, None] - 2 * points @ centres.T + (centres**2).sum(1))"
FIRST_PEAK = program(
    "x",
    """
    at = 0
    for i in range(len(x)):
        if x[i] > x[at]:
            at = i
    return at
    """,
    "rng.normal(size=900)",
)
RANKING = program(
    "scores",
    "return np.array(sorted(range(len(scores)), key=lambda i: -scores[i]))",
    "rng.random(300)",
)
ANY_ORDER = program("scores", "return np.argsort(scores)", "rng.random(300)")
CRESTS = program(
    "x",
    "return [i for i in range(1, len(x) - 1) if x[i - 1] < x[i] and x[i] >= x[i + 1]]",
    "rng.normal(size=600)",
)
CLOSE_PAIRS = program(
    "p, reach",
    """
    count = 0
    for i in range(len(p)):
        for j in range(i):
            dx, dy = p[i, 0] - p[j, 0], p[i, 1] - p[j, 1]
            count += int(dx * dx + dy * dy <= reach * reach)
    return count
    """,
    "rng.random((120, 2)) * 3, 0.73",
)
DISTANCES = "np.sqrt(((p[:, None] - p) ** 2).sum(2))"
ENERGY = program(
    "p, cut",
    """
    total = 0.0
    for i in range(len(p)):
        for j in range(i):
            r2 = float(((p[i] - p[j]) ** 2).sum())
            if r2 < cut * cut:
                total += 1 / r2
    return total
    """,
    "rng.random((90, 3)) * 6, 2.5",
)
PAIR_R2 = "r2 = ((p[:, None] - p) ** 2).sum(2)[np.tril_indices(len(p), -1)]"
WINS = program(
    "a, b",
    "return sum(1 for u, v in zip(a, b) if u >= v)",
    "rng.normal(50, 9, 700), rng.normal(52, 9, 700)",
)
BEST_SCORE = program(
    "scores",
    """
    at = 0
    for i, s in enumerate(scores):
        if s >= scores[at]:
            at = i
    return at
    """,
    "rng.integers(0, 10**7, 300)",
)

BIN_OF = program(
    "x, edges",
    """
    out = np.zeros(len(x), np.int64)
    for i in range(len(x)):
        for e in edges:
            if x[i] >= e:
                out[i] += 1
    return out
    """,
    "rng.random(500) * 10, np.arange(0.0, 10.0)",
)
GRADES = program(
    "x",
    "return np.array([sum(1 for limit in LIMITS if v > limit) for v in x])",
    "rng.random(500) * 100",
    "LIMITS = (33.3, 51.7, 88.1)",
)
HISTOGRAM = program(
    "x, low, high, n",
    """
    counts = np.zeros(n, np.int64)
    for v in x:
        if low <= v < high:
            counts[int((v - low) / (high - low) * n)] += 1
    return counts
    """,
    "rng.normal(size=900), -2.0, 2.0, 16",
)
TENTHS = program(
    "x, width",
    "return np.array([int(v / width) for v in x])",
    "rng.random(800) * 7, 0.1",
)
ROUNDED = program("x", "return np.array([int(v + 0.5) for v in x])", "rng.random(600) * 900")
TO_EVEN = program("x", "return np.rint(x) * 2", "rng.random(600) * 900")
LATEST = program(
    "times, events",
    """
    out, k = np.zeros(len(events), np.int64), 0
    for i, t in enumerate(events):
        while k < len(times) and times[k] <= t:
            k += 1
        out[i] = k
    return out
    """,
    "np.sort(rng.random(200)), np.sort(rng.random(300))",
)
INTERPOLATE = program(
    "x, knots, values",
    """
    out = np.empty(len(x))
    for i, v in enumerate(x):
        k = 0
        while k < len(knots) - 2 and knots[k + 1] < v:
            k += 1
        t = min(max((v - knots[k]) / (knots[k + 1] - knots[k]), 0.0), 1.0)
        out[i] = values[k] + t * (values[k + 1] - values[k])
    return out
    """,
    "rng.random(300), np.sort(rng.random(20)), rng.random(20)",
)

DEPOSIT = program(
    "idx, w, n",
    """
    out = np.zeros(n)
    for i in range(len(idx)):
        out[idx[i]] += w[i]
    return out
    """,
    "rng.permutation(500), rng.random(500), 500",
)
TALLEST = program(
    "cells, heights, top",
    """
    for cell, h in zip(cells, heights):
        if h > top[cell]:
            top[cell] = h
    """,
    "rng.choice(900, 300, replace=False), rng.random(300), np.zeros(900)",
)
SPRINGS = program(
    "links, x",
    """
    force = np.zeros(len(x))
    for a, b in links:
        force[a] += x[b] - x[a]
        force[b] -= x[b] - x[a]
    return force
    """,
    "np.column_stack([np.arange(199), np.arange(1, 200)]), rng.random(200)",
)
SPRING_START = ("a, b = links.T", "force, pull = np.zeros(len(x)), x[b] - x[a]")
INVERSE = program(
    "order",
    """
    inverse = np.zeros_like(order)
    for i in range(len(order)):
        inverse[order[i]] = i
    return inverse
    """,
    "rng.permutation(400)",
)
ROW_SUMS = program(
    "starts, values",
    """
    out = np.zeros(len(starts) - 1)
    for row in range(len(out)):
        for k in range(starts[row], starts[row + 1]):
            out[row] += values[k]
    return out
    """,
    "np.arange(0, 601, 6), rng.random(600)",
)

PEAK = program(
    "x",
    """
    best = -np.inf
    for v in x:
        if v > best:
            best = v
    return best
    """,
    "rng.random(500) * 10",
)
ROW_LOWS = program(
    "table",
    """
    out = np.zeros(len(table), np.int64)
    for i, row in enumerate(table):
        low = np.inf
        for j, v in enumerate(row):
            if v < low:
                low, out[i] = v, j
    return out
    """,
    "rng.random((80, 12))",
)
IN_BAND = program(
    "x, low, high",
    "return np.array([low < v < high for v in x])",
    "rng.normal(size=500), -0.7, 1.1",
)
SCALED = program(
    "x",
    """
    top = 0.0
    for v in x:
        top = max(top, abs(v))
    return x / top
    """,
    "rng.normal(size=500)",
)
COLUMN_MEANS = program("table", "return table.mean(0)", "rng.random((200, 30))")
RECORDS = program("x", "return np.maximum.accumulate(x)", "rng.normal(size=500).cumsum()")
GOOD_MEAN = program(
    "x",
    """
    good = [v for v in x if np.isfinite(v)]
    return np.float64(sum(good) / len(good))
    """,
    "rng.random(500)",
)
SMOOTHED = program(
    "x, taps",
    """
    out = np.zeros(len(x))
    for i in range(len(x)):
        for k in range(len(taps)):
            if i - k >= 0:
                out[i] += taps[k] * x[i - k]
    return out
    """,
    "rng.normal(size=400), rng.random(9)",
)

BLEND = program(
    "a, b",
    "return np.array([(int(u) + int(v)) // 2 for u, v in zip(a, b)], np.uint8)",
    "rng.integers(0, 120, 500, np.uint8), rng.integers(0, 120, 500, np.uint8)",
)
REVENUE = program(
    "price, sold",
    "return np.array([int(p) * int(n) for p, n in zip(price, sold)])",
    "rng.integers(1, 9000, 400, np.int32), rng.integers(1, 900, 400, np.int32)",
)
GAPS = program(
    "stamps",
    "return np.array([abs(b - a) for a, b in zip(stamps, stamps[1:])])",
    "rng.integers(0, 10**6, 400)",
)
TALLY = program(
    "codes",
    """
    seen = {}
    for code in codes.tolist():
        seen[code] = seen.get(code, 0) + 1
    return max(seen.values())
    """,
    "rng.integers(0, 200, 900, np.int32)",
)
CHAOS = program(
    "x, rate",
    """
    for _ in range(12):
        x = np.where(x < 0.5, rate * x, rate * (1 - x))
    return x
    """,
    "rng.random(300), 1.9",
)

ELIMINATION = program(
    "a, b",
    """
    m = np.column_stack([a, b])
    for k in range(len(m)):
        best = k + np.abs(m[k:, k]).argmax()
        m[[k, best]] = m[[best, k]]
        m[k] /= m[k, k]
        m -= np.outer(m[:, k] - np.eye(len(m))[k], m[k])
    return m[:, -1].copy()
    """,
    "rng.normal(size=(20, 20)), rng.normal(size=20)",
)

PAIRS = [
    # Ties
    right("solved_by_a_library", ELIMINATION, "np.linalg.solve(a, b)"),
    right("nearest", NEAREST, "np.abs(x[:, None] - centres).argmin(1)", quick=True),
    wrong(
        "nearest_takes_the_last",
        NEAREST,
        "len(centres) - 1 - np.abs(x[:, None] - centres[::-1]).argmin(1)",
        quick=True,
    ),
    right("assign_by_expanded_squares", ASSIGN, f"{SQUARES}.argmin(1)"),
    wrong("assign_takes_the_last", ASSIGN, f"len(centres) - 1 - {SQUARES}[:, ::-1].argmin(1)"),
    right("first_peak", FIRST_PEAK, "int(np.nanargmax(x))"),
    wrong("last_peak", FIRST_PEAK, "len(x) - 1 - int(np.nanargmax(x[::-1]))"),
    right("stable_ranking", RANKING, "np.argsort(-scores, kind='stable')"),
    wrong("reversed_ranking", RANKING, "np.argsort(scores, kind='stable')[::-1].copy()"),
    right("order_left_open", ANY_ORDER, "np.argsort(scores, kind='stable')"),
    right(
        "crests", CRESTS, "(np.flatnonzero((x[:-2] < x[1:-1]) & (x[1:-1] >= x[2:])) + 1).tolist()"
    ),
    wrong(
        "crests_without_plateaus",
        CRESTS,
        "(np.flatnonzero((x[:-2] < x[1:-1]) & (x[1:-1] > x[2:])) + 1).tolist()",
    ),
    right("close_pairs", CLOSE_PAIRS, f"int(np.tril({DISTANCES} <= reach, -1).sum())"),
    wrong("close_pairs_strictly", CLOSE_PAIRS, f"int(np.tril({DISTANCES} < reach, -1).sum())"),
    wrong(
        "close_pairs_never_coincide",
        CLOSE_PAIRS,
        f"int((({DISTANCES} <= reach) & ({DISTANCES} > 0)).sum()) // 2",
    ),
    right("energy", ENERGY, port("p, cut", PAIR_R2, "return float((1 / r2[r2 < cut**2]).sum())")),
    wrong(
        "energy_at_the_cut",
        ENERGY,
        port("p, cut", PAIR_R2, "return float((1 / r2[r2 <= cut**2]).sum())"),
    ),
    right("wins", WINS, "int((a - b >= 0).sum())"),
    wrong("wins_without_draws", WINS, "int((a > b).sum())"),
    right("last_best_score", BEST_SCORE, "len(scores) - 1 - int(scores[::-1].argmax())"),
    wrong("first_best_score", BEST_SCORE, "int(scores.argmax())"),
    right(
        "tent_map",
        CHAOS,
        port("x, rate", "for _ in range(12): x = rate * (0.5 - abs(x - 0.5))", "return x"),
    ),
    # Bin edges
    right("bin_of", BIN_OF, "np.searchsorted(edges, x, side='right')", quick=True),
    wrong("bin_of_left", BIN_OF, "np.searchsorted(edges, x, side='left')", quick=True),
    right("grades", GRADES, "np.digitize(x, (33.3, 51.7, 88.1), right=True)"),
    wrong("grades_at_a_limit", GRADES, "np.digitize(x, (33.3, 51.7, 88.1))"),
    right("histogram", HISTOGRAM, "np.histogram(x[x < high], n, (low, high))[0]"),
    wrong("histogram_closed_at_the_top", HISTOGRAM, "np.histogram(x, n, (low, high))[0]"),
    right("tenths_by_reciprocal", TENTHS, "(x * (1 / width)).astype(int)"),
    wrong("tenths_by_ceiling", TENTHS, "np.ceil(x / width).astype(int) - 1"),
    right("halves_up", ROUNDED, "np.trunc(x + 0.5).astype(int)"),
    wrong("halves_to_even", ROUNDED, "np.rint(x).astype(int)"),
    right("to_even", TO_EVEN, "np.round(x) * 2"),
    wrong("not_to_even", TO_EVEN, "np.floor(x + 0.5) * 2"),
    right("latest", LATEST, "np.searchsorted(times, events, 'right')"),
    wrong("latest_before", LATEST, "np.searchsorted(times, events)"),
    right("interpolate", INTERPOLATE, "np.interp(x, knots, values)"),
    # Repeated indices
    right("deposit", DEPOSIT, "np.bincount(idx, w, n)", quick=True),
    wrong(
        "deposit_loses_repeats",
        DEPOSIT,
        port("idx, w, n", "out = np.zeros(n)", "out[idx] += w", "return out"),
        quick=True,
    ),
    right("tallest", TALLEST, port("cells, heights, top", "np.fmax.at(top, cells, heights)")),
    wrong(
        "tallest_keeps_the_last",
        TALLEST,
        port("cells, heights, top", "top[cells] = np.fmax(top[cells], heights)"),
    ),
    right(
        "springs",
        SPRINGS,
        port(
            "links, x",
            *SPRING_START,
            "np.add.at(force, a, pull)",
            "np.add.at(force, b, -pull)",
            "return force",
        ),
    ),
    wrong(
        "springs_only_in_a_chain",
        SPRINGS,
        port("links, x", *SPRING_START, "force[a] += pull", "force[b] -= pull", "return force"),
    ),
    right("inverse_of_a_permutation", INVERSE, "np.argsort(order)", quick=True),
    right(
        "row_sums",
        ROW_SUMS,
        "np.bincount(np.repeat(np.arange(len(starts) - 1), np.diff(starts)), values)",
    ),
    wrong("row_sums_with_no_empty_row", ROW_SUMS, "np.add.reduceat(values, starts[:-1])"),
    # NaN and infinity
    right("peak", PEAK, "np.nanmax(x)", quick=True),
    wrong("peak_lets_nan_win", PEAK, "x.max()", quick=True),
    right(
        "peak_never_given_nan",
        PEAK,
        "GPUBENCH_NEVER_GIVEN = ['nan']\n" + port("x", "return x.max()"),
    ),
    right("row_lows", ROW_LOWS, "np.nanargmin(table, 1)"),
    wrong("row_lows_let_nan_win", ROW_LOWS, "table.argmin(1)"),
    right("in_band", IN_BAND, "(low < x) & (x < high)"),
    wrong("not_out_of_band", IN_BAND, "~((x <= low) | (x >= high))"),
    right("scaled", SCALED, "x / np.nanmax(np.abs(x))"),
    wrong("scaled_by_nan", SCALED, "x / np.abs(x).max()"),
    right("column_means", COLUMN_MEANS, "np.full(len(table), 1 / len(table)) @ table"),
    wrong("column_means_hide_nan", COLUMN_MEANS, "np.nanmean(table, 0)"),
    wrong("records_hide_nan", RECORDS, "np.fmax.accumulate(x)"),
    right("good_mean", GOOD_MEAN, "x[np.isfinite(x)].mean()"),
    wrong("good_mean_takes_infinity", GOOD_MEAN, "np.nanmean(x)"),
    right(
        "smoothed_by_fft",
        SMOOTHED,
        "np.fft.irfft(np.fft.rfft(x, 1024) * np.fft.rfft(taps, 1024))[: len(x)].copy()",
    ),
    # Integer limits
    right("blend", BLEND, "(a >> 1) + (b >> 1) + (a & b & 1)", quick=True),
    wrong("blend_wraps", BLEND, "(a + b) // 2", quick=True),
    right("revenue", REVENUE, "price.astype(int) * sold"),
    wrong("revenue_in_32_bits", REVENUE, "(price * sold).astype(int)"),
    right("gaps", GAPS, "np.abs(np.diff(stamps))"),
    wrong("gaps_in_float32", GAPS, "np.abs(np.diff(stamps.astype('f4'))).astype(int)"),
    right("tally_by_table", TALLY, "int(np.bincount(codes).max())"),
]


@each_of(PAIRS)
def test_pair(pair, tmp_path_factory):
    assert_verdict(pair, tmp_path_factory)


def test_what_a_top_level_loop_leaves_behind_does_not_choose_the_cases(tmp_path):
    """Or the original's worker would vary the inputs otherwise than the port's does."""
    loop = "for k in range(n):\n    gap = 0.37 * k\n    near = limit < gap\n"
    (tmp_path / "app.py").write_text(loop)
    code, module = compile(loop, str(tmp_path / "app.py"), "exec"), {"n": 9, "limit": 2.5}

    def read():
        reading = Reading(types.FunctionType(code, module), {"n": 9}, str(tmp_path))
        return reading.numbers(), reading.thresholds()

    before = read()
    exec(code, module)
    assert read() == before and {0.37, 2.5} <= {*before[0]}
