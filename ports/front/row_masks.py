"""`points[mask]`, for a mask over the first axes. As with `Masked`, the rows stay where they are.

Each function here gives None for what needs the chosen rows side by side.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from ports import ir
from ports.front import arrays, indexing, reductions, shaping
from ports.front.builder import Builder
from ports.front.values import (
    NONE,
    Array,
    ListOf,
    Masked,
    MaskedRows,
    Scalar,
    Slice,
    Static,
    Value,
    literal,
)
from ports.ir import folds, sizes, walk
from ports.ops.row import Row, Split


def reduction_of(row: Row | None) -> str | None:
    """Its primitive's name, if it can be taken along each row, whichever rows are chosen."""
    return row.primitive.name if row and row.primitive and row.split is Split.AXIS else None


def _chosen(b: Builder, values: Value, mask: Array) -> Masked | MaskedRows:
    array = arrays.dense(b, values)
    return Masked(array, mask) if array.rank == mask.rank else MaskedRows(array, mask)


def _split(key: Value) -> tuple[Value, Sequence[Value]] | None:
    """The subscript for the first axis, if the others are plain."""
    first, *rest = key if isinstance(key, tuple) and key and not isinstance(key, ListOf) else [key]
    return (first, rest) if all(isinstance(r, Scalar | Slice | Static) for r in rest) else None


def _is_an_order(key: Value) -> bool:
    """A list or a vector of integers, as in `rows[:, [0, 2, 1]]`."""
    if isinstance(key, ListOf):
        return bool(key) and all(isinstance(at, Scalar) and at.dtype == ir.INT for at in key)
    return isinstance(key, Array) and key.rank == 1 and folds.is_integer(key.dtype)


def _copied_from(b: Builder, copy: Array, mask: Array) -> bool:
    """Whether a named selection's own mask was copied from one that cannot have changed since."""
    wanted, found = arrays.element(mask), arrays.element(copy)
    block = tuple(b.scopes[-1].statements)
    for at, statement in reversed([*enumerate(block)]):
        if not isinstance(found, ir.Load) or found.buffer not in walk.written_buffers([statement]):
            continue
        *loops, store = walk.statements([statement])
        whole = isinstance(store, ir.Store) and [
            (loop.var, loop.stop) for loop in loops if isinstance(loop, ir.For) and loop.implicit
        ] == [*zip(store.index, store.buffer.shape, strict=True)]
        if not (whole and isinstance(store, ir.Store) and len(loops) == len(store.index)):
            return False
        counters = (var for var in store.index if isinstance(var, ir.Var))
        found = sizes.substitute(store.value, dict(zip(counters, found.index, strict=True)))
        if found == wanted:
            return copy.shape == mask.shape and not _may_change(block[at + 1 :], wanted)
    return False


def _may_change(block: ir.Block, element: ir.Expr) -> bool:
    """By type, since it is not yet known which names may come to share an array."""
    fresh = {allocation.buffer for allocation in walk.find(block, ir.Alloc)}
    types = {array.dtype for array in walk.written_buffers(block) - fresh}
    stale = any(array.dtype in types for array in walk.buffers([element]))
    return stale or walk.needs_host(block) or bool(walk.variables(element) & walk.assigned(block))


def read(b: Builder, owner: Value, key: Value) -> Value | None:
    match owner, key:
        case MaskedRows(values, mask), (Slice(None, None, None), order) if _is_an_order(order):
            inner = (*[Slice()] * mask.rank, order)
            return _chosen(b, indexing.read(b, values, inner), mask)
    match owner, _split(key):
        case Masked(values, mask) | MaskedRows(values, mask), (
            Slice(None, None, None),
            rest,
        ):
            inner = (*[Slice()] * mask.rank, *rest)
            return _chosen(b, indexing.read(b, values, inner), mask) if rest else None
        case Array(list_of=None), (Array(dtype=ir.BOOL) as mask, rest) if mask.rank <= owner.rank:
            # NumPy would put the mask's axis first in any case. Over all axes it is `Masked`.
            pairs = zip(owner.shape, mask.shape, strict=False)
            if (owner.rank > mask.rank or rest) and all(b.same_size(n, m) == n for n, m in pairs):
                return _chosen(b, indexing.read(b, owner, (*[Slice()] * mask.rank, *rest)), mask)
    return None


def write(b: Builder, owner: Array, key: Value, value: Value) -> bool:
    target = read(b, owner, key)
    if not isinstance(target, Masked | MaskedRows):
        return False
    if isinstance(value, Masked | MaskedRows):
        if _copied_from(b, value.mask, target.mask):
            value = replace(value, mask=target.mask)
        if _shared_mask([target, value]) is None:
            return False
        value = value.values
    elif not (
        isinstance(value, Scalar) or (isinstance(value, Array) and value.rank < _rank(target))
    ):
        return False
    arrays.assign(b, target.values, value, _spread(target))
    return True


def _rank(rows: Masked | MaskedRows) -> int:
    """Once the chosen rows are side by side."""
    return rows.values.rank - rows.mask.rank + 1


def _spread(rows: Masked | MaskedRows) -> Array:
    return Array(rows.values.shape, ir.BOOL, lambda index: rows.mask.at(index[: rows.mask.rank]))


def _shared_mask(values: Sequence[Value]) -> Array | None:
    """The mask of those that have one, if all the others only broadcast along each row."""
    masked = [value for value in values if isinstance(value, Masked | MaskedRows)]
    mask, rank = masked[0].mask, _rank(masked[0])
    alike = all(_rank(m) == rank and arrays.same_elements(m.mask, mask) for m in masked)
    others = [value for value in values if not isinstance(value, Masked | MaskedRows | Scalar)]
    shorter = all(isinstance(value, Array) and value.rank < rank for value in others)
    return mask if alike and shorter else None


def elementwise(
    b: Builder, function: Callable[..., Value], values: Sequence[Value]
) -> Value | None:
    if not any(isinstance(value, MaskedRows) for value in values):
        return None
    mask = _shared_mask(values)
    inner = (v.values if isinstance(v, Masked | MaskedRows) else v for v in values)
    return mask and _chosen(b, function(*inner), mask)


def reduced(b: Builder, name: str, rows: MaskedRows, axis: Value = NONE) -> Value | None:
    values = rows.values
    if isinstance(axis, tuple):
        return None
    if axis != NONE and (along := shaping.axis_number(axis, _rank(rows))):
        axis = literal(along + rows.mask.rank - 1)
        return _chosen(b, reductions.PRIMITIVES[name](b, values, axis=axis), rows.mask)
    if axis == NONE or name not in ("sum", "mean"):
        whole = Masked(values, _spread(rows))
        return reductions.PRIMITIVES[name](b, whole) if axis == NONE else None
    if name == "mean" and not folds.is_real(values.dtype):
        return None
    zero, mask = folds.number(0, values.dtype), _spread(rows)
    filled = Array(
        values.shape,
        values.dtype,
        lambda i: sizes.select(mask.at(i), values.at(i), zero),
    )
    total = reductions.fold(b, "sum", filled, tuple(map(literal, range(rows.mask.rank))))
    return total if name == "sum" else arrays.apply(b, "divide", total, count(b, rows))


def count(b: Builder, rows: MaskedRows) -> Scalar:
    return reductions.count(b, Masked(rows.mask, rows.mask), NONE)
