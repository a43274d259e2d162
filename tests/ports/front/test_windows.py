"""A guard before the loops holds wherever the original's windows have the filter's shape."""

import itertools
import random

import numpy as np
import pytest

from ports import ir
from ports.ir import polyhedra, sizes
from tests.ports.front.test_everyday_code import run_port
from tests.support.kernel_ports import Compiled

IMAGE = np.arange(42.0).reshape(6, 7) % 5


def padded_by_half(image, weights):
    side = len(weights)
    border = (side - 1) // 2
    padded, result = np.pad(image, border), np.zeros(image.shape)
    for i in range(image.shape[0]):
        for j in range(image.shape[1]):
            result[i, j] = np.sum(padded[i : i + side, j : j + side] * weights)
    return result


def test_a_border_that_fits_odd_filters(tmp_path):
    port = Compiled(tmp_path, padded_by_half, "cpu", (IMAGE, np.ones((3, 3)))).interpret()
    for side in range(1, 6):
        assert port.agrees_on(IMAGE, IMAGE[:side, :side]) == bool(side % 2)


def kept_from_the_border(image, weights):
    result = np.zeros(image.shape)
    for i in range(image.shape[0]):
        for j in range(image.shape[1]):
            if image[i, j] > 0:
                result[i, j] = np.sum(image[i : i + 3, j : j + 3] * weights)
    return result


def test_data_that_keep_the_window_inside(tmp_path):
    dark_edge, weights = np.pad(IMAGE, (0, 2)), IMAGE[:3, :3]
    port = Compiled(tmp_path, kept_from_the_border, "cpu", (dark_edge, weights)).interpret()
    assert port.agrees_on(dark_edge, weights)
    assert not port.agrees_on(IMAGE, weights)


@pytest.mark.parametrize("seed", range(25))
def test_a_guard_with_divisions_is_exact_unless_its_loop_is_empty(seed):
    rng, (i, n, k) = random.Random(seed), map(ir.Var, "ink")

    def mixed():
        parts = (sizes.multiply(ir.Const(rng.randint(-2, 3)), each) for each in (ir.ONE, i, n, k))
        total = sizes.add(*rng.sample([*parts], 2))
        share = sizes.floor_divide(total, ir.Const(rng.randint(1, 3)))
        return sizes.multiply(ir.Const(rng.randint(1, 3)), share)

    condition = rng.choice([sizes.at_most, sizes.equal])(sizes.add(mixed(), k), mixed())
    loop = [sizes.at_most(ir.ZERO, i), sizes.below(i, n)]
    guard, _ = polyhedra.guard_for(condition, loop, [i], loop)

    def holds(test, *values):
        given = dict(zip((n, k, i), map(ir.Const, values), strict=False))
        return polyhedra.possible([sizes.substitute(test, given)])

    for count, other in itertools.product(range(1, 5), range(-3, 4)):
        everywhere = all(holds(condition, count, other, at) for at in range(count))
        assert holds(guard, count, other) == everywhere


def sharpened(image, gain):
    result = np.zeros_like(image)
    for i in range(image.shape[0]):
        for j in range(image.shape[1]):
            level = 0
            for step in range(j % 3):
                level += gain * (image[i, j] - 1.0 * image[i, j - step - 1]) / image[i, j - 1]
            result[i, j] = level if j else 100 * gain
    return result


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_a_pixel_wraps_unless_its_number_is_pythons(tmp_path, dtype):
    image = (IMAGE * 60).astype(dtype)
    port = Compiled(tmp_path, sharpened, "cpu", (image, 2.0)).interpret()
    assert port.agrees_on(image, 2.5), port.reason
    assert not port.agrees_on(image, -1.0)


def medians_from_before_the_edge(image):
    result = np.zeros(image.shape)
    for i in range(image.shape[0]):
        for j in range(image.shape[1]):
            result[i, j] = np.median(image[i - 1 : i + 2, j - 1 : j + 2])
    return result


def test_an_empty_windows_median_is_nan(tmp_path):
    port = Compiled(tmp_path, medians_from_before_the_edge, "cpu", (IMAGE,)).interpret()
    assert port.agrees_on(IMAGE), port.reason


def clipped_in_place(a, b):
    for each in [a, b]:
        np.clip(each[::-1], 1, 3, out=each)
    return np.matmul(a, a, out=a), b.cumsum(0, out=b)


def test_a_result_goes_to_an_out_that_is_an_operand(tmp_path):
    square = IMAGE[:3, :3].copy()
    port = Compiled(tmp_path, clipped_in_place, "cpu", (square, IMAGE)).interpret()
    assert port.agrees_on(square, IMAGE), port.reason
    assert not port.agrees_on(IMAGE, square)


def blurred(image, weights):
    rows, columns = weights.shape
    result = np.zeros((len(image) - rows + 1, image.shape[1] - columns + 1), weights.dtype)
    for i in range(len(result)):
        for j in range(result.shape[1]):
            total = np.sum(image[i : i + rows, j : j + columns] * weights)
            result[i, j] = total - int(total)
    return result


@pytest.mark.parametrize("target", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(
    ("shape", "dtype"), [((2, 3), "f8"), ((3, 3), "f4"), ((4, 4), "f8"), ((11, 11), "f8")]
)
def test_a_sum_that_is_truncated_has_numpys_bits(tmp_path, shape, dtype, target):
    rng = np.random.default_rng(0)
    image, weights = rng.integers(0, 256, (16, 15), np.uint8), rng.random(shape).astype(dtype)
    port = Compiled(tmp_path, blurred, target, (image, weights))
    port = port.interpret() if target == "cpu" else port.load()
    np.testing.assert_array_equal(run_port(port, image, weights), blurred(image, weights))
    assert port.agrees_on(image, weights[1:].round())
