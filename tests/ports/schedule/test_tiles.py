"""Time loops that a block takes through several rounds on a tile, and loops that swap names."""

import numpy as np
import pytest

from benchmarks.workloads.inputs import on_host
from ports import ir
from ports.ir import walk
from ports.schedule.device import TileShape
from tests.ports.schedule.test_steps import BY_NAME, eager, loaded, needs_cxx
from tests.support.kernel_ports import Compiled
from tests.support.porting import load_module

SMALL_TILES = {
    "longest_streamed": 1000,
    "tile_words": 1000,
    "staying_tile": TileShape((32, 32), 128, 3),
    "streaming_tiles": (TileShape((32,), 32, 4, 2), TileShape((24, 16), 128, 2, 1)),
}
ENDINGS = (
    "pass",
    "a, b = b, a",
    "a, b, c = b, c, a",
    "b, a = a, 0.5 * (a - np.roll(b, 1, 0))",
    "c = 0.5 * (c + np.roll(a, -1, -1)); a, b = b, a",
    "c, b = b, 0.5 * a",
)


def random_loop(tmp_path, seed, rank):
    """Windows, rolls, edges that copy or wrap round, masks, sources and coefficients."""
    rng, ending = np.random.default_rng(seed), ENDINGS[seed % len(ENDINGS)]
    written = ["abc", "abc", "abc", "c", "ab", "a"][seed % len(ENDINGS)]

    def statement():
        cuts, axis = rng.integers(3, size=rank), rng.integers(rank)
        to, (x, y) = rng.choice([*written]), rng.choice([*"abc"], 2)

        def window():
            starts = rng.integers(cuts + 1)
            return str([f"{a}:{a - n or ''}" for a, n in zip(starts, cuts, strict=True)]).replace(
                "'", ""
            )

        edge, other = rng.choice([(0, 1), (-1, -2), (0, -2), (-1, 1)])
        before = ":, " * axis
        return rng.choice([
            f"{to}{window()} = 0.3 * ({x}{window()} + {y}{window()} - {x}{window()})",
            f"{to}{window()} += k{window()} * {x}{window()} / h",
            f"{to}[:] = 0.5 * (np.roll({x}, {rng.choice([1, -1])}, {axis}) + {y})",
            f"{to}[{before}{edge}] = {x}[{before}{other}]",
            f"{to}[:] = 0.5 * np.pad({x}, 1, mode='wrap')[{'2:, ' * (rank - 1)}:-2]",
            f"{to}[k > 0.5] = 0.1 * t",
            f"{to}[{'1, ' * rank}] += np.sin(0.1 * t)",
            f"if t % 3 == 1: {to}[:] = 0.9 * {x}",
        ])  # fmt: skip

    step = [*(statement() for _ in range(rng.integers(1, 4))), ending]
    lines = ["import numpy as np\ndef work(steps, a, b, c, k, h):", "for t in range(2, steps):"]
    lines += [*(f"    {line}" for line in step), "return a, b, c"]
    return load_module(tmp_path / "user.py", "\n    ".join(lines)).work


def fields(seed, steps, *shape):
    rng, dtype = np.random.default_rng(seed), "float32" if seed % 5 == 4 else "float64"
    return steps, *(rng.uniform(-1, 1, shape).astype(dtype) for _ in range(4)), 4.0


def tilings(compiled):
    return [
        loop.tiling for loop in walk.find(compiled.ir.after["partition"], ir.For) if loop.tiling
    ]


def try_tiles(tmp_path, monkeypatch, seed, load):
    rank, stays = (2, 3, 2)[seed // 6 % 3], seed // 6 % 3 == 2
    eager(monkeypatch, **SMALL_TILES, most_steps_at_once=0, swap_from=10**9 if stays else 1)
    captured = fields(seed, 9, *[70] * rank)
    compiled = Compiled(tmp_path, random_loop(tmp_path, seed, rank), "cuda", captured)
    port = load(compiled)
    for steps, *shape in (15, 37, 41, 15), (12, 9, 8, 10), (3, 9, 8, 10):
        assert port.agrees_on(*fields(seed, steps, *shape[:rank])), port.reason
    port.agrees_on(*fields(seed, 14, *[3] * rank))  # it may fall back, but not differ
    if not tilings(compiled):
        pytest.skip("this loop reaches too far for a tile")


@needs_cxx
@pytest.mark.slow
@pytest.mark.parametrize("seed", range(18))
def test_random_loops_agree_on_tiles(tmp_path, monkeypatch, seed):
    try_tiles(tmp_path, monkeypatch, seed, lambda compiled: loaded(compiled, "cuda"))


@pytest.mark.gpu
@pytest.mark.parametrize("seed", range(18, 54))
def test_random_loops_agree_on_the_gpus_tiles(tmp_path, monkeypatch, seed):
    try_tiles(tmp_path, monkeypatch, seed, Compiled.load)


@pytest.mark.parametrize(
    "seed", [1, 3, *(pytest.param(n, marks=pytest.mark.slow) for n in range(4, 24) if n % 6)]
)
def test_arrays_that_change_names_are_swept(tmp_path, monkeypatch, seed):
    eager(monkeypatch, **{"swap_from": 10**9} if seed % 4 == 0 else {})
    compiled = Compiled(tmp_path, random_loop(tmp_path, seed, 2), "cpu", fields(seed, 9, 200, 300))
    assert any("One sweep" in loop.note for loop in walk.find(compiled.ir.last, ir.For))
    port = compiled.interpret()
    for steps in 2, 3, 4, 15, 16:
        assert port.agrees_on(*fields(seed, steps, 9, 8)), port.reason


def test_two_names_for_one_array_are_not_swept_as_two(tmp_path, monkeypatch):
    def leapfrog(steps, u, fresh):
        old = u if steps % 2 else fresh
        for _ in range(steps):
            old[1:] = 0.5 * u[:-1]
            u, old = old, u
        return u

    eager(monkeypatch)
    port = Compiled(tmp_path, leapfrog, "cpu", fields(0, 8, 200, 300)[:3]).interpret()
    assert port.agrees_on(*fields(0, 8, 9, 8)[:3]), port.reason
    port.agrees_on(*fields(0, 9, 9, 8)[:3])  # it may fall back, but not differ


@pytest.mark.parametrize("name", ["heat_3d", "wave_2d", "wave_3d"])
def test_a_large_grid_streams_through_three_rounds_or_more(tmp_path, name):
    workload = BY_NAME[name]
    steps, *small = on_host(workload, 4, 48)
    large = (np.empty([workload.sides[2]] * a.ndim) if np.ndim(a) else a for a in small)
    compiled = Compiled(tmp_path, workload.function, "cuda", (steps, *large))
    (tiling,) = tilings(compiled)
    assert "extra_bytes=lambda" in compiled.path.read_text()  # for the state's second copy
    assert tiling.slices and tiling.rounds >= 3
