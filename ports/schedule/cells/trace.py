"""Follows a loop's body, with each local replaced by the expression that it holds there."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, islice

from ports import ir
from ports.ir import sizes, walk
from ports.ir.nodes import Block, Expr, Statement, Var
from ports.ir.program import Program

Values = dict[Expr, Expr]  # of variables, and of the fixed elements of local arrays
_SHORT = 4  # elements, in an array that is followed from its start
_MOST_PARTS = 600  # in a value that is followed; each use of a variable may double it


@dataclass(frozen=True)
class Step:
    statement: Statement
    values: Values
    conditions: tuple[Expr, ...]  # under which it runs
    loops: walk.Loops  # around it, from the traced one inwards

    def closed(self, expr: Expr) -> Expr:
        return _closed(expr, self.values)


def _closed(expr: Expr, values: Values) -> Expr:
    if isinstance(expr, Var | ir.Load) and expr in values:
        return values[expr]
    return walk.with_operands(expr, lambda operand: _closed(operand, values))


class Trace:
    def __init__(self, program: Program, loop: ir.For) -> None:
        self.loop, self.locals = loop, walk.declared(loop.body)
        self._varying, self._carried = walk.varying((loop,)), {*walk.outer_assigned(loop.body)}
        allocated = {item for item in self.locals if isinstance(item, ir.Buffer)}
        self._written = program.with_aliases(walk.written_buffers(loop.body)) | allocated
        self._numbers = count()

    def is_invariant(self, expr: Expr, but: Var | None = None) -> bool:
        """Whether it is the same throughout the loop, for any one value of `but`."""
        return (
            all(
                part == but or not (part in self._varying or part.name.startswith("<"))
                for part in walk.variables(expr)
            )
            and not walk.buffers([expr]) & self._written
        )

    def steps(self, given: Values) -> Iterator[Step]:
        return self._block(self.loop.body, dict(given), (), (self.loop,))

    def _unknown(self, like: Expr) -> Var:
        return Var(f"<{next(self._numbers)}>", like.dtype)

    def _held(self, value: Expr) -> Expr:
        """What may change before it is used is not followed."""
        is_long = any(islice(walk.parts(value), _MOST_PARTS, None))
        if is_long or walk.buffers([value]) & self._written:
            return self._unknown(value)
        return self._unknown(value) if walk.variables(value) & self._carried else value

    def _forget(self, values: Values, block: Block) -> None:
        changed = walk.assigned(block) | walk.written_buffers(block) | walk.declared(block)
        for name in values:
            if getattr(name, "buffer", name) in changed:
                values[name] = self._unknown(name)

    def _block(
        self, block: Block, values: Values, conditions: tuple[Expr, ...], loops: walk.Loops
    ) -> Iterator[Step]:
        for statement in block:
            if isinstance(statement, ir.For | ir.While):
                self._forget(values, statement.body)
            yield (step := Step(statement, dict(values), conditions, loops))
            match statement:
                case ir.Let(var, value) | ir.Assign(var, value) if var in self.locals:
                    values[var] = self._held(step.closed(value))
                case ir.Store(buffer, index, value) if buffer in self.locals and all(
                    isinstance(at, ir.Const) for at in index
                ):
                    values[statement.place] = self._held(step.closed(value))
                case ir.Alloc(ir.Buffer(shape=(ir.Const(int(n)),)) as array, fill) if n <= _SHORT:
                    places = (ir.Load(array, (ir.Const(at),)) for at in range(n))
                    values |= {place: fill or self._unknown(place) for place in places}
                case ir.If(condition, body, orelse):
                    test, chosen, others = step.closed(condition), dict(values), dict(values)
                    yield from self._block(body, chosen, (*conditions, test), loops)
                    yield from self._block(orelse, others, (*conditions, sizes.negate(test)), loops)
                    for name in values:
                        one, two = chosen[name], others[name]
                        values[name] = (
                            one if one is two else self._held(sizes.select(test, one, two))
                        )
                case ir.For(body=body) | ir.While(body=body):
                    inside = (*loops, statement) if isinstance(statement, ir.For) else loops
                    yield from self._block(body, dict(values), conditions, inside)
                    self._forget(values, body)
                case _:
                    self._forget(values, (statement,))
