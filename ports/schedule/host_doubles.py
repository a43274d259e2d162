"""For a device without float64: the host computes what a kernel's threads would all have alike.

kernel: y[i] = x[i] * float32(dt / 2.0)   ->   scale = float32(dt / 2.0)
                                               kernel: y[i] = x[i] * scale
"""

from dataclasses import replace

from ports import ir
from ports.ir import walk
from ports.ir.nodes import FLOAT, Block, Expr, Op
from ports.schedule.device import DeviceProgram

_SAME_ON_SINGLES = ("checked_int", "x86_int32", "x86_int64")


def computed_on_host(program: DeviceProgram, kernel: ir.Kernel) -> Block:
    varying, found = walk.varying(kernel.body), dict[Expr, ir.Var]()

    def is_steady(part: Expr) -> bool:
        if isinstance(part, Op):
            return bool(part.args)  # a check that fails on the host makes the port fall back
        return isinstance(part, ir.Const | ir.Var) and part not in varying

    def change(expr: Expr) -> Expr:
        match expr:
            case Op(name, (Op("cast", (single,)),)) if name in _SAME_ON_SINGLES:
                if single.dtype == "float32":
                    return replace(expr, args=(change(single),))
        has_doubles = any(operand.dtype == FLOAT for operand in walk.operands(expr))
        if has_doubles and expr.dtype != FLOAT and all(map(is_steady, walk.parts(expr))):
            if expr not in found:
                names = sorted(program.names.wanted[var.name] for var in walk.variables(expr))
                found[expr] = program.variable((*names, "number")[0], expr.dtype)
            return found[expr]
        return walk.with_operands(expr, change)

    body = walk.map_expressions(kernel.body, change)
    lets = (ir.Let(var, expr, origin=kernel.origin) for expr, var in found.items())
    return *lets, replace(kernel, body=body)
