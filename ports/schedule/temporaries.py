"""Computes the elements of a temporary array where they are used, so that it is never stored."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from ports import ir
from ports.ir import dependences, sizes, walk
from ports.ir.dependences import Assumptions
from ports.ir.nodes import Block, Buffer, Expr, Var
from ports.ir.program import Program
from ports.schedule.device import DeviceProgram

LARGEST_COPY = 900  # parts, over all the copies of one expression
# In additions: what an operation costs.
_COSTS = {"sqrt": 10, "divide": 10, "power": 80} | dict.fromkeys((
    "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sin", "cos", "tan", "arcsin",
    "arccos", "arctan", "arctan2", "sinh", "cosh", "tanh", "hypot",
), 40)  # fmt: skip
_ROUNDS = Var("<rounds of a while loop>")


@dataclass(frozen=True)
class _Definition:
    """A nest that stores every element of a buffer."""

    loops: list[ir.For]
    store: ir.Store

    def at(self, index: ir.Index) -> Expr:
        given = zip(self.store.index, index, strict=True)
        return sizes.substitute(self.store.value, {v: at for v, at in given if isinstance(v, Var)})


@dataclass(frozen=True)
class _Use:
    position: int
    load: ir.Load
    extents: dict[Var, Expr]  # of the loops around it
    conditional: bool  # it is evaluated only if a test before it allows

    @property
    def once(self) -> bool:
        """Whether each element is read here at most once."""
        direct = {atom for index in self.load.index for atom in sizes.terms(index)}
        return self.extents.keys() <= direct and len(self.extents) <= len(self.load.index)


def inline_temporaries(program: DeviceProgram, block: Block, assumed: Assumptions = ()) -> Block:
    inside = partial(inline_temporaries, program)
    block = tuple(dependences.with_blocks(statement, assumed, inside) for statement in block)
    for buffer in [statement.buffer for statement in block if isinstance(statement, ir.Alloc)]:
        if buffer in program.aliases:
            continue
        while (merged := _merge_update(program, block, buffer, assumed)) is not None:
            block = merged
        if buffer not in walk.host_buffers(program.outputs):
            block = _inline(program, block, buffer, assumed) or block
    return block


def definition_of(statement: ir.Statement, buffer: Buffer) -> _Definition | None:
    loops, body = walk.unnest(statement)
    store = body[0] if len(body) == 1 else None
    if not isinstance(store, ir.Store) or store.buffer is not buffer:
        return None
    spans = [(loop.var, loop.stop) for loop in loops if loop.implicit and loop.parallel]
    axes = [
        pair for pair in zip(store.index, buffer.shape, strict=True) if pair != (ir.ZERO, ir.ONE)
    ]
    return _Definition(loops, store) if spans == axes and len(spans) == len(loops) else None


def _writers(block: Block, buffer: Buffer) -> list[int]:
    return [at for at, statement in enumerate(block) if buffer in walk.summary(statement).written]


def still_defined_as(program: Program, block: Block, place: ir.Load) -> Expr | None:
    """The expression that the block gave an element, if that has the same value at its end."""
    writers = _writers(block, place.buffer)
    definition = definition_of(block[writers[-1]], place.buffer) if writers else None
    if definition is None or disturbs(program, block[writers[-1] :], definition.store.value):
        return None
    changed = disturbs(program, block[writers[-1] + 1 :], place)
    return None if changed else definition.at(place.index)


def _merge_update(
    program: DeviceProgram, block: Block, buffer: Buffer, assumed: Assumptions
) -> Block | None:
    """`x = f(...)` and then `x[:] = g(x)`, as one definition."""
    writers = _writers(block, buffer)
    if len(writers) < 2 or not all(definition_of(block[at], buffer) for at in writers[:2]):
        return None
    first, second = writers[:2]
    if any(buffer in walk.summary(statement).whole for statement in block[:second]):
        return None
    old = Buffer(buffer.name, buffer.dtype, buffer.shape)

    def renamed(item: Any) -> Any:
        own = isinstance(item, ir.Load | ir.Store) and item.buffer is buffer
        return replace(item, buffer=old) if own else item

    definition = walk.map_statements(block[first : first + 1], lambda s: [renamed(s)])
    between = walk.rewrite_in(block[first + 1 : second + 1], renamed)
    return _inline(
        program, block[:first] + definition + between + block[second + 1 :], old, assumed
    )


def _inline(
    program: DeviceProgram, block: Block, buffer: Buffer, assumed: Assumptions
) -> Block | None:
    users = walk.users(block, buffer)
    writers = [at for at in users if buffer in walk.summary(block[at]).written]
    definition = definition_of(block[writers[0]], buffer) if len(writers) == 1 else None
    if definition is None or any(buffer in walk.summary(block[at]).whole for at in users):
        return None
    uses = [use for at in users for use in _uses(block[at], buffer, at, {})]
    if not uses or uses[0].position <= writers[0] or not _pays(program, definition, uses):
        return None
    start, last = writers[0], uses[-1].position
    if disturbs(program, block[start + 1 : last], definition.store.value):
        return None

    def expanded(part: Expr) -> Expr:
        own = isinstance(part, ir.Load) and part.buffer is buffer
        return definition.at(part.index) if own else part  # type: ignore[union-attr]

    readers = walk.rewrite_in(block[start + 1 : last + 1], expanded)
    if disturbs(program, readers[-1:], definition.store.value) and not _reads_first(
        readers[-1], assumed
    ):
        return None
    before = [s for s in block[:start] if not (isinstance(s, ir.Alloc) and s.buffer is buffer)]
    return (*before, *readers, *block[last + 1 :])


def _uses(
    statement: ir.Statement, buffer: Buffer, at: int, extents: dict[Var, Expr]
) -> Iterator[_Use]:
    def within(expr: Expr, around: dict[Var, Expr], conditional: bool) -> Iterator[_Use]:
        if isinstance(expr, ir.Load) and expr.buffer is buffer:
            yield _Use(at, expr, around, conditional)
        if isinstance(expr, ir.Reduce):
            around = around | dict(zip(expr.indices, expr.extents, strict=True))
        lazy = isinstance(expr, ir.Op) and expr.name in ("select", "and", "or")
        for position, operand in enumerate(walk.operands(expr)):
            yield from within(operand, around, conditional or (lazy and position > 0))

    if isinstance(statement, ir.For):
        inner = extents | {statement.var: sizes.extent(statement)}
    else:
        inner = extents | {_ROUNDS: _ROUNDS} if isinstance(statement, ir.While) else extents
    for expr in walk.own_expressions(statement):
        yield from within(expr, inner if isinstance(statement, ir.While) else extents, False)
    for child in (child for block in walk.blocks(statement) for child in block):
        yield from _uses(child, buffer, at, inner)


def _pays(program: DeviceProgram, definition: _Definition, uses: list[_Use]) -> bool:
    value = definition.store.value
    parts = list(walk.parts(value))
    costly = sum(isinstance(part, ir.Op) and part.name in _COSTS for part in set(parts))
    if walk.can_fail(value):  # every element has to be checked, whether or not it is used
        return False
    reduces = any(isinstance(part, ir.Reduce) for part in parts)
    # A reduction's loop runs ahead of its statement, where the test would not keep it in bounds.
    if reduces and any(use.conditional for use in uses):
        return False
    if reduces and len(uses) == 1 and uses[0].once:
        return True
    if len(parts) * len(uses) > LARGEST_COPY:
        return False
    reads = set(walk.loads(value))
    counters = {loop.var for loop in definition.loops}
    streams = len({load.buffer for load in reads if counters <= walk.variables(*load.index)})
    if not streams and _quicker_than_memory(program, definition, uses):
        return True
    if reduces:
        return False
    if not all(use.once for use in uses):
        return len(reads) <= 1 and not costly and len(parts) <= 12
    copies = len({(use.position, use.load) for use in uses})
    passes = len({use.position for use in uses})
    return copies == 1 or (costly * copies <= 3 and passes * streams <= streams + 1 + passes)


def _quicker_than_memory(program: DeviceProgram, definition: _Definition, uses: list[_Use]) -> bool:
    """For a large array that is made of small ones, as `x[:, None] - y` is."""
    size = program.elements(definition.store.buffer)
    extents = (extent for use in uses for extent in use.extents.values())
    if size < program.device.cache_elements or not program.was_captured(*extents):
        return False
    counts = {(use.position, use.load): sizes.product(use.extents.values()) for use in uses}
    repeats = sum(program.estimate(count) for count in counts.values()) / size
    recomputing = (repeats - 1) * _cost(program, definition.store.value)
    if definition.store.buffer.dtype in (ir.FLOAT, ir.COMPLEX):
        # A card with slow float64 has about four times the float32 for each byte that it moves.
        recomputing *= max(1, program.device.float64_slowdown // 8)
    return recomputing <= (repeats + 1) * program.device.memory_cost


def _cost(program: DeviceProgram, expr: Expr) -> int:
    if isinstance(expr, ir.Reduce):
        terms = program.estimate(sizes.product(expr.extents))
        return terms * (_cost(program, expr.body) + 1)
    return own_cost(expr) + sum(_cost(program, operand) for operand in set(walk.operands(expr)))


def own_cost(expr: Expr) -> int:
    return _COSTS.get(expr.name, 1) if isinstance(expr, ir.Op) else 0


def disturbs(program: Program, block: Block, value: Expr) -> bool:
    rebound = {item for item in walk.declared(block) if isinstance(item, Buffer)}
    written = program.with_aliases(walk.written_buffers(block)) | rebound
    stale = any(load.buffer in written for load in walk.loads(value))
    return stale or bool(walk.variables(value) & walk.assigned(block))


def _reads_first(statement: ir.Statement, assumed: Assumptions) -> bool:
    """Whether an array statement reads nothing that it has already overwritten."""
    nest, body = walk.unnest(statement)
    simple = nest and len(body) == 1 and isinstance(body[0], ir.Store)
    is_array_statement = bool(simple) and all(loop.implicit for loop in nest)
    return is_array_statement and dependences.all_independent((statement,), assumed)
