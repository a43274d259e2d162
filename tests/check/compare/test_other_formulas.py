"""Ports that work the answer out in another way, rightly or nearly so."""

from tests.support.comparing import assert_verdict, each_of, right, wrong


def program(result, data):
    return f"def work(x):\n    return {result}\nwork({data})\n"


GAPS = program("np.nanmean(x, axis=0)", "rng.normal(size=(400, 30))")
PRODUCT = program("x @ x.T", "rng.normal(size=(200, 300)).astype('f4')")
RUNNING = program("np.exp(-x * x).cumsum()", "rng.normal(size=5000)")
POWERS = program(
    "sum(c * x**k for k, c in enumerate([1, -5, 10, -10, 5, -1]))", "rng.random(900) * 2"
)
DISTANCES = program("((x[:, None] - x) ** 2).sum(2)", "rng.normal(size=(200, 8))")

PAIRS = [
    right("gaps_counted_out", GAPS, "np.where(x == x, x, 0).sum(0) / (x == x).sum(0)"),
    wrong("gaps_not_expected", GAPS, "x.mean(axis=0)", "perturbed", quick=True),
    wrong("half_precision_inside", PRODUCT, "(y := x.astype('f2').astype('f4')) @ y.T"),
    wrong("single_precision_inside", RUNNING, "np.exp(-x * x).astype('f4').cumsum(dtype=float)"),
    right("horner_near_a_root", POWERS, "np.polyval([-1, 5, -10, 10, -5, 1], x)"),
    right("expanded_square", DISTANCES, "(n := (x * x).sum(1))[:, None] + n - 2 * x @ x.T"),
]


@each_of(PAIRS)
def test_pair(pair, tmp_path_factory):
    assert_verdict(pair, tmp_path_factory)
