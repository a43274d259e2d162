"""The Numba printer's kernels, compiled by numba-cuda-mlir for a GPU that is not there."""

import copy
from types import SimpleNamespace

import numpy as np
import pytest

from ports.bundle import split_support, standalone
from ports.registry import generate
from tests.libraries.loop_programs import CALLS, forces
from tests.libraries.printed import on_the_cpu
from tests.support.porting import facts_for


def test_the_port_needs_neither_numba_nor_numba_cuda():
    port = generate("numba-cuda-mlir", *facts_for(forces, CALLS[forces]))
    for text in (standalone(port.body), split_support([port.body], "support")[0]):
        assert "from numba_cuda_mlir import cuda" in text
        assert "from numba " not in text and "from numba." not in text
    assert port.requires == ("numba_cuda_mlir", "cupy")


@pytest.mark.slow
@pytest.mark.parametrize("function", CALLS, ids=lambda function: function.__name__)
def test_the_kernels_compile(ported, monkeypatch, function):
    compiler = pytest.importorskip("numba_cuda_mlir.compiler")
    context = SimpleNamespace(device=SimpleNamespace(compute_capability=(9, 0)))
    monkeypatch.setattr("numba_cuda_mlir.numba_cuda.cudadrv.devices.get_context", lambda: context)
    port = on_the_cpu(ported("numba-cuda-mlir", function, *CALLS[function]))
    compiled = []

    def compile_only(kernel, width, *args, waits=False, steps=False):
        partial_results = (np.empty(1, np.float64), np.empty(1, np.int64)) * waits
        compiled.append(compiler.compile_for(kernel.py_func, *args, *partial_results))

    port.module.launch = compile_only
    try:
        port(*copy.deepcopy(CALLS[function]))
    except port.module.Fallback:
        if not compiled:  # otherwise it only stumbled over results that were never computed
            raise
    assert compiled and all(result.metadata["cubin"] for result in compiled)
