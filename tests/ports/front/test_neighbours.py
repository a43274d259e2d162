"""The first few of an `argsort` are found without sorting the rest."""

import numpy as np
import pytest

from tests.ports.front.test_draws import compiled


def votes(folder, nearest, order="None"):
    body = ["found = np.zeros(len(points), int)", "for i in range(len(points)):"]
    body += ["    gaps = np.abs(known - points[i])", f"    order = {order}"]
    body += [f"    nearest = {nearest}", "    found[i] = nearest @ np.arange(k)"]
    port = compiled(folder, [*body, "return found"], *given(0), parameters="known, points, k")
    return port.interpret()


def given(seed, k=3):
    rng = np.random.default_rng(seed)
    return rng.random(600), rng.random(4), k


@pytest.mark.parametrize(
    "nearest",
    [
        ["np.argsort(gaps)[:k]"],
        ["gaps.argsort()[1 : k + 1]"],
        ["np.argsort(gaps)[-k:]"],
        ["order[::-1][:k]", "np.argsort(gaps)"],
    ],
)
def test_only_a_tie_sorts_them_all(tmp_path, monkeypatch, nearest):
    port, sort, sorts = votes(tmp_path, *nearest), np.argsort, []
    for seed in range(1, 4):
        known, points, k = given(seed, 2 * seed - 1)
        assert port.agrees_on(known, points, k)
        assert port.agrees_on(known.round(1), points, k)
    assert not port.agrees_on(np.r_[known, np.nan], points, k)
    monkeypatch.setattr(np, "argsort", lambda *args: sorts.append(args) or sort(*args))
    getattr(port.module, port.port.entry)(known, points, k)
    assert not sorts
