"""Variables of a parallel loop that keep one iteration's values: an argmin, or the last."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from ports import ir
from ports.ir import folds, sizes, walk
from ports.ir.nodes import BOOL, Block, Carried, Const, Expr, Statement, Var
from ports.ir.program import Program


@dataclass(frozen=True)
class ArgReduction:
    """With a key, the earliest iteration with the best key wins. Without one, the last does."""

    key: Carried | None
    values: tuple[Var, ...]
    when: Var  # the iteration in which this thread last set them

    @property
    def never(self) -> Const:
        return Const(2**62 if self.key else -(2**62))


def track(
    program: Program, carried: tuple[Carried, ...], body: Block, counter: Var
) -> tuple[Block, list[ArgReduction]]:
    """The body, changed to note the iteration whenever it sets such a variable."""
    tracked: dict[Var, ArgReduction] = {}
    for item in carried:
        if item.op in ("last", "lowest", "highest"):
            when = program.variable(f"{program.names.wanted[item.var.name]}_when")
            values = tuple(other.var for other in carried if other.key == item.var)
            key = None if item.op == "last" else item
            tracked[item.var] = ArgReduction(key, values if key else (item.var,), when)

    def change(statement: Statement) -> list[Statement]:
        if isinstance(statement, ir.Assign) and statement.var in tracked:
            return [
                statement,
                ir.Assign(tracked[statement.var].when, counter, origin=statement.origin),
            ]
        if isinstance(statement, ir.For) and statement.parallel:
            inner = [tracked[item.var] for item in statement.carried if item.var in tracked]
            more = [
                Carried(c.when, "with", c.key.var) if c.key else Carried(c.when, "last")
                for c in inner
            ]
            return [replace(statement, carried=(*statement.carried, *more))]
        return [statement]

    return walk.map_statements(body, change), list(tracked.values())


def combine(
    program: Program,
    arg: ArgReduction,
    fold: Callable[[str, Expr], Expr],
    leads: Expr,
    origin: ir.Origin,
) -> list[Statement]:
    """Give every thread the values from the iteration that wins. `fold` combines the threads'."""
    when, won = arg.when, program.variable("won", BOOL)
    done: list[Statement] = []
    if arg.key is not None:
        key, best = arg.key.var, program.variable("best", arg.key.var.dtype)
        if_best = sizes.select(ir.Op("equal", (key, best), BOOL), when, arg.never)
        done += [
            ir.Let(best, fold("min" if arg.key.op == "lowest" else "max", key), origin=origin),
            ir.Assign(when, if_best, origin=origin),
            ir.Assign(key, best, origin=origin),
        ]
    winner = program.variable("winner")
    done.append(ir.Let(winner, fold("min" if arg.key else "max", when), origin=origin))
    copies: list[Statement] = [
        ir.Let(won, sizes.all_of(sizes.equal(when, winner), leads), origin=origin)
    ]
    for var in arg.values:
        nothing = folds.number(-0.0 if folds.is_real(var.dtype) else 0, var.dtype)
        shared = fold(folds.sum_of(var.dtype), sizes.select(won, var, nothing))
        copies.append(ir.Assign(var, shared, origin=origin))
    has_winner = sizes.compare("not_equal", winner, arg.never)
    return [*done, ir.If(has_winner, tuple(copies), origin=origin)]
