"""Proves that a lowered program can be run on slabs of rows, and their outcomes put together.

The number of rows may bound loops and be the first length of arrays. Such arrays are indexed by
such a loop's counter, give or take a constant, or at one end; slabs then overlap by a halo. A
reduction over the rows is gathered in one pass over the data, for the next passes to use.
"""

from dataclasses import dataclass, replace
from math import prod

from ports import ir, ops
from ports.ir import folds, polyhedra, sizes, walk
from ports.ir.nodes import Block, Buffer, Expr, Statement, Var
from ports.ir.program import Program
from ports.ops.row import Split
from ports.schedule.traffic import accesses, lengths_read

# What joins the slabs' partial results, by NumPy's name for it.
_JOINS = {
    "add": "add", "wrapping_add": "add", "multiply": "multiply", "wrapping_multiply": "multiply",
    "minimum": "minimum", "maximum": "maximum", "or": "logical_or", "and": "logical_and",
}  # fmt: skip


@dataclass(frozen=True)
class RowSplit:
    arrays: tuple[Buffer, ...]  # the inputs that are cut
    halo: int
    passes: int
    row_results: tuple[int, ...]
    on_slab: Program | None  # what a slab runs, if that is not the program itself


class MixesRows(Exception):
    """Rows that may be far apart."""

    origin: ir.Origin | None = None


def largest_input(program: Program) -> int:
    held = (item for item in program.inputs if isinstance(item.holder, Buffer))
    return max((prod(item.facts.shape or ()) for item in held), default=0)


def find_row_split(program: Program) -> RowSplit:
    """Along the first axis of the largest input. Raises `MixesRows`."""
    inputs = [item for item in program.inputs if isinstance(item.holder, Buffer)]
    buffers = [item.holder for item in inputs if isinstance(item.holder, Buffer)]
    _require(buffers)
    counts = [prod(item.facts.shape or ()) for item in inputs]
    rows = buffers[counts.index(max(counts))].shape[0]
    # The call is streamed only if those that were as long when captured still are.
    alike = tuple(b for b in buffers if program.estimate(b.shape[0]) == program.estimate(rows))
    try:
        return _Prover(program, rows, alike).prove()
    except MixesRows:
        return _Prover(program, rows, tuple(b for b in alike if b.shape[0] == rows)).prove()


def _require(holds: object) -> None:
    if not holds:
        raise MixesRows


class _Prover:
    def __init__(self, program: Program, rows: Expr, cut: tuple[Buffer, ...]) -> None:
        self.program, self.rows, self.cut = program, rows, cut
        self.inputs = [item.holder for item in program.inputs if isinstance(item.holder, Buffer)]
        self.reads, firsts = lengths_read(program), [ir.Size(ir.Whole(array), 0) for array in cut]
        self.lengths = {var for var, size in self.reads.items() if size in firsts}  # all `rows`
        self.all_rows = program.variable("all_rows")
        self.halo = 0
        self.passes_before: dict[Var | Buffer, int] = {}  # each has its right value

    def prove(self) -> RowSplit:
        program = self.program
        _require(self.rows in self.lengths)
        _require(not (program.has_effects or program.attributes))
        changed = [item.holder for item in program.changed_inputs()]
        _require(all(buffer in self.cut for buffer in changed))
        for buffer in self.inputs:
            _require(self._has_rows(buffer) == (buffer in self.cut))
        for statement in program.prologue:
            is_length = isinstance(statement, ir.Let) and statement.var in self.reads
            _require(is_length or self._holds_for_more_rows(statement))
        _require(program.body)
        returned = ir.Host((), ir.Pack((program.result,), "tuple"), origin=program.body[-1].origin)
        *body, returning = self._gathered((*program.body, returned))
        (result,) = walk.operands(walk.own_expressions(returning)[0])
        with_rows = self._returned(result)
        totals = max(self.passes_before.values(), default=0)
        _require(
            not (totals and (self.halo or (walk.contains(body, ir.While) and self._waits(body))))
        )
        if program.aliases:  # what is proved of one name must then hold of any
            shared = program.aliases.keys() & with_rows.values()
            _require(not (totals or self.halo) and len(shared) < 2)
        written = (self.passes_before.get(b, 0) for b in (*with_rows.values(), *changed) if b)
        passes = max(totals, max(written, default=0) + 1)
        if self.all_rows in walk.read_variables([*body, returning]):
            count = ir.Call("runtime", "rows_in_all", (self.rows,))
            body.insert(0, ir.Host((self.all_rows,), count, origin=body[0].origin))
        is_same = (*body, result) == (*program.body, program.result)
        on_slab = None if is_same else replace(program, body=tuple(body), result=result)
        return RowSplit(self.cut, self.halo, passes, tuple(with_rows), on_slab)

    def _waits(self, body: list[Statement]) -> bool:
        """Whether a loop might never end, given the partial totals of an early pass."""
        return any(self._passes_before(s) for s in body if walk.contains([s], ir.While))

    def _gathered(self, block: Block) -> Block:
        """With each reduction over the rows followed by its total, which later statements use."""
        done: list[Statement] = []
        while block:
            statement, block = walk.rewrite_in(block[:1], self._with_all_rows)[0], block[1:]
            try:
                joined = self._reduction(statement, done) if block else None
                if block and not joined:
                    self._check((statement,), repeats=False)
            except MixesRows as mixes:
                mixes.origin = statement.origin
                raise
            done.append(statement)
            level = self._passes_before(statement)
            made = walk.declared([statement]) | walk.written_buffers([statement])
            self.passes_before |= dict.fromkeys(made | walk.varying((statement,)), level)
            if joined:
                partial, how = joined
                total, value = self._total_of(partial)
                given = value, ir.Object(how), ir.Const(level)
                call = ir.Call("runtime", "over_all_rows", given)
                done.append(ir.Host((total,), call, origin=statement.origin))
                self.passes_before[total], block = level + 1, _with_other(block, partial, total)
        return tuple(done)

    def _passes_before(self, statement: Statement) -> int:
        used = walk.read_variables([statement]) | walk.used_buffers((statement,))
        return max((self.passes_before.get(each, 0) for each in used), default=0)

    def _total_of(self, partial: Var | Buffer) -> tuple[Var | Buffer, Expr]:
        if isinstance(partial, Var):
            return self.program.another(partial, "_total"), ir.Box(partial, False, None)
        total = self.program.buffer(f"{partial.name}_total", partial.dtype, partial.shape)
        return total, ir.Whole(partial)

    def _with_all_rows(self, expr: Expr) -> Expr:
        """As a number, such as a mean's divisor, the count is that of the whole array."""
        match expr:
            case ir.Op("cast", (count,), dtype) if folds.is_float(dtype) and not walk.loads(count):
                return sizes.substitute(expr, dict.fromkeys(self.lengths, self.all_rows))
        return expr

    def _returned(self, result: Expr) -> dict[int, Buffer]:
        """The arrays with rows, by their places. Anything else must be the same for all slabs."""
        is_tuple = isinstance(result, ir.Pack) and result.kind == "tuple"
        found = {}
        for place, item in enumerate(walk.operands(result) if is_tuple else (result,)):
            if isinstance(item, ir.Whole) and self._has_rows(item.buffer):
                found[place] = item.buffer
            else:
                _require(self._is_free(item) and not any(map(self._has_rows, walk.buffers([item]))))
                _require(walk.host_buffers([item]).isdisjoint(self.inputs))
        wholes = [part for part in walk.parts(result) if isinstance(part, ir.Whole)]
        _require(len({*wholes}) == len(wholes))
        return found

    def _holds_for_more_rows(self, statement: Statement) -> bool:
        """Whether what a slab finds of this guard is true of the whole."""
        if not isinstance(statement, ir.Require):
            return self._is_free(*walk.own_expressions(statement))
        now, later = (
            sizes.substitute(statement.condition, dict.fromkeys(self.lengths, count))
            for count in (self.rows, sizes.add(self.rows, ir.ONE))
        )
        if polyhedra.is_affine(now):
            return not polyhedra.possible([now, sizes.negate(later)])
        return self._is_free(statement.condition) or _is_not_empty(now)

    def _is_free(self, *exprs: Expr, counter: Var | None = None) -> bool:
        """Whether these are the same in every slab, for a given row."""
        outside = [walk.rewrite(expr, self._without_row_index) for expr in exprs]
        whole = any(map(self._has_rows, walk.host_buffers(exprs)))
        return not whole and not walk.variables(*outside) & {*self.lengths, counter}

    def _without_row_index(self, expr: Expr) -> Expr:
        if isinstance(expr, ir.Load) and self._has_rows(expr.buffer):
            return ir.Load(expr.buffer, expr.index[1:])
        return expr

    def _has_rows(self, buffer: Buffer) -> bool:
        first, *others = buffer.shape
        _require(not walk.variables(*others) & self.lengths)
        return self._shortfall(first) is not None

    def _shortfall(self, size: Expr) -> int | None:
        """How much less than the number of rows this is. None if it has nothing to do with it."""
        alike = sizes.substitute(size, dict.fromkeys(self.lengths, self.rows))
        gap = sizes.constant(sizes.subtract(self.rows, alike))
        _require(not walk.variables(size) & self.lengths if gap is None else gap >= 0)
        return gap

    def _row_elements(self, block: Block) -> list[ir.Load | ir.Store | ir.Atomic]:
        return [a.element for a in accesses(block) if self._has_rows(a.element.buffer)]

    def _check(self, block: Block, repeats: bool) -> None:
        for statement in block:
            match statement:
                case ir.For(stop=stop) if self._shortfall(stop) is not None:
                    self._widen(self._row_loop(statement), repeats)
                case ir.Alloc(buffer):
                    self._widen(
                        self._has_rows(buffer) and self._shortfall(buffer.shape[0]), repeats
                    )
                case ir.Host(targets, ir.Whole() | ir.Pack() as value) if targets:
                    renamed = [*targets, *walk.host_buffers([value])]
                    _require(all(isinstance(each, Buffer) for each in renamed))
                    _require(
                        len({self._has_rows(b) for b in renamed if isinstance(b, Buffer)}) == 1
                    )
                case ir.Choice():  # the library's way gives the same
                    self._check(statement.body, repeats)
                case ir.Host((Buffer() as product,), ir.MatMul(ir.Whole(left), right)):
                    by_rows = len(left.shape) == 2 >= len(product.shape) and self._has_rows(product)
                    _require(self._is_free(right) and (by_rows or not self._has_rows(left)))
                case ir.Let(_, ir.Size(ir.Whole(buffer), axis)) if (
                    axis or buffer.shape[0] == statement.var
                ):
                    pass
                case ir.Require() if not self._row_elements((statement,)):
                    _require(self._holds_for_more_rows(statement))
                case ir.Host((), ir.Call("runtime", "require_elements")):
                    pass  # what it asks of each slab then holds of the whole
                case _ if reach := self._edge_rows(statement):
                    self._widen(reach, repeats)
                case _ if not self._is_library_by_rows(statement):
                    _require(not self._row_elements((walk.with_blocks(statement, lambda _: ()),)))
                    _require(self._is_free(*walk.own_expressions(statement)))
                    for inner in walk.blocks(statement):
                        self._check(inner, repeats or isinstance(statement, ir.For | ir.While))

    def _widen(self, reach: int | None, repeats: bool) -> None:
        _require(not (reach and repeats))
        self.halo += reach or 0

    def _edge_rows(self, statement: Statement) -> int:
        """For such as `u[0] = u[1]`, how many rows at one end it uses; else none."""
        block = (statement,)
        elements, written = self._row_elements(block), walk.written_buffers(block)
        is_store = isinstance(statement, ir.For | ir.Store) and not walk.outer_assigned(block)
        if not (elements and is_store and all(map(self._has_rows, written))):
            return 0
        last = sizes.subtract(self.rows, ir.ONE)
        places = [
            sizes.substitute(e.index[0], dict.fromkeys(self.lengths, self.rows)) for e in elements
        ]
        for depths in places, [sizes.subtract(last, place) for place in places]:
            known = [depth for depth in map(sizes.constant, depths) if depth is not None]
            if len(known) == len(places) and min(known) >= 0:
                self._require_free(block, None)
                return max(known) + 1
        return 0

    def _is_library_by_rows(self, statement: Statement) -> bool:
        """Such as an FFT or a sort along another axis, whose result then has the rows."""
        match statement:
            case ir.Host(
                (Buffer() as made,), ir.Call(_, "library_result", (_, ir.Call() as call, _))
            ):
                row, (data, *others) = ops.find(ops.dotted(call.name)), call.args or (ir.NONE,)
            case _:
                return False
        if not (row and isinstance(data, ir.Whole) and self._shortfall(data.buffer.shape[0]) == 0):
            return False
        rank, rest = len(data.buffer.shape), (*others, *call.keywords)
        if row.split in (Split.AXIS, Split.LAST_AXIS):
            last = ir.Const(-1) if row.split is Split.LAST_AXIS else ir.NONE
            place = sizes.constant(next((w.value for w in call.keywords if w.name == "axis"), last))
            _require(place is not None and place % rank and len(others) <= ("fft" in row.name))
        else:
            is_lookup = row.split is Split.OPERAND and row.operand == 0
            _require(is_lookup or (row.split is Split.ELEMENTWISE and not walk.host_buffers(rest)))
        _require(self._is_free(*rest))
        _require(isinstance(made.shape[0], Var) and len(made.shape) == rank)
        self.lengths |= walk.variables(made.shape[0])
        return True

    def _reduction(
        self, statement: Statement, before: list[Statement]
    ) -> tuple[Var | Buffer, str] | None:
        """What the statement gathers over all rows, and how its slabs' shares are joined."""
        inner = statement.body[-1] if isinstance(statement, ir.Choice) else statement
        if self._shortfall_of_loop(inner) == 0:
            return self._tally(statement, inner, before)
        loops, body = walk.unnest(inner)
        match body:
            case (ir.Let(var, ir.Reduce() as total),) if not loops:
                gathered: Var | Buffer = var
            case (ir.Store(buffer, index, ir.Reduce() as total),) if not self._has_rows(buffer):
                gathered = buffer
                _require(self._is_free(*index))
            case _:
                return None
        ranges = list(zip(total.indices, total.extents, strict=True))
        over_rows = [at for at, extent in ranges if self._shortfall(extent) == 0]
        if not over_rows:
            return None
        _require(len(over_rows) == 1 and total.op in _JOINS)
        _require(isinstance(gathered, Var) or self._is_filled_by(gathered, loops, before))
        _require(not isinstance(statement, ir.Choice) or statement.body == (inner,))
        loaded = [load for load in walk.loads(total.body) if self._has_rows(load.buffer)]
        _require(all(load.index[0] == over_rows[0] for load in loaded))
        others = [extent for at, extent in ranges if at not in over_rows]
        ends = [end for loop in loops for end in (loop.start, loop.stop)]
        _require(self._is_free(total.body, *others, *ends, counter=over_rows[0]))
        return gathered, _JOINS[total.op]

    def _shortfall_of_loop(self, statement: Statement) -> int | None:
        return self._shortfall(statement.stop) if isinstance(statement, ir.For) else None

    def _is_filled_by(self, buffer: Buffer, loops: list[ir.For], before: list[Statement]) -> bool:
        """Whether it is new, so that it holds nothing but what these loops gather."""
        users = [before[at] for at in walk.users(tuple(before), buffer)]
        is_new = all(isinstance(user, ir.Alloc) for user in users) and buffer not in self.inputs
        return is_new and buffer not in walk.read_buffers(loops[:1])

    def _tally(
        self, statement: Statement, loop: Statement, before: list[Statement]
    ) -> tuple[Buffer, str] | None:
        """A loop over the rows that only adds to a new array of zeros, as a histogram does."""
        assert isinstance(loop, ir.For)
        outer = walk.written_buffers([loop]) - walk.declared([loop])
        if not (tallies := [buffer for buffer in outer if not self._has_rows(buffer)]):
            return None
        tally, zeros = tallies[0], [s for s in before if isinstance(s, ir.Alloc) and s.fill]
        _require(outer == {tally} and self._is_filled_by(tally, [], before))
        _require(any(s.buffer is tally and getattr(s.fill, "value", 1) == 0 for s in zeros))
        _require(not isinstance(statement, ir.Choice) or statement.body == (loop,))

        def without_tally(store: Statement) -> Block:
            match store:
                case ir.Store(buffer, index, ir.Op("add" | "wrapping_add", (old, term))) if (
                    buffer is tally and old == ir.Load(tally, index)
                ):
                    read = ((self.program.variable("read", e.dtype), e) for e in (*index, term))
                    return tuple(ir.Let(*each, origin=store.origin) for each in read)
            return (store,)

        rest = replace(loop, body=walk.map_statements(loop.body, without_tally))
        _require(tally not in walk.used_buffers((rest,)) and not self._row_loop(rest))
        return tally, "add"

    def _row_loop(self, loop: ir.For) -> int:
        """How many more rows at a slab's edges it may leave wrong."""
        start, body = sizes.constant(loop.start), loop.body
        own = walk.declared(body)
        _require(start is not None and not loop.carried and walk.assigned(body) <= own)
        _require(not walk.leaves_loop(body, ir.Break))
        offsets: dict[Buffer, set[int]] = {}
        for element in self._row_elements(body):
            offset = sizes.constant(sizes.subtract(element.index[0], loop.var))
            _require(offset is not None and element.buffer not in own)
            offsets.setdefault(element.buffer, set()).add(offset or 0)
        for buffer in walk.written_buffers(body) - own:  # so no row depends on an earlier round
            _require(len(offsets.get(buffer, ())) == 1)
        self._require_free(body, loop.var)
        reach = max((abs(offset) for each in offsets.values() for offset in each), default=0)
        return max(abs(start or 0), self._shortfall(loop.stop) or 0) + 2 * reach

    def _require_free(self, block: Block, counter: Var | None) -> None:
        for statement in walk.statements(block):
            by_row = isinstance(statement, ir.Store | ir.Atomic) and self._has_rows(
                statement.buffer
            )
            _require(self._is_free(*walk.own_expressions(statement)[by_row:], counter=counter))


def _is_not_empty(condition: Expr) -> bool:
    """`rows * columns > 0`, which a maximum asks."""
    match condition:
        case ir.Op("greater", (size, ir.Const(0))) | ir.Op("less", (ir.Const(0), size)):
            parts = walk.parts(size)
            return all(isinstance(p, Var) or getattr(p, "name", "") == "multiply" for p in parts)
    return False


def _with_other(block: Block, old: Var | Buffer, new: Var | Buffer) -> Block:
    if isinstance(old, Var) and isinstance(new, Var):
        return sizes.substitute_in(block, {old: new})
    assert isinstance(old, Buffer) and isinstance(new, Buffer)
    block = walk.with_arrays(block, {old: new})
    return walk.rewrite_in(block, lambda expr: ir.Whole(new) if expr == ir.Whole(old) else expr)
