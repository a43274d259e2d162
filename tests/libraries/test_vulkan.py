"""The `vulkan` target, really run: on a GPU where there is one, and else on Mesa's lavapipe."""

import re

import numpy as np
import pytest

from ports.port import Declined
from tests.support.kernel_ports import Compiled
from tests.support.kernel_programs import example
from tests.support.vendors import as_if_large, devices, integer_program, slow_but, use_device

EXAMPLES = [
    "nearest_centre", "edit_distance", "local_alignment", "relax_in_place", "relax_until_settled",
    "life", "longest_collatz", "periodic_diffusion", "binned", "leftovers", "rising_edges",
]  # fmt: skip


@pytest.fixture
def device(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path))
    use_device(monkeypatch, "wgpu", "install a Vulkan driver, such as Mesa's lavapipe")
    if all(re.match(r"llvmpipe \(LLVM 1[0-5]\.", each.name) for each in devices("wgpu")):
        pytest.skip("this lavapipe is too old: Mesa 22.3's gives wrong answers, and 26.2's right")


def in_singles(args):
    return [a.astype("f4") if isinstance(a, np.ndarray) and a.dtype == "f8" else a for a in args]


@pytest.mark.parametrize("large", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", slow_but(["edit_distance", "life", "binned"], EXAMPLES))
def test_examples_agree_at_other_sizes(device, tmp_path, monkeypatch, name, large):
    if large:
        as_if_large(monkeypatch)
    function, args = example(name)
    port = Compiled(tmp_path, function, "vulkan", in_singles(args)).load()
    for size in (6, 70):
        assert port.agrees_on(*in_singles(example(name, size)[1])), port.reason


@pytest.mark.parametrize("seed", slow_but(range(7), range(42)))
def test_random_integer_arithmetic_is_numpys(device, tmp_path, seed):
    function, args = integer_program(tmp_path, seed)
    port = Compiled(tmp_path, function, "vulkan", args).load()
    assert port.agrees_on(*args), port.reason


def damp(x, at, out, rate, step):
    for i in range(len(x)):
        out[i] = x[at[i]] * (rate / step) if at[i] < len(x) else np.sqrt(abs(x[i]))
    return (x != x).sum(), np.maximum(x, out)


def test_python_floats_stay_on_the_host_and_an_untaken_check_does_not_count(device, tmp_path):
    x = np.array([1, np.nan, -4, np.inf], np.float32)
    args = x, np.array([2, 1, 99, -1]), np.zeros(4, np.float32), 0.3, 7.0
    port = Compiled(tmp_path, damp, "vulkan", args).load()
    assert port.agrees_on(*args), port.reason
    assert not port.agrees_on(x, np.array([0, -9, 0, 0]), *args[2:])
    assert port.reason == "an index is out of bounds"


def wave(x):
    return np.sin(x.real) * x


@pytest.mark.parametrize(
    ("dtype", "reason"),
    [("float64", "computes with float64"), ("complex64", "complex64"), ("float32", "no sin of")],
)
def test_the_rest_is_declined_with_its_reason(tmp_path, dtype, reason):
    with pytest.raises(Declined, match=reason):
        Compiled(tmp_path, wave, "vulkan", (np.ones(9, dtype),))
