"""Seeded programs that rebind, share, change and append small arrays, lists and numbers."""

import random

from tests.support.porting import load_module

_VECTORS = ("a", "b", "c")
_STATEMENTS = (
    "{x} = {y}",
    "{x} = {y} * 0.5 + {z}",
    "{x} = {y} * 0.5 + {z}",
    "{x} = {y}.copy()",
    "{x}, {y} = {y}, {x}",
    "{x} = rows[i]",
    "{x} = {y}[::-1]",
    "{x} = {y} if {z}[0] > 0.5 else {x} + 1",
    "{x} += 1",
    "{x}[1] = {y}[0] + i",
    "rows[i] = {x}",
    "rows[i, 2] += 1",
    "out[i] += {x}.sum() * {y}[1]",
    "kept.append({x})",
    "kept.append({x} + 1)",
    "found.append((i, {x}[0]))",
    "best = {x}[2] if {y}[0] > 0.7 else None",
    "pair = (pair[1], pair[0] + {x}[1])",
    "out[i] += pair[0] if best is None else best",
)
_HEADERS = ("for _ in range(2):", "for _ in range(i):", "if {x}[0] > 0.6:", "if i % 2:")


def _block(choose, depth):
    lines = []
    for _ in range(choose.randint(1, 3)):
        names = {slot: choose.choice(_VECTORS) for slot in "xyz"}
        if depth < 2 and choose.random() < 0.4:
            lines.append(choose.choice(_HEADERS).format(**names))
            lines += [f"    {line}" for line in _block(choose, depth + 1)]
        else:
            lines.append(choose.choice(_STATEMENTS).format(**names))
    return lines


def aliasing_function(folder, seed):
    """It takes an array of three columns."""
    choose = random.Random(seed)
    starts = ("np.ones(3) * i", "rows[i] + 1", "rows[i] + 1", "rows[i]", "first")
    body = [f"{name} = {choose.choice(starts)}" for name in _VECTORS]
    body += [*_block(choose, 0), *_block(choose, 0), "out[i] += a[0] + 2 * b[1] + 3 * c[2]"]
    lines = [
        "out, first = np.zeros(len(rows)), rows[0] * 2",
        "kept, found, best, pair = [], [], None, (0, 1)",
        "for i in range(len(rows)):",
        *(f"    {line}" for line in body),
        "return out, first, kept, found, best, pair",
    ]
    source = "import numpy as np\ndef work(rows):\n" + "".join(f"    {line}\n" for line in lines)
    return load_module(folder / f"aliasing_{seed}.py", source).work
