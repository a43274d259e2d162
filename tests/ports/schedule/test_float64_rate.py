"""Where float64 is slow, a costly array is stored rather than computed again."""

from dataclasses import replace

import numpy as np
import pytest

from ports.outline.generate import generate
from tests.support.porting import facts_for
from tests.support.stages import Stages


def kernel_sums(x, y):
    weights = np.exp(-np.sqrt(x[:, None] + y))
    return weights.sum(axis=0), weights.max(axis=1)


@pytest.mark.parametrize(
    ("dtype", "slowdown", "is_stored"),
    [("float64", 2, False), ("float64", 64, True), ("float32", 64, False)],
)
def test_the_cards_rate_decides(dtype, slowdown, is_stored):
    project, facts = facts_for(kernel_sums, (np.ones(3000, dtype), np.ones(4000, dtype)))
    with (stages := Stages()).watching():
        generate(project, replace(facts, float64_slowdown=slowdown), "cuda")
    sizes = [stages.program.elements(each.buffer) for each in stages.allocations]
    assert (3000 * 4000 in sizes) == is_stored
