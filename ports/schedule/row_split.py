"""Proves that a program can be run on slabs of rows: a map, or a stencil with a halo.

The number of rows may bound parallel loops and be the first length of arrays, and nothing else.
Such arrays are indexed only by such a loop's counter, give or take a constant.
"""

from contextlib import suppress
from dataclasses import dataclass
from math import prod

from ports import ir
from ports.ir import polyhedra, sizes, walk
from ports.ir.nodes import Block, Buffer, Expr, Var
from ports.ir.program import Program
from ports.schedule.device import DeviceProgram
from ports.schedule.traffic import accesses, lengths_read


@dataclass(frozen=True)
class RowSplit:
    arrays: tuple[Buffer, ...]  # the inputs that are cut
    halo: int
    row_results: tuple[int, ...]


class _Mixes(Exception):
    """Rows that may be far apart."""


def find_row_split(program: DeviceProgram) -> RowSplit | None:
    """Along the first axis of the largest input, if that was large when captured."""
    inputs = [item for item in program.inputs if isinstance(item.holder, Buffer)]
    largest = max(inputs, key=lambda item: prod(item.facts.shape or ()), default=None)
    if largest is None or prod(largest.facts.shape or ()) < program.device.stream_from:
        return None
    buffers = [item.holder for item in inputs if isinstance(item.holder, Buffer)]
    rows = buffers[inputs.index(largest)].shape[0]
    for measure in (lambda size: size, lambda size: program.estimate(size)):
        # The call is streamed only if those that were as long when captured still are.
        cut = tuple(buffer for buffer in buffers if measure(buffer.shape[0]) == measure(rows))
        with suppress(_Mixes):
            return _Prover(program, rows, cut).prove()
    return None


def _require(holds: object) -> None:
    if not holds:
        raise _Mixes


class _Prover:
    def __init__(self, program: Program, rows: Expr, cut: tuple[Buffer, ...]) -> None:
        self.program, self.rows, self.cut = program, rows, cut
        self.inputs = [item.holder for item in program.inputs if isinstance(item.holder, Buffer)]
        self.reads, firsts = lengths_read(program), [ir.Size(ir.Whole(array), 0) for array in cut]
        self.lengths = {var for var, size in self.reads.items() if size in firsts}  # all `rows`
        self.halo = 0

    def prove(self) -> RowSplit:
        program = self.program
        _require(self.rows in self.lengths)
        _require(not (program.has_effects or program.aliases or program.attributes))
        changed = [item.holder for item in program.changed_inputs()]
        _require(all(buffer in self.cut for buffer in changed))
        for buffer in self.inputs:
            _require(self._has_rows(buffer) == (buffer in self.cut))
        for statement in program.prologue:
            is_length = isinstance(statement, ir.Let) and statement.var in self.reads
            _require(is_length or self._holds_for_more_rows(statement))
        self._host(program.body, repeats=False)
        returned = self._returned()
        return RowSplit(self.cut, self.halo, tuple(range(len(returned))))

    def _returned(self) -> list[Buffer]:
        """The result must be None, an array with rows, or a tuple of different such arrays."""
        result = self.program.result
        if result == ir.NONE:
            return []
        items = (
            result.items if isinstance(result, ir.Pack) and result.kind == "tuple" else (result,)
        )
        found = [item.buffer for item in items if isinstance(item, ir.Whole)]
        _require(items and len({*found}) == len(items))
        _require(all(map(self._has_rows, found)))
        return found

    def _holds_for_more_rows(self, statement: ir.Statement) -> bool:
        """Whether what a slab finds of this guard is true of the whole."""
        if not isinstance(statement, ir.Require):
            return self._is_free(*walk.own_expressions(statement))
        now, later = (
            sizes.substitute(statement.condition, dict.fromkeys(self.lengths, count))
            for count in (self.rows, sizes.add(self.rows, ir.ONE))
        )
        if polyhedra.is_affine(now):
            return not polyhedra.possible([now, sizes.negate(later)])
        return self._is_free(statement.condition)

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

    def _host(self, block: Block, repeats: bool) -> None:
        for statement in block:
            match statement:
                case ir.For(stop=stop) if self._shortfall(stop) is not None:
                    self._widen(self._row_loop(statement), repeats)
                    continue
                case ir.Alloc(buffer):
                    self._widen(
                        self._has_rows(buffer) and self._shortfall(buffer.shape[0]), repeats
                    )
                case ir.Host((Buffer() as product,), ir.MatMul(left, right)):
                    self._product(product, left, right)
                case ir.Kernel():
                    pass
                case _:
                    own = walk.with_blocks(statement, lambda _: ())
                    _require(not any(self._has_rows(a.element.buffer) for a in accesses((own,))))
                    _require(self._is_free(*walk.own_expressions(statement)))
            for inner in walk.blocks(statement):
                self._host(inner, repeats or isinstance(statement, ir.For | ir.While))

    def _widen(self, reach: int | None, repeats: bool) -> None:
        _require(not (reach and repeats))
        self.halo += reach or 0

    def _product(self, product: Buffer, left: Expr, right: Expr) -> None:
        """Whole rows times a matrix give rows."""
        by_rows = isinstance(left, ir.Whole) and len(left.buffer.shape) == 2
        _require(self._is_free(right) and len(product.shape) <= 2)
        _require(self._is_free(left) or (by_rows and self._has_rows(product)))

    def _row_loop(self, loop: ir.For) -> int:
        """How many more rows at a slab's edges it may leave wrong."""
        start, body = sizes.constant(loop.start), loop.body
        _require(loop.parallel and start is not None and not loop.carried)
        own = walk.declared(body)
        _require(walk.assigned(body) <= own)
        offsets = [0]
        for element in (access.element for access in accesses(body)):
            if self._has_rows(element.buffer):
                offset = sizes.constant(sizes.subtract(element.index[0], loop.var))
                _require(offset is not None and element.buffer not in own)
                offsets.append(abs(offset or 0))
            else:
                _require(isinstance(element, ir.Load) or element.buffer in own)
        for statement in walk.statements(body):
            exprs = walk.own_expressions(statement)
            by_row = isinstance(statement, ir.Store | ir.Atomic) and self._has_rows(
                statement.buffer
            )
            _require(self._is_free(*exprs[by_row:], counter=loop.var))
        return max(abs(start or 0), self._shortfall(loop.stop) or 0) + 2 * max(offsets)
