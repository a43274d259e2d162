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
    compiler.compile_cuda(kernel.py_func, numba.void, signature, cc=(9, 0), nvvm_options={})
    print("compiled")

port.cp, port.launch = np, compile_instead
port.clamped_numba_cuda_on_device(np.arange(9), 3)
"""


def clamped(values, width):
    out = np.zeros(len(values), np.int64)
    for i in range(len(values)):
        out[i] = min(max(values[i], 0), 9) + values[i : i + width].sum()
    return out


@pytest.mark.slow
def test_it_compiles_min_and_max_of_integers(tmp_path):
    port = Compiled(tmp_path, clamped, "numba-cuda", (np.arange(100_000), 3))
    port.path.rename(tmp_path / "port.py")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    printed = subprocess.check_output([sys.executable, "-S", "-c", COMPILE], env=environment)
    assert b"compiled" in printed
