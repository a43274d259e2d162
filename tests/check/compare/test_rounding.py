"""Rounding passes, at any scale. Anything more does not."""

import pytest

from tests.support.comparing import assert_verdict, captured, each_of, right, untold, wrong


def program(expression, **arguments):
    call = ", ".join(arguments.values())
    return f"def work({', '.join(arguments)}):\n    return {expression}\nwork({call})\n"


SUM = program("x.sum()", x="rng.normal(size=1_000_000)")
SUM32 = program("float(x.sum())", x="rng.random(1_000_000, dtype='f4')")
WIDE_SUM = program("x.sum(axis=1, dtype='f8')", x="rng.random((50, 20_000), dtype='f4')")
TAILS = program("np.exp(-x * x)", x="rng.uniform(0, 12, 100_000)")
HUGE = program("x * x / 3", x="rng.uniform(1e100, 1e101, 1000)")
MILLIONS = program("x * 1.5 + 1", x="rng.random(3_000_000)")
PRODUCT = program("a @ b", a="rng.normal(size=(120, 700))", b="rng.normal(size=(700, 90))")
PRODUCT32 = program(
    "np.maximum(a @ b, 0)",
    a="rng.normal(size=(120, 700)).astype('f4')",
    b="rng.normal(size=(700, 90)).astype('f4')",
)
CONVOLUTION = program("np.convolve(x, k)", x="rng.normal(size=50_000)", k="rng.normal(size=301)")
WHOLE_FFT = program("np.fft.rfft(x)", x="rng.integers(0, 256, 1 << 15).astype(float)")
SOLVE = program("np.linalg.solve(a, b)", a="rng.normal(size=(200, 200))", b="rng.normal(size=200)")
VARIANCE = program("(x * x).mean() - x.mean() ** 2", x="1e5 + rng.normal(size=10_000)")
RESIDUE = program("(x - x.mean()).mean()", x="rng.uniform(1, 2, 10_000)")
LOGS = program("np.log(x)", x="np.r_[rng.normal(size=100), 0]")
WINDOW = program("np.convolve(x, np.ones(50) / 50, 'valid')", x="rng.normal(size=100_000)")
SMALL = program("np.expm1(x)", x="10 ** rng.uniform(-14, 0, 1000)")
LEVEL = program("np.diff(x * 0.3 + y)", x="np.ones(1000)", y="np.full(1000, 0.7)")
TENTHS = program("x.sum()", x="np.full(1_000_000, 0.1)")
BLUR = program("np.convolve(x, k)", x="rng.random(2000)", k="np.exp(-np.linspace(-4, 4, 49) ** 2)")
TRANSPOSED = program("(x * 3).T", x="rng.normal(size=(200, 300))")
STD = program("x.std(axis=0)", x="rng.normal(size=(20_000, 3))")
SERIES = """
    def work(n):
        total = 0.0
        for k in range(1, n):
            total += (-1) ** k / k
        return total
    work(200_000)
"""
CHAOS = """
    def work(x, steps):
        for _ in range(steps):
            x = 3.9 * x * (1 - x)
        return x
    work({}, 200)
"""
CHAOS_PORT = """
    def work(x, steps):
        for _ in range(steps):
            x = {}
        return x
"""
SCATTERED_CHAOS = CHAOS.format("rng.random(500)")
# Only inputs that are moved by more than some amount make it chaotic, and its errors then soar.
BLOWS_UP = """
    def work(x):
        steps = 1 if np.allclose(x, np.linspace(0.1, 0.9, 50) ** 2, 0, {}) else 200
        y = np.abs(np.sin(x))
        for _ in range(steps):
            y = {}
        return {}
"""


def blown_up(calm, result):
    original = BLOWS_UP.format(calm, "3.9 * y * (1 - y)", result)
    far_off = f"{result} * (1e9 if steps > 1 else 1)"
    call = "    work(np.linspace(0.1, 0.9, 50) ** 2)"
    never = '    GPUBENCH_NEVER_GIVEN = ["ties", "edges", "nan"]\n'
    return original + call, BLOWS_UP.format(calm, "3.9 * (y - y * y)", far_off) + never


DIFFUSION = """
    def work(u, steps):
        for _ in range(steps):
            u[1:-1] += 0.2 * (u[2:] - 2 * u[1:-1] + u[:-2])
    work(rng.normal(size=2000), 300)
"""
DIFFUSION_PORT = """
    def work(u, steps):
        for _ in range({}):
            u[1:-1] = 0.6 * u[1:-1] + 0.2 * (u[2:] + u[:-2])
"""
SOLVER = """
    import scipy.sparse as sp
    from scipy.sparse.linalg import cg
    def work(a, b):
        return cg(a, b, rtol=1e-11)[0]
    work(sp.diags([-1, 2.1, -1], [-1, 0, 1], (500, 500), "csr"), rng.normal(size=500))
"""

PAIRS = [
    right("sum_in_sequence", SUM, "x.cumsum()[-1]", quick=True),
    wrong("sum_of_float32s", SUM, "x.astype('f4').sum(dtype='f8')"),
    wrong("sum_without_last", SUM, "x[:-1].sum()"),
    right("float32_sum_in_blocks", SUM32, "float(x.reshape(1000, -1).sum(axis=0).cumsum()[-1])"),
    wrong("float32_sum_without_tail", SUM32, "float(x[:-1024].sum())"),
    right("wide_sum_reversed", WIDE_SUM, "x[:, ::-1].astype('f8').cumsum(axis=1)[:, -1].copy()"),
    wrong("wide_sum_made_narrow", WIDE_SUM, "x.sum(axis=1).astype('f8')"),
    right("tails_by_power", TAILS, "np.exp(-x) ** x"),
    wrong("tails_flushed", TAILS, "np.where(x > 9, 0, np.exp(-x * x))", quick=True),
    wrong("one_tail_element", TAILS, "np.exp(-x * x) * (1 + 1e-7 * (x == x.max()))", "1 of"),
    right("huge", HUGE, "x / 3 * x"),
    wrong("huge_short_constant", HUGE, "x * x * 0.3333333333"),
    wrong(
        "one_among_millions",
        MILLIONS,
        "x * 1.5 + 1 + 1e-9 * (np.arange(x.size) == 2_345_678)",
        "[2345678]",
    ),
    right("product_by_loops", PRODUCT, "np.einsum('ik,kj->ij', a[:, ::-1], b[::-1])"),
    wrong(
        "product_in_float32", PRODUCT, "(a.astype('f4') @ b.astype('f4')).astype('f8')", quick=True
    ),
    right("float32_product", PRODUCT32, "sum(np.outer(p, q) for p, q in zip(a.T, b)).clip(0)"),
    wrong("float16_product", PRODUCT32, "np.maximum(a.astype('f2').astype('f4') @ b, 0)"),
    right(
        "convolution_by_fft",
        CONVOLUTION,
        "np.fft.irfft(np.fft.rfft(x, 65536) * np.fft.rfft(k, 65536))[: len(x) + len(k) - 1]",
    ),
    right("fft_of_whole_numbers", WHOLE_FFT, "np.fft.fft(x / 3)[: len(x) // 2 + 1] * 3"),
    right("solve_by_inverse", SOLVE, "np.linalg.inv(a) @ b"),
    wrong("solve_with_ridge", SOLVE, "np.linalg.solve(a + 1e-9 * np.eye(len(a)), b)"),
    right("variance_without_cancelling", VARIANCE, "x.var()"),
    right("residue", RESIDUE, "(x[::-1] - x.cumsum()[-1] / len(x)).mean()"),
    wrong("residue_of_median", RESIDUE, "(x - np.median(x)).mean()"),
    right("same_nan_places", LOGS, "np.log2(x) * np.log(2)"),
    wrong("nan_replaced", LOGS, "np.where(x < 0, -np.inf, np.log(x))"),
    right("window_by_running_sum", WINDOW, "((c := np.r_[0, x.cumsum()])[50:] - c[:-50]) / 50"),
    wrong("port_cancels", SMALL, "np.exp(x) - 1"),
    right("zero_by_symmetry", LEVEL, "x[1:] * 0.3 - y[:-1] + y[1:] - x[:-1] * 0.3"),
    wrong("zero_missed", LEVEL, "np.diff(x * 0.3 + y) + 1e-10"),
    right("equal_terms_in_sequence", TENTHS, "x.cumsum()[-1]"),
    wrong("equal_terms_in_float32", TENTHS, "x.astype('f4').sum(dtype='f8')"),
    right("faint_tails_by_fft", BLUR, "np.fft.irfft(np.fft.rfft(x, 2048) * np.fft.rfft(k, 2048))"),
    right("column_major", TRANSPOSED, "(x + x + x).T"),
    wrong("degrees_of_freedom", STD, "x.std(axis=0, ddof=1)"),
    right("no_float_inputs", SERIES, "float(((-1.0) ** np.arange(1, n) / np.arange(1, n)).sum())"),
    right(
        "chaos_bit_exact", SCATTERED_CHAOS, CHAOS_PORT.format("(1 - x) * (x * 3.9)"), "bit for bit"
    ),
    untold(
        "chaos_reordered",
        SCATTERED_CHAOS,
        CHAOS_PORT.format("3.9 * (x - x * x)"),
        "bit-exact",
        True,
    ),
    right("blown_up_unless_slightly_perturbed", *blown_up(0.002, "y")),
    wrong("far_off_on_any_perturbed_input", *blown_up(1e-12, "y")),
    wrong("steady_and_wrong_beside_a_blow_up", *blown_up(0.002, "y, x")),
    untold("chaos_from_round_start", CHAOS.format("0.2"), CHAOS_PORT.format("3.9 * (x - x * x)")),
    right("diffusion_regrouped", DIFFUSION, DIFFUSION_PORT.format("steps")),
    wrong("diffusion_one_step_short", DIFFUSION, DIFFUSION_PORT.format("steps - 1")),
    right("solver_made_direct", SOLVER, "np.linalg.solve(a.toarray(), b)", "solver-tolerance"),
    wrong(
        "solver_loosened",
        SOLVER,
        "__import__('scipy.sparse.linalg').sparse.linalg.cg(a, b, rtol=1e-6)[0]",
    ),
]


@each_of(PAIRS)
def test_pair(pair, tmp_path_factory):
    assert_verdict(pair, tmp_path_factory)


@pytest.mark.parametrize(("rtol", "correct"), [(1e-6, True), (1e-12, False), (1e6, None)])
def test_a_given_tolerance_replaces_the_derived_one(rtol, correct, tmp_path_factory):
    found = captured(HUGE, tmp_path_factory).compare("x * x * 0.3333333333", rtol=rtol)
    assert found.correct is correct
    assert found.tolerance == f"as given: rtol {rtol:g}, atol 0"
