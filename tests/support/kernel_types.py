"""Seeded programs whose variables change their types in nested loops and branches."""

import random
import types

import numpy as np

from tests.support.porting import load_module

_STARTS = ("0", "0", "0.5", "True", "x[0]", "n")
_STATEMENTS = (
    "{a} = {b}",
    "{a} = {b} + {c}",
    "{a} += x[i]",
    "{a} += x[i]",
    "{a} = i",
    "{a} = {b} / 2",
    "{a} = 1 if x[i] > 0.5 else {b}",
    "{a}, {b} = {b} + 1, {a}",
    "{a} = clipped(x[i] - {b})",
    "last = {a} + x[i]",
    "pair = (i, {a})",
    "pair = None",
    "{a} = 0 if pair is None else pair[1]",
    "state.count += 1",
    "state.total = state.total + {a}",
    "{a} = state.total",
    "table[1] = {a}",
    "{a} = table[1]",
    "found.append({a})",
    "total = total + x * {a}",
)
_HEADERS = (
    "for i in range(n):",
    "for i in range(1, n):",
    "if x[i] > 0.4:",
    "if {a} > {b}:",
    "for k in (1, 2.5):",
)
_HELPER = "def clipped(v):\n    if v < 0:\n        return 0\n    return v\n"


def arguments(seed):
    return np.random.default_rng(seed).random(3), 3, types.SimpleNamespace(count=0, total=0)


def _block(choose, depth):
    lines = []
    for _ in range(choose.randint(1, 3)):
        names = {slot: choose.choice("pqrs") for slot in "abc"}
        if depth and choose.random() < 0.5:
            header = choose.choice(_HEADERS)
            for clause in [header, "else:"][: 1 + (header[:2] == "if" and choose.random() < 0.4)]:
                lines.append(clause.format(**names))
                lines += [f"    {line}" for line in _block(choose, depth - 1)]
        else:
            lines.append(choose.choice(_STATEMENTS).format(**names))
    return lines


def retyping_function(folder, seed):
    choose = random.Random(seed)
    lines = [f"{name} = {choose.choice(_STARTS)}" for name in "pqrs"]
    lines += ["pair, total, table = None, 0, [0] * n", "found = []", "for i in range(n):"]
    lines += [f"    {line}" for line in _block(choose, 3) + _block(choose, 1)]
    last = ", last" if any("last" in line for line in lines) else ""
    lines.append(f"return p, q, r, s, pair, total, table, found{last}")
    source = _HELPER + "def work(x, n, state):\n" + "".join(f"    {line}\n" for line in lines)
    return load_module(folder / f"retyping_{seed}.py", source).work
