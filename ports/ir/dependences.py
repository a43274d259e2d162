"""Which accesses to memory may touch the same element, decided by isl."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import product

from ports import ir
from ports.ir import folds, polyhedra, sizes, walk
from ports.ir.nodes import BOOL, INT, ZERO, Block, Expr, Op, Var
from ports.ir.program import Program

Assumptions = Sequence[Expr]  # conditions that are known to hold


@dataclass(frozen=True)
class Access:
    place: ir.Load
    writes: bool
    assumed: tuple[Expr, ...]
    origin: ir.Origin = field(compare=False)
    # Accesses with the same `update` commute: the fold of `a[i] += x`, or a constant to store.
    update: str | ir.Const | None = None
    atomic: bool = False


def size_guards(program: Program) -> Assumptions:
    """What the port has made sure of about its sizes before any kernel runs."""
    assumed: list[Expr] = []
    for statement in program.prologue:
        match statement:
            case ir.Require(Op("less_equal" | "equal") as condition):
                assumed.append(condition)
            case ir.Let(length, ir.Size()):
                assumed.append(sizes.at_most(ZERO, length))
    changed = walk.assigned(program.body)
    return [fact for fact in assumed if not walk.variables(fact) & changed]


def assumed_inside(statement: ir.Statement) -> list[list[Expr]]:
    """What holds throughout each of a statement's blocks."""
    if isinstance(statement, ir.For):
        groups = [sizes.inside(statement)]
    elif isinstance(statement, ir.If):
        groups = [[statement.condition], [sizes.negate(statement.condition)]]
    else:
        return [[] for _ in walk.blocks(statement)]
    changed = walk.assigned([statement])
    return [
        [fact for fact in polyhedra.affine_parts(group) if not walk.variables(fact) & changed]
        for group in groups
    ]


def with_blocks(
    statement: ir.Statement, assumed: Assumptions, change: Callable[[Block, Assumptions], Block]
) -> ir.Statement:
    """Like `walk.with_blocks`, but `change` is also told what holds in each block."""
    more = iter(assumed_inside(statement))
    return walk.with_blocks(statement, lambda block: change(block, [*assumed, *next(more)]))


def as_update(target: Expr, value: Expr) -> tuple[str, Expr] | None:
    """`value` as a fold of `target` with something that does not involve it."""
    match value:
        case Op(
            "subtract" | "wrapping_subtract" | "checked_subtract" as name, (left, right), dtype
        ):
            if target in walk.parts(right):
                return None
            negated = Op(name, (folds.number(0, dtype), right), dtype)
            negated = Op("negative", (right,), dtype) if name == "subtract" else negated
            return as_update(target, Op(name.replace("subtract", "add"), (left, negated), dtype))
        case Op(
            "cast",
            (Op("add" | "subtract" as name, (Op("cast", (left,)), right), ir.FLOAT),),
            "float32",
        ):
            return as_update(target, Op(name, (left, Op("cast", (right,), "float32")), "float32"))
        case Op("select", (test, chosen, otherwise), dtype) if otherwise == target:
            inner = None if target in walk.parts(test) else as_update(target, chosen)
            return inner and (
                inner[0],
                sizes.select(test, inner[1], folds.identity(inner[0], dtype)),
            )
        case Op(name, (left, right), dtype) if name in folds.FOLDS:
            order_matters = name in ("min", "max") and folds.is_real(dtype)
            if target in walk.parts(right) and not order_matters and name not in ("and", "or"):
                left, right = right, left
            if target in walk.parts(right):
                return None
            if left == target:
                return name, right
            inner = None if order_matters else as_update(target, left)
            if inner and inner[0] == name:
                return name, Op(name, (inner[1], right), dtype)
    return None


def accesses(block: Block, assumed: tuple[Expr, ...] = ()) -> Iterator[Access]:
    for statement in block:
        read, origin = walk.own_expressions(statement), statement.origin
        if isinstance(statement, ir.Atomic):
            place = statement.place
            yield Access(place, True, assumed, origin, statement.op, atomic=True)
        elif isinstance(statement, ir.Store):
            place = statement.place
            if update := as_update(place, statement.value):
                read = [*statement.index, update[1]]
            constant = statement.value if isinstance(statement.value, ir.Const) else None
            yield Access(place, True, assumed, origin, update[0] if update else constant)
        for load in dict.fromkeys(load for expr in read for load in walk.loads(expr)):
            yield Access(load, False, assumed, origin)
        for inner, more in zip(walk.blocks(statement), assumed_inside(statement), strict=True):
            yield from accesses(inner, (*assumed, *more))


def other(var: Var) -> Var:
    """A variable as the second of two accesses sees it."""
    return Var(f"{var.name}'", var.dtype)


class DependenceTest:
    """Compares pairs of accesses that some statements make, at any two moments while they run."""

    def __init__(self, block: Block, assumed: Assumptions) -> None:
        self.assumed = assumed
        declared = walk.declared(block)
        self.private = {item for item in declared if isinstance(item, ir.Buffer)}
        self.written = walk.written_buffers(block)
        self.mutable = walk.assigned(block)
        folded = [
            p for e in walk.expressions(block) for p in walk.parts(e) if isinstance(p, ir.Reduce)
        ]
        local = {v for v in declared if isinstance(v, Var)} | {v for p in folded for v in p.indices}
        self.renaming: dict[Var, Expr] = {var: other(var) for var in local}

    def conflicts(
        self, first: Sequence[Access], second: Sequence[Access], when: Expr
    ) -> Iterator[tuple[Access, Access]]:
        """Pairs that may touch one element, one of them writing, while `when` holds."""
        by_buffer: dict[ir.Buffer, list[tuple[Access, list[object]]]] = {}
        for two in dict.fromkeys(second):
            by_buffer.setdefault(two.place.buffer, []).append((two, _constants(two.place)))
        for one in dict.fromkeys(a for a in first if a.place.buffer not in self.private):
            fixed = [(axis, at) for axis, at in enumerate(_constants(one.place)) if at is not None]
            others = by_buffer.get(one.place.buffer, [])
            for axis, at in fixed:  # `a[i, 0]` is never `a[j, 1]`, which needs no isl
                others = [other for other in others if other[1][axis] in (at, None)]
            for two, _ in others:
                commute = (one.atomic and two.atomic) or isinstance(one.update, ir.Const)
                harmless = not (one.writes or two.writes) or (commute and one.update == two.update)
                if not harmless and self._may_meet(one, two, when):
                    yield one, two

    def _may_meet(self, one: Access, two: Access, when: Expr) -> bool:
        conditions = [*self.assumed, *one.assumed, *map(self._second, two.assumed), when]
        for left, right in zip(one.place.index, two.place.index, strict=True):
            rows = self._row_and_column(left, one), self._row_and_column(right, two)
            if rows[0] and rows[1] and rows[0][0] == rows[1][0]:
                conditions += map(sizes.equal, rows[0][1:], map(self._second, rows[1][1:]))
            else:
                conditions.append(self._same_position(left, right))
        return polyhedra.possible(conditions)

    def _second(self, expr: Expr) -> Expr:
        return sizes.substitute(expr, self.renaming)

    def _same_position(self, left: Expr, right: Expr) -> Expr:
        firsts, seconds = self._positions(left), self._positions(right)
        if not firsts or not seconds:
            return ir.TRUE
        return sizes.any_of(*(
            sizes.all_of(when, self._second(and_when), sizes.equal(at, self._second(and_at)))
            for (at, when), (and_at, and_when) in product(firsts, seconds)
        ))  # fmt: skip

    def _positions(self, index: Expr) -> list[tuple[Expr, Expr]]:
        """The affine forms that an index takes, each with when it does; none if it has no such."""
        match index:
            case Op("checked_index", (given, size)):
                inner, length = self._affine(_unchecked(given)), self._affine(size)
                if inner and length:
                    negative = sizes.below(inner, ZERO)
                    return [(inner, sizes.negate(negative)), (sizes.add(inner, length), negative)]
        affine = self._affine(index)
        return [(affine, ir.TRUE)] if affine else []

    def _affine(self, index: Expr) -> Expr | None:
        """With each part that is not affine, but never changes, taken as an unknown constant."""
        total: sizes.Terms = {}
        for atom, count in sizes.terms(index).items():
            if walk.variables(atom) & self.mutable:
                return None
            if not polyhedra.is_affine(atom):
                if not self.is_invariant(atom):
                    return None
                atom = Var(repr(atom))
            total[atom] = count
        return sizes.from_terms(total)

    def is_invariant(self, expr: Expr) -> bool:
        changing = self.renaming.keys() | self.mutable
        stale = any(load.buffer in self.written | self.private for load in walk.loads(expr))
        return not stale and not walk.variables(expr) & changing

    def _row_and_column(self, index: Expr, access: Access) -> tuple[Expr, Expr, Expr] | None:
        """`row * width + column`, with the column inside the width, as (width, row, column)."""
        if not (isinstance(index, Op) and index.name == "checked_index"):
            return None
        terms = sizes.terms(_unchecked(index.args[0]))
        for atom, count in terms.items():
            if count == 1 and isinstance(atom, Op) and atom.name == "multiply":
                row, width = sorted(atom.args, key=self.is_invariant)
                column = sizes.from_terms({k: v for k, v in terms.items() if k != atom})
                if not self.is_invariant(width) or any(
                    self._affine(e) != e for e in (row, width, column)
                ):
                    continue
                outside = [
                    sizes.below(row, ZERO),
                    sizes.below(column, ZERO),
                    sizes.at_most(width, column),
                ]
                if not polyhedra.possible([*self.assumed, *access.assumed, sizes.any_of(*outside)]):
                    return width, row, column
        return None


def _constants(place: ir.Load) -> list[object]:
    return [at.value if isinstance(at, ir.Const) else None for at in place.index]


def _unchecked(index: Expr) -> Expr:
    """If an overflow check fails the answer is thrown away, so analysis may ignore it."""
    match index:
        case Op("checked_add" | "checked_subtract" | "checked_multiply" as name, args):
            return Op(name.removeprefix("checked_"), tuple(map(_unchecked, args)), INT)
    return index


def carried(loop: ir.For, assumed: Assumptions) -> Iterator[tuple[Access, Access]]:
    """(write, other access) for each way in which two different iterations may conflict."""
    found = list(accesses((loop,)))
    writes = [access for access in found if access.writes]
    apart = Op("not_equal", (loop.var, other(loop.var)), BOOL)
    return DependenceTest((loop,), assumed).conflicts(writes, found, apart)


def all_independent(block: Block, assumed: Assumptions) -> bool:
    """Whether every iteration of a nest of loops is independent of the others."""
    for statement in block:
        if isinstance(statement, ir.For):
            inner = [*assumed, *sizes.inside(statement)]
            if any(carried(statement, assumed)) or not all_independent(statement.body, inner):
                return False
    return True


def crosses(first: ir.For, second: ir.For, assumed: Assumptions) -> bool:
    """Whether two loops over the same variable conflict other than at the same value of it."""
    apart = Op("not_equal", (first.var, other(first.var)), BOOL)
    shared = DependenceTest((replace(first, body=first.body + second.body),), assumed)
    return any(shared.conflicts(list(accesses((first,))), list(accesses((second,))), apart))


def touch(first: Block, second: Block, assumed: Assumptions) -> bool:
    """Whether two stretches of code may conflict at all."""
    both = list(accesses(first)), list(accesses(second))
    return any(DependenceTest(first + second, assumed).conflicts(*both, ir.TRUE))


def runs_earlier(nest: Sequence[ir.For]) -> Expr:
    """That the first of two iterations of a nest comes before the second."""
    earlier: Expr = ir.FALSE
    for loop in reversed(nest):
        tied = sizes.all_of(sizes.equal(loop.var, other(loop.var)), earlier)
        earlier = sizes.any_of(sizes.below(loop.var, other(loop.var)), tied)
    return earlier
