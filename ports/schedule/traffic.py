"""Which parts of a program's arrays have to go to the device, and which have to come back."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import reduce

from ports import ir
from ports.ir import polyhedra, sizes, walk
from ports.ir.nodes import ONE, ZERO, Block, Buffer, Expr, Var
from ports.ir.program import Program

Range = tuple[Expr, Expr]  # start and stop
Box = tuple[Range, ...]

_FEW_ROWS = 8  # leaving out no more than these is not worth a word


@dataclass(frozen=True)
class Access:
    element: ir.Load | ir.Store | ir.Atomic
    loops: walk.Loops  # around it, outermost first


@dataclass
class Traffic:
    """An array that is not named goes up whole, and comes back whole if it is changed."""

    unread: list[Buffer] = field(default_factory=list)
    used: dict[Buffer, Box] = field(default_factory=dict)
    written: dict[Buffer, Box] = field(default_factory=dict)


def accesses(block: Block) -> Iterator[Access]:
    """In the order in which they first happen."""
    for statement, loops in walk.in_loops(block):
        for expr in walk.own_expressions(statement):
            yield from (Access(load, loops) for load in walk.loads(expr))
        if isinstance(statement, ir.Store | ir.Atomic):
            yield Access(statement, loops)


def lengths_read(program: Program) -> dict[Var, ir.Size]:
    """The lengths of the inputs, by the variables that the prologue gives them."""
    inputs = {item.holder for item in program.inputs}
    reads = {let.var: let.value for let in walk.find(program.prologue, ir.Let)}
    return {v: n for v, n in reads.items() if isinstance(n, ir.Size) and n.array.buffer in inputs}


def _unpacked(output: Expr) -> list[Expr]:
    """What is handed back, taken out of its tuples."""
    if isinstance(output, ir.Pack) and output.kind == "tuple":
        return [part for item in output.items for part in _unpacked(item)]
    return [output]


def find_traffic(program: Program) -> Traffic:
    """The bounds use only the program's numbers, and the lengths that its prologue reads."""
    return _Finder(program).traffic()


class _Finder:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.block = program.prologue + program.body
        numbers = {item.holder for item in program.inputs if isinstance(item.holder, Var)}
        self.known = {*lengths_read(program), *numbers} - walk.assigned(self.block)
        self.varying = walk.varying(self.block) - self.known
        self.assumed = [s.condition for s in program.prologue if isinstance(s, ir.Require)]
        self.equals = dict(self._named_sizes())

    def _named_sizes(self) -> Iterator[tuple[Var, Expr]]:
        """Sizes that the host has checked. Where a check fails, the call ends there."""
        for statement in self.program.body:
            match statement:
                case ir.Let(var, ir.Op("ensure" | "in_range", (size, *_))):
                    if var not in walk.assigned(self.block):
                        yield var, size

    def traffic(self) -> Traffic:
        found, everything = Traffic(), list(accesses(self.block))
        for buffer in self._plain_inputs():
            own = [access for access in everything if access.element.buffer is buffer]
            stores = [access for access in own if not isinstance(access.element, ir.Load)]
            filled = self._filled_box(own[0]) if own else None
            if not own or (filled and not self._leading(filled, buffer)):
                found.unread.append(buffer)
            elif filled and all(self._is_inside(access, filled) for access in own[1:]):
                found.unread.append(buffer)
                found.written[buffer] = self._leading(filled, buffer)
            else:
                for boxes, touching in (found.used, own), (found.written, stores):
                    if rows := self._rows(touching, buffer):
                        boxes[buffer] = (rows,)
        return found

    def _plain_inputs(self) -> Iterator[Buffer]:
        """Those that are only ever indexed, under their own name."""
        program = self.program
        exprs = [expr for expr in walk.expressions(self.block) if not isinstance(expr, ir.Size)]
        returned = [item for output in program.outputs for item in _unpacked(output)]
        others = [item for item in returned if not isinstance(item, ir.Whole)]
        taken = walk.host_buffers(exprs) | walk.buffers(others) | walk.declared(self.block)
        for item in program.inputs:
            if isinstance(item.holder, Buffer) and item.holder not in {*taken, *program.aliases}:
                yield item.holder

    def _filled_box(self, first: Access) -> Box | None:
        """What this access is sure to have stored to, before anything else touches the array."""
        store, loops = first.element, first.loops
        if not isinstance(store, ir.Store) or not self._stores_alone(store, loops):
            return None
        left: dict[Expr, ir.For] = {loop.var: loop for loop in loops}
        box = []
        for at in store.index:
            counters = [atom for atom in sizes.terms(at) if atom in left]
            loop = left.pop(counters[0]) if counters else None
            offset = sizes.subtract(at, loop.var) if loop else at
            ends = (loop.start, loop.stop) if loop else (ZERO, ONE)
            start, stop = (self._in_known(sizes.add(end, offset)) for end in ends)
            if start is None or stop is None:
                return None
            box.append((start, stop))
        return None if left else tuple(box)

    def _stores_alone(self, store: ir.Store, loops: walk.Loops) -> bool:
        """Whether it runs in every iteration, and they touch only the elements that they store."""
        block = [inner for s in self.program.body for inner in _unwrapped(s)]
        for step in (*loops, store):
            if not any(statement is step for statement in block):
                return False
            block = [inner for s in getattr(step, "body", ()) for inner in _unwrapped(s)]
        nest = [a.element for a in accesses(loops[:1]) if a.element.buffer is store.buffer]
        innermost = [a.element for a in accesses(loops[-1:]) if a.element.buffer is store.buffer]
        return (
            len(nest) == len(innermost)
            and all(element.index == store.index for element in nest)
            and all(loop.step == ONE for loop in loops)
            and not any(walk.leaves_loop(loop.body) for loop in loops)
        )

    def _in_known(self, expr: Expr) -> Expr | None:
        for _ in self.equals:
            expr = sizes.substitute(expr, self.equals)
        return expr if polyhedra.is_affine(expr) and walk.variables(expr) <= self.known else None

    def _range(self, access: Access, axis: int) -> Range | None:
        at, varying = access.element.index[axis], self.varying - self.equals.keys()
        low, high = (sizes.bound(at, access.loops, varying, upper) for upper in (False, True))
        start, stop = low and self._in_known(low), high and self._in_known(sizes.add(high, ONE))
        return (start, stop) if start and stop else None

    def _proves(self, condition: Expr) -> bool:
        return not polyhedra.possible([*self.assumed, sizes.negate(condition)])

    def _covers(self, outer: Range, inner: Range | None) -> bool:
        return inner is not None and self._proves(
            sizes.all_of(sizes.at_most(outer[0], inner[0]), sizes.at_most(inner[1], outer[1]))
        )

    def _leading(self, box: Box, buffer: Buffer) -> Box:
        """Without the last axes, where it takes all of them."""
        while box and self._covers(box[-1], (ZERO, buffer.shape[len(box) - 1])):
            box = box[:-1]
        return box

    def _is_inside(self, access: Access, box: Box) -> bool:
        return all(self._covers(span, self._range(access, axis)) for axis, span in enumerate(box))

    def _rows(self, found: list[Access], buffer: Buffer) -> Range | None:
        """The rows that hold all these accesses, unless that is sure to be nearly all."""
        ranges = list(dict.fromkeys(self._range(access, 0) for access in found))
        known = [span for span in ranges if span]
        if not known or len(known) < len(ranges):
            return None
        few = ir.Const(_FEW_ROWS)
        if any(self._covers(span, (few, sizes.subtract(buffer.shape[0], few))) for span in known):
            return None
        starts, stops = (dict.fromkeys(ends) for ends in zip(*known, strict=True))
        return reduce(sizes.smaller, starts), reduce(sizes.larger, stops)


def _unwrapped(statement: ir.Statement) -> Block:
    return statement.body if isinstance(statement, ir.Kernel) else (statement,)
