"""Takes a stencil's time loop through many steps at once, on tiles in shared memory.

A block loads a tile and steps it with no word from its neighbours. Wrong values creep in from the
rim at a known pace, so the tiles overlap, and only each one's middle is kept. Every element is
computed as the original computes it.
"""

from dataclasses import dataclass, replace

from ports.kernels import ir, knobs, polyhedra, sizes, walk
from ports.kernels.ir import INT, ONE, ZERO, Block, Buffer, Const, Expr, Load, Op, Statement, Var
from ports.kernels.program import Program

_FEWEST_STEPS = 16
_MOST_ARRAYS = 3
_SIDES = {1: knobs.TILE.var, 2: knobs.TILE_SIDE.var}
_MOST_CREEP = {1: 32, 2: 8}
_WIDTHS = {1: (64, 2**40), 2: (0, 0)}


@dataclass(frozen=True)
class _Sweep:
    """One statement of the time loop, as a body for each point of a box."""

    loops: list[ir.For]
    body: Block
    anchor: ir.Index  # the element that it first stores to
    offsets: dict[Load, tuple[int, ...]]  # from the anchor, of each access to a changing array
    stored: list[tuple[int, ...]]

    def reach(self, axis: int) -> tuple[int, int]:
        along = [offset[axis] for offset in self.offsets.values()]
        return min(along), max(along)

    def creep(self, axis: int) -> tuple[int, int]:
        """How much further in the wrong values get, from a tile's low rim and from its high one."""
        stored, (low, high) = [offset[axis] for offset in self.stored], self.reach(axis)
        return max(stored) - low, high - min(stored)


def tiled(program: Program, kernel: ir.Kernel) -> Block:
    """Host statements that do what the kernel does."""
    spares: list[Buffer] = []
    varying = walk.varying(kernel.body)

    def change(block: Block) -> Block:
        done: list[Statement] = []
        for statement in block:
            if isinstance(statement, ir.For) and statement.parallel:
                done.append(statement)
            elif isinstance(statement, ir.For) and (sweeps := _sweeps(program, statement, varying)):
                tiling = _Tiling(program, statement, sweeps)
                spares.extend(tiling.spares.values())
                done.append(tiling.loop())
            else:
                done.append(walk.with_blocks(statement, change))
        return tuple(done)

    changed = replace(kernel, body=change(kernel.body))
    if spares:
        changed = replace(changed, width=Const(2**20))
    return *(ir.Alloc(spare, origin=kernel.origin) for spare in spares), changed


def _sweeps(program: Program, loop: ir.For, varying: set[Var]) -> list[_Sweep] | None:
    """The loop's statements, if all are stencils, and tiles would pay."""
    arrays = walk.written_buffers(loop.body)
    ranks = {len(array.shape) for array in arrays}
    if len(ranks) != 1 or len(arrays) > _MOST_ARRAYS or (rank := min(ranks)) not in _SIDES:
        return None
    if (
        walk.has_checks((loop,))
        or walk.loads(loop.stop)
        or walk.assigned([loop]) - walk.declared([loop])
    ):
        return None
    found = [_as_sweep(statement, arrays, varying) for statement in loop.body]
    sweeps = [sweep for sweep in found if sweep]
    if len(sweeps) < len(found) or not 0 < _widest_creep(sweeps) <= _MOST_CREEP[rank]:
        return None
    cells = max(sizes.estimate(sizes.product(array.shape), program.hints) for array in arrays)
    long = sizes.estimate(sizes.extent(loop), program.hints) >= _FEWEST_STEPS
    return sweeps if long and _WIDTHS[rank][0] <= cells <= _WIDTHS[rank][1] else None


def _as_sweep(statement: Statement, arrays: set[Buffer], varying: set[Var]) -> _Sweep | None:
    loops = walk.perfect_nest(statement) if isinstance(statement, ir.For) else []
    body = loops[-1].body if loops else (statement,)
    inside = list(walk.statements(body))
    stores = [Load(s.buffer, s.index) for s in inside if isinstance(s, ir.Store)]
    plain = all(isinstance(s, ir.Let | ir.Assign | ir.Store | ir.If) for s in inside)
    bounds = [end for loop in loops for end in (loop.start, loop.stop)]
    if not (stores and plain and all(loop.parallel for loop in loops)):
        return None
    anchor, counters = stores[0].index, [loop.var for loop in loops]
    axes = [counter for at in anchor for counter in counters if counter in walk.variables(at)]
    corner = [sizes.substitute(at, dict.fromkeys(counters, ZERO)) for at in anchor]
    steps = [sizes.subtract(at, start) for at, start in zip(anchor, corner, strict=True)]
    if sorted(axes, key=str) != sorted(counters, key=str) or set(steps) - {ZERO, *counters}:
        return None
    if not all(polyhedra.is_affine(e) and not walk.variables(e) & varying for e in corner + bounds):
        return None
    loads = [
        load for e in walk.expressions(body) for load in walk.loads(e) if load.buffer in arrays
    ]
    offsets = {}
    for place in stores + loads:
        gaps = [
            sizes.constant(sizes.subtract(*pair)) for pair in zip(place.index, anchor, strict=True)
        ]
        if None in gaps:
            return None
        offsets[place] = tuple(gap or 0 for gap in gaps)
    return _Sweep(loops, body, anchor, offsets, [offsets[place] for place in stores])


def _creep(sweeps: list[_Sweep], axis: int) -> tuple[int, int]:
    lows, highs = zip(*(sweep.creep(axis) for sweep in sweeps), strict=True)
    return sum(lows), sum(highs)


def _widest_creep(sweeps: list[_Sweep]) -> int:
    return max(sum(_creep(sweeps, axis)) for axis in range(len(sweeps[0].anchor)))


class _Tiling:
    def __init__(self, program: Program, time: ir.For, sweeps: list[_Sweep]) -> None:
        self.program, self.time, self.sweeps, self.origin = program, time, sweeps, time.origin
        self.axes = range(len(sweeps[0].anchor))
        self.side = _SIDES[len(self.axes)]
        # Half of a tile's side is given up to its rims.
        self.steps = Op("quotient", (self.side, Const(2 * _widest_creep(sweeps))), INT)
        self.corner = [program.variable("corner") for _ in self.axes]
        arrays = sorted(walk.written_buffers(time.body), key=lambda array: array.name)
        fresh, shape = program.names.fresh, (self.side,) * len(self.axes)
        self.tiles = {
            a: Buffer(fresh(f"{a.name}_tile"), a.dtype, shape, home="block") for a in arrays
        }
        self.spares = {a: Buffer(fresh(f"{a.name}_next"), a.dtype, a.shape) for a in arrays}

    def loop(self) -> ir.For:
        time = self.time
        first = self.program.variable(f"{self.program.names.wanted[time.var.name]}_first")
        last = sizes.smaller(sizes.add(first, self.steps), time.stop)
        stepping = replace(
            time, start=first, stop=last, body=tuple(map(self._on_tile, self.sweeps)), note=""
        )
        copies = [s for array, spare in self.spares.items() for s in self._copied(spare, array)]
        return replace(time, var=first, step=self.steps, body=(*self._each_tile(stepping), *copies))

    def _each_tile(self, stepping: ir.For) -> Block:
        origin = self.origin
        creeps = [_creep(self.sweeps, axis) for axis in self.axes]
        rims = [[sizes.multiply(Const(pace), self.steps) for pace in creep] for creep in creeps]
        middles = [(low, sizes.subtract(self.side, high)) for low, high in rims]
        tiles: list[ir.For] = []
        body: list[Statement] = []
        for axis, (start, stop) in enumerate(middles):
            tile, pitch = self.program.variable("tile"), sizes.subtract(stop, start)
            length = sizes.largest(array.shape[axis] for array in self.tiles)
            count = sizes.divide_up(length, pitch)
            note = "a tile for each block, taken through several steps in shared memory"
            tiles.append(
                ir.For(tile, ZERO, count, (), True, note=note, by_blocks=True, origin=origin)
            )
            corner = sizes.subtract(sizes.multiply(tile, pitch), start)
            body.append(ir.Let(self.corner[axis], corner, origin=origin))
        body += [ir.Alloc(tile, origin=origin) for tile in self.tiles.values()]
        whole = [(ZERO, self.side) for _ in self.axes]
        body += [self._moved(array, whole, inwards=True) for array in self.tiles]
        body += [stepping, *(self._moved(array, middles, inwards=False) for array in self.tiles)]
        return walk.renest(tiles, tuple(body))

    def _moved(self, array: Buffer, box: list[tuple[Expr, Expr]], inwards: bool) -> Statement:
        local, places = self._points()
        inside = [
            fact
            for at, size in zip(places, array.shape, strict=True)
            for fact in (sizes.at_most(ZERO, at), sizes.below(at, size))
        ]
        move = (
            ir.Store(self.tiles[array], local, Load(array, places), origin=self.origin)
            if inwards
            else ir.Store(
                self.spares[array], places, Load(self.tiles[array], local), origin=self.origin
            )
        )
        return self._over(local, box, (ir.If(sizes.all_of(*inside), (move,), origin=self.origin),))

    def _on_tile(self, sweep: _Sweep) -> Statement:
        local, places = self._points()
        lets: list[Statement] = []
        inside: list[Expr] = []
        for axis, (anchor, place) in enumerate(zip(sweep.anchor, places, strict=True)):
            low, high = sweep.reach(axis)
            inside += [sizes.at_most(Const(-low), local[axis])] * (low < 0)
            inside += [sizes.below(sizes.add(local[axis], Const(high)), self.side)] * (high > 0)
            loop = next((n for n in sweep.loops if n.var in walk.variables(anchor)), None)
            if loop:
                value = sizes.subtract(place, sizes.subtract(anchor, loop.var))
                lets.append(ir.Let(loop.var, value, origin=loop.origin))
            inside += sizes.inside(loop) if loop else [sizes.equal(place, anchor)]

        def on_tile(place: Load) -> Load:
            index = map(sizes.add, local, map(Const, sweep.offsets[place]))
            return Load(self.tiles[place.buffer], tuple(index))

        body = walk.map_places(sweep.body, lambda p: on_tile(p) if p.buffer in self.tiles else p)
        guarded = ir.If(sizes.all_of(*inside), body, origin=body[0].origin)
        return self._over(local, [(ZERO, self.side) for _ in self.axes], (*lets, guarded))

    def _points(self) -> tuple[tuple[Var, ...], ir.Index]:
        """New variables for a point of a tile, and where that lies in the arrays."""
        local = tuple(self.program.variable(name) for name in "yx"[-len(self.axes) :])
        return local, tuple(map(sizes.add, self.corner, local))

    def _over(self, local: tuple[Var, ...], box: list[tuple[Expr, Expr]], body: Block) -> Statement:
        loops = [
            ir.For(var, start, stop, (), True, implicit=True, origin=body[0].origin)
            for var, (start, stop) in zip(local, box, strict=True)
        ]
        return walk.renest(loops, body)[0]

    def _copied(self, source: Buffer, target: Buffer) -> Block:
        index = self.program.indices(target.shape)
        store = ir.Store(target, index, Load(source, index), origin=self.origin)
        return walk.array_loops(index, target.shape, (store,), self.origin)
