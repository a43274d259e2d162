"""Loops for the Warp and Mojo printers, each with arguments. The originals are the oracle."""

import math

import numpy as np

RNG = np.random.default_rng(3)


def forces(pos, mass):
    acc = np.zeros((len(mass), 2))
    for i in range(len(mass)):
        for j in range(i + 1, len(mass)):
            dx, dy = pos[j, 0] - pos[i, 0], pos[j, 1] - pos[i, 1]
            pull = 0.1 / (math.sqrt(dx * dx + dy * dy) + 0.01) ** 3
            acc[i, 0] += mass[j] * dx * pull
            acc[j, 0] -= mass[i] * dx * pull
            acc[i, 1] += mass[j] * dy * pull
    return acc


def diffuse(grid, steps):
    for _ in range(steps):
        grid[1:-1, 1:-1] = 0.25 * (
            grid[2:, 1:-1] + grid[:-2, 1:-1] + grid[1:-1, 2:] + grid[1:-1, :-2]
        )
    return grid


def escapes(xs, ys):
    counts = np.zeros((len(ys), len(xs)), dtype=np.int32)
    for row in range(len(ys)):
        for column in range(len(xs)):
            z, c, k = 0j, complex(xs[column], ys[row]), 0
            while k < 60 and abs(z) <= 2.0:
                z = z * z + c
                k += 1
            counts[row, column] = k
    return counts


def best_and_total(values, picks):
    best, where, total = -1.0, -1, 0
    for i in range(len(picks)):
        if picks[i] % 3 == 0:
            continue
        score = math.exp(-values[picks[i]]) + math.sin(i) + round(values[i] % 0.7, 2)
        total += int(picks[i]) // -4
        if score > best:
            best, where = score, i
    return best, where, total


def warping(a, b):
    table = np.zeros((len(a) + 1, len(b) + 1))
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            table[i, j] = abs(a[i - 1] - b[j - 1]) + min(table[i - 1, j], table[i, j - 1])
    return table


def deposit(cells, bright, mask):
    image = np.zeros(8, np.float32)
    for i in range(len(cells)):
        if mask[i]:
            image[cells[i]] += bright[i] * 0.5
    return image


CALLS = {
    forces: (RNG.normal(size=(400, 2)), RNG.uniform(size=400)),
    diffuse: (RNG.normal(size=(300, 200)), 3),
    escapes: (np.linspace(-2, 0.5, 50), np.linspace(0, 1.2, 40)),
    best_and_total: (RNG.normal(size=20_000), RNG.integers(-500, 500, 20_000)),
    warping: (RNG.normal(size=150), RNG.normal(size=170)),
    deposit: (RNG.integers(0, 8, 5000), np.ones(5000, np.float32), RNG.random(5000) < 0.5),
}
