from types import SimpleNamespace

import numpy as np
import pytest

from workbench.guest.timing.inputs import input_bytes, make_unseen, resize


def test_resizing_keeps_related_lengths_in_step():
    grid = SimpleNamespace(u=np.ones((65, 64)), n=64, steps=500)
    scope = {"grid": grid, "points": np.ones((64, 3)), "weights": [np.arange(64)]}
    resize(scope, 1 / 5)
    assert (grid.u.shape, grid.n, grid.steps) == ((13, 12), 12, 500)
    assert (scope["points"].shape, scope["weights"][0].shape) == ((12, 3), (12,))
    assert input_bytes(scope) == 8 * (13 * 12 + 12 * 3 + 12)


def test_growing_repeats_the_data():
    scope = {"x": np.arange(10)}
    resize(scope, 2)
    assert scope["x"].tolist() == [*range(10)] * 2


@pytest.mark.parametrize(
    "make",
    [
        lambda: np.linspace(0, 1, 9, dtype=np.float32),
        lambda: np.arange(9),
        lambda: 0.3,
        lambda: 1000,
        lambda: "a text to search" * 20,
        lambda: [(0.5, 1.5)] * 2,
    ],
)
def test_each_variant_is_new(make):
    scopes = [{"x": make()} for _ in range(4)]
    for variant, scope in enumerate(scopes[1:], start=1):
        make_unseen(scope, ["x"], variant)
    assert len({np.asarray(scope["x"]).tobytes() for scope in scopes}) == 4


def test_sizes_stay_as_they_are_while_a_float_can_vary():
    scope = {"width": 1024, "zoom": 2.0}
    make_unseen(scope, ["width", "zoom"], 1)
    assert scope["width"] == 1024
    assert scope["zoom"] != 2.0


def test_variants_keep_zeros_order_and_indexes():
    scope = {"x": np.linspace(0, 1, 9), "index": np.arange(9)}
    make_unseen(scope, ["x", "index"], 3)
    assert scope["x"] == pytest.approx(np.linspace(0, 1, 9), rel=1e-14, abs=0)
    assert scope["index"].tolist() == [*range(9)]
