"""Compile CUDA C++ with the NVRTC of either CUDA, which needs no GPU."""

import ctypes
import functools
import importlib.metadata

import pytest

from ports.runtime.kernel_cuda import CUDA_OPTIONS

WHEELS = {12: "nvidia-cuda-nvrtc-cu12", 13: "nvidia-cuda-nvrtc"}


@functools.cache
def library(cuda_major):
    try:
        files = importlib.metadata.files(WHEELS[cuda_major])
    except importlib.metadata.PackageNotFoundError:
        pytest.skip(f"needs {WHEELS[cuda_major]}")
    ctypes.CDLL(next(f for f in files if f.name.startswith("libnvrtc-builtins.so")).locate())
    return ctypes.CDLL(next(f for f in files if f.name == f"libnvrtc.so.{cuda_major}").locate())


def errors(source, cuda_major, architecture):
    """The compiler's log if it fails, down to machine code."""
    nvrtc, program, size = library(cuda_major), ctypes.c_void_p(), ctypes.c_size_t()
    words = (*CUDA_OPTIONS, f"-arch=sm_{architecture}", "--device-as-default-execution-space")
    options = (ctypes.c_char_p * len(words))(*map(str.encode, words))
    assert not nvrtc.nvrtcCreateProgram(
        ctypes.byref(program), source.encode(), b"k.cu", 0, None, None
    )
    status = nvrtc.nvrtcCompileProgram(program, len(options), options)
    nvrtc.nvrtcGetProgramLogSize(program, ctypes.byref(size))
    nvrtc.nvrtcGetProgramLog(program, log := ctypes.create_string_buffer(size.value))
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    return f"error {status}: {log.value.decode()}" if status else None
