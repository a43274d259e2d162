"""Arrays stay on the device between islands, and host code never sees a stale one."""

import contextlib
import random
import textwrap

import pytest

from tests.support import cupy_stand_in
from tests.support.cupy_ports import Ported, program
from tests.support.outlining import Outlined

DEVICES = ["stand-in", pytest.param("cuda", marks=pytest.mark.gpu)]

# The first five are each one island.
HELPERS = """
import collections, contextlib, copy, dataclasses, io, pickle, sys
import numpy as np

def bump(x):
    x += 1
    return x

def fresh(x):
    return x * 2 - 1

def mark(grid, row):
    for j in range(grid.shape[1]):
        grid[row, j] += j

def scatter(x, at):
    for i in range(len(x)):
        x[i] += 1
        x[at[i]] -= 2

def blend(x, y):
    x[:] = y * 3

class Box:
    def __init__(self, u):
        self.u, self.v, self._kept = u, u + 5, 0.0

    def swap(self):
        bump(self.u)
        self.u, self.v = self.v, self.u
        return 1

    @property
    def level(self):
        return self.u[0] + self._kept

    @level.setter
    def level(self, value):
        self._kept = value.sum()

    def __enter__(self):
        print("in", self.u)

    def __exit__(self, *error):
        print("out", self.v)

def rows_of(grid):
    for row in grid:
        yield row.sum()
"""
ON_DEVICE = [
    "bump(a)", "bump(b)", "bump(c)", "bump(box.u)", "c = fresh(a)", "b = fresh(c)", "box.swap()",
    "mark(grid, k)", "mark(grid.T, k)", "bump(grid[k])", "bump(grid[:, k])", "bump(a[::-1])",
    "bump(a[1:3])", "blend(grid[k], a)", "blend(a, b)", "kept.append(fresh(b))", "bump(kept[-1])",
    "notes['x'] = fresh(a)", "bump(notes['x'])", "box.v = fresh(box.u)", "bump(raw)",
    "scatter(a, order + k)", "c = fresh(window[1])", "bump(pair.imag)",
]  # fmt: skip
ON_HOST = [
    "print(a)", "print(c[k], grid[k, 1])", "print(f'{b.sum()} {box.u[-1]}')", "print(kept[-2:])",
    "print(notes)", "print(sum(notes.values()))", "print(box.level)", "box.level = c",
    "a[k] = 7", "grid[k] = b", "grid[1:, k] += 2", "c -= 1", "box.u *= -1", "a[order] = c + 0",
    "a[b > 3] = 0", "a[int(str(k))] = grid[0, 0]", "notes[str(k)] = c", "kept[0] = a",
    "kept[1:] = [b, c]", "a, b = b, a", "c = a", "c = grid[k]", "c = grid[:, k]", "c = box.v",
    "s, t, *_ = a\nprint(s, t)", "(s, t, *_), c = b, a\nprint(s, t)", "a[0], a[1] = b[1], a[0]",
    "s = a[k]\nbump(a)\nprint(s)", "c = b.copy()", "c = a.reshape(-1)", "np.add(a, b, c)",
    "np.negative(a, out=a)", "b.sort()", "np.ravel(grid)[k] = 1", "c = copy.copy(a)",
    "print(a + bump(a))", "print(box.u + box.swap())", "b += fresh(a)", "a[1:] = bump(a)[:-1]",
    "print([bump(x).sum() for x in (a, b, a)])", "print([x[k] for x in kept[:3]])",
    "print(sorted([a, b, c], key=lambda x: x[0]))", "print((c := b)[k], c.max())",
    "print(len(kept), a.shape, c is a, k in a)", "print(grid[k].base.sum())", "print(window[2])",
    "print(next(lazy, None))", "lazy = (bump(x)[0] + grid[0, 0] for x in [a, b])", "show()",
    "print(pair, raw)", "k = (k + 1) % 4", "assert a[0] == a[0], b", "del c\nc = b",
    "print(len(pickle.dumps(box.u)), pickle.loads(pickle.dumps(box.u)))",
    "for x in kept[:2]:\n    x[k] += 1", "if a[0] > 9 and b[k] < 50:\n    return c",
]  # fmt: skip
AROUND = [
    "for x in b:\n    print(x)\n{0}",
    "for i, x in enumerate(a[:2]):\n    print(i, x)\n{0}",
    "for s, t in grid[:2, :2]:\n    print(s, t)\n{0}",
    "for x in rows_of(grid[:2]):\n    print(x)\n{0}",
    "for key, x in dict(x=a).items():\n{0}\n    print(x)",
    "turns = iter('ab')\nwhile next(turns, '') and a[0] == a[0]:\n{0}",
    "if k % 2 or grid[k, 0] > 4:\n{0}\nelif c.max() > 3:\n{1}",
    "try:\n{0}\nexcept IndexError:\n    print('caught', a)\nfinally:\n{1}",
    "with box:\n{0}",
    "with contextlib.suppress(IndexError), io.StringIO():\n{0}",
]
CASE = """
def case_{number}(a, b, k, box, grid):
    c, kept, notes, lazy = a.copy(), [b + 1, a], {{"x": b}}, iter(())
    order, pair, raw = np.array([1, 0, 2, 1]), np.ones(4, complex), np.frombuffer(bytearray(32))
    window = np.lib.stride_tricks.as_strided(grid, (3, 4), (8, 8))
    def show():
        print("show", c, kept[0])
{body}
    return c, c is a, kept[-3:], notes, pair, raw
"""
DRIVER = """
def work(ks):
    for case in [{names}]:
        for k in ks:
            a, grid = np.arange(4.0), np.arange(16.0).reshape(4, 4).copy()
            b, box = a[::-1] * 2, Box(np.ones(4))
            try:
                print(case.__name__, case(a, b, k, box, grid))
            except IndexError as error:
                print(case.__name__, error)
            print(a, b, box.u, box.v, box.level, grid)

work(range(4) if sys.argv[1:] else [0])
"""


def _block(rng, depth):
    lines = []
    for _ in range(rng.randint(3, 7)):
        if depth and rng.random() < 0.25:
            lines.append(rng.choice(AROUND).format(*(_block(rng, depth - 1) for _ in range(2))))
        else:
            lines += [*rng.choices(ON_DEVICE, k=rng.randint(1, 3)), rng.choice(ON_HOST)]
    return textwrap.indent("\n".join(lines), "    ")


def fuzzed(seed, count):
    rng = random.Random(seed)
    cases = "".join(CASE.format(number=n, body=_block(rng, 1)) for n in range(count))
    return HELPERS + cases + DRIVER.format(names=", ".join(f"case_{n}" for n in range(count)))


@pytest.mark.parametrize("library", DEVICES)
@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 2, 3))])
def test_host_statements_never_see_the_stale_side(tmp_path, library, seed):
    outlined = Outlined(tmp_path, fuzzed(seed, 12 if seed else 6), library=library)
    outlined.only_in("bump", "fresh", "mark", "scatter", "blend").patched()
    done = outlined.agrees("every k")
    assert done.status == 0 and "nan" not in done.stdout and "ran" in outlined.log
    expected = ("out of bounds", "shares memory")
    assert [line for line in outlined.log[1:] if not any(why in line for why in expected)] == []


@pytest.mark.parametrize("device", ["stand-in", pytest.param("gpu", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 2, 3))])
def test_nor_do_those_of_a_cupy_port(tmp_path, device, seed):
    work = program(tmp_path, fuzzed(seed, 12).rpartition("work(")[0]).work
    with cupy_stand_in.installed() if device == "stand-in" else contextlib.nullcontext():
        (ported := Ported(work, (range(1),))).agrees_on(range(4), on_gpu=False)
    assert ported.switch.has_run


SIMULATION = """
import logging, os, signal, sys, threading, time
import numpy as np
from tqdm import tqdm

logging.basicConfig(stream=sys.stdout, level="INFO", format="%(message)s")

class Plate:
    def __init__(self):
        self.u, self.rate = np.arange(10000.0).reshape(100, 100), np.full((100, 100), 0.25)
        self.times, self.t = [], 0.0

    def advance(self):
        self.times.append(str(self.t))
        self.u = self.u + self.rate * (np.roll(self.u, 1, 0) - self.u)

    def save(self, step):
        if step % 20 == 0 and self.u.max() > 0:
            np.savetxt(sys.stdout, self.u[:, :2])

def work(plate, steps):
    probes = {}
    with open(os.devnull, "w") as file:
        for step in tqdm(range(steps), file=file):
            plate.advance()
            probes[f"at {step}"] = plate.u[3, 4]
            plate.save(step)
            logging.info("step %d of %d", step, len(plate.times))
            file.write(f"{time.time()}")
            if step == 7 and "stop" in sys.argv:
                1 / 0
            if step == 9 and "watched" in sys.argv:
                plate.is_ready = True
                while not hasattr(file, "seen"):
                    time.sleep(0.01)
    return probes

def watch():
    while not hasattr(plate, "is_ready"):
        time.sleep(0.01)
    print(plate.u.sum(), flush=True)
    os._exit(0)

plate = Plate()
if "watched" in sys.argv:
    threading.Thread(target=watch).start()
try:
    print(work(plate, 40))
finally:
    print(plate.u.sum())
"""
ARRAY_BYTES = 80_000


@pytest.fixture(scope="module", params=[*DEVICES, "cupy"])
def simulation(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("simulation")
    return Outlined(folder, SIMULATION, library=request.param).only_in("advance").patched()


def test_a_loop_pays_only_for_what_it_saves(simulation):
    simulation.agrees()
    assert simulation.log == ["ran"]
    if simulation.traffic:  # two saves and the end; one element on the other steps
        assert simulation.traffic["up"] == 2 * ARRAY_BYTES
        assert simulation.traffic["down"] <= 3 * ARRAY_BYTES + 40 * 8


def test_an_exception_brings_everything_back(simulation):
    assert simulation.agrees("stop").last_error_line.startswith("ZeroDivisionError")
    assert simulation.log == ["ran"]


def test_another_thread_sees_what_each_island_wrote(simulation):
    simulation.agrees("watched")
    assert simulation.log == ["ran"]


def test_each_line_says_where_it_runs_and_what_it_brings_back(simulation):
    if simulation.library == "cupy":
        pytest.skip("only its library calls have notes")
    lines = SIMULATION.lstrip().splitlines()
    notes = {lines[n.line - 1].strip()[:14]: (n.place, n.transfer) for n in simulation.port.notes}
    assert notes["self.u = self."] == ("gpu", "")
    assert notes['logging.info("'] == ("python", "")
    assert notes["np.savetxt(sys"] == ("python", "brings back self.u[:, :2]")


CONTAINERS = """
import numpy as np, pandas as pd
from PIL import Image

class Ball:
    def __init__(self, x):
        self.x, self.at = x, np.full(3, x)

def work(u, image, balls, rows):
    frame, pixels = pd.DataFrame({"u": u}, copy=False), image.load()
    for step in range(2):
        u += 1
        print(step)
        for i in range(len(u)):
            u[i] += frame["u"].iloc[i]
        print(step)
        for x in range(4):
            for y in range(4):
                pixels[x, y] = x + y + int(u[x])
        print(step)
        for ball in balls:
            ball.x += 1.5
            ball.at += u[0]
        print(step)
        for i in range(len(rows)):
            rows[i] += u[i]

u, image, rows = np.arange(4.0), Image.new("L", (4, 4)), [1.0, 2.0, 3.0]
work(u, image, balls := [Ball(n * 1.0) for n in range(70)], rows)
print(u, image.tobytes(), [vars(ball) for ball in balls], rows)
"""


@pytest.mark.slow
@pytest.mark.parametrize("library", DEVICES)
def test_an_island_that_fills_an_image_or_objects_gives_them_its_values(tmp_path, library):
    outlined = Outlined(tmp_path, CONTAINERS, library=library).patched()
    assert outlined.agrees().status == 0 and "ran" in outlined.log
    assert "PixelsOfImage(" in outlined.port.body and "FieldsOfObjects(" in outlined.port.body
