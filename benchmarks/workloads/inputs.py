"""Each workload's arguments, at a given side, and what it is measured against."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.workloads import plain

Arguments = tuple[Any, ...]


@dataclass(frozen=True)
class Workload:
    function: Callable[..., Any]
    make: Callable[[Any, int], Arguments]  # from NumPy or CuPy and a side; all but the steps
    sides: tuple[int, int, int]  # for the check, on a CPU, and on a GPU
    steps: int = 1
    passes: int = 0  # times the first array's bytes, in one read and one write of the state

    @property
    def name(self) -> str:
        return self.function.__name__


def _noise(xp: Any, *shape: int) -> Any:
    return xp.random.random(shape)


def _two_matrices(xp: Any, n: int) -> Arguments:
    return _noise(xp, n, n), _noise(xp, n, n)


def _ball(xp: Any, n: int, rank: int) -> Any:
    axes = xp.meshgrid(*[xp.linspace(-1, 1, n)] * rank, sparse=True)
    return sum(axis**2 for axis in axes) < 0.1


def _d2q9(xp: Any, n: int) -> Arguments:
    return 1 + 0.01 * _noise(xp, n, n, 9), _ball(xp, n, 2), 0.6


def _d3q19(xp: Any, n: int) -> Arguments:
    c = [v for v in itertools.product((-1, 0, 1), repeat=3) if 0 in v]
    w = [(1 / 3, 1 / 18, 1 / 36)[3 - v.count(0)] for v in c]
    lattice = map(xp.asarray, (c, w, list(range(18, -1, -1))))
    return 1 + 0.01 * _noise(xp, 19, n, n, n), _ball(xp, n, 3), 0.6, *lattice


def _fields(count: int, rank: int) -> Callable[[Any, int], Arguments]:
    return lambda xp, n: (*(_noise(xp, *[n] * rank) for _ in range(count)), 0.1)


def _bodies(xp: Any, n: int) -> Arguments:
    return _noise(xp, n, 3), _noise(xp, n), 0.01


def _gas(xp: Any, n: int) -> Arguments:
    return tuple(mean + 0.1 * _noise(xp, n, n) for mean in (1, 0.2, -0.1, 2.5))


def _vortices(xp: Any, n: int) -> Arguments:
    kx, ky = xp.fft.fftfreq(n, 1 / n)[:, None], xp.fft.rfftfreq(n, 1 / n)[None, :]
    keep = (abs(kx) < n / 3) & (ky < n / 3)
    return xp.fft.rfft2(_noise(xp, n, n)), kx, ky, keep, 1e-3, 1e-3


def _ocean(xp: Any, n: int) -> Arguments:
    temp, u, v, kappa = (_noise(xp, n, n, 50) for _ in range(4))
    return temp, u - 0.5, v - 0.5, kappa, 0.1


_PLANE, _CUBE, _BODIES = (131, 4000, 11_600), (37, 250, 512), (150, 10_000, 100_000)
WORKLOADS = (
    Workload(plain.d2q9, _d2q9, (47, 1000, 3840), 40, 2),
    Workload(plain.d3q19, _d3q19, (13, 80, 192), 40, 2),
    Workload(plain.heat_2d, _fields(1, 2), _PLANE, 48, 2),
    Workload(plain.heat_3d, _fields(1, 3), _CUBE, 48, 2),
    Workload(plain.wave_2d, _fields(2, 2), _PLANE, 48, 3),
    Workload(plain.wave_3d, _fields(2, 3), _CUBE, 48, 3),
    Workload(plain.forces_broadcast, _bodies, _BODIES),
    Workload(plain.forces_power, _bodies, _BODIES),
    Workload(plain.forces_loops, _bodies, _BODIES),
    Workload(plain.finite_volume, _gas, (67, 1000, 4096), 20),
    Workload(plain.spectral, _vortices, (32, 512, 4096), 20),
    Workload(plain.ocean_column, _ocean, (19, 200, 640), 20),
    Workload(plain.elementwise, _two_matrices, _PLANE, passes=3),
    Workload(plain.row_sums, _two_matrices, _PLANE, passes=2),
    Workload(plain.column_sums, _two_matrices, _PLANE, passes=2),
)


def on_host(workload: Workload, side: int, steps: int) -> Arguments:
    np.random.seed(0)
    return steps, *workload.make(np, side)
