"""Compiled draws give the original's numbers, of its types, and leave its generators' states."""

import copy
import random

import numpy as np
import pytest
from scipy import stats

from ports import ir
from ports.ir import walk
from ports.libraries import kernel
from ports.port import HELD_BY_STREAM, Declined
from tests.support.cuda_on_cpu import emulate
from tests.support.kernel_ports import Compiled
from tests.support.porting import load_module, scope_of

BOTH_NUMPYS = """
random() | random(3) | random((2, 2)) | uniform() | uniform(-1, i + 1) | uniform(x, 9, (2, 4))
normal() | normal(i, 2.5) | normal(x, x) | normal(size=2, scale=3) | standard_normal(3)
exponential(2) | exponential(x) | standard_exponential() | gamma(0.3 * i, 2) | gamma(x, size=(2, 4))
poisson() | poisson(7.0 * i) | poisson(x * 20) | binomial(40 * i, 0.7) | binomial(k, x, (2, 4))
beta(0.5, 0.3 + i) | lognormal() | laplace(1) | gumbel(scale=2) | logistic() | triangular(0, 1, 4)
chisquare(3) | standard_t(4) | standard_cauchy() | pareto(2) | weibull(2, 2) | geometric(0.2)
choice(5) | choice(5, 2) | choice(x) | choice([-1, 1]) | choice((0.5, 2), size=(2, 2))
choice(k, p=x) | choice(4, 3, p=[0.1, 0.2, 0.3, 0.4]) | choice(4, p=x) | choice(range(2, 9))
choice(9, 4, replace=False) | choice(x, 2, False) | choice(items, replace=False)
permutation(5) | permutation(x) | permutation(items) | permutation(np.outer(x, x))
negative_binomial(3, 0.2) | multinomial(70 * i, x) | dirichlet(x * 9, 2)
multinomial(5, [0.5, 0, 0.5, 0], size=2) | dirichlet([0.5, 2]) | choice(k, 3, False, x)
choice(4, replace=False, p=x) | noncentral_chisquare(0.4 * i + 0.2, i % 3)
"""
CALLS = {
    "Generator": BOTH_NUMPYS
    + """integers(9) | integers(-3, i + 1, 3) | integers(2**50) | integers(k, 9, endpoint=True)
    integers(5, dtype=int) | choice(np.outer(x, x)) | rayleigh(i + 0.5)""",
    "RandomState": BOTH_NUMPYS
    + """rand() | rand(2, 2) | randn() | randn(3) | random_sample() | randint(1) | randint(k, 9)
    randint(-3, i + 1, size=3) | randint(2**50) | randint(5, dtype=np.int64) | uniform(3, 1)""",
    "Random": """
    random() | uniform(1, i) | uniform(x[0], 2) | gauss(i, 2) | gauss(0, x[1]) | normalvariate(1, 2)
    lognormvariate(0, 1) | expovariate(i + 1) | gammavariate(0.5 + i / 2, 2) | betavariate(2, 3)
    paretovariate(2) | weibullvariate(1, 2) | triangular() | triangular(1, 9, 2)
    randint(-1, i) | randint(k[0], 9) | randrange(2**45) | randrange(3, 20, 4) | randrange(9, 1, -3)
    choice(items) | choice(x) | choice([-1, 1]) | choice([(0, 1), (1, 0)]) | choice(range(3, 9))
    choices(items, k=3) | choices(items, x) | choices([1, 2, 3], [5, 1, 2], k=2)[1]
    choices(range(4), cum_weights=k, k=2) | sample(range(99), 2) | sample(items, 3)
    getrandbits(7 * i)""",
}
CALLS = {
    kind: [call.strip() for call in calls.strip().replace("\n", "|").split("|") if call.strip()]
    for kind, calls in CALLS.items()
}
MAKERS = {
    "Generator": np.random.default_rng,
    "RandomState": np.random.RandomState,
    "Random": random.Random,
}
DATA = np.array([0.1, 0.4, 0.3, 0.2]), np.array([1, 2, 5, 7]), [3, 1, 4, 1]


def compiled(
    folder, body, *args, target="cpu", parameters="rng, x, k, items", header="", hints=False
):
    lines = "".join(f"    {line}\n" for line in body)
    source = f"import random\nimport numpy as np\n{header}\ndef work({parameters}):\n{lines}"
    module = load_module(folder / f"draws_{len(list(folder.iterdir()))}.py", source)
    # The library's generator lowers it twice, which would hide the first one's passes.
    options = {"generate": kernel.generate} if hints or "streams" in target else {}
    return Compiled(folder, module.work, target, args, **options)


def run_port(port, *args):
    scope = scope_of(port.function, *args)
    return getattr(port.module, port.port.entry)(*(scope[name] for name in port.port.arguments))


def exactly(value):
    """A value in a form that is equal only for the same types and bits."""
    match value:
        case random.Random():
            return value.getstate()
        case np.random.RandomState():
            return exactly(value.get_state(legacy=False))
        case np.random.Generator():
            return exactly(value.bit_generator.state)
        case np.random.SeedSequence():
            return exactly(value.state)
        case dict():
            return exactly([*value.items()])
        case tuple() | list():
            return type(value), [*map(exactly, value)]
        case np.ndarray():
            return value.dtype, value.tolist()
    return exactly(vars(value)) if hasattr(value, "__dict__") else (type(value), value)


def outcome(function, args, seed=0):
    args = copy.deepcopy(args)
    random.seed(seed)
    np.random.seed(seed)
    return exactly([function(*args), args, random.getstate(), np.random.get_state()])


def assert_exact(port, *args, seed=0):
    assert outcome(lambda *own: run_port(port, *own), args, seed) == outcome(
        port.function, args, seed
    )


def draws_on_the_host(port):
    body = port.ir.after["prune-prologue"]
    outside = walk.map_statements(body, lambda s: () if isinstance(s, ir.Kernel) else (s,))
    return [host for host in walk.find(outside, ir.Host) if host.library.startswith("random.")]


def in_a_loop(calls):
    """Each call is made under a condition that an earlier draw decides."""
    names = [f"found_{at}" for at in range(len(calls))]
    body = [f"{name} = []" for name in names] + ["for i in range(8):"]
    for name, call in zip(names, calls, strict=True):
        body += ["    if rng.random() < 0.8:", f"        {name}.append(rng.{call})"]
    return [*body, f"return {', '.join(names)}"]


def groups(kind):
    return [
        pytest.param(kind, CALLS[kind][start::8], marks=[pytest.mark.slow] * (start > 0))
        for start in range(8)
    ]


@pytest.mark.parametrize(("kind", "calls"), [group for kind in CALLS for group in groups(kind)])
def test_every_method_is_exact_in_a_kernel(tmp_path, kind, calls):
    port = compiled(tmp_path, in_a_loop(calls), MAKERS[kind](0), *DATA).interpret()
    assert not draws_on_the_host(port)
    for seed in range(5):
        assert_exact(port, MAKERS[kind](seed), *DATA)


@pytest.mark.slow
@pytest.mark.parametrize("kind", CALLS)
def test_every_method_is_exact_outside_loops(tmp_path, kind):
    calls = ", ".join(f"rng.{call}" for call in CALLS[kind])
    port = compiled(tmp_path, ["i = len(x)", "x *= 1.0", f"return {calls}"], MAKERS[kind](0), *DATA)
    assert_exact(port.interpret(), MAKERS[kind](3), *DATA)


@pytest.mark.slow
@pytest.mark.parametrize("kind", CALLS)
@pytest.mark.parametrize("seed", range(3))
def test_mixed_patterns_are_exact_once_compiled(tmp_path, kind, seed):
    calls = random.Random(seed).sample(CALLS[kind], 8)
    port = compiled(tmp_path, in_a_loop(calls), MAKERS[kind](0), *DATA).load()
    for other in range(40):
        assert_exact(port, MAKERS[kind](other), *DATA)


@pytest.mark.parametrize("kind", CALLS)
def test_shuffles(tmp_path, kind):
    body = [
        "total, own, table = 0.0, [0, 1, 2], np.outer(x, k)",
        "for i in range(4):",
        *(f"    rng.shuffle({each})" for each in ("x", "items", "own", "k[1:]")),
        "    rng.shuffle(table)" * (kind != "Random"),
        "    total += x[0] * items[0] + own[0] * table[0, 1]",
        "return total, own",
    ]
    port = compiled(tmp_path, body, MAKERS[kind](0), *DATA).interpret()
    assert not draws_on_the_host(port)
    assert_exact(port, MAKERS[kind](1), *DATA)


@pytest.mark.parametrize("size", ["25", "(3, 11)", "len(x) * 99"])
def test_long_legacy_draws_fill_an_array_at_once(tmp_path, size):
    calls = [f"rng.{call}{size})" for call in ("random(", "normal(1, 2, ", "randint(-1, 4, ")]
    body = ["found = []", "for i in range(3):", f"    found.append(({', '.join(calls)}))"]
    port = compiled(tmp_path, [*body, "return found"], MAKERS["RandomState"](0), *DATA).interpret()
    assert "draw-at-once" in port.ir.changed_by
    assert_exact(port, MAKERS["RandomState"](1), *DATA)


@pytest.mark.slow
def test_the_hosts_long_legacy_draws_are_exact(tmp_path):
    body = ["x *= 1.0", "return rng.randn(101, 99), rng.randint(7, size=9999), rng.rand(9999)"]
    port = compiled(tmp_path, body, MAKERS["RandomState"](0), *DATA).load()
    assert "draw-at-once" in port.ir.changed_by
    assert_exact(port, MAKERS["RandomState"](1), *DATA)


@pytest.mark.parametrize("kind", ["RandomState", "Generator"])
def test_a_vector_of_strings_is_drawn_and_compared(tmp_path, kind):
    body = [
        "for i in range(4):",
        "    flips = rng.choice(['H', 'T', 'edge'], size=6, p=[0.4, 0.4, 0.2])",
        "    first, second = rng.choice(items, 2, replace=False)",
        "    k[i] = np.sum(flips == 'H') + 7 * (flips[1:] != flips[:-1]).sum() + len(flips)",
        "    x[i] = list(flips).count('edge') + (first == second) / 2 + (flips[-1] == 'T') / 4",
    ]
    data = *DATA[:2], ["red", "red", "blue"]
    port = compiled(tmp_path, body, MAKERS[kind](0), *data).interpret()
    for seed in range(3):
        assert_exact(port, MAKERS[kind](seed), *data)


WALKER = """
from random import gauss
from numpy.random import randn

class Walker:
    def __init__(self, rng):
        self.rng, self.place = rng, 0.0

    def step(self):
        self.place += self.rng.normal() + gauss(0, 1) + randn()
"""


def test_every_source_at_once_through_helpers_and_attributes(tmp_path):
    body = [
        "steps = 0",
        "while abs(walker.place) < 9 or np.random.randint(3) or random.randint(0, 1):",
        "    walker.step()",
        "    steps += other.integers(1, 4)",
        "return steps",
    ]
    walker = load_module(tmp_path / "walkers.py", f"{WALKER}\ndef made(rng): return Walker(rng)")
    rng = np.random.default_rng(1)
    args = walker.made(rng), rng  # one generator under two names
    port = compiled(tmp_path, body, *args, parameters="walker, other").load()
    assert not draws_on_the_host(port)
    for seed in range(20):
        assert_exact(port, *args, seed=seed)


@pytest.mark.parametrize("bits", [np.random.MT19937, np.random.Philox, np.random.SFC64])
def test_any_bit_generator_will_do(tmp_path, bits):
    kind = np.random.Generator
    port = compiled(tmp_path, in_a_loop(["normal()", "choice(9)"]), kind(bits(1)), *DATA)
    assert_exact(port.interpret(), kind(bits(2)), *DATA)


def test_a_random_state_over_other_bits_falls_back(tmp_path):
    port = compiled(tmp_path, in_a_loop(["normal()"]), np.random.RandomState(1), *DATA).interpret()
    ours, theirs = (np.random.RandomState(np.random.PCG64(2)) for _ in range(2))
    with pytest.raises(port.module.Fallback, match="another bit generator"):
        run_port(port, ours, *DATA)
    assert exactly(ours) == exactly(theirs)


def test_unused_draws_still_advance_the_stream(tmp_path):
    body = ["for i in range(5):", "    x[0] += 1", "    rng.normal(size=3)", "    y = rng.random()"]
    port = compiled(tmp_path, body, np.random.default_rng(), *DATA).interpret()
    assert_exact(port, np.random.default_rng(1), *DATA)


def test_seeds_inside_the_region(tmp_path):
    body = [
        "for task in range(3):",
        "    own = np.random.default_rng(task)",
        "    random.seed(task)",
        "    for i in range(5):",
        "        x[task] += own.normal() * random.gauss(0, 1)",
    ]
    assert_exact(compiled(tmp_path, body, None, *DATA).interpret(), None, *DATA)


@pytest.mark.parametrize(
    ("kind", "call"),
    [
        ("Generator", "normal(0, 2 - i)"), ("Generator", "poisson(2 - i)"),
        ("Generator", "integers(3 - i)"), ("Generator", "choice(4, p=x * (1 + i // 3))"),
        ("RandomState", "binomial(5, i / 2)"), ("RandomState", "choice(2, i, replace=False)"),
        ("RandomState", "normal(0, x - i / 9)"), ("Random", "randint(i, 2)"),
        ("Random", "sample(items, 2 * i)"), ("Random", "choices(items, x * (3 - i))"),
    ],
)  # fmt: skip
def test_where_the_original_raises_the_port_falls_back_with_nothing_drawn(tmp_path, kind, call):
    spare = "rng.gauss(0, 1)" if kind == "Random" else "rng.normal()"
    body = ["for i in range(5):", f"    k[0] += int({spare})", f"    rng.{call}"]
    args = MAKERS[kind](1), *copy.deepcopy(DATA)
    port, before = compiled(tmp_path, body, *args).interpret(), exactly(args)
    with pytest.raises(port.module.Fallback):
        run_port(port, *args)
    assert exactly(args) == before
    with pytest.raises(ValueError):
        port.function(*args)


def test_a_sampler_that_differs_from_the_installed_one_falls_back(tmp_path):
    port = compiled(tmp_path, in_a_loop(["gauss(0, 1)"]), random.Random(), *DATA)
    port.path.write_text(port.path.read_text().replace("math.cos(angle)", "math.sin(angle)"))
    port.interpret()
    with pytest.raises(port.module.Fallback, match="python_gauss differs from the installed"):
        run_port(port, random.Random(), *DATA)


@pytest.mark.parametrize(
    "value",
    [
        "any(random.random() < 0.5 for _ in range(4)) + all(rng.random() < 0.5 for _ in x)",
        "max(items, key=lambda item: random.random())",
        "(random.choice('HT') == 'H') + (random.choices(['a', 'b'], [1, 3])[0] == 'a')",
        "(rng.choice(['a', 'b'], p=[0.3, 0.7]) == 'a') + (np.random.choice(('x', 'y')) == 'y')",
        "(rng.choice(MOVES) == 'U') + (np.random.choice(SIDES, p=[0.2, 0.8]) == 'left')",
        "rng.multivariate_normal([0, i], [[1, 0.5], [0.5, 1]])[1] > i",
        "stats.multivariate_normal.rvs(x, np.eye(4) * 2)[1] > np.random.random_integers(0, 1)",
        "rng.choice([at for at, item in enumerate(items) if item == 1])",
    ],
)
def test_draws_happen_just_when_python_makes_them(tmp_path, value):
    body = ["for i in range(9):", f"    k[i % 4] += {value}"]
    header = "from scipy import stats\nMOVES, SIDES = ('U', 'D'), ['left', 'right']"
    port = compiled(tmp_path, body, np.random.default_rng(), *DATA, header=header).interpret()
    assert_exact(port, np.random.default_rng(1), *DATA)


@pytest.mark.parametrize(
    "items", ["map(lambda v: v * rng.random(), x)", "(rng.random() for _ in x)"]
)
def test_an_iterator_draws_in_turn_with_its_loop(tmp_path, items):
    body = [f"for item in {items}:", "    x[1] += item - 2 * rng.random()"]
    port = compiled(tmp_path, body, np.random.default_rng(), *DATA).interpret()
    assert_exact(port, np.random.default_rng(1), *DATA)


def test_lazy_draws_under_zip_are_declined(tmp_path):
    body = ["for item in zip(rng.random() for _ in x):", "    x[0] += rng.random()"]
    with pytest.raises(Declined, match="in turn"):
        compiled(tmp_path, body, np.random.default_rng(), *DATA)


HEAVY = [
    "for i in range(len(x)):",
    "    start = rng.normal() + rng.normal(size=2)[1]",
    "    for j in range(100):",
    "        x[i] += np.sin(start * j)",
]


def test_draws_that_are_alike_come_first_if_threads_then_have_work(tmp_path):
    port = compiled(tmp_path, HEAVY, np.random.default_rng(), *DATA).interpret()
    assert any(note.text.startswith("iterations run in parallel") for note in port.port.notes)
    assert_exact(port, np.random.default_rng(1), *DATA)


def test_a_gpu_declines_draws_that_have_to_stay_in_order(tmp_path):
    with pytest.raises(Declined, match=r"calls random\.random between single numbers"):
        compiled(tmp_path, in_a_loop(["normal()"]), np.random.default_rng(), *DATA, target="cuda")


LARGE_COUNTS = ["poisson(45.0)", "poisson(3e4)", "binomial(10**5, 0.2)", "binomial(99, 0.999)"]
TASK_CALLS = {
    kind: [call for call in calls if "2**" not in call and "bits" not in call]
    + (["getrandbits(9)", "sample(range(30), 5)"] if kind == "Random" else LARGE_COUNTS)
    for kind, calls in CALLS.items()
}


def in_tasks(calls):
    body = [f"found_{at} = []" for at in range(len(calls))]
    body += ["for task in range(count):", "    i = 1 + task % 3"]
    body += [f"    found_{at}.append(rng.{call})" for at, call in enumerate(calls)]
    return [*body, f"return {''.join(f'found_{at}, ' for at in range(len(calls)))}"]


def assert_distributed_alike(port, calls, kind, count):
    ours, theirs = (
        side(MAKERS[kind](seed), *copy.deepcopy(DATA), count)
        for seed, side in enumerate((port.function, lambda *args: run_port(port, *args)))
    )
    for call, expected, actual in zip(calls, ours, theirs, strict=True):
        assert type(actual[0]) is type(expected[0]), call
        expected, actual = (np.reshape(each, (count, -1)) for each in (expected, actual))
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), call
        # Each element, and how it goes with the next element and with that of the next task.
        for view in (lambda a: a, np.diff, lambda a: a[:-1:2] - a[1::2]):
            for pair in zip(view(expected).T, view(actual).T, strict=True):
                assert stats.ks_2samp(*pair, method="asymp").pvalue > 1e-5, call


@pytest.mark.parametrize(
    ("kind", "start", "count"),
    [("Generator", 0, 600)]
    + [pytest.param(k, at, 20_000, marks=pytest.mark.slow) for k in CALLS for at in range(8)],
)
def test_a_stream_for_each_task_keeps_every_distribution(tmp_path, kind, start, count):
    calls, given = TASK_CALLS[kind][start::8], (MAKERS[kind](0), *DATA, count)
    options = {"target": "cpu-streams", "parameters": "rng, x, k, items, count"}
    port = compiled(tmp_path, in_tasks(calls), *given, **options)
    assert_distributed_alike(port.load() if count > 600 else port.interpret(), calls, kind, count)


def chains(opening="own = rng"):
    return [
        "for chain in range(len(x)):",
        f"    {opening}",
        "    while abs(x[chain]) < 3:",
        "        x[chain] += own.normal() if own.random() < 0.5 else own.poisson(0.5) - 0.5",
    ]


@pytest.mark.parametrize("opening", ["own = rng", "own = np.random.default_rng(chain // 2)"])
def test_chains_are_parallel_on_request_and_follow_their_seeds(tmp_path, opening):
    given = np.random.default_rng(), np.zeros(40), *DATA[1:]
    port = compiled(tmp_path, chains(opening), *given, target="cpu-streams").interpret()
    assert port.port.notes[0].kind == "parallel"

    def ends(seed, chunks):
        port.module.chunk_count = lambda *_: chunks
        run_port(port, np.random.default_rng(seed), found := np.zeros(40), *DATA[1:])
        return found.tolist()

    assert ends(1, 1) == ends(1, 7)
    if opening == "own = rng":
        assert len({*ends(1, 3), *ends(2, 3)}) > 70
    else:
        assert ends(1, 3)[::2] == ends(2, 3)[1::2] and len({*ends(1, 3)}) > 15


def test_an_exact_port_says_which_loop_streams_would_free(tmp_path):
    given = np.random.default_rng(), *DATA
    assert HELD_BY_STREAM in compiled(tmp_path, chains(), *given, hints=True).port.notes[0].text
    one_chain = ["for _ in range(99):", "    x[0] = abs(x[0]) * rng.normal() + rng.random()"]
    assert HELD_BY_STREAM not in str(compiled(tmp_path, one_chain, *given, hints=True).port.notes)
    with pytest.raises(Declined, match="draws no random numbers"):
        compiled(tmp_path, ["x += 1"], *given, target="cpu-streams")


EVERY_SAMPLER = [
    "normal()", "gamma(0.4)", "beta(2, 3)", "poisson(300.0)", "binomial(900, 0.4)", "integers(7)",
    "geometric(0.2)", "choice(4, p=x)", "permutation(5)[1]", "choice(9, 4, replace=False)[2]",
]  # fmt: skip


def filling(calls):
    body = [f"found = np.empty(({len(calls)}, count))", "for task in range(count):"]
    body += [f"    found[{at}, task] = rng.{call}" for at, call in enumerate(calls)]
    return [*body, "return found"]


@pytest.mark.parametrize(
    "load",
    [
        pytest.param(Compiled.load, marks=pytest.mark.gpu, id="gpu"),
        pytest.param(emulate, marks=pytest.mark.slow, id="emulated"),
    ],
)
def test_tasks_draw_on_a_gpu_as_on_a_cpu(tmp_path, load):
    def given():
        return np.random.default_rng(1), *DATA, 5000

    body, options = filling(EVERY_SAMPLER), {"parameters": "rng, x, k, items, count"}
    on_gpu = load(compiled(tmp_path, body, *given(), target="cuda-streams", **options))
    assert_distributed_alike(on_gpu, EVERY_SAMPLER, "Generator", 5000)
    on_cpu = compiled(tmp_path, body, *given(), target="cpu-streams", **options).load()
    np.testing.assert_allclose(run_port(on_gpu, *given()), run_port(on_cpu, *given()), 1e-9, 1e-12)


RVS = [
    "laplace.rvs(i, 2)", "invgamma.rvs(3, scale=2)", "gamma.rvs(5000)", "geom.rvs(0.2, size=2)",
    "truncnorm.rvs(i - 3, np.inf, 1)", "weibull_min.rvs(2, size=3)", "pareto.rvs(3)",
    "randint.rvs(-1, i + 1)",
    "norm.rvs()", "norm.rvs(x, 2)", "norm(i, 2).rvs(3)", "FROZEN.rvs(random_state=rng)",
    "expon.rvs(scale=2, size=2, random_state=rng)", "uniform.rvs(-1, 3)", "gamma.rvs(x, scale=3)",
    "chi2.rvs(3, 1)", "beta.rvs(2, 3)", "t.rvs(4, size=(2, 2))", "poisson.rvs(2.5)",
    "binom.rvs(9, x)", "bernoulli.rvs(0.3)", "lognorm.rvs(x)",
]  # fmt: skip
STATS = "from scipy import stats\nFROZEN = stats.norm(1, scale=3)"


@pytest.mark.parametrize("calls", [RVS[:4], pytest.param(RVS[4:], marks=pytest.mark.slow)])
def test_scipys_distributions_draw_from_the_programs_generators(tmp_path, calls):
    body = [
        line.replace("(rng.", "(stats.").replace("stats.FRO", "FRO") for line in in_a_loop(calls)
    ]
    port = compiled(tmp_path, body, np.random.default_rng(), *DATA, header=STATS).interpret()
    assert not draws_on_the_host(port)
    assert_exact(port, np.random.default_rng(1), *DATA, seed=2)


def test_a_distribution_with_its_own_generator_draws_from_that(tmp_path, monkeypatch):
    body = ["for i in range(4):", "    x[i] = FROZEN.rvs() * stats.expon.rvs()"]
    port = compiled(tmp_path, body, None, *DATA, header=STATS).interpret()
    frozen, drawn = port.function.__globals__["FROZEN"], []
    assert_exact(port, None, *DATA)
    for side in port.function, lambda *args: run_port(port, *args):
        frozen.random_state = 7
        drawn.append((outcome(side, (None, *DATA)), exactly(frozen.random_state)))
    assert drawn[0] == drawn[1]
    monkeypatch.setattr(stats.expon, "random_state", 3)
    with pytest.raises(port.module.Fallback, match="generator of its own"):
        run_port(port, None, *DATA)


@pytest.mark.parametrize("kind", ["Generator", "RandomState"])
def test_correlated_normals_keep_their_covariance_or_fall_back(tmp_path, kind):
    body = ["for i in range(6):", "    x[:] = rng.multivariate_normal(x, cov)", "    cov *= k[0]"]
    roots = np.random.default_rng(0).normal(size=(4, 4))
    ours, theirs = ((MAKERS[kind](1), *copy.deepcopy(DATA[:2]), roots @ roots.T) for _ in range(2))
    port = compiled(tmp_path, body, *ours, parameters="rng, x, k, cov").interpret()
    run_port(port, *ours), port.function(*theirs)
    np.testing.assert_allclose(ours[1], theirs[1], rtol=1e-12)
    assert exactly(ours[0]) == exactly(theirs[0]) and not draws_on_the_host(port)
    for factor, cov in (2, ours[3]), (1, -ours[3]):
        with pytest.raises(port.module.Fallback):
            run_port(port, *ours[:2], np.array([factor]), cov)


def test_a_composite_that_numpy_has_changed_falls_back(tmp_path):
    port = compiled(tmp_path, in_a_loop(["rayleigh()"]), np.random.default_rng(), *DATA).interpret()
    port.module._KNOWN_DRAWS["rayleigh"] = (2.0,), 0.0
    with pytest.raises(port.module.Fallback, match="rayleigh differs from the installed"):
        run_port(port, np.random.default_rng(), *DATA)
