"""Small programs of the kinds that the compiler is for, each with arguments of any size n."""

import math

import numpy as np

EXAMPLES = {}
GRAVITY = 9.81
NEIGHBOURS = ((0, 1), (1, 0), (0, -1), (-1, 0))


def given(make, gpu=True):
    """`gpu` is false for a program that has no parallel loop."""

    def register(function):
        EXAMPLES[function.__name__] = function, make, gpu
        return function

    return register


def example(name, n=6):
    function, make, _ = EXAMPLES[name]
    return function, make(np.random.default_rng(n), n)


def normal(*shapes):
    """Arrays with that many axes of length n."""
    return lambda rng, n: tuple(rng.normal(size=(n,) * rank) for rank in shapes)


@given(lambda rng, n: (rng.normal(size=(n, 3)), rng.random(n)))
def pair_forces(pos, mass):
    force, energy = np.zeros_like(pos), 0.0
    for i in range(len(pos)):
        for j in range(i + 1, len(pos)):
            d = pos[j] - pos[i]
            r = np.linalg.norm(d)
            if r > 2.5:
                continue
            force[i] += mass[j] * d / r**3
            force[j] -= mass[i] * d / r**3
            energy -= mass[i] * mass[j] / r
    return force, energy


@given(lambda rng, n: (rng.normal(size=(n, 2)), rng.normal(size=(3, 2))))
def nearest_centre(points, centres):
    labels = np.empty(len(points), dtype=np.int32)
    counts = np.zeros(len(centres), dtype=int)
    for i, (x, y) in enumerate(points):
        best = math.inf
        for k, centre in enumerate(centres):
            distance = (x - centre[0]) ** 2 + (y - centre[1]) ** 2
            if distance < best:
                best, label = distance, k
        labels[i] = label
        counts[label] += 1
    return labels, counts


@given(lambda rng, n: (rng.integers(0, 3, n), rng.integers(0, 3, n + 2)))
def edit_distance(a, b):
    table = np.zeros((len(a) + 1, len(b) + 1), dtype=np.int64)
    table[:, 0] = np.arange(len(a) + 1)
    table[0, :] = np.arange(len(b) + 1)
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            cost = 0 if a[i - 1] == b[j - 1] else 1
            table[i, j] = min(table[i - 1, j] + 1, table[i, j - 1] + 1, table[i - 1, j - 1] + cost)
    return int(table[-1, -1])


@given(lambda rng, n: tuple("".join(rng.choice(list("ACGNé"), size)) for size in (n, n + 3)))
def local_alignment(first, second):
    scores = np.zeros((len(first) + 1, len(second) + 1), dtype=np.int32)
    best, end = 0, 0
    for i, base in enumerate(first, 1):
        for j in range(1, len(second) + 1):
            gain = 2 if base == second[j - 1] and base != "N" else -1
            gap = max(scores[i - 1, j], scores[i, j - 1]) - 2
            scores[i, j] = max(0, scores[i - 1, j - 1] + gain, gap)
            if scores[i, j] > best:
                best, end = scores[i, j], i
    return best, end


@given(lambda rng, n: (rng.random((n, n + 1)), 3))
def relax_in_place(u, sweeps):
    for _ in range(sweeps):
        for i in range(1, u.shape[0] - 1):
            for j in range(1, u.shape[1] - 1):
                u[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])


@given(normal(2))
def relax_until_settled(u):
    new, steps = u.copy(), 0
    while True:
        change = 0
        for i in range(1, u.shape[0] - 1):
            for j in range(1, u.shape[1] - 1):
                new[i, j] = sum(u[i + di, j + dj] for di, dj in NEIGHBOURS) / 4
                change = max(abs(new[i, j] - u[i, j]), change)
        u, new = new, u
        steps += 1
        if change < 0.1:
            return u, steps


@given(lambda rng, n: (rng.integers(0, 2, (n, n + 1)).astype(np.uint8),))
def life(board):
    rows, cols = board.shape
    after = np.zeros_like(board)
    for r in range(rows):
        for c in range(cols):
            alive = 0
            for dr in (-1, 0, 1):
                for dc in (-1, 0, 1):
                    if dr == 0 and dc == 0:
                        continue
                    alive += board[(r + dr) % rows, (c + dc) % cols]
            after[r, c] = alive == 3 or (board[r, c] and alive == 2)
    return after


def collatz_steps(n):
    steps = 0
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps


@given(lambda rng, n: (3 * n,))
def longest_collatz(limit):
    longest = start = 0
    for n in range(1, limit):
        steps = collatz_steps(n)
        if steps > longest:
            longest = steps
            start = n
    return start, longest


def is_prime(n):
    for d in range(2, math.isqrt(n) + 1):
        if n % d == 0:
            return False
    return n > 1


@given(lambda rng, n: (5 * n,))
def count_primes(limit):
    return sum(1 for n in range(limit) if is_prime(n))


@given(lambda rng, n: (n, n + 1, complex(-0.8, 0.156)))
def julia_flat(width, height, c):
    image = np.zeros(width * height, np.uint16)
    for y in range(height):
        for x in range(width):
            z, n = complex(3 * x / width - 1.5, 2 * y / height - 1), 0
            while abs(z) <= 2 and n < 20:
                z = z**2 + c
                n += 1
            image[y * width + x] = n
    return image.reshape(height, width)


@given(lambda rng, n: (rng.normal(size=n).astype(np.float32), 2))
def moving_average(x, half):
    out = np.empty_like(x)
    for i in range(len(x)):
        out[i] = x[max(0, i - half) : i + half + 1].mean() * 0.1
    return out


@given(
    lambda rng, n: (
        np.arange(n + 1) * 3 // 2,
        rng.integers(0, n, 2 * n),
        rng.random(2 * n),
        rng.random(n),
    )
)
def sparse_product(starts, columns, values, x):
    y = np.zeros(len(starts) - 1)
    for row in range(len(y)):
        for k in range(starts[row], starts[row + 1]):
            y[row] += values[k] * x[columns[k]]
    return y


@given(normal(2, 2))
def matrix_product(a, b):
    c = np.zeros((a.shape[0], b.shape[1]))
    for i in range(a.shape[0]):
        for k in range(a.shape[1]):
            for j in range(b.shape[1]):
                c[i][j] += a[i][k] * b[k][j]
    return c


@given(lambda rng, n: (rng.random((n, n)) + n * np.eye(n),))
def factor(a):
    for i in range(len(a)):
        for j in range(i):
            a[i, j] = (a[i, j] - a[i, :j] @ a[:j, j]) / a[j, j]
        for j in range(i, len(a)):
            a[i, j] -= a[i, :i] @ a[:i, j]


@given(lambda rng, n: (rng.normal(size=(n, 5)), rng.normal(size=(n, 4))))
def pairwise_warping(first, second):
    out = np.zeros((len(first), len(second)))
    for p in range(len(first)):
        for q in range(2):
            table = np.full((first.shape[1] + 1, second.shape[1] + 1), np.inf)
            table[0, 0] = 0
            for i, x in enumerate(first[p], 1):
                for j, y in enumerate(second[q], 1):
                    table[i, j] = abs(x - y) + min(table[i - 1, j], table[i, j - 1])
            out[p, q] = table[-1, -1]
    return out


@given(lambda rng, n: (rng.normal(size=(n, 4)),))
def tridiagonal_rows(rhs):
    scratch = np.empty(rhs.shape[1])
    out = np.empty_like(rhs)
    for row in range(len(rhs)):
        for k in range(rhs.shape[1]):
            scratch[k] = 2 * rhs[row, k]
        for k in range(1, rhs.shape[1]):
            scratch[k] -= 0.5 * scratch[k - 1]
        out[row] = scratch
    return out


@given(normal(2))
def periodic_diffusion(u):
    for _ in range(3):
        around = (
            np.roll(u, 1, 0) + np.roll(u, -1, 0) + np.roll(u, 1, axis=1) + np.roll(u, -1, axis=1)
        )
        u = u + 0.1 * (around - 4 * u)
    return u


@given(lambda rng, n: (rng.normal(size=(n, 3)), rng.normal(size=(4, 3))))
def cluster_step(points, centres):
    labels = ((points[:, None, :] - centres[None]) ** 2).sum(-1).argmin(1)
    sums = np.zeros_like(centres)
    np.add.at(sums, labels, points)
    return labels, sums, points[labels == labels[0]].std(axis=0), np.clip(points, -1, 1).T


@given(lambda rng, n: (rng.normal(size=(12 * n, 2)).astype(np.float32),))
def standardise(x):
    z = (x - x.mean(axis=0, keepdims=True)) / x.std(axis=0)
    z[np.abs(z) > 1.5] = 0
    return z, z[z > 0].mean(), bool((z < 0).any())


@given(lambda rng, n: (rng.integers(-99, 99, n), rng.integers(1, 2**31, n, np.uint32)))
def integer_rules(a, seeds):
    out = np.zeros((len(a), 5), np.int64)
    for i in range(len(a)):
        state = int(seeds[i])
        out[i, 0], out[i, 1] = divmod(a[i], -7)
        out[i, 2] = seeds[i] * seeds[i - 1] >> 3
        out[i, 3] = (state * 6364136223846793005 + 1) & 0xFFFFFFFF
        out[i, 4] = (state * state * 2 + 1) % 1_000_003 + round(a[i] / 2) + int(a[i] * 0.3)
    return out, a.astype(np.int8) * 100, -a % 5, a**3


def fare(miles, hour, wet=False):
    if miles <= 0:
        return 0
    rate = 2.5 if hour in (7, 8, 17) else 2.0
    return round(3 + rate * miles * (1.1 if wet else 1), 2)


@given(
    lambda rng, n: (rng.integers(-2, 900, n) / 1000, rng.integers(6, 10, n), rng.random(n) < 0.5)
)
def fares(miles, hours, wet):
    out = np.empty(len(miles))
    for i, (distance, hour) in enumerate(zip(miles, hours)):  # noqa: B905
        out[i] = fare(float(distance), int(hour), wet=wet[i])
    return out


class Pond:
    damping = 0.99

    def __init__(self, level):
        self.level, self.speed, self.time = level, np.zeros_like(level), 0

    def slope(self):
        return np.diff(self.level, axis=0) * GRAVITY

    def step(self, dt):
        self.speed[1:] -= dt * self.slope()
        self.speed *= self.damping
        self.level = self.level + dt * self.speed
        self.time += dt


@given(lambda rng, n: (Pond(rng.random((n, n))), {"dt": 0.01, "steps": 3}))
def ripple(pond, settings):
    for _ in range(settings["steps"]):
        pond.step(settings["dt"])


@given(lambda rng, n: (rng.normal(size=(n, n)), np.array([-1, -0.5, 0.1, 1.0])))
def binned(x, edges):
    return np.histogram(x[x != x[0, 0]], edges)[0], np.histogram(x, 5, weights=x * x)


@given(normal(1))
def leftovers(x):
    for i in range(len(x)):
        doubled = 2 * x[i]
        if doubled > 0:
            last_positive = i
        x[i] = doubled
    return i, doubled, last_positive


@given(normal(1))
def filter_by_fft(x):
    spectrum = np.fft.rfft(x * np.hanning(len(x)))
    spectrum /= 1 + np.abs(spectrum) * np.exp(1j * np.arange(len(spectrum)))
    return np.cumsum(spectrum.real)


@given(normal(1))
def running_total(x):
    out, total = np.empty_like(x), 0.0
    for i in range(len(x)):
        total += x[i] * x[i]
        out[i] = math.sqrt(total)
    return out, total


@given(lambda rng, n: (rng.integers(0, 9, n),))
def offsets(counts):
    starts, squares = np.zeros(len(counts) + 1, np.int64), np.zeros(len(counts))
    for i in range(1, len(starts)):
        squares[i - 1] = counts[i - 1] ** 2
        starts[i] = starts[i - 1] + counts[i - 1]
    return starts, np.array([math.sqrt(s) for s in squares if s > 0])


@given(lambda rng, n: (rng.random(n).tolist(), rng.random(n).tolist()))
def drift_lists(xs, speeds):
    grid = [[0.0] * 3 for _ in range(len(xs))]
    for i in range(len(xs)):
        xs[i] += 0.1 * speeds[i]
        grid[i][i % 3] = xs[i]
    return grid


@given(
    lambda rng, n: (rng.random(n).tolist(), [[float(i * j) for j in range(n)] for i in range(n)])
)
def plain_lists(weights, rows):
    out = [0.0] * len(rows)
    for i, row in enumerate(rows):
        for j in range(len(weights)):
            out[i] += weights[j] * row[j]
    return out


@given(normal(1))
def rising_edges(x):
    found = []
    for i in range(1, len(x)):
        if x[i] > x[i - 1]:
            found.append(i)
    return found


@given(normal(1), gpu=False)
def first_negative(x):
    for i, value in enumerate(x):
        if value < 0:
            return i
    return -1


@given(normal(1), gpu=False)
def clamped_level(inflow):
    level, spilled = 0, 0
    for amount in inflow:
        level = max(level + amount, 0)
        if level > 99:
            spilled += level - 99
    return level, spilled
