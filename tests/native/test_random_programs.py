"""Seeded random functions over mixed values, with every kind of jump, beside Python."""

import random
import textwrap

import pytest

from tests.support.native_ports import Ported
from tests.support.porting import load_module

PRELUDE = """
import random
import numpy as np

class Thing:
    def __init__(self, size): self.size, self.parts = size, [size]
    def grown(self, more=1):
        self.size = self.size + more
        return self
    def spare(self, x): return self.size - len(self.parts) * x
    @property
    def first(self): return self.parts[0]
    def __enter__(self): return self.size
    def __exit__(self, kind, error, trace): return self.parts.append(kind) or kind is KeyError

def middle(x, y):
    half = (x + y) / 2
    if half > 100 or not x:
        return y
    return half

def noted(log, value):
    log.append(value)
    return value
"""
OPENING = """a, b, c = 3, 2.5, 700
row, table, thing, grid, log = [1, 0.5, 900], {1: 2.0, (0, 1): 4}, Thing(2), np.ones((3, 3)), []
"""
PLACES = ["a", "b", "c", "row[<i>]", "table[<i>]", "table[<i>, 1]", "thing.size", "grid[<i>, <i>]",
          "grid[<i>][1]", "thing.parts[0]"]  # fmt: skip
GRAMMAR = {
    "i": ["0", "1", "1", "-1", "2", "int(<e>) % 4", "random.randint(0, 2)"],
    "p": PLACES,
    "e": [
        "<p>", "<p>", "a", "b", "7", "0.25", "True", "random.random()", "(<e> + <e>)",
        "(<e> - <e>)", "(<e> * <e> % 1000)", "(<e> / <e>)", "(<e> // <e>)", "(<e> if <t> else <e>)",
        "(<e> or <e>)",
        "(<e> and <e>)", "(<t>)", "min(<e>, <e>)", "abs(<e>)", "noted(log, <e>)", "len(row)",
        "sum(x * <e> for x in row if <t>)", "max([<e> for x in table.values()])", "row.pop()",
        "(lambda x=<e>: x + b)()", "thing.grown(more=<e>).size", "table.get(<i>, <e>)", "late",
        "middle(<e>, <e>)", "thing.spare(<e>)", "thing.first", "(-<e>)", "max(<e>, <e>)",
        "int(<e>)", "(<e> % <e>)", "len(grid[<i>])",
        "np.max(grid[<i>])", "len(f'{<e>}')", "{<i>: <e>, 1: row}[<i>] == 0", "[<e>, *row][<i>]",
    ],
    "t": [
        "<e> < <e>", "<e> == <e>", "0 <= <e> < <e>", "not (<t>)", "<t> and <t>", "<t> or <t>",
        "<e> in row", "(<i>, 1) not in table", "<i> in [0, 2]", "<i> in table.keys()",
        "any(x > <e> for x in row)", "a < 5",
    ],
    "s": [
        "<p> = <e>", "<p> = <e>", "<p> += <e>", "<p>, <p> = <e>, <e>", "<p> = <p> = <e>",
        "late = <e>", "row.append(<e>)", "a, b = row[:2]", "del table[<i>]", "assert <t>",
        "row = row[1:] + [<e>]",
        "thing = Thing(<e>)", "log.append((c := <e>, c))", "grid[<i>] += <e>", "log.append(row)",
        "if <t>:\n<b>", "if <t>:\n<b>\nelse:\n<b>", "for a in range(<i> + 1):\n<l>\nelse:\n<b>",
        "for c, b in enumerate(row[:3]):\n<l>", "for _, b in table.items():\n<l>",
        "while random.random() < 0.6:\n<l>", "with thing as c:\n<b>", "try:\n<b>\nfinally:\n<b>",
        "try:\n<b>\nexcept LookupError:\n<b>\nelse:\n<b>", "if <t>: return <e>, log",
    ],
}  # fmt: skip
# Which kind of NameError a comprehension raises depends on Python's version.
GUARDED = """try:
{}
except NameError:
    log.append(0)
except Exception as error:
    log.append(type(error))"""


def written(rng, kind, depth, in_loop=False):
    if kind in "bl":
        lines = [written(rng, "s", depth, in_loop or kind == "l") for _ in range(rng.randint(1, 2))]
        if (in_loop or kind == "l") and rng.random() < 0.5:
            lines.append(f"if {written(rng, 't', 0)}: {rng.choice(['break', 'continue'])}")
        return textwrap.indent("\n".join(lines), "    ")
    forms = GRAMMAR[kind]
    if depth <= 0:
        nested = ("<b>", "<l>") if kind == "s" else ("<e>", "<t>")
        forms = [form for form in forms if not any(part in form for part in nested)]
    text = rng.choice(forms).replace("f'{<e>}'", "f'{b}'")
    for inner in "blipet":
        while f"<{inner}>" in text:
            text = text.replace(f"<{inner}>", written(rng, inner, depth - 1, in_loop), 1)
    return text


def module_text(seed, count):
    rng, functions = random.Random(seed), []
    for at in range(count):
        steps = (GUARDED.format(written(rng, "b", 3)) for _ in range(4))
        body = "\n".join(
            [OPENING, *steps, "late = 0\nreturn a, b, c, row, table, thing, grid, log"]
        )
        functions.append(f"def case_{at}():\n{textwrap.indent(body, '    ')}")
    cases = ", ".join(f"case_{at}" for at in range(count))
    return "\n".join([PRELUDE, *functions, f"def run(at):\n    return [{cases}][at]()"])


@pytest.mark.parametrize(
    ("seed", "count"),
    [(0, 1), *(pytest.param(seed, 8, marks=pytest.mark.slow) for seed in range(1, 7))],
)
def test_a_random_function_does_as_python_does(tmp_path, seed, count):
    module = load_module(tmp_path / f"random_{seed}.py", module_text(seed, count))
    ported = Ported(tmp_path, module.run, 0)
    assert sum(note.place == "cpu" for note in ported.port.notes) > count
    for at in range(count):
        for draws in range(10):
            ported.check(at, seed=draws)
