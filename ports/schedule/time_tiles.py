"""Takes a stencil's time loop through many steps at once, on tiles in shared memory.

A block loads a tile and steps it with no word from its neighbours. Wrong values creep in from the
rim at a known pace, so the tiles overlap, and only each one's middle is kept. Every element is
computed as the original computes it.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from ports import ir
from ports.ir import knobs, sizes, walk
from ports.ir.nodes import INT, ONE, ZERO, Block, Buffer, Const, Expr, Load, Op, Statement, Var
from ports.schedule.device import DeviceProgram
from ports.schedule.stencils import Stencil, Sweep, as_stencil

_SIDES = {1: knobs.TILE, 2: knobs.TILE_SIDE}  # by rank

_Box = list[tuple[Expr, Expr]]


def tiled(program: DeviceProgram, kernel: ir.Kernel) -> Block:
    """Host statements that do what the kernel does. Shared memory has room for one loop's tiles."""
    varying = walk.varying(kernel.body)
    found = (
        as_stencil(loop, varying)
        for loop, around in walk.in_loops(kernel.body)
        if isinstance(loop, ir.For) and not any(outer.parallel for outer in (*around, loop))
    )
    stencil = next((stencil for stencil in found if stencil and _pays(program, stencil)), None)
    if stencil is None or kernel.threads or walk.contains(kernel.body, ir.Atomic):
        return (kernel,)
    tiling = _Tiling(program, stencil)
    body = walk.map_statements(kernel.body, lambda s: tiling.loop() if s == stencil.time else [s])
    spares = [ir.Alloc(spare, origin=kernel.origin) for spare in tiling.spares.values()]
    return *spares, replace(kernel, body=body, width=Const(program.device.threads_to_fill))


def suits(program: DeviceProgram, loop: ir.For) -> bool:
    """Before the partition, which takes the allocations out."""
    body = tuple(s for s in loop.body if not isinstance(s, ir.Alloc))
    stencil = as_stencil(replace(loop, body=body), walk.varying((loop,)))
    return bool(stencil and _pays(program, stencil))


def _pays(program: DeviceProgram, stencil: Stencil) -> bool:
    rank, device = len(stencil.axes), program.device
    if (
        rank not in _SIDES
        or program.estimate(sizes.extent(stencil.time)) < device.fewest_time_steps
    ):
        return False
    side = _SIDES[rank].default
    room = side**rank * sum(np.dtype(array.dtype).itemsize for array in stencil.arrays)
    cells = max(map(program.elements, stencil.arrays))
    return (
        walk.has_parallel_loop(stencil.time.body)
        and 0 < stencil.widest_creep <= side // (2 * device.fewest_steps_on_tile)
        and room <= device.shared_memory_bytes
        and (rank == 1 or cells <= device.most_tiled_cells)
    )


class _Tiling:
    def __init__(self, program: DeviceProgram, stencil: Stencil) -> None:
        self.program, self.stencil, self.origin = program, stencil, stencil.time.origin
        self.side = _SIDES[len(stencil.axes)].var
        self.whole: _Box = [(ZERO, self.side) for _ in stencil.axes]
        self.at_once = program.variable("steps_at_once")
        self.corner = [program.variable("corner") for _ in stencil.axes]
        self.tiles: dict[Buffer, Buffer] = {}
        self.spares: dict[Buffer, Buffer] = {}  # neighbours may not have loaded their tiles yet
        for array in stencil.arrays:
            tile, spare = (program.names.fresh(f"{array.name}_{use}") for use in ("tile", "next"))
            square = (self.side,) * len(stencil.axes)
            self.tiles[array] = Buffer(tile, array.dtype, square, home="block")
            self.spares[array] = Buffer(spare, array.dtype, array.shape)

    def loop(self) -> Block:
        time = self.stencil.time
        first = self.program.another(time.var, "_first")
        last = sizes.smaller(sizes.add(first, self.at_once), time.stop)
        steps = [self._on_tile(s) if isinstance(s, Sweep) else s for s in self.stencil.steps]
        stepping = replace(time, start=first, stop=last, body=tuple(steps), note="")
        copies: Block = ()
        for array, spare in self.spares.items():
            copies += self.program.filling(array, partial(Load, spare), self.origin)
        body = self._each_tile(stepping) + copies
        # Half of a tile's side is given up to its rims.
        lasts = Op("quotient", (self.side, Const(2 * self.stencil.widest_creep)), INT)
        pace = ir.Let(self.at_once, lasts, origin=self.origin)
        return pace, replace(time, var=first, step=self.at_once, body=body)

    def _each_tile(self, stepping: ir.For) -> Block:
        origin, middle = self.origin, [self._middle(axis) for axis in self.stencil.axes]
        note = "each block takes a tile through several steps, in shared memory"
        loops: list[ir.For] = []
        counts: list[Statement] = []
        body: list[Statement] = []
        for axis, (start, stop) in enumerate(middle):
            tile, pitch = self.program.variable("tile"), sizes.subtract(stop, start)
            length = sizes.largest([*(array.shape[axis] for array in self.tiles), ONE])
            count = self.program.variable("tiles")
            counts.append(ir.Let(count, sizes.divide_up(length, pitch), origin=origin))
            loops.append(
                ir.For(tile, ZERO, count, (), True, note=note, by_blocks=True, origin=origin)
            )
            corner = sizes.subtract(sizes.multiply(tile, pitch), start)
            body.append(ir.Let(self.corner[axis], corner, origin=origin))
        body += [ir.Alloc(tile, origin=origin) for tile in self.tiles.values()]
        body += [
            self._moved(self.whole, inwards=True),
            stepping,
            self._moved(middle, inwards=False),
        ]
        return *counts, *walk.renest(loops, tuple(body))

    def _middle(self, axis: int) -> tuple[Expr, Expr]:
        low, high = (sizes.multiply(Const(n), self.at_once) for n in self.stencil.creep(axis))
        return low, sizes.subtract(self.side, high)

    def _moved(self, box: _Box, inwards: bool) -> Statement:
        """From the arrays into the tiles, or from the tiles out to the spares."""
        local, places = self._points()
        moves = []
        for array, tile in self.tiles.items():
            inside = [sizes.at_most(ZERO, at) for at in places]
            inside += map(sizes.below, places, array.shape)
            if inwards:
                move = ir.Store(tile, local, Load(array, places), origin=self.origin)
            else:
                move = ir.Store(self.spares[array], places, Load(tile, local), origin=self.origin)
            moves.append(ir.If(sizes.all_of(*inside), (move,), origin=self.origin))
        return _over(local, box, tuple(moves))

    def _on_tile(self, sweep: Sweep) -> Statement:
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
            if place.buffer not in self.tiles:
                return place
            index = map(sizes.add, local, map(Const, sweep.offsets[place]))
            return Load(self.tiles[place.buffer], tuple(index))

        body = walk.map_places(sweep.body, on_tile)
        guarded = ir.If(sizes.all_of(*inside), body, origin=body[0].origin)
        return _over(local, self.whole, (*lets, guarded))

    def _points(self) -> tuple[tuple[Var, ...], ir.Index]:
        """New variables for a point of a tile, and where that lies in the arrays."""
        local = tuple(self.program.variable(name) for name in "yx"[-len(self.corner) :])
        return local, tuple(map(sizes.add, self.corner, local))


def _over(local: tuple[Var, ...], box: _Box, body: Block) -> Statement:
    loops = [
        ir.For(var, start, stop, (), True, implicit=True, origin=body[0].origin)
        for var, (start, stop) in zip(local, box, strict=True)
    ]
    return walk.renest(loops, body)[0]
