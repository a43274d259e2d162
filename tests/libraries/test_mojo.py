"""The Mojo printer: built for sm_90 with no GPU, and with the kernels' bodies run on the CPU."""

import re

import numpy as np
import pytest

from ports.port import Declined
from ports.registry import generate
from tests.libraries.loop_programs import CALLS, forces
from tests.libraries.printed import assert_agrees, on_the_cpu
from tests.support.porting import facts_for

LAUNCH = re.compile(
    r"var context = .*\n.*enqueue_function\[(\w+)_kernel\]\(\s*threads,([^)]*),\s+grid_dim(.|\n)*?"
    r"context.synchronize\(\)"
)
ON_THE_CPU = r"for chunk in range(Int(threads)):\n        \1(Int64(chunk),\2)"


def functions(x):
    out = np.empty((len(x), 5))
    for i in range(len(x)):
        out[i, 0], out[i, 1], out[i, 2] = np.exp(x[i]), np.sin(x[i]), np.cos(x[i])
        out[i, 3], out[i, 4] = np.log(abs(x[i])), abs(x[i]) ** 2.7
    return out


def arcs(x):
    return np.arctan(x) * 2 + x


@pytest.fixture
def built(ported, tmp_path, monkeypatch):
    """A function's port, whose launchers also loop over the threads on the CPU."""
    pytest.importorskip("mojo")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))

    def build(function, arguments):
        port = on_the_cpu(ported("mojo", function, *arguments))
        source = LAUNCH.sub(ON_THE_CPU, port.module.mojo_extension.source())
        extension = port.module.load_mojo(source, "sm_90")
        for name in port.module.mojo_extension.kernels:

            def launch(*args, name=name):
                plain = [a.ctypes.data if np.ndim(a) else port.module.plain_number(a) for a in args]
                getattr(extension, name)([0, *plain])

            setattr(port.module, name, launch)
        return port

    return build


@pytest.mark.slow
@pytest.mark.parametrize("function", CALLS, ids=lambda function: function.__name__)
def test_it_builds_for_sm_90(ported, tmp_path, monkeypatch, function):
    pytest.importorskip("mojo")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    port = on_the_cpu(ported("mojo", function, *CALLS[function]))
    extension = port.module.load_mojo(port.module.mojo_extension.source(), "sm_90")
    assert all(callable(getattr(extension, name)) for name in port.module.mojo_extension.kernels)
    assert b".target sm_90" in next(tmp_path.glob("mojo-kernels/*.so")).read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize("function", CALLS, ids=lambda function: function.__name__)
def test_the_kernels_bodies_give_the_originals_answer(built, function):
    assert_agrees(built(function, CALLS[function]), function, CALLS[function])


@pytest.mark.slow
def test_the_support_codes_functions_are_good_to_the_last_digits(built):
    x = np.concatenate([np.linspace(-700, 700, 20_000), np.geomspace(1e-100, 3, 5000)])
    np.testing.assert_allclose(built(functions, (x,))(x), functions(x), rtol=3e-14)


def test_the_port_holds_a_kernel_and_its_launcher():
    port = generate("mojo", *facts_for(forces, CALLS[forces]))
    assert port.requires == ("mojo", "cupy")
    assert "global_idx.x" in port.body and LAUNCH.search(port.body)


def test_a_function_that_mojo_cannot_compute_in_full_is_declined():
    with pytest.raises(Declined, match="Mojo kernels have no arctan"):
        generate("mojo", *facts_for(arcs, (np.ones(10**6),)))
