"""The order in which a `cuda` kernel's work is regrouped and shared among its threads."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from ports import ir
from ports.ir import dependences, polyhedra, sizes, walk
from ports.ir.nodes import Block, Statement
from ports.ir.program import Program
from ports.schedule import batches, knobs, narrow_steps, recurrences, tallies, teams, time_tiles

_WORTH_COMPILING_FOR = 2**16  # iterations


def share(program: Program, kernel: ir.Kernel) -> Block:
    """Host statements that do what the kernel does, with the code of one thread in each kernel."""
    _learn_sizes(program)
    steps: Block = (kernel,)
    for change in (tallies.with_copies, _with_sizes, time_tiles.tiled, _for_threads):
        steps = _each_kernel(steps, partial(change, program))
    return steps


def _each_kernel(steps: Block, change: Callable[[ir.Kernel], Block]) -> Block:
    return walk.map_statements(steps, lambda s: change(s) if isinstance(s, ir.Kernel) else (s,))


def _for_threads(program: Program, kernel: ir.Kernel) -> Block:
    tally = tallies.kept_by_blocks(program, kernel)

    def finish(shared: ir.Kernel) -> Block:
        body = recurrences.in_registers(program, shared.body)
        body = tallies.in_shared_memory(program, body, tally) if tally else body
        return (replace(shared, body=_without_needless_clamps(program, body)),)

    kernel = narrow_steps.on_one_block(program, kernel)
    return _each_kernel(teams.shared(program, kernel, partial(batches.batched, program)), finish)


def _without_needless_clamps(program: Program, body: Block) -> Block:
    """For the reader: `max(n - 2, 0)` is `n - 2`, once a guard has made sure of `2 <= n`."""
    facts = [*dependences.size_guards(program)]
    facts += [sizes.below(ir.ZERO, setting.var) for setting in knobs.SETTINGS.values()]

    def unclamped(expr: ir.Expr) -> ir.Expr:
        match expr:
            case ir.Op("max", (size, ir.ZERO), ir.INT) if polyhedra.is_affine(size):
                return expr if polyhedra.possible([*facts, sizes.below(size, ir.ZERO)]) else size
        return expr

    for array in walk.used_buffers(body):
        array.shape = tuple(walk.rewrite(size, unclamped) for size in array.shape)
    return walk.map_expressions(body, lambda expr: walk.rewrite(expr, unclamped))


def _learn_sizes(program: Program) -> None:
    """A capture shows no number's value, but guards such as `n == u_rows` tell it.

    So does `n <= u_rows`, near enough, if `n` is where a loop stops.
    """
    hints = program.hints
    loops = [s for s in walk.statements(program.body) if isinstance(s, ir.For)]
    stops = walk.variables(*(n.stop for n in loops)) - walk.variables(*(n.start for n in loops))
    pairs: list[tuple[ir.Expr, ir.Expr]] = []
    for guard in dependences.size_guards(program):
        match guard:
            case ir.Op("equal", (left, right)):
                pairs = [(left, right), (right, left), *pairs]
            case ir.Op("less_equal", (left, right)) if left in stops and walk.variables(right):
                pairs.append((left, right))
    for unknown, known in pairs:
        if isinstance(unknown, ir.Var) and walk.variables(known) <= hints.keys():
            hints.setdefault(unknown, sizes.estimate(known, hints))


def _with_sizes(program: Program, kernel: ir.Kernel) -> Block:
    """Names the sizes that shape its parallel work, if that is large and alike at each launch."""
    steady = _steady_integers(program)
    small = sizes.estimate(kernel.work, program.hints) < _WORTH_COMPILING_FOR
    if small or not walk.variables(kernel.width) <= steady:
        return (kernel,)
    inner: list[Statement] = [
        *walk.statements(filter(walk.is_parallel, walk.statements(kernel.body)))
    ]
    lengths = [end for s in inner if isinstance(s, ir.For) for end in (s.start, s.stop)]
    lengths += [size for array in walk.used_buffers(kernel.body) for size in array.shape[1:]]
    found = walk.variables(kernel.width, *lengths) & steady
    return (replace(kernel, sizes=tuple(sorted(found, key=str))),)


def _steady_integers(program: Program) -> set[ir.Var]:
    """Those that follow from the arguments' numbers and shapes, and hold throughout a call."""
    changing = walk.varying(program.body)
    given = {item.holder for item in program.inputs if isinstance(item.holder, ir.Var)}
    steady = (given | walk.varying(program.prologue)) - changing
    for let in program.body:
        if isinstance(let, ir.Let) and _follows_from(let.value, steady):
            steady |= {let.var} - walk.assigned(program.body)
    return {var for var in steady if var.dtype == ir.INT}


def _follows_from(expr: ir.Expr, known: set[ir.Var]) -> bool:
    return all(isinstance(part, ir.Const | ir.Op) or part in known for part in walk.parts(expr))
