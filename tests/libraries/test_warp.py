"""The Warp printer, run on Warp's CPU device and compiled for a GPU."""

import pytest

from tests.libraries.loop_programs import CALLS, best_and_total, forces
from tests.libraries.printed import assert_agrees, on_the_cpu

wp = pytest.importorskip("warp")

# Each takes Warp a few seconds to compile, so only one runs by default.
FUNCTIONS = [
    pytest.param(function, marks=[pytest.mark.slow] * (function is not forces))
    for function in CALLS
]


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__name__)
def test_the_kernels_give_the_originals_answer(ported, capfd, function):
    level = wp.config.log_level
    port = on_the_cpu(ported("warp", function, *CALLS[function]))
    assert_agrees(port, function, CALLS[function])
    assert wp.config.log_level == level
    assert capfd.readouterr().out == ""


@pytest.mark.slow
def test_an_index_out_of_range_goes_back_to_the_original(ported):
    values, picks = CALLS[best_and_total]
    port = on_the_cpu(ported("warp", best_and_total, values, picks))
    with pytest.raises(port.module.Fallback, match="out of bounds"):
        port(values, picks + len(values))


@pytest.mark.slow
@pytest.mark.parametrize("function", [forces, best_and_total], ids=lambda f: f.__name__)
def test_the_kernels_compile_for_a_gpu(ported, tmp_path, function):
    port = on_the_cpu(ported("warp", function, *CALLS[function]))
    wp.compile_aot_module(port.module, arch=90, module_dir=tmp_path / "built", use_ptx=True)
    (ptx,) = (tmp_path / "built").glob("*.ptx")
    assert ".entry" in ptx.read_text()
