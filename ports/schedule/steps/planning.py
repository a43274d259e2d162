"""Makes sweeps for a device, and says what they and the statements that they replace would cost.

Costs are in additions.
"""

import math
from collections import Counter

from ports import ir
from ports.ir import sizes, walk
from ports.ir.nodes import INT, Block, Buffer, Const, Expr, Load, Var
from ports.schedule import temporaries
from ports.schedule.device import DeviceProgram
from ports.schedule.steps.sweep import Sweep, short_length
from ports.schedule.steps.versions import SHORT, NotFusable, Versions


def by_name(buffers: set[Buffer]) -> list[Buffer]:
    return sorted(buffers, key=lambda buffer: buffer.name)


def allocated(block: Block) -> set[Buffer]:
    return {allocation.buffer for allocation in walk.find(block, ir.Alloc)}


class Planner:
    def __init__(self, program: DeviceProgram) -> None:
        self.program, self.device = program, program.device
        self._tables = _constant_tables(program)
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
        return {var: Const(length) for var, length in hints.items() if length <= SHORT}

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

    def split(self, sweep: Sweep) -> None:
        """As many rows as the registers have room for, along the axes before the last."""
        device, patch = self.device, [1] * len(sweep.grid.extents)
        if sweep.cells < device.split_from:
            return
        sweep.split(patch)
        rows = min(device.patch_values // max(len(sweep.values(sweep.inner)), 1), device.patch_rows)
        if rows > 1 and len(patch) > 1:
            for doubling in range(rows.bit_length() - 1):
                patch[doubling % (len(patch) - 1)] *= 2
            sweep.split(patch)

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
        return self._total(traffic, work, 1 + bool(copied) + bool(sweep.inner))

    def is_worth(self, cost: float, block: Block) -> bool:
        """Whether that is clearly less than the statements' own."""
        moved: Counter[tuple[int, Buffer, bool]] = Counter()
        seen, work, elements = set(), 0, self.program.elements
        for statement, loops in walk.in_loops(block):
            counts = [self.program.estimate(sizes.extent(loop)) for loop in loops]
            parts = {part for expr in walk.own_expressions(statement) for part in walk.parts(expr)}
            reals = (part for part in parts if part.dtype != INT)
            work += math.prod(counts) * sum(map(temporaries.own_cost, reals))
            places = {(part, False) for part in parts if isinstance(part, Load)}
            places |= {(statement.place, True)} if isinstance(statement, ir.Store) else set()
            nest = id(next((n for n, c in zip(loops, counts, strict=True) if c > SHORT), None))
            for place, writes in places:
                if (nest, place, writes) not in seen:
                    seen.add((nest, place, writes))
                    moved[nest, place.buffer, writes] += math.prod(counts)
            if isinstance(statement, ir.Alloc) and statement.fill:
                moved[id(statement), statement.buffer, True] = elements(statement.buffer)
        traffic = sum(min(count, elements(array)) for (_, array, _), count in moved.items())
        steps = len({nest for nest, _, _ in moved})
        return cost <= self.device.fuse_below * self._total(traffic, work, steps)

    def _total(self, traffic: int, work: float, steps: int) -> float:
        """Arithmetic and memory overlap, though not fully."""
        moving = traffic * self.device.memory_cost
        return max(moving, work) + min(moving, work) / 4 + steps * self.device.step_cost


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
