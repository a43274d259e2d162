"""Takes the random draws out of a loop: it reads them from an array that is drawn before it.

That is the same stream if they are all of one kind. Where it is known which iteration gets which
numbers, the iterations stay independent. Otherwise a counter keeps them in order, and the generator
is afterwards set to where it would have been.
"""

from dataclasses import replace

from ports import ir
from ports.front import sites
from ports.front.builder import Builder, Draw
from ports.front.sites import Site
from ports.ir import sizes, walk

SMALL_DRAW = 64  # elements


def with_draws_ahead(b: Builder, block: ir.Block) -> ir.Block:
    done: list[ir.Statement] = []
    for statement in block:
        moved = _Loop(b, statement).with_draws_ahead() if isinstance(statement, ir.For) else None
        done += moved or [walk.with_blocks(statement, lambda inner: with_draws_ahead(b, inner))]
    return tuple(done)


def _shape(draw: ir.Statement) -> ir.Index:
    assert isinstance(draw, ir.Host)
    return getattr(draw.targets[0], "shape", ())


class _Loop:
    def __init__(self, b: Builder, loop: ir.For) -> None:
        self.b, self.loop = b, loop
        self.varying = walk.varying((loop,))
        self.found = list(sites.find([loop], self._is_draw))

    def _is_draw(self, statement: ir.Statement) -> bool:
        return isinstance(statement, ir.Host) and bool(self.b.draws.keys() & statement.targets)

    def _apart_from_draws(self, statement: ir.Statement) -> ir.Block:
        if isinstance(statement, ir.Choice):  # which need not go to the library
            return statement.body
        return () if self._is_draw(statement) else (statement,)

    def _one_kind(self) -> Draw | None:
        kinds = {self.b.draws[site.statement.targets[0]] for site in self.found}  # type: ignore[attr-defined]
        rest = walk.map_statements((self.loop,), self._apart_from_draws)
        if len(kinds) != 1 or walk.needs_host(rest) or not all(map(self._is_small, self.found)):
            return None
        draw = kinds.pop()
        return (
            draw
            if all(sites.is_steady(e, self.varying) for e in (draw.owner, *draw.args))
            else None
        )

    def _is_small(self, site: Site) -> bool:
        """An array's worth is taken along only if it is tiny, or if a loop then goes through it."""
        count = sizes.product(_shape(site.statement))
        loops = [s for s in site.loops[-1].body if isinstance(s, ir.For) and not s.implicit]
        one_by_one = any(not any(map(self._is_draw, walk.statements(s.body))) for s in loops)
        return sites.is_steady(count, self.varying) and (
            one_by_one or self.b.estimate(count) <= SMALL_DRAW
        )

    def with_draws_ahead(self) -> ir.Block | None:
        b, loop = self.b, self.loop
        draw, most = self._one_kind(), self._most((loop,))
        if draw is None or most is None:
            return None
        dtype = self.found[0].statement.targets[0].dtype  # type: ignore[attr-defined]
        total = b.program.variable("draw_count")
        self.pool = b.buffer("draws", dtype, (total,))
        start = ir.Let(total, most, origin=loop.origin)
        if all(sites.is_regular(site, self.varying) for site in self.found):
            return (
                start,
                self._drawing(draw, total, "drawn_numbers"),
                *self._numbered((loop,), ir.ZERO),
            )
        used = b.program.variable("random state")
        counted = walk.map_statements((loop,), lambda s: self._counted(s, used))
        skip = ir.Host((), _call("skip_draws", draw, used), origin=loop.origin)
        return (
            start,
            self._drawing(draw, total, "foreseen_numbers"),
            ir.Let(used, ir.ZERO, origin=loop.origin),
            *counted,
            skip,
        )

    def _drawing(self, draw: Draw, count: ir.Expr, function: str) -> ir.Host:
        code = ir.Call("xp", "asarray", (_call(function, draw, count),))
        return ir.Host((self.pool,), code, f"random.{draw.method}", origin=self.loop.origin)

    def _most(self, block: ir.Block) -> ir.Expr | None:
        """How many numbers the block can draw at the most."""
        total: ir.Expr = ir.ZERO
        for site in sites.find(block, self._is_draw):
            limits = [
                sizes.bound(sizes.extent(loop), site.counted, self.varying, True)
                for loop in site.counted
            ]
            trips = [sizes.larger(limit, ir.ZERO) for limit in limits if limit]
            if len(trips) < len(site.loops):
                return None
            total = sizes.add(total, sizes.product([*trips, *_shape(site.statement)]))
        return total

    def _numbered(self, block: ir.Block, position: ir.Expr) -> ir.Block:
        done: list[ir.Statement] = []
        for statement in block:
            count = self._most((statement,)) or ir.ZERO
            if self._is_draw(statement):
                done += self._reading(statement, position)
            elif isinstance(statement, ir.For) and count != ir.ZERO:
                rounds = sizes.subtract(statement.var, statement.start)
                first = sizes.add(
                    position, sizes.multiply(rounds, self._most(statement.body) or ir.ZERO)
                )
                done.append(replace(statement, body=self._numbered(statement.body, first)))
            else:
                done.append(statement)
            position = sizes.add(position, count)
        return tuple(done)

    def _counted(self, statement: ir.Statement, used: ir.Var) -> ir.Block:
        if not self._is_draw(statement):
            return (statement,)
        after = sizes.add(used, sizes.product(_shape(statement)))
        return *self._reading(statement, used), ir.Assign(used, after, origin=statement.origin)

    def _reading(self, draw: ir.Statement, position: ir.Expr) -> ir.Block:
        assert isinstance(draw, ir.Host)
        target, origin = draw.targets[0], draw.origin
        if isinstance(target, ir.Var):
            return (ir.Let(target, ir.Load(self.pool, (position,)), origin=origin),)

        def number(index: ir.Index) -> ir.Expr:
            return ir.Load(self.pool, (sizes.add(position, sizes.flatten(index, target.shape)),))

        return ir.Alloc(target, origin=origin), *self.b.program.filling(target, number, origin)


def _call(function: str, draw: Draw, count: ir.Expr) -> ir.Call:
    return ir.Call("runtime", function, (draw.owner, ir.Object(draw.method), count, *draw.args))
