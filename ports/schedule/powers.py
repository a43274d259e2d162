"""`x ** -1.5`, as in every inverse-square force, by a square root, which is far quicker than `pow`.

It is rounded up to three times, so its last digit may differ, as that of `pow` does on a GPU.
"""

import math

from ports import ir
from ports.ir import sizes, walk
from ports.ir.nodes import BOOL, FLOAT, Block, Const, Expr, Op
from ports.ir.program import Program


def by_square_roots(program: Program, block: Block) -> Block:
    return walk.map_statements(
        block, lambda s: walk.rewrite_in((s,), _by_root) if walk.is_parallel(s) else (s,)
    )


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
