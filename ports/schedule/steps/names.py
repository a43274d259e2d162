"""Restates a time loop whose arrays change names as one that copies them, which a sweep can do.

    old, u = u, new    ->    old[:], u[:] = u.copy(), new.copy()

Names that only change places are back on their own arrays after a *period* of rounds. A name that
is given a new array in each round works on a copy, since its first array must not change.
"""

import math
from dataclasses import replace
from functools import partial
from itertools import combinations

from ports import ir
from ports.ir import sizes, walk
from ports.ir.nodes import Block, Buffer, Const, Expr, Load
from ports.schedule.rebinding import renamings
from ports.schedule.steps.planning import Planner, allocated, by_name
from ports.schedule.steps.versions import NotFusable, Versions


class Names:
    def __init__(self, planner: Planner, loop: ir.For) -> None:
        self.program, self.original, self.loop = planner.program, loop, loop
        self.period, self.known = 1, planner.likely_sizes(loop.body)
        self.copies: dict[Buffer, Buffer] = {}
        self.assumptions: list[Expr] = []
        last = loop.body[-1]
        sources = dict(renamings(last))
        if isinstance(last, ir.Host) and sources and len({*sources.values()}) == len(last.targets):
            self._restate(sources, loop.body[:-1])
        elif not planner.are_distinct(loop.body):
            raise NotFusable

    def _restate(self, sources: dict[Buffer, Buffer], work: Block) -> None:
        program, loop, made = self.program, self.original, allocated(work)
        changed = walk.written_buffers(work) - made
        shape = Versions(self.known).shape
        if walk.needs_host(work) or any(shape(a) != shape(b) for a, b in sources.items()):
            raise NotFusable
        for name in sources:
            chain = [sources[name]]
            while chain[-1] in sources and chain[-1] is not name:
                chain.append(sources[chain[-1]])
            if chain[-1] is name:
                self.period = math.lcm(self.period, len(chain))
                changed.add(name)
            elif chain[-1] in made and name not in changed:
                wanted = program.names.wanted[name.name]
                self.copies[name] = program.buffer(wanted, name.dtype, name.shape)
            else:
                raise NotFusable
        for one, other in combinations(by_name({*sources, *walk.used_buffers(work)} - made), 2):
            if changed & {one, other} and other in program.with_aliases({one}):
                self.assumptions.append(ir.Distinct(ir.Whole(one), ir.Whole(other)))
        if self.copies:  # until then, a name may be on one of the first arrays
            rounds = Const(2 * len(sources) + 2)
            self.assumptions.append(sizes.at_most(rounds, sizes.extent(loop)))
        held = {name: program.buffer("held", name.dtype, name.shape) for name in sources}
        body = *work, *self._copying({held[name]: sources[name] for name in sources}, anew=True)
        body += self._copying(held, anew=False)
        body = walk.with_arrays(body, self.copies)
        self.loop = replace(loop, body=body)

    def _copying(self, sources: dict[Buffer, Buffer], anew: bool) -> Block:
        origin, done = self.original.origin, ir.Block()
        for array, source in sources.items():
            done += (ir.Alloc(array, origin=origin),) * anew
            done += self.program.filling(array, partial(Load, source), origin)
        return done

    def enter(self) -> Block:
        return self._copying({copy: name for name, copy in self.copies.items()}, anew=False)

    def leave(self) -> Block:
        aliases, origin = self.program.aliases, self.original.origin
        for name, copy in self.copies.items():
            for array in name, copy:
                aliases[array] = aliases.get(array, frozenset()) | {name, copy}
        return tuple(ir.Host((a,), ir.Whole(b), origin=origin) for a, b in self.copies.items())
