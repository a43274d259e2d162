"""Replaces some of a GPU port's library calls by those of `ports.runtime.kernel_linalg`."""

from dataclasses import replace

from ports import ir
from ports.ir import folds, walk
from ports.ir.nodes import Block, Buffer, Expr, Statement
from ports.schedule.device import DeviceProgram


def with_quicker_routines(program: DeviceProgram, block: Block) -> Block:
    device = program.device

    def cholesky(call: Expr) -> Expr:
        match call:
            case ir.Call("xp", "linalg.cholesky", (ir.Whole(a),), ()):
                large = program.elements(a) >= device.cholesky_from
                if len(a.shape) == 2 and folds.is_float(a.dtype) and large:
                    return ir.Call("runtime", "cholesky_factor", call.args)
        return call

    def change(statement: Statement) -> list[Statement]:
        match statement:
            # A product in single precision stays one, since it may be given to the tensor cores.
            case ir.Host((Buffer(dtype=ir.FLOAT | ir.COMPLEX) as result,), ir.MatMul(left, right)):
                mirrored = (
                    ir.Transpose(right, (1, 0)) == left or ir.Transpose(left, (1, 0)) == right
                )
                large = program.elements(result) >= device.gram_from
                if mirrored and result.dtype == ir.FLOAT and large:
                    return [replace(statement, value=ir.Call("runtime", "gram_matrix", (right,)))]
                if not any(program.was_captured(*a.shape) for a in walk.host_buffers([left])):
                    product = ir.Call("runtime", "matrix_product", (left, right))
                    return [replace(statement, value=product)]
            case ir.Host():
                return [walk.with_expressions(statement, lambda e: walk.rewrite(e, cholesky))]
        return [statement]

    return walk.map_statements(block, change)
