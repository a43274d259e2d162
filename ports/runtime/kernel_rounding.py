"""Arithmetic that gives the original's very bits, where an instruction would not."""

# mypy: disable-error-code="call-arg,misc,no-untyped-call,return-value,var-annotated"
# Numba's annotations do not cover calls of intrinsics.

import ctypes
from typing import Any

import llvmlite.binding
import numba
import numpy as np
from llvmlite import ir as llvm
from numba.core import cgutils
from numba.extending import intrinsic

from ports.runtime.kernel_elementary import fused, standing_for

_MARGIN = 1.07  # `pow` is off by under 0.52 ulps, so it can round otherwise only this near a tie
_NO_LOOP = ctypes.c_void_p()


class _UfuncFields(ctypes.Structure):
    """The start of NumPy's public `PyUFuncObject`."""

    _fields_ = (("counts", ctypes.c_int * 4), ("loop", ctypes.c_void_p), ("data", ctypes.c_void_p))


def link_loops(*ufuncs: np.ufunc) -> None:
    """Kernels find NumPy's loops for doubles by name, so they can be cached."""
    for ufunc in ufuncs:
        fields = _UfuncFields.from_address(id(ufunc) + object.__basicsize__)
        offset = ufunc.types.index("d" * ufunc.nin + "->d") * ctypes.sizeof(_NO_LOOP)
        for part in ("loop", "data"):
            table = getattr(fields, part)
            address = table + offset if table else ctypes.addressof(_NO_LOOP)
            llvmlite.binding.add_symbol(f"numpy_{part}_{ufunc.__name__}", address)


@intrinsic
def _own_loop(typing: Any, ufunc: Any, operands: Any) -> Any:
    """Whether NumPy has such a loop, and its result."""
    count, name = len(operands), ufunc.typing_key.__name__

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def on_stack(items: list[Any]) -> Any:
            held = cgutils.alloca_once_value(builder, cgutils.pack_array(builder, items))
            return builder.bitcast(held, cgutils.voidptr_t)

        loop, data = (
            builder.load(context.get_c_value(builder, cgutils.voidptr_t, f"numpy_{part}_{name}"))
            for part in ("loop", "data")
        )
        numbers = [*cgutils.unpack_tuple(builder, values[1]), llvm.DoubleType()(0)]
        places = [cgutils.alloca_once_value(builder, number) for number in numbers]
        length, steps = [cgutils.intp_t(1)], [cgutils.intp_t(8)] * (count + 1)
        kind = llvm.FunctionType(llvm.VoidType(), [cgutils.voidptr_t] * 4).as_pointer()
        with builder.if_then(is_there := cgutils.is_not_null(builder, loop), likely=True):
            given = [*map(on_stack, (places, length, steps)), data]
            builder.call(builder.bitcast(loop, kind), given)
        found = is_there, builder.load(places[-1])
        return context.make_tuple(builder, signature.return_type, found)

    doubles = numba.types.UniTuple(numba.double, count)
    return numba.types.Tuple((numba.boolean, numba.double))(ufunc, doubles), generate


# In arrays, since `power` takes a root for a bare 0.5, and its loop does not.
@standing_for(lambda ufunc, operands: ufunc(*([each] for each in operands))[0])
def by_numpy(ufunc: Any, operands: tuple[float, ...]) -> float:
    """Its routines for vector units differ from the C library's, and serve for one number too."""
    is_there, result = _own_loop(ufunc, operands)
    return result if is_there else ufunc(*operands)


@standing_for(np.float_power)
def by_pow(x: float, exponent: float) -> float:
    """The `**` of numbers, which is not always the nearest double to a square or a root."""
    quick = error = np.nan
    if exponent == 2:
        quick = x * x
        error = fused(x, x, -quick)
    elif exponent == 0.5:
        quick = np.sqrt(x)
        error = fused(-quick, quick, x) / (2 * quick)
    is_clear = quick + _MARGIN * error == quick
    return quick if is_clear else by_numpy(np.float_power, (x, exponent))


@standing_for(lambda total, a, b: total + a * b)
def by_blas(total: float, a: float, b: float) -> float:
    """A term of a dot product, which BLAS adds without rounding it first."""
    return fused(a, b, total)
