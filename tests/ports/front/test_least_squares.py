"""Small least-squares problems, as in optical flow, are solved inside their loop's kernel."""

import numpy as np
import pytest

from tests.support.kernel_ports import Compiled


def inverses(stack):
    found = np.zeros((len(stack), stack.shape[2], stack.shape[1]))
    for at in range(len(stack)):
        found[at] = np.linalg.pinv(stack[at])
    return found


def fits(stack):
    found = np.zeros((len(stack), stack.shape[2] + 4))
    for at in range(len(stack)):
        a = stack[at]
        x, residuals, rank, spectrum = np.linalg.lstsq(a, np.cos(a[:, 0]), rcond=None)
        found[at, 4:] = x
        found[at, :4] = len(residuals), residuals.sum(), rank, spectrum[0] - spectrum[-1]
    return found


def matrices(rows, columns):
    stack = np.random.default_rng(rows).normal(size=(5, rows, columns))
    stack[0], stack[1, :, -1] = 0, 0
    stack[2, :, -1] = 2 * stack[2, :, 0]
    return stack


@pytest.mark.parametrize("function", [inverses, fits])
def test_any_rank_agrees_and_a_doubtful_one_falls_back(function, tmp_path):
    port = Compiled(tmp_path, function, "cpu", (matrices(9, 3),)).interpret()
    assert not any(note.kind == "library" for note in port.port.notes)
    for shape in [(9, 3), (25, 2), (4, 4), (3, 1)]:
        assert port.agrees_on(matrices(*shape)), port.reason
    assert port.agrees_on(matrices(9, 3)[:0])
    for change in [1e-12, np.nan, np.inf]:
        doubtful = matrices(9, 3)
        doubtful[1, 0, -1] = change
        assert not port.agrees_on(doubtful)


def test_a_wide_matrix_is_left_to_the_library(tmp_path):
    port = Compiled(tmp_path, inverses, "cpu", (matrices(2, 6),)).interpret()
    assert port.agrees_on(matrices(2, 6))


@pytest.mark.gpu
@pytest.mark.parametrize("function", [inverses, fits])
def test_a_gpu_agrees(function, tmp_path):
    assert Compiled(tmp_path, function, "cuda", (matrices(9, 3),)).load().agrees_on(matrices(9, 3))
