"""Finds the inner loops that do nothing for a point that is far from their query."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial, reduce

from ports import ir
from ports.ir import dependences, folds, sizes, walk
from ports.ir.nodes import FLOAT, Expr, Op
from ports.ir.program import Program
from ports.schedule.cells.distances import Gap, Prover, Radii, Role, either
from ports.schedule.cells.trace import Step, Trace


@dataclass(frozen=True)
class Search:
    """Skipping the far points changes nothing, if the `checks` are still made."""

    radii: dict[Gap, Expr]
    proof: Prover
    checks: list[Expr]  # each of one point, or of the query
    ahead: ir.Block  # what any one pair would do


def as_search(program: Program, nest: Trace, at: Step) -> Search | None:
    loop = at.statement
    assert isinstance(loop, ir.For)
    trace = Trace(program, loop)
    steps = [*trace.steps({k: v for k, v in at.values.items() if nest.is_invariant(v)})]
    exprs = (step.closed(e) for step in steps for e in walk.own_expressions(step.statement))
    is_narrow = any(part.dtype == "float32" for expr in exprs for part in walk.parts(expr))
    proof = Prover(partial(_role, nest, trace), "float32" if is_narrow else FLOAT)
    radii: Radii = None
    checks: list[Expr] = []
    ahead: list[ir.Statement] = []
    for step in steps:
        reached = proof.radii(sizes.all_of(*step.conditions))
        if reached != {}:
            found: Iterable[Radii] = [reached]
        elif harmless := _at_least(program, step, ahead):
            found = [proof.unless_it_is(*harmless)]
        else:
            found = _effects(proof, trace, step, checks)
        radii = reduce(either, found, radii)
        if radii == {}:
            return None
    if not radii or any(gap not in radii for gap in proof.counted):
        return None
    return Search(radii, proof, [*dict.fromkeys(checks)], tuple(ahead))


def _at_least(
    program: Program, step: Step, ahead: list[ir.Statement]
) -> tuple[Expr, ir.Const] | None:
    """For `kind = max(kind, a if near else b)`, as a total's type is: the term, and its least.

    Either the variable is never lower, or `ahead` raises it once, as the first pair would.
    """
    match step.statement:
        case ir.Assign(var, value) if (term := _raised_to(var, value)) and not walk.can_fail(term):
            (loop, *inner), terms = step.loops, _constants(step.closed(term))
        case _:
            return None
    match term:
        case Op("max", (rest, ir.Const(int(floor)))):
            term, terms = rest, _constants(step.closed(rest))
            terms = terms if min(terms, default=floor) >= floor else []
    settings = [s for s in walk.statements(program.body) if getattr(s, "var", None) == var]
    values = [getattr(s, "value", var) for s in settings]
    resets = [value for value in values if not _raised_to(var, value)]
    if (
        not terms
        or var in walk.declared(loop.body)
        or not resets
        or walk.contains(loop.body, ir.Break, ir.Continue)
    ):
        return None
    least = ir.Const(min(terms))
    found = step.closed(term), least
    if all(min(_constants(value), default=-1) >= min(terms) >= 0 for value in resets):
        return found if any(isinstance(s, ir.Let) for s in settings) else None
    if step.conditions or inner or len(walk.mentions(loop)[var]) > 1:
        return None
    raising = ir.Assign(var, sizes.larger(var, least), origin=loop.origin)
    ahead += walk.guarded(sizes.below(loop.start, loop.stop), raising)
    return found


def _raised_to(var: ir.Var, value: Expr) -> Expr | None:
    update = dependences.as_update(var, value) if var.dtype == ir.INT else None
    return update[1] if update and update[0] == "max" else None


def _constants(expr: Expr) -> list[int]:
    """All that it may be, or nothing if it may be anything else."""
    if isinstance(expr, Op) and expr.name == "select":
        one, two = map(_constants, expr.args[1:])
        return one + two if one and two else []
    return [] if (value := sizes.constant(expr)) is None else [value]


def _role(nest: Trace, inner: Trace, expr: Expr) -> Role:
    if nest.is_invariant(expr):
        return Role.STEADY
    if nest.is_invariant(expr, but=inner.loop.var):
        return Role.POINT
    return Role.QUERY if inner.is_invariant(expr) else Role.PAIR


def _effects(proof: Prover, trace: Trace, step: Step, checks: list[Expr]) -> Iterator[Radii]:
    """For each way in which a statement can matter outside its iteration, what follows then."""
    statement = step.statement
    evaluated = walk.own_expressions(statement)
    match statement:
        case ir.Let() | ir.If() | ir.For() | ir.Alloc() | ir.Continue():
            pass
        case ir.Assign(own) | ir.Store(own) if own in trace.locals:
            pass
        case ir.Atomic(op, buffer, _, value):
            yield proof.unless_it_is(step.closed(value), folds.identity(op, buffer.dtype))
        case ir.Assign(var, value):
            evaluated = []
            yield _if_changed(proof, step, var, value, evaluated)
        case ir.Store(_, index, value):
            evaluated = [*index]
            yield _if_changed(proof, step, statement.place, value, evaluated)
        case _:
            yield {}
    for part in (part for expr in evaluated for part in walk.parts(expr)):
        if isinstance(part, Op) and part.name in ir.CHECKS:
            check = Op(part.name, tuple(map(step.closed, part.args)), part.dtype)
            if (role := proof.role(check)) is Role.PAIR:
                yield proof.if_it_fails(check)
            else:
                known = (
                    test for test in step.conditions if proof.role(test) in (role, Role.STEADY)
                )
                checks.append(
                    sizes.select(sizes.all_of(*known), check, folds.number(0, part.dtype))
                )


def _if_changed(proof: Prover, step: Step, old: Expr, new: Expr, evaluated: list[Expr]) -> Radii:
    """Adds to `evaluated` what is worked out even if `new` comes to the same as `old`."""
    match new:
        case Op("select", (test, one, two)) if old in (one, two):
            evaluated.append(test)
            return proof.radii(step.closed(test if two == old else sizes.negate(test)))
    if update := dependences.as_update(old, new):
        op, term = update
        evaluated.append(term)
        return proof.unless_it_is(step.closed(term), folds.identity(op, old.dtype))
    return {}
