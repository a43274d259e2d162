"""Makes sweeps for a device, and says what they and the statements that they replace would cost.

Costs are in additions.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from ports import ir
from ports.ir import dependences, sizes, walk
from ports.ir.nodes import INT, Block, Buffer, Const, Expr, Load, Var
from ports.schedule import temporaries
from ports.schedule.device import DeviceProgram
from ports.schedule.steps.sweep import Sweep
from ports.schedule.steps.tiles import Footprint
from ports.schedule.steps.versions import SHORT, NotFusable, Versions, short_length


def by_name(buffers: set[Buffer]) -> list[Buffer]:
    return sorted(buffers, key=lambda buffer: buffer.name)


def allocated(block: Block) -> set[Buffer]:
    return {allocation.buffer for allocation in walk.find(block, ir.Alloc)}


class Planner:
    def __init__(self, program: DeviceProgram) -> None:
        self.program, self.device = program, program.device
        self._tables, self._equal = _constant_tables(program), _equal_sizes(program)
        self._given = program.with_aliases(
            {i.holder for i in program.inputs if isinstance(i.holder, Buffer)}
        )
        ranges = (item.holder for item in program.inputs if item.facts.index == "range")
        changed = program.with_aliases(walk.written_buffers(program.body))
        self._ranges = {v for v in ranges if isinstance(v, Buffer) and v.dtype == INT} - changed

    def largest(self, arrays: set[Buffer]) -> int:
        captured = (array for array in arrays if self.program.was_captured(*array.shape))
        return max(map(self.program.elements, captured), default=0)

    def short_sizes(self, block: Block, only_vectors: bool) -> dict[Var, Expr]:
        """A loop that has to be unrolled is assumed to be as long as in the captured call."""
        loops = [loop for loop in walk.find(block, ir.For) if loop.carried or not loop.parallel]
        found = walk.variables(*(loop.stop for loop in loops)) - walk.varying(block)
        if only_vectors:
            found &= {
                n for table in walk.used_buffers(block) for n in table.shape if table.shape == (n,)
            }
        hints = {var: self.program.hints.get(var, SHORT + 1) for var in sorted(found, key=str)}
        short: dict[Var, Expr] = {
            var: Const(length) for var, length in hints.items() if length <= SHORT
        }
        return {var: short.get(same, same) for var, same in self._equal.items()} | short

    def likely_sizes(self, block: Block) -> dict[Var, Expr]:
        """Also, lengths and loop bounds that were equal in the captured call are taken for one."""
        known, hints = self.short_sizes(block, only_vectors=False), self.program.hints
        named = {item for item in walk.declared(block) if isinstance(item, Buffer)}
        arrays, firsts = by_name(walk.used_buffers(block) | named), dict[tuple[int, int], Var]()
        for array in arrays:
            for axis, size in enumerate(reversed(array.shape)):
                if isinstance(size, Var) and hints.get(size, 0) > SHORT:
                    known[size] = firsts.setdefault((axis, hints[size]), size)
        for guard in dependences.size_guards(self.program):
            match guard:
                case ir.Op("less_equal", (Var() as stop, Var() as size)) if size in known:
                    if hints.get(stop) == hints[size]:
                        known.setdefault(stop, known[size])
        steady = {
            var: to
            for var, to in known.items()
            if not walk.variables(var, to) & walk.varying(block)
        }
        return {var: to for var, to in steady.items() if var != to}

    def _counting(self, block: Block) -> list[Buffer]:
        """As `ids` in `for i in ids: f[i] = ...`, if it held 0, 1, 2 in the captured call."""
        loops = (loop for loop in walk.find(block, ir.For) if not loop.parallel)
        items = walk.read_buffers(s for loop in loops for s in loop.body if isinstance(s, ir.Let))
        return by_name(items & self._ranges)

    def versions(self, block: Block, known: dict[Var, Expr]) -> Versions:
        versions, used = Versions(known), walk.read_buffers(block)
        for vector in self._counting(block):
            versions.assume_counting(vector)
        tables = tuple(fill for fill in self._tables if walk.written_buffers([fill]) & used)
        blank = (ir.Alloc(table, origin=block[0].origin) for table in walk.written_buffers(tables))
        versions.add((*blank, *tables, *block))
        return versions

    def are_distinct(self, block: Block) -> bool:
        """Whether no array that it writes may have another name in it."""
        used = walk.used_buffers(block) - allocated(block)
        written = walk.written_buffers(block) & used
        return all(self.program.with_aliases({array}) & used == {array} for array in written)

    def split(self, sweep: Sweep, in_patches: bool) -> None:
        """Patches have as many rows as there are registers for, if their points share enough."""
        device, single = self.device, [1] * len(sweep.grid.extents)
        if sweep.cells < device.split_from:
            return
        sweep.split(single)
        alone, patch = sweep.work(sweep.inner), [*single]
        room = device.patch_values // max(len(sweep.values(sweep.inner)), 1)
        rows = min(room, device.patch_rows ** (len(patch) - 1))
        if rows > 1 and in_patches:
            for doubling in range(rows.bit_length() - 1):
                patch[doubling % (len(patch) - 1)] *= 2
            sweep.split(patch)
            if sweep.work(sweep.inner) <= device.patch_below * alone * math.prod(patch):
                return
        needless = device.is_gpu and alone > device.patch_below * sweep.work(sweep.rim)
        sweep.split(None if needless else single)

    def sweep_cost(self, sweep: Sweep, copied: list[Buffer]) -> float:
        device = self.device
        values = sweep.values(sweep.inner or sweep.rim).values()
        if max(len(values), len(sweep.values(sweep.rim)) // 3) > device.longest_sweep:
            raise NotFusable
        read = {load.buffer for load in values if isinstance(load, Load)}
        traffic = sum(map(self.program.elements, [*read, *sweep.arrays, *copied, *copied]))
        inner = self.program.estimate(sweep.inner_cells())
        rim = (sweep.cells - inner) * (device.rim_cost if sweep.inner else 1)
        work = inner * sweep.work(sweep.inner) / math.prod(sweep.patch)
        work += max(rim, device.fewest_cells) * sweep.work(sweep.rim)
        return self._total({*sweep.arrays}, traffic, work, 1 + bool(copied) + bool(sweep.inner))

    def tilings(self, sweep: Sweep) -> Iterator[tuple[ir.Tiling, float]]:
        """Each tile and number of rounds that there is room for, with the cost of one round."""
        device, streams, rank = self.device, self.swaps(sweep.arrays), len(sweep.grid.extents)
        is_whole = all(result.exists == ir.TRUE for result in sweep.rim)
        if not is_whole or len(sweep.values(sweep.rim)) > device.longest_with_barriers:
            return
        if streams and sweep.work(sweep.rim) > device.longest_streamed:
            return
        staying = [device.staying_tile] * (sweep.cells <= device.most_staying_cells)
        loads = [load for load in sweep.loads() if load.buffer in sweep.arrays]
        footprint = Footprint(loads, sweep.grid.counters, streams)
        words = sum(np.dtype(result.value.dtype).itemsize for result in sweep.rim) / 4
        for shape in device.streaming_tiles if streams else staying:
            points = math.prod(shape.sides)
            for rounds in (
                range(2, shape.most_rounds + 1) if len(shape.sides) + streams == rank else ()
            ):
                rims = [rounds * sum(reach) for reach in footprint.reach[streams:]]
                pitches = [side - rim for side, rim in zip(shape.sides, rims, strict=True)]
                # A kernel has the shared memory of two sweeps whose tiles stay: there and back.
                room = footprint.shared_bytes(points) * (rounds if streams else 2)
                kept = rounds * footprint.words + (shape.ahead or 2) * words + device.row_words
                fits = (
                    room <= device.tile_bytes and kept * points <= device.tile_words * shape.threads
                )
                if fits and 3 * min(pitches) >= min(shape.sides):
                    tiling = ir.Tiling((), rounds, shape.sides, shape.threads, 0, shape.ahead)
                    yield self._costed(sweep, tiling, pitches, footprint)

    def _costed(
        self, sweep: Sweep, tiling: ir.Tiling, pitches: list[int], footprint: Footprint
    ) -> tuple[ir.Tiling, float]:
        device, lengths = self.device, [*map(self.program.estimate, sweep.grid.extents)]
        across = zip(lengths[-len(pitches) :], pitches, strict=True)
        tiles = math.prod(math.ceil(length / pitch) for length, pitch in across)
        if len(lengths) > len(pitches):  # enough blocks for all to end at about the same time
            slices = min(
                max(lengths[0] * tiles // (device.tile_waves * device.processors), 32), 256
            )
            parts = math.ceil(lengths[0] / slices)
            tiling = replace(tiling, slices=math.ceil(lengths[0] / parts))
            tiles *= lengths[0] + parts * tiling.rounds * (footprint.reach[0][0] + footprint.lag)
        else:
            tiles = math.ceil(tiles / device.processors) * device.processors
        read = {load.buffer for load in sweep.loads()}
        traffic = sum(map(self.program.elements, [*read, *sweep.arrays]))
        points = tiles * math.prod(tiling.sides) * tiling.rounds
        work = points * sweep.work(sweep.rim) * device.tile_work
        # Between barriers, arithmetic and memory hardly overlap.
        return tiling, (self._total({*sweep.arrays}, traffic, 0, 1) + work) / tiling.rounds

    def swaps(self, arrays: Iterable[Buffer]) -> bool:
        """Whether the host launches each sweep of a time loop over these."""
        return self.largest({*arrays}) >= self.device.swap_from

    def is_worth(self, cost: float, block: Block) -> bool:
        """Whether that is clearly less than the statements' own."""
        moved: Counter[tuple[int, Buffer, bool]] = Counter()
        seen, work, elements = set(), 0, self.program.elements
        for statement, loops in walk.in_loops(block):
            if not self.program.was_captured(*map(sizes.extent, loops)):
                return False
            counts = [self.program.estimate(sizes.extent(loop)) for loop in loops]
            parts = {part for expr in walk.own_expressions(statement) for part in walk.parts(expr)}
            reals = (part for part in parts if part.dtype != INT)
            work += math.prod(counts) * sum(map(temporaries.own_cost, reals))
            ends = (part.index[-1] for part in parts if isinstance(part, Load))
            rolled = sum(isinstance(at, ir.Op) and at.name == "select" for at in ends)
            work += math.prod(counts) * rolled * self.device.rolled_cost
            places = {(part, False) for part in parts if isinstance(part, Load)}
            places |= {(statement.place, True)} if isinstance(statement, ir.Store) else set()
            nest = id(next((n for n, c in zip(loops, counts, strict=True) if c > SHORT), None))
            for place, writes in places:
                if (nest, place, writes) not in seen:
                    seen.add((nest, place, writes))
                    moved[nest, place.buffer, writes] += math.prod(counts)
            if isinstance(statement, ir.Alloc) and statement.fill:
                moved[id(statement), statement.buffer, True] = elements(statement.buffer)
        for array in walk.written_buffers(block) & self._given:
            # A sweep stores every element. The program's other threads may be at work on the rest.
            stored = max(n for (_, to, writes), n in moved.items() if writes and to is array)
            if not self.device.is_gpu and stored < self.device.least_stored * elements(array):
                return False
        traffic = sum(min(count, elements(array)) for (_, array, _), count in moved.items())
        steps = len({nest for nest, _, _ in moved})
        own = self._total(walk.written_buffers(block), traffic, work, steps)
        return cost <= self.device.fuse_below * own

    def _total(self, arrays: set[Buffer], traffic: int, work: float, steps: int) -> float:
        """Arithmetic and memory overlap, though not fully."""
        is_cached = 4 * self.largest(arrays) < self.device.cache_elements  # with a few like it
        moving = traffic * (self.device.cached_cost if is_cached else self.device.memory_cost)
        return max(moving, work) + min(moving, work) / 4 + steps * self.device.step_cost


def _equal_sizes(program: DeviceProgram) -> dict[Var, Var]:
    """For the variables that guards have made sure are equal, one that stands for them all."""
    guards, same = dependences.size_guards(program), dict[Var, Var]()
    for guard in guards:
        match guard:
            case ir.Op(name, (Var() as one, Var() as other)):
                if name == "equal" or sizes.at_most(other, one) in guards:
                    kept, dropped = sorted((same.get(one, one), same.get(other, other)), key=str)
                    same = {var: kept if to == dropped else to for var, to in same.items()}
                    same[dropped] = kept
    return same


def _constant_tables(program: DeviceProgram) -> Block:
    """The statements that fill small arrays with constants, which nothing else changes."""
    body, taken = program.body, program.escaping(program.body)
    blank = {s.buffer for s in body if isinstance(s, ir.Alloc) and not s.fill} - taken
    writers = Counter(array for s in body for array in walk.written_buffers([s]))
    return tuple(
        statement
        for statement in body
        if (arrays := walk.written_buffers([statement]))
        and all(a in blank and writers[a] == 1 and all(map(short_length, a.shape)) for a in arrays)
        and not walk.read_buffers([statement])
        and walk.read_variables([statement]) <= walk.declared([statement])
    )
