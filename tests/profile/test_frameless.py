import pytest
from pytest import approx

from tests.support.profiling import HandMade

HEADER = "import hashlib, math, time, numpy as np; from numpy import exp; import mine\n"
MINE = "def tidy(x): return x"


def split_of(line, gil_share):
    app = HandMade(f"{HEADER}def work(a, b, f):\n    {line}\ndef other(): pass", mine=MINE)
    gil = None if gil_share is None else {"work:3": 0.9 * gil_share, "other:4": 0.1}
    for _ in range(3):
        app.second(app.thread({"work:3": 0.9, "other:4": 0.1}, gil=gil))
    split = app.hotspots()[0].split
    parts = {"python": split.python_s, "waiting": split.waiting_s, **split.library_s}
    return [name for name, seconds in parts.items() if seconds]


@pytest.mark.parametrize(
    ("line", "gil_share", "owner"),
    [
        ("a = a * b + 1", 0.05, "numpy"),
        ("a = a * b + 1", 1.0, "python"),
        ("a = a * b + 1", None, "python"),
        ("a = a[1:, :] * 2", None, "numpy"),
        ("a = a @ b", None, "numpy"),
        ("a = a[1, 2] + b[3:]", 1.0, "python"),
        ("a = exp(b)", 1.0, "numpy"),
        ("a = math.exp(b)", 1.0, "python"),
        ("a = mine.tidy(b)", 1.0, "python"),
        ("a = hashlib.sha256(b)", 0.0, "hashlib"),
        ("a = f.read()", 0.0, "io"),
        ("time.sleep(1)", None, "waiting"),
    ],
)
def test_time_without_a_frame_goes_by_the_source_and_the_gil(line, gil_share, owner):
    assert split_of(line, gil_share) == [owner]


@pytest.mark.parametrize(
    ("setup", "file"),
    [
        ("import numba\n@numba.njit(cache=True)\ndef kernel(): pass", "app.py"),
        ("from numba import jit\n@jit\ndef kernel(): pass", "app.py"),
        ("from numba import njit\ndef slow(): pass\nkernel = njit(fastmath=True)(slow)", "app.py"),
        ("from fast import kernel\n\n", "fast.py"),
        ("from front import kernel\n\n", "fast.py"),
    ],
)
def test_time_in_a_numba_function_is_that_functions(setup, file):
    fast = "from numba import njit\n@njit\ndef kernel(): pass"
    app = HandMade(f"{setup}\ndef main(): kernel()", fast=fast, front="from fast import kernel")
    compiling = "main:4 numba/core/dispatcher.py:_compile_for_args:1"
    (kernel,) = app.second(app.thread({"main:4": 0.7, compiling: 0.3})).hotspots()
    assert kernel.file == file and kernel.function in ("kernel", "slow")
    assert (kernel.split.library_s, kernel.split.import_s) == (approx({"numba": 0.7}), approx(0.3))
    assert kernel.callers[0].function == "main"
