"""`x ** -1.5`, as in every inverse-square force, by a square root, which is far quicker than `pow`.

It is rounded up to three times, so its last digit may differ, as that of `pow` does on a GPU.
An array's small whole powers are products, which differ in as few digits.
"""

import math

from ports import ir
from ports.ir import sizes, walk
from ports.ir.nodes import BOOL, FLOAT, Block, Const, Expr, Op
from ports.ir.program import Program

HIGHEST_PRODUCT = 14  # as in the force of Lennard-Jones


def by_square_roots(program: Program, block: Block) -> Block:
    def change(loop: ir.Statement) -> Block:
        if not (isinstance(loop, ir.For) and loop.parallel):
            return (loop,)
        rooted = walk.rewrite_in((loop,), _by_root)
        # A loop of the user's may be exact so far. NumPy's own `power` of arrays never is.
        return walk.rewrite_in(rooted, _by_products) if loop.implicit else rooted

    return walk.map_statements(block, change)


def _by_products(expr: Expr) -> Expr:
    match expr:
        case Op("power", (base, Const(float(exponent))), ir.FLOAT) if (
            exponent.is_integer() and 1 <= abs(exponent) <= HIGHEST_PRODUCT
        ):
            power = _product(base, int(abs(exponent)))
            return power if exponent > 0 else Op("divide", (Const(1.0, FLOAT), power), FLOAT)
    return expr


def _product(base: Expr, count: int) -> Expr:
    if count == 1:
        return base
    square = Op("square", (_product(base, count // 2),), FLOAT)
    return Op("multiply", (square, base), FLOAT) if count % 2 else square


def _by_root(expr: Expr) -> Expr:
    match expr:
        case Op("power", (base, Const(1.5 | -1.5 as exponent)), ir.FLOAT):
            size, one = Op("absolute", (base,), FLOAT), Const(1.0, FLOAT)
            cube = Op("multiply", (size, Op("sqrt", (size,), FLOAT)), FLOAT)
            power = cube if exponent == 1.5 else Op("divide", (one, cube), FLOAT)
            # As a factor, since the target's compiler shares nothing that is under a condition.
            ends = (Const(-math.inf, FLOAT), base), (base, Const(0.0, FLOAT))
            has_none = Op("bitwise_and", (*(Op("less", pair, BOOL) for pair in ends),), BOOL)
            return Op(
                "multiply", (power, sizes.select(has_none, Const(math.nan, FLOAT), one)), FLOAT
            )
    return expr
