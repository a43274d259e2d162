"""Finds the sums in a nest of loops, and decides whether they may be computed ahead of it.

A sum is a `Reduce`, or a statement such as `c[i, j] += a[i, k] * b[k, j]` that loops repeat.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import takewhile

from ports import ir
from ports.ir import dependences, folds, polyhedra, sizes, walk
from ports.ir.dependences import Access, Assumptions, DependenceTest
from ports.ir.nodes import ZERO, Block, Expr, Op, Statement, Var
from ports.ir.program import Program
from ports.ir.walk import Loops

_LARGEST_FACTOR = 60  # parts in the value of a variable that a term is spelled out with
_Simple = ir.Let | ir.Assign | ir.Store


@dataclass(frozen=True)
class Sum:
    statement: _Simple
    loops: Loops  # around the statement, and then one for each index of a `Reduce`
    summed: frozenset[Var]
    term: Expr
    target: ir.Reduce | ir.Load | Var  # the statement adds each term to the last two

    @property
    def first_summed(self) -> int:
        return next(at for at, loop in enumerate(self.loops) if loop.var in self.summed)

    @property
    def places(self) -> list[ir.Load]:
        return walk.loads(self.term) + [self.target] * isinstance(self.target, ir.Load)  # type: ignore[list-item]


def _is_comparison(condition: Expr) -> bool:
    plain = isinstance(condition, Op) and condition.name in sizes.COMPARISONS
    return plain and polyhedra.is_affine(condition)


def sums_in(block: Block, loops: Loops, values: dict[Var, Expr]) -> Iterator[Sum]:
    """`values` are those of the variables that `loops` have declared, and never change."""
    assigned = walk.assigned(block)
    for statement in block:
        match statement:
            case ir.For() if not walk.leaves_loop(statement.body, ir.Break):
                yield from sums_in(statement.body, (*loops, statement), values)
            case ir.If(Op(name) as test, body, ()) if _is_comparison(test) and name != "equal":
                # Some of the sums may go unused, but none may lose terms.
                inner = sums_in(body, loops, values)
                yield from (found for found in inner if found.first_summed >= len(loops))
            case ir.Let() | ir.Assign() | ir.Store():
                for found in (
                    *_reductions(statement, statement.value, loops),
                    *_updates(statement, loops),
                ):
                    yield replace(found, term=sizes.substitute(found.term, values))
        if isinstance(statement, ir.Let) and statement.var not in assigned:
            value = sizes.substitute(statement.value, values)
            if sum(1 for _ in walk.parts(value)) <= _LARGEST_FACTOR:
                values = values | {statement.var: value}


def _reductions(statement: _Simple, expr: Expr, loops: Loops) -> Iterator[Sum]:
    """A `Reduce` is as loops around those inside it, as in `(a @ x).max()`."""
    if isinstance(expr, ir.Reduce):
        loops += tuple(
            ir.For(index, ZERO, extent, (), origin=statement.origin)
            for index, extent in zip(expr.indices, expr.extents, strict=True)
        )
        if expr.op == "add" and folds.is_float(expr.dtype):
            yield Sum(statement, loops, frozenset(expr.indices), expr.body, expr)
    for operand in walk.operands(expr):
        yield from _reductions(statement, operand, loops)


def _updates(statement: Statement, loops: Loops) -> Iterator[Sum]:
    target: ir.Load | Var
    if isinstance(statement, ir.Store):
        target = statement.place
        summing = [loop for loop in loops if loop.var not in walk.variables(target)]
    elif isinstance(statement, ir.Assign):
        target = statement.var
        summing = list(takewhile(lambda loop: _only_user(loop, statement), reversed(loops)))
    else:
        return
    update = dependences.as_update(target, statement.value)
    if summing and update and update[0] == "add" and folds.is_float(target.dtype):
        yield Sum(statement, loops, frozenset(loop.var for loop in summing), update[1], target)


def _only_user(loop: ir.For, update: ir.Assign) -> bool:
    return all(statement is update for statement in walk.mentions(loop)[update.var])


def swapped(block: Block, old: Statement, new: Block) -> Block:
    """With `new` in place of that very statement."""
    return tuple(
        done
        for statement in block
        for done in (
            new
            if statement is old
            else [walk.with_blocks(statement, lambda b: swapped(b, old, new))]
        )
    )


def straightened(found: Sum) -> tuple[Sum, dict[Var, Expr]]:
    """The sum with `j` counting from `i` where every index says `i + j`, as a slice's does.

    Also what each new counter is in terms of the old ones.
    """
    old: dict[Var, Expr] = {}
    new: dict[Var, Expr] = {}
    loops = []
    for loop in found.loops:
        indices = [sizes.substitute(at, old) for place in found.places for at in place.index]
        offsets = {sizes.subtract(at, loop.var) for at in indices if loop.var in walk.variables(at)}
        offset = offsets.pop() if len(offsets) == 1 else ZERO
        counters = walk.variables(offset) & {other.var for other in found.loops}
        if not (counters and counters <= old.keys() and polyhedra.is_affine(offset)):
            offset = ZERO
        start, stop = (sizes.add(sizes.substitute(e, old), offset) for e in (loop.start, loop.stop))
        loops.append(replace(loop, start=start, stop=stop))
        old[loop.var] = sizes.subtract(loop.var, offset)
        new[loop.var] = sizes.add(loop.var, sizes.substitute(offset, new))
    term, target = (sizes.substitute(expr, old) for expr in (found.term, found.target))
    return replace(found, loops=tuple(loops), term=term, target=target), new  # type: ignore[arg-type]


def can_move(program: Program, found: Sum, assumed: Assumptions) -> bool:
    """Whether the terms can all be computed before the loops, and be added in any order."""
    nest = found.loops[0]
    positions = [end for loop in found.loops for end in (loop.start, loop.stop)]
    positions += [at for place in found.places for at in place.index]
    changing = walk.varying((nest,)) - {loop.var for loop in found.loops}
    if walk.variables(found.term, *positions) & changing or any(map(walk.loads, positions)):
        return False
    if any(map(walk.can_fail, [found.term, *positions])) or folds.has_reduction(found.term):
        return False
    adds_later = isinstance(found.target, ir.Reduce) or _can_add_later(program, found, assumed)
    return adds_later and _reads_come_first(program, found, assumed)


def _reads_come_first(program: Program, found: Sum, assumed: Assumptions) -> bool:
    """Whether an element that a term reads is written only in later rounds of the outer loop."""
    nest, sources = found.loops[0], {load.buffer for load in walk.loads(found.term)}
    renamed = program.with_aliases(walk.written_buffers([nest])) & program.aliases.keys()
    if sources & (walk.declared([nest]) | renamed):
        return False
    inside = tuple(fact for loop in found.loops for fact in sizes.inside(loop))
    reads = [Access(load, False, inside, nest.origin) for load in walk.loads(found.term)]
    writes = [access for access in dependences.accesses((nest,)) if access.writes]
    not_later = sizes.at_most(nest.var, dependences.other(nest.var))
    return not any(DependenceTest((nest,), assumed).conflicts(writes, reads, not_later))


def _can_add_later(program: Program, found: Sum, assumed: Assumptions) -> bool:
    """Whether every term is added, and nothing in the summing loop sees the running total."""
    at, target = found.first_summed, found.target
    loop = found.loops[at]
    if any(walk.leaves_loop(inner.body, ir.Continue) for inner in found.loops[at:]):
        return False
    if not isinstance(target, ir.Load):
        return True
    if target.buffer in program.aliases or target.buffer in walk.declared([loop]):
        return False
    around = [*assumed, *(fact for outer in found.loops[:at] for fact in sizes.inside(outer))]
    every = list(dependences.accesses((loop,)))
    own = [access for access in every if access.writes and access.place == target]
    others = [access for access in every if access.update != "add"]
    return not any(DependenceTest((loop,), around).conflicts(own, others, ir.TRUE))
