"""Turns `(alpha * a) @ b` into `alpha * (a @ b)`, which needs no copy of `a`.

The scaling then joins whatever is next done with the product.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from ports import ir
from ports.ir import folds, walk
from ports.ir.nodes import Block, Buffer, Expr, Op
from ports.ir.program import Program
from ports.schedule.temporaries import still_defined_as


def scale_afterwards(program: Program, block: Block) -> Block:
    for at, call in enumerate(block):
        if isinstance(call, ir.Host) and any(
            isinstance(part, ir.MatMul) for part in walk.parts(call.value)
        ):
            for moved in _moved(program, block[:at], call):
                return scale_afterwards(program, (*block[:at], *moved, *block[at + 1 :]))
    return tuple(walk.with_blocks(s, partial(scale_afterwards, program)) for s in block)


def _moved(program: Program, before: Block, call: ir.Host) -> Iterator[Block]:
    (result,), origin = call.targets, call.origin
    assert isinstance(result, Buffer)
    # In single precision, the sums might overflow without their factor.
    if result.dtype not in (ir.FLOAT, ir.COMPLEX):
        return
    operands = [part.buffer for part in walk.parts(call.value) if isinstance(part, ir.Whole)]
    for operand in operands:
        found = operands.count(operand) == 1 and _as_scaled(program, before, operand)
        if found and program.elements(result) <= 2 * program.elements(operand):
            factor, source = found
            plain = program.buffer("unscaled", result.dtype, result.shape)
            value = walk.replaced(call.value, ir.Whole(operand), ir.Whole(source))
            reason = "a product's factor is not finite"
            yield (
                ir.Require(folds.is_finite(factor), reason, origin=origin),
                replace(call, targets=(plain,), value=value),  # type: ignore[arg-type]
                ir.Alloc(result, origin=origin),
                *program.filling(result, partial(_scaled, factor, plain), origin),
            )


def _scaled(factor: Expr, array: Buffer, index: ir.Index) -> Expr:
    return Op("multiply", (factor, ir.Load(array, index)), array.dtype)


def _as_scaled(program: Program, block: Block, array: Buffer) -> tuple[Expr, Buffer] | None:
    """The number and the array, if the block leaves `array` as one times the other."""
    index = tuple(ir.Var(f"<axis {axis}>") for axis in range(len(array.shape)))
    match still_defined_as(program, block, ir.Load(array, index)):
        case Op("multiply" | "fused_multiply", pair, ir.FLOAT | ir.COMPLEX):
            for factor, place in (pair, pair[::-1]):
                if not isinstance(place, ir.Load) or place.buffer.shape != array.shape:
                    continue
                varies = walk.loads(factor) or walk.variables(factor) & {*index}
                if place.index == index and not (varies or walk.can_fail(factor)):
                    return factor, place.buffer
    return None
