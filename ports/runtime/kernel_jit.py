"""Lets Numba kernels call the functions of `kernel_math`."""

import importlib
import re
from typing import Any

import llvmlite.binding
import numba
import numpy as np
from numba.extending import get_cython_function_address, intrinsic, overload, register_jitable

from ports.runtime.kernel_math import flag_if, fma


def compile_with_kernels(*functions: Any) -> None:
    instruction: Any = _fma_instruction
    for function in functions:
        if function is fma:
            overload(fma, target="generic")(lambda a, b, c: lambda a, b, c: instruction(a, b, c))
        elif function is flag_if:
            overload(flag_if, target="generic", strict=False)(_flagging)
        elif isinstance(function, np.ufunc):
            _link_special(function)
        else:
            register_jitable(function)


def _flagging(fails: Any, why: Any, fault: Any) -> Any:
    """A CPU thread's own flag is set without a branch, so that a loop can still use vectors."""

    def with_no_branch(fails: Any, why: Any, fault: Any) -> None:
        fault[0] |= np.int32(fails) * np.int32(why)

    return with_no_branch if isinstance(fault, numba.types.CPointer) else flag_if


def _link_special(ufunc: np.ufunc) -> None:
    """Kernels call SciPy's own code for doubles. They find it by name, so they can be cached."""
    module, count = "scipy.special.cython_special", ufunc.nin
    wanted = f'"double ({"double, " * count}int __pyx_skip_dispatch)"'
    exported = importlib.import_module(module).__pyx_capi__
    names = (
        name for name in exported if re.fullmatch(rf"(__pyx_fuse_[\d_]+)?{ufunc.__name__}", name)
    )
    found = next(name for name in names if wanted in repr(exported[name]))
    symbol = f"scipy_special_{ufunc.__name__}"
    llvmlite.binding.add_symbol(symbol, get_cython_function_address(module, found))
    native: Any = numba.types.ExternalFunction(
        symbol, numba.double(*[numba.double] * count, numba.intc)
    )
    overload(ufunc)(lambda *args: lambda *args: native(*args, 0))


@intrinsic
def _fma_instruction(typing: Any, a: Any, b: Any, c: Any) -> Any:
    return a(a, a, a), lambda context, builder, signature, args: builder.fma(*args)
