"""A reaction-diffusion model that is already in CuPy, as a flood of small kernels."""

import sys

import cupy as cp


def react(u, v, steps):
    for _ in range(steps):
        spread = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
        u[1:-1, 1:-1] += 0.2 * spread - 0.01 * cp.tanh(v[1:-1, 1:-1])
        v += 0.05 * (u - v)
    return cp.abs(u - v).max()


side = int(sys.argv[1])
first = cp.linspace(0, 1, side * side).reshape(side, side)
second = cp.zeros_like(first)
for _ in range(3):
    print(f"{float(react(first, second, 2000)):.6f}")
