"""What a scheduled program makes of each line, and whether it is worth being a port."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

from ports import ir
from ports.facts import Region
from ports.ir import walk
from ports.ir.program import Program
from ports.port import Declined, LineNote
from ports.schedule.device import DeviceProgram
from ports.schedule.steady_calls import keeps_factors

_Remark = tuple[ir.Origin, Literal["parallel", "sequential", "library", "host"], str]
_ELEMENTWISE = "elements are computed in parallel"
_WHY_INNER = "its iterations are independent, but a CPU's threads share only an outermost loop"
_WHY_WHILE = "each round decides whether there is another"


def line_notes(program: DeviceProgram) -> tuple[LineNote, ...]:
    """One for each line: on its loop, or else its library call, or else its arrays."""
    notes: dict[ir.Origin, LineNote] = {}
    remarks = _remarks(program, program.body, depth=0)
    for origin, kind, text in sorted(remarks, key=_precedence):
        notes.setdefault(origin, LineNote(origin.file, origin.line, kind, text))
    return tuple(notes[origin] for origin in sorted(notes))


def _precedence(remark: _Remark) -> tuple[bool, ...]:
    _, kind, text = remark
    return kind == "host", text == _ELEMENTWISE, kind == "library"


def _remarks(program: DeviceProgram, block: ir.Block, depth: int) -> Iterator[_Remark]:
    """`depth` is 0 on the host, 1 at the top of a kernel, and more further in."""
    where = "" if program.device.has_cupy else ", on the CPU unless it is a matrix product"
    for statement in block:
        origin = statement.origin
        if (
            isinstance(statement, ir.For)
            and statement.parallel
            and depth > 1
            and not program.device.is_gpu
        ):
            statement = replace(statement, parallel=False, note=_WHY_INNER)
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
                yield origin, "library", f"{library} is called between the kernels{where}"
            case ir.Let(value=value) | ir.Assign(value=value) | ir.Store(value=value):
                if not (depth or isinstance(value, ir.Const | ir.HostExpr)):
                    yield origin, "host", "runs as Python, between the kernels"
        inside = depth + bool(depth or isinstance(statement, ir.Kernel))
        for body in walk.blocks(statement):
            yield from _remarks(program, body, inside)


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
    calls = [call for call in walk.find(body, ir.Host) if call.library]
    whole = arrays or walk.contains(body, ir.Kernel) or walk.host_buffers(walk.expressions(body))
    return calls[0] if calls and not whole else None


def refuse_pointless(program: DeviceProgram, region: Region) -> None:
    kernels, on_gpu = walk.find(program.body, ir.Kernel), program.device.is_gpu
    calls = [call for call in walk.find(program.body, ir.Host) if call.library]
    for loop in walk.statements(program.body):
        if isinstance(loop, ir.For | ir.While) and (call := _call_among_scalars(loop.body)):
            reason = (
                f"the loop calls {call.library} between single numbers, so it would stay Python"
            )
            raise Declined(call.origin.file, call.origin.line, reason)
    if not kernels and not (calls and (on_gpu or keeps_factors(program.body))):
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


def refuse_lost_view(program: Program, region: Region) -> None:
    """The loop can still run in batches, which leave its last round, and the view, to Python."""
    if program.loses_view:
        reason = "an attribute keeps a view of another array, for which a port would leave a copy"
        raise Declined(region.file, region.last_line, reason)
