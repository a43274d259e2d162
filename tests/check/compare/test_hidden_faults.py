"""Faults that the captured inputs hide, and right ports that rely on the inputs' structure."""

from tests.support.comparing import assert_verdict, each_of, right, wrong

STEADY = """
    def work(u):
        u[1:-1, 1:-1] = 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])
    work(np.add.outer(np.arange(40.0), np.arange(30.0)) / 7)
"""
FLAT = """
    def work(x):
        return (np.roll(x, 1) + x + np.roll(x, -1)) / 3
    work(np.ones(100))
"""
CLIPPED = """
    def work(x):
        return np.where(x < 0, 0.1 * x, np.minimum(x, 1.5))
    work(rng.random(1000))
"""
FROST = """
    def work(t):
        return [2 * v if v > -40 else 0.0 for v in t.tolist()]
    work(rng.uniform(15, 25, 300))
"""
COUNT = """
    def work(x, limit):
        return int((x > limit).sum())
    work({}, 0.3)
"""
GAIN = """
    def work(x, gain):
        return gain * np.tanh(x)
    work(rng.normal(size=100), 1.0)
"""
CACHED = """
    memo = {{}}
    def work(x, gain):
        if {0} not in memo:
            memo[{0}] = (x, np.tanh(x))
        return gain * memo[{0}][1]
"""
SORTED = """
    def work(edges, x):
        return (edges[:, None] < x).sum(axis=0)
    work(np.sort(rng.normal(size=100)), rng.normal(size=500))
"""
DEFINITE = """
    def work(a, b):
        return np.linalg.solve(a, b)
    work(np.cov(rng.normal(size=(40, 200))), rng.normal(size=40))
"""
PERMUTATION = """
    def work(order):
        return np.argsort(order)
    work(rng.permutation(1000))
"""
POSITIVE = """
    def work(x, y):
        return np.log(x * y) + np.sqrt(x)
    work(rng.uniform(1, 2, 1000), rng.uniform(1, 2, 1000))
"""
TRIANGULAR = """
    def work(low, b):
        return np.linalg.solve(low, b)
    work(np.tril(rng.random((80, 80))) + 9 * np.eye(80), rng.normal(size=80))
"""
CHECKED = """
    def work(x):
        if (x < 0).any():
            raise ValueError("negative")
        return x * 2
    work(rng.random(100))
"""
ENDLESS = """
    def work(x):
        steps = 0
        while (x != 0).any():
            x, steps = np.floor(x / 2), steps + 1
        return steps
    work(rng.uniform(1, 1000, 100))
"""
BINS = """
    def work(x):
        return np.histogram(x, 16, (0, 1))[0]
    work(rng.random(5000))
"""
AREA = """
    def work(y, x):
        return np.trapezoid(y, x)
    work(rng.normal(size=500), np.linspace(0, 3, 500))
"""
RAMP = """
    def work(u):
        u[1:-1] = 0.5 * (u[2:] + u[:-2])
    work(np.linspace(0, 1, 50))
"""

SQUARES = """
    def work(n, power):
        return sum(k**power for k in range(n))
    work(1000, 2)
"""
ORDERS = """
    def work(orders):
        return sum(order["count"] * order["price"] for order in orders if order["id"] < 5)
    work([dict(id=k, name="a", count=1 + k // 5 * (k % 7), price=1.0 + k % 3) for k in range(30)])
"""

PAIRS = [
    wrong("holds_its_count", SQUARES, "999 * 1000 * 1999 // 6", "other numbers", quick=True),
    right("relies_on_a_choice", SQUARES, "(n - 1) * n * (2 * n - 1) // 6", "1 varied"),
    wrong("field_ignored", ORDERS, "sum(o['price'] for o in orders[:5])", "other numbers"),
    right("relies_on_ids", ORDERS, "sum(o['price'] * o['count'] for o in orders[:5])", "varied"),
    wrong("idle_on_a_fixed_point", STEADY, "None", "perturbed", quick=True),
    wrong("copy_of_a_constant", FLAT, "x.copy()", "perturbed"),
    right("constant_smoothed", FLAT, "np.convolve(np.r_[x[-1], x, x[0]], np.ones(3) / 3, 'valid')"),
    wrong("no_negative_branch", CLIPPED, "np.minimum(x, 1.5)", "perturbed"),
    wrong("no_upper_clip", CLIPPED, "np.maximum(x, 0.1 * x)", "perturbed"),
    right("both_branches", CLIPPED, "np.maximum(x, x / 10).clip(None, 1.5)"),
    wrong("far_branch", FROST, "(2 * t).tolist()", "perturbed"),
    wrong(
        "boundary_in_the_data",
        COUNT.format("rng.integers(0, 10, 999) / 10"),
        "int((x >= limit).sum())",
    ),
    wrong(
        "boundary_not_in_the_data",
        COUNT.format("rng.random(999)"),
        "int((x >= limit).sum())",
        quick=True,
    ),
    right("boundary_kept", COUNT.format("rng.random(999)"), "int((x - limit > 0).sum())"),
    wrong(
        "nan_counted", COUNT.format("rng.random(999)"), "len(x) - int((x <= limit).sum())", "NaN"
    ),
    wrong("gain_ignored", GAIN, "np.tanh(x)", "perturbed"),
    wrong("cached_by_shape", GAIN, CACHED.format("x.shape"), "perturbed"),
    wrong("cached_by_identity", GAIN, CACHED.format("id(x)"), "perturbed", quick=True),
    right("relies_on_order", SORTED, "np.searchsorted(edges, x)"),
    right(
        "relies_on_definiteness",
        DEFINITE,
        "np.linalg.solve((c := np.linalg.cholesky(a)).T, np.linalg.solve(c, b))",
    ),
    right(
        "relies_on_distinctness",
        PERMUTATION,
        "np.bincount(order, np.arange(len(order))).astype(int)",
    ),
    right("relies_on_the_domain", POSITIVE, "np.log(x) + np.log(y) + x ** 0.5"),
    right(
        "relies_on_zeros",
        TRIANGULAR,
        "__import__('scipy.linalg').linalg.solve_triangular(low, b, lower=True)",
    ),
    right("relies_on_the_range", BINS, "np.bincount((16 * x).astype(int), minlength=16)"),
    right("relies_on_even_steps", AREA, "(y.sum() - (y[0] + y[-1]) / 2) * (x[1] - x[0])"),
    wrong("idle_on_a_ramp", RAMP, "None", "perturbed"),
    wrong("validation_dropped", CHECKED, "x * 2", "exception"),
    right("original_hangs_on_negatives", ENDLESS, "int(np.log2(x.max())) + 1"),
]


@each_of(PAIRS)
def test_pair(pair, tmp_path_factory):
    assert_verdict(pair, tmp_path_factory)
