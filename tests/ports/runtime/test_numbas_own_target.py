"""Where numba-cuda's `.pth` file is not read, `numba.cuda` is the target that Numba itself has."""

import os
import subprocess
import sys

import numpy as np
import pytest

from tests.support.kernel_ports import Compiled

COMPILE = """
import types, numba, numpy as np, port
from numba.cuda import compiler, dispatcher
dispatcher.get_current_device = lambda: types.SimpleNamespace(compute_capability=(9, 0))

def compile_instead(kernel, width, *args, waits=False, steps=False):
    signature = tuple(map(numba.typeof, args + (np.empty(1), np.empty(1, int)) * waits))
    compiler.compile_cuda(kernel.py_func, numba.void, signature, cc=(9, 0), nvvm_options={{}})
    print("compiled")

port.cp, port.launch = np, compile_instead
port.{name}_numba_cuda_on_device({arguments})
"""


def clamped(values, width):
    out = np.zeros(len(values), np.int64)
    for i in range(len(values)):
        out[i] = min(max(values[i], 0), 9) + values[i : i + width].sum()
    return out


def phases(seeds, rounds):
    out = np.zeros(len(seeds), np.int64)
    for i in range(len(seeds)):
        phase = int(seeds[i])
        for k in range(rounds):
            phase = (phase * 6364136223846793 + k) % (2**61 - 1)
            phase = max(phase, 3) + abs(k - 2) + pow(k, 2) + divmod(phase, 7)[1]
        out[i] = min(phase, 2**60) // 3 + round(phase / 1e15) + pow(phase, 3, 101)
    return out


def fit(matrices, sides):
    out = np.zeros(sides.shape)
    for i in range(len(matrices)):
        out[i] = np.linalg.solve(matrices[i], sides[i]) * np.linalg.det(matrices[i])
        out[i] += np.clip(np.linalg.inv(matrices[i]) @ sides[i], 0, np.median(sides[i]))
    return out


ARGUMENTS = {
    clamped: "np.arange(100_000), 3",
    phases: "np.arange(100_000), 3",
    fit: "np.ones((5000, 3, 3)), np.ones((5000, 3))",
}


@pytest.mark.slow
@pytest.mark.parametrize("function", ARGUMENTS)
def test_it_compiles_what_uses_min_and_max(tmp_path, function):
    port = Compiled(tmp_path, function, "numba-cuda", eval(ARGUMENTS[function]))
    port.path.rename(tmp_path / "port.py")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    script = COMPILE.format(name=function.__name__, arguments=ARGUMENTS[function])
    printed = subprocess.check_output([sys.executable, "-S", "-c", script], env=environment)
    assert b"compiled" in printed


@pytest.mark.gpu
@pytest.mark.parametrize("function", [phases, fit])
def test_they_agree_on_a_gpu(tmp_path, function):
    rng = np.random.default_rng(0)
    stacks = rng.random((5000, 3, 3)) + 3 * np.eye(3), rng.random((5000, 3))
    args = stacks if function is fit else (np.arange(5000), 3)
    port = Compiled(tmp_path, function, "numba-cuda", args).load()
    assert port.agrees_on(*args), port.reason
