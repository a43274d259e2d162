"""Right ports that differ from the original in what nobody can rely on, and their wrong twins."""

from tests.support.comparing import assert_verdict, each_of, right, wrong

NORMAL = """
    from scipy.stats import norm
    def work(z):
        return norm.cdf(z) + norm.pdf(z)
    work(rng.normal(size=200))
"""
NORMAL_PORT = """
    from scipy.special import ndtr
    def work(z):
        return ndtr(z) + np.exp(-z * z / 2) / np.sqrt({} * np.pi)
"""
BAR = """
    import sys, time
    def work(x):
        for step in range(3):
            sys.stderr.write(f"\\r{step}/3 [{time.perf_counter():.6f}it/s]")
        sys.stderr.write("\\n")
        print("total", len(x), file=sys.stderr)
        return x * 2
    work(rng.normal(size=200))
"""
BAR_PORT = """
    import sys
    def work(x):
        print("total", {}, file=sys.stderr)
        return x + x
"""
SPECTRUM = """
    def work(x):
        return np.fft.fft(x).{}
    work({})
"""
TONE = SPECTRUM.format("real", "np.cos(2 * np.pi * 5 * np.arange(240) / 240)")
PULSE = SPECTRUM.format("real", "1.0 * (np.arange(240) % 24 < 12)")
SPIKES = """
    def work(x):
        return np.fft.irfft(np.fft.rfft(x) * np.fft.rfft(x[::-1]))
    work(np.tile([3.0, 0, 0, 0, 0, 0], 40))
"""
STACKED = """
    def work(a):
        v = np.linalg.eigh(a @ a.transpose(0, 2, 1))[1]
        return {}
    work(rng.normal(size=(50, 3, 3)))
"""
STACKED_PORT = """
    def work(a):
        v = np.linalg.eigh(a @ a.transpose(0, 2, 1))[1]
        v *= np.random.default_rng(0).choice([-1, 1], (50, 1, 3))
        {}
        return {}
"""
AXES, HEIGHTS = "v[:, :, -1].copy(), v[:, :, 0].copy()", "v[:, 2, -1].copy()"
UPRIGHT = "v[:, :, 0] * np.sign(v[:, 2:, 0])"

PLOT = """
    import matplotlib
    matplotlib.use("Agg")
    import matplotlib.pyplot as plt
    def work(x, ax):
        y = {}
        {}
"""
ON_AXES = "ax.cla(); ax.scatter(x, x, c=y); ax.figure.canvas.draw(); return ax.imshow([x * y])"
PLOTTING = PLOT.format("x * 0.3", ON_AXES) + "    work(rng.normal(size=50), plt.subplots()[1])"
LEFT_OPEN = PLOT.format("x * 0.3", "plt.plot(y)") + "    work(rng.normal(size=50), None)"
TIMED = """
    import datetime, time
    from time import perf_counter
    def work(x):
        began = perf_counter()
        y = {}
        print(datetime.datetime.now(), f"{{perf_counter() - began:.6f}} s", time.time_ns())
        return y, perf_counter() - began
"""
TIMING = TIMED.format("x * 2") + "    work(rng.normal(size=50))"
RESIDUAL = """
    def work(x):
        y = {}
        print(f"mean {{y.mean():10.2e}}")
        return y
"""
CENTRING = RESIDUAL.format("x - x.mean()") + "    work(rng.normal(size=500))"

TENTHS = """
    def work(x):
        for k in range(1, 40):
            print("at", k * 0.1, x[k] / 3, 2.5)
    work(rng.normal(size=200))
"""
TENTHS_PORT = """
    def work(x):
        for k in range(1, 40):
            print("at", {}, x[k] / 3, {})
"""
PAIRS = [
    right("printed_short_or_in_full", TENTHS, TENTHS_PORT.format("k / 10", "2.5"), quick=True),
    wrong("printed_short_and_wrong", TENTHS, TENTHS_PORT.format("k / 10 + (k == 3)", "2.5")),
    wrong("printed_long_and_wrong", TENTHS, TENTHS_PORT.format("k * 0.1", "2.5 + 1e-9 / 3")),
    wrong("printed_in_another_format", TENTHS, TENTHS_PORT.format("k * 0.1", "'%.15f' % 2.5")),
    right("plot_on_axes", PLOTTING, PLOT.format("x / 10 * 3", ON_AXES)),
    wrong("colours_on_axes", PLOTTING, PLOT.format("x * 0.3001", ON_AXES), "_A"),
    right("plot_left_open", LEFT_OPEN, PLOT.format("x / 10 * 3", "plt.plot(y)")),
    wrong(
        "wrong_plot_left_open",
        LEFT_OPEN,
        PLOT.format("x * 0.31", "plt.plot(y)"),
        "figure 1",
        quick=True,
    ),
    right("times_itself", TIMING, TIMED.format("x + x"), quick=True),
    wrong("times_a_wrong_result", TIMING, TIMED.format("x * 2.001")),
    right("printed_residual", CENTRING, RESIDUAL.format("x - sum(x) / len(x)")),
    wrong("printed_residual_of_a_bias", CENTRING, RESIDUAL.format("x - x.mean() + 1e-11")),
    right("normal_without_scipy_stats", NORMAL, NORMAL_PORT.format(2), quick=True),
    wrong("normal_scaled_wrongly", NORMAL, NORMAL_PORT.format(2.001)),
    right("no_progress_bar", BAR, BAR_PORT.format("len(x)"), quick=True),
    wrong("logged_value_beside_a_bar", BAR, BAR_PORT.format("len(x) + 1"), "stderr"),
    right("noise_beside_a_tone", TONE, "np.fft.ifft(x * len(x)).real"),
    right("noise_beside_harmonics", PULSE, "np.fft.ifft(x / 3).real * 720"),
    right(
        "noise_between_spikes",
        SPIKES,
        "np.fft.ifft(np.fft.fft(x) * np.fft.fft(x[::-1])).real.copy()",
    ),
    wrong("offset_beside_harmonics", PULSE, "np.fft.fft(x).real + 1e-9"),
    right(
        "stacked_axes",
        STACKED.format(AXES),
        STACKED_PORT.format("", AXES),
        "vector-signs",
        quick=True,
    ),
    right("stacked_heights", STACKED.format(HEIGHTS), STACKED_PORT.format("", HEIGHTS)),
    right("stacked_whole", STACKED.format("v"), STACKED_PORT.format("", "v")),
    wrong(
        "stacked_axes_mirrored", STACKED.format(AXES), STACKED_PORT.format("v[:, 0] *= -1", AXES)
    ),
    wrong(
        "stacked_not_upright", STACKED.format(UPRIGHT), STACKED_PORT.format("", "v[:, :, 0].copy()")
    ),
]


@each_of(PAIRS)
def test_pair(pair, tmp_path_factory):
    assert_verdict(pair, tmp_path_factory)
