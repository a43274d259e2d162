"""`x ** -1.5`, as in every inverse-square force, by a square root, which is far quicker than `pow`.

It is rounded up to three times, so its last digit may differ, as that of `pow` does on a GPU.
"""

import math

from ports import ir
from ports.ir import sizes, walk
from ports.ir.nodes import BOOL, Block, Const, Expr, Op
from ports.ir.program import Program


def by_square_roots(program: Program, block: Block) -> Block:
    return walk.map_statements(
        block, lambda s: walk.rewrite_in((s,), _by_root) if walk.is_parallel(s) else (s,)
    )


def _by_root(expr: Expr) -> Expr:
    match expr:
        case Op("power", (base, Const(1.5 | -1.5 as exponent)), ir.FLOAT):
            size = Op("absolute", (base,), ir.FLOAT)
            is_lowest = Op("equal", (base, Const(-math.inf, ir.FLOAT)), BOOL)  # its power is inf
            root = Op("sqrt", (sizes.select(is_lowest, size, base),), ir.FLOAT)
            cube = Op("absolute", (Op("multiply", (base, root), ir.FLOAT),), ir.FLOAT)
            return cube if exponent == 1.5 else Op("divide", (Const(1.0, ir.FLOAT), cube), ir.FLOAT)
    return expr
