"""Times radius searches that are written over all pairs, with cell lists and without.

python -m benchmarks.radius_searches [--with cuda] [--points 50000] [NAME ...]

Both ports first have to agree with the original on 200 points, and then with each other on all.
Times are end to end.
"""

# mypy: ignore-errors
# ruff: noqa: ANN001, ANN002, ANN201, ANN202

import argparse
import copy
import math
import tempfile
import timeit
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np

from benchmarks.porting import ported
from ports.emit import target as targets


def lennard_jones(pos, box, cutoff):
    """Each pair once, by the nearest image."""
    forces, energy = np.zeros_like(pos), 0.0
    for i in range(len(pos) - 1):
        for j in range(i + 1, len(pos)):
            gap = pos[i] - pos[j]
            gap -= box * np.round(gap / box)
            r2 = np.dot(gap, gap)
            if r2 < cutoff * cutoff:
                s = 1 / (r2 * r2 * r2)
                push = 48 * s * (s - 0.5) / r2 * gap
                forces[i] += push
                forces[j] -= push
                energy += 4 * s * (s - 1)
    return forces, energy


def sph_density(pos, mass, box, h):
    density = np.zeros(len(pos))
    for i in range(len(pos)):
        for j in range(len(pos)):
            dx, dy, dz = pos[i, 0] - pos[j, 0], pos[i, 1] - pos[j, 1], pos[i, 2] - pos[j, 2]
            q = 2 * math.sqrt(dx**2 + dy**2 + dz**2) / h
            if q < 1:
                density[i] += mass[j] * (1 - 1.5 * q**2 + 0.75 * q * q**2)
            elif q < 2:
                density[i] += mass[j] * 0.25 * (2 - q) * (2 - q) ** 2
    return density


def flock(pos, velocity, box, sight):
    """A mask for each bird."""
    steer = np.zeros_like(velocity)
    for i in range(len(pos)):
        seen = np.linalg.norm(pos - pos[i], axis=1) < sight
        steer[i] = velocity[seen].mean(axis=0) - velocity[i]
    return steer


def contacts(pos, box, reach):
    """By broadcasting."""
    gaps = np.abs(pos[:, None, :] - pos[None, :, :])
    gaps = np.minimum(gaps, box - gaps)
    return ((gaps**2).sum(axis=2) < reach**2).sum(axis=1) - 1


def _spread(rank, radius, *more):
    """One point in each unit of volume, on a shaken lattice, in no order."""

    def arguments(count):
        rng, side = np.random.default_rng(0), math.ceil(count ** (1 / rank))
        sites = np.unravel_index(rng.permutation(side**rank)[:count], [side] * rank)
        pos = np.stack(sites, axis=1) + rng.uniform(0.35, 0.65, (count, rank))
        return pos, *(rng.random((count, *shape)) for shape in more), float(side), radius

    return arguments


SEARCHES = {
    "lennard_jones": (lennard_jones, _spread(3, 2.5)),
    "sph_density": (sph_density, _spread(3, 2.2, ())),
    "flock": (flock, _spread(2, 3.0, (2,))),
    "contacts": (contacts, _spread(3, 1.5)),
}


def _require_same(expected, got):
    for one, two in zip(
        *(x if isinstance(x, tuple) else (x,) for x in (expected, got)), strict=True
    ):
        np.testing.assert_allclose(two, one, rtol=0, atol=1e-11 * np.abs(one).max())


def compare(name, target, count, folder):
    function, arguments = SEARCHES[name]
    args, times, results = arguments(count), [], []
    device = "CPU" if target == "cpu" else "GPU"
    without = replace(getattr(targets, device), cells_from=2**62)
    with mock.patch.object(targets, device, without):
        all_pairs = ported(function, target, args, folder / f"{name}_all.py")
    small = arguments(200)
    expected = function(*copy.deepcopy(small))
    for port in all_pairs, ported(function, target, args, folder / f"{name}_cells.py"):
        _require_same(expected, port(*small))
        results.append(port(*args))
        times.append(min(timeit.repeat(partial(port, *args), number=1, repeat=2)))
    _require_same(*results)
    both = f"all pairs {times[0] * 1e3:9.2f} ms | cells {times[1] * 1e3:8.2f} ms"
    return f"{name:14}{count:8} points | {both} | {times[0] / times[1]:.1f}x"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(SEARCHES))
    parser.add_argument("--with", dest="target", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--points", type=int, default=50_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name in options.names or SEARCHES:
            print(compare(name, options.target, options.points, Path(folder)), flush=True)


if __name__ == "__main__":
    main()
