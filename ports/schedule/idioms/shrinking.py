"""Lets a loop that keeps dropping elements, as with `z = z[keep]`, be one GPU kernel.

The arrays keep their length, and a mask says which elements are left. That is the same, provided
that all the arrays lose the same elements and that nothing depends on an element's position.
"""

from dataclasses import replace

from ports import ir
from ports.ir import folds, polyhedra, sizes, walk
from ports.ir.nodes import BOOL, INT, ONE, ZERO, Block, Buffer, Expr, Op, Statement, Var
from ports.ir.program import Program
from ports.schedule import temporaries
from ports.schedule.rebinding import renamings


class _Unsuitable(Exception):
    pass


def _insist(holds: object) -> None:
    if not holds:
        raise _Unsuitable


def _selection(statement: Statement) -> tuple[Buffer, Buffer, Buffer] | None:
    """(selected, values, mask) for `selected = values[mask]`."""
    match statement:
        case ir.Host((Buffer() as selected,), ir.Compress(ir.Whole(values), ir.Whole(mask))):
            return selected, values, mask
    return None


def mask_instead_of_shrinking(program: Program, block: Block) -> Block:
    for position, loop in enumerate(block):
        if isinstance(loop, ir.For | ir.While) and any(map(_selection, loop.body)):
            try:
                masked = _Masking(program, block[:position], loop, block[position + 1 :]).block()
            except _Unsuitable:
                continue
            return mask_instead_of_shrinking(program, masked)
    return block


class _Masking:
    def __init__(
        self, program: Program, before: Block, loop: ir.For | ir.While, after: Block
    ) -> None:
        self.program, self.before, self.loop, self.after = program, before, loop, after
        self.origin = loop.origin
        names = dict(renamings(loop.body[-1]))
        self.first = {n: array for s in before for n, array in renamings(s) if n in names}
        _insist(names and self.first.keys() == names.keys())
        _insist(all(len(name.shape) == 1 for name in names))
        self.size = next(iter(self.first.values())).shape[0]
        self.alive = self._array("alive", BOOL)
        self.count = program.variable("left")
        self.kept = {n: self._array(program.names.wanted[n.name], n.dtype) for n in names}
        # The arrays that hold only what is left now, each with its stand-in of full length.
        self.short: dict[Buffer, Buffer] = {}
        self.lengths: set[Expr] = set()
        self.orders: set[Buffer] = set()  # a scatter's record of which element came last

    def _array(self, name: str, dtype: str) -> Buffer:
        return self.program.buffer(name, dtype, (self.size,))

    def block(self) -> Block:
        self._insist_on_private_arrays()
        loop = replace(self.loop, body=self._body())
        gone = walk.declared([self.loop]) - walk.declared([loop])
        _insist(not walk.needs_host((loop,)))
        _insist(not gone & (walk.read_variables([loop]) | walk.used_buffers((loop,))))
        used = walk.used_buffers(self.after) | walk.host_buffers(self.program.outputs)
        ends = [
            ir.Host((name,), ir.Compress(ir.Whole(array), ir.Whole(self.alive)), origin=self.origin)
            for name, array in self.kept.items()
            if name in used
        ]
        before = [s for s in self.before if not dict(renamings(s)).keys() & self.first.keys()]
        for array in (*self.first.values(), *walk.declared(self.loop.body) - self.first.keys()):
            self.program.aliases.pop(array, None)  # type: ignore[arg-type]
        return (*before, *self._start(), loop, *ends, *self.after)

    def _insist_on_private_arrays(self) -> None:
        """Until it first shrinks a name is the first array itself, but here it is a copy."""
        program, rest = self.program, (self.loop, *self.after)
        seen = walk.used_buffers(rest) | walk.host_buffers(program.outputs)
        exposed = walk.written_buffers(rest) | walk.host_buffers(program.outputs)
        inputs = {item.holder for item in program.inputs}
        _insist(len({*self.first.values()}) == len(self.first))
        for name, first in self.first.items():
            group = program.aliases[name]
            _insist(group & (walk.declared(self.before) | inputs) == {name, first})
            _insist(not group & exposed or first not in seen | inputs)

    def _start(self) -> Block:
        reason, origin = "arrays that shrink together differ in length", self.origin
        same = sizes.all_of(*(sizes.equal(a.shape[0], self.size) for a in self.first.values()))
        return (
            *[ir.Require(same, reason, origin=origin)] * (same != ir.TRUE),
            ir.Let(self.count, self.size, origin=origin),
            ir.Alloc(self.alive, ir.TRUE, origin=origin),
            *(ir.Alloc(array, origin=origin) for array in self.kept.values()),
            *self._copies({self.kept[name]: first for name, first in self.first.items()}),
        )

    def _body(self) -> Block:
        body = self.loop.body
        selecting = [at for at, statement in enumerate(body) if _selection(statement)]
        until = selecting[-1] + 1
        earlier = self._statements(tuple(s for s in body[:until] if not _selection(s)), None)
        return earlier + self._drop(body[:until], selecting) + self._statements(body[until:], None)

    def _drop(self, block: Block, selecting: list[int]) -> Block:
        """What the selections of one iteration come to. From here on, only their results count."""
        i, masks, chosen = self.program.variable("i"), set(), {}
        for at in selecting:
            selected, values, mask = _selection(block[at])  # type: ignore[misc]
            elements = [self._element(block, at, ir.Load(array, (i,))) for array in (values, mask)]
            chosen[selected] = self._expr(elements[0], i)
            masks.add(self._expr(elements[1], i))
        _insist(len(masks) == 1)
        self.short, self.lengths, fresh, stores = {}, {array.shape[0] for array in chosen}, [], []
        for selected, value in chosen.items():
            free = {*self.kept.values()} - {*self.short.values()}
            if isinstance(value, ir.Load) and value.buffer in free:
                self.short[selected] = value.buffer
            else:
                array = self.short[selected] = self._array(selected.name, selected.dtype)
                fresh.append(ir.Alloc(array, origin=self.origin))
                stores.append(ir.Store(array, (i,), value, origin=self.origin))
        stores.append(ir.Store(self.alive, (i,), masks.pop(), origin=self.origin))
        j = self.program.variable("i")
        one = Op("cast", (ir.Load(self.alive, (j,)),), INT)
        left = ir.Reduce(folds.sum_of(INT), (j,), (self.size,), one, INT)
        return (*fresh, *self._each(i, (*stores,)), ir.Assign(self.count, left, origin=self.origin))

    def _element(self, block: Block, at: int, place: ir.Load) -> Expr:
        """What `place` held at a statement, in terms of what the arrays hold after the block."""
        _insist(not temporaries.disturbs(self.program, block[at + 1 :], place))
        return walk.rewrite(place, lambda part: self._traced(block, part))

    def _traced(self, block: Block, part: Expr) -> Expr:
        value = isinstance(part, ir.Load) and temporaries.still_defined_as(
            self.program, block, part
        )
        return walk.rewrite(value, lambda inner: self._traced(block, inner)) if value else part

    def _each(self, i: Var, body: Block) -> Block:
        guarded = ir.If(ir.Load(self.alive, (i,)), body, origin=body[0].origin)
        return walk.array_loops((i,), (self.size,), (guarded,), body[0].origin)

    def _copies(self, sources: dict[Buffer, Buffer]) -> Block:
        i = self.program.variable("i")
        stores = tuple(
            ir.Store(target, (i,), ir.Load(source, (i,)), origin=self.origin)
            for target, source in sources.items()
            if target is not source
        )
        return self._each(i, stores) if stores else ()

    def _statements(self, block: Block, i: Var | None) -> Block:
        """`i` counts through the elements that are left, in a loop around the block."""
        return tuple(new for statement in block for new in self._statement(statement, i))

    def _statement(self, statement: Statement, i: Var | None) -> Block:
        match statement:
            case ir.Host() if pairs := dict(renamings(statement)):
                return self._renamed(pairs)
            case ir.Let(var, ir.Size()) if var in self.lengths or self._is_selected(var):
                return ()
            case ir.Require(condition) if walk.variables(condition) & self.lengths:
                broken = sizes.negate(condition := self._expr(condition, i))
                # A kernel runs on after a failed guard, so this one must not bound an index.
                _insist(not polyhedra.possible([broken, sizes.at_most(ONE, self.count)]))
                return (replace(statement, condition=condition),) * polyhedra.possible([broken])
            case ir.Alloc(Buffer(name, dtype, (length,)) as array) if length in self.lengths:
                self.short[array] = Buffer(name, dtype, (self.size,))
                return (replace(statement, buffer=self.short[array]),)
            case ir.For(var, start, stop, body, implicit=True) if stop in self.lengths:
                _insist(i is None and start == ZERO)
                (loop,) = self._each(var, self._statements(body, var))
                return (replace(loop, parallel=statement.parallel),)  # type: ignore[call-arg]
            case ir.Atomic("max", array, index, order) if order == i:
                self.orders.add(array)
                return (replace(statement, index=tuple(self._expr(at, i) for at in index)),)
            case ir.Store(array, index, value) if array in self.short:
                _insist(index == (i,))
                return (replace(statement, buffer=self.short[array], value=self._expr(value, i)),)
        changed = walk.with_expressions(statement, lambda expr: self._expr(expr, i))
        return (walk.with_blocks(changed, lambda block: self._statements(block, i)),)

    def _is_selected(self, length: Var) -> bool:
        return any(
            found[0].shape == (length,) for found in map(_selection, self.loop.body) if found
        )

    def _renamed(self, pairs: dict[Buffer, Buffer]) -> Block:
        """An iteration starts by taking up the arrays, and ends by handing them on."""
        if {*pairs.values()} <= self.kept.keys():
            self.short |= {taken: self.kept[name] for taken, name in pairs.items()}
            self.lengths |= {taken.shape[0] for taken in pairs}
            return ()
        _insist(pairs.keys() == self.kept.keys() and {*pairs.values()} <= self.short.keys())
        sources = {self.kept[name]: self.short[array] for name, array in pairs.items()}
        _insist(len({*sources.values()}) == len(sources))
        _insist(all(old is new or new not in sources for old, new in sources.items()))
        return self._copies(sources)

    def _expr(self, expr: Expr, i: Var | None) -> Expr:
        match expr:
            case ir.Load(array, index) if array in self.short:
                _insist(index == (i,))
                return ir.Load(self.short[array], index)
            case Op("equal", (ir.Load(array) as last, order)) if (
                array in self.orders and order == i
            ):
                return replace(expr, args=(self._expr(last, i), order))
            case ir.Reduce(op, (index,), (extent,), body, dtype) if extent in self.lengths:
                _insist(i is None and not folds.has_reduction(body))
                here, nothing = ir.Load(self.alive, (index,)), folds.identity(op, dtype)
                term = sizes.select(here, self._expr(body, index), nothing)
                return replace(expr, extents=(self.size,), body=term)
            case Var():
                _insist(expr != i)
                return self.count if expr in self.lengths else expr
        return walk.with_operands(expr, lambda operand: self._expr(operand, i))
