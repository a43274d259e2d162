import pytest

from tests.support.comparing import assert_verdict, each_of, right, wrong

TORCH = """
    import torch
    def work(model, x):
        with torch.no_grad():
            return model(x)
    torch.manual_seed(0)
    layers = torch.nn.Linear(300, 200), torch.nn.ReLU(), torch.nn.Linear(200, 10)
    work(torch.nn.Sequential(*layers), torch.randn(500, 300))
"""
BY_HAND = """
    def work(model, x):
        hidden = (x.flip(1) @ model[0].weight.flip(1).T + model[0].bias){}
        return (hidden @ model[2].weight.T + model[2].bias).detach(){}
"""
COMPILED = """
    import jax
    work_compiled = jax.jit(lambda x: jax.numpy.tanh((x[:, None] * x).sum(2) / {}).sum(1))
    def work(x):
        return work_compiled(x)
"""
JAX = """
    import jax.numpy as jnp
    def work(x):
        return jnp.tanh(x @ x.T / 9).sum(axis=0)
    work(jnp.asarray(rng.normal(size=(200, 3)), "float32"))
"""
LOSSES = """
    import jax.numpy as jnp
    def work(x):
        return sum(float(jnp.square(row{}).mean()) for row in x)
"""
TOTAL = LOSSES.format("") + '    work(jnp.asarray(rng.normal(size=(3, 5000)), "float32"))'

PAIRS = [
    right("jax_losses_in_another_order", TOTAL, LOSSES.format("[::-1]"), "with the original"),
    wrong("jax_losses_cut_short", TOTAL, LOSSES.format("[:-100]")),
    right("torch_by_hand", TORCH, BY_HAND.format(".clamp(min=0)", "")),
    wrong("torch_without_relu", TORCH, BY_HAND.format("", "")),
    wrong("torch_as_numpy", TORCH, BY_HAND.format(".clamp(min=0)", ".numpy()"), "type"),
    right("jax_compiled", JAX, COMPILED.format(9)),
    wrong("jax_scaled", JAX, COMPILED.format(9.1)),
]


@each_of(PAIRS)
def test_pair(pair, tmp_path_factory):
    pytest.importorskip(pair.name.partition("_")[0])
    assert_verdict(pair, tmp_path_factory)
