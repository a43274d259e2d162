"""Runs `numba-cuda` ports on Numba's CUDA simulator, which has to be chosen before Numba loads.

    NUMBA_ENABLE_CUDASIM=1 python -m tests.support.kernel_simulator FOLDER NAME_OR_SEED...

Prints one line for each: "same", "fell back" or "declined". A wrong answer raises.
"""

import contextlib
import operator
import sys
import threading
import types
from pathlib import Path
from unittest import mock

import numpy as np

from ports.port import Declined
from ports.runtime.kernel_math import fma
from tests.support import kernel_programs, kernel_random
from tests.support.kernel_ports import Compiled

THREADS = 4


def simulate(compiled):
    """NumPy stands in for CuPy. The simulator runs blocks in turn, so those that wait get one."""

    def launch(kernel, width, *args, waits=False, steps=False):
        room = (np.empty(1), np.empty(1, np.int64)) if waits else ()
        kernel[1 if waits else 2, THREADS](*args, *room)

    text = compiled.path.read_text().replace("import cupy as cp", "import numpy as cp")
    text = text.replace("\ncompile_with_kernels(", "\nprint and (").replace(
        "inner >= 32", "inner >= 2"
    )
    compiled.path.write_text(text)
    module = compiled.load().module
    module.launch, module.element, module.product = launch, lambda a, *at: a[at], operator.mul
    cuda = types.SimpleNamespace(get_current_stream=mock.Mock(), nvtx=mock.Mock())
    module.cp = types.SimpleNamespace(**vars(np) | {"cuda": cuda})
    module.DeviceRoom = lambda: contextlib.nullcontext(1 << 40)
    module.computing_like_numpy = contextlib.nullcontext
    module.upload_all = lambda pairs: [np.copyto(device, host) for host, device in pairs]
    module.download_all = lambda pairs: [np.copyto(*pair) for pair in pairs]
    module.to_device = lambda array: array.copy()
    module.to_host = lambda array: array
    return compiled


def outcome(folder, name):
    if name.isdigit():
        function = kernel_random.random_function(folder, int(name))
        args = kernel_random.arguments(int(name), 4)
    else:
        function, args = kernel_programs.example(name)
    try:
        compiled = simulate(Compiled(folder, function, "numba-cuda", args))
    except Declined:
        return "declined"
    return "same" if compiled.agrees_on(*args) else f"fell back: {compiled.reason}"


def install_stand_ins():
    from numba.cuda.simulator.kernel import BlockThread
    from numba.cuda.simulator.kernelapi import FakeCUDAModule, FakeCUDAShared

    def shared_array(block, shape, dtype):
        """The simulator's own lets two threads each make the block's array."""
        return vars(block).setdefault(np.dtype(dtype).name, np.empty(shape, dtype))

    FakeCUDAShared.array = shared_array

    # The simulator polls at barriers and for the end of its threads, which starves them.
    barrier = threading.Barrier(THREADS, timeout=60)
    BlockThread.syncthreads = lambda thread: barrier.wait()
    BlockThread.is_alive = lambda thread: thread.join(0.01) or threading.Thread.is_alive(thread)
    FakeCUDAModule.fma = staticmethod(fma)  # the simulator's rounds twice
    sys.modules["cupyx"] = types.SimpleNamespace(errstate=lambda **_: contextlib.nullcontext())


if __name__ == "__main__":
    install_stand_ins()
    for name in sys.argv[2:]:
        print(name, outcome(Path(sys.argv[1]), name), flush=True)
