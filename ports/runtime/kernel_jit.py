"""Lets Numba kernels call the functions of `kernel_math`."""

from typing import Any

from numba.extending import intrinsic, overload, register_jitable

from ports.runtime.kernel_math import fma


def compile_with_kernels(*functions: Any) -> None:
    instruction: Any = _fma_instruction
    for function in functions:
        if function is fma:
            overload(fma, target="generic")(lambda a, b, c: lambda a, b, c: instruction(a, b, c))
        else:
            register_jitable(function)


@intrinsic
def _fma_instruction(typing: Any, a: Any, b: Any, c: Any) -> Any:
    return a(a, a, a), lambda context, builder, signature, args: builder.fma(*args)
