"""Loop programs in the style that people write them, each with the arguments for one call."""

import bisect
import enum
import itertools
import math
import random
from collections import namedtuple
from dataclasses import dataclass

import numpy as np

PARALLEL, IN_ORDER, DECLINED = {}, {}, {}
Steps = namedtuple("Steps", "count length")
SOFTENING = 0.1
WEIGHTS = np.arange(4.0)


def example(group, arguments, reason=None):
    """`arguments` is given a random generator."""

    def register(function):
        group[function.__name__] = function, arguments, reason
        return function

    return register


def arrays(*shapes):
    return lambda rng: tuple(rng.random(shape) for shape in shapes)


@example(PARALLEL, arrays((4, 5), (3, 2)))
def total_starts_as_zero(x, sources):
    field = 0
    for place, charge in sources:
        field += charge / (x + place)
    return field


@example(PARALLEL, arrays((4, 3, 5)))
def array_starts_as_none(frames):
    previous, motion = None, 0
    for frame in frames:
        if previous is not None:
            motion += np.abs(frame - previous)
        previous = frame
    return motion


@example(PARALLEL, arrays(9, 4))
def number_starts_as_none(homes, shops):
    found = []
    for home in homes:
        nearest, distance = None, 0.1
        for number, shop in enumerate(shops):
            if abs(home - shop) < distance:
                nearest, distance = number, abs(home - shop)
        found.append((nearest, distance))
    return found


@example(PARALLEL, arrays(4, 3, 6))
def best_pair_of_a_sweep(slopes, offsets, x):
    best = (math.inf, None)
    for slope, offset in itertools.product(slopes, offsets):
        error = ((slope * x + offset - x**2) ** 2).mean()
        if error < best[0]:
            best = (error, (slope, offset))
    return {"error": best[0], "at": best[1]}


def integral(function, stop, steps=4, *, start=SOFTENING):
    return sum(function(start + step * stop / steps) for step in range(steps))


@example(PARALLEL, arrays(5))
def closures_and_defaults(temperatures):
    global WEIGHTS
    from math import expm1

    def radiance(temperature):
        return integral(lambda x: scale * x**3 / expm1(x / temperature), 2.0)

    scale = WEIGHTS[2]
    return list(map(radiance, temperatures + 1))


class Edge(enum.Enum):
    FIXED, WRAPPED = 1, 2


@dataclass
class Rod:
    heat: np.ndarray
    readings: list
    edge: Edge
    steps: Steps

    @property
    def middle(self):
        return self.heat[len(self.heat) // 2]


@example(PARALLEL, lambda rng: (Rod(rng.random(7), [1], Edge.WRAPPED, Steps(5, 0.1)),))
def properties_and_a_callers_list(rod):
    for step in range(rod.steps.count):
        padded = np.pad(rod.heat, 1, "wrap") if rod.edge is Edge.WRAPPED else np.pad(rod.heat, 1)
        rod.heat += rod.steps.length * (padded[2:] + padded[:-2] - 2 * rod.heat)
        if step % 2:
            rod.readings.append(rod.middle)


@example(PARALLEL, arrays((4, 5)))
def every_kind_of_padding(image):
    modes = ("edge", "reflect", "symmetric", "wrap")
    return [np.pad(image, ((1, 2), (3, 0)), mode) for mode in modes]


@example(PARALLEL, arrays((9, 2)))
def pairs_in_order(points):
    pairs, neighbours = [], []
    for i in range(len(points)):
        near = []
        for j in range(i + 1, len(points)):
            if math.hypot(*(points[i] - points[j])) < 0.5:
                pairs.append((i, j))
                near.append(j)
        neighbours.append(near)
    return pairs, neighbours


@example(PARALLEL, arrays(4, 5))
def rows_of_rows(xs, ys):
    image = []
    for x in xs:
        row = []
        for y in ys:
            if x > y:
                row.append(0)
            else:
                row.append(y - x)
        image.append(row)
    return image, np.array(image)


@example(PARALLEL, arrays(300))
def snapshots_and_history(u):
    snapshots, history, change = [u.copy()], [], 1.0
    while change > 0.1:
        new = 0.5 * (u + np.roll(u, 1))
        change, u = np.abs(new - u).max(), new
        history.append(float(change))
        if len(history) % 2:
            snapshots.append(u)
    return np.array(snapshots), history


def edit_distance(first, second):
    above = list(range(len(second) + 1))
    for i, one in enumerate(first, 1):
        row = [i]
        for j, two in enumerate(second, 1):
            row.append(min(above[j] + 1, row[j - 1] + 1, above[j - 1] + (one != two)))
        above = row
    return above[-1]


@example(PARALLEL, lambda rng: (["ACGT", "", "TTAÇG", "A"], "GATT"))
def ragged_strings(reads, reference):
    return [edit_distance(read, reference) for read in reads]


@example(PARALLEL, lambda rng: ([rng.random(2 + at % 3) for at in range(14)], rng.random(4)))
def swapped_rows_of_ragged_arrays(walks, template):
    costs = np.zeros(len(walks))
    for number, walk in enumerate(walks):
        above, row = np.zeros(len(walk) + 1), np.zeros(len(walk) + 1)
        for value in template:
            for j in range(len(walk)):
                row[j + 1] = abs(value - walk[j]) + min(above[j], above[j + 1])
            above, row = row, above
        costs[number] = above[-1]
    return costs


@example(PARALLEL, lambda rng: ([rng.random((at * 5 % 14, 40)) for at in range(14)],))
def joined_results_of_ragged_arrays(tables):
    sums = []
    for number in range(len(tables)):
        found = np.empty((tables[number].shape[0], 2))
        found[:, 0], found[:, 1] = tables[number].sum(axis=1), number
        sums.append(found * 2)
    return sums, np.concatenate(sums)


@example(PARALLEL, arrays((4, 3)))
def rebound_vectors(points):
    for i in range(len(points)):
        point = points[i]
        for _ in range(3):
            point = point + 0.1 * np.sin(point)
        points[i] = point


@example(PARALLEL, arrays(9))
def lists_of_mixed_numbers(values):
    totals, moments = [0] * 4, []
    for value in values:
        totals[int(value * 2)] += value
    for value in values:
        powers = [0.0, 0.0]
        for power in range(2):
            powers[power] += value**power
        moments.append(powers)
    return totals, moments


@dataclass
class Body:
    x: float
    pull: float = 0.0

    def towards(self, other):
        return 0.0 if other is self else 1 / (other.x - self.x)


@example(PARALLEL, lambda rng: ([Body(x) for x in rng.random(13).tolist()],))
def objects_in_a_list(bodies):
    for body in bodies:
        body.pull = sum(body.towards(other) for other in bodies)


@example(PARALLEL, arrays((9, 2)))
def masks_over_rows(points):
    centres = np.zeros_like(points)
    for i in range(len(points)):
        gaps = points - points[i]
        lengths = np.linalg.norm(gaps, axis=1)
        near = lengths > 0.3
        centres[i] = (gaps[near] / lengths[near, None]).mean(axis=0) * len(gaps[near])
    points[points[:, 0] > 0.5] *= 2
    return centres


@example(PARALLEL, lambda rng: (rng.integers(0, 9, (4, 5)).astype(np.float32), 1))
def medians_of_clipped_windows(image, reach):
    smooth = np.empty_like(image)
    for y, x in np.ndindex(image.shape):
        window = image[max(0, y - reach) : y + reach + 1, max(0, x - reach) : x + reach + 1]
        middle = sorted([image[y, x - 1], image[y, x], image[y - 1, x]])[1]
        smooth[y, x] = np.median(window) + middle
    return smooth


@example(PARALLEL, arrays(7, 5))
def searches_in_a_table(values, table):
    grid = np.linspace(0.2, 0.8, len(table))
    return [(np.interp(v, grid, table), bisect.bisect(grid, v)) for v in values]


@example(PARALLEL, lambda rng: (30,))
def whole_numbers(limit):
    found = [n for n in range(limit) if math.gcd(n, 6) == 1 and n and pow(2, n - 1, n) == 1]
    return found, max(range(1, limit), key=lambda n: bin(n).count("1"))


@example(PARALLEL, lambda rng: (5, rng))
def draws_from_numpy(paths, rng):
    ends = np.empty(paths)
    for path in range(paths):
        place = rng.normal(1, 2, 3)
        for _ in range(4):
            place = place + rng.standard_normal()
        ends[path] = place.sum()
    return ends, [np.random.choice([-1, 1]) for _ in range(5)], [rng.poisson(3) for _ in ends]


@example(PARALLEL, lambda rng: (7,))
def draws_from_python(count):
    inside = sum(random.random() < random.uniform(0, 2) for _ in range(count))
    dice = [random.randint(1, 6) for _ in range(count)]
    return inside, dice, [random.gauss(1, 2) for _ in range(count)], random.gauss(0, 1)


@example(PARALLEL, arrays((7, 2)))
def closest_pair(points):
    least = pair = None
    for i, j in itertools.combinations(range(len(points)), 2):
        distance = math.dist(points[i], points[j])
        if least is None or distance < least:
            least, pair = distance, (i, j)
    return least, pair


@example(PARALLEL, lambda rng: (rng.random(9).tolist(), [0] * 3, [0] * 3))
def counts_in_the_callers_lists(values, counts, sums):
    for value in values:
        counts[int(value * 2)] += 1
        sums[int(value * 2)] += value


@example(PARALLEL, arrays((4, 3, 3), (4, 3)))
def small_systems(matrices, sides):
    for matrix, side in zip(matrices, sides, strict=True):
        side[:] = np.linalg.solve(matrix, side) * np.linalg.det(matrix) + np.linalg.inv(matrix)[0]


@example(PARALLEL, lambda rng: (rng.random(6), {"steps": 3, "start": 0.5}))
def records_and_keywords(x, options):
    step = Steps(*(2 * value for value in (1, x)))
    return [integral(math.sin, stop, **options) * step.count for stop in step.length]


@example(IN_ORDER, lambda rng: (rng.choice([-1, 1], 9), rng))
def draws_under_a_condition(spins, rng):
    for i in range(len(spins)):
        if spins[i] != spins[i - 1] or rng.random() < 0.5:
            spins[i] *= -1


@example(IN_ORDER, arrays(7))
def list_read_as_it_grows(signal):
    smooth = [signal[0]]
    for value in signal[1:]:
        smooth.append(0.5 * (smooth[-1] + value))
    return smooth


@example(IN_ORDER, lambda rng: (rng.integers(0, 256, 9, np.uint8),))
def checksum(data):
    crc = 0xFFFF
    for byte in data:
        for bit in range(8):
            crc = crc >> 1 ^ 0x8408 if (crc ^ int(byte) >> bit) & 1 else crc >> 1
    return crc


@example(DECLINED, arrays(4), "a later round of the loop changes")
def appends_one_array_again_and_again(x):
    path = []
    for _ in range(3):
        x += 1
        path.append(x)
    return np.array(path)


@example(IN_ORDER, arrays(4))
def appends_to_a_list_with_two_names(x):
    doubled = []
    same = doubled
    for value in x:
        doubled.append(2 * value)
    return same


@example(DECLINED, arrays((6, 3)), "share memory")
def writes_to_what_may_be_a_view(points):
    for i in range(len(points)):
        point = points[i]
        if point[0] > 0.5:
            point = point * 2
        point[1] = 7.0


@example(DECLINED, arrays((6, 3)), "a view of one that changed")
def reads_what_may_be_a_view_of_a_changed_row(points):
    for i in range(len(points)):
        point = points[i]
        if point[0] > 0.5:
            point = point * 2
        points[i, 1] = 7.0
        points[i, 2] = point.sum()


@example(DECLINED, arrays((6, 3)), "a view of one that changed")
def reads_what_may_be_a_view_by_way_of_another_name(points):
    for i in range(len(points)):
        chosen, row = points[i] * 2, points[i]
        for _ in range(2):
            if row[0] > 0.5:
                chosen = row
            row = row[::-1]
        points[i, 1] = 7.0
        points[i, 2] = chosen.sum()


@example(DECLINED, arrays(300), "a later round of the loop changes")
def sometimes_appends_a_large_array_that_changes(u):
    snapshots = []
    for step in range(4):
        u += 1
        if step % 2:
            snapshots.append(u)
    return snapshots


@example(DECLINED, arrays((4, 3)), "share memory|later round")
def writes_to_a_view_that_an_inner_loop_chose(points):
    for i in range(len(points)):
        point = points[i] + 1
        for _ in range(2):
            point += 1
            for _ in range(2):
                point = point + 1
                point = points[i]


@example(DECLINED, arrays(4), "share memory|later round")
def keeps_a_view_of_what_changes(u):
    before, change = None, 0.0
    for _ in range(3):
        u += 1
        if before is not None:
            change += (u[1:] - before).sum()
        before = u[1:]
    return change


@example(IN_ORDER, lambda rng: (5, rng, rng))
def draws_from_what_may_be_one_generator(count, one, two):
    return [one.random() - two.random() for _ in range(count)]


class Clock:
    def __init__(self):
        self.ticks = 0

    @property
    def tick(self):
        self.ticks += 1
        return self.ticks


@example(DECLINED, lambda rng: (rng.random(4), Clock()), "property `clock.tick` assigns")
def reads_a_property_that_counts(x, clock):
    for i in range(len(x)):
        x[i] = clock.ticks * clock.tick


def doubled(x, i):
    x[i] *= 2
    return x[i]


@example(PARALLEL, arrays(4))
def compares_before_a_helper_writes(x):
    return [x[i] < doubled(x, i) for i in range(len(x))]


@example(DECLINED, arrays(4), "`SOFTENING`, a variable from outside")
def assigns_a_global(x):
    global SOFTENING
    for value in x:
        SOFTENING = value
