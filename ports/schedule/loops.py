"""Finds the parallel loops, and moves them outwards where that is allowed."""

from dataclasses import replace
from functools import partial

from ports import ir
from ports.ir import dependences, sizes, walk
from ports.ir.dependences import Assumptions
from ports.ir.nodes import Block, Statement
from ports.schedule import distribution, fusion, parallel, partition, scans, wavefront
from ports.schedule.device import DeviceProgram
from ports.schedule.reduce_loops import contiguity

_FEW = "each of its few iterations has work for all the threads"
_TOO_LARGE = "its iterations cannot all have their temporary arrays at once"


def places(block: Block) -> list[ir.Load]:
    return [access.place for access in dependences.accesses(block)]


def parallelise_and_fuse(program: DeviceProgram, block: Block) -> Block:
    """Marks the loops whose iterations are independent, moves them outwards, and merges them."""
    return _Scheduler(program).block(block, ())


def restructure_serial_loops(program: DeviceProgram, block: Block) -> Block:
    """Outside the parallel loops, tries atomics, wavefronts, scans and distribution."""
    return _Scheduler(program).restructured(block, ())


def with_perfect_nests(program: DeviceProgram, block: Block) -> Block:
    """A GPU can spread two parallel loops over its threads only if nothing lies between."""
    return walk.map_statements(block, lambda statement: [_Scheduler(program).sunk(statement)])


def with_contiguous_innermost(program: DeviceProgram, block: Block) -> Block:
    """Neighbouring iterations of the innermost loop should touch neighbouring elements."""
    return walk.map_statements(block, lambda statement: [_contiguous_innermost(statement)])


class _Scheduler:
    def __init__(self, program: DeviceProgram) -> None:
        self.program, self.device = program, program.device

    def block(self, block: Block, assumed: Assumptions) -> Block:
        done: list[Statement] = []
        for statement in block:
            statement = dependences.with_blocks(statement, assumed, self.block)
            undecided = isinstance(statement, ir.For) and not statement.parallel
            done += self._decide(statement, assumed) if undecided else [statement]  # type: ignore[arg-type]
        return fusion.fuse(self.program, tuple(done), assumed)

    def _decide(self, loop: ir.For, assumed: Assumptions) -> Block:
        if loop.note:
            return (loop,)
        hoisted = fusion.hoist_elements(
            self.program, loop, assumed, in_any_order=self.device.is_gpu
        )
        wrapper = hoisted[0] if isinstance(hoisted[0], ir.If) else None
        done = []
        for statement in wrapper.body if wrapper else hoisted:
            if isinstance(statement, ir.For):
                statement = parallel.classify(self.program, statement, assumed)
                statement = self._interchanged(statement, assumed) or statement
            done.append(statement)
        return (replace(wrapper, body=tuple(done)),) if wrapper else tuple(done)

    def _interchanged(self, loop: ir.For, assumed: Assumptions) -> ir.For | None:
        """A sequential loop around parallel ones, as one parallel loop around sequential ones."""
        if loop.parallel or walk.needs_host(loop.body):
            return None
        if walk.outer_assigned(loop.body) or walk.leaves_loop(loop.body, ir.Break):
            return None
        body = fusion.fuse(self.program, loop.body, [*assumed, *sizes.inside(loop)], always=True)
        inner = self._around_all(body)
        if inner is None or loop.var in walk.variables(inner.start, inner.stop):
            return None
        touched = places(inner.body)
        if not self.device.is_gpu and contiguity(loop.var, touched) <= contiguity(
            inner.var, touched
        ):
            return None
        if walk.leaves_loop(inner.body, ir.Continue):
            return None
        turned = replace(inner, body=(replace(loop, body=inner.body, note=""),))
        if any(dependences.carried(turned, assumed)):
            return None
        return replace(turned, body=self.block(turned.body, [*assumed, *sizes.inside(inner)]))

    def _around_all(self, block: Block) -> ir.For | None:
        """Declarations and then one parallel loop, as that loop with the declarations inside."""
        if not block:
            return None
        *before, last = block
        if isinstance(last, ir.If) and not last.orelse and not walk.loads(last.condition):
            found = self._around_all(last.body)
            last = replace(found, body=(replace(last, body=found.body),)) if found else last
        if not (
            isinstance(last, ir.For)
            and last.parallel
            and all(isinstance(s, ir.Let) for s in before)
        ):
            return None
        written = self.program.with_aliases(walk.written_buffers([last]))
        declared = walk.declared(before)
        if (
            declared & (walk.variables(last.start, last.stop) | walk.assigned([last]))
            or last.carried
        ):
            return None
        if walk.read_buffers(before) & written:
            return None
        return replace(last, body=(*before, *last.body))

    def sunk(self, statement: Statement) -> Statement:
        if not (isinstance(statement, ir.For) and statement.parallel and statement.body[1:]):
            return statement
        inner = isinstance(statement.body[-1], ir.For) and self._around_all(statement.body)
        return replace(statement, body=(self.sunk(inner),)) if inner else statement

    def restructured(self, block: Block, assumed: Assumptions, in_loop: bool = False) -> Block:
        done: list[Statement] = []
        for statement in block:
            note = isinstance(statement, ir.For) and self._why_in_order(statement, assumed)
            if isinstance(statement, ir.For) and note:
                statement = replace(statement, parallel=False, carried=(), note=note)
            if isinstance(statement, ir.For) and statement.parallel:
                done.append(statement)
            elif (
                isinstance(statement, ir.For)
                and note != _FEW
                and (better := self._better(statement, assumed, in_loop))
            ):
                done += better
            else:
                inner = partial(
                    self.restructured, in_loop=in_loop or not isinstance(statement, ir.If)
                )
                done.append(dependences.with_blocks(statement, assumed, inner))
        return tuple(done)

    def _why_in_order(self, loop: ir.For, assumed: Assumptions) -> str | None:
        if self._hides_wider(loop, assumed):
            return _FEW
        is_too_large = loop.parallel and not self._fits((loop,))
        return _TOO_LARGE if is_too_large else None

    def _hides_wider(self, loop: ir.For, assumed: Assumptions) -> bool:
        """Whether its only serial work is a long histogram, to which it would give one thread."""
        serial = (s for s in walk.find(loop.body, ir.For) if not (s.parallel or s.implicit))
        has_while = any(isinstance(s, ir.While) for s in loop.body)
        if loop.implicit or any(serial) or has_while or walk.needs_host(loop.body):
            return False
        program, varying = self.program, walk.varying((loop,))
        least = self.device.serial_updates * program.estimate(sizes.extent(loop))

        def is_long(inner: ir.For) -> bool:
            bare = walk.renest(walk.perfect_nest(inner), ())
            elements = program.estimate(partition.iterations(bare, False, [loop], varying))
            return elements > max(least, self.device.one_block_work)

        return any(
            is_long(inner)
            and parallel.with_atomics(program, inner, [*assumed, *sizes.inside(loop)])
            for inner in loop.body
            if isinstance(inner, ir.For) and not inner.parallel
        )

    def _fits(self, block: Block) -> bool:
        arrays = partition.widened_arrays(block)
        counts = [sizes.product(wide.shape) for wide, _ in (arrays or {}).values()]
        total = sum(self.program.estimate(count) for count in counts)
        return arrays is not None and total <= self.device.most_scratch

    def _better(self, loop: ir.For, assumed: Assumptions, in_loop: bool) -> Block | None:
        program, loop = self.program, distribution.with_lets_inside(loop)
        if single := self._atomically(loop, assumed) or wavefront.as_wavefront(
            program, loop, assumed
        ):
            return (single,) if self._fits((single,)) else None
        if not in_loop and (scan := scans.as_scan(program, loop, assumed)):
            return scan
        parts = distribution.distributed(program, loop, assumed)
        return parts and self.restructured(parts, assumed, in_loop)

    def _atomically(self, loop: ir.For, assumed: Assumptions) -> ir.For | None:
        changed = parallel.with_atomics(self.program, loop, assumed)
        if changed is None:
            return None
        undecided = walk.map_statements(
            changed.body,
            lambda s: [replace(s, note="") if isinstance(s, ir.For) and not s.parallel else s],
        )
        return replace(changed, body=self.block(undecided, [*assumed, *sizes.inside(changed)]))


def _contiguous_innermost(statement: Statement) -> Statement:
    nest, body = walk.unnest(statement)
    if len(nest) < 2 or not walk.is_rectangular(nest) or not all(loop.parallel for loop in nest):
        return statement
    if any(loop.carried for loop in nest) or walk.leaves_loop(body, ir.Continue):
        return statement
    # What only one counter indexes is small, and stays in the cache whichever way it is read.
    counters = {loop.var for loop in nest}
    every = places(body)
    touched = [place for place in every if len(walk.variables(place) & counters) > 1] or every
    best = max(reversed(nest), key=lambda loop: contiguity(loop.var, touched))
    if contiguity(best.var, touched) <= 0:
        return statement
    return walk.renest([*(loop for loop in nest if loop is not best), best], body)[0]
