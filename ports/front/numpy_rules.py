"""Where the program's own version of NumPy decides what an operation means.

The rest of the front end has the newest rules. Here operands are restated so that those rules give
an older NumPy's result. Asking `is_before` guards the port, so it is done only where that matters.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ports import ir
from ports.front import scalars
from ports.front.builder import PROLOGUE, Builder
from ports.front.values import Array, ListOf, Masked, Numeric, Scalar, Unsupported, Value, supported
from ports.ir import folds, sizes, walk
from ports.ir.nodes import BOOL, COMPLEX, FLOAT, INT, Const, Expr, Op
from ports.ops.row import Access, Row

# NumPy may have routines of its own for these, which round otherwise than the C library's.
_OWN_ROUTINES = (
    "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "power", "tan", "arcsin", "arccos",
    "arctan", "arctan2", "sinh", "cosh", "tanh", "arcsinh", "arccosh", "arctanh",
)  # fmt: skip

_WIDE = {"b": BOOL, "i": INT, "u": INT, "f": FLOAT, "c": COMPLEX}
_CATEGORIES = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 2}
_LARGEST_SINGLE = 3.4e38  # NumPy 1's own bound
# These promote their arguments as an operator does.
_PROMOTING = ("numpy.where", "numpy.select", "numpy.clip", "numpy.ufunc.")
_IN_DOUBLE = (
    "numpy.fft.", "numpy.histogram2d", "numpy.percentile", "numpy.quantile", "numpy.sinc",
    "numpy.geomspace", "numpy.linspace", "numpy.logspace", "numpy.arange",
)  # fmt: skip


def is_before(b: Builder, version: tuple[int, int]) -> bool:
    before = b.numpy_version < version
    wanted = ir.Object("{}{}.{}".format("<" if before else ">=", *version))
    guard = ir.Call("runtime", "require_numpy", (wanted,))
    if ir.Host((), guard, origin=b.origin) not in b.scopes[PROLOGUE].statements:
        b.emit(ir.Host, (), guard, depth=PROLOGUE)
    return before


def _is_narrow(value: Value) -> bool:
    """NumPy 1 and 2 agree on Python's own types: bool, int64, float64 and complex128."""
    if isinstance(value, tuple):
        return any(map(_is_narrow, value))
    return isinstance(value, Scalar | Array | Masked) and value.dtype not in _WIDE.values()


def widens_singles(function: str) -> bool:
    """Whether NumPy 1 computes it in double precision, where NumPy 2 and CuPy keep float32."""
    return function.startswith(_IN_DOUBLE) and not function.endswith("shift")


def sums_in_64_bits(b: Builder, items: Array) -> bool:
    """Whether Python's `sum` of them does, because it starts from 0."""
    return items.rank == 1 and _is_narrow(items) and is_before(b, (2, 0))


def library_call(b: Builder, row: Row, args: Sequence[Value], lower: Callable[[], Value]) -> Value:
    """`lower()`. The arithmetic that stands for a function of NumPy's is not the user's own."""
    singles = [v for v in args if _is_narrow(v) and not folds.is_integer(getattr(v, "dtype", ""))]
    if singles and widens_singles(row.name) and is_before(b, (2, 0)):
        reason = f"NumPy 1 computes np.{row.last_name} in double precision: give it float64 values"
        raise Unsupported(reason)
    if row.access is Access.CALLS_BACK:  # and then it is
        return lower()
    promotes = row.name.startswith(_PROMOTING) or isinstance(vars(np).get(row.last_name), np.ufunc)
    outside = b.in_library
    b.in_library |= row.name.startswith(("numpy.", "scipy.", "builtins.round")) and not promotes
    try:
        result = lower()
    finally:
        b.in_library = outside
    counts_all = row.name == "numpy.count_nonzero" and len(args) == 1 and not outside
    if counts_all and isinstance(result, Scalar) and is_before(b, (2, 3)):
        return Scalar(result.expr, python=True)
    gives_list = row.name in ("numpy.meshgrid", "numpy.gradient") and b.numpy_version < (2, 0)
    return ListOf(result) if gives_list and isinstance(result, tuple) else result


def operands(b: Builder, name: str, args: list[Numeric]) -> list[Numeric]:
    """Of the ufunc `name`, or of a function that promotes as one does."""
    rounds_integers = name in ("floor", "ceil", "trunc") and not folds.is_float(args[0].dtype)
    if rounds_integers and not b.in_library and is_before(b, (2, 1)):
        return [_as_floats(args[0], supported(np.promote_types(args[0].dtype, "float16")))]
    numbers = [arg for arg in args if isinstance(arg, Scalar)]
    are_integers = not any(folds.is_float(arg.dtype) for arg in args)
    exact = len(args) == 1 or (name in (*sizes.COMPARISONS, "divide") and are_integers)
    if b.in_library or exact or not numbers or not _is_narrow(tuple(args)):
        return args
    if not is_before(b, (2, 0)):
        return args
    kinds = [np.dtype(arg.dtype) for arg in args if not isinstance(arg, Scalar)]
    if kinds and max(map(_category, numbers)) <= max(_CATEGORIES[kind.kind] for kind in kinds):
        held = np.result_type(*kinds)
        return [_by_value(b, arg, held) if isinstance(arg, Scalar) else arg for arg in args]
    if any(number.varying and _is_narrow(number) for number in numbers):
        raise Unsupported(
            "under NumPy 1 the type of this depends on whether a variable holds one of Python's"
            " numbers or one of NumPy's: give it NumPy's type from the start"
        )
    # `np.int32(1) * 1000` is an int64: Python's numbers count as 64 bits wide.
    return [Scalar(arg.expr) if isinstance(arg, Scalar) else arg for arg in args]


def _as_floats(value: Numeric, dtype: str) -> Numeric:
    match value:
        case Array(shape, _, at):
            return Array(shape, dtype, lambda index: scalars.cast(at(index), dtype))
        case Masked(values, mask) if isinstance(floats := _as_floats(values, dtype), Array):
            return Masked(floats, mask)
    assert isinstance(value, Scalar)
    return Scalar(scalars.cast(value.expr, dtype))


def _category(number: Scalar) -> int:
    return _CATEGORIES[np.dtype(number.dtype).kind]


def _by_value(b: Builder, number: Scalar, held: np.dtype) -> Scalar:
    """Beside arrays of dtype `held`, NumPy 1 gives a number the least type that holds its value.

    So `singles * np.float64(2)` stays in float32, while `singles * 100_000` does not.
    """
    expr, single = number.expr, held.name in ("float32", "complex64")
    wide = scalars.convert(number, _WIDE[np.dtype(number.dtype).kind])
    if wide.dtype == INT and (single or held.kind in "iu") and held != INT:
        low, high = (-(2**15), 2**16 - 1) if single else (np.iinfo(held).min, np.iinfo(held).max)
        if (value := sizes.constant(wide)) is not None and not low <= value <= high:
            least = np.min_scalar_type(-value - 1 if held.kind == "i" and value > 0 else value)
            return Scalar(scalars.cast(wide, supported(np.promote_types(held, least))))
        if single and b.estimate(wide) > high:
            return Scalar(scalars.in_range(wide, high + 1, scalars.INT_LIMIT - 1))
        wide = scalars.in_range(wide, low, min(high, scalars.INT_LIMIT - 1))
    elif single and expr.dtype in (FLOAT, COMPLEX):
        if isinstance(expr, Const):
            return Scalar(wide, python=not _LARGEST_SINGLE <= abs(expr.value) < math.inf)
        size = Op("absolute", (expr,), FLOAT)
        fits = Op("less", (size, Const(_LARGEST_SINGLE, FLOAT)), BOOL)
        reason = "NumPy 1 would widen float32 arrays for a number this large"
        b.require(sizes.any_of(fits, sizes.negate(folds.is_finite(size))), reason)
    return Scalar(wide, python=True)


def power(b: Builder, result: Expr, args: Sequence[Numeric], is_operator: bool) -> Expr:
    """`(-inf) ** 0.5` is inf by `pow`, and NaN where NumPy takes a square root in its place.

    It does so for one exponent: in an array's `**`, and from version 2.3 in `np.power`.
    """
    if not (isinstance(result, Op) and result.name in ("sqrt", "power")):
        return result
    (base, exponent), value = args, result.args[0]
    may_be_half = result.name == "sqrt" or not isinstance(result.args[1], Const)
    if not (may_be_half and folds.is_real(base.dtype) and folds.is_real(exponent.dtype)):
        return result
    if _is_sum_of_squares(value) or not isinstance(exponent, Scalar):
        return result
    takes_root = isinstance(base, Array | Masked) if is_operator else not is_before(b, (2, 3))
    root = Op("sqrt", (value,), value.dtype)
    if result.name == "power":
        is_half = Op("equal", (result.args[1], Const(0.5, value.dtype)), BOOL)
        return sizes.select(is_half, root, result) if takes_root else result
    is_lowest = Op("equal", (value, Const(-math.inf, value.dtype)), BOOL)
    unsigned = Op("absolute", (root,), value.dtype)  # the root of -0.0 is -0.0
    return root if takes_root else sizes.select(is_lowest, Const(math.inf, value.dtype), unsigned)


def with_rounding(name: str, result: Scalar, operands: Sequence[Scalar], is_plain: bool) -> Expr:
    """Marks what rounds the `result` of that ufunc, or if it `is_plain`, of numbers' operator."""
    by_pow = is_plain and name == "power"
    names = ("square", "sqrt", "power") if by_pow else _OWN_ROUTINES

    def mark(expr: Expr) -> Expr:
        if not isinstance(expr, Op) or any(expr is each.expr for each in operands):
            return expr
        if expr.name in names and expr.dtype == FLOAT:
            return replace(expr, rounded_by="pow" if by_pow else "numpy")
        return walk.with_operands(expr, mark)

    return mark(result.expr) if name in names else result.expr


def _is_sum_of_squares(value: Expr) -> bool:
    match value:
        case Op("add", terms):
            return all(map(_is_sum_of_squares, terms))
        case Op("multiply", (left, right)):
            return left == right
    return isinstance(value, Op) and value.name in ("square", "absolute")
