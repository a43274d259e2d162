"""Places in a nest of loops, and how often each can be reached."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from ports import ir
from ports.front.builder import Builder
from ports.ir import sizes, walk


@dataclass(frozen=True)
class Site:
    statement: ir.Statement
    loops: tuple[ir.For | ir.While, ...]  # around it, outermost first
    always: bool  # it runs in every iteration of them

    @property
    def counted(self) -> list[ir.For]:
        return [loop for loop in self.loops if isinstance(loop, ir.For)]

    @property
    def iteration(self) -> ir.Index:
        return tuple(sizes.subtract(loop.var, loop.start) for loop in self.counted)


def find(
    block: Sequence[ir.Statement],
    wanted: Callable[[ir.Statement], bool],
    loops: tuple[ir.For | ir.While, ...] = (),
    always: bool = True,
) -> Iterator[Site]:
    for statement in block:
        if wanted(statement):
            yield Site(statement, loops, always)
        elif isinstance(statement, ir.For | ir.While):
            jumps = walk.leaves_loop(statement.body, ir.Break, ir.Continue)
            sure = always and not jumps and isinstance(statement, ir.For)
            yield from find(statement.body, wanted, (*loops, statement), sure)
        else:
            for inner in walk.blocks(statement):
                yield from find(inner, wanted, loops, False)


def is_steady(expr: ir.Expr, varying: set[ir.Var]) -> bool:
    return not (walk.variables(expr) & varying or walk.loads(expr) or walk.can_fail(expr))


def is_regular(site: Site, varying: set[ir.Var]) -> bool:
    """Whether it is known beforehand just how often the site is reached."""
    return site.always and all(is_steady(sizes.extent(loop), varying) for loop in site.counted)


def limit(b: Builder, size: ir.Expr, site: Site, varying: set[ir.Var]) -> ir.Expr | None:
    """The most that `size` can be at the site, in terms that are known before its loops."""
    found = sizes.bound(size, site.counted, varying, upper=True)
    if found is None and (value := _unnamed(size, site)) != size:
        # Only the room for a row of the caller's lists is known to be near the lengths themselves.
        rooms = walk.variables(*(room for each in b.input_columns for room in each.shape[1:]))
        found = sizes.bound(sizes.larger(value, ir.ONE), site.counted, varying, upper=True)
        found = found if found and walk.variables(found) <= rooms else None
    if found is None or b.assume(sizes.at_most(ir.ZERO, found), "a range is reversed"):
        return found
    return sizes.larger(found, ir.ZERO)


def _unnamed(size: ir.Expr, site: Site) -> ir.Expr:
    """What a length was computed from. If a check on the way has failed, it is 0 or 1 instead."""
    lets = walk.find(site.loops[:1], ir.Let)
    values = {let.var: let.value for let in lets if let.var not in walk.assigned(site.loops[:1])}
    while True:
        match size:
            case ir.Var() if size in values:
                size = values[size]
            case ir.Op("ensure" | "in_range", (value, *_)):
                size = value
            case _:
                return size


def box(b: Builder, site: Site, varying: set[ir.Var]) -> ir.Index | None:
    """The most iterations that each loop around the site can have."""
    limits = [limit(b, sizes.extent(loop), site, varying) for loop in site.counted]
    known = tuple(filter(None, limits))
    return known if len(known) == len(site.loops) else None
