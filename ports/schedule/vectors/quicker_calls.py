"""Picks the calls that take quicker routines: FFTs for threads, and `exp` and its like for vectors.

The last digit of the latter may differ from the C library's, which a chaotic loop would blow up. So
a program with any sequential loop keeps the library's value, except where it is not exact anyway:
in a sum whose order is free, for the arrays that NumPy has vector routines of its own for, and for
`exp` and `log` of arrays beside matrix products.
"""

import math
import re
from dataclasses import replace
from functools import partial

from ports import ir
from ports.ir import folds, sizes, walk
from ports.ir.nodes import BOOL, FLOAT, Block, Const, Expr, Op
from ports.schedule import partition
from ports.schedule.device import DeviceProgram

_FUNCTIONS = ("exp", "log", "sin", "cos", "tanh")
_WIDEST_ANGLE = Const(2.0**40, FLOAT)  # beyond which the call falls back


def with_vector_routines(program: DeviceProgram, block: Block) -> Block:
    loops = (s for s in walk.statements(block) if isinstance(s, ir.For | ir.While))
    iterates = any(isinstance(s, ir.While) or not (s.parallel or s.implicit) for s in loops)

    has_sums = any(_is_free_sum(loop) for loop in walk.find(block, ir.For))
    own = ("tanh", "exp", "log") if has_sums else ("tanh",)

    def change(loop: ir.Statement) -> Block:
        if not (isinstance(loop, ir.For) and loop.parallel) or not _can_use_vectors(program, loop):
            return (loop,)
        sums = {c.var for c in loop.carried if c.op == "add" and loop.implicit}
        only_sums = bool(sums) and not walk.written_buffers(loop.body)
        body = list(loop.body)
        for at, statement in enumerate(body):
            is_free = not iterates or only_sums or getattr(statement, "var", None) in sums
            for expr in [] if isinstance(statement, ir.For) else walk.own_expressions(statement):
                # Vectors would compute one that is under a condition for every element.
                for call in reversed([*walk.always_evaluated(expr)]):
                    if _is_elementary(call) and (is_free or (loop.implicit and _is_own(call, own))):
                        body[at] = _with_routine(body[at], call)
        return (replace(loop, body=tuple(body)),)

    def large(nest: ir.Statement) -> Block:
        if program.estimate(partition.iterations((nest,), False)) < program.device.vectors_from:
            return (nest,)
        return walk.map_statements(_apart(program, (nest,)) if has_sums else (nest,), change)

    return tuple(new for statement in block for new in large(statement))


def with_threads_for_transforms(program: DeviceProgram, block: Block) -> Block:
    def change(expr: Expr) -> Expr:
        match expr:
            case ir.Call("xp", name, (ir.Whole(array) as given,), ()) if (
                re.fullmatch(r"fft\.i?r?fft[2n]?", name)
                and array.dtype in (FLOAT, ir.COMPLEX)
                and array.shape[1:]
                and program.elements(array) >= program.device.vectors_from
            ):
                return ir.Call("runtime", "fft_on_threads", (ir.Object(name[4:]), given))
        return expr

    return walk.map_statements(
        block, lambda s: walk.rewrite_in((s,), change) if isinstance(s, ir.Host) else (s,)
    )


def _can_use_vectors(program: DeviceProgram, loop: ir.For) -> bool:
    is_long = program.estimate(sizes.extent(loop)) >= program.device.shortest_vector
    return is_long and not walk.contains(loop.body, ir.For, ir.While)


def _is_elementary(expr: Expr) -> bool:
    return isinstance(expr, Op) and expr.name in _FUNCTIONS and folds.is_real(expr.dtype)


def _is_own(call: Expr, names: tuple[str, ...]) -> bool:
    return call.dtype != FLOAT or vars(call)["name"] in names


def _is_free_sum(loop: ir.For) -> bool:
    """One for each element of an array, as in a product, so that its rounding is passed on."""
    inner = (
        walk.find(loop.body, ir.For) if loop.implicit and walk.written_buffers(loop.body) else []
    )
    sums = (c for each in inner if each.implicit for c in each.carried if c.op == "add")
    return any(folds.is_real(c.var.dtype) for c in sums) or any(not n.parallel for n in inner)


def _apart(program: DeviceProgram, block: Block) -> Block:
    """`exp(x @ w)` as the sums and then a loop of calls, which can use vectors."""
    done: list[ir.Statement] = []
    for statement in block:
        loops, body = walk.unnest(statement)
        cut = max((at + 1 for at, s in enumerate(body) if isinstance(s, ir.For)), default=0)
        sums, rest = body[:cut], body[cut:]
        parts = (part for expr in walk.expressions(rest) for part in walk.parts(expr))
        shape = tuple(loop.stop for loop in loops)
        if not (
            loops
            and sums
            and all(loop.implicit and loop.parallel and loop.start == ir.ZERO for loop in loops)
            and any(map(_is_elementary, parts))
            and not (walk.written_buffers(sums) or walk.outer_assigned(sums))
            and not walk.contains(sums, ir.Alloc)
            and walk.is_rectangular(loops)
            and _can_use_vectors(program, replace(loops[-1], body=rest))
            and program.estimate(sizes.product(shape)) <= program.device.core_cache_bytes // 8
        ):
            done.append(walk.with_blocks(statement, partial(_apart, program)))
            continue
        index, origin = tuple(loop.var for loop in loops), statement.origin
        passed = sorted(walk.varying(sums) & walk.read_variables(rest), key=str)
        held = {var: program.buffer("sums", var.dtype, shape) for var in passed}
        stores = (ir.Store(buffer, index, var, origin=origin) for var, buffer in held.items())
        loads = (ir.Let(var, ir.Load(buffer, index), origin=origin) for var, buffer in held.items())
        done += (ir.Alloc(buffer, origin=origin) for buffer in held.values())
        done += walk.renest([replace(loop, carried=()) for loop in loops], (*sums, *stores))
        done += walk.renest(loops, (*loads, *rest))
    return tuple(done)


def _with_routine(statement: ir.Statement, call: Expr) -> ir.Statement:
    assert isinstance(call, Op)
    x = call.args[0] if call.dtype == FLOAT else Op("cast", call.args, FLOAT)
    if call.name in ("sin", "cos"):
        size = Op("absolute", (x,), FLOAT)
        ends = (_WIDEST_ANGLE, size), (size, Const(math.inf, FLOAT))
        is_wide = Op("bitwise_and", (*(Op("less", pair, BOOL) for pair in ends),), BOOL)
        x = Op("ensure", (x, sizes.negate(is_wide)), FLOAT)
    value = Op(f"simd_{call.name}", (x,), FLOAT)
    new = value if call.dtype == FLOAT else Op("cast", (value,), call.dtype)
    return walk.replaced_in(statement, call, new)
