"""What a scheduled program makes of each line, and whether it is worth being a port."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Literal

from ports import ir
from ports.facts import Region
from ports.ir import walk
from ports.ir.program import Program
from ports.port import Declined, LineNote

_Remark = tuple[ir.Origin, Literal["parallel", "sequential", "library", "host"], str]
_ELEMENTWISE = "elements are computed in parallel"
_WHY_INNER = "its iterations are independent, but a CPU's threads share only an outermost loop"
_WHY_WHILE = "each round decides whether there is another"


def line_notes(program: Program, on_gpu: bool) -> tuple[LineNote, ...]:
    """One for each line: on its loop, or else its library call, or else its arrays."""
    notes: dict[ir.Origin, LineNote] = {}
    remarks = _remarks(
        program, program.body if on_gpu else _as_on_cpu(program.body), in_kernel=False
    )
    for origin, kind, text in sorted(remarks, key=_precedence):
        notes.setdefault(origin, LineNote(origin.file, origin.line, kind, text))
    return tuple(notes[origin] for origin in sorted(notes))


def _as_on_cpu(block: ir.Block) -> ir.Block:
    """With only the loops that threads share marked parallel: those at the top of a kernel."""

    def alone(statement: ir.Statement) -> ir.Block:
        if isinstance(statement, ir.For) and statement.parallel:
            return (replace(statement, parallel=False, note=_WHY_INNER),)
        return (statement,)

    def inner_loops_alone(statement: ir.Statement) -> ir.Block:
        if not isinstance(statement, ir.Kernel):
            return (statement,)
        inside = partial(walk.map_statements, change=alone)
        return (
            replace(statement, body=tuple(walk.with_blocks(s, inside) for s in statement.body)),
        )

    return walk.map_statements(block, inner_loops_alone)


def _precedence(remark: _Remark) -> tuple[bool, ...]:
    _, kind, text = remark
    return kind == "host", text == _ELEMENTWISE, kind == "library"


def _remarks(program: Program, block: ir.Block, in_kernel: bool) -> Iterator[_Remark]:
    for statement in block:
        origin = statement.origin
        match statement:
            case ir.For(parallel=True, implicit=False):
                yield origin, "parallel", _how_parallel(program, statement)
            case ir.For(implicit=False):
                yield origin, "sequential", f"runs in order: {statement.note}"
            case ir.While():
                yield origin, "sequential", f"runs in order: {_WHY_WHILE}"
            case ir.For(parallel=True):
                for inner in walk.statements([statement]):
                    if isinstance(inner, ir.Store) or (
                        isinstance(inner, ir.For) and inner.implicit
                    ):
                        yield inner.origin, "parallel", _ELEMENTWISE
            case ir.Host(library=library) if library:
                yield origin, "library", f"{library} is called between the kernels"
            case ir.Let(value=value) | ir.Assign(value=value) | ir.Store(value=value):
                if not (in_kernel or isinstance(value, ir.Const | ir.HostExpr)):
                    yield origin, "host", "runs as Python, between the kernels"
        for body in walk.blocks(statement):
            yield from _remarks(program, body, in_kernel or isinstance(statement, ir.Kernel))


def _how_parallel(program: Program, loop: ir.For) -> str:
    folded = sorted({program.names.spoken(item.var.name) for item in loop.carried})
    combining = f"combining {', '.join(folded)}" if folded else ""
    return ", ".join(filter(None, ["iterations run in parallel", loop.note, combining]))


def _depth(block: ir.Block) -> int:
    return max(
        (
            _depth(inner) + isinstance(statement, ir.For | ir.While)
            for statement in block
            for inner in walk.blocks(statement)
        ),
        default=0,
    )


def _call_among_scalars(body: ir.Block) -> ir.Host | None:
    arrays = any(isinstance(item, ir.Buffer) for item in walk.declared(body))
    calls = [s for s in walk.statements(body) if isinstance(s, ir.Host) and s.library]
    whole = arrays or walk.contains(body, ir.Kernel) or walk.host_buffers(walk.expressions(body))
    return calls[0] if calls and not whole else None


def refuse_pointless(program: Program, region: Region, on_gpu: bool) -> None:
    everything = list(walk.statements(program.body))
    kernels = [s for s in everything if isinstance(s, ir.Kernel)]
    calls = [s for s in everything if isinstance(s, ir.Host) and s.library]
    for loop in everything:
        if isinstance(loop, ir.For | ir.While) and (call := _call_among_scalars(loop.body)):
            reason = (
                f"the loop calls {call.library} between single numbers, so it would stay Python"
            )
            raise Declined(call.origin.file, call.origin.line, reason)
    if not kernels and not (calls and on_gpu):
        what = "only calls NumPy's compiled routines" if calls else "has no loop or array operation"
        raise Declined(region.file, region.first_line, f"there is nothing to compile: it {what}")
    if not on_gpu:
        return
    serial = [kernel for kernel in kernels if not walk.has_parallel_loop(kernel.body)]
    deepest = max((_depth(kernel.body) for kernel in kernels if kernel not in serial), default=0)
    for kernel in serial:
        if _depth(kernel.body) >= deepest:
            loop = kernel.body[0]
            why = getattr(loop, "note", "") or _WHY_WHILE
            raise Declined(
                loop.origin.file, loop.origin.line, f"this loop would run on one GPU thread: {why}"
            )
