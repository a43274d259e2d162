"""Seeded random programs of loops and array statements, dense in dependences and edge cases."""

import random

import numpy as np

from tests.support.porting import load_module


def arguments(seed, n):
    rng = np.random.default_rng(seed)
    size = n + 3
    grids = [rng.normal(size=(size, size)) for _ in range(2)]
    lines = [rng.normal(size=size) for _ in range(2)]
    return *grids, *lines, rng.integers(-size, size, size), rng.integers(-9, 9, size, np.int32), n


def random_function(folder, seed):
    writer = _Writer(random.Random(seed))
    lines = ["s = 0.0", "c = 0", "best = 0.5", "where = -1", "t = 1.0", *writer.block([], 3)]
    body = "\n".join(f"    {line}" for line in [*lines, "return s, c, best, where, t"])
    source = f"import math\nimport numpy as np\n\ndef work(A, B, x, y, p, q, n):\n{body}\n"
    return load_module(folder / f"random_{seed}.py", source).work


class _Writer:
    def __init__(self, rng):
        self.rng = rng

    def pick(self, *options):
        chosen = self.rng.choice(options)
        return chosen() if callable(chosen) else chosen

    def index(self, counters):
        at = self.rng.choice(counters[-2:] or ["1"])
        return self.pick(
            at, at, at, at, at, f"{at} + 1", f"{at} - 1", f"n - {at}", f"p[{at}]", "0", "-1"
        )

    def element(self, counters):
        if self.rng.random() < 0.5:
            return f"{self.pick('x', 'y')}[{self.index(counters)}]"
        return f"{self.pick('A', 'B')}[{self.index(counters)}, {self.index(counters)}]"

    def integer(self, counters):
        at = self.rng.choice(counters or ["n"])
        base = self.pick(at, f"int(q[{at}])", f"({at} - 3)", f"int(p[{at}])")
        return self.pick(base, f"{base} // -2", f"{base} % 3", f"{base} * {at}", f"abs({base})")

    def number(self, counters, depth=2):
        if not depth:
            return self.pick(
                *[lambda: self.element(counters)] * 4, "0.5", lambda: self.integer(counters)
            )
        a, b = (self.number(counters, self.rng.randrange(depth)) for _ in range(2))
        return self.pick(
            f"({a} + {b})", f"({a} - {b})", f"0.25 * {a}", f"math.tanh({a} * {b})",
            f"max({a}, {b})", f"({a} if {self.test(counters)} else {b})",
        )  # fmt: skip

    def test(self, counters):
        at = self.rng.choice(counters or ["n"])
        data = f"{self.element(counters)} > 0"
        return self.pick(data, data, f"{at} % 2 == 0", f"{at} > 1 and {data}", f"q[{at}] < 2")

    def line(self, counters):
        """A view of n elements."""
        cut = self.pick(":n", "1:n + 1", "2:-1", "3:", "n:0:-1")
        at = self.index(counters)
        return self.pick(f"x[{cut}]", f"y[{cut}]", f"A[{at}, {cut}]", f"B[{cut}, {at}]")

    def square(self):
        cuts = (self.pick(":n", "1:-2", "2:-1", "3:") for _ in range(2))
        return f"{self.pick('A', 'B', 'A.T')}[{', '.join(cuts)}]"

    def array_statement(self, counters):
        a, b, c = (self.line(counters) for _ in range(3))
        one, two, three = (self.square() for _ in range(3))
        return self.pick(
            [f"{a} = 0.5 * ({b} + {c})"],
            [f"{a} -= 0.25 * {b}"],
            [f"w = {a} - {b}", f"{c} = 0.5 * w", "s += w.sum()"],
            [f"w = {a}.copy()", "w[w > 0] *= 0.5", f"{b} += np.tanh(w[::-1])"],
            [f"{one} = np.where({two} > 0, {three}, {a})"],
            [f"{a} = np.tanh({one} @ {b})"],
            [f"{a} = {one}.mean(axis={self.pick(0, 1)})"],
            [f"W = {one} - {two}", f"{three} = 0.5 * W", f"{a} = W.max(axis=1)"],
            [f"{self.element(counters)} = np.tanh({a} @ {b})"],
            [f"x[p[:n]] = {a}"],
        )

    def statement(self, counters):
        value, target = self.number(counters), self.element(counters)
        at = self.rng.choice(counters or ["n"])
        return self.pick(
            *[[f"{target} = {value}"]] * 3,
            *[[f"{target} += math.tanh({value})"]] * 3,
            [f"s += {value}"],
            [f"c += {self.integer(counters)}"],
            [f"v = {value}", "if v < best:", "    best = v", f"    where = {at}"],
            [f"t = {value}", f"{target} = t"],
            [f"t = max(t, {value})"],
            [f"q[{self.index(counters)}] += 1"],
            [f"{target} = 0.5 * t"],
            *[lambda: self.array_statement(counters)] * 3,
        )

    def loop(self, counters, depth):
        name, outer = "ijk"[len(counters)], self.rng.choice(counters or ["n"])
        span = self.pick("n", "n", "n", "1, n", "n, 0, -1", "0, n, 2", outer, f"{outer}, n")
        inner = [*counters, name]
        body = self.block(inner, depth - 1)
        if self.rng.random() < 0.15:
            at = self.pick(0, len(body))
            body[at:at] = [f"if {self.test(inner)}:", f"    {self.pick('break', 'continue')}"]
        return [f"for {name} in range({span}):", *(f"    {line}" for line in body)]

    def block(self, counters, depth):
        lines = []
        for _ in range(self.pick(1, 1, 2) if counters else self.pick(1, 2, 3)):
            chance = self.rng.random()
            if depth and chance < (0.45 if counters else 0.75):
                lines += self.loop(counters, depth)
            elif counters and chance > 0.85:
                lines += [
                    f"if {self.test(counters)}:",
                    *(f"    {s}" for s in self.statement(counters)),
                ]
            else:
                lines += self.statement(counters) if counters else self.array_statement(counters)
        return lines
