from tests.support.comparing import assert_verdict, each_of, right, wrong

NOISY = """
    def work(x):
        return x + np.random.standard_normal(x.shape)
    np.random.seed(3)
    work(np.random.random(2000))
"""
DRAWS_LATER = NOISY + "    print(np.random.randint(9))\n"
OWN_STREAM = """
    stream = np.random.default_rng(5)
    def work(x):
        return x + {}
"""
UNSEEDED = """
    def work(n):
        points = np.random.default_rng().random((n, 2))
        return 4 * float(((points ** 2).sum(axis=1) < 1).mean()), n
    work(5000)
"""
UNSEEDED_PORT = """
    def work(n):
        x, y = np.random.default_rng().random((2, {}))
        return 4 * float((np.hypot(x, y) < 1).mean()), {}
"""
SEEDED = """
    def work(seed):
        return np.random.default_rng(seed).normal(size=1000).mean()
    work(7)
"""
PASSED = """
    def work(stream, n):
        return stream.normal(size=n).std()
    work(rng, 1000)
"""
WALK = """
    import random
    def work(n):
        return sum(random.choice((-1, 1)) for _ in range(n))
    random.seed(1)
    work(400)
"""

PAIRS = [
    right(
        "other_stream",
        NOISY,
        OWN_STREAM.format("stream.normal(size=x.shape)"),
        "distribution",
        True,
    ),
    wrong(
        "stream_used_later",
        DRAWS_LATER,
        OWN_STREAM.format("stream.normal(size=x.shape)"),
        "afterwards",
        True,
    ),
    right("stream_kept", DRAWS_LATER, "(3 * np.random.randn(len(x)) + 3 * x) / 3"),
    wrong("stream_kept_in_float32", DRAWS_LATER, "x + np.random.randn(len(x)).astype('f4')"),
    wrong("same_stream_in_float32", NOISY, "x + np.random.randn(len(x)).astype('f4')"),
    wrong(
        "biased", NOISY, OWN_STREAM.format("stream.normal(0.05, size=x.shape)"), "standard errors"
    ),
    wrong("uniform_noise", NOISY, OWN_STREAM.format("stream.uniform(-3**0.5, 3**0.5, x.shape)")),
    wrong("noise_in_pairs", NOISY, OWN_STREAM.format("stream.normal(size=len(x) // 2).repeat(2)")),
    wrong("same_noise_every_call", NOISY, "x + np.random.default_rng(0).normal(size=x.shape)"),
    right("unseeded", UNSEEDED, UNSEEDED_PORT.format("n", "n"), "distribution"),
    wrong("fewer_draws", UNSEEDED, UNSEEDED_PORT.format("n // 16", "n"), "spread"),
    wrong("fixed_part_differs", UNSEEDED, UNSEEDED_PORT.format("n", "n + 1")),
    wrong("seed_ignored", SEEDED, "np.random.default_rng().normal(size=1000).mean()"),
    right("generator_advanced_alike", PASSED, "np.sqrt(stream.standard_normal(n).var())"),
    wrong(
        "generator_not_advanced",
        PASSED,
        "__import__('copy').deepcopy(stream).normal(size=n).std()",
        "stream",
    ),
    right("walk_by_binomial", WALK, "2 * int(np.random.default_rng().binomial(n, 0.5)) - n"),
]


@each_of(PAIRS)
def test_pair(pair, tmp_path_factory):
    assert_verdict(pair, tmp_path_factory)
