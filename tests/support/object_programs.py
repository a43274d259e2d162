"""Programs with small objects, lists of objects and dicts, words and images, for the compiler."""

import copy
import enum
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import Image

COMPILED, DECLINED = {}, {}


def example(arguments, declined=None):
    def register(function):
        (DECLINED if declined else COMPILED)[function.__name__] = function, arguments, declined
        return function

    return register


class Vec:
    def __init__(self, x=0.0, y=0.0):
        self.x, self.y = x, y

    def __add__(self, other):
        return Vec(self.x + other.x, self.y + other.y)

    def __sub__(self, other):
        return Vec(self.x - other.x, self.y - other.y)

    def __mul__(self, other):
        if isinstance(other, Vec):
            return self.x * other.x + self.y * other.y
        return Vec(self.x * other, self.y * other)

    __rmul__ = __mul__

    def __neg__(self):
        return type(self)(-self.x, -self.y)

    def __abs__(self):
        return math.sqrt(self * self)

    def __eq__(self, other):
        return self.x == other.x and self.y == other.y

    @property
    def unit(self):
        return self * (1 / abs(self))

    @classmethod
    def polar(cls, angle):
        return cls(math.cos(angle), math.sin(angle))


class Place(Vec):
    pass


def vectors(rng, count=20):
    return [Vec(*rng.normal(size=2).tolist()) for _ in range(count)]


@example(lambda rng: (vectors(rng),))
def beads(beads):
    moved = []
    for bead in beads:
        push = -bead
        for other in beads:
            if bead != other:
                push += 0.1 * (bead - other).unit
        moved.append(bead + push * 0.01)
    return moved


@example(lambda rng: (Vec(1, 2), rng.random(9)))
def walk_from_a_given_vector(start, angles):
    at = start
    for angle in angles:
        at = at + angle * Vec.polar(angle)
    return at, abs(at)


@example(lambda rng: (rng.random(9),))
def subclass_becomes_its_base(steps):
    at = Place()
    for step in steps:
        if step > 0.5:
            at = at + Place(float(step))
    return at, isinstance(at, Place)


@example(lambda rng: (vectors(rng),))
def items_replaced_by_new_vectors(points):
    for i in range(1, len(points)):
        points[i] = (points[i] + points[i - 1]) * 0.5


@example(lambda rng: (4, 5))
def grid_of_none_filled_with_vectors(rows, columns):
    grid = [[None for _ in range(columns)] for _ in range(rows)]
    for r in range(rows):
        for c in range(r):
            grid[r][c] = Vec(r * 1.0, c)
    return grid


class Tally:
    def __init__(self):
        self.count, self.total = 0, 0.0

    def __iadd__(self, value):
        self.count += 1
        self.total += value
        return self


@example(lambda rng: (rng.random((4, 6)),))
def made_object_changes_under_two_names(rows):
    means = np.zeros(len(rows))
    for r in range(len(rows)):
        tally = same = Tally()
        for value in rows[r]:
            if value > 0.1:
                tally += value
        means[r] = same.total / (1 + same.count)
    return means


@example(lambda rng: (rng.random(6),))
def made_object_changes_after_it_is_listed(values):
    tallies, tally = [], Tally()
    for value in values:
        tallies.append(tally)
        tally += value
    return tallies[0].total


@example(lambda rng: (5,))
def one_changeable_object_many_times(count):
    tally = Tally()
    return [tally] * count


@dataclass
class Hit:
    distance: float
    normal: Vec
    weight: float = 0.5


class Ball:
    def __init__(self, centre, radius, paint):
        self.centre, self.radius, self.paint = centre, radius, paint

    def hit(self, way):
        along = self.centre * way
        gap = self.radius**2 - self.centre * self.centre + along * along
        if gap < 0:
            return None
        return Hit(along - math.sqrt(gap), (way * along - self.centre).unit)


class Wall:
    def __init__(self, level, paint):
        self.level, self.paint = level, paint

    def hit(self, way):
        return Hit(self.level / way.y, Vec(0.0, -1.0), weight=1.0) if way.y > 0.1 else None


class Paint:
    def __init__(self, shade):
        self.shade = shade


def scene(rng):
    red = Paint(0.3)
    return [Ball(Vec(3.0, 1.0), 1.0, red), Wall(4.0, Paint(0.9)), Ball(Vec(-2.0, 2.0), 1.5, red)]


@example(lambda rng: (scene(rng), 40))
def rays_among_shapes_of_two_classes(shapes, count):
    light = np.zeros(count)
    for ray in range(count):
        way, nearest, first = Vec.polar(ray * 0.15), None, None
        for shape in shapes:
            hit = shape.hit(way)
            if hit and (first is None or hit.distance < first.distance):
                nearest, first = shape, hit
        if nearest is not None:
            light[ray] = nearest.paint.shade * first.weight * (first.normal * way)
    return light


def things(rng):
    balls = [{"kind": "ball", "centre": rng.normal(size=3), "size": 0.8} for _ in range(5)]
    return [*balls, {"kind": "floor", "level": -1.0}], rng.normal(size=(12, 3))


def is_blocked(things, way):
    for thing in things:
        if thing["kind"] == "ball":
            if np.dot(thing["centre"], way) > thing["size"] + thing.get("level", 1.0):
                return True
        elif way[2] < thing["level"]:
            return True
    return False


@example(things)
def dicts_of_two_kinds(things, ways):
    return sum(1 for way in ways if is_blocked(things, way))


@example(lambda rng: ([{"held": float(n), "kind": "a"} for n in range(15)], {"paid": 0}))
def dicts_are_assigned(accounts, books):
    for account in accounts:
        account["held"] *= 1.5
        if account["held"] > 9:
            account["kind"] = "rich"
            books["paid"] += 1


class Climber:
    def __init__(self, rng):
        self.at = rng.normal(size=3).tolist()
        self.best, self.lowest = list(self.at), 1.5


@example(lambda rng: ([Climber(rng) for _ in range(15)], rng.normal(size=(4, 15, 3))))
def lists_in_fields(team, steps):
    for moves in steps:
        for n, climber in enumerate(team):
            for k in range(3):
                climber.at[k] = climber.best[k] + float(moves[n, k])
            cost = sum(x * x for x in climber.at)
            if cost < climber.lowest:
                climber.lowest, climber.best = cost, climber.at.copy()
    return min(climber.lowest for climber in team)


class Bird:
    def __init__(self, position, velocity):
        self.position, self.velocity = position, velocity

    def steer(self, flock):
        near = [b for b in flock if b is not self and abs(b.position - self.position).max() < 1]
        for bird in near:
            self.velocity += 0.1 * (bird.velocity - self.velocity)
        speed = np.linalg.norm(self.velocity)
        if speed > 1:
            self.velocity = self.velocity / speed
        self.position += self.velocity


def flock(rng):
    """With the arrays that the birds begin with, which show what is done in place."""
    state = rng.normal(size=(2, 14, 2))
    birds = [
        Bird(position.copy(), velocity.copy()) for position, velocity in zip(*state, strict=True)
    ]
    return birds, [bird.velocity for bird in birds]


@example(flock)
def arrays_in_fields(flock, unused):
    for bird in flock:
        bird.steer(flock)


@example(lambda rng: (birds := flock(rng)[0], birds[3]))
def named_object_is_also_in_the_list(flock, leader):
    for bird in flock:
        bird.position = bird.position + leader.position
    leader.rank = 1


@example(flock, "may or may not be a view")
def name_outlives_the_field(flock, unused):
    total = 0.0
    for bird in flock:
        old = bird.position
        bird.position[0] = 2.0
        bird.position = old + 1
        total += old[0]
    return total


@example(flock, "has another name")
def two_fields_are_given_one_array(flock, unused):
    for bird in flock:
        bird.position = bird.velocity
        bird.velocity[0] = 1.0


class Health(enum.Enum):
    WELL = 1
    ILL = 2


class Person:
    days = 0

    def __init__(self, number):
        self.health, self.mood = Health.ILL if number % 5 == 0 else Health.WELL, "calm"
        self.friends, self.at = [], Vec(number, 0.5)


def town(rng):
    people = [Person(number) for number in range(16)]
    for person in people:
        person.friends = [people[n] for n in rng.integers(16, size=rng.integers(1, 4))]
    return (people,)


@example(town)
def states_spread_among_friends(people):
    for person in people:
        if person.health is Health.ILL:
            person.days += 1
            person.at = person.at + Vec(0.0, 1.0)
        elif any(friend.health == Health.ILL for friend in person.friends):
            person.health, person.mood = Health.ILL, "cross"
    return sum(person.mood in ("cross", "sad") for person in people)


def streets(rng):
    people = [Person(number) for number in range(7)]
    return [[*people[:4], None], [None, *people[4:], None]], people[:3]


@example(streets)
def objects_move_on_a_grid(grid, some):
    for row in range(2):
        for at in range(4, 0, -1):
            if grid[row][at] is None and grid[row][at - 1] is not None:
                grid[row][at], grid[row][at - 1] = grid[row][at - 1], None
                grid[row][at].days = at
    return [person.days for person in some], max(some, key=lambda person: person.days)


@example(lambda rng: ([rng.choice([*".#T"], 6).tolist() for _ in range(5)],))
def grid_of_strings(forest):
    after = [["."] * 6 for _ in range(5)]
    for r in range(1, 5):
        for c in range(6):
            cell = forest[r][c]
            if cell == "T" and forest[r - 1][c] == "#":
                cell = forest[r][c] = "#"
            after[r][c] = cell
    return after


class Span(NamedTuple):
    low: float
    high: float

    def __add__(self, other):
        return Span(self.low + other.low, self.high + other.high)


@example(lambda rng: (rng.random(7),))
def named_tuple_with_an_operator(values):
    span = Span(0.0, 0.0)
    for value in values:
        span = span + Span(-value, value)
    return span.low, span.high


def photograph(rng):
    return Image.fromarray(rng.integers(256, size=(5, 7, 3), dtype=np.uint8)).copy()


@example(lambda rng: (photograph(rng), Image.new("L", (7, 5))))
def image_from_an_image(photo, grey):
    seen, (width, height) = photo.load(), photo.size
    for y in range(height):
        for x in range(width):
            red, green, _ = seen[x - 1, y]
            grey.putpixel((x, y), 2 * red - green)


@example(lambda rng: (Image.new("RGBA", (7, 5)), 6))
def image_painted_in_part(image, width):
    pixels = image.load()
    for x in range(width):
        pixels[x, x % image.height] = (x * 64, -x, image.getpixel((x, 0))[3] + 9)


def first_hit(shapes, way):
    for shape in shapes:
        hit = shape.hit(way)
        if hit is not None:
            return shape, hit


def shade(shapes, way, bounces):
    found = first_hit(shapes, way)
    if found is None or bounces == 0:
        return 0.1
    shape, hit = found
    onward = way - 2 * (way * hit.normal) * hit.normal
    return shape.paint.shade + 0.5 * shade(shapes, onward, bounces - 1)


@example(lambda rng: (scene(rng), 3))
def rays_reflect_by_recursion(shapes, bounces):
    return [shade(shapes, Vec.polar(ray * 0.3), bounces) for ray in range(20)]


def binary_digits(number):
    return 1 + binary_digits(number // 2) if number else 0


@example(lambda rng: (rng.integers(0, 30, 20).tolist(),))
def helper_calls_itself(numbers):
    total = 0
    for number in numbers:
        total += binary_digits(number)
    return total


def ways_up(steps):
    return 1 if steps < 2 else ways_up(steps - 1) + ways_up(steps - 2)


@example(lambda rng: (5,))
def recursion_that_branches(steps):
    return [ways_up(n) for n in range(steps)]


def surface(point):
    if point[0] < 0:
        return
    return point / np.linalg.norm(point), point[1]


@example(lambda rng: (rng.normal(size=(9, 3)), True))
def helper_gives_arrays_or_none(points, is_lit):
    total = 0.0
    for point in points:
        found = surface(point)
        if found and is_lit is True:
            total += found[0][2] * found[1]
    return total


def lattice(rng):
    beside = {site: ((site + 1) % 20, (site - 1) % 20) for site in range(20)}
    heights = {(x, y): float(x * y) for x in range(-2, 3) for y in range(4)}
    return beside, heights, {"a": 0, "c": 0, "g": 0}, "gattaca"


@example(lattice)
def dicts_with_computed_keys(beside, heights, counts, letters):
    for site in range(20):
        for other in beside[site]:
            if (site - 2, other) in heights:
                heights[site - 2, other] = heights.get((site, site), -1.0) + heights[0, 1] + 1
    for letter in letters:
        if letter in counts:
            counts[letter] += {"a": 1, "g": 5}.get(letter, 2)


@example(lambda rng: (*town(rng), {Health.WELL: 1.0, Health.ILL: 0.25}, {"calm": 2, "cross": 3}))
def dicts_with_words_for_keys(people, output, hours):
    return sum(output[person.health] * hours[person.mood] for person in people)


@example(lambda rng: ({1: 2.0}, 5))
def dict_grows(squares, count):
    for n in range(count):
        squares[n] = n * n * 1.0


@example(lambda rng: ([0, 0], [2, 3], rng.integers(3, size=30)))
def short_lists_as_places(start, goal, moves):
    place, arrivals = start, 0
    for move in moves:
        row, column = place
        place = [row + 1, column] if move and row < 2 else [row, min(column + 1, 3)]
        if place == goal and 1 in moves:
            place, arrivals = start, arrivals + 1
    return arrivals, start != goal


@example(lambda rng: ([Climber(rng) for _ in range(15)], Tally(), [[1, 2], [3, 4]]))
def copies(team, tally, rows):
    for climber in team:
        own = copy.copy(tally)
        own += climber.at[0]
        climber.best, climber.lowest = copy.deepcopy(climber.at), own.total
    other = copy.deepcopy(rows)
    other[0][0] = 9
    return other


def scaled_by(factor):
    return lambda x: factor * x


@example(lambda rng: (scaled_by(2.0), rng.random(5)))
def lambda_as_an_argument(function, values):
    return [function(value) for value in values]


@example(lambda rng: (rng.random((30, 2)), 0.2))
def list_is_searched_as_it_grows(darts, gap):
    kept = []
    for x, y in darts:
        is_clear = True
        for other in kept:
            if math.dist(other, (x, y)) < gap:
                is_clear = False
                break
        if is_clear is True:
            kept.append((x, y))
    return kept


@example(lambda rng: (rng.random((3, 6, 6)) < 0.6,))
def stack_in_each_round(layers):
    sizes = np.zeros(len(layers), int)
    for n, wet in enumerate(layers):
        waiting = [(2, 3)]
        while waiting:
            r, c = waiting.pop()
            if 0 <= r < 6 and 0 <= c < 6 and wet[r, c]:
                wet[r, c] = False
                sizes[n] += 1
                for step in ((r - 1, c), (r + 1, c), (r, c - 1), (r, c + 1)):
                    if step not in waiting:
                        waiting.append(step)
    return sizes


@example(lambda rng: (rng.random(25).tolist(),))
def queue_is_served_from_both_ends(arrivals):
    queue, waits = [0], []
    for arrival in arrivals:
        queue.append(arrival)
        if len(queue) > 4:
            queue.remove(max(queue))
            queue[0] += queue.pop(1)
        if arrival < 0.05:
            queue.clear()
        waits.append(sum(queue[-2:]))
    return queue, waits


def halvings(number):
    path = []
    while True:
        path.append(number)
        if number == 1:
            return 0, path
        if number % 7 == 0:
            return 1, path
        number = 3 * number + 1 if number % 2 else number // 2


@example(lambda rng: (12,))
def helper_returns_its_list_early(count):
    total = 0
    for start in range(1, count):
        reward, path = halvings(start)
        total += reward * len(path) + path[-1]
    return total


@example(lambda rng: (4,))
def list_grows_under_its_own_loop(count):
    found = [1]
    for item in found:
        if item < count:
            found.append(item + 1)
    return len(found)


@example(lambda rng: ([17, 28], [52, 47]))
def equal_distances_are_equal(xs, ys):
    ties = 0
    for i in range(len(xs)):
        ties += math.hypot(xs[i], ys[i]) == math.hypot(xs[0], ys[0])
    return ties
