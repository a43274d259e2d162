"""Polynomials, and SciPy's interpolators."""

import math
from typing import TYPE_CHECKING, Any

from ports.ops.python import partial
from ports.ops.row import Inline, Kind, Row
from ports.ops.search import at_each, bisect_right, interp

if TYPE_CHECKING:
    import numpy as np

    from ports.ops.intrinsics import constant, has_attribute, record

HIGHEST_DEGREE = 5  # of FITPACK's splines


def as_array_at(function: Any, x: Any) -> Any:
    """For a number, SciPy's interpolators give an array of no dimensions."""
    assert np.positive(x).dtype in (np.dtype(int), np.dtype(float))
    if not isinstance(x, (list, tuple, np.ndarray)) or np.ndim(x) == 0:
        return np.array(function(np.float64(x)))
    return at_each(function, np.asarray(x, float), "float64")


def interpolator(function: Any) -> Any:
    return record(__call__=partial(as_array_at, function))


def piece_for(knots: Any, x: Any, first: int, last: int) -> int:
    """Beyond the ends, the outermost pieces go on."""
    assert math.isfinite(x)
    return min(max(bisect_right(knots, x) - 1, first), last)


def on_line(knots: Any, heights: Any, x: Any) -> Any:
    at = piece_for(knots, x, 0, len(knots) - 2)
    slope = (heights[at + 1] - heights[at]) / (knots[at + 1] - knots[at])
    assert math.isfinite(slope)
    return slope * (x - knots[at]) + heights[at]


def bounded(function: Any, knots: Any, raises: Any, below: Any, above: Any, x: Any) -> Any:
    assert not math.isnan(x) and not (raises and (x < knots[0] or x > knots[-1]))
    if x < knots[0]:
        return np.float64(below)
    return np.float64(above) if x > knots[-1] else function(x)


def interp1d(
    x: Any,
    y: Any,
    kind: str = "linear",
    *,
    bounds_error: Any = None,
    fill_value: Any = math.nan,
    assume_sorted: bool = False,
) -> Any:
    knots, heights = np.array(x), np.array(y)
    assert kind == "linear" and knots.dtype == np.dtype(float) and heights.dtype == knots.dtype
    assert knots.ndim == 1 and heights.shape == knots.shape and len(knots) > 1
    assert np.all(knots[1:] > knots[:-1])
    if isinstance(fill_value, str):
        assert fill_value == "extrapolate" and not bounds_error
        return interpolator(partial(on_line, knots, heights))
    below, above = fill_value if isinstance(fill_value, tuple) else (fill_value, fill_value)
    raises = True if bounds_error is None else bounds_error
    return interpolator(
        partial(bounded, partial(between, knots, heights), knots, raises, below, above)
    )


def between(knots: Any, heights: Any, x: Any) -> Any:
    return interp(x, knots, heights)


def adopt_interp1d(made: Any) -> Any:
    knots, heights = made.x, made.y
    assert heights.ndim == 1 and heights.dtype == np.dtype(float) and knots.dtype == heights.dtype
    if has_attribute(made, "_spline"):
        assert made._kind == "spline"
        inside = partial(on_column_spline, made._spline)
    else:
        assert made._kind == "linear" and len(knots) > 1
        inside = partial(on_line, knots, heights)
    if not has_attribute(made, "_fill_value_below"):
        assert made._extrapolate
        return interpolator(inside)
    assert not made._extrapolate
    below, above = np.ravel(made._fill_value_below)[0], np.ravel(made._fill_value_above)[0]
    return interpolator(partial(bounded, inside, knots, made.bounds_error, below, above))


def on_column_spline(spline: Any, x: Any) -> Any:
    return on_spline(spline.t, spline.c[:, 0], spline.k, x)


def on_spline(knots: Any, coefficients: Any, degree: int, x: Any) -> Any:
    """De Boor's algorithm."""
    at = piece_for(knots, x, degree, len(knots) - degree - 2)
    blend = np.empty(degree + 1)
    for term in range(degree + 1):
        blend[term] = coefficients[at - degree + term]
    for level in range(1, degree + 1):
        for term in range(degree, level - 1, -1):
            left, right = knots[at - degree + term], knots[at + 1 + term - level]
            assert right > left
            share = (x - left) / (right - left)
            blend[term] = (1 - share) * blend[term - 1] + share * blend[term]
    return blend[degree]


def adopt_spline(spline: Any) -> Any:
    assert spline.c.ndim == 1 and spline.c.dtype == np.dtype(float)
    assert isinstance(spline.extrapolate, bool) and spline.extrapolate
    return interpolator(partial(on_spline, spline.t, spline.c, spline.k))


def adopt_fitted(fitted: Any) -> Any:
    """One of FITPACK's curves."""
    knots, coefficients, degree = fitted._eval_args
    assert fitted.ext == 0
    return interpolator(partial(on_spline, knots, coefficients, degree))


def splev(x: Any, tck: Any) -> Any:
    knots, coefficients, degree = tck
    assert coefficients.ndim == 1 and coefficients.dtype == np.dtype(float) and np.size(x) > 0
    return as_array_at(partial(on_spline, knots, coefficients, degree), x)


def basis(knots: Any, degree: int, x: Any) -> Any:
    """The B-splines that are not zero there, and the number of the first. The ends go on flat."""
    place = min(max(x, knots[degree]), knots[len(knots) - degree - 1])
    at = piece_for(knots, place, degree, len(knots) - degree - 2)
    heights = np.empty(HIGHEST_DEGREE + 1)
    heights[0] = 1.0
    for level in range(1, degree + 1):
        passed_on = np.float64(0)
        for term in range(level):
            left, right = knots[at + 1 + term - level], knots[at + 1 + term]
            share = heights[term] / (right - left)
            heights[term], passed_on = passed_on + share * (right - place), share * (place - left)
        heights[level] = passed_on
    return heights, at - degree


def on_surface(tck: Any, degrees: Any, x: Any, y: Any) -> Any:
    (down, top), (across, left) = basis(tck[0], degrees[0], x), basis(tck[1], degrees[1], y)
    total, width = np.float64(0), len(tck[1]) - degrees[1] - 1
    for row in range(degrees[0] + 1):
        for column in range(degrees[1] + 1):
            total += tck[2][(top + row) * width + left + column] * down[row] * across[column]
    return total


def surface_at(tck: Any, degrees: Any, x: Any, y: Any, *, grid: bool = True) -> Any:
    first, second = np.float64(x), np.float64(y)
    if constant(grid):
        rows, columns = np.atleast_1d(first), np.atleast_1d(second)
        assert rows.ndim == 1 and columns.ndim == 1
        assert np.all(rows[1:] >= rows[:-1]) and np.all(columns[1:] >= columns[:-1])
        return surface_at(tck, degrees, rows[:, None], columns, grid=False)
    if np.ndim(first + second) == 0:
        return np.array(on_surface(tck, degrees, first, second))
    shape = (first + second).shape
    xs, ys = np.ravel(np.broadcast_to(first, shape)), np.ravel(np.broadcast_to(second, shape))
    return at_each(
        lambda at: on_surface(tck, degrees, xs[at], ys[at]),
        np.arange(len(xs)).reshape(shape),
        "float64",
    )


def adopt_surface(surface: Any) -> Any:
    tck, degrees = surface.tck, (int(surface.degrees[0]), int(surface.degrees[1]))
    assert max(degrees) <= HIGHEST_DEGREE
    parts = tck[0], tck[1], tck[2]
    return record(
        __call__=partial(surface_at, parts, degrees),
        ev=lambda xi, yi, *, tck=parts, k=degrees: surface_at(tck, k, xi, yi, grid=False),
    )


def on_pieces(knots: Any, coefficients: Any, extrapolate: bool, x: Any) -> Any:
    at = piece_for(knots, x, 0, len(knots) - 2)
    value, power = np.float64(0), 1.0
    for term in range(len(coefficients) - 1, -1, -1):
        value += coefficients[term, at] * power
        power *= x - knots[at]
    return value if extrapolate or knots[0] <= x <= knots[-1] else np.float64(math.nan)


def adopt_pieces(pieces: Any) -> Any:
    assert pieces.c.ndim == 2 and pieces.c.dtype == np.dtype(float)
    assert isinstance(pieces.extrapolate, bool) and pieces.x[0] < pieces.x[-1]
    return interpolator(partial(on_pieces, pieces.x, pieces.c, pieces.extrapolate))


def on_grid(axes: Any, values: Any, point: Any) -> Any:
    """Linear along each axis in turn."""
    if not axes:
        return np.float64(values)
    knots = axes[0]
    at = piece_for(knots, point[0], 0, len(knots) - 2)
    share = (point[0] - knots[at]) / (knots[at + 1] - knots[at])
    below = on_grid(axes[1:], values[at], point[1:])
    above = on_grid(axes[1:], values[at + 1], point[1:])
    return below * (1 - share) + above * share


def is_outside(axes: Any, point: Any) -> Any:
    if not axes:
        return False
    return bool(point[0] < axes[0][0] or point[0] > axes[0][-1]) or is_outside(axes[1:], point[1:])


def at_points(axes: Any, values: Any, raises: bool, fill_value: Any, xi: Any) -> Any:
    points = np.stack(xi, -1) if isinstance(xi, tuple) and np.ndim(xi[0]) else np.asarray(xi, float)
    assert points.ndim > 1 and points.shape[-1] == len(axes) and points.dtype == np.dtype(float)
    flat = np.reshape(points, (-1, len(axes)))
    found = np.empty(len(flat))
    for at in range(len(flat)):
        found[at] = on_grid(axes, values, flat[at])
        if is_outside(axes, flat[at]):
            assert not raises
            found[at] = found[at] if fill_value is None else fill_value
    return np.array(np.reshape(found, points.shape[:-1]))


def grid_interpolator(
    points: Any,
    values: Any,
    method: str = "linear",
    bounds_error: bool = True,
    fill_value: Any = math.nan,
) -> Any:
    assert method == "linear" and values.ndim == len(points) and values.dtype == np.dtype(float)
    for axis, knots in enumerate(points):
        assert knots.dtype == values.dtype and knots.ndim == 1 and len(knots) == values.shape[axis]
        assert len(knots) > 1 and np.all(knots[1:] > knots[:-1])
    return record(__call__=partial(at_points, points, values, bounds_error, fill_value))


def adopt_grid(made: Any) -> Any:
    return grid_interpolator(
        made.grid, made.values, made.method, made.bounds_error, made.fill_value
    )


def poly1d(c_or_r: Any) -> Any:
    """As in NumPy, it keeps a view of an array. Leading zeros, which NumPy drops, fall back."""
    coefficients = np.asarray(c_or_r)
    assert coefficients.ndim == 1 and coefficients[0] != 0
    return record(__call__=partial(np.polyval, coefficients))


def adopt_poly1d(polynomial: Any) -> Any:
    return record(__call__=partial(np.polyval, polynomial.coeffs))


ROWS = (
    Row("numpy.poly1d", Kind.PYTHON, "vector)(matrix | items)(number", (Inline(poly1d),),
        Inline(adopt_poly1d)),
    Row("scipy.interpolate.interp1d", Kind.PYTHON,
        """rising, vector, fill_value='extrapolate')(matrix
        | rising, vector, bounds_error=False, fill_value=(1, number))(vector
        | np.arange(5.0), vector)([0.5, 4.0]""", (Inline(interp1d),), Inline(adopt_interp1d)),
    Row("scipy.interpolate.RegularGridInterpolator", Kind.PYTHON,
        """(rising, rising), square, 'linear', False, None)(matrix[:, :2]
        | (rising, rising), square, bounds_error=False)((vector, vector)""",
        (Inline(grid_interpolator),), Inline(adopt_grid)),
    Row("scipy.interpolate.BSpline", Kind.PYTHON, adopt=Inline(adopt_spline)),
    Row("scipy.interpolate.splev", Kind.LOOKUP,
        "vector, (np.arange(8.0), np.arange(8.0) ** 2, 2)", (Inline(splev),)),
    Row("scipy.interpolate.UnivariateSpline InterpolatedUnivariateSpline LSQUnivariateSpline",
        Kind.PYTHON, adopt=Inline(adopt_fitted)),
    Row("scipy.interpolate.RectBivariateSpline", Kind.PYTHON, adopt=Inline(adopt_surface)),
    Row("""scipy.interpolate.PPoly CubicSpline CubicHermiteSpline PchipInterpolator
        Akima1DInterpolator""", Kind.PYTHON, adopt=Inline(adopt_pieces)),
)  # fmt: skip
