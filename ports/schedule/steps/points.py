"""Works out what the definitions give at one point of a grid, computing each value once.

Everything is evaluated, whatever the conditions round it were. So an index that is not sure to be
in bounds is clamped, and what comes of it is dropped by the condition that guarded it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ports import ir
from ports.ir import dependences, polyhedra, sizes, walk
from ports.ir.nodes import BOOL, INT, ONE, ZERO, Buffer, Const, Expr, Load, Op, Var
from ports.schedule.device import DeviceProgram
from ports.schedule.steps.versions import Definition, NotFusable, Versions, short_length

_WIDEST_RIM = 24
_FURTHEST = 6  # neighbour on a tile


@dataclass
class Grid:
    """Its points, and a number for each value that is computed at one of them."""

    program: DeviceProgram
    counters: tuple[Var, ...]
    extents: ir.Index
    values: dict[Var, Expr] = field(default_factory=dict)  # each uses only those before it
    names: dict[Var, str] = field(default_factory=dict)  # the user's
    shortest: dict[int, int] = field(default_factory=dict)  # what an axis is assumed to measure
    filled: dict[Expr, None] = field(default_factory=dict)  # sizes that are assumed not to be zero
    bounded: dict[Expr, Expr] = field(default_factory=dict)  # from zero to below this
    wrapped: dict[Expr, tuple[int, int]] = field(default_factory=dict)  # an axis and an offset
    _numbers: dict[object, Var] = field(default_factory=dict)

    def numbered(self, expr: Expr) -> Var:
        key = expr, *(repr(arg) for arg in walk.operands(expr) if isinstance(arg, Const))  # -0.0
        if key not in self._numbers:
            if len(self.values) > self.program.device.most_fused_values:
                raise NotFusable
            self._numbers[key] = var = Var(f"<{len(self.values)}>", expr.dtype)
            self.values[var] = expr
        return self._numbers[key]

    def assumptions(self, *others: Expr) -> list[Expr]:
        """Those that the port has not already made sure of."""
        long = (sizes.at_most(Const(n), self.extents[axis]) for axis, n in self.shortest.items())
        known, needed = [*dependences.size_guards(self.program)], list[Expr]()
        for condition in (*others, *long, *(sizes.at_most(ONE, size) for size in self.filled)):
            if polyhedra.possible([*known, *needed, sizes.negate(condition)]):
                needed.append(condition)
        return needed


class Point:
    """An `inner` one is as far from the edges as it takes to settle the conditions on its place."""

    def __init__(self, grid: Grid, versions: Versions, inner: bool) -> None:
        self.grid, self.versions, self.reach = grid, versions, _WIDEST_RIM if inner else 0
        self.margins = [[0, 0] for _ in grid.counters]  # before it and after it, along each axis
        self._guards = dependences.size_guards(grid.program)
        self._elements: dict[tuple[Buffer, ir.Index], Expr] = {}

    def value(self, expr: Expr, known: dict[Var, Expr]) -> Expr:
        """A constant, a variable, or a sum of those if it is an integer."""
        match expr:
            case Var():
                return known.get(expr, expr)
            case Load(buffer, index):
                return self.element(buffer, tuple(self.value(at, known) for at in index))
            case Op("select", (test, chosen, otherwise)):
                if isinstance(test := self.value(test, known), Const):
                    return self.value(chosen if test.value else otherwise, known)
                return self._select(test, self.value(chosen, known), self.value(otherwise, known))
            case Op(name, args, dtype):
                return self._operation(name, tuple(self.value(arg, known) for arg in args), dtype)
        return expr

    def element(self, buffer: Buffer, index: ir.Index) -> Expr:
        if (buffer, index) not in self._elements:
            definition = self.versions.definitions.get(buffer)
            found = self._defined(definition, buffer, index) if definition else None
            found = found or self.grid.numbered(Load(buffer, self._clamped(buffer, index)))
            if isinstance(found, Var):
                self.grid.names.setdefault(found, buffer.name)
            self._elements[buffer, index] = found
        return self._elements[buffer, index]

    def shape(self, buffer: Buffer) -> ir.Index:
        return tuple(self.value(size, {}) for size in self.versions.shape(buffer))

    def _defined(self, definition: Definition, version: Buffer, index: ir.Index) -> Expr:
        known: dict[Var, Expr] = dict(zip(definition.private, index, strict=False))
        own = index[len(definition.private) :]
        for span in definition.spans:
            known[span.loop.var] = sizes.subtract(own[span.axis], self.value(span.offset, known))
        if definition.previous is None:
            return self.value(definition.value, known)
        tests = [self.value(definition.condition, known)]
        for axis, at in definition.fixed.items():
            tests.append(self._operation("equal", (own[axis], self.value(at, known)), BOOL))
        for span in definition.spans:
            ends = span.offset, span.loop.start, span.loop.stop
            offset, start, stop = (self.value(end, known) for end in ends)
            start, stop, at = sizes.add(start, offset), sizes.add(stop, offset), own[span.axis]
            # What is read outside the array is dropped anyway, so its own edges need no test.
            if not self._sign(sizes.subtract(ZERO, start), anywhere=True):
                tests.append(self._operation("less_equal", (start, at), BOOL))
            if not self._sign(sizes.subtract(stop, self.shape(version)[span.axis]), anywhere=True):
                tests.append(self.below(at, stop))
        if (test := self.all_of(tests)) == ir.FALSE:
            return self.element(definition.previous, index)
        new = self.value(definition.value, known)
        if test == ir.TRUE:
            return new
        return self._select(test, new, self.element(definition.previous, index))

    def all_of(self, tests: Sequence[Expr]) -> Expr:
        whole: Expr = ir.FALSE if ir.FALSE in tests else ir.TRUE
        for test in tests:
            whole = self._operation("and", (whole, test), BOOL)
        return whole

    def below(self, left: Expr, right: Expr) -> Expr:
        return self._operation("less", (left, right), BOOL)

    def _clamped(self, buffer: Buffer, index: ir.Index) -> ir.Index:
        clamped = []
        for at, size in zip(index, self.shape(buffer), strict=True):
            if not self._sign(last := sizes.subtract(size, ONE)):
                if walk.variables(size) & self.grid.values.keys():
                    raise NotFusable
                self.grid.filled[size] = None
            within = self._sign(sizes.subtract(last, at))
            at = at if self._sign(at) else self.grid.numbered(Op("max", (at, ZERO), INT))
            clamped.append(at if within else self.grid.numbered(Op("min", (at, last), INT)))
        return tuple(clamped)

    def _operation(self, name: str, args: tuple[Expr, ...], dtype: str) -> Expr:
        op = Op(name, args, dtype)
        match op:
            case Op("cast", (Const(int(number), ir.INT),), ir.FLOAT):
                return Const(float(number), dtype)
            case Op("multiply", (Const(1), other) | (other, Const(1)), ir.FLOAT):
                return other
            case Op("logical_not", (Const() as test,)):
                return sizes.negate(test)
            case Op("and" | "or", (Const(holds), other) | (other, Const(holds)), ir.BOOL):
                return other if holds == (name == "and") else Const(holds, BOOL)
        if all(arg.dtype == INT for arg in args) and (simpler := self._on_integers(op)):
            return simpler
        var = self.grid.numbered(op)
        if name in ("remainder", "checked_index") and dtype == INT and self._is_positive(args[1]):
            self.grid.bounded[var] = args[1]
        return var

    def _is_positive(self, size: Expr) -> bool:
        return bool(self._sign(sizes.subtract(size, ONE), anywhere=True))

    def _on_integers(self, op: Op) -> Expr | None:
        if op.dtype == INT and (terms := sizes.terms(op)) != {op: 1}:
            return sizes.from_terms(terms)
        match op.name, op.args:
            case name, (left, right) if name in sizes.COMPARISONS:
                return self._compared(name, sizes.subtract(left, right))
            case "min" | "max", (left, right):
                if (larger := self._sign(sizes.subtract(left, right))) is not None:
                    return left if larger == (op.name == "max") else right
            case "remainder" | "checked_index", (at, size):
                for place in at, sizes.add(at, size):
                    if self._sign(place) and self.below(place, size) == ir.TRUE:
                        return place
        return None

    def _compared(self, name: str, gap: Expr) -> Const | None:
        if name in ("equal", "not_equal"):
            apart = self._sign(gap) is False or self._sign(sizes.subtract(ZERO, gap)) is False
            return Const(apart == (name == "not_equal"), BOOL) if apart or gap == ZERO else None
        sign = self._sign(gap if name in ("less", "greater_equal") else sizes.subtract(gap, ONE))
        return None if sign is None else Const(sign == name.startswith("greater"), BOOL)

    def _sign(self, gap: Expr, anywhere: bool = False) -> bool | None:
        """Whether it is zero or more. Unless that has to hold `anywhere`, margins may grow."""
        if (number := sizes.constant(gap)) is not None:
            return number >= 0
        grid, terms = self.grid, sizes.terms(gap)
        for atom, count in terms.items():
            axis = grid.counters.index(atom) if atom in grid.counters else None
            limit = grid.bounded.get(atom) if axis is None else grid.extents[axis]
            if limit is None or abs(count) != 1:
                continue
            rising = gap if count > 0 else sizes.subtract(Const(-1), gap)
            turn, reach = (
                sizes.subtract(atom, rising),
                0 if axis is None or anywhere else self.reach,
            )
            for side, distance in enumerate((turn, sizes.subtract(limit, turn))):
                if (margin := sizes.constant(distance)) is not None and margin <= reach:
                    if axis is not None:
                        self.margins[axis][side] = max(self.margins[axis][side], margin)
                    return (side == 0) == (count > 0)
            return None
        for axis, extent in enumerate(grid.extents):
            for sign, rising in (True, gap), (False, sizes.subtract(Const(-1), gap)):
                least = sizes.constant(sizes.subtract(extent, rising))
                if least is not None and least <= min(
                    _WIDEST_RIM, grid.program.estimate(extent) // 8 + 1
                ):
                    grid.shortest[axis] = max(grid.shortest.get(axis, 0), least)
                    return sign
        if walk.variables(gap) & grid.values.keys():
            return None
        return None if polyhedra.possible([*self._guards, sizes.below(gap, ZERO)]) else True

    def _select(self, test: Expr, chosen: Expr, otherwise: Expr) -> Expr:
        if chosen is otherwise:
            return chosen
        if chosen.dtype == INT and (rolled := self._rolled(test, chosen, otherwise)):
            return rolled
        return self.grid.numbered(Op("select", (test, chosen, otherwise), chosen.dtype))

    def _rolled(self, test: Expr, chosen: Expr, back: Expr) -> Expr | None:
        """`back + n if back < 0 else back` is in bounds, and two such shifts make one."""
        grid, size = self.grid, sizes.subtract(chosen, back)
        match grid.values.get(test) if isinstance(test, Var) else None:
            case Op("less", (at, shift)) if sizes.subtract(at, shift) == back:
                pass
            case _:
                return None
        axis, offset = grid.wrapped.get(at, (None, 0))
        axis = grid.counters.index(at) if at in grid.counters else axis
        if size != (grid.bounded.get(at) if axis is None else grid.extents[axis]):
            return None
        if not (self._sign(shift, True) and self._sign(sizes.subtract(size, shift), True)):
            return None
        moves = (sizes.constant(sizes.subtract(whole, shift)) for whole in (ZERO, size))
        if axis is None or (move := next((m for m in moves if m is not None), None)) is None:
            var = grid.numbered(Op("select", (test, chosen, back), INT))
        elif not (offset := offset + move):
            return grid.counters[axis]
        elif self._sign(sizes.subtract(size, Const(abs(offset))), True):
            near = sizes.add(grid.counters[axis], Const(offset))
            far = (sizes.subtract if offset > 0 else sizes.add)(near, size)
            fits = sizes.below(near, size) if offset > 0 else sizes.at_most(ZERO, near)
            var = grid.numbered(Op("select", (fits, near, far), INT))
            grid.wrapped[var] = axis, offset
        else:
            return None
        grid.bounded[var] = size
        return var


class Torus(Point):
    """A point that reads the `state` only at fixed offsets from itself, round the grid's edges."""

    def __init__(self, grid: Grid, versions: Versions, state: set[Buffer]) -> None:
        super().__init__(grid, versions, inner=False)
        self.state = state
        if any(walk.loads(check) for check, _ in versions.checks):  # a rim's values are wrong
            raise NotFusable

    def _defined(self, definition: Definition, version: Buffer, index: ir.Index) -> Expr:
        """`u[0] = u[1]` is taken as `u[i] = u[i + 1]`, where `i == 0`."""
        own, shape = index[len(definition.private) :], self.versions.shape(version)

        def relative(part: Expr) -> Expr:
            if not isinstance(part, Load) or not len(part.index) == len(shape) == len(index):
                return part
            moved = [*part.index]
            for axis, at in definition.fixed.items():
                if short_length(shape[axis]) is None and self.versions.shape(part.buffer) == shape:
                    gap = sizes.subtract(moved[axis], at)
                    if self._move(gap, shape[axis]) is not None:
                        moved[axis] = sizes.add(own[axis], gap)
            return Load(part.buffer, tuple(moved))

        value = walk.rewrite(definition.value, relative)
        return super()._defined(replace(definition, value=value), version, index)

    def _clamped(self, buffer: Buffer, index: ir.Index) -> ir.Index:
        if buffer not in self.state:
            return super()._clamped(buffer, index)
        grid, shape = self.grid, self.versions.shape(buffer)
        long = [axis for axis, size in enumerate(shape) if short_length(size) is None]
        if tuple(shape[axis] for axis in long) != grid.extents:
            raise NotFusable
        places = [*index]
        for axis, counter, extent in zip(long, grid.counters, grid.extents, strict=True):
            if (move := self._move(sizes.subtract(index[axis], counter), extent)) is None:
                raise NotFusable
            near = Op("remainder", (sizes.add(counter, Const(move)), extent), INT)
            places[axis] = near if move else counter
        for axis in set(range(len(shape))) - set(long):
            if sizes.constant(index[axis]) not in range(short_length(shape[axis]) or 0):
                raise NotFusable
        return tuple(places)

    def _move(self, gap: Expr, extent: Expr) -> int | None:
        """The short move that always ends where one by `gap` does, if the axis wraps round."""
        for atom, count in sizes.terms(gap).items():
            match self.grid.values.get(atom) if isinstance(atom, Var) and count == 1 else None:
                case Op("select", (_, *ways)):
                    pass
                case Op("remainder", (*ways, size)) if size == extent:
                    pass
                case _:
                    continue
            rest = sizes.subtract(gap, atom)
            found = {self._move(sizes.add(rest, way), extent) for way in ways}
            return found.pop() if len(found) == 1 else None
        moves = map(sizes.constant, (gap, sizes.subtract(gap, extent), sizes.add(gap, extent)))
        return next((move for move in moves if move is not None and abs(move) <= _FURTHEST), None)
