"""Programs of objects and containers, beside Python: results, aliasing, order, errors and draws."""

import contextlib
import copy
import enum
import functools
import gc
import heapq
import random
import sys
import traceback
from collections import Counter, defaultdict, deque
from dataclasses import dataclass

import numpy as np
import pytest

from tests.support.native_ports import Ported

TALLY = 0


class Mood(enum.Enum):
    CALM = 1
    ANGRY = 2


class Animal:
    born = 0
    legs = 4

    def __init__(self, energy, *, home=None):
        self.energy, self.home, self.__secret = energy, home, [energy]
        Animal.born += 1

    def act(self, others):
        self.energy -= 1.5
        return self.__secret

    @property
    def is_alive(self):
        return self.energy > 0

    @staticmethod
    def usual():
        return 5

    def __lt__(self, other):
        return self.energy < other.energy


class Wolf(Animal):
    def __init__(self):
        super().__init__(self.usual(), home=(1, 2))
        self.mood = Mood.CALM

    def act(self, others):
        self.mood, self.prey = Mood.ANGRY, random.choice(others).energy
        return super().act(others)


class Vector:
    __slots__ = ("x", "y")

    def __init__(self, x, y=0.5):
        self.x, self.y = x, y

    def __add__(self, other):
        return (
            Vector(self.x + other.x, self.y + other.y)
            if isinstance(other, Vector)
            else NotImplemented
        )


@dataclass(order=True)
class Event:
    time: float
    name: str = ""


def herd():
    Animal.born = 0
    animals = [Wolf() if i % 3 else Animal(i) for i in range(9)]
    for _ in range(6):
        secrets = [each.act(animals) for each in animals]
        animals = [each for each in animals if each.is_alive] + [copy.deepcopy(max(animals))]
        animals.append(Animal(random.uniform(1, 9)))
        animals.sort(key=lambda each: -each.energy)
    return animals, secrets, Animal.born


def changed_classes():
    first, second, seen = Animal(1), Animal(2), []
    for step in range(40):
        seen += [first.legs, second.legs, first.act([]), second.act([])]
        if step == 2:
            first.legs, second.act = 3, len
        if step == 4:
            del first.legs
            Animal.legs = 6
            second.__dict__["legs"] = [2]
        if step > 5:
            setattr(first, f"field_{step}", step)
            first.energy = second.energy = [step]
            first.energy = second.energy = step * 1000
    Animal.legs = 4
    return seen, first, second


def tables():
    values, counts, seen, queue = {}, Counter(), set(), deque([(0, 0)])
    near = defaultdict(list)
    while queue and len(seen) < 300:
        x, y = place = queue.popleft()
        values.setdefault(place, {})["up"] = values.get((x, y - 1), {}).get("up", 0) + 0.5
        counts[x % 3] += 1
        for dx, dy in [(0, 1), (1, 0), (-1, 0)]:
            if (x + dx, y + dy) not in seen:
                seen.add((x + dx, y + dy))
                queue.append((x + dx, y + dy))
                near[x, y].append(values[place])
        if x % 4 == 1:
            del values[x, y]
            seen.discard((x - 9, y))
    return values, counts, seen, near, {1, 17, 33, 9}, [n for n in {1, 17, 33, 9}]  # noqa: C416


def shared_numbers():
    size, count = 0.5, 1000
    row, table = [size] * 3, {"a": count * 2}
    other, kept = row[:], [*table.values()]
    for _ in range(2):
        row[0] += 1.0
        table["a"] += 1
    nan = float("nan")
    return row, other, table, kept, nan in [nan], nan == nan, row[0] is None


def events():
    queue, order = [], []
    for name in "abcdef":
        heapq.heappush(queue, (random.expovariate(2), Event(1.5, name), Animal(1)))
    while queue:
        time, event, *_ = heapq.heappop(queue)
        order.append(f"{event.name!r:>5} at {time:.{2}f}")
    return ", ".join(word for word in order)


def closures():
    total = 0

    def add(amount, times=2, *more, **options):
        nonlocal total
        total += amount * times + sum(more) + len(options)
        return total

    late = [lambda: i for i in range(3)]  # noqa: B023
    early = [lambda i=i: i for i in range(3)]
    lazy = (add(n) for n in range(3))
    calls = (
        add(1),
        add(times=1, amount=2),
        add(*[1, 2, 3], **{"a": 1}),
        next(lazy),
        add(1, 1, 1, b=2),
    )
    return [f() for f in late + early], calls, total, [*lazy], add.__qualname__


def recursion():
    @functools.cache
    def paths(n):
        return 1 if n < 2 else paths(n - 1) + paths(n - 2)

    def depth(n):
        return n and 1 + depth(n - 1)

    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(50_000)
    try:
        return paths(120), depth(30_000)
    finally:
        sys.setrecursionlimit(limit)


def jumps():
    global TALLY
    TALLY, log = 0, []
    for i, (a, b) in enumerate(zip(range(9, 0, -2), "abcdef")):  # noqa: B905
        try:
            with contextlib.suppress(KeyError) as nothing, contextlib.nullcontext(i) as number:
                TALLY += [5, 6, 7][i] // (number - 1) + {7: 0, 5: 1}[a]
                continue
        except (ZeroDivisionError, TypeError) as error:
            log.append((type(error), sys.exc_info()[0], nothing))
        except IndexError:
            break
        else:
            log.append("else")
        finally:
            log.append((b, sys.exc_info()[0]))
    else:
        log.append("never")
    while (i := i - 1) > 0 <= 1 < i + 1:
        log.append(i and "yes" or "no")  # noqa: RUF021
    else:
        text = "a"
        for _ in range(3):
            text += text
            text += "b"
    return log, TALLY, text, sys.exc_info()[0], {**{1: 2}, 3: 4}, (*log[:1], 2)


def growing_while_looping():
    items = [1]
    for item in items:
        if item < 5:
            items.append(item + 1)
    i, items[i] = 2, 9
    return items, (Vector(1) + Vector(2, y=3)).y


def learning():
    values, state = np.zeros((4, 3)), 0
    for _ in range(50):
        action = np.random.randint(3) if np.random.rand() < 0.5 else np.argmax(values[state])
        row = values[state, :]
        row += 0.25
        values[state][action] += 0.1 * (np.max(values[action]) - values[state, action])
        state = np.random.choice(4, p=[0.1, 0.2, 0.3, 0.4])
    return values, state, action, row


def failing(how):
    if how == 0:
        unset = 1
    if how == 1:
        assert how > 1, "too small"
    if how == 2:
        try:
            Vector(1) + 2
        except TypeError as error:
            raise ValueError(how) from error
    if how == 3:
        try:
            Animal(1, 2)
        finally:
            how = max(n for n in [])
    if how == 4:
        for key in (table := {1: 2}):
            table[key + 1] = 0
    if how == 5:
        return missing  # noqa: F821
    if how == 6:
        return Vector(1).z
    return unset


def run(name, args):
    programs = [
        herd, changed_classes, tables, shared_numbers, events, closures, recursion, jumps,
        growing_while_looping, learning, failing,
    ]  # fmt: skip
    return {program.__name__: program for program in programs}[name](*args)


NAMES = (
    "herd changed_classes tables shared_numbers events closures jumps "
    "growing_while_looping learning"
)


@pytest.fixture(scope="module")
def ported(tmp_path_factory):
    return Ported(tmp_path_factory.mktemp("port"), run, "herd", ())


def test_all_of_it_is_compiled(ported):
    assert {note.place for note in ported.port.notes} == {"cpu"}
    entered = []
    sys.setprofile(lambda frame, *_: entered.append(frame.f_code))
    try:
        ported("herd", ())
    finally:
        sys.setprofile(None)
    stand_ins = {each.__code__ for each in ported.module.COMPILED._stand_ins.values()}
    own = {code.co_name for code in {*entered} - stand_ins if code.co_filename == __file__}
    assert own == {"test_all_of_it_is_compiled"}


@pytest.mark.parametrize("name", [*NAMES.split(), "recursion"])
def test_it_does_as_python_does(ported, name):
    for seed in range(3):
        (result, _), *_ = ported.check(name, (), seed=seed)
        assert result[0] != "raised"


@pytest.mark.parametrize("how", range(8))
def test_it_raises_as_python_does(ported, how):
    ported.check("failing", [how])


def test_a_traceback_names_the_line(ported):
    with pytest.raises(NameError) as raised:
        ported("failing", [5])
    last = traceback.extract_tb(raised.tb)[-1]
    assert (last.name, last.line) == ("failing", "return missing  # noqa: F821")


def test_no_reference_is_lost_or_kept(ported):
    def blocks_after(rounds):
        for _ in range(rounds):
            for args in [
                *((name, ()) for name in NAMES.split()),
                *(("failing", [how]) for how in range(8)),
            ]:
                with contextlib.suppress(Exception):
                    ported(*args)
        gc.collect()
        sys._clear_type_cache()
        return sys.getallocatedblocks(), sys.getrefcount(None), sys.getrefcount(Animal.act)

    before = blocks_after(20)
    assert blocks_after(100) == pytest.approx(before, abs=60)


def test_a_replaced_function_is_left_to_python(ported, monkeypatch):
    monkeypatch.setitem(globals(), "tables", eval("lambda: 3"))
    tables.__name__ = "tables"
    assert ported("tables", ()) == 3
