"""Tells Numba what is known of a kernel, without which few loops use vector units.

No array that it writes overlaps another, no index is negative, and the iterations of a loop over a
`simd_range` are independent.
"""

# mypy: disable-error-code="attr-defined,no-untyped-call"
# Numba's annotations do not cover its compiler.

from typing import Any

import numba
import numpy as np
from llvmlite import ir as llvm
from llvmlite.binding import llvm_version_info
from numba.core import cgutils, typed_passes
from numba.core import compiler as numba_compiler
from numba.core import ir as numba_ir
from numba.core import lowering as numba_lowering
from numba.core.analysis import compute_cfg_from_blocks
from numba.core.compiler_machinery import register_pass
from numba.core.ir_utils import build_definitions
from numba.extending import intrinsic, lower_builtin, type_callable

simd_range = numba.prange  # which is `range` to Python, and to Numba without `parallel=True`


class _DistinctNode(llvm.MDValue):
    def descr(self, text: list[str]) -> None:
        text.append("distinct ")
        super().descr(text)


class _MarkingLoops(numba_lowering.Lower):
    """Gives LLVM the metadata that `#pragma omp simd` would."""

    def lower_block(self, block: Any) -> None:
        first, before = self.builder.block, len(self.function.blocks)
        super().lower_block(block)
        vars(self).setdefault("lowered", {})[block] = [first, *self.function.blocks[before:]]

    def post_lower(self) -> None:
        super().post_lower()
        for loop in compute_cfg_from_blocks(self.blocks).loops().values():
            calls = [call for at in loop.entries for call in self.blocks[at].find_exprs("call")]
            if calls and getattr(self.typeof(calls[-1].func.name), "typing_key", 0) is simd_range:
                inside = (block for at in loop.body for block in self.lowered[self.blocks[at]])
                self._mark([step for b in inside for step in b.instructions], loop.header)

    def _mark(self, instructions: list[Any], header: int) -> None:
        module = self.module
        group, loop = (_DistinctNode(module, (), str(len(module.metadata))) for _ in range(2))
        loop.operands = loop, module.add_metadata(["llvm.loop.parallel_accesses", group])
        for step in instructions:
            # Not the helpers' calls: they set the fault flag, which all iterations share.
            is_pure = step.opname == "call" and "readonly" in getattr(step.callee, "attributes", ())
            if is_pure or step.opname in ("load", "store"):
                step.set_metadata("llvm.access.group", group)
            elif step.opname == "br" and self.blkmap[header] in step.operands:
                step.set_metadata("llvm.loop", loop)


@register_pass(mutates_CFG=True, analysis_only=False)
class _MarkingLowering(typed_passes.NativeLowering):
    _name = f"marking_lowering_{id(_MarkingLoops)}"  # each port may have a copy of this class
    lowering_class = _MarkingLoops


def _in_stack_frame(function: Any) -> Any:
    @type_callable(function)
    def typing(context: Any) -> Any:
        def result(length: Any, fill: Any) -> Any:
            is_known = isinstance(length, numba.types.IntegerLiteral)
            return numba.types.CPointer(numba.types.unliteral(fill)) if is_known else None

        return result

    @lower_builtin(function, numba.types.IntegerLiteral, numba.types.Any)
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        element, length = signature.return_type.dtype, signature.args[0].literal_value
        data = cgutils.alloca_once(builder, context.get_data_type(element), length)
        with cgutils.for_range(builder, cgutils.intp_t(length)) as each:
            builder.store(values[1], builder.gep(data, [each.index]))
        return data

    return function


@_in_stack_frame
def small_array(length: int, fill: Any) -> Any:
    """A kernel has a bare pointer to its stack, since counted references would stop vectors."""
    return np.full(length, fill)


@numba.njit(fastmath={"reassoc"})
def any_order_add(total: Any, term: Any) -> Any:
    """For sums whose order NumPy does not promise either, so that they can use vector units."""
    return total + term


def _as_instruction(name: str) -> Any:
    """NumPy's `maximum` or `minimum`, in the one form whose reductions use vector units."""

    def function(best: Any, value: Any) -> Any:
        return getattr(np, name)(best, value)

    type_callable(function)(lambda context: lambda best, value: context.unify_pairs(best, value))

    @lower_builtin(function, numba.types.Float, numba.types.Float)
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = signature.return_type
        a, b = (
            context.cast(builder, *pair, kind) for pair in zip(values, signature.args, strict=True)
        )
        if llvm_version_info < (17,):  # which cannot compile the instruction for x86
            wins = builder.fcmp_ordered(">" if name == "maximum" else "<", a, b)
            return builder.select(builder.or_(wins, builder.fcmp_unordered("uno", a, a)), a, b)
        spelled = llvm.FunctionType(a.type, [a.type] * 2)
        return builder.call(
            builder.module.declare_intrinsic(f"llvm.{name}", [a.type], spelled), [a, b]
        )

    return function


any_order_maximum, any_order_minimum = _as_instruction("maximum"), _as_instruction("minimum")


class KernelCompiler(numba_compiler.Compiler):
    def define_pipelines(self) -> Any:
        (pipeline,) = super().define_pipelines()
        own = {typed_passes.NativeLowering: _MarkingLowering}
        pipeline.passes = [(own.get(step, step), about) for step, about in pipeline.passes]
        pipeline.finalize()
        return [pipeline]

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
