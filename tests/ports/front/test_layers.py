"""Networks that keep their layers in lists and dicts, as classes are usually written."""

import textwrap
import types

import numpy as np
import pytest

from ports import ir
from ports.port import Declined
from tests.support.kernel_ports import Compiled
from tests.support.porting import load_module

PROGRAM = """\
import numpy as np

class Net:
    def __init__(self, sizes):
        self.depth = len(sizes) - 1
        self.w = [np.full(pair, 0.1) for pair in zip(sizes, sizes[1:])]
        self.named = {{f"W{{at + 1}}": w.copy() for at, w in enumerate(self.w)}}
        self.numbered = {{at + 1: w.copy() for at, w in enumerate(self.w)}}
        self.kept = {{}}

    def forward(self, x):
        self.seen, self.sums = [x], []
        for at in range(len(self.w)):
            self.sums.append(self.seen[-1] @ self.w[at])
            self.seen.append(np.tanh(self.sums[at]))
        return self.seen[-1]

def work(net, x):
    for _ in range(3):
{}
"""
COMPILED = {
    "gradients put in front": """
        error, steps = net.forward(x) - 1, []
        for at in reversed(range(net.depth)):
            steps.insert(0, net.seen[at].T @ error)
            error = error @ net.w[at].T
        for w, step in zip(net.w, steps):
            w -= 0.1 * step""",
    "gradients in place of None": """
        errors = [None] * net.depth
        errors[-1] = net.forward(x) - 1
        for at in range(net.depth - 2, -1, -1):
            errors[at] = errors[at + 1] @ net.w[at + 1].T
        for at in range(net.depth):
            net.w[at] -= 0.1 * net.seen[at].T @ errors[at]""",
    "gradients that are reversed": """
        errors = [net.forward(x) - 1]
        for w in net.w[:0:-1]:
            errors.append(errors[-1] @ w.T)
        errors.reverse()
        net.w[0] -= 0.1 * x.T @ errors[0]""",
    "keys made of numbers": """
        net.cache = {"A0": x}
        for at in range(1, net.depth + 1):
            net.cache[f"A{at}"] = net.cache["A" + str(at - 1)] @ net.named[f"W{at}"]
        shrunk = {key: 0.1 * w for key, w in net.named.items()}
        for key in net.named:
            net.named[key] -= shrunk[key] * net.cache[f"A{net.depth}"].mean()""",
    "numbers for keys": """
        net.cache = {}
        net.cache[0] = x
        for at in range(net.depth):
            net.cache[at + 1] = np.tanh(net.cache[at] @ net.numbered[at + 1])
        for at in range(net.depth, 0, -1):
            net.numbered[at] = net.numbered[at] - 0.1 * net.cache[net.depth].mean()""",
    "a loop over numbered layers": """
        signal = x
        for at, w in net.numbered.items():
            signal = np.tanh(signal @ w)
            net.kept[len(net.numbered) - at] = signal
            net.numbered[at] -= 0.1 * signal.sum()""",
    "asking for attributes": """
        if hasattr(net, "w") and not hasattr(net, "frozen"):
            net.w[0] *= 2""",
}


def compiled(folder, body):
    source = PROGRAM.format(textwrap.indent(textwrap.dedent(body), " " * 8))
    module = load_module(folder / "layers.py", source)
    module.work.has_counts = True
    return Compiled(folder, module.work, "cpu", (module.Net([2, 4, 3]), np.eye(2))), module.Net


@pytest.mark.parametrize("name", COMPILED)
def test_it_agrees(name, tmp_path):
    port, net = compiled(tmp_path, COMPILED[name])
    x = np.random.default_rng(0).normal(size=(5, 3))
    assert port.interpret().agrees_on(net([3, 2, 6]), x), port.reason
    assert not port.agrees_on(net([3, 2, 6, 2]), x)


def test_an_attribute_that_was_absent_falls_back(tmp_path):
    port, net = compiled(tmp_path, COMPILED["asking for attributes"])
    frozen = net([2, 4, 3])
    frozen.frozen = True
    assert not port.interpret().agrees_on(frozen, np.eye(2))


@pytest.mark.parametrize(
    "body",
    [
        "if not hasattr(net, 'speed'):\n    net.speed = 0\nnet.speed += 1",
        "net.numbered[len(net.numbered) + 1] = x * 2",
        "net.forward(x)\nif x[0, 0] > 0:\n    net.seen.append(x)",
    ],
)
def test_what_differs_from_round_to_round_is_declined(body, tmp_path):
    with pytest.raises(Declined):
        compiled(tmp_path, body)


def test_a_bias_that_starts_as_a_number(tmp_path):
    def work(x):
        w, bias = np.ones((3, 1)), 0
        for _ in range(2):
            for i in range(len(x)):
                error = x[i : i + 1] @ w + bias
                w, bias = w - 0.1 * x[i : i + 1].T @ error, bias - 0.1 * error
        return w, bias

    assert Compiled(tmp_path, work, "cpu", (np.eye(3),)).interpret().agrees_on(np.ones((4, 3)))


def test_a_column_stays_a_column(tmp_path):
    def work(w, x):
        for _ in range(3):
            w -= 0.1 * (w @ x) @ x.T

    port = Compiled(tmp_path, work, "cpu", (np.eye(3), np.ones((3, 1)))).interpret()
    assert port.agrees_on(np.ones((2, 4)), np.arange(4.0)[:, None])
    assert not port.agrees_on(np.ones((2, 4)), np.ones((4, 2)))


class Layer:
    def __init__(self):
        self.w = np.full((2, 4), 0.1)


def train(net, x, kind, limit):
    w = net.w
    for _ in range(5):
        net.sums = x @ w
        net.out = np.maximum(net.sums, 0) if kind == "relu" else np.tanh(net.sums)
        w = w - 0.1 * x.T @ net.out
        if net.out.sum() < limit:
            break
    return w


def test_arrays_that_are_only_kept_leave_a_gpu_one_launch(tmp_path):
    net, x = Layer(), np.random.default_rng(0).normal(size=(5, 2))
    body = Compiled(tmp_path, train, "cuda", (net, x, "relu", 0.0)).ir.after["partition"]
    assert not any(isinstance(statement, ir.For) for statement in body)
    port = Compiled(tmp_path, train, "cpu", (net, x, "relu", 0.0)).interpret()
    for kind, limit in (("relu", 0.0), ("tanh", -9.0), ("tanh", 9.0)):
        assert port.agrees_on(net, x, kind, limit)


def one_output(net, x, w, bias):
    for at in range(len(x)):
        net.output = w @ x[at] + bias
        bias -= 0.1 * net.output


def test_a_sum_that_is_added_to_a_bias_is_not_the_outputs_own_total(tmp_path):
    def given():
        net = types.SimpleNamespace(output=np.ones((1, 1)))
        return net, np.arange(12.0).reshape(4, 3, 1), np.ones((1, 3)), np.ones((1, 1))

    assert Compiled(tmp_path, one_output, "cpu", given()).interpret().agrees_on(*given())
