"""The `hip` target. No AMD GPU has run it: its C++ is compiled for one, and run on the CPU."""

import ctypes
import os
import re
import subprocess
import types
from pathlib import Path

import numpy as np
import pytest

from ports.runtime.kernel_hip import HIP_OPTIONS
from tests.support import cuda_on_cpu
from tests.support.kernel_ports import Compiled
from tests.support.kernel_programs import EXAMPLES, example
from tests.support.vendors import as_if_large, slow_but

PARALLEL = [name for name, (_, _, gpu) in EXAMPLES.items() if gpu]
CUPY_ADDS = "-fcuda-flush-denormals-to-zero"


@pytest.fixture(autouse=True)
def any_gpu(monkeypatch):
    monkeypatch.delenv("GPUBENCH_DEVICE", raising=False)


def emulated(folder, function, args):
    """The port, with NumPy for CuPy and C++ threads for the GPU; and the sources that it builds."""
    port, sources = Compiled(folder, function, "hip", args), []
    port.path.write_text(port.path.read_text().replace("import cupy as cp", "cp = None"))
    module = port.load().module

    def raw_kernel(source, name, options):
        sources.append(source)
        kernel = cuda_on_cpu.built(source, folder)
        return lambda *launch: kernel(*launch, enable_cooperative_groups=False)

    about = {"name": b"AMD Instinct MI210", "multiProcessorCount": 2}
    runtime = types.SimpleNamespace(is_hip=True, getDevice=int, getDeviceProperties=lambda _: about)
    cuda = types.SimpleNamespace(runtime=runtime)
    module.cp = types.SimpleNamespace(**vars(np) | {"cuda": cuda, "RawKernel": raw_kernel})
    module.element = lambda array, *index: array[index]
    module.run_on_device = lambda function, args, **_: function(*args)
    return port, sources


@pytest.fixture(scope="module")
def hiprtc():
    home = Path(os.environ.get("ROCM_PATH", "/opt/rocm"))
    if not (library := home / "lib" / "libhiprtc.so").exists():
        pytest.skip("needs hiprtc: install conda-forge's hip-runtime-amd, and set ROCM_PATH")
    return ctypes.CDLL(str(library))


def machine_code(hiprtc, source, architecture):
    program, size = ctypes.c_void_p(), ctypes.c_size_t()
    words = (*HIP_OPTIONS, CUPY_ADDS, f"--offload-arch={architecture}")
    options = (ctypes.c_char_p * len(words))(*map(str.encode, words))
    hiprtc.hiprtcCreateProgram(ctypes.byref(program), source.encode(), b"k.cu", 0, None, None)
    failed = hiprtc.hiprtcCompileProgram(program, len(options), options)
    what = "ProgramLog" if failed else "Code"
    getattr(hiprtc, f"hiprtcGet{what}Size")(program, ctypes.byref(size))
    getattr(hiprtc, f"hiprtcGet{what}")(program, result := ctypes.create_string_buffer(size.value))
    assert not failed, result.value.decode()
    return result.raw


@pytest.mark.parametrize("name", slow_but(["count_primes"], PARALLEL))
def test_examples_agree_on_the_cpu(tmp_path, monkeypatch, name):
    as_if_large(monkeypatch)
    port, sources = emulated(tmp_path, *example(name))
    assert port.agrees_on(*example(name, 9)[1]), port.reason
    assert not re.search(r"shfl|warp|asm", "".join(sources))  # so a wavefront may have any width


@pytest.mark.slow
@pytest.mark.parametrize("name", PARALLEL)
def test_examples_compile_for_amd(tmp_path, hiprtc, name):
    """gfx90a, of the MI200, has wavefronts of 64 threads. gfx1100, of the RX 7900, has 32."""
    port, sources = emulated(tmp_path, *example(name))
    assert port.agrees_on(*example(name)[1]) and sources
    for source in sources:
        for architecture in ("gfx90a", "gfx1100"):
            assert architecture.encode() in machine_code(hiprtc, source, architecture)


def scale(x):
    return x * x + x


@pytest.mark.slow
def test_float32_subnormals_are_kept(tmp_path, hiprtc):
    """A kernel's descriptor holds the mode, in bits 16 and 17 of its word at byte 48."""
    port, sources = emulated(tmp_path, scale, [x := np.ones(9, np.float32)])
    assert port.agrees_on(x)
    (tmp_path / "code").write_bytes(code := machine_code(hiprtc, sources[0], "gfx90a"))
    symbols = subprocess.check_output(["readelf", "-sW", tmp_path / "code"], text=True)
    start = int(re.search(r": (\w+) .*\.kd$", symbols, re.MULTILINE)[1], 16)
    assert code[start + 50] & 3 == 3
