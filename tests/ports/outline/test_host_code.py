"""Host code means what it did in the program, whatever its islands do."""

import ast

import numpy as np
import pytest

from ports.port import Declined
from ports.runtime.islands import run_or_undo
from ports.source.regions import span_region
from tests.support.applying import changes
from tests.support.outlining import Outlined
from workbench.worker import WorkerFailed

OBJECTS = """
import logging, sys
from dataclasses import dataclass
import numpy as np
import physics

logging.basicConfig(stream=sys.stdout, level="INFO", format="%(funcName)s: %(message)s")
calls, AT = 0, int(sys.argv[1]) if sys.argv[1:] else 0

class Fallback(Exception):
    pass

@dataclass
class Entry:
    step: int
    total: float

class Base:
    def work(self, u, steps):
        print("base", steps)

class Model(Base):
    def __init__(self):
        self.__log = []
        self.rate = 2.0

    def relax(self, u, *, gain=3.0):
        super().work(u, len(self.__log))
        return u * self.rate + gain

    def work(self, u, steps):  # hot
        global calls
        super().work(u, steps)
        seen = {}
        for step in range(steps):
            calls += 1
            u += physics.force(u) * 0.5
            with open("out.txt", "a" if step else "w") as file:
                file.write(f"{u.sum()}")
            try:
                w = self.relax(u)
                v = w[1:] - w[:-1] + u[AT]
            except IndexError as error:
                logging.info("caught %s", error)
                continue
            seen[step] = Entry(step, float(v.sum()))
            self.__log.append(v)
            if "raise" in sys.argv and step == 1:
                raise Fallback("the program's own")
        return seen, self.__log

u = np.arange(6.0, dtype="f4" if "single" in sys.argv else "f8")
try:
    print(Model().work(u, 3))
finally:
    print(u, calls, physics.count, open("out.txt").read())
"""
PHYSICS = """
import numpy as np
count = 0

def spring(u):
    return np.roll(u, 1) - u

def force(u):
    global count
    count += 1
    print("force", count, flush=True)
    return spring(u) * 2
"""


@pytest.fixture(scope="module")
def objects(tmp_path_factory):
    files = {"app.py": OBJECTS, "physics.py": PHYSICS}
    return Outlined(tmp_path_factory.mktemp("objects"), files, "# hot").patched()


def test_methods_helpers_and_effects_run_once_and_in_order(objects):
    assert "relax: " not in objects.agrees(jit=True).stdout
    assert objects.log == ["ran"]
    assert {"host_force", "host_Model_relax"} < objects.port.parts.keys()


def test_an_island_whose_guard_fails_runs_its_own_statements(objects):
    objects.agrees("0", "single")
    assert objects.log and all("not made for values" in line for line in objects.log)


def test_host_code_catches_what_it_did(objects):
    assert "work: caught index 9" in objects.agrees("9").stdout


def test_an_exception_of_the_programs_never_starts_the_region_again(objects):
    assert objects.agrees("0", "raise").last_error_line == "Fallback: the program's own"


def test_every_blocker_is_named_at_once(objects):
    lines = OBJECTS.lstrip().splitlines()
    blocked = {
        lines[each.line - 1].strip() for each in objects.port.blockers if each.file == "app.py"
    }
    assert {
        "try:",
        'file.write(f"{u.sum()}")',
        "seen[step] = Entry(step, float(v.sum()))",
    } < blocked
    kinds = {each.code: (each.kind, each.subject) for each in objects.port.blockers}
    assert kinds['print("force", count, flush=True)'] == ("output", "builtins.print")
    assert sum(each.share for each in objects.port.blockers) <= 1.01
    assert not any("a bug in" in each.reason for each in objects.port.blockers)


MODULE_LOOP = """
import os, signal, sys
import numpy as np

def show():
    print(step, level, grid.sum())

grid, level, steps = np.ones((4, 5)), 0.0, int(sys.argv[1]) if sys.argv[1:] else 3
try:
    for step in range(steps):  # hot
        for j in range(5):
            grid[step, j] += j
            level += grid[step, j]
        show()
        if "stop" in sys.argv and step == 1:
            os.kill(os.getpid(), signal.SIGINT)
except (IndexError, KeyboardInterrupt) as error:
    print(type(error))
print(level, grid)
print(step)
"""


def test_a_modules_variables_are_right_however_its_loop_ends(tmp_path):
    program = Outlined(tmp_path, MODULE_LOOP, "# hot").patched()
    program.agrees()
    assert program.log == ["ran"]
    assert "KeyboardInterrupt" in program.agrees("3", "stop").stdout
    assert "IndexError" in program.agrees("9").stdout
    assert program.log[0] == "ran" and program.log[1].startswith("fell back")
    assert program.agrees("0").last_error_line.startswith("NameError")


def test_ctrl_c_in_an_island_puts_its_arrays_back():
    table, other = np.zeros((4, 2)), np.zeros(2)

    def island(table, other):
        table[1:3], other[0] = 1, 1
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_or_undo(island, [table, other], [table, other], lambda table, _: [(table, (1, 3))])
    assert not table.any() and not other.any()


SHARING = """
import sys
import numpy as np

def work(n, shares):
    frames, u, xs = [], np.zeros(2), [1.0]
    rows = [xs if shares else [1.0], [2.0, 3.0]]
    print("appends")
    for k in range(n):
        xs.append(xs[-1] + rows[0][-1] % 3)
    print("keeps")
    for k in range(n):
        v = u + k
        frames.append(v)
    print("changes")
    v[0] = -5
    good = 0
    for k in range(n):
        try:
            np.linalg.cholesky(np.eye(9) * (1 - (shares and k == 7)))
            good += int((u + 1).sum())
        except np.linalg.LinAlgError:
            good -= 100
    return frames[-1], xs, good

print(work(20, len(sys.argv) > 1))
"""


def test_lists_keep_what_they_share_and_handlers_run(tmp_path):
    program = Outlined(tmp_path, SHARING).patched()
    program.agrees()
    assert program.log == ["ran"]
    program.agrees("shares")


GENERATIONS = """
def work(rounds):
    people = [[n, n + 1, 2] for n in range(20)]
    first = people[0]
    for turn in range(rounds):
        young = people[:2]
        while len(young) < len(people):
            young.append(people[len(young) - 1][1:] + [turn % 7])
        young[0][0] += 1
        people = young
        if turn % 40 == 39:
            print(turn, people[-1], first is people[0])
    return first, people

print(work(200))
"""


@pytest.mark.slow
def test_batches_hand_back_the_very_lists_that_they_were_given(tmp_path):
    program = Outlined(tmp_path, GENERATIONS).patched()
    assert "work_rounds" in program.port.parts
    assert "True" in program.agrees().stdout and "ran" in program.log


LATE_CODE = """
import collections, sys
import numpy as np

class Near:
    def kernel(x):
        return x * 2

class Far:
    def kernel(x):
        return x * 3

def noisy(x):
    print("noisy")
    return x + 1

def work(x, pairs):
    for kernel, other in pairs:
        x = kernel(x) + 1
        x = other(x)
    return x

kernels = [Near.kernel, Far.kernel] if sys.argv[1:] else [Near.kernel]
print(work(np.arange(3.0), collections.deque((each, noisy) for each in kernels)))
"""


def test_code_that_only_host_code_reaches_is_guarded_too(tmp_path):
    """The region's own facts do not look into a deque."""
    program = Outlined(tmp_path, LATE_CODE).patched()
    assert "host_noisy" in program.port.parts and "kernel(x) + 1" in program.port.body
    program.agrees()
    assert program.log == ["ran"] and changes(program.project) == [None]
    program.agrees("a namesake")
    assert "fell back: Near.kernel has changed" in program.log
    for old, new, name in ("x + 1\n\n", "x + 5\n\n", "noisy"), ("x * 2", "x * 7", "Near.kernel"):
        program.edit(old, new)
        program.agrees()
        assert f"fell back: {name} has changed" in program.log
        assert changes(program.project) != [None]


SPAN = """
import numpy as np

def work(u):
    total = 0.0
    for step in range(3):
        u *= 2
        total += u.sum()
        print(step, file=None)
    return total

print(work(np.ones(3)))
"""


def _its_loop(source):
    return span_region(source, next(n for n in ast.walk(source.tree) if isinstance(n, ast.For)))


@pytest.mark.slow
def test_a_loop_in_a_function_goes_stale_once_its_exceptions_are_caught(tmp_path):
    program = Outlined(tmp_path, SPAN, narrow=_its_loop).patched()
    program.agrees()
    assert program.log == ["ran"]
    for folder in (program.original, program.project):
        start, rest = (folder / "app.py").read_text().split("    total = 0.0\n")
        loop, end = rest.split("    return total\n")
        loop = "".join(f"    {line}" for line in loop.splitlines(keepends=True))
        caught = f"    total = 0.0\n    try:\n{loop}    except OSError:\n        pass\n"
        (folder / "app.py").write_text(f"{start}{caught}    return total\n{end}")
    program.agrees()
    assert program.log == ["fell back: the code around the loop in work has changed"]


@pytest.mark.slow
def test_a_loop_under_an_open_file_hands_on_what_it_may_never_assign(tmp_path):
    source = """
import sys
import numpy as np

def work(u, steps):
    with open("out.txt", "w") as file:
        for step in range(steps):
            last = u * step
            print(last, file=file)
    print("looped", steps and last)
    return step

print(work(np.ones(3), len(sys.argv) % 2 * 3))
"""
    program = Outlined(tmp_path, source, narrow=_its_loop).patched()
    assert program.agrees().status == 0 and program.log == ["ran"]
    assert program.agrees("no rounds")[:2] == (1, "looped 0\n")


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("print(step, file=None)", "print(sorted(locals()))", "`locals` would see"),
        ("return total", "return locals()", "`step` may have no value"),
    ],
)
def test_code_that_a_copy_would_change_is_declined(tmp_path, old, new, reason):
    with pytest.raises(Declined, match=reason):
        Outlined(tmp_path, SPAN.replace(old, new), narrow=_its_loop).generate()


@pytest.mark.slow
def test_a_web_of_objects_is_not_taken_down_at_every_statement(tmp_path):
    source = "def work(web):\n" + "    print(len(web))\n" * 300
    source += "work([[(i, j, 0.5) for i in range(30)] for j in range(30)])\n"
    with pytest.raises(WorkerFailed, match="too many objects"):
        Outlined(tmp_path, source)
