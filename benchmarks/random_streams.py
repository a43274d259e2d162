"""Programs that mostly draw random numbers, each port beside its original on the same stream.

python -m benchmarks.random_streams --target cuda --count 1e9 normals
python -m benchmarks.random_streams --target cpu --count 1e6
"""

import argparse
import math
import random
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.porting import ported


def normals(rng: Any, count: int) -> Any:
    return np.abs(rng.standard_normal(count)).mean()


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


PROGRAMS: dict[str, tuple[Callable[..., Any], Callable[[int], Any]]] = {
    "normals": (normals, np.random.default_rng),
    "normals-legacy": (normals, np.random.RandomState),
    "darts": (darts, np.random.default_rng),
    "darts-python": (darts, random.Random),
    "metropolis": (metropolis, np.random.default_rng),
    "metropolis-python": (metropolis, random.Random),
}


def timed(function: Callable[..., Any], rng: Any, count: int) -> tuple[float, Any, float]:
    """The seconds, the answer, and the generator's next number."""
    start = time.perf_counter()
    answer = function(rng, count)
    return time.perf_counter() - start, answer, rng.random()


def measured(name: str, target: str, count: int, folder: Path) -> str:
    original, make = PROGRAMS[name]
    port = ported(original, target, (make(0), count), folder / f"{name.replace('-', '_')}.py")
    first_s, *_ = timed(port, make(1), count)
    port_s, answer, following = timed(port, make(2), count)
    original_s, expected, expected_following = timed(original, make(2), count)
    agrees = math.isclose(answer, expected, rel_tol=1e-12) and following == expected_following
    return (
        f"{name}: original {original_s:.3f} s, port {port_s:.4f} s ({original_s / port_s:.0f}x), "
        f"first call {first_s:.2f} s, {'same answer and state' if agrees else 'DIFFERS'}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="*", default=[*PROGRAMS], help=", ".join(PROGRAMS))
    parser.add_argument("--target", default="cpu")
    parser.add_argument("--count", type=float, default=1e6)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name in options.programs:
            print(measured(name, options.target, int(options.count), Path(folder)), flush=True)


if __name__ == "__main__":
    main()
