"""Has a CPU round numbers and short arrays as the original does, so that a chaotic loop can agree.

That takes calls in place of instructions, so long loops, which vector units serve, are left alone.
"""

from dataclasses import replace

from ports import ir
from ports.ir import sizes, walk
from ports.ir.nodes import FLOAT, Block, Const, Expr, Op
from ports.schedule import partition
from ports.schedule.device import DeviceProgram

_EXPONENTS = {"square": 2.0, "sqrt": 0.5}


def as_the_original(program: DeviceProgram, block: Block) -> Block:
    done: list[ir.Statement] = []
    for statement in block:
        if not _is_long(program, statement):
            if isinstance(statement, ir.For | ir.While):
                *lets, statement = _with_steady_calls_first(program, statement)
                done += walk.rewrite_in(tuple(lets), _exact)
            statement = walk.with_expressions(statement, lambda expr: walk.rewrite(expr, _exact))
            statement = walk.with_blocks(statement, lambda inner: as_the_original(program, inner))
        done.append(statement)
    return tuple(done)


def _is_long(program: DeviceProgram, loop: ir.Statement) -> bool:
    if not isinstance(loop, ir.For):
        return False
    if loop.implicit and program.estimate(sizes.extent(loop)) >= program.device.shortest_vector:
        return True
    work = program.estimate(partition.iterations((loop,), False)) if loop.parallel else 0
    device = program.device  # a small grid has many elements, though each axis is short
    return work >= (device.shortest_vector**2 if loop.implicit else device.vectors_from)


def _with_steady_calls_first(program: DeviceProgram, loop: ir.Statement) -> Block:
    """LLVM moves an instruction out of a loop, but not a call."""
    varying, origin = walk.varying((loop,)), loop.origin
    named: dict[Expr, ir.Var] = {}

    def name(expr: Expr) -> Expr:
        if not (isinstance(expr, Op) and expr.rounded_by in ("pow", "numpy")):
            return walk.with_operands(expr, name)
        plain = all(isinstance(part, Op | Const | ir.Var) for part in walk.parts(expr))
        if not plain or walk.can_fail(expr) or walk.variables(expr) & varying:
            return walk.with_operands(expr, name)
        return named.get(expr) or named.setdefault(expr, program.variable(expr.name, FLOAT))

    rest = walk.map_expressions((loop,), name)
    return (*(ir.Let(var, expr, origin=origin) for expr, var in named.items()), *rest)


def _exact(expr: Expr) -> Expr:
    match expr:
        case Op("real_power", (_, Const()) as args):
            return Op("not_nan", (Op("not_infinite", (Op("by_pow", args, FLOAT),), FLOAT),), FLOAT)
        case Op(name, (base, *exponent), rounded_by="pow"):
            return Op("by_pow", (base, *(exponent or [Const(_EXPONENTS[name], FLOAT)])), FLOAT)
        case Op(name, rounded_by="numpy"):
            return replace(expr, name=f"numpy_{name}", rounded_by=None)
        case Op("add", (total, Op(args=factors, rounded_by="blas"))):
            return Op("by_blas", (total, factors[0], factors[-1]), FLOAT)
    return expr
