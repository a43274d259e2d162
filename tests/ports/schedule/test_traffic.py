"""What a compiled port sends, brings back and streams, with NumPy in place of its kernels."""

import importlib
import textwrap
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest

from ports.port import Declined
from ports.schedule.device import GPU
from ports.schedule.row_split import MixesRows, find_row_split
from tests.support import cupy_stand_in, kernel_random
from tests.support.cupy_ports import program, room_for
from tests.support.kernel_ports import Compiled

ROWS, COLUMNS = 200, 8
ROW = COLUMNS * 8  # bytes
WHOLE = ROWS * ROW
# Bodies of `work(a, b, k)` with k = 3, and the bytes that go up and come down.
TRAFFIC = {
    "b[:] = a * 2": (WHOLE, WHOLE),
    "b[:] = a * 2; b += a": (WHOLE, WHOLE),
    "b[:] = 1; return b.sum(axis=1)": (0, WHOLE + ROWS * 8),
    "b += a": (2 * WHOLE, WHOLE),
    "return np.zeros_like(a) + b": (WHOLE, WHOLE),
    "b[1:-1, 1:-1] = a[2:, 1:-1] + a[:-2, 1:-1]": (WHOLE, (ROWS - 2) * (COLUMNS - 2) * 8),
    "b[1:-1] = a[1:-1]; b[0] = b[-1]": (2 * WHOLE, WHOLE),
    "b[k] = a[k + 1] * 2": (ROW, ROW),
    "b[k] += a[k] * b[k - 1]": (3 * ROW, ROW),
    "b[:, ::2] = a[:, ::2]": (2 * WHOLE, WHOLE),
    "b[a > 0.5] = 0": (2 * WHOLE, WHOLE),
    "for i in range(len(a)):\n  if a[i, 0] > 0.5: b[i] = a[i]": (2 * WHOLE, WHOLE),
    "for i in range(len(a)):\n  b[i] = a[i]\n  if a[i, 0] > 0.9: break": (2 * WHOLE, WHOLE),
    "for i in range(len(a)):\n  for j in range(i % 8): b[i, j] = a[i, j]": (2 * WHOLE, WHOLE),
    "for i in range(len(a)):\n  b[i] = a[i]\n  b[i, 0] = b[-1, 0]": (2 * WHOLE, WHOLE),
    "for _ in range(k - 3): b[:] = a": (2 * WHOLE, WHOLE),
    "for _ in range(k): a = np.tanh(a * b)\nreturn a": (2 * WHOLE, WHOLE),
    "for _ in range(k):\n  a, b = b, a\n  a[1:] = b[:-1]": (2 * WHOLE, 2 * WHOLE),
}
SPLITS = [
    "return np.where(a > b, a, b * k), a.sum(axis=1)",
    "a *= b; return a",
    "b[:] = a - a.max(axis=1, keepdims=True)",
    "for _ in range(k): a += np.sin(a * b)",
    "return a[2:] - 2 * a[1:-1] + a[:-2] + b[1:-1]",
    "b[1:-1, 1:-1] = a[2:, 1:-1] + a[:-2, 1:-1]; a[1:-1] += b[2:] - b[:-2]",
    "for i in range(1, len(a)):\n  for j in range(8):\n    b[i, j] = a[i - 1, j] + a[i, j] * j",
]
DO_NOT_SPLIT = [
    "return a + a[0]",
    "return a[::-1] + b",
    "return a[k:] * 2",
    "return np.cumsum(a, axis=0)",
    "c = a * 2; return c, c",
    "return (a * 2, (a * 3,))",
    "np.random.rand(); return a * 2",
    "for _ in range(k): a[1:] = a[:-1] + b[1:]",
    "for i in range(len(a)): b[i] = a[i] * i",
    "for i in range(1, len(a)): b[i] = b[i - 1] + a[i]",
]


def arguments():
    return *np.random.default_rng(0).random((2, ROWS, COLUMNS)), 3


def work_with(folder, body):
    source = f"import numpy as np\ndef work(a, b, k):\n{textwrap.indent(body, '    ')}\n"
    return program(folder, source).work


@pytest.fixture
def stand_in():
    with cupy_stand_in.installed():
        yield cupy_stand_in.traffic


@pytest.fixture(params=["stand-in", pytest.param("gpu", marks=pytest.mark.gpu)])
def ported(request, tmp_path):
    def load(function, *args):
        compiled = Compiled(tmp_path, function, "cuda", args).load()
        if request.param == "stand-in":
            compute_with_numpy(compiled)
        return compiled

    with cupy_stand_in.installed() if request.param == "stand-in" else nullcontext():
        yield load


@pytest.fixture
def streams_any_size(monkeypatch):
    monkeypatch.setattr("ports.emit.target.GPU", replace(GPU, stream_from=0))


def wrapped(value, args):
    if isinstance(value, tuple):
        return tuple(wrapped(item, args) for item in value)
    return cupy_stand_in.wrap(value, args) if isinstance(value, np.ndarray) else value


def compute_with_numpy(compiled):
    """The original runs on the device's arrays, which hold rubbish where nothing was sent."""

    def on_device(*args):
        return wrapped(compiled.function(*cupy_stand_in.unwrap(args)), args)

    setattr(compiled.module, f"{compiled.port.entry}_on_device", on_device)
    return compiled


@pytest.mark.parametrize("body", TRAFFIC)
def test_only_what_is_needed_travels(body, tmp_path, ported):
    port = ported(work_with(tmp_path, body), *arguments())
    assert port.agrees_on(*arguments()), port.reason
    if importlib.import_module("cupy").ndarray is cupy_stand_in.ndarray:
        assert (cupy_stand_in.traffic["up"], cupy_stand_in.traffic["down"]) == TRAFFIC[body]


@pytest.mark.parametrize("seed", range(12))
def test_a_random_program_gets_all_that_it_needs(seed, tmp_path, stand_in):
    args = kernel_random.arguments(seed, 5)
    try:
        port = Compiled(tmp_path, kernel_random.random_function(tmp_path, seed), "cuda", args)
    except Declined as refusal:
        assert "one GPU thread" in str(refusal)
        return
    assert compute_with_numpy(port.load()).agrees_on(*args), port.reason


def descend(weights, x):
    for _ in range(3):
        weights["w"] = weights["w"] - 0.1 * x
    return weights, [x * 2]


@pytest.mark.gpu
def test_the_callers_dict_comes_back_as_itself(tmp_path):
    given = {"w": np.ones(9)}, np.arange(9.0)
    assert Compiled(tmp_path, descend, "cuda", given).load().agrees_on(*given)


def test_only_what_holds_the_devices_arrays_is_made_anew(tmp_path, stand_in):
    weights, x = {"w": np.ones(9)}, np.arange(9.0)
    port = Compiled(tmp_path, descend, "cuda", (weights, x)).load().module
    got = port.run_on_device(
        lambda twin: (weights, [twin]), [x], [], lambda _: port.Plan(lambda: 0)
    )
    assert got[0] is weights and got[1][0] is x


def test_an_array_that_is_passed_twice_goes_up_whole(tmp_path, ported):
    port = ported(work_with(tmp_path, "return np.zeros_like(a) + b"), *arguments())
    a, _, k = arguments()
    assert port.agrees_on(a, a, k), port.reason


def test_a_call_that_cannot_fit_sends_nothing(tmp_path, stand_in):
    port = Compiled(tmp_path, work_with(tmp_path, "return a[::-1] + b"), "cuda", arguments()).load()
    with room_for(WHOLE):
        assert not port.agrees_on(*arguments())
    assert "needs 39.2 kB on the GPU, and 12.8 kB is free" in port.reason
    assert not stand_in["up"]


@pytest.mark.parametrize("body", SPLITS)
def test_it_streams_through_a_fraction_of_the_room(body, tmp_path, ported, streams_any_size):
    a, b, k = arguments()
    given = np.tile(a, (10, 1)), np.asfortranarray(np.tile(b, (10, 1))), k
    port = ported(work_with(tmp_path, body), *given)
    with room_for(given[0].nbytes // 2):
        assert port.agrees_on(*given), port.reason


@pytest.mark.parametrize("body", DO_NOT_SPLIT)
def test_work_that_mixes_rows_is_not_split(body, tmp_path, streams_any_size):
    program = Compiled(tmp_path, work_with(tmp_path, body), "cuda", arguments()).ir.program
    with pytest.raises(MixesRows):
        find_row_split(program.lowered)
