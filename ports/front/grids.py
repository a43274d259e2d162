"""Arrays of coordinates."""

from collections.abc import Callable

from ports import ir
from ports.front import arrays, scalars
from ports.front.builder import Builder
from ports.front.layouts import PYTHON_TYPES
from ports.front.shaping import NotApplicable, arange, ravel, shape_of
from ports.front.values import NUMBER_0, Array, ListOf, Scalar, Slice, Static, Unsupported, Value
from ports.ir.nodes import ONE, Index

_XY = Static("xy")


def _grid_axes(b: Builder, key: Value) -> list[Array]:
    ranges = key if isinstance(key, tuple) else ()
    axes = []
    for item in ranges:
        if isinstance(item, Slice) and item.stop and not item.step:
            axes.append(arrays.dense(b, arange(b, item.start or NUMBER_0, item.stop)))
    if not axes or len(axes) < len(ranges):
        raise Unsupported("a grid is compiled only for two or more ranges with no step")
    return axes


def _spread(axes: list[Array]) -> tuple[Array, ...]:
    shape = tuple(axis.shape[0] for axis in axes)
    return tuple(_along(axis, position, shape) for position, axis in enumerate(axes))


def grid(b: Builder, key: Value) -> Value:
    """`np.mgrid[key]`, for a tuple of integer ranges."""
    return arrays.stack(b, _spread(_grid_axes(b, key)), 0)


def open_grid(b: Builder, key: Value) -> Value:
    axes = _grid_axes(b, key)
    shapes = [[a.shape[0] if a is axis else ONE for a in axes] for axis in axes]
    return tuple(_along(axes[at], at, tuple(shape)) for at, shape in enumerate(shapes))


def joined(b: Builder, key: Value, by_columns: bool) -> Array:
    """`np.r_[...]` or `np.c_[...]`, of arrays and numbers."""
    items = key if isinstance(key, tuple) and not isinstance(key, ListOf) else (key,)
    values = [arrays.numeric(b, _counted(b, item)) for item in items]
    samples = [v if isinstance(v, Scalar) else Scalar(ir.Var("", v.dtype)) for v in values]
    dtype = scalars.common_type(*samples)[0]
    if dtype not in PYTHON_TYPES and any(isinstance(value, Scalar) for value in values):
        raise Unsupported("NumPy's versions differ in the dtype that this gives numbers and arrays")
    pieces = [arrays.dense(b, arrays.astype(b, value, dtype)) for value in values]
    while any(piece.rank <= by_columns for piece in pieces):
        pieces = [p if p.rank > by_columns else _with_last_axis(p) for p in pieces]
    return arrays.concatenate(b, pieces, pieces[0].rank - 1 if by_columns else 0)


def _counted(b: Builder, item: Value) -> Value:
    is_range = isinstance(item, Slice) and item.stop and not item.step
    return _grid_axes(b, (item,))[0] if is_range else item


def _with_last_axis(array: Array) -> Array:
    return Array((*array.shape, ONE), array.dtype, lambda index: array.at(index[:-1]))


def _indices(b: Builder, dimensions: Value) -> Value:
    if not isinstance(dimensions, tuple):
        raise NotApplicable
    return grid(b, tuple(Slice(stop=Scalar(size, True)) for size in shape_of(b, dimensions)))


def _meshgrid(b: Builder, *xi: Value, indexing: Value = _XY) -> Value:
    axes = [arrays.stored(b, "axis", ravel(b, axis)) for axis in xi]
    if indexing == Static("ij") or len(axes) < 2:
        return _spread(axes)
    if indexing != _XY:
        raise NotApplicable
    second, first, *rest = _spread([axes[1], axes[0], *axes[2:]])
    return first, second, *rest


def _along(line: Array, axis: int, shape: Index) -> Array:
    return Array(shape, line.dtype, lambda index: line.at((index[axis],)))


PRIMITIVES: dict[str, Callable[..., Value]] = {"indices": _indices, "meshgrid": _meshgrid}
