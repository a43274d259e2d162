"""Programs that mostly draw random numbers, each port beside its original on the same stream.

python -m benchmarks.random_streams --target cuda --count 1e9 normals
python -m benchmarks.random_streams --target cpu --count 1e6
python -m benchmarks.random_streams --target cuda-streams --count 1e9 --share 1e-3 chains

The original is timed, and the answers are compared, on `--share` of the count.
"""

import argparse
import math
import random
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.porting import ported


def normals(rng: Any, count: int) -> Any:
    return np.abs(rng.standard_normal(count)).mean()


def price_paths(rng: Any, count: int) -> Any:
    prices = np.ones(20_000)
    for _ in range(count // len(prices)):
        prices = prices * np.exp(0.001 * rng.standard_normal(len(prices)))
    return prices.mean()


def darts(rng: Any, count: int) -> Any:
    inside = 0
    for _ in range(count // 2):
        inside += rng.random() ** 2 + rng.random() ** 2 < 1
    return inside


def metropolis(rng: Any, count: int) -> Any:
    place = total = 0.0
    for _ in range(count):
        step = place + rng.uniform(-1, 1)
        if abs(step) < abs(place) or rng.random() < math.exp(abs(place) - abs(step)):
            place = step
        total += place * place
    return total


def chains(rng: Any, count: int) -> Any:
    totals = np.empty(count // 1000)
    for chain in range(len(totals)):
        totals[chain] = metropolis(rng, 1000)
    return totals.mean()


def seeded_chains(rng: Any, count: int) -> Any:
    totals, seed = np.empty(count // 1000), rng.integers(2**30)
    for chain in range(len(totals)):
        totals[chain] = metropolis(np.random.default_rng(seed + chain), 1000)
    return totals.mean()


def reseeded_chains(rng: Any, count: int) -> Any:
    totals, seed = np.empty(count // 1000), rng.integers(2**30)
    for chain in range(len(totals)):
        np.random.seed(seed + chain)
        totals[chain] = metropolis(np.random, 1000)
    return totals.mean()


PROGRAMS: dict[str, tuple[Callable[..., Any], Callable[[int], Any]]] = {
    "normals": (normals, np.random.default_rng),
    "normals-legacy": (normals, np.random.RandomState),
    "price-paths": (price_paths, np.random.default_rng),
    "price-paths-legacy": (price_paths, np.random.RandomState),
    "darts": (darts, np.random.default_rng),
    "darts-python": (darts, random.Random),
    "metropolis": (metropolis, np.random.default_rng),
    "metropolis-python": (metropolis, random.Random),
    "chains": (chains, np.random.default_rng),
    "seeded-chains": (seeded_chains, np.random.default_rng),
    "reseeded-chains": (reseeded_chains, np.random.default_rng),
}


def timed(function: Callable[..., Any], rng: Any, count: int) -> tuple[float, Any, float]:
    """The seconds, the answer, and the generator's next number."""
    start = time.perf_counter()
    answer = function(rng, count)
    return time.perf_counter() - start, answer, rng.random()


def measured(name: str, target: str, count: int, share: float, folder: Path) -> str:
    original, make = PROGRAMS[name]
    port = ported(original, target, (make(0), count), folder / f"{name.replace('-', '_')}.py")
    first_s, *_ = timed(port, make(1), count)
    port_s = statistics.median(timed(port, make(seed), count)[0] for seed in range(3))
    _, answer, following = timed(port, make(2), int(count * share))
    part_s, expected, expected_following = timed(original, make(2), int(count * share))
    if target.endswith("-streams"):
        outcome = f"another random sample: {answer:.5g} for {expected:.5g}"
    else:
        agrees = math.isclose(answer, expected, rel_tol=1e-12) and following == expected_following
        outcome = "same answer and state" if agrees else "DIFFERS"
    return (
        f"{name}: original {part_s / share:.3f} s, from {share:g} of the work; port {port_s:.4f} s "
        f"({part_s / share / port_s:.0f}x), first call {first_s:.2f} s, {outcome}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="*", default=[*PROGRAMS], help=", ".join(PROGRAMS))
    parser.add_argument("--target", default="cpu")
    parser.add_argument("--count", type=float, default=1e6)
    parser.add_argument("--share", type=float, default=1.0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name in options.programs:
            work = int(options.count), options.share
            print(measured(name, options.target, *work, Path(folder)), flush=True)


if __name__ == "__main__":
    main()
