"""The `opencl` target, really run: on a GPU where there is one, and else on PoCL."""

import json
import subprocess
import sys

import numpy as np
import pytest
import scipy.fft

from ports import ir
from ports.ir import walk
from ports.port import Declined
from tests.support import kernel_random
from tests.support.kernel_ports import Compiled
from tests.support.kernel_programs import EXAMPLES, example
from tests.support.outlining import Outlined
from tests.support.vendors import as_if_large, devices, integer_program, slow_but, use_device

PARALLEL = [name for name, (_, _, gpu) in EXAMPLES.items() if gpu]


@pytest.fixture(autouse=True)
def device(monkeypatch):
    use_device(monkeypatch, "pyopencl", "pip install pyopencl[pocl]")


def has_gpu():
    return any(device.is_gpu for device in devices("pyopencl"))


@pytest.mark.parametrize("large", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", slow_but(["integer_rules", "julia_flat", "fares"], PARALLEL))
def test_examples_agree_at_other_sizes(tmp_path, monkeypatch, name, large):
    if large:
        as_if_large(monkeypatch)
    if large and name == "leftovers" and not has_gpu():
        pytest.skip("PoCL takes minutes to compile a kernel with this many barriers")
    function, args = example(name)
    port = Compiled(tmp_path, function, "opencl", args).load()
    for size in (6, 70):
        assert port.agrees_on(*example(name, size)[1]), port.reason


@pytest.mark.parametrize("seed", slow_but(range(3), range(60)))
def test_random_program_agrees(tmp_path, monkeypatch, seed):
    if seed % 2:
        as_if_large(monkeypatch)
    function = kernel_random.random_function(tmp_path, seed)
    try:
        port = Compiled(tmp_path, function, "opencl", kernel_random.arguments(seed, 5)).load()
    except Declined as refusal:
        assert "one GPU thread" in str(refusal)
        return
    for size in (5, 12 if seed % 2 else 40):  # the former may launch in its innermost loops
        assert port.agrees_on(*kernel_random.arguments(seed, size)), port.reason
    port.agrees_on(*kernel_random.arguments(seed, 0))  # it may fall back, but may not be wrong


@pytest.mark.parametrize("seed", slow_but([0], range(21)))
def test_random_integer_arithmetic_is_numpys(tmp_path, seed):
    function, args = integer_program(tmp_path, seed)
    port = Compiled(tmp_path, function, "opencl", args).load()
    assert port.agrees_on(*args), port.reason


def smooth(u, steps):
    change = 0.0
    for _ in range(steps):
        new = 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])
        change = np.abs(new - u[1:-1, 1:-1]).max()
        u[1:-1, 1:-1] = new
    return change


def test_only_a_loop_of_small_steps_is_one_launch(tmp_path):
    def loops_on_host(side):
        port = Compiled(tmp_path, smooth, "opencl", (np.ones((side, side)), 9))
        assert not any(name in ("team_max", "team_lanes") for name in walk.operations(port.ir.last))
        return sum(isinstance(statement, ir.For) for statement in port.ir.last)

    assert (loops_on_host(30), loops_on_host(3000)) == (0, 1)


def double_inside(u, v):
    u[1:-1, 1:-1] = v[1:-1, 1:-1] * 2


def test_large_arrays_travel_in_pieces_and_only_the_written_box_comes_back(tmp_path):
    whole = np.random.default_rng(0).normal(size=(1100, 2002))
    port = Compiled(tmp_path, double_inside, "opencl", (whole[:, ::2], v := whole[:, 1::2])).load()
    expected, entry = whole.copy(), getattr(port.module, port.port.entry)
    port.module.ocl.log = log = []
    entry(whole[:, ::2], v)
    double_inside(expected[:, ::2], v)
    assert np.array_equal(whole, expected)
    copies = [(kind, size) for kind, _, size, _ in log if size > 8]
    assert copies == [("h2d", 1100 * 1001 * 8), ("d2h", 1098 * 999 * 8)]


def products(a, b, stack):
    return a @ b, b.T[1:] @ a.T[:, ::2], stack @ b, a[:3] @ a[:2].T + 1


@pytest.mark.parametrize("dtype", slow_but(["float64"], ["float64", "float32", "complex128"]))
def test_matrix_products_of_views_and_stacks(tmp_path, dtype):
    rng = np.random.default_rng(0)
    shapes = (70, 600), (600, 65), (3, 17, 600)
    turn = 0.6 + 0.8j if dtype == "complex128" else 1
    args = [(turn * rng.normal(size=shape)).astype(dtype) for shape in shapes]
    port = Compiled(tmp_path, products, "opencl", args).load()
    port.module.ocl.log = log = []
    assert port.agrees_on(*args), port.reason
    assert not any(kind == "host" for kind, *_ in log)


def spectrum(x, seed):
    x += np.random.default_rng(seed).random(len(x))
    order = np.argsort(x)
    return scipy.fft.dct(x * 2)[order] + 1, x[x > 0.5]


def test_library_calls_run_on_the_host_between_the_kernels(tmp_path):
    x = np.linspace(0, 1, 50)
    port = Compiled(tmp_path, spectrum, "opencl", (x, 0)).load()
    assert "cupy" not in port.path.read_text().replace("CuPy", "")
    assert port.agrees_on(x, 1), port.reason


def gather(kernel, local, half):
    for M_PI in range(len(half)):
        half[M_PI] = kernel[local[M_PI]]


def test_a_failed_check_changes_nothing_and_the_languages_words_may_be_names(tmp_path):
    args = np.arange(3.0), np.array([2, -1, 0]), np.zeros(3)
    port = Compiled(tmp_path, gather, "opencl", args).load()
    assert port.agrees_on(*args), port.reason
    assert not port.agrees_on(args[0], np.array([1, 3, 0]), args[2])
    assert port.reason == "an index is out of bounds"


def test_a_cpu_is_used_only_on_request(tmp_path, monkeypatch):
    monkeypatch.delenv("GPUBENCH_DEVICE", raising=False)
    args = np.arange(3.0), np.array([2, -1, 0]), np.zeros(3)
    port = Compiled(tmp_path, gather, "opencl", args).load()
    assert port.agrees_on(*args) == has_gpu()
    assert has_gpu() or port.reason == "OpenCL finds no GPU"


PROGRAM = """\
import math
import numpy as np

def field(x, out):
    for i in range(len(x)):
        for j in range(len(x)):
            out[i] += math.exp(-abs(x[i] - x[j]))

x, out = np.linspace(0, 9, 1500), np.zeros(1500)
field(x, out)
print(round(out.sum(), 3))
"""


@pytest.mark.slow
def test_a_program_is_checked_timed_and_patched(tmp_path, monkeypatch):
    def run(*words):
        done = subprocess.run(
            [sys.executable, *words], cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done

    (tmp_path / "app.py").write_text(PROGRAM)
    printed = run("app.py").stdout
    run("-m", "gpubench", "run", "--out", "run", "--hotspot", "field", "--with", "opencl", "app.py")
    report = json.loads(run("-m", "gpubench", "report", "run", "--format", "json").stdout)
    check = report["hotspots"][0]["checks"][0]
    assert check["correct"], check
    assert check["measurement"]["ran_on"] == ("gpu" if has_gpu() else "cpu")
    assert has_gpu() or check["verdict"] != "keep"
    parts = check["measurement"]["breakdown"]
    assert (parts["h2d_count"], parts["launches"]) == (2, 1) and parts["kernel_s"] > 0
    run("-m", "gpubench", "apply", "run", "--with", "opencl", "--write")
    monkeypatch.setenv("GPUBENCH_PORTS_LOG", str(log := tmp_path / "log"))
    assert run("app.py").stdout == printed and log.read_text().split() == ["field", "ran"]


REPORTING = """\
import numpy as np

def work(u, v):
    for step in range(3):
        for i in range(len(u)):
            u[i] += v[i] * step
        print(step, u[-1])
        v[0] = len(str(u[1]))
    return u.sum()

print(work(np.ones(9), np.arange(9.0)))
"""


@pytest.mark.slow
def test_islands_run_between_statements_that_stay_in_python(tmp_path):
    program = Outlined(tmp_path, REPORTING, library="opencl").patched()
    program.agrees()
    assert program.log == ["ran"] and "cupy" not in program.port.body
