"""What a scheduled program makes of each line, and whether it is worth being a port."""

from typing import Literal

from ports.facts import Region
from ports.kernels import ir, walk
from ports.kernels.program import Program
from ports.port import Declined, LineNote

_Kind = Literal["parallel", "sequential", "library", "host"]


def line_notes(program: Program) -> tuple[LineNote, ...]:
    notes: dict[ir.Origin, LineNote] = {}

    def note(origin: ir.Origin, kind: _Kind, text: str) -> None:
        if origin not in notes or notes[origin].kind == "host":
            notes[origin] = LineNote(origin.file, origin.line, kind, text)

    def visit(block: ir.Block, in_kernel: bool) -> None:
        for statement in block:
            origin = statement.origin
            match statement:
                case ir.For(parallel=True, implicit=False):
                    folded = sorted({program.names.wanted[c.var.name] for c in statement.carried})
                    words = ["iterations run in parallel", statement.note]
                    words += [f"combining {', '.join(folded)}"] * bool(folded)
                    note(origin, "parallel", ", ".join(filter(None, words)))
                case ir.For(implicit=False):
                    note(origin, "sequential", f"runs in order: {statement.note}")
                case ir.While():
                    note(
                        origin,
                        "sequential",
                        "runs in order: each round decides whether there is another",
                    )
                case ir.For(parallel=True):
                    for inner in (statement, *walk.statements(statement.body)):
                        if isinstance(inner, ir.For | ir.Store) and getattr(
                            inner, "implicit", True
                        ):
                            note(inner.origin, "parallel", "elements are computed in parallel")
                case ir.Host(library=library) if library:
                    note(origin, "library", f"{library} is called between the kernels")
                case ir.Let() | ir.Assign() | ir.Store() if not in_kernel and not isinstance(
                    statement.value, ir.Const | ir.Py
                ):
                    note(origin, "host", "runs as Python, between the kernels")
            for inner_block in walk.blocks(statement):
                visit(inner_block, in_kernel or isinstance(statement, ir.Kernel))

    visit(program.body, False)
    return tuple(notes[origin] for origin in sorted(notes))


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
            why = getattr(loop, "note", "") or "each round decides whether there is another"
            raise Declined(
                loop.origin.file, loop.origin.line, f"this loop would run on one GPU thread: {why}"
            )
