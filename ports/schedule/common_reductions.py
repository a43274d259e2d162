"""A reduction that was already made, as `std` makes that of `mean`, is copied instead."""

from dataclasses import dataclass, replace
from functools import partial

from ports import ir
from ports.ir import sizes, walk
from ports.ir.nodes import Block, Expr, Statement, Var
from ports.ir.program import Program
from ports.schedule.temporaries import definition_of, disturbs


@dataclass(frozen=True)
class _Made:
    """`result = value`, in loops over the whole of an array or in none."""

    loops: list[ir.For]
    result: Expr
    value: Expr

    @property
    def counters(self) -> list[Var]:
        inner = [part for part in walk.parts(self.value) if isinstance(part, ir.Reduce)]
        return [loop.var for loop in self.loops] + [i for part in inner for i in part.indices]

    def as_result_of(self, other: "_Made") -> Expr | None:
        """This result in the other's loops, if the two differ only in their counters' names."""
        ranges = [[loop.stop for loop in made.loops] for made in (self, other)]
        if ranges[0] != ranges[1] or len(self.counters) != len(other.counters):
            return None
        names = dict(zip(self.counters, other.counters, strict=True))

        def renamed(part: Expr) -> Expr:
            if isinstance(part, ir.Reduce):
                return replace(part, indices=tuple(names[index] for index in part.indices))
            return part

        same = walk.rewrite(sizes.substitute(self.value, names), renamed) == other.value
        return sizes.substitute(self.result, names) if same else None


def share_reductions(program: Program, block: Block) -> Block:
    valid: list[_Made] = []
    done = []
    for statement in block:
        statement = walk.with_blocks(statement, partial(share_reductions, program))
        stale = partial(disturbs, program, (statement,))
        valid = [made for made in valid if not (stale(made.result) or stale(made.value))]
        if (new := _reduction(statement)) and not stale(new.value):
            if known := next(filter(None, (made.as_result_of(new) for made in valid)), None):
                copy = partial(walk.replaced, old=new.value, new=known)
                (statement,) = walk.map_expressions((statement,), copy)
            else:
                valid.append(new)
        done.append(statement)
    return tuple(done)


def _reduction(statement: Statement) -> _Made | None:
    made = _Made([], statement.var, statement.value) if isinstance(statement, ir.Let) else None
    for buffer in walk.written_buffers([statement]):
        if found := definition_of(statement, buffer):
            made = _Made(found.loops, ir.Load(buffer, found.store.index), found.store.value)
    return made if made and len(made.counters) > len(made.loops) else None
