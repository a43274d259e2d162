"""The Numba-CUDA port, on that package's successor: numba-cuda-mlir."""

import re
from dataclasses import replace

from ports.bundle import standalone
from ports.port import Port

NUMBA_MLIR = "numba-cuda-mlir"
REGISTRATION = re.compile(r"^from ports\.runtime\.kernel_jit import compile_with_kernels$", re.M)
SHARING_FUNCTION = re.compile(r"@cuda\.jit\(device=True\)(?=[^@]*cuda\.shared\.array)")


def on_numba_mlir(port: Port) -> Port:
    """Kernels need only another import. Their support code is pasted in first, to get it too."""
    body = REGISTRATION.sub("from ports.runtime.numba_mlir import compile_with_mlir", port.body)
    body = standalone(body.replace("compile_with_kernels(", "compile_with_mlir("))
    body = body.replace("\nfrom numba import cuda\n", "\nfrom numba_cuda_mlir import cuda\n")
    # Version 0.6 loses a shared array that is declared in a device function, unless it is inlined.
    body = SHARING_FUNCTION.sub('@cuda.jit(device=True, inline="always")', body)
    others = (module for module in port.requires if not module.startswith("numba"))
    return replace(port, library=NUMBA_MLIR, body=body, requires=("numba_cuda_mlir", *others))
