"""Keeps a GPU thread that walks through an array in order from waiting for memory at each step.

What an iteration has just stored stays in a variable for the next ones, and everything else is
loaded several iterations ahead. The arithmetic and its order are unchanged.
"""

from dataclasses import replace

from ports.kernels import ir, knobs, polyhedra, sizes, walk
from ports.kernels.ir import ONE, ZERO, Block, Const, Load, Statement
from ports.kernels.program import Program

_SHARED, _BREAK = False, True
_LONG = 32  # iterations
_FURTHEST = 4  # iterations back, of which the stores are remembered
_MOST_AHEAD = 12  # different elements that an iteration loads; each takes registers


def in_registers(program: Program, body: Block) -> Block:
    """`body` is the code of one thread."""

    def change(statement: Statement) -> Block:
        if isinstance(statement, ir.For) and _is_a_walk(program, statement, waits):
            return _Walk(program, statement).rewritten()
        return (statement,)

    waits = any(name.startswith("team_") for name in walk.operations(body))
    return walk.map_statements(body, change)


def _is_a_walk(program: Program, loop: ir.For, waits: bool) -> bool:
    straight = all(isinstance(s, ir.Let | ir.Assign | ir.Store) for s in loop.body)
    bounds_hold = not (
        walk.loads(loop.stop)
        or walk.can_fail(loop.stop)
        or walk.variables(loop.stop) & walk.assigned(loop.body)
    )
    if loop.parallel:
        return (
            _SHARED
            and waits
            and straight
            and bounds_hold
            and not any(name.startswith("team_") for name in walk.operations(loop.body))
            and all(b.home == "device" for b in walk.used_buffers(loop.body))
            and len({p for e in walk.expressions(loop.body) for p in walk.loads(e)}) <= 3
        )
    return (
        straight
        and bounds_hold
        and bool(loop.note)
        and not loop.parallel
        and loop.step == ONE
        and walk.contains(loop.body, ir.Store)
        and not any(name.startswith("team_") for name in walk.operations(loop.body))
        and sizes.estimate(sizes.extent(loop), program.hints) >= _LONG
    )


class _Walk:
    def __init__(self, program: Program, loop: ir.For) -> None:
        self.program, self.loop, self.origin = program, loop, loop.origin
        self.varying = walk.varying(loop.body)
        self.stored: dict[ir.Buffer, set[Load]] = {}
        for store in loop.body:
            if isinstance(store, ir.Store):
                self.stored.setdefault(store.buffer, set()).add(Load(store.buffer, store.index))
        self.ahead: dict[Load, ir.Buffer] = {}
        self.earlier: dict[Load, list[ir.Var]] = {}  # what the last iterations stored at a place
        self.latest: dict[Load, ir.Var] = {}  # what this one has
        self.touched: set[ir.Buffer] = set()
        self.turn = program.variable("turn")

    def rewritten(self) -> Block:
        loop, origin = self.loop, self.origin
        body = tuple(new for statement in loop.body for new in self._statement(statement))
        if not self.ahead and not self.earlier:
            return (loop,)
        before: list[Statement] = []
        for place, history in self.earlier.items():
            before += [
                ir.Let(var, self._at(place, sizes.subtract(loop.start, Const(back))), origin=origin)
                for back, var in enumerate(history, 1)
            ]
            moves = zip(history, [self.latest[place], *history], strict=False)
            body += tuple(ir.Assign(old, new, origin=origin) for old, new in reversed(list(moves)))
        runs = sizes.below(loop.start, loop.stop)
        return (ir.If(runs, (*before, self._in_stretches(body)), origin=origin),)

    def _in_stretches(self, body: Block) -> ir.For:
        loop, origin, length = self.loop, self.origin, knobs.AHEAD.var
        if not self.ahead:
            return replace(loop, body=body)
        first = self.program.variable(f"{self.program.names.wanted[loop.var.name]}_first")

        def stretch(work: Block) -> ir.For:
            position = ir.Let(
                loop.var, sizes.add(first, sizes.multiply(self.turn, loop.step)), origin=origin
            )
            past = ir.If(
                sizes.at_most(loop.stop, loop.var), (ir.Break(origin=origin),), origin=origin
            )
            if not _BREAK:
                return walk.unrolled(
                    self.turn,
                    length,
                    (position, ir.If(sizes.below(loop.var, loop.stop), work, origin=origin)),
                )
            return walk.unrolled(self.turn, length, (position, past, *work))

        rooms = [ir.Alloc(room, origin=origin) for room in self.ahead.values()]
        loads = tuple(
            ir.Store(room, (self.turn,), place, origin=origin) for place, room in self.ahead.items()
        )
        return replace(
            loop,
            var=first,
            step=sizes.multiply(length, loop.step),
            body=(*rooms, stretch(loads), stretch(body)),
        )

    def _statement(self, statement: Statement) -> Block:
        assert isinstance(statement, ir.Let | ir.Assign | ir.Store)
        value = statement.value
        for load in dict.fromkeys(p for p in walk.always_evaluated(value) if isinstance(p, Load)):
            value = walk.replaced(value, load, self._source(load))
        if isinstance(statement, ir.Store):
            place = Load(statement.buffer, statement.index)
            self.touched.add(place.buffer)
            if not self.loop.parallel and self._lag(place) == 0:
                var = self.latest[place] = self._variable(place, "now")
                return ir.Let(var, value, origin=statement.origin), replace(statement, value=var)
        return (replace(statement, value=value),)

    def _source(self, load: Load) -> ir.Expr:
        """Where the value of a load can be had sooner."""
        if not self._moves_steadily(load):
            return load
        lag = self._lag(load) if load.buffer in self.stored else -1
        if self.loop.parallel:
            lag = None if load.buffer in self.touched else -1
        if lag is None or lag > _FURTHEST:
            return load
        if lag > 0:
            (place,) = self.stored[load.buffer]
            history = self.earlier.setdefault(place, [])
            history += [self._variable(place, "back") for _ in range(lag - len(history))]
            return history[lag - 1]
        if lag == 0 and load.buffer in self.touched:
            (place,) = self.stored[load.buffer]
            return self.latest[place]
        if load not in self.ahead and len(self.ahead) < _MOST_AHEAD:
            name = self.program.names.fresh(f"{load.buffer.name}_ahead")
            self.ahead[load] = ir.Buffer(name, load.dtype, (knobs.AHEAD.var,), home="thread")
        return Load(self.ahead[load], (self.turn,)) if load in self.ahead else load

    def _moves_steadily(self, place: Load) -> bool:
        """Whether each iteration has an element of its own, at a position known beforehand."""
        known = not walk.variables(*place.index) & self.varying
        linear = all(
            polyhedra.is_affine(at)
            and all(
                atom == self.loop.var or self.loop.var not in walk.variables(atom)
                for atom in sizes.terms(at)
            )
            for at in place.index
        )
        return known and linear and any(self.loop.var in sizes.terms(at) for at in place.index)

    def _lag(self, load: Load) -> int | None:
        """How many iterations ago the loop stored this element. Negative if it has yet to."""
        place, *others = self.stored[load.buffer]
        if others or not self._moves_steadily(place):
            return None
        for lag in range(-_FURTHEST, _FURTHEST + 1):
            then = self._at(place, sizes.subtract(self.loop.var, Const(lag)))
            if all(
                sizes.subtract(a, b) == ZERO for a, b in zip(then.index, load.index, strict=True)
            ):
                return lag
        return None

    def _at(self, place: Load, position: ir.Expr) -> Load:
        moved = (sizes.substitute(at, {self.loop.var: position}) for at in place.index)
        return Load(place.buffer, tuple(moved))

    def _variable(self, place: Load, when: str) -> ir.Var:
        return self.program.variable(f"{place.buffer.name}_{when}", place.dtype)
