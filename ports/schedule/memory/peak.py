"""Adds up a program's allocations and its library calls' workspace, in the order of a call."""

from collections import Counter
from collections.abc import Iterable
from itertools import product
from math import prod

import numpy as np

from ports import ir, ops
from ports.ir import sizes, walk
from ports.ir.nodes import ONE, Expr, Op
from ports.ir.program import Program
from ports.ops.row import Kind
from ports.schedule.memory.lengths import Lengths, Shape

Bytes = Counter[tuple[Expr, ...]]  # a polynomial: the coefficient of each product of lengths

_MOST_PEAKS = 3
_FEW_BYTES = 4096  # a fixed size below this is left out
_LOOPS_WALKED_TWICE = 3  # those that are nested deeper would take exponential time
_INDEX_BYTES = 8  # workspaces hold indices, whatever the dtype


def peaks(program: Program) -> list[Bytes]:
    """What a scheduled program holds beside its inputs. The largest of these is its peak."""
    return _Walk(program).highest()


def array_bytes(shape: Iterable[Expr | None], item_bytes: float) -> Bytes:
    """Without the few elements that a stencil cuts off, so that formulas stay short."""
    axes = []
    for length in shape:
        terms = sizes.terms(length) if length else {}
        if len(terms) > 1 and abs(terms.get(ONE, 0)) <= 16:
            terms.pop(ONE, None)
        axes.append(terms.items() if len(terms) <= 1 else [(sizes.from_terms(terms), 1)])
    total: Bytes = Counter()
    for factors in product(*axes):
        lengths = sorted((f for atom, _ in factors for f in _factors(atom) if f != ONE), key=repr)
        total[tuple(lengths)] += int(item_bytes * prod(count for _, count in factors))
    return +total if any(total) or total[()] >= _FEW_BYTES else Bytes()


class _Walk:
    def __init__(self, program: Program) -> None:
        self.program, self.lengths = program, Lengths(program)
        # By identity, since two names may hold one array.
        self.held: dict[ir.Var | ir.Buffer, Bytes] = {}
        self._peaks: list[Bytes] = []
        self._depth = 0
        self._lists: dict[Expr, Shape] = {}  # the shape of their items, stacked
        self._captured: dict[Expr, int] = {}
        for item in program.inputs:
            if isinstance(item.holder, ir.Buffer):
                for axis, size in enumerate(item.facts.shape or ()):
                    self._captured[ir.Size(ir.Whole(item.holder), axis)] = size

    def highest(self) -> list[Bytes]:
        self.block((*self.program.prologue, *self.program.body))
        kept: list[Bytes] = []
        for peak in sorted(self._peaks, key=self._estimate, reverse=True):
            known = [Counter(lengths) for other in kept for lengths in other]
            # It may outgrow the others only by a product that is no part of one of theirs.
            if any(not any(Counter(lengths) <= whole for whole in known) for lengths in peak):
                kept.append(peak)
        return kept[:_MOST_PEAKS]

    def _estimate(self, size: Bytes) -> int:
        def captured(part: Expr) -> Expr:
            return ir.Const(self._captured[part]) if part in self._captured else part

        def length(expr: Expr) -> int:
            return sizes.estimate(walk.rewrite(expr, captured), self.program.hints)

        return sum(count * prod(map(length, lengths)) for lengths, count in size.items())

    def note(self, *passing: Bytes) -> None:
        """A moment at which these are needed too."""
        arrays = {id(size): size for size in self.held.values()}
        total = sum((*arrays.values(), *passing), Bytes())
        if not any(total <= peak for peak in self._peaks):
            self._peaks = [*(peak for peak in self._peaks if not peak <= total), total]

    def bytes_of(self, shape: Iterable[Expr], dtype: str) -> Bytes:
        return array_bytes(map(self.lengths.at_most, shape), np.dtype(dtype).itemsize)

    def allocate(self, buffer: ir.Buffer, *workspace: Bytes) -> None:
        size = self.bytes_of(buffer.shape, buffer.dtype)
        self.note(size, *workspace)  # the name's old array is still there
        self.held[buffer] = size

    def block(self, block: ir.Block) -> None:
        for statement in block:
            self.statement(statement)

    def statement(self, statement: ir.Statement) -> None:
        """A branch may not be taken, and a kernel's own arrays are not in device memory."""
        match statement:
            case ir.Let(var, value):
                self.lengths.define(var, value)
            case ir.Alloc(buffer):
                self.allocate(buffer)
            case ir.Host():
                self._host(statement)
            case ir.For():
                self.lengths.enter(statement)
                self._rounds(statement.body)
                self.lengths.loops.pop()
            case ir.While():
                self._rounds(statement.body)

    def _rounds(self, body: ir.Block) -> None:
        """The second round's arrays are made while the first's are still there."""
        self._depth += 1
        self.block(body * (1 + (self._depth <= _LOOPS_WALKED_TWICE)))
        self._depth -= 1

    def _host(self, statement: ir.Host) -> None:
        targets, value = statement.targets, statement.value
        match value:
            case ir.MethodCall(ir.Var() as items, "append", (ir.MethodCall(item, "copy"),)):
                return self._append(items, item)
            case ir.Call("runtime", "stacked", (_, items, *_)) if items in self._lists:
                (stack,) = (target for target in targets if isinstance(target, ir.Buffer))
                for size, length in zip(stack.shape, self._lists[items], strict=True):
                    self.lengths.define(size, length)
            case ir.Whole() | ir.Pack():
                moved = [
                    self.held.get(p.buffer) for p in walk.parts(value) if isinstance(p, ir.Whole)
                ]
                self.held |= {t: size or Bytes() for t, size in zip(targets, moved, strict=False)}
                return None
        row, parts = ops.find(statement.library), list(walk.parts(value))
        calls = [part for part in parts if isinstance(part, ir.Call) and part.module != "runtime"]
        if calls and row and row.kind is not Kind.SELECTION:
            self.lengths.define_results(calls[0], targets)
        results = [target for target in targets if isinstance(target, ir.Buffer)]
        workspace = self._workspace(value, results, row.workspace if row else 0)
        self.note(workspace)
        if any(isinstance(part, ir.Call | ir.MethodCall | ir.MatMul | ir.Draw) for part in parts):
            for buffer in results:
                self.allocate(buffer, workspace)
        return None

    def _append(self, items: ir.Var, item: Expr) -> None:
        """`item` is one row of what the list is stacked into."""
        loops, (buffer,) = self.lengths.loops, walk.host_buffers([item])
        may_stop = self._depth > len(loops) or any(
            walk.leaves_loop(loop.body, ir.Break, ir.Continue) for loop in loops
        )
        count = self.lengths.at_most(sizes.product(map(sizes.extent, loops)))
        if (shape := self.lengths.shape(item)) and count and not may_stop:
            self._lists[items] = (count, *shape[1:])
            self.held[items] = array_bytes(self._lists[items], np.dtype(buffer.dtype).itemsize)
            self.note()

    def _workspace(self, call: Expr, results: list[ir.Buffer], multiple: float) -> Bytes:
        """That multiple of its largest array. A product copies an operand that has gaps."""
        largest, copies = [Bytes()], Bytes()
        for array in (*_arrays_in(call), *map(ir.Whole, results)):
            (buffer, *_), shape = walk.host_buffers([array]), self.lengths.shape(array) or [None]
            item_bytes = np.dtype(buffer.dtype).itemsize
            largest.append(array_bytes(shape, multiple * max(item_bytes, _INDEX_BYTES)))
            if _has_gaps(array) and any(isinstance(p, ir.MatMul) for p in walk.parts(call)):
                copies += array_bytes(shape, item_bytes)
        return max(largest, key=self._estimate) + copies


def _arrays_in(expr: Expr) -> list[Expr]:
    """The buffers and views that host code is given."""
    if isinstance(expr, ir.Whole | ir.Subscript | ir.Transpose | ir.Reshape) and not any(
        isinstance(part, ir.Call | ir.MethodCall | ir.MatMul) for part in walk.parts(expr)
    ):
        return [expr]
    return [array for operand in walk.operands(expr) for array in _arrays_in(operand)]


def _has_gaps(array: Expr) -> bool:
    cuts = (part.picks[1:] for part in walk.parts(array) if isinstance(part, ir.Subscript))
    return any(pick not in (ir.Span(), ir.NONE) for picks in cuts for pick in picks)


def _factors(term: Expr) -> list[Expr]:
    is_product = isinstance(term, Op) and term.name.endswith(("multiply", "cast"))
    return [f for arg in walk.operands(term) for f in _factors(arg)] if is_product else [term]
