"""The choice of CUDA, made against a stand-in for libcuda that is built on NVIDIA's own header."""

import ctypes
import importlib.metadata
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from workbench.guest.cuda_choice import OLDEST_CAPABILITY, best_cuda_major, query_driver
from workbench.guest.messages.doctor import Driver

ROOT = Path(__file__).parents[2]
LIBCUDA = """
#include <cuda.h>
#include <stdlib.h>
static int setting(const char* name) { return atoi(getenv(name)); }
CUresult cuDriverGetVersion(int* version) { *version = setting("VERSION"); return CUDA_SUCCESS; }
CUresult cuInit(unsigned flags) { return setting("FIRST") ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE; }
CUresult cuGetErrorName(CUresult error, const char** name) { *name = "NO_DEVICE"; return 0; }
CUresult cuDeviceGetCount(int* count) { *count = setting("SECOND") ? 2 : 1; return CUDA_SUCCESS; }
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
    int card = setting(device ? "SECOND" : "FIRST");
    if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) *value = card / 10;
    else if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR) *value = card % 10;
    else if (attribute == CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO)
        *value = card % 10 ? 32 : 2;
    else abort();
    return CUDA_SUCCESS;
}
"""


def shipped(distribution, name):
    try:
        files = importlib.metadata.files(distribution)
    except importlib.metadata.PackageNotFoundError:
        pytest.skip(f"needs {distribution}")
    return Path(next(file for file in files if file.name == name).locate())


@pytest.fixture(scope="module")
def libcuda(tmp_path_factory):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    folder, header = tmp_path_factory.mktemp("driver"), shipped("nvidia-cuda-runtime", "cuda.h")
    build = ["cc", "-shared", "-fPIC", f"-I{header.parent}", "-xc", "-", "-o", "libcuda.so.1"]
    subprocess.run(
        [*build, "-Wl,-soname,libcuda.so.1"], input=LIBCUDA.encode(), cwd=folder, check=True
    )
    return folder


@pytest.mark.parametrize(
    ("version", "cards", "extra"),
    [
        pytest.param(13000, (90, 0), "[cuda13]", id="H100"),
        pytest.param(13030, (75, 0), "[cuda13]", id="T4"),
        pytest.param(14000, (120, 0), "[cuda13]", id="a driver newer than any extra"),
        pytest.param(13000, (70, 0), "[cuda12]", id="V100"),
        pytest.param(13000, (89, 61), "[cuda12]", id="RTX 4090 beside GTX 1080"),
        pytest.param(12020, (80, 0), "[cuda12]", id="A100 on CUDA 12"),
        pytest.param(13000, (0, 0), "[cuda12]", id="a login node"),
        pytest.param(11040, (37, 0), "", id="K80"),
    ],
)
def test_a_bare_python_prints_the_extra(libcuda, version, cards, extra):
    machine = {
        "VERSION": version,
        "FIRST": cards[0],
        "SECOND": cards[1],
        "LD_LIBRARY_PATH": libcuda,
    }
    env = os.environ | {name: str(value) for name, value in machine.items()}
    command = [sys.executable, "-S", "-m", "workbench.guest.cuda_choice"]
    assert subprocess.check_output(command, cwd=ROOT, env=env, text=True).strip() == extra


@pytest.mark.parametrize(("python", "major"), [((3, 14), 13), ((3, 15), 12)])
def test_a_python_without_wheels_for_cuda_13_gets_cuda_12(python, major):
    assert best_cuda_major(Driver((13, 0), None, (9, 0)), python) == major


def test_the_oldest_card_is_the_one_that_nvrtc_declares():
    nvrtc, count = ctypes.CDLL(shipped("nvidia-cuda-nvrtc", "libnvrtc.so.13")), ctypes.c_int()
    nvrtc.nvrtcGetNumSupportedArchs(ctypes.byref(count))
    nvrtc.nvrtcGetSupportedArchs(architectures := (ctypes.c_int * count.value)())
    assert divmod(min(architectures), 10) == OLDEST_CAPABILITY[13]


@pytest.mark.gpu
def test_the_driver_gives_the_capability_that_cupy_sees():
    import cupy

    major, minor = query_driver().capability
    assert f"{major}{minor}" == cupy.cuda.Device().compute_capability
