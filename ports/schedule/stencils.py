"""Recognises a time loop whose statements each read and write at fixed offsets from one point."""

from dataclasses import dataclass, replace

from ports import ir
from ports.ir import polyhedra, sizes, walk
from ports.ir.nodes import ZERO, Block, Buffer, Load, Statement, Var

Offset = tuple[int, ...]


@dataclass(frozen=True)
class Sweep:
    """One statement of the loop, as a body for each point of a box."""

    loops: list[ir.For]
    body: Block
    anchor: ir.Index  # the element that it first stores to
    offsets: dict[Load, Offset]  # from the anchor, of each access to an array that the loop changes
    stored: list[Offset]

    def reach(self, axis: int) -> tuple[int, int]:
        along = [offset[axis] for offset in self.offsets.values()]
        return min(along), max(along)

    def creep(self, axis: int) -> tuple[int, int]:
        """How far it can carry a value upwards, and how far downwards."""
        stored, (low, high) = [offset[axis] for offset in self.stored], self.reach(axis)
        return max(stored) - low, high - min(stored)


@dataclass(frozen=True)
class Stencil:
    time: ir.For
    arrays: list[Buffer]  # those that it changes, all of one rank
    steps: list[Sweep | ir.Let]

    @property
    def axes(self) -> range:
        return range(len(self.arrays[0].shape))

    def creep(self, axis: int) -> tuple[int, int]:
        creeps = [step.creep(axis) for step in self.steps if isinstance(step, Sweep)]
        return sum(up for up, _ in creeps), sum(down for _, down in creeps)

    @property
    def widest_creep(self) -> int:
        return max(sum(self.creep(axis)) for axis in self.axes)


def as_stencil(time: ir.For, varying: set[Var]) -> Stencil | None:
    """The boxes may not depend on anything in `varying`."""
    arrays = walk.written_buffers(time.body)
    if len({len(array.shape) for array in arrays}) != 1:
        return None
    if time.parallel or walk.loads(time.stop):
        return None
    steps: list[Sweep | ir.Let] = []
    for statement in time.body:
        if isinstance(statement, ir.Let) and not walk.read_buffers([statement]) & arrays:
            steps.append(statement)
            continue
        whole = _as_sweep(statement, arrays, varying)
        sweeps = [whole] if whole else [_as_sweep(s, arrays, varying) for s in _unfused(statement)]
        if None in sweeps:
            return None
        steps += filter(None, sweeps)
    return Stencil(time, sorted(arrays, key=lambda array: array.name), steps)


def _unfused(statement: Statement) -> Block:
    """A loop that sets two opposite edges, as a loop for each."""
    if isinstance(statement, ir.For) and all(isinstance(s, ir.Store) for s in statement.body):
        return tuple(replace(statement, body=(store,)) for store in statement.body)
    return (statement,)


def _as_sweep(statement: Statement, arrays: set[Buffer], varying: set[Var]) -> Sweep | None:
    loops, body = walk.unnest(statement)
    inside = list(walk.statements(body))
    stores = [s.place for s in inside if isinstance(s, ir.Store)]
    plain = all(isinstance(s, ir.Let | ir.Assign | ir.Store | ir.If) for s in inside)
    # A check might fail on the wrong values at a tile's rim.
    if not stores or not plain or walk.has_checks(body) or walk.outer_assigned((statement,)):
        return None
    anchor = stores[0].index
    if not all(loop.parallel for loop in loops) or not _covers_a_box(anchor, loops, varying):
        return None
    loads = [load for expr in walk.expressions(body) for load in walk.loads(expr)]
    offsets = {}
    for place in stores + [load for load in loads if load.buffer in arrays]:
        gaps = map(sizes.constant, map(sizes.subtract, place.index, anchor))
        offsets[place] = tuple(gap for gap in gaps if gap is not None)
        if len(offsets[place]) < len(anchor):
            return None
    return Sweep(loops, body, anchor, offsets, [offsets[place] for place in stores])


def _covers_a_box(anchor: ir.Index, loops: list[ir.For], varying: set[Var]) -> bool:
    """Whether each loop moves the anchor along an axis of its own, one element at a time."""
    counters = [loop.var for loop in loops]
    corner = [sizes.substitute(at, dict.fromkeys(counters, ZERO)) for at in anchor]
    moves = [move for move in map(sizes.subtract, anchor, corner) if move != ZERO]
    ends = [*corner, *(end for loop in loops for end in (loop.start, loop.stop))]
    fixed = all(map(polyhedra.is_affine, ends)) and not walk.variables(*ends) & varying
    return fixed and len(moves) == len(counters) and set(moves) == set(counters)
