import functools
import gc
import os
import subprocess
import sys

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")
# In the environment, so that it also holds in the processes that tests start.
os.environ["GPUBENCH_VERIFY_IR"] = "1"
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # or each worker takes most of the GPU
gc.set_threshold(20_000)  # the compiler makes many small objects, and few cycles


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests marked slow")


@functools.cache
def has_gpu():
    # Asked in a child, because CUDA does not survive the forks that other tests make.
    probe = "import cupy, sys; sys.exit(not cupy.cuda.is_available())"
    return subprocess.run([sys.executable, "-c", probe], capture_output=True).returncode == 0


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not item.config.getoption("--slow"):
        pytest.skip("slow: run with --slow")
    if item.get_closest_marker("gpu") and not has_gpu():
        pytest.skip("needs an NVIDIA GPU")
