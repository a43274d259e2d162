"""The operations that may be applied in any order."""

import math

import numpy as np

from ports.ir import walk
from ports.ir.nodes import BOOL, Const, Expr, Op, Reduce

SUMS = ("add", "wrapping_add", "checked_add")
PART_TYPES = {"complex64": "float32", "complex128": "float64"}
LOWEST, HIGHEST = ("min", "minimum"), ("max", "maximum")  # Python's ignore a NaN; NumPy's keep it
FOLDS = (
    *SUMS, *LOWEST, *HIGHEST, "multiply", "wrapping_multiply",
    "and", "or", "bitwise_and", "bitwise_or", "bitwise_xor",
)  # fmt: skip


def number(value: complex, dtype: str) -> Const:
    return Const(np.array(value).astype(dtype).item(), dtype)


def identity(op: str, dtype: str) -> Const:
    if op in LOWEST or op in HIGHEST:
        if dtype == BOOL:
            return Const(op in LOWEST, BOOL)
        if dtype.startswith("float"):
            return Const(math.inf if op in LOWEST else -math.inf, dtype)
        limits = np.iinfo(dtype)
        return Const(limits.max if op in LOWEST else limits.min, dtype)
    return number(
        {"multiply": 1, "wrapping_multiply": 1, "and": 1, "bitwise_and": -1}.get(op, 0), dtype
    )


def fold(op: str, total: Expr, value: Expr) -> Op:
    return Op(op, (total, value), total.dtype)


def is_integer(dtype: str) -> bool:
    return "int" in dtype


def is_real(dtype: str) -> bool:
    return dtype.startswith("float")


def is_complex(dtype: str) -> bool:
    return dtype.startswith("complex")


def is_float(dtype: str) -> bool:
    return is_real(dtype) or is_complex(dtype)


def is_finite(value: Expr) -> Op:
    real = PART_TYPES.get(value.dtype)
    return Op("isfinite", (Op("absolute", (value,), real) if real else value,), BOOL)


def has_reduction(expr: Expr) -> bool:
    return any(isinstance(part, Reduce) for part in walk.parts(expr))


def sum_of(dtype: str) -> str:
    return "or" if dtype == BOOL else "wrapping_add" if is_integer(dtype) else "add"
