"""Replaces some of a GPU port's library calls by those of `ports.runtime.kernel_linalg`."""

from dataclasses import replace

from ports import ir
from ports.ir import folds, sizes, walk
from ports.ir.nodes import Block, Buffer, Expr, Statement
from ports.ir.program import Program

# With fewer elements, the call's extra launches cost more than it saves.
_GRAM_FROM, _CHOLESKY_FROM = 900**2, 512**2


def with_quicker_routines(program: Program, block: Block) -> Block:
    def large(array: Buffer, least: int) -> bool:
        return sizes.estimate(sizes.product(array.shape), program.hints) >= least

    def captured(array: Buffer) -> bool:
        return walk.variables(*array.shape) <= program.hints.keys()

    def cholesky(call: Expr) -> Expr:
        match call:
            case ir.Call("xp", "linalg.cholesky", (ir.Whole(a),), ()):
                if len(a.shape) == 2 and folds.is_float(a.dtype) and large(a, _CHOLESKY_FROM):
                    return ir.Call("runtime", "cholesky_factor", call.args)
        return call

    def change(statement: Statement) -> list[Statement]:
        match statement:
            # A product in single precision stays one, since it may be given to the tensor cores.
            case ir.Host((Buffer(dtype=ir.FLOAT | ir.COMPLEX) as result,), ir.MatMul(left, right)):
                mirrored = (
                    ir.Transpose(right, (1, 0)) == left or ir.Transpose(left, (1, 0)) == right
                )
                if mirrored and result.dtype == ir.FLOAT and large(result, _GRAM_FROM):
                    return [replace(statement, value=ir.Call("runtime", "gram_matrix", (right,)))]
                if not any(map(captured, walk.host_buffers([left]))):
                    product = ir.Call("runtime", "matrix_product", (left, right))
                    return [replace(statement, value=product)]
            case ir.Host():
                return [walk.with_expressions(statement, lambda e: walk.rewrite(e, cholesky))]
        return [statement]

    return walk.map_statements(block, change)
