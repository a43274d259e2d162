"""Restates statements as definitions: each store makes a new version of its array.

    u[1:-1] = f(u)      u_1[i] = f(u)[i - 1] if 1 <= i < n - 1 else u[i]
    u[0] = u[1]         u_2[i] = u_1[1] if i == 0 else u_1[i]

Each statement of a parallel loop can be taken by itself, as its iterations never meet. A variable
inside such a loop is an array with an element for each iteration. Short loops are unrolled.
"""

from dataclasses import dataclass, field, replace

from ports import ir
from ports.ir import sizes, walk
from ports.ir.nodes import INT, ZERO, Block, Buffer, Const, Expr, Load, Op, Var

SHORT = 32  # iterations of a loop, or elements along an axis, that can be written out
_MOST_DEFINITIONS = 2000


class NotFusable(Exception):
    pass


def short_length(size: Expr) -> int | None:
    length = sizes.constant(size)
    return length if length is not None and length <= SHORT else None


@dataclass(frozen=True)
class Span:
    """A loop whose counter is `offset` less than the position along `axis`."""

    loop: ir.For
    axis: int
    offset: Expr


@dataclass(frozen=True)
class Definition:
    """The first axes of an array that is made inside parallel loops are those loops' counters."""

    previous: Buffer | None  # None if the other elements were never set
    private: tuple[Var, ...]
    spans: tuple[Span, ...]  # each offset uses only the counters before it
    fixed: dict[int, Expr]  # the position along each other axis
    condition: Expr
    value: Expr


@dataclass(frozen=True)
class _Place:
    loops: walk.Loops = ()
    condition: Expr = ir.TRUE
    unrolled: dict[Var, Expr] = field(default_factory=dict)


class Versions:
    """An array that has no definition stands for its own contents before the statements ran."""

    def __init__(self, known: dict[Var, Expr]) -> None:
        self.known = known  # sizes whose values are assumed
        self.definitions: dict[Buffer, Definition] = {}
        self.latest: dict[Buffer | Var, Buffer | None] = {}
        self.checks: list[tuple[Expr, walk.Loops]] = []
        self._depths: dict[Buffer | Var, int] = {}  # the parallel loops round each declaration

    def shape(self, buffer: Buffer) -> ir.Index:
        return tuple(sizes.substitute(size, self.known) for size in buffer.shape)

    def assume_counting(self, vector: Buffer) -> None:
        """That each element is its own index, which a check makes sure of."""
        (size,), at = self.shape(vector), Var("<element>")
        if (length := sizes.constant(size)) is not None:
            tests = (sizes.equal(Load(vector, (Const(n),)), Const(n)) for n in range(length))
            self.checks.append((Op("ensure", (ZERO, sizes.all_of(*tests)), INT), ()))
            self._note(vector, Definition(None, (at,), (), {}, ir.TRUE, at))

    def add(self, block: Block, place: _Place | None = None) -> None:
        for statement in block:
            self._statement(statement, place or _Place())

    def _statement(self, statement: ir.Statement, place: _Place) -> None:
        match statement:
            case ir.Let(var, value):
                value = self._read(value, place)
                self._declare(var, place)
                self._define(var, (), value, place)
            case ir.Assign(var, value) if var in self._depths:
                self._define(var, (), self._read(value, place), place)
            case ir.Alloc(buffer, fill):
                self._declare(buffer, place)
                if fill:
                    own = tuple(loop.var for loop in place.loops)
                    self._note(buffer, Definition(None, own, (), {}, ir.TRUE, fill))
            case ir.Store(buffer, index, value):
                index = tuple(self._read(at, place) for at in index)
                self._define(buffer, index, self._read(value, place), place)
            case ir.Require(condition):
                self._read(Op("ensure", (ZERO, condition), INT), place)
            case ir.If(condition, body, orelse):
                test = self._read(condition, place)
                for block, holds in (body, test), (orelse, sizes.negate(test)):
                    self.add(block, replace(place, condition=sizes.all_of(place.condition, holds)))
            case ir.For():
                self._loop(statement, place)
            case _:
                raise NotFusable

    def _loop(self, loop: ir.For, place: _Place) -> None:
        start, stop = self._read(loop.start, place), self._read(loop.stop, place)
        first, end = sizes.constant(start), sizes.constant(stop)
        if loop.parallel and not loop.carried:
            inside = (*place.loops, replace(loop, start=start, stop=stop, body=()))
            self.add(loop.body, replace(place, loops=inside))
        elif first is None or end is None or end - first > SHORT:
            raise NotFusable
        else:
            for at in range(first, end):
                self.add(loop.body, replace(place, unrolled=place.unrolled | {loop.var: Const(at)}))

    def _read(self, expr: Expr, place: _Place) -> Expr:
        """In terms of the latest versions."""

        def latest(part: Expr) -> Expr:
            if isinstance(part, ir.HostExpr):
                raise NotFusable
            if isinstance(part, Op) and part.name == "min" and part.dtype == INT:
                return sizes.smaller(*part.args)  # a `zip`'s length, once the sizes are known
            item = part.buffer if isinstance(part, Load) else part
            if not isinstance(item, Buffer | Var) or item not in self.latest:
                return part
            if (version := self.latest[item]) is None:
                raise NotFusable
            own = (loop.var for loop in place.loops[: self._depths.get(item, 0)])
            return Load(version, (*own, *walk.operands(part)))

        expr = walk.rewrite(sizes.substitute(expr, self.known | place.unrolled), latest)
        if checks := [p for p in walk.parts(expr) if isinstance(p, Op) and p.name in ir.CHECKS]:
            if place.condition != ir.TRUE or not {*checks} <= {*walk.always_evaluated(expr)}:
                raise NotFusable
            self.checks += [(check, place.loops) for check in checks]
        return expr

    def _declare(self, item: Buffer | Var, place: _Place) -> None:
        self.latest[item], self._depths[item] = None, len(place.loops)

    def _define(self, item: Buffer | Var, index: ir.Index, value: Expr, place: _Place) -> None:
        depth = self._depths.get(item, 0)
        loops, fixed, spans = list(place.loops[depth:]), dict(enumerate(index)), []
        while loops:
            spans.append(span := _next_span(loops, fixed))
            loops = [loop for loop in loops if loop is not span.loop]
            del fixed[span.axis]
        previous = self.latest.get(item, item if isinstance(item, Buffer) else None)
        own = tuple(loop.var for loop in place.loops[:depth])
        self._note(item, Definition(previous, own, tuple(spans), fixed, place.condition, value))

    def _note(self, item: Buffer | Var, definition: Definition) -> None:
        if len(self.definitions) > _MOST_DEFINITIONS:
            raise NotFusable
        version = Buffer(item.name, item.dtype, item.shape if isinstance(item, Buffer) else ())
        self.latest[item], self.definitions[version] = version, definition


def _next_span(loops: list[ir.For], index: dict[int, Expr]) -> Span:
    """A loop that alone moves the store along some axis, one element at a time."""
    counters = {loop.var for loop in loops}
    for loop in loops:
        for axis, at in index.items():
            if not walk.variables(offset := sizes.subtract(at, loop.var)) & counters:
                return Span(loop, axis, offset)
    raise NotFusable
