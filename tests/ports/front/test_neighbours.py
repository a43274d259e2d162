"""The first few of an `argsort` are found without sorting the rest."""

import numpy as np
import pytest

from tests.ports.front.test_draws import compiled


def votes(folder, nearest):
    body = ["found = np.zeros(len(points), int)", "for i in range(len(points)):"]
    body += ["    gaps = np.abs(known - points[i])", f"    found[i] = {nearest} @ np.arange(k)"]
    port = compiled(folder, [*body, "return found"], *given(0), parameters="known, points, k")
    return port.interpret()


def given(seed, k=3):
    rng = np.random.default_rng(seed)
    return rng.random(600), rng.random(4), k


@pytest.mark.parametrize("nearest", ["np.argsort(gaps)[:k]", "gaps.argsort()[1 : k + 1]"])
def test_the_searches_run_in_parallel(tmp_path, nearest):
    port = votes(tmp_path, nearest)
    assert any(note.text.startswith("iterations run in parallel") for note in port.port.notes)
    for seed in range(1, 4):
        assert port.agrees_on(*given(seed, 2 * seed - 1))


def test_a_tie_or_a_nan_falls_back(tmp_path):
    port, (known, points, k) = votes(tmp_path, "np.argsort(gaps)[:k]"), given(1)
    assert not port.agrees_on(np.r_[known, known[np.argsort(abs(known - points[0]))[2]]], points, k)
    assert not port.agrees_on(np.r_[known, np.nan], points, k)


def test_a_slice_from_the_end_sorts_them_all(tmp_path):
    assert votes(tmp_path, "np.argsort(gaps)[-k:]").agrees_on(*given(1))
