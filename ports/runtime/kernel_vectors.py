"""Tells Numba two things that hold of every kernel, without which few loops use vector units.

No array that a kernel writes overlaps another, and no index is negative.
"""

# mypy: disable-error-code="attr-defined,no-untyped-call"
# Numba's annotations do not cover its compiler.

from typing import Any

import numba
from numba.core import compiler as numba_compiler
from numba.core import ir as numba_ir
from numba.core.ir_utils import build_definitions
from numba.extending import intrinsic


class KernelCompiler(numba_compiler.Compiler):
    def compile_extra(self, function: Any) -> Any:
        plain = numba.types.Array, numba.types.Number, numba.types.Boolean
        if not all(isinstance(kind, plain) for kind in self.state.args):
            return super().compile_extra(function)  # generators and threads do share memory
        self.state.flags.noalias = True
        code = numba_compiler.run_frontend(function)
        for block in code.blocks.values():
            block.body = [new for old in block.body for new in _indexed_unsigned(old, block.scope)]
        code._definitions = build_definitions(code.blocks)
        return self.compile_ir(code)


def _indexed_unsigned(statement: Any, scope: Any) -> list[Any]:
    """`a[i]` as `a[_unsigned(i)]`."""
    access, place = getattr(statement, "value", None), statement.loc
    if isinstance(statement, numba_ir.SetItem):
        access = statement
    elif not (isinstance(access, numba_ir.Expr) and access.op == "getitem"):
        return [statement]
    convert, index = scope.make_temp(place), scope.make_temp(place)
    call = numba_ir.Expr.call(convert, [access.index], (), place)
    access.index = index
    found = numba_ir.Global("_unsigned", _unsigned, place)
    return [numba_ir.Assign(found, convert, place), numba_ir.Assign(call, index, place), statement]


@intrinsic
def _unsigned(typing: Any, index: Any) -> Any:
    is_tuple = isinstance(index, numba.types.BaseTuple)
    wanted = numba.types.UniTuple(numba.uintp, len(index)) if is_tuple else numba.uintp
    return wanted(index), lambda context, builder, _, values: context.cast(
        builder, values[0], index, wanted
    )
