"""Runs a `cuda` port's own C++ on the CPU, with NumPy in CuPy's place."""

import ctypes
import hashlib
import re
import subprocess
import types
from pathlib import Path

import numpy as np

HEADER = Path(__file__).with_suffix(".h")
MULTIPROCESSORS, BLOCKS_AT_ONCE = 3, 2
FLAGS = "-std=c++20 -O0 -w -shared -fPIC -pthread -ffp-contract=off -U_FORTIFY_SOURCE"


def built(source, folder):
    """A stand-in for a compiled kernel."""
    (name,) = re.findall(r"__global__ void (\w+)", source)
    library = folder / f"{hashlib.sha1(source.encode()).hexdigest()}.so"
    entry = f"""extern "C" void launch(unsigned blocks, unsigned threads, bool all, void** args) {{
        emulator::launch({name}, blocks, threads, all, args); }}"""
    command = ["g++", *FLAGS.split(), "-include", HEADER, "-x", "c++", "-", "-o", library]
    if not library.exists():
        subprocess.run(command, input=f"{source}\n{entry}", text=True, check=True)
    launch = ctypes.CDLL(str(library)).launch

    def kernel(grid, block, args, enable_cooperative_groups):
        assert not enable_cooperative_groups or grid[0] <= MULTIPROCESSORS * BLOCKS_AT_ONCE
        cells = [np.array(a.ctypes.data if isinstance(a, np.ndarray) else a) for a in args]
        places = (ctypes.c_void_p * len(cells))(*(cell.ctypes.data for cell in cells))
        launch(*grid, *block, enable_cooperative_groups, places)

    return kernel


def emulate(compiled):
    """Load a port so that calls of its entry run here."""
    text = compiled.path.read_text().replace("import cupy as cp", "cp = None")
    compiled.path.write_text(text.replace("cupyx.scipy.fft", "scipy.fft"))
    module = compiled.load().module
    cuda = types.SimpleNamespace(runtime=types.SimpleNamespace(getDevice=lambda: 0))
    module.cp = types.SimpleNamespace(**vars(np) | {"cuda": cuda})
    vars(module).update(BLOCK_THREADS=128, STEP_THREADS=256, TILE=512)  # fewer are quicker
    module.multiprocessors = lambda device: MULTIPROCESSORS
    module._blocks_at_once = lambda kernel, threads: BLOCKS_AT_ONCE
    module._compiled = lambda source, *_: built(source, compiled.path.parent)
    module.element = lambda array, *index: array[index]
    module.run_on_device = lambda function, args, **_: function(*args)
    return compiled
