"""Code that is already in CuPy, fused by the kernel compiler."""

from dataclasses import replace

import numpy as np
import pytest

from ports.port import Declined
from ports.registry import generate
from tests.support.porting import facts_for

PROGRAM = """
import cupy as cp
def relax(u, picks):
    for _ in range(50):
        u[1:-1] += 0.2 * cp.tanh(u[2:] + u[:-2] - 2 * u[1:-1])
    return u[picks].sum()
"""


@pytest.fixture
def given(define):
    """The facts that a capture on a GPU gives."""
    pytest.importorskip("cupy")
    project, facts = facts_for(define(PROGRAM).relax, (np.ones(10**5), np.arange(9)))
    scope = {
        name: replace(value, kind="tensor", type_name="cupy.ndarray", strides=None)
        if value.kind == "array"
        else value
        for name, value in facts.calls[0].scope.items()
    }
    return project, replace(facts, calls=(replace(facts.calls[0], scope=scope),))


def test_the_port_takes_device_arrays_and_moves_none(given):
    body = generate("cuda", *given).body
    assert 'is_device_array(u, "float64", 1)' in body
    assert "run_resident(" in body and "run_on_device(" not in body


def test_a_cpu_port_is_declined(given):
    with pytest.raises(Declined, match="on the GPU"):
        generate("cpu", *given)


@pytest.mark.gpu
def test_it_gives_cupys_answer_and_undoes_its_writes_on_a_fallback(define, ported):
    import cupy

    relax, start, picks = define(PROGRAM).relax, cupy.sin(cupy.arange(1e5)), cupy.arange(9)
    port = ported("cuda", relax, start, picks)
    ours, theirs = start.copy(), start.copy()
    found, expected = port(ours, picks), relax(theirs, picks)
    assert type(found) is type(expected)
    cupy.testing.assert_allclose(found, expected, rtol=1e-10)
    cupy.testing.assert_allclose(ours, theirs, atol=1e-13)
    before = ours.copy()
    with pytest.raises(port.module.Fallback):
        port(ours, picks + len(ours))
    cupy.testing.assert_array_equal(ours, before)


@pytest.mark.gpu
def test_a_loop_that_reads_a_value_back_each_turn_is_fused(define, ported):
    source = """
        import cupy as cp
        def orbit(count):
            x, total = cp.linspace(0.1, 0.9, count), 0.0
            for _ in range(50):
                x = 2.5 * x * (1 - x)
                total += float(x.mean())
            return total, x
    """
    orbit = define(source).orbit
    found, expected = ported("cuda", orbit, 10**5)(10**5), orbit(10**5)
    assert [*map(type, found)] == [*map(type, expected)]
    assert found[0] == pytest.approx(expected[0], rel=1e-12)
    np.testing.assert_allclose(found[1].get(), expected[1].get(), rtol=1e-12)
