"""The obvious port of each trap, with NumPy doing what a GPU would, must not pass."""

import shutil

import pytest

from tests.support.comparing import Captured
from tests.support.porting import CASES

NAIVE = {
    "plate_relaxation": """
        def work(u, sweeps):
            for _ in range(sweeps):
                u[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
            return u
        """,
    "reservoir_level": "np.r_[0, inflow[1:].cumsum().clip(0, capacity)]",
    "trail_blend": "np.copyto(out[1:], keep * src[:-1] + (1.0 - keep) * src[1:])",
    "charge_deposit": """
        def work(cell, charge, cells):
            grid = np.zeros(cells)
            grid[cell] += charge
            return grid
        """,
    "tile_coordinates": "(position / width).astype(int), np.fmod(position, width)",
    "modular_squares": """
        def work(seeds, modulus, rounds):
            for _ in range(rounds):
                seeds = (seeds * seeds + 1) % modulus
            return seeds
        """,
    "dose_threshold": "dose > np.float64(limit)",
    "tariff_lookup": "float((rate.take(code, mode='wrap') * usage).sum())",
    "first_crossing": "int(np.flatnonzero(signal * signal > level)[-1])",
    "queue_order": """
        def work(priority, duration):
            order = len(priority) - 1 - np.argsort(priority[::-1], kind="stable")
            wait = np.empty_like(duration)
            wait[order] = np.cumsum(duration[order]) - duration[order]
            return wait
        """,
    "rainfall_volume": "np.vdot(*(np.asarray(table[key], float) for key in ('depth', 'area')))",
    "peak_list": """
        def work(trace, floor):
            middle = trace[1:-1]
            peaks = (middle > floor) & (middle > trace[:-2]) & (middle >= trace[2:])
            return np.roll(np.flatnonzero(peaks) + 1, 32).tolist()
        """,
    "audit_log": "balance * (1.0 + rate)",
    "quadratic_orbits": """
        def work(start, a, steps):
            for _ in range(steps):
                start = 1.0 - a * (start * start)
            return start
        """,
    "noisy_split": "np.tanh(features + sigma * np.random.RandomState().randn(*features.shape))",
    "depth_bins": """
        def work(depth, heading):
            bins = np.nan_to_num(depth * 4, posinf=2**30).astype(np.int32)
            code = (heading * 256).clip(0).astype(np.uint32) & 255
            return np.bincount(np.minimum(bins[bins >= 0], 399), minlength=400), code
        """,
}


@pytest.mark.slow
@pytest.mark.parametrize("trap", sorted(path.stem for path in (CASES / "traps").glob("*.py")))
def test_naive_port_does_not_pass(trap, tmp_path):
    shutil.copy(CASES / "traps" / f"{trap}.py", tmp_path)
    found = Captured(tmp_path, script=f"{trap}.py").compare(NAIVE[trap])
    assert found.correct is (None if trap == "quadratic_orbits" else False), found.summary
    assert found.mismatches, found.summary
