"""Keeps a GPU thread that walks through an array in order from waiting for memory at each step.

What an iteration has just stored stays in a variable for the next ones, and everything else is
loaded several iterations ahead. The arithmetic and its order are unchanged.
"""

from dataclasses import replace

from ports import ir
from ports.ir import knobs, polyhedra, sizes, walk
from ports.ir.nodes import ONE, ZERO, Block, Buffer, Const, Load, Statement, Var
from ports.schedule.device import DeviceProgram

_FURTHEST = 4  # iterations back, of which the stores are remembered
_AHEAD = knobs.AHEAD.var


def in_registers(program: DeviceProgram, body: Block) -> Block:
    """`body` is the code of one thread."""

    def change(statement: Statement) -> Block:
        if isinstance(statement, ir.For) and _is_a_walk(program, statement):
            return _Walk(program, statement).rewritten()
        return (statement,)

    return walk.map_statements(body, change)


def _is_a_walk(program: DeviceProgram, loop: ir.For) -> bool:
    """Whether it is long, has to run in order, and has neither branches nor a changing end."""
    return (
        bool(loop.note)
        and not loop.parallel
        and loop.step == ONE
        and all(isinstance(statement, ir.Let | ir.Assign | ir.Store) for statement in loop.body)
        and walk.contains(loop.body, ir.Store)
        and not walk.loads(loop.stop)
        and not walk.variables(loop.stop) & walk.assigned(loop.body)
        and program.estimate(sizes.extent(loop)) >= program.device.long_loop
    )


class _Walk:
    def __init__(self, program: DeviceProgram, loop: ir.For) -> None:
        self.program, self.loop, self.origin = program, loop, loop.origin
        self.varying = walk.varying(loop.body)
        self.stored: dict[Buffer, set[Load]] = {}
        for store in loop.body:
            if isinstance(store, ir.Store):
                self.stored.setdefault(store.buffer, set()).add(store.place)
        self.ahead: dict[Load, Buffer] = {}
        self.earlier: dict[Buffer, list[Var]] = {}  # what the last iterations stored
        self.latest: dict[Buffer, Var] = {}  # what this one has
        self.turn = program.variable("turn")

    def rewritten(self) -> Block:
        loop, origin = self.loop, self.origin
        body = tuple(new for statement in loop.body for new in self._statement(statement))
        if not self.ahead and not self.earlier:
            return (loop,)
        before: list[Statement] = []
        for array, history in self.earlier.items():
            before += [
                ir.Let(var, self._stored_at(array, loop.start, back), origin=origin)
                for back, var in enumerate(history, 1)
            ]
            moves = list(zip(history, [self.latest[array], *history], strict=False))
            body += tuple(ir.Assign(old, new, origin=origin) for old, new in reversed(moves))
        runs = sizes.below(loop.start, loop.stop)
        return (ir.If(runs, (*before, self._in_stretches(body)), origin=origin),)

    def _in_stretches(self, body: Block) -> ir.For:
        loop, origin = self.loop, self.origin
        if not self.ahead:
            return replace(loop, body=body)
        first = self.program.another(loop.var, "_first")

        def stretch(work: Block) -> ir.For:
            position = ir.Let(loop.var, sizes.add(first, self.turn), origin=origin)
            within = ir.If(sizes.below(loop.var, loop.stop), work, origin=origin)
            return walk.unrolled(self.turn, _AHEAD, (position, within))

        rooms = [ir.Alloc(room, origin=origin) for room in self.ahead.values()]
        loads = tuple(
            ir.Store(room, (self.turn,), place, origin=origin) for place, room in self.ahead.items()
        )
        return replace(loop, var=first, step=_AHEAD, body=(*rooms, stretch(loads), stretch(body)))

    def _statement(self, statement: Statement) -> Block:
        assert isinstance(statement, ir.Let | ir.Assign | ir.Store)
        value = statement.value
        for load in dict.fromkeys(p for p in walk.always_evaluated(value) if isinstance(p, Load)):
            value = walk.replaced(value, load, self._source(load))
        if isinstance(statement, ir.Store) and self._lag(statement.place) == 0:
            var = self.latest[statement.buffer] = self._variable(statement.buffer, "now")
            return ir.Let(var, value, origin=statement.origin), replace(statement, value=var)
        return (replace(statement, value=value),)

    def _source(self, load: Load) -> ir.Expr:
        """Where the value of a load can be had sooner."""
        array = load.buffer
        lag = self._lag(load) if array in self.stored else -1
        if lag is None or not self._moves_steadily(load):
            return load
        if lag > 0:
            history = self.earlier.setdefault(array, [])
            history += [self._variable(array, "back") for _ in range(lag - len(history))]
            return history[lag - 1]
        if lag == 0 and array in self.latest:
            return self.latest[array]
        if load not in self.ahead and len(self.ahead) < self.program.device.most_loads_ahead:
            name = self.program.names.fresh(f"{array.name}_ahead")
            self.ahead[load] = Buffer(name, load.dtype, (_AHEAD,), home="thread")
        return Load(self.ahead[load], (self.turn,)) if load in self.ahead else load

    def _moves_steadily(self, place: Load) -> bool:
        """Whether each iteration has an element of its own, at a position known beforehand."""
        counter, atoms = self.loop.var, {atom for at in place.index for atom in sizes.terms(at)}
        others = walk.variables(*atoms - {counter})
        affine = all(map(polyhedra.is_affine, place.index))
        return affine and counter in atoms and not others & {counter, *self.varying}

    def _lag(self, load: Load) -> int | None:
        """How many iterations ago the loop stored this element. Negative if it has yet to."""
        places = self.stored[load.buffer]
        if len(places) > 1 or not all(map(self._moves_steadily, places)):
            return None
        for lag in range(-_FURTHEST, _FURTHEST + 1):
            then = self._stored_at(load.buffer, self.loop.var, lag)
            if set(map(sizes.subtract, then.index, load.index)) == {ZERO}:
                return lag
        return None

    def _stored_at(self, array: Buffer, position: ir.Expr, back: int) -> Load:
        """The element that is stored `back` iterations before the one at `position`."""
        (place,) = self.stored[array]
        then = {self.loop.var: sizes.subtract(position, Const(back))}
        return Load(array, tuple(sizes.substitute(at, then) for at in place.index))

    def _variable(self, array: Buffer, when: str) -> Var:
        return self.program.variable(f"{array.name}_{when}", array.dtype)
