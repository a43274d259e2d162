"""Arithmetic on single numbers, with Python's rules for its own and NumPy 2's for the rest."""

import math
import operator
import platform
from dataclasses import replace
from functools import reduce
from itertools import permutations
from typing import Any

import numpy as np

from ports import ir
from ports.front.builder import Builder
from ports.front.layouts import PYTHON_TYPES
from ports.front.values import NUMPY_TYPE, Scalar, Unsupported, literal, supported
from ports.ir import folds, sizes, walk
from ports.ir.nodes import BOOL, COMPLEX, FLOAT, INT, Const, Expr, Op
from ports.runtime.kernel_tables import EXACT_INTEGERS

INT_LIMIT = 2**63
_INT_CODE = literal(0).type_code
_TOO_LARGE = "an integer is too large to be held as a float"
_SUMS = ("add", "subtract")
_WRAPPING = (*_SUMS, "multiply", "negative", "power", "left_shift", "invert")
_LARGEST_TERM = 2**28  # of a sum that may be of integers, which 2**24 such terms leave exact
_PYTHON_OPERATORS: dict[str, Any] = {
    "add": operator.add, "subtract": operator.sub, "multiply": operator.mul,
    "divide": operator.truediv, "floor_divide": operator.floordiv, "remainder": operator.mod,
    "power": operator.pow, "negative": operator.neg, "positive": operator.pos, "absolute": abs,
    "invert": operator.invert, "left_shift": operator.lshift, "right_shift": operator.rshift,
    "bitwise_and": operator.and_, "bitwise_or": operator.or_, "bitwise_xor": operator.xor,
    "less": operator.lt, "less_equal": operator.le, "greater": operator.gt,
    "greater_equal": operator.ge, "equal": operator.eq, "not_equal": operator.ne,
}  # fmt: skip
_ON_BOOLS = {
    "add": "or", "multiply": "and", "maximum": "or", "minimum": "and", "invert": "logical_not",
    "bitwise_and": "bitwise_and", "bitwise_or": "bitwise_or", "bitwise_xor": "not_equal",
    "logical_and": "bitwise_and", "logical_or": "bitwise_or", "logical_xor": "not_equal",
    "logical_not": "logical_not",
}  # fmt: skip
_ON_COMPLEX = frozenset({
    "add", "subtract", "multiply", "divide", "negative", "absolute", "conjugate", "power", "exp",
    "sqrt", "log", "equal", "not_equal",
})  # fmt: skip
_MOST_FACTORS = 8
_DEGREES = {"radians": math.pi / 180, "deg2rad": math.pi / 180}
_DEGREES |= {"degrees": 180 / math.pi, "rad2deg": 180 / math.pi}


def cast(expr: Expr, dtype: str) -> Expr:
    """As `astype` does it."""
    if expr.dtype == dtype:
        return expr
    if dtype == BOOL:
        return truth(expr)
    if folds.is_complex(expr.dtype) and not folds.is_complex(dtype):
        raise Unsupported("a complex value is stored as a real one")
    if folds.is_real(expr.dtype) and folds.is_integer(dtype):
        return _truncate(expr, dtype)
    return (
        folds.number(expr.value, dtype) if isinstance(expr, Const) else Op("cast", (expr,), dtype)
    )


def _truncate(expr: Expr, dtype: str) -> Expr:
    """C leaves this undefined out of range. We do as x86-64 does, or else fall back."""
    wide, limits = cast(expr, FLOAT), np.iinfo(dtype)
    if platform.machine() != "x86_64" or dtype == "uint64":
        low, high = limits.min, min(limits.max, INT_LIMIT - 1)
    elif dtype in ("int32", "int64"):
        return cast(Op(f"x86_{dtype}", (wide,), INT), dtype)
    else:
        low, high = -(2**31), max(limits.max, 2**31 - 1)
        if limits.bits < 32:  # the pixel of a 0 / 0 is black
            wide = sizes.select(Op("isfinite", (wide,), BOOL), wide, Const(0.0, FLOAT))
    return cast(in_range(Op("checked_int", (wide,), INT), low, high), dtype)


def in_range(expr: Expr, low: int, high: int) -> Expr:
    if isinstance(expr, Const) and low <= expr.value.real <= high:
        return expr
    return Op("in_range", (expr, Const(low), Const(high)), INT)


def convert(value: Scalar, dtype: str) -> Expr:
    """As assigning to an element does it, which raises for a number that does not fit.

    One of NumPy's own wraps round in a pixel's unsigned types, though.
    """
    expr = value.expr
    if not folds.is_integer(dtype) or np.can_cast(expr.dtype, dtype):
        return cast(expr, dtype)
    if dtype in ("uint8", "uint16") and not (value.python or folds.is_complex(expr.dtype)):
        is_numpys = sizes.equal(value.type_code, Const(NUMPY_TYPE))
        return sizes.select(is_numpys, cast(expr, dtype), convert(Scalar(expr, True), dtype))
    if folds.is_real(expr.dtype):
        expr = Op("checked_int", (cast(expr, FLOAT),), INT)
    limits = np.iinfo(dtype)
    low = 0 if expr.dtype == "uint64" else limits.min
    if (low, limits.max) != (-INT_LIMIT, INT_LIMIT - 1):
        expr = in_range(cast(expr, INT), low, min(limits.max, INT_LIMIT - 1))
    return cast(expr, dtype)


def truth(expr: Expr) -> Expr:
    if isinstance(expr, Const):
        return Const(bool(expr.value), BOOL)
    if expr.dtype == BOOL:
        return expr
    return Op("not_equal", (expr, folds.number(0, expr.dtype)), BOOL)


def common_type(*values: Scalar) -> tuple[str, bool]:
    """The dtype that can hold them all, and whether it is still one of Python's."""
    samples = [PYTHON_TYPES[v.dtype]() if v.python else np.dtype(v.dtype) for v in values]
    return supported(np.result_type(*samples)), all(value.python for value in values)


def magnitude(b: Builder, expr: Expr) -> int:
    """A bound on an integer's absolute value."""
    match expr:
        case Const(value=int(value)):
            return abs(value)
        case ir.Var() if expr in b.magnitudes:
            return b.magnitudes[expr]
        case Op("add" | "subtract", args):
            return sum(magnitude(b, arg) for arg in args)
        case Op("multiply", args):
            return math.prod(magnitude(b, arg) for arg in args)
        case Op("floor_divide" | "right_shift" | "absolute" | "non_zero", (first, *_)):
            return magnitude(b, first)
        case Op("cast", (first,)) if not folds.is_real(first.dtype):
            return magnitude(b, first)
        case Op("remainder", (_, last)) | Op("bitwise_and", (_, Const(value=int()) as last)):
            return magnitude(b, last) if (sizes.constant(last) or 0) >= 0 else INT_LIMIT
        case Op("min" | "max", args) | Op("select" | "in_range", (_, *args)):
            return max(magnitude(b, arg) for arg in args)
    return 1 if expr.dtype == BOOL else np.iinfo(expr.dtype).max + 1


def _is_wider(type_code: Expr, than: Expr) -> bool:
    if isinstance(type_code, Op) and type_code.name == "max":
        return any(_is_wider(arg, than) for arg in type_code.args)
    return sizes.below(than, type_code) == ir.TRUE


def is_small(value: Scalar) -> bool:
    """Whether it is known to be no integer, or one that a sum can take without a check."""
    if isinstance(value.expr, Const) and abs(value.expr.value) < _LARGEST_TERM:
        return True
    return value.is_small or (value.dtype != INT and _is_wider(value.type_code, _INT_CODE))


def _sized(relation: str, value: Scalar, limit: float) -> Expr:
    size = Op("absolute", (cast(value.expr, FLOAT),), FLOAT)
    return Op(relation, (size, Const(float(limit), FLOAT)), BOOL)


def _require_small(b: Builder, code: Expr, *values: Scalar, limit: int = EXACT_INTEGERS) -> None:
    """If `code` is that of Python's integers."""
    large = (v for v in values if v.dtype == FLOAT or magnitude(b, v.expr) >= limit)
    if (unsure := [v for v in large if not is_small(v)]) and not _is_wider(code, _INT_CODE):
        is_other = sizes.negate(sizes.equal(code, _INT_CODE))
        fit = sizes.all_of(*(_sized("less", v, limit) for v in unsure))
        b.require(sizes.any_of(is_other, fit), _TOO_LARGE)


def require_exact(b: Builder, value: Scalar, held_as: str | None = None) -> None:
    """Before an integer that is held as a float is stored, or is used as an integer."""
    if (held_as or value.dtype) == FLOAT:
        _require_small(b, value.type_code, value)


def _large_constant(b: Builder, value: Scalar) -> int | None:
    """Its value, if it is spelled out or was captured, and is too large to be held as a float."""
    terms = sizes.terms(value.expr) if value.dtype == INT else {}
    hints: dict[object, int] = {i.holder: i.facts.large or 0 for i in b.program.inputs}
    hints = {atom: 1 if atom == ir.ONE else hints.get(atom, 0) for atom in terms}
    known = sum(hints[atom] * count for atom, count in terms.items()) * all(hints.values())
    return known if abs(known) >= EXACT_INTEGERS else None


def held(b: Builder, value: Scalar, dtype: str) -> Expr:
    """As a place holds it that may have an integer or a float, and so is a float.

    The integer has to be small, or a sentinel such as `sys.maxsize`, which is only compared.
    """
    if dtype != FLOAT or not folds.is_integer(value.dtype):
        return convert(value, dtype)
    if large := _large_constant(b, value):
        if b.program.sentinels.setdefault(float(abs(large)), abs(large)) == abs(large):
            b.require(Op("equal", (value.expr, Const(large)), BOOL), "a large integer has changed")
            return Const(float(large), FLOAT)
    elif magnitude(b, value.expr) < EXACT_INTEGERS:
        return cast(value.expr, FLOAT)
    return cast(in_range(convert(value, INT), 1 - EXACT_INTEGERS, EXACT_INTEGERS - 1), FLOAT)


def _comparable(b: Builder, value: Scalar, other: Scalar) -> Scalar:
    """Python compares an integer with a float exactly, where we round it first."""
    is_mixed = other.dtype == FLOAT and not _is_wider(other.type_code, _INT_CODE)
    if value.dtype == FLOAT and (is_mixed or (value.varying and _large_constant(b, other))):
        for rounded in (near for near, exact in b.program.sentinels.items() if near != exact):
            differs = _sized("not_equal", value, rounded)
            is_sentinel = sizes.equal(value.type_code, _INT_CODE)
            b.require(sizes.any_of(is_sentinel, differs), _TOO_LARGE)
    elif folds.is_integer(value.dtype) and other.dtype == FLOAT and other.varying:
        return replace(value, expr=held(b, value, FLOAT))
    elif (value.dtype, other.dtype) == (INT, FLOAT) and value.python and other.python:
        is_far = isinstance(other.expr, Const) and not 2**53 <= abs(other.expr.value) < math.inf
        if not is_far and magnitude(b, value.expr) > 2**53:
            differs = Op("not_equal", (cast(value.expr, FLOAT), other.expr), BOOL)
            b.require(sizes.any_of(differs, _sized("less", value, 2**53)), _TOO_LARGE)
    return value


def _items_in(expr: Expr) -> float:
    """How many items of lists it sums, each of which was checked as it was stored."""
    if isinstance(expr, Op) and expr.name in _SUMS:
        return sum(map(_items_in, expr.args))
    return 1 if isinstance(expr, ir.Load) and expr.dtype == FLOAT else math.inf


def _require_whole(b: Builder, name: str, args: tuple[Scalar, ...], result: Scalar) -> None:
    """Arithmetic on integers that are held as floats must not have rounded."""
    total, term = args[0], args[-1]
    is_sum = name in _SUMS and total.varying and total.dtype == FLOAT and total.expr in b.mutable
    is_large = isinstance(term.expr, Const) and not is_small(term)
    if is_sum and not (is_large or b.program.sentinels):
        # Threads cannot share a sum whose total is checked. Whatever uses the total checks it.
        _require_small(b, term.type_code, term, limit=_LARGEST_TERM)
    elif name not in ("negative", "positive", "absolute"):
        unsure = [arg for arg in args if _items_in(arg.expr) * EXACT_INTEGERS > 2**52]
        _require_small(b, result.type_code, *unsure, *[result] * (name not in _SUMS))


def narrow_of(held_as: str, *dtypes: str | None) -> str | None:
    """`dtypes` are those of NumPy's numbers in a place, as in `least = min(math.inf, pixel)`."""
    own = {*dtypes} - {None}
    found = own.pop() if len(own) == 1 and held_as == FLOAT else None
    return found if found and folds.is_integer(found) and np.iinfo(found).bits < 64 else None


def numpys_dtype(value: Scalar) -> str | None:
    return None if value.python else value.narrow or value.dtype


def operate(b: Builder, name: str, *args: Scalar) -> Scalar:
    """One of Python's operators, named by its ufunc.

    It falls back if it wraps in the type that is held but not in the true one, or the reverse.
    """
    result = _operate(b, name, *args)
    if name == "divide" or result.python:
        return result
    dtype, is_numpys = result.dtype, sizes.equal(result.type_code, Const(NUMPY_TYPE))
    if any(arg.narrow for arg in args) and b.numpy_version >= (2, 0):
        kinds = (numpys_dtype(arg) or PYTHON_TYPES[arg.dtype]() for arg in args)
        result = replace(result, narrow=narrow_of(dtype, str(np.result_type(*kinds))))
    if name not in _WRAPPING or (dtype == "int32" and name in _SUMS):  # which threads may share
        return result
    narrow, is_narrow = result.narrow, is_numpys
    for one, other in permutations(args, 2):  # one of Python's integers takes a pixel's type
        if one.varying and not narrow and other.dtype != dtype and b.numpy_version >= (2, 0):
            narrow = narrow_of(FLOAT, numpys_dtype(other)) if other.varying is None else None
            is_narrow = sizes.at_most(one.type_code, _INT_CODE)
    if narrow and not folds.is_complex(dtype):
        limits, value = np.iinfo(narrow), cast(result.expr, FLOAT)
        low, high = (Const(float(end), FLOAT) for end in (limits.min, limits.max))
        fits = (Op("less_equal", pair, BOOL) for pair in ((low, value), (value, high)))
        b.require(sizes.any_of(sizes.negate(is_narrow), sizes.all_of(*fits)), "an integer wraps")
    elif result.varying and not folds.is_float(dtype) and dtype not in (INT, "uint64"):
        wide = ufunc(b, name, *(Scalar(cast(arg.expr, INT)) for arg in args)).expr
        same = Op("equal", (wide, cast(result.expr, INT)), BOOL)
        b.require(sizes.any_of(is_numpys, same), f"one of Python's integers is no {dtype}")
    return result


def _operate(b: Builder, name: str, *args: Scalar) -> Scalar:
    if name in sizes.COMPARISONS:
        args = _comparable(b, *args), _comparable(b, *args[::-1])
    elif name in ("floor_divide", "remainder") and args[1].dtype != FLOAT:  # by NumPy's too
        require_exact(b, args[0])
    if any(not arg.python and arg.varying is None for arg in args):
        return ufunc(b, name, *args)
    if all(arg.python for arg in args):
        result = _python_operation(b, name, args)
    else:
        if name in ("divide", "floor_divide", "remainder"):
            args = (args[0], replace(args[1], expr=_non_zero(args[1].expr)))
        result = ufunc(b, name, *args)
    if all(arg.varying is None for arg in args):
        return result
    code = reduce(sizes.larger, [arg.type_code for arg in args])
    if name in sizes.COMPARISONS:
        code = sizes.select(sizes.equal(code, Const(NUMPY_TYPE)), code, ir.ZERO)
    elif name == "divide":
        code = sizes.larger(code, literal(0.0).type_code)
    elif not name.startswith("bitwise") and all(a.varying or a.dtype == BOOL for a in args):
        code = sizes.larger(code, literal(0).type_code)  # True + True is no bool
    result = replace(result, varying=sizes.larger(code, result.varying) if result.varying else code)
    if result.dtype == FLOAT:
        _require_whole(b, name, args, result)
    return result


def choose(b: Builder, condition: Expr, chosen: Scalar, otherwise: Scalar) -> Scalar:
    """`chosen if condition else otherwise`."""
    if isinstance(condition, Const):
        return chosen if condition.value else otherwise
    dtype, python = common_type(chosen, otherwise)
    value = sizes.select(condition, held(b, chosen, dtype), held(b, otherwise, dtype))
    codes = chosen.type_code, otherwise.type_code
    varying = chosen.varying if codes[0] == codes[1] else sizes.select(condition, *codes)
    narrow = narrow_of(dtype, numpys_dtype(chosen), numpys_dtype(otherwise))
    return Scalar(value, python, varying, is_small(chosen) and is_small(otherwise), narrow)


def extreme(b: Builder, name: str, first: Scalar, second: Scalar) -> Scalar:
    """Python's `min` or `max`, which keeps the first unless the second beats it."""
    beats = operate(b, "less" if name == "min" else "greater", second, first).expr
    chosen = choose(b, beats, second, first)
    if isinstance(beats, Const):
        return chosen
    both = held(b, first, chosen.dtype), held(b, second, chosen.dtype)
    return replace(chosen, expr=Op(name, both, chosen.dtype))


def _python_operation(b: Builder, name: str, args: tuple[Scalar, ...]) -> Scalar:
    if all(isinstance(arg.expr, Const) for arg in args):
        return _fold_constants(name, [arg.expr.value for arg in args])  # type: ignore[union-attr]
    dtype, _ = common_type(*args)
    if dtype == BOOL and not name.startswith("bitwise"):
        dtype = INT
    exprs = [cast(arg.expr, dtype) for arg in args]
    if name == "divide" or (dtype != INT and name in ("floor_divide", "remainder")):
        dtype = COMPLEX if dtype == COMPLEX else FLOAT
        return Scalar(
            Op(name, (cast(exprs[0], dtype), _non_zero(cast(exprs[1], dtype))), dtype), True
        )
    if name == "power" and dtype == INT and (sizes.constant(exprs[1]) or 0) < 0:
        dtype, exprs = FLOAT, [cast(expr, FLOAT) for expr in exprs]
    if name == "power" and dtype == INT and _may_be_negative(b, exprs[1]):  # as in `2 ** -k`
        fraction = Scalar(_python_power(*(cast(expr, FLOAT) for expr in exprs)), True)
        exact = Scalar(_python_int(b, name, exprs), True)
        return choose(b, sizes.at_most(ir.ZERO, exprs[1]), exact, fraction)
    if name == "power" and dtype == FLOAT:
        return Scalar(_python_power(*exprs), True)
    if dtype == INT and name not in sizes.COMPARISONS:
        return Scalar(_python_int(b, name, exprs), True)
    return Scalar(ufunc(b, name, *map(Scalar, exprs)).expr, True)


def _may_be_negative(b: Builder, value: Expr) -> bool:
    usual = Const(sizes.UNKNOWN_SIZE)
    return b.is_affine(value) and not b.held_in_capture(sizes.at_most(ir.ZERO, value), usual)


def _fold_constants(name: str, values: list[Any]) -> Scalar:
    if name in ("power", "left_shift") and isinstance(values[1], int) and values[1] > 1100:
        raise Unsupported("a constant does not fit in 64 bits")
    try:
        return literal(_PYTHON_OPERATORS[name](*values))
    except (ArithmeticError, TypeError, ValueError) as error:
        raise Unsupported(f"this raises {type(error).__name__}: {error}") from None


def _non_zero(expr: Expr) -> Expr:
    if isinstance(expr, Op) and expr.name == "non_zero":
        return expr
    return expr if isinstance(expr, Const) and expr.value else Op("non_zero", (expr,), expr.dtype)


def _python_power(base: Expr, exponent: Expr) -> Expr:
    if exponent == Const(2.0, FLOAT):
        return Op("not_infinite", (Op("square", (base,), FLOAT),), FLOAT)
    return Op("real_power", (base, exponent), FLOAT)


def _python_int(b: Builder, name: str, args: list[Expr]) -> Expr:
    left, right = args[0], args[-1]
    match name:
        case "add" | "subtract" | "multiply":
            return _unbounded(b, name, left, right)
        case "negative":
            return _unbounded(b, "subtract", ir.ZERO, left)
        case "power" if right == Const(2):
            return _unbounded(b, "multiply", left, left)
        case "power":
            return Op("checked_power", (left, right), INT)
        case "left_shift":
            return _unbounded(b, "multiply", left, _power_of_two(right))
        case "absolute" if magnitude(b, left) >= INT_LIMIT:
            return Op(name, (in_range(left, 1 - INT_LIMIT, INT_LIMIT - 1),), INT)
        case "remainder" | "bitwise_and" if (exact := _modular(name, left, right)) is not None:
            return exact
    return ufunc(b, name, *map(Scalar, args)).expr


def _power_of_two(exponent: Expr) -> Expr:
    shift = sizes.constant(exponent)
    if shift is not None and 0 <= shift < 63:
        return Const(1 << shift)
    return Op("left_shift", (ir.ONE, in_range(exponent, 0, 62)), INT)


def _unbounded(b: Builder, name: str, left: Expr, right: Expr) -> Expr:
    """Python's integers grow as needed, so ours are checked unless they are known to be small."""
    plain = Op(name, (left, right), INT)
    if b.is_affine(linear := sizes.from_terms(sizes.terms(plain))):
        b.limit_sizes(linear)
    if magnitude(b, plain) < INT_LIMIT:
        return linear
    return Op(f"checked_{name}", (left, right), INT)


def _modular(name: str, value: Expr, right: Expr) -> Expr | None:
    """A product that may pass 64 bits can still be exact once it is masked or reduced."""
    limit = sizes.constant(right)
    if limit is not None and limit > 0 and (name == "bitwise_and" or limit & (limit - 1) == 0):
        mask = right if name == "bitwise_and" else Const(limit - 1)
        return Op("bitwise_and", (_wrapping(value), mask), INT) if walk.can_fail(value) else None
    match name, value:
        case "remainder", Op("checked_multiply", factors):
            return Op("multiply_mod", (*factors, ir.ZERO, _modulus(right)), INT)
        case "remainder", Op("checked_add", (Op("checked_multiply", factors), term)):
            return Op("multiply_mod", (*factors, term, _modulus(right)), INT)
        case "remainder", Op("checked_add", (term, Op("checked_multiply", factors))):
            return Op("multiply_mod", (*factors, term, _modulus(right)), INT)
    return None


def _modulus(expr: Expr) -> Expr:
    return in_range(expr, 1, 2**62)


def _wrapping(expr: Expr) -> Expr:
    match expr:
        case Op("checked_add" | "checked_subtract" | "checked_multiply" as name, args):
            return Op(name.replace("checked", "wrapping"), tuple(map(_wrapping, args)), INT)
    return expr


def ufunc(b: Builder, name: str, *args: Scalar) -> Scalar:
    """NumPy's ufunc of that name. NumPy itself says which types it computes in."""
    kinds = [
        PYTHON_TYPES[arg.dtype] if arg.python and arg.dtype != BOOL else np.dtype(arg.dtype)
        for arg in args
    ]
    if name in sizes.COMPARISONS and all(folds.is_integer(arg.dtype) for arg in args):
        return Scalar(_compare_integers(b, name, *args))
    if name.startswith("logical"):
        return Scalar(Op(_ON_BOOLS[name], tuple(truth(arg.expr) for arg in args), BOOL))
    try:
        *inputs, output = map(supported, getattr(np, name).resolve_dtypes((*kinds, None)))
    except (TypeError, ValueError):
        given = " and ".join(arg.dtype for arg in args)
        raise Unsupported(f"NumPy has no {name} for {given}") from None
    exprs = tuple(
        convert(arg, dtype) if arg.python else cast(arg.expr, dtype)
        for arg, dtype in zip(args, inputs, strict=True)
    )
    return Scalar(_typed(b, name, exprs, output))


def _compare_integers(b: Builder, name: str, *args: Scalar) -> Expr:
    dtypes = {arg.dtype for arg in args}
    if "uint64" in dtypes:
        return Op(name, tuple(convert(arg, "uint64") for arg in args), BOOL)
    left, right = (arg.expr if len(dtypes) == 1 else cast(arg.expr, INT) for arg in args)
    affine = b.is_affine(left) and b.is_affine(right)
    return sizes.compare(name, left, right) if affine else Op(name, (left, right), BOOL)


def _typed(b: Builder, name: str, args: tuple[Expr, ...], output: str) -> Expr:
    """A ufunc whose arguments already have the types that it computes in."""
    first, dtype = args[0], args[0].dtype
    if name == "positive" or (name == "conjugate" and not folds.is_complex(dtype)):
        return first
    if name == "square" or (name == "power" and args[1] == folds.number(2, dtype)):
        return Op("square", (first,), dtype)
    if name == "power" and folds.is_complex(dtype):
        for exponent in range(3, _MOST_FACTORS + 1):
            if args[1] == folds.number(exponent, dtype):
                return _by_squaring(first, exponent)
    if dtype == BOOL and name in ("isnan", "isinf", "isfinite"):
        return Const(name == "isfinite", BOOL)
    if dtype == BOOL and name not in sizes.COMPARISONS:
        if name not in _ON_BOOLS:
            raise Unsupported(f"{name} of booleans is not compiled")
        return Op(_ON_BOOLS[name], args, BOOL)
    if folds.is_complex(dtype) and name not in _ON_COMPLEX:
        raise Unsupported(f"{name} of complex numbers is not compiled")
    if name == "divide" and folds.is_complex(dtype):  # Numba raises where NumPy gives a NaN
        return Op(name, (first, _non_zero(args[1])), dtype)
    if name == "sign":
        zero, one, minus = (folds.number(value, dtype) for value in (0, 1, -1))
        rest = sizes.select(Op("less", (first, zero), BOOL), minus, Op("absolute", args, dtype))
        return sizes.select(Op("greater", (first, zero), BOOL), one, rest)
    if folds.is_integer(dtype):
        return _numpy_int(b, name, args, output)
    if name in _DEGREES:
        return Op("multiply", (first, folds.number(_DEGREES[name], dtype)), dtype)
    if name == "power" and args[1] == Const(0.5, dtype):
        return Op("sqrt", (first,), dtype)
    return Op("absolute" if name == "fabs" else name, args, output)


def _by_squaring(base: Expr, exponent: int) -> Expr:
    """As Python and NumPy raise a complex number to a small power. Numba goes by its angle."""
    factors = []
    for bit in reversed(bin(exponent)[2:]):
        factors += [base] * int(bit)
        base = Op("square", (base,), base.dtype)
    return reduce(lambda one, two: Op("multiply", (one, two), base.dtype), factors)


def _numpy_int(b: Builder, name: str, args: tuple[Expr, ...], dtype: str) -> Expr:
    left, right = args[0], args[-1]
    match name:
        case "add" | "subtract" | "multiply":
            plain = _unbounded(b, name, left, right) if dtype == INT else None
            if plain is not None and b.is_affine(plain):
                return plain
            return Op(f"wrapping_{name}", args, dtype)
        case "negative":
            return _numpy_int(b, "subtract", (folds.number(0, dtype), left), dtype)
        case "floor_divide" if dtype == INT and (sizes.constant(right) or 0) > 0:
            return sizes.floor_divide(left, right)
        case "floor_divide" | "remainder":
            if name == "floor_divide" and dtype == INT and magnitude(b, left) >= INT_LIMIT:
                left = in_range(left, 1 - INT_LIMIT, INT_LIMIT - 1)  # the lowest over -1 overflows
            return Op(name, (left, _non_zero(right)), dtype)
        case "left_shift" | "right_shift":
            count = in_range(cast(right, INT), 0, np.iinfo(dtype).bits - 1)
            return Op(name, (left, cast(count, dtype)), dtype)
        case "power":
            exponent = in_range(cast(right, INT), 0, INT_LIMIT - 1)
            return cast(Op("int_power", (cast(left, INT), exponent), INT), dtype)
        case "floor" | "ceil" | "trunc":
            return left
        case "isnan" | "isinf" | "isfinite":
            return Const(name == "isfinite", BOOL)
        case "minimum" | "maximum":
            return Op(name[:3], args, dtype)
    return Op(name, args, dtype)
