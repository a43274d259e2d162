"""Python lists of numbers, held as arrays for as long as they are used as arrays would be."""

from dataclasses import dataclass

from ports import facts
from ports.kernels import ir, sizes
from ports.kernels.front import arrays, indexing
from ports.kernels.front.builder import Builder
from ports.kernels.front.values import Array, Masked, Scalar, Unsupported, Value, describe, whole

_NUMBERS = {"builtins.bool": ir.BOOL, "builtins.int": ir.INT, "builtins.float": ir.FLOAT}


def is_list(value: Value) -> bool:
    return isinstance(value, Array) and value.list_of is not None


def layout(found: facts.Value) -> tuple[str, tuple[int, ...]] | None:
    """The dtype and shape of a captured list of numbers of one type, or of equal rows of them."""
    if found.kind != "sequence":
        return (_NUMBERS[found.type_name], ()) if found.type_name in _NUMBERS else None
    layouts = {layout(item) for item in found.items.values()}
    inner = layouts.pop() if len(layouts) == 1 else None
    return inner and (inner[0], (*(found.shape or ()), *inner[1]))


def _held(array: Array, python: bool) -> Array:
    assert array.base is not None
    array.base.list_of = "python" if python else "numpy"
    return array


def repeated(b: Builder, item: Value, count: ir.Expr) -> Array:
    """A new list of `count` copies of a number, or of a list."""
    if not (is_list(item) or (isinstance(item, Scalar) and item.varying is None)):
        raise Unsupported(f"a list holds {describe(item)}; kernels take only lists of numbers")
    row = arrays.dense(b, item)
    count = b.checked_size(count, sizes.at_most(ir.ZERO, count), "a length is negative")
    copies = arrays.materialise(b, "list", arrays.stretch(b, row, (count, *row.shape)))
    return _held(copies, item.python if isinstance(item, Scalar) else row.list_of == "python")


def read(b: Builder, items: Array, key: Value) -> Value:
    return indexing.read(b, items, Scalar(indexing.integer(key, "a list's index")))


def _require_alike(value: Value, dtype: str, python: bool) -> None:
    if (
        not isinstance(value, Scalar)
        or value.varying
        or (value.dtype, value.python) != (dtype, python)
    ):
        raise Unsupported("a list comes to hold more than numbers of one type; use a NumPy array")


def write(b: Builder, items: Array, key: Value, value: Value) -> None:
    _require_alike(value, items.dtype, items.list_of == "python")
    if items.rank > 1:
        raise Unsupported("a row of a list of lists is replaced")
    indexing.write(b, items, Scalar(indexing.integer(key, "a list's index")), value)


@dataclass
class Appends:
    """A list to which each iteration of one loop may add a number.

    Each iteration gets a place of its own, and those that were used are gathered afterwards.
    """

    depth: int
    used: Array
    position: ir.Expr
    values: Array | None = None

    @classmethod
    def before(cls, b: Builder, loop: ir.For) -> "Appends":
        shape = (sizes.larger(sizes.extent(loop), ir.ZERO),)
        used = arrays.allocate(b, "appended", ir.BOOL, shape, ir.FALSE)
        return cls(b.depth, used, sizes.subtract(loop.var, loop.start))

    def append(self, b: Builder, value: Value) -> None:
        if not isinstance(value, Scalar):
            raise Unsupported(f"{describe(value)} is appended to a list; kernels keep only numbers")
        _require_alike(value, value.dtype, value.python)
        buffer = b.buffer("candidates", value.dtype, self.used.shape)
        b.emit(ir.Alloc, buffer, depth=self.depth)
        b.emit(ir.Store, buffer, (self.position,), value.expr)
        b.emit(ir.Store, self.used.base, (self.position,), ir.TRUE)
        self.values = _held(whole(buffer), value.python)

    def gathered(self, b: Builder, name: str) -> Array:
        if self.values is None:
            raise Unsupported(f"nothing is ever appended to `{name}`")
        found = arrays.compact(b, Masked(self.values, self.used), name)
        return _held(found, self.values.list_of == "python")
