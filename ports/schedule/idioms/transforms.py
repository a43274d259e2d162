"""Spares a GPU the passes over memory that surround a large Fourier transform.

a = f(w); u = irfft2(a)          a, b = f(w), g(w)  # one pass
b = g(w); v = irfft2(b)    ->    u, v = unscaled irfft2(a), irfft2(b), which may spoil a and b
p = u * v                        p = (u * scale) * (v * scale)
"""

import re
from dataclasses import replace
from functools import partial

from ports import ir
from ports.ir import folds, sizes, walk
from ports.ir.nodes import Block, Buffer, Const, Expr, Load, Op, Statement
from ports.schedule.device import DeviceProgram

_NAME = re.compile(r"(?:scipy\.)?fft\.(?P<name>(?P<inverse>i?)(?P<real>r?)fft(?P<axes>[2n]?))")


def with_lean_transforms(program: DeviceProgram, block: Block) -> Block:
    block = tuple(walk.with_blocks(s, partial(with_lean_transforms, program)) for s in block)
    if not any(_transform(program, statement) for statement in block):
        return block
    block = _operands_together(program, block)
    for at in reversed(range(len(block))):
        if (name := _transform(program, block[at])) and name["inverse"]:
            block = _lean(program, block, at, name)
    return block


def _call(statement: Statement) -> Expr | None:
    match statement:
        case ir.Host((Buffer(),), ir.Call("runtime", "library_result", (_, call, _))):
            return call
    return None


def _transform(program: DeviceProgram, statement: Statement) -> re.Match[str] | None:
    match _call(statement):
        case ir.Call("xp", name, (ir.Whole(array), *_)):
            large = program.elements(array) >= program.device.lean_transforms_from
            return _NAME.fullmatch(name) if large else None
    return None


def _operands_together(program: DeviceProgram, block: Block) -> Block:
    """A new array is filled before the transforms that it does not need, next to another one."""
    done: list[Statement] = []
    for statement in block:
        done.append(statement)
        match done[-2:]:
            case ir.Alloc(array), ir.For(implicit=True) if walk.written_buffers(done[-1:]) == {
                array
            }:
                filling, at = (*done[-2:],), len(done) - 2
            case _:
                continue
        needed = walk.read_buffers(filling) | walk.read_variables(filling)
        while (
            at and _can_wait(program, done[at - 1]) and not needed & walk.declared([done[at - 1]])
        ):
            at -= 1
        earlier = tuple(done[max(at - 1, 0) : at])
        if walk.has_parallel_loop(earlier) and not walk.needs_host(filling):
            done[at:] = *filling, *done[at:-2]
    return tuple(done)


def _can_wait(program: DeviceProgram, statement: Statement) -> bool:
    if isinstance(statement, ir.Let):
        return isinstance(statement.value, ir.Size)
    return bool(_transform(program, statement)) and not walk.declared([statement]) & {
        *program.aliases
    }


def _lean(program: DeviceProgram, block: Block, at: int, name: re.Match[str]) -> Block:
    before, host, after = block[:at], block[at], block[at + 1 :]
    call = given = _call(host)
    assert isinstance(host, ir.Host) and isinstance(call, ir.Call) and given
    (result,), (operand, *_), keywords = host.targets, call.args, list(call.keywords)
    assert isinstance(result, Buffer) and isinstance(operand, ir.Whole)
    if call.args[2:] or any(keyword.name not in ("s", "n") for keyword in keywords):
        return block
    kept = walk.host_buffers(program.outputs) | {*program.aliases}
    # With `s`, that says how many axes there are.
    axes = {"": 1, "2": 2, "n": 0 if call.args[1:] or keywords else len(result.shape)}[name["axes"]]
    if axes and after and result not in kept and _is_only_loaded(result, after):
        keywords.append(ir.Keyword("norm", ir.Object("forward")))
        after = _with_scaled_loads(program, result, axes, after)
    is_new = any(isinstance(s, ir.Alloc) and s.buffer is operand.buffer for s in before)
    kept |= walk.used_buffers(after) | walk.host_buffers(walk.expressions(before))
    if name["real"] and is_new and operand.buffer not in kept:
        keywords.append(ir.Keyword("overwrite_x", ir.Object(True)))  # or else CuPy copies it
        call = replace(call, name=f"scipy.fft.{name['name']}")
    call = replace(call, keywords=(*keywords,))
    return *before, walk.replaced_in(host, given, call), *after


def _is_only_loaded(array: Buffer, block: Block) -> bool:
    taken = (e for e in walk.expressions(block) if not isinstance(e, ir.Size))
    return array not in walk.host_buffers(taken) | walk.written_buffers(block)


def _with_scaled_loads(program: DeviceProgram, array: Buffer, axes: int, block: Block) -> Block:
    real = folds.PART_TYPES.get(array.dtype, array.dtype)
    scale, count = program.variable("scale", real), sizes.product(array.shape[-axes:])

    def scaled(part: Expr) -> Expr:
        if not (isinstance(part, Load) and part.buffer is array):
            return part
        if array.dtype == real:
            return Op("multiply", (part, scale), real)
        halves = (
            Op("multiply", (Op(half, (part,), real), scale), real) for half in ("real", "imag")
        )
        return Op("complex", (*halves,), array.dtype)

    lengths = [at + 1 for at, s in enumerate(block) if walk.declared([s]) & walk.variables(count)]
    known, ratio = max(lengths, default=0), (Const(1.0, real), Op("cast", (count,), real))
    let = ir.Let(scale, Op("divide", ratio, real), origin=block[0].origin)
    return *block[:known], let, *walk.rewrite_in(block[known:], scaled)
