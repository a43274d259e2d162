"""The JAX port, on whichever device JAX has here."""

import numpy as np
import pytest

from ports.registry import generate
from tests.support.porting import facts_for

jnp = pytest.importorskip("jax.numpy")

PRELUDE = "import jax.numpy as jnp\nimport numpy as np\nGAIN = 2.0\n"
MUST_PORT = {
    "all of it": "def hot(x, n):\n    return jnp.tanh(x * GAIN)[:n].sum(), x.at[0].set(1.0)\n",
    "lines 8 to 9 are compiled": """
def hot(x, n):
    total = 0 * x
    for _ in range(n):
        step = jnp.sin(x)  # a temporary
        x, total = x + step, total + step
    return x, total
""",
    "squash is compiled": """
def squash(x, t):
    return jnp.tanh(x) * GAIN + t
def hot(x, n):
    seen = []
    for i in range(n):
        x = squash(x, 0.1 * i)
        seen.append(float(x[0]))
    return x, np.array(seen)
""",
    "lines 13 to 14 are compiled": """
import jax
slope = jax.grad(lambda x, rate: (rate * x**2).sum())
def hot(x, n):
    seen = []
    for epoch in range(n):
        for batch in range(n):
            rate = 0.1 / (1 + batch)
            # descend
            step = slope(x, rate)
            x = x - step
        seen.append(float(step[1]))
    return x, np.array(seen)
""",
    "nothing is compiled": "def hot(x, n):\n    return x + np.random.default_rng(n).random(), x\n",
}
TRAINING = """
import jax
def loss(layers, x):
    for weights in layers:
        x = jnp.tanh(x * weights)
    return x.sum()
def hot(layers, x):
    history = []
    for _ in range(40):
        value, slopes = jax.value_and_grad(loss)(layers, x)
        layers = [weights - 0.1 * slope for weights, slope in zip(layers, slopes)]
        history.append(float(value))
    return history
"""
ARGUMENTS = (jnp.linspace(0, 1, 6), 4)


@pytest.mark.parametrize("summary", MUST_PORT)
def test_the_largest_pure_part_is_compiled(define, ported, summary):
    hot = define(PRELUDE + MUST_PORT[summary]).hot
    port = ported("jax", hot, *ARGUMENTS)
    assert summary in port.port.notes[0].text
    for found, expected in zip(port(*ARGUMENTS), hot(*ARGUMENTS), strict=True):
        assert type(found) is type(expected)
        np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_a_training_step_is_compiled_through_its_list_of_layers(define):
    given = facts_for(define(PRELUDE + TRAINING).hot, ([ARGUMENTS[0]] * 2, ARGUMENTS[0]))
    assert generate("jax", *given).notes[0].text == "lines 13 to 14 are compiled"


def test_a_global_that_changes_is_not_left_baked_in(define, ported):
    app = define(PRELUDE + MUST_PORT["squash is compiled"])
    port = ported("jax", app.hot, *ARGUMENTS)
    port(*ARGUMENTS)
    app.GAIN = -3.0
    np.testing.assert_allclose(port(*ARGUMENTS)[0], app.hot(*ARGUMENTS)[0], rtol=1e-5)


@pytest.mark.parametrize(
    "body", ["return x if x[0] > -1 else -x", "return x[x > 0.5]", "return n / 2"]
)
def test_what_tracing_would_change_runs_as_it_is(define, ported, body):
    hot = define(f"{PRELUDE}def hot(x, n):\n    {body}\n").hot
    found, expected = ported("jax", hot, *ARGUMENTS)(*ARGUMENTS), hot(*ARGUMENTS)
    assert type(found) is type(expected)
    np.testing.assert_array_equal(found, expected)


def test_the_eager_port_compiles_nothing(define, ported):
    port = ported("jax-eager", define(PRELUDE + MUST_PORT["all of it"]).hot, *ARGUMENTS)
    assert "jitted" not in port.port.body
