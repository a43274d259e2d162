"""Loops that run in compiled batches, and leave their rare rounds to Python."""

import ast
import dataclasses
import random
import re
import textwrap

import numpy as np
import pytest

from ports import registry
from ports.port import Declined
from ports.runtime.batches import Batches
from ports.source.regions import span_region
from tests.support.outlining import Outlined


def _sides(iterable, exits, entry_rounds=2, sequences=None):
    """The items that each side took, in order, and how often the island was entered."""
    taken, entries = [], []

    def island(_, rounds_from, rounds_to, rounds_step, rounds_over):
        numbers = range(rounds_from, rounds_to, rounds_step)
        items = numbers if sequences is None else [rounds_over[at] for at in numbers]
        entries.append(len(items))
        if exits.isdisjoint(items):
            taken.extend(("island", item) for item in items)
            return True

    for item in (rounds := Batches(island, entry_rounds, iterable, sequences)):
        if not rounds.run(None):
            taken.append(("host", item))
    return taken, entries


@pytest.mark.parametrize("seed", range(20))
def test_each_round_runs_once_and_in_order(seed):
    rng = random.Random(seed)
    items = range(rng.randint(-9, 9), rng.choice([-700, 0, 700]), rng.choice([-3, -1, 1, 2]))
    exits = {item for item in items if rng.random() < seed / 100}
    for iterable, sequences in (items, None), (list(items), []), (np.array(items), []):
        taken, _ = _sides(iterable, exits, rng.choice([0.01, 1, 30]), sequences)
        assert [item for _, item in taken] == list(items)
        assert exits <= {item for side, item in taken if side == "host"}


def test_a_regular_exit_is_foreseen():
    taken, entries = _sides(range(10_000), set(range(0, 10_000, 100)))
    assert sum(side == "host" for side, _ in taken) < 105
    assert len(entries) < 240 and sum(entries) < 12_000


def test_an_island_that_always_falls_back_is_seldom_tried():
    assert len(_sides(range(10_000), set(range(10_000)))[1]) < 40


def test_a_loop_over_something_else_is_left_to_python():
    assert _sides([5, 6], set()) == ([("host", 5), ("host", 6)], [])
    assert _sides(iter([5, 6]), set(), sequences=[]) == ([("host", 5), ("host", 6)], [])


STEPS = [
    "a += b\na %= 7",
    "b = (a[::-1] + i) % 5",
    "a[i % 4] = s",
    "s = (s + a.sum()) % 11",
    "a, b = b, a",
    "s = (counted(s) + calls) % 13",
    "calls += 1",
    "stir(i)",
    "s = (s + field[i % 4]) % 9",
    "field[1] = s",
    "s = checked(s, i)",
    "kept.append(s)",
    "trail.append((trail[-1] + trail[-2] + counted(s)) % 5)",
    "steps.append((steps[len(steps) // 2] + i) % 7)\ns = (s + steps[-1]) % 3",
    "box.level = (box.level + s) % 6",
    "for j in range(4):\n    a[j] = (a[j] + j) % 5\n    if i * 4 + j == 150:\n        print(j, a)",
    "try:\n    s += a[i // 14] % 2\nexcept IndexError:\n    s = 1.0\nelse:\n    b[0] = 1",
    "try:\n    unused = 1 // (i - 30)\nexcept ZeroDivisionError:\n    print('zero', s)",
    "if s == 4:\n    continue",
]
RARE = [
    "if i % 25 == 3:\n    print(i, a, b, s, calls, field, box, kept)",
    "if i == 40:\n    a = a.astype('f4')",
    "if i == 33:\n    s = int(str(int(s)))",
    "if i == 37:\n    b = a",
    "if i == 21:\n    notes[i] = a\n    continue",
    "if i > last:\n    print('done', s)\n    break",
    "if i > last + 3:\n    break",
    "if loud:\n    print(i, s)",
    "if i == last:\n    raise IndexError(f'at {i}')",
    "if i == 43:\n    kept = trail",
    "if i == 45:\n    numbers.append(1)",
]
LOOPS = [
    "for i in range(n):",
    "for i in range(n, 2, -1):",
    "for i in range(0, n, last // 49):",
    "for i in tqdm(range(n), disable=not loud, file=io.StringIO()):",
    "for i in trange(n, file=io.StringIO()):",
    "for i in numbers:",
    "for i in np.arange(n):",
    "for i, x in enumerate(tqdm(numbers, disable=True)):\n    s += x % 2",
    "for x, i in zip(ramp, numbers):\n    s += x % 2",
    "i = 0\nwhile i < n:\n    i += 1",
]
START = """a, b, s, i = np.arange(4.0), np.ones(4), 1.0, -1
trail, steps = [0, 1.0], [3]
kept, notes, box = [], {}, types.SimpleNamespace(level=0.0)
numbers, ramp = list(range(n)), np.arange(n + 5.0)
"""
OPENING = """
import io, sys, types
import numpy as np
from tqdm import tqdm, trange
calls, field = 0, np.zeros(4)
n, last, loud = map(int, sys.argv[1:] or (58, 99, 0))

def counted(x):
    global calls
    calls += 1
    return x + calls % 3

def stir(i):
    global field
    field = (field + i) % 4

def checked(x, i):
    if i == 50 or x < 0:
        sys.stdout.write("checked {} {}\\n".format(x, calls))
    return x + 1
"""


def _case(rng):
    statements = rng.sample(STEPS, 4) + rng.sample(RARE, 2)
    rng.shuffle(statements)
    loop = rng.choice(LOOPS)
    loop += "\n" + textwrap.indent("\n".join(statements), "    ")
    loop += "\nelse:\n    print('not left')" * (rng.random() < 0.3)
    caught = f"try:\n{textwrap.indent(loop, '    ')}\nexcept IndexError as error:\n    print(error)"
    shown = "print(i, a, b, repr(s), a is b, calls, field, kept, notes, box, trail, steps)"
    return textwrap.indent(f"{START}{caught}\n{shown}\n", "    ")


def _in_functions(cases):
    functions = (f"def case_{n}():\n    global calls\n{case}" for n, case in enumerate(cases))
    calls = "".join(f"    case_{n}()\n" for n in range(len(cases)))
    return f"{OPENING}{''.join(functions)}def work():  # hot\n{calls}work()\n", None


def _at_module_level(cases):
    def whole(source):
        return span_region(source, next(n for n in source.tree.body if isinstance(n, ast.For)))

    return f"{OPENING}for once in [1]:  # hot\n{''.join(cases)}", whole


@pytest.mark.parametrize(
    ("seed", "arranged"),
    [
        (0, _in_functions),
        *(
            pytest.param(seed, arranged, marks=pytest.mark.slow)
            for seed in range(1, 5)
            for arranged in (_in_functions, _at_module_level)
        ),
    ],
)
def test_random_loops_against_the_original(tmp_path, seed, arranged):
    rng = random.Random(seed)
    source, narrow = arranged([_case(rng) for _ in range(10 if seed else 4)])
    program = Outlined(tmp_path, source, "# hot", narrow).patched()
    assert sum("rounds" in name for name in program.port.parts) >= 1
    assert [each for each in program.port.blockers if each.kind == "bug"] == []
    for argv in [(), ("70", "49", "0"), *[("20", "99", "1"), ("0", "99", "0")] * bool(seed)]:
        assert program.agrees(*argv).status == 0
        assert "ran" in program.log or argv


TALKATIVE = """
import io, sys
import numpy as np

def work(count, log, label):  # hot
    level, total = np.zeros(3), 0
    for step in range(count):
        level[step % 3] += step / 7
        total += step
        {}
        if step == 37:
            print("rare", sorted({{step: level}}))
    return total

log = io.StringIO()
print(work(int(sys.argv[1]) if sys.argv[1:] else 60, log, "run"), log.getvalue())
"""


@pytest.mark.parametrize(
    "lines",
    [
        ["log.write(str(total) + ' ')"],
        [
            "print(f'{label} {step:>{step % 4}}: {level[1]!r}', '%d %g' % (step, total), end='|')",
            "if step % 2: print('{} and {b}'.format(total, b=level[0]), file=log)",
            "sys.stdout.write('.'); sys.stdout.flush()",
        ],
    ],
)
def test_what_most_rounds_print_keeps_its_order(tmp_path, lines):
    program = Outlined(tmp_path, TALKATIVE.format("\n        ".join(lines)), "# hot").patched()
    assert "work_rounds" in program.port.parts
    for count in ("0", "300"):
        assert program.agrees(count).status == 0
    assert program.log.count("ran") < 40


def test_a_range_that_has_a_name_may_have_any_step(tmp_path):
    source = TALKATIVE.format("print(total)")
    loop = re.search(r"for step in range\((.*)\):", source)
    named = f"every_third = range(0, 3 * {loop[1]}, 3)\n    for step in every_third:"
    program = Outlined(tmp_path, source.replace(loop[0], named), "# hot").patched()
    assert program.agrees("300").status == 0
    assert "ran" in program.log and "assertion" not in program.log


@pytest.mark.parametrize(
    ("shown", "waits"),
    [("total", True), pytest.param("sorted({step: log})", False, marks=pytest.mark.slow)],
)
def test_a_print_on_every_tenth_round_waits_if_it_can(tmp_path, shown, waits):
    source = TALKATIVE.format(f"if step % 12 == 5: print({shown})")
    program = Outlined(tmp_path, source, "# hot").patched()
    assert "work_rounds" in program.port.parts
    assert program.agrees("1200").status == 0
    assert ("batch_output" in program.port.body) == waits


@pytest.mark.parametrize(
    ("shown", "waits"),
    [("counts", True), pytest.param("seen", False, marks=pytest.mark.slow)],
)
def test_what_later_rounds_change_is_printed_as_it_was(tmp_path, shown, waits):
    source = f"""
def work(count):  # hot
    counts, seen, x = [0, 0, 0], dict(last=0), 1
    for step in range(count):
        for k in range(300):
            x = (x * 7 + k) % 1001
        counts[step % 3] += x
        seen["last"] = x
        print(step, {shown})
    return counts, seen

work(400)
"""
    program = Outlined(tmp_path, source, "# hot").patched()
    assert program.agrees().status == 0
    assert ("batch_output" in program.port.body) == waits


@pytest.mark.parametrize("last_line", ["print(epoch, layer.weights[0])", "pass"])
def test_a_view_that_the_last_round_keeps_is_a_view(tmp_path, last_line):
    source = """
        import types
        import numpy as np

        def work(layer, samples):  # hot
            for epoch in range(40):
                for at in range(len(samples)):
                    layer.given = samples[at]
                    layer.weights -= 0.01 * layer.given
                {}

        layer, samples = types.SimpleNamespace(weights=np.ones(3)), np.arange(12.0).reshape(4, 3)
        work(layer, samples)
        samples[-1] = 7
        print(layer.given)
    """
    program = Outlined(tmp_path, source.format(last_line), "# hot").patched()
    assert program.agrees().stdout.endswith("[7. 7. 7.]\n")
    assert "ran" in program.log and "work_rounds" in program.port.parts


CUT_SHORT = """
import numpy as np

def respond(image, out):
    for y in range(len(image)):
        for x in range(image.shape[1]):
            out[y, x] = np.sum(image[y, x : x + 2] * image[0, :2])

def work(image):  # hot
    out = np.zeros(image.shape)
    respond(image, out)
    return out

print(work(np.arange(1200.0).reshape(4, 300) % 7).tolist())
"""


@pytest.mark.slow
def test_a_port_that_falls_back_leaves_python_only_those_rounds(tmp_path):
    program = Outlined(tmp_path, CUT_SHORT, "# hot")
    program.facts = dataclasses.replace(program.facts, falls_back=True)
    with pytest.raises(Declined):
        registry.generate("cpu", program.run.project(), program.facts)
    assert program.patched().agrees().status == 0
    assert sum("rounds" in name for name in program.port.parts) == 2
    assert "ran" in program.log and any("fell back" in line for line in program.log)


@pytest.mark.slow
def test_batches_go_on_once_an_exit_has_made_a_number_numpys(tmp_path):
    source = """
        import sys
        import numpy as np

        def work(every):  # hot
            level, error, step = np.ones(3), 1, 0
            while error > 1e-3 and step < 9000:
                level *= 0.999
                step += 1
                if step % every == 0:
                    error = level.max()
                    print(sorted({step: error}))
            return step, error

        print(work(int(sys.argv[1]) if sys.argv[1:] else 99999))
    """
    program = Outlined(tmp_path, source, "# hot").patched()
    assert program.agrees("50").status == 0
    assert not any("work_rounds: the port was not made" in line for line in program.log)
    assert "ran" in program.log
