"""A batch that may be cut short is no longer than its ends are apart, which the passes rely on."""

import shutil

import numpy as np
import pytest

from ports import ir
from ports.ir import walk
from tests.support.cuda_on_cpu import emulate
from tests.support.kernel_ports import Compiled
from tests.support.porting import load_module

PROGRAM = """
import numpy as np

def train(x, y, w, size, shift):
    order, losses = np.arange(len(x))[::-1].copy(), np.zeros(len(x))
    for at in range(len(x) // 2):
        start = at * size + shift
        end = min(start + size, len(x))
        rows, wanted = x[{batch}], y[{batch}]
        error = np.tanh(rows @ w) - wanted
        w -= 0.1 * rows.T @ error
        losses[at] = np.sum(error**2) + len(rows)
    return losses
"""
BATCHES = ["start : start + size", "at * size : (at + 1) * size", "start:end", "order[start:end]"]


def data(rows, width=3):
    rng = np.random.default_rng(rows)
    return [rng.normal(size=shape) for shape in [(rows, width), (rows, width), (width, width)]]


def compiled(folder, batch, target, width=3, size=4):
    source = PROGRAM.format(batch=batch)
    train = load_module(folder / "training.py", source).train
    train.has_counts = True
    return Compiled(folder, train, target, (*data(400, width), size, 0))


@pytest.mark.parametrize("batch", BATCHES)
def test_short_empty_and_negative_batches_agree(batch, tmp_path):
    port = compiled(tmp_path, batch, "cpu").interpret()
    for size, shift in [(4, 0), (1, 0), (20, 0), (4, -6), (3, -30), (0, 2)]:
        assert port.agrees_on(*data(10), size, shift), port.reason
    x, y, w = data(10)
    assert not port.agrees_on(x, y[:8], w, 4, 0)


@pytest.mark.parametrize("batch", BATCHES[:3])
def test_a_gpu_trains_in_one_launch(batch, tmp_path):
    assert len(compiled(tmp_path, batch, "cuda").ir.kernels) <= 2  # the other makes `order`


@pytest.mark.parametrize(("width", "size", "has_blas"), [(20, 16, False), (200, 64, True)])
def test_only_large_batches_go_to_blas(width, size, has_blas, tmp_path):
    port = compiled(tmp_path, BATCHES[0], "cpu", width, size).port
    assert any("matmul" in note.text for note in port.notes) == has_blas


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
@pytest.mark.parametrize("batch", BATCHES)
def test_the_threads_of_that_launch_agree(batch, tmp_path):
    port = emulate(compiled(tmp_path, batch, "cuda"))
    for size, shift in [(4, 0), (4, -6)]:
        assert port.agrees_on(*data(10), size, shift), port.reason


@pytest.mark.gpu
@pytest.mark.parametrize("batch", BATCHES)
def test_a_gpu_agrees(batch, tmp_path):
    port = compiled(tmp_path, batch, "cuda").load()
    assert port.agrees_on(*data(10), 4, -6), port.reason
    x, y, w = data(200, 90)
    assert port.agrees_on(x / 30, y, w / 30, 64, 0), port.reason


def gaps_by_blocks(x, edges, block):
    counts = np.zeros(len(edges) - 1, np.int64)
    for start in range(0, len(x), block):
        counts += np.histogram(np.abs(x[start : start + block, None] - x), edges)[0]
    return counts


gaps_by_blocks.has_counts = True


@pytest.mark.parametrize(("length", "block", "is_shared"), [(2500, 250, True), (5000, 2, False)])
def test_a_few_large_blocks_share_their_histograms_among_threads(
    tmp_path, length, block, is_shared
):
    args = np.zeros(length), np.arange(5.0), block
    loops = walk.find(Compiled(tmp_path, gaps_by_blocks, "cuda", args).ir.last, ir.For)
    assert any(loop.implicit and "atomic" in loop.note for loop in loops) == is_shared


@pytest.mark.gpu
def test_histograms_of_blocks_on_a_gpu(tmp_path):
    args = np.random.default_rng(1).normal(size=1100), np.arange(5.0), 250
    port = Compiled(tmp_path, gaps_by_blocks, "cuda", args).load()
    assert port.agrees_on(*args), port.reason
