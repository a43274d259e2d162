"""Transfers and checked indexing, against NumPy on drawn inputs."""

import contextlib

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from ports.bundle import standalone
from ports.ops.cupy_names import cupy_name, cupy_parameters
from tests.support.cupy_ports import load_source

shares_fixtures = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.fixture
def runtime(device):
    wanted = "from ports.runtime.like_numpy import on_device, on_host\n"
    wanted += (
        "from ports.runtime.cupy_functions import cast_like_numpy, checked_item, checked_store\n"
    )
    return load_source(standalone(wanted))


@st.composite
def views(draw):
    shape = draw(arrays.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=6))
    dtype = draw(st.sampled_from(["u1", "f4", ">i4", "c16", "?"]))
    whole = np.arange(np.prod(shape, dtype=int)).astype(dtype).reshape(shape)
    steps = [slice(None, None, draw(st.sampled_from([1, 1, 2, -1]))) for _ in shape]
    return whole[(*steps, ...)].transpose(draw(st.permutations(range(len(shape)))))


@shares_fixtures
@given(views(), st.sampled_from([1, 1 << 30]))
def test_any_view_goes_up_and_comes_down(runtime, host, staged_from):
    runtime._STAGED_FROM_BYTES, runtime._PIECE_BYTES = staged_from, 64
    expected = host.copy()
    device = runtime.to_device(host)
    back = runtime.to_host(device)
    assert back.flags.fnc == host.flags.fnc and back.flags.owndata
    host[...] = 0
    assert runtime.to_host(device, out=host) is host
    assert np.array_equal(back, expected) and np.array_equal(host, expected)


def test_a_large_array_goes_through_every_buffer(runtime):
    host = np.random.default_rng(0).integers(0, 255, (3, 30_000_001), dtype="u1")
    assert np.array_equal(runtime.to_host(runtime.to_device(host)), host)


def test_a_result_of_another_shape_is_refused(runtime):
    with pytest.raises(ValueError, match="cannot copy shape"):
        runtime.to_host(runtime.to_device(np.ones(3)), out=np.ones((3, 1)))


indices = arrays.arrays(int, 6, elements=st.integers(-4, 4))


@shares_fixtures
@given(indices, indices, st.sampled_from(["i", "i, j", "..., j", "1:, None, j", "2, list(j)"]))
def test_checked_indexing_is_numpys(runtime, i, j, spelling):
    host = np.zeros((5, 4))
    device = runtime.on_device(host)
    key = eval(f"np.s_[{spelling}]", {"np": np, "i": i, "j": j})
    try:
        values = np.arange(host[key].size, dtype=float).reshape(host[key].shape)
    except IndexError:
        with pytest.raises(IndexError):
            runtime.checked_item(device, runtime.on_device(key))
        return
    host[key] = values
    runtime.checked_store(device, runtime.on_device(key), runtime.on_device(values))
    assert np.array_equal(runtime.on_host(device), host)


@shares_fixtures
@given(arrays.arrays("f4", 5), st.sampled_from(["i4", "u4", "u1", "i8"]))
def test_casts_are_numpys(runtime, host, dtype):
    with np.errstate(invalid="ignore"), contextlib.suppress(runtime.Fallback):  # NumPy's turn
        cast = runtime.cast_like_numpy(runtime.on_device(host), dtype)
        assert np.array_equal(runtime.on_host(cast), host.astype(dtype))


def test_the_table_knows_what_cupy_has():
    assert cupy_name("scipy.ndimage.label") == "cupyx.scipy.ndimage.label"
    assert cupy_name("numpy.insert") is cupy_name("scipy.optimize.minimize") is None
    assert "where" not in cupy_parameters("numpy.sum").keywords
    # SciPy's third parameter is `M`, which CuPy lacks.
    assert cupy_parameters("scipy.sparse.linalg.eigsh").positional == ("a", "k")
