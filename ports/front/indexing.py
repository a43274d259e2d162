"""Subscripts: elements, slices, gathers, scatters and masks."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from ports import ir
from ports.front import arrays, scalars
from ports.front.builder import TOP_LEVEL, Builder
from ports.front.values import (
    NONE,
    Array,
    ListOf,
    Masked,
    Maybe,
    NeedsConstant,
    Numeric,
    Pooled,
    Range,
    Scalar,
    Slice,
    Static,
    Unreachable,
    Unsupported,
    Value,
    Word,
    describe,
    known_int,
    number,
)
from ports.ir import folds, sizes, walk
from ports.ir.nodes import INT, ONE, ZERO, Const, Expr, Index, Op

_OUT_OF_BOUNDS = "an index is out of bounds"


@dataclass(frozen=True)
class _Run:
    """The positions that a slice picks along one axis."""

    start: Expr
    count: Expr
    step: Expr = ONE


def integer(value: Value, what: str) -> Expr:
    if not isinstance(value, Scalar) or not folds.is_integer(value.dtype):
        raise Unsupported(f"{what} is {describe(value)}, not an integer")
    return scalars.convert(value, INT)


def position(b: Builder, index: Expr, size: Expr) -> Expr:
    """Where an index lands, counting a negative one from the end."""
    for landed in (index, sizes.add(size, index)):
        if (sizes.constant(landed) or 0) < 0 or not b.is_affine(landed):
            continue
        within = sizes.all_of(sizes.at_most(ZERO, landed), sizes.below(landed, size))
        if landed != index:
            within = sizes.all_of(sizes.below(index, ZERO), within)
        if b.is_likely(within, size) and b.assume(within, _OUT_OF_BOUNDS):
            return landed
    return _checked(index, _never_empty(b, size))


def _never_empty(b: Builder, size: Expr) -> Expr:
    """A failed check reads element zero, so there has to be one."""
    b.require(sizes.below(ZERO, size), "an empty array is indexed")
    return size


def _fenced(b: Builder, view: Array) -> Array:
    """A view that the data may leave empty has no element zero: check its array's bounds."""
    if view.whole or all(map(b.is_affine, view.shape)):
        return view
    for buffer in sorted(arrays.sources(view), key=lambda source: source.name):
        for size in buffer.shape:
            _never_empty(b, size)

    def fence(part: Expr) -> Expr:
        if not isinstance(part, ir.Load):
            return part
        return ir.Load(part.buffer, tuple(map(_checked, part.index, part.buffer.shape)))

    return replace(view, at=lambda index: walk.rewrite(view.at(index), fence))


def _checked(index: Expr, size: Expr) -> Expr:
    return Op("checked_index", (index, size), INT)


def _run(b: Builder, item: Slice, size: Expr) -> _Run:
    start, stop, step = (
        None if v in (None, NONE) else v for v in (item.start, item.stop, item.step)
    )
    stride = ONE if step is None else b.size("step", integer(step, "a slice's step"))
    if (sizes.constant(stride) or 0) < 0:
        last = sizes.subtract(size, ONE)
        start, stop = _unless_none(start, last), _unless_none(stop, sizes.subtract(Const(-1), size))
        first = last if start is None else _bound(b, start, size, -1)
        end = Const(-1) if stop is None else _bound(b, stop, size, -1)
        length = sizes.subtract(first, end)
    else:
        start, stop = _unless_none(start, ZERO), _unless_none(stop, size)
        first = ZERO if start is None else _bound(b, start, size, 0)
        length = sizes.subtract(size if stop is None else _bound(b, stop, size, 0), first)
    if not b.assume(sizes.at_most(ZERO, length), "a slice is empty"):
        length = b.snapshot("count", sizes.larger(length, ZERO))
    if stride == ONE and not b.is_affine(length) and (width := _width(b, start, stop)):
        b.require(sizes.at_most(length, width), "a slice is longer than its ends are apart")
        length = sizes.smaller(length, width)
    return _Run(first, count_steps(b, length, stride), stride)


def _width(b: Builder, start: Value | None, stop: Value | None) -> Expr | None:
    """`size`, for a batch such as `x[i * size : (i + 1) * size]`, which may be cut short.

    With that limit, its arrays can be made before the loop, and the passes know how small they are.
    """
    if not (b.in_loop and isinstance(start, Scalar) and isinstance(stop, Scalar)):
        return None
    inner = (s for scope in b.scopes[TOP_LEVEL + 1 :] for s in scope.statements)
    lets = (s for s in inner if isinstance(s, ir.Let) and not walk.loads(s.value))
    named = {s.var: s.value for s in lets if not walk.variables(s.var, s.value) & b.mutable}
    first, end = (sizes.expanded(integer(each, "a slice's bound"), named) for each in (start, stop))
    for limit in end.args if isinstance(end, Op) and end.name == "min" else (end,):
        width = sizes.subtract(limit, first)
        is_steady = b.is_affine(width) and all(map(b.from_caller, walk.variables(width)))
        if is_steady and b.estimate(width) > 0:
            b.limit_sizes(width)
            return width if b.assume(sizes.at_most(ZERO, width), "a slice is empty") else None
    return None


def _unless_none(bound: Value | None, default: Expr) -> Value | None:
    if not isinstance(bound, Maybe):
        return bound
    return Scalar(sizes.select(bound.given, integer(bound.value, "a slice's bound"), default))


def count_steps(b: Builder, length: Expr, step: Expr) -> Expr:
    """How many steps start within `length`. One that is not a constant has to be positive."""
    known = sizes.constant(step)
    if known == 0:
        raise Unsupported("a step is zero")
    if known is not None:
        return sizes.floor_divide(sizes.add(length, Const(abs(known) - 1)), Const(abs(known)))
    length = b.checked_size(length, sizes.below(ZERO, step), "a step is not positive")
    step = sizes.larger(step, ONE)
    return b.size("count", sizes.floor_divide(sizes.add(length, sizes.subtract(step, ONE)), step))


def _bound(b: Builder, value: Value, size: Expr, lowest: int) -> Expr:
    """One end of a slice, clipped as Python does to between `lowest` and `size + lowest`."""
    given = integer(value, "a slice's bound")
    low, high = Const(lowest), sizes.add(size, Const(lowest))
    reason = "a slice passes the end of its array"
    if b.is_affine(given):
        b.limit_sizes(given)
        from_end = given != ZERO and all(count < 0 for count in sizes.terms(given).values())
        if from_end and b.assume(sizes.below(given, ZERO), reason):
            end = sizes.add(size, given)
            return (
                end
                if b.assume(sizes.at_most(low, end), reason)
                else _kept(b, sizes.larger(end, low))
            )
        if b.assume(sizes.at_most(ZERO, given), reason):
            inside = sizes.at_most(given, high)
            slides = any(scope.counter in walk.variables(given) for scope in b.scopes)
            fits = (not slides or b.held_in_capture(inside, size)) and b.assume(inside, reason)
            return given if fits else _kept(b, sizes.smaller(given, high))
    return b.let("bound", Op("slice_bound", (given, size, low), INT))


def _kept(b: Builder, bound: Expr) -> Expr:
    return b.snapshot("bound", bound)


def _items(b: Builder, array: Array, key: Value) -> list[Value]:
    """A subscript with one item for each axis, besides the new axes."""
    items: list[Value] = (
        list(key) if isinstance(key, tuple) and not isinstance(key, ListOf) else [key]
    )
    items = [_as_index(b, item) for item in items]
    missing = array.rank - sum(map(_axes_taken, items))
    if missing < 0:
        raise Unsupported("an array has too many indices")
    rest = next((at for at, item in enumerate(items) if item == Static(...)), len(items))
    expanded: list[Value] = []
    for item in (*items[:rest], *[Slice()] * missing, *items[rest + 1 :]):
        if isinstance(item, Array) and _axes_taken(item) > 1:
            axis = sum(map(_axes_taken, expanded))
            expanded += _true_positions(b, item, array.shape[axis : axis + item.rank])
        else:
            expanded.append(item)
    return expanded


def _as_index(b: Builder, item: Value) -> Value:
    if isinstance(item, Maybe):
        b.require(item.given, "None is used as an index")
        item = item.value
    return arrays.dense(b, item) if isinstance(item, tuple | Range) else item


def _axes_taken(item: Value) -> int:
    if isinstance(item, Array) and item.dtype == ir.BOOL:
        return item.rank
    return int(not isinstance(item, Static))


def _view(b: Builder, array: Array, items: Sequence[Value]) -> Array:
    """Apply the integers, slices and new axes. An axis that an array indexes is kept whole."""
    if any(isinstance(item, Scalar | Array | Masked) for item in items):
        array = _fenced(b, array)
    picks: list[_Run | Expr | None] = []
    axes = iter(array.shape)
    for item in items:
        if item == NONE:
            picks.append(None)
        elif isinstance(item, Slice | Array | Masked):
            picks.append(_run(b, item if isinstance(item, Slice) else Slice(), next(axes)))
        else:
            picks.append(position(b, integer(item, "an index"), next(axes)))
    shape = tuple(p.count if p else ONE for p in picks if p is None or isinstance(p, _Run))
    if shape:
        picks = [p if p is None or isinstance(p, _Run) else b.snapshot("index", p) for p in picks]

    def at(index: Index) -> Expr:
        given, inner = iter(index), []
        for pick in picks:
            if pick is None:
                next(given)
            elif isinstance(pick, _Run):
                inner.append(sizes.add(pick.start, sizes.multiply(pick.step, next(given))))
            else:
                inner.append(pick)
        return array.at(tuple(inner))

    if picks == [_Run(ZERO, size) for size in array.shape]:
        return array
    return replace(array, shape=shape, at=at, host=_host_view(array.host, picks))


def _host_view(host: ir.HostExpr | None, picks: Sequence[_Run | Expr | None]) -> ir.HostExpr | None:
    if host is None or any(isinstance(pick, _Run) and pick.step != ONE for pick in picks):
        return None
    spans = (
        ir.Span(p.start, sizes.add(p.start, p.count)) if isinstance(p, _Run) else p for p in picks
    )
    return ir.Subscript(host, tuple(pick or ir.NONE for pick in spans))


def _gather(b: Builder, array: Array, items: Sequence[Value]) -> Array:
    """Advanced indexing. Its elements are loads from `array`, so it also serves as a target."""
    view = _view(b, array, items)
    kept = [item for item in items if not isinstance(item, Scalar)]
    axes = [axis for axis, item in enumerate(kept) if isinstance(item, Array | Masked)]
    keys = [arrays.dense(b, kept[axis]) for axis in axes]
    keys = [
        _true_positions(b, key, (view.shape[axis],))[0] if key.dtype == ir.BOOL else key
        for axis, key in zip(axes, keys, strict=True)
    ]
    if not all(folds.is_integer(key.dtype) for key in keys):
        raise Unsupported("an index array does not hold integers")
    shape = arrays.broadcast_shape(b, [key.shape for key in keys])
    keys = [arrays.stretch(b, key, shape) for key in keys]
    limits = [_never_empty(b, view.shape[axis]) for axis in axes]
    advanced = [at for at, item in enumerate(items) if isinstance(item, Array | Masked | Scalar)]
    first = axes[0] if advanced[-1] - advanced[0] == len(advanced) - 1 else 0
    others = [size for axis, size in enumerate(view.shape) if axis not in axes]

    def at(index: Index) -> Expr:
        chosen = index[first : first + len(shape)]
        inner = [*index[:first], *index[first + len(shape) :]]
        for axis, key, limit in zip(axes, keys, limits, strict=True):
            inner.insert(axis, _checked(scalars.convert(Scalar(key.at(chosen)), INT), limit))
        return view.at(tuple(inner))

    return Array((*others[:first], *shape, *others[first:]), array.dtype, at)


def _common_shape(b: Builder, first: Index, second: Index) -> Index:
    """Of two lengths that have to be equal, one that the capture shows is the better to keep."""
    pairs = (
        sorted(pair, key=lambda n: not b.program.was_captured(n))
        for pair in zip(first, second, strict=True)
    )
    return tuple(b.same_size(*pair) for pair in pairs)


def _true_positions(b: Builder, mask: Array, shape: Index) -> list[Array]:
    """As `np.nonzero`, for a mask over axes of these lengths."""
    shape = _common_shape(b, mask.shape, shape)
    every = Array(shape, INT, lambda index: sizes.flatten(index, shape))
    flat = arrays.compact(b, Masked(every, mask), "positions")

    def along(axis: int) -> Array:
        return Array(flat.shape, INT, lambda index: sizes.unflatten(flat.at(index), shape)[axis])

    return [flat] if mask.rank == 1 else [along(axis) for axis in range(mask.rank)]


def _without_integers(b: Builder, array: Array, key: Value) -> tuple[Array, Value]:
    """`a[i, mask]` as `a[i][mask]`, where the mask covers all the rest."""
    match key:
        case (*integers, Array(dtype=ir.BOOL) as mask) if not isinstance(key, ListOf):
            fits = integers and mask.rank == array.rank - len(integers)
            if fits and all(isinstance(item, Scalar) for item in integers):
                return _view(b, array, _items(b, array, tuple(integers))), mask
    return array, key


def _full_mask(b: Builder, array: Array, key: Value) -> Array | None:
    if not (isinstance(key, Array) and key.dtype == ir.BOOL and key.rank == array.rank):
        return None
    shape = _common_shape(b, key.shape, array.shape)
    return key if shape == key.shape else Array(shape, key.dtype, key.at)


def read(b: Builder, source: Array | Masked, key: Value) -> Numeric:
    array, key = _without_integers(b, arrays.complete(b, arrays.dense(b, source)), key)
    if mask := _full_mask(b, array, key):
        fitted = array if mask is key else Array(mask.shape, array.dtype, array.at)
        return Masked(fitted, mask)
    items = _items(b, array, key)
    if any(isinstance(item, Array | Masked) for item in items):
        return _gather(b, array, items)
    return arrays.scalar_or_array(b, _view(b, array, items))


def write(b: Builder, array: Array, key: Value, value: Value) -> None:
    arrays.writable(b, array)
    value = value.as_array() if hasattr(value, "as_array") else value  # a series, or a frame's row
    array, key = _without_integers(b, array, key)
    if mask := _full_mask(b, array, key):
        _write_masked(b, replace(array, shape=mask.shape), mask, value)
        return
    items = _items(b, array, key)
    if any(isinstance(item, Array | Masked) for item in items):
        scatter(b, array, items, value)
        return
    view = _view(b, array, items)
    if view.rank:
        arrays.assign(b, view, value)
    elif isinstance(value, Scalar) and isinstance(place := view.at(()), ir.Load):
        b.emit(ir.Store, place.buffer, place.index, scalars.convert(value, array.dtype))
    else:
        raise Unsupported(f"{describe(value)} is stored in a single element")


def _write_masked(b: Builder, array: Array, mask: Array, value: Value) -> None:
    if isinstance(value, Masked) and arrays.same_elements(value.mask, mask):
        arrays.assign(b, array, value.values, mask)
    elif isinstance(value, Scalar):
        arrays.assign(b, array, value, mask)
    else:
        scatter(b, array, (mask,), value)


def scatter(b: Builder, array: Array, key: Value | list[Value], value: Value, op: str = "") -> None:
    """`array[key] = value` with index arrays, or with `op` as `np.add.at` does it."""
    base = arrays.writable(b, array)
    items: Sequence[Value] = key if isinstance(key, list) else _items(b, array, key)
    mask = (
        None
        if any(isinstance(item, Slice) for item in items)
        else arrays.shared_mask([*items, value])
    )
    if mask is not None:
        *items, value = (v.values if isinstance(v, Masked) else v for v in (*items, value))

    def settled(item: Value) -> Value:
        reads = isinstance(item, Array) and walk.loads(arrays.element(item))
        overlaps = reads and any(load.buffer is base for load in reads)
        return arrays.materialise(b, "scattered", item) if overlaps else item  # type: ignore[arg-type]

    target = _gather(b, array, [settled(item) for item in items])
    if isinstance(value, Scalar):
        value = Scalar(scalars.convert(value, array.dtype))
    source = arrays.dense(b, settled(arrays.dense(b, value)))
    same_everywhere = not source.rank
    source = arrays.broadcast_to(b, source, target.shape)
    index = b.program.indices(source.shape)
    place = target.at(index)
    assert isinstance(place, ir.Load)
    new = scalars.cast(source.at(index), array.dtype)
    wanted = arrays.dense(b, settled(mask)).at(index) if mask else ir.TRUE
    if op:
        new = scalars.ufunc(b, op, Scalar(place), Scalar(new)).expr
    store = walk.guarded(wanted, ir.Store(base, place.index, new, origin=b.origin))
    loops = walk.array_loops(index, source.shape, store, b.origin)
    # Where indices repeat, NumPy keeps the last value.
    b.extend(loops if same_everywhere and not op else walk.in_order(loops))


def from_sequence(b: Builder, items: tuple[Value, ...], key: Value) -> Value:
    """A subscript of a tuple, or of a list whose length is known."""
    if isinstance(key, Slice):
        ends = (key.start, key.stop, key.step)
        bounds = [None if end is None else known_int(end, "a tuple's slice") for end in ends]
        return type(items)(items[slice(*bounds)])
    index = integer(key, "an index")
    if (known := sizes.constant(index)) is not None and -len(items) <= known < len(items):
        return items[known]
    if not items or (known is not None and not isinstance(items[0], Scalar)):
        raise Unreachable("a tuple's index is out of range")
    landed = b.snapshot("index", position(b, index, Const(len(items))))
    views = [item for item in items if isinstance(item, Array) and not (item.whole or item.list_of)]
    is_alike = len(views) == len(items) and len({(view.rank, view.dtype) for view in views}) == 1
    if is_alike and not b.is_affine(index):  # a loop's counter is better unrolled
        return _picked_view(b, views, landed)
    return _picked(b, items, landed)


def _picked_view(b: Builder, views: Sequence[Array], landed: Expr) -> Array:
    def among(options: Iterable[Expr]) -> Expr:
        return number(_picked(b, [*map(Scalar, options)], landed)).expr

    lengths = zip(*(view.shape for view in views), strict=True)
    shape = tuple(n[0] if len({*n}) == 1 else b.size("length", among(n)) for n in lengths)
    return Array(shape, views[0].dtype, lambda i: among(v.at(i) for v in views), maybe_view=True)


def _picked(b: Builder, items: Sequence[Value], landed: Expr) -> Value:
    """The item at that position, among numbers or among tuples of them that are all alike."""
    rows = [item for item in items if isinstance(item, tuple)]
    if len(rows) == len(items) and len({(type(row), len(row)) for row in rows}) == 1:
        return type(rows[0])(_picked(b, column, landed) for column in zip(*rows, strict=True))
    if len(codes := [Scalar(item.code) for item in items if isinstance(item, Word)]) == len(items):
        return Word(number(_picked(b, codes, landed)).expr)
    listed = [item for item in items if isinstance(item, Pooled)]
    if len(listed) == len(items) and all(listed[0].kind.merge(each.kind) for each in listed):
        handles = [Scalar(each.handle) for each in listed]
        return Pooled(listed[0].kind, number(_picked(b, handles, landed)).expr)
    numbers = [item for item in items if isinstance(item, Scalar)]
    if len(numbers) < len(items):
        raise NeedsConstant("a tuple that holds more than numbers is indexed by a variable")
    chosen = numbers[-1]
    for at, earlier in reversed(list(enumerate(numbers[:-1]))):
        chosen = scalars.choose(b, sizes.equal(landed, Const(at)), earlier, chosen)
    return chosen
