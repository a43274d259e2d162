"""Reading and rebuilding the IR."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import wraps
from typing import Any, TypeVar

from ports import ir
from ports.ir.nodes import Block, Buffer, Expr, Statement, Var

Loops = tuple[ir.For, ...]
_T = TypeVar("_T")
_S = TypeVar("_S", bound=Statement)
_EXPRESSION_FIELDS = ("value", "condition", "start", "stop", "step")
_BLOCK_FIELDS = ("body", "orelse")


def operands(expr: Expr) -> tuple[Expr, ...]:
    match expr:
        case ir.Op():
            return expr.args
        case ir.Load():
            return expr.index
        case ir.Reduce():
            return (*expr.extents, expr.body)
        case ir.HostExpr():
            fields = (held if isinstance(held, tuple) else (held,) for held in vars(expr).values())
            return tuple(item for items in fields for item in items if isinstance(item, Expr))
    return ()


def parts(expr: Expr) -> Iterator[Expr]:
    """An expression and all those inside it."""
    pending = [expr]
    while pending:
        yield (part := pending.pop())
        pending += reversed(operands(part))


def always_evaluated(expr: Expr) -> Iterator[Expr]:
    """The parts that no condition guards, innermost first."""
    lazy = isinstance(expr, ir.Op) and expr.name in ("select", "and", "or")
    for operand in operands(expr)[: 1 if lazy else None]:
        yield from always_evaluated(operand)
    yield expr


def with_operands(expr: Expr, change: Callable[[Expr], Expr]) -> Expr:
    match expr:
        case ir.Op():
            return ir.Op(expr.name, tuple(map(change, expr.args)), expr.dtype, expr.rounded_by)
        case ir.Load():
            return ir.Load(expr.buffer, tuple(map(change, expr.index)))
        case ir.Reduce():
            return replace(expr, extents=tuple(map(change, expr.extents)), body=change(expr.body))
        case ir.HostExpr():
            return type(expr)(*(_changed(held, change) for held in vars(expr).values()))
    return expr


def _changed(field: object, change: Callable[[Expr], Expr]) -> object:
    if isinstance(field, tuple):
        return tuple(_changed(item, change) for item in field)
    return change(field) if isinstance(field, Expr) else field


def rewrite(expr: Expr, change: Callable[[Expr], Expr]) -> Expr:
    """Apply `change` to every part, innermost first."""
    return change(with_operands(expr, lambda operand: rewrite(operand, change)))


def variables(*exprs: Expr) -> set[Var]:
    found = [part for expr in exprs for part in parts(expr)]
    bound = {index for part in found if isinstance(part, ir.Reduce) for index in part.indices}
    return {part for part in found if isinstance(part, Var)} - bound


def loads(expr: Expr) -> list[ir.Load]:
    return [part for part in parts(expr) if isinstance(part, ir.Load)]


def can_fail(expr: Expr) -> bool:
    return any(isinstance(part, ir.Op) and part.name in ir.CHECKS for part in parts(expr))


def blocks(statement: Statement) -> list[Block]:
    return [getattr(statement, name) for name in _BLOCK_FIELDS if hasattr(statement, name)]


def statements(block: Iterable[Statement]) -> Iterator[Statement]:
    """Every statement, however deeply nested, in program order."""
    for statement in block:
        yield statement
        for inner in blocks(statement):
            yield from statements(inner)


def find(block: Iterable[Statement], kind: type[_S]) -> list[_S]:
    return [statement for statement in statements(block) if isinstance(statement, kind)]


def in_loops(block: Block, loops: Loops = ()) -> Iterator[tuple[Statement, Loops]]:
    """Every statement, with the counted loops around it, outermost first."""
    for statement in block:
        yield statement, loops
        inside = (*loops, statement) if isinstance(statement, ir.For) else loops
        for inner in blocks(statement):
            yield from in_loops(inner, inside)


def own_expressions(statement: Statement) -> list[Expr]:
    if isinstance(statement, ir.Alloc):
        return list(statement.buffer.shape)
    if isinstance(statement, ir.Kernel):
        return [statement.width, statement.work]
    named = [getattr(statement, name) for name in _EXPRESSION_FIELDS if hasattr(statement, name)]
    return [*getattr(statement, "index", ()), *named]


def expressions(block: Iterable[Statement]) -> Iterator[Expr]:
    for statement in statements(block):
        yield from own_expressions(statement)


def with_blocks(statement: Statement, change: Callable[[Block], Block]) -> Statement:
    changes: dict[str, Any] = {
        name: change(getattr(statement, name)) for name in _BLOCK_FIELDS if hasattr(statement, name)
    }
    return replace(statement, **changes) if changes else statement


def with_expressions(statement: Statement, change: Callable[[Expr], Expr]) -> Statement:
    changes: dict[str, Any] = {
        name: change(getattr(statement, name))
        for name in _EXPRESSION_FIELDS
        if hasattr(statement, name)
    }
    if isinstance(statement, ir.Store | ir.Atomic):
        changes["index"] = tuple(map(change, statement.index))
    return replace(statement, **changes)


def map_statements(block: Block, change: Callable[[Statement], Iterable[Statement]]) -> Block:
    """Replace each statement, innermost first, by what `change` gives for it."""
    return tuple(
        new
        for statement in block
        for new in change(with_blocks(statement, lambda inner: map_statements(inner, change)))
    )


def map_expressions(block: Block, change: Callable[[Expr], Expr]) -> Block:
    return map_statements(block, lambda statement: [with_expressions(statement, change)])


def rewrite_in(block: Block, change: Callable[[Expr], Expr]) -> Block:
    return map_expressions(block, lambda expr: rewrite(expr, change))


def map_places(block: Block, change: Callable[[ir.Load], ir.Load]) -> Block:
    """Redirect every access to an array, whether it reads or writes."""

    def redirect(statement: Statement) -> list[Statement]:
        if isinstance(statement, ir.Store | ir.Atomic):
            place = change(statement.place)
            return [replace(statement, buffer=place.buffer, index=place.index)]
        return [statement]

    read = rewrite_in(block, lambda part: change(part) if isinstance(part, ir.Load) else part)
    return map_statements(read, redirect)


def with_arrays(block: Block, arrays: Mapping[Buffer, Buffer]) -> Block:
    """Each access to one of `arrays` goes to the same element of its stand-in."""
    return map_places(block, lambda at: ir.Load(arrays.get(at.buffer, at.buffer), at.index))


def in_variable(block: Block, place: ir.Load, var: Var) -> Block:
    """With `var` standing for that element."""

    def change(statement: Statement) -> list[Statement]:
        if isinstance(statement, ir.Store) and statement.place == place:
            statement = ir.Assign(var, statement.value, origin=statement.origin)
        return [replaced_in(statement, place, var)]

    return map_statements(block, change)


def replaced_in(statement: Statement, old: Expr, new: Expr) -> Statement:
    return with_expressions(statement, lambda expr: replaced(expr, old, new))


def operations(block: Block) -> set[str]:
    found = (part for expr in expressions(block) for part in parts(expr))
    return {part.name for part in found if isinstance(part, ir.Op)}


def contains(block: Iterable[Statement], *kinds: type) -> bool:
    return any(isinstance(statement, kinds) for statement in statements(block))


def is_parallel(statement: Statement) -> bool:
    return isinstance(statement, ir.For) and statement.parallel


def has_parallel_loop(block: Iterable[Statement]) -> bool:
    return any(map(is_parallel, statements(block)))


def outer_assigned(block: Block) -> list[Var]:
    """The variables that it assigns and does not declare, in the order of their names."""
    return sorted(assigned(block) - declared(block), key=str)


def has_checks(block: Block) -> bool:
    return contains(block, ir.Require) or any(map(can_fail, expressions(block)))


def leaves_loop(block: Block, *kinds: type) -> bool:
    """Whether a `Break` or `Continue`, or one of `kinds`, belongs to the loop with this body."""
    return any(
        isinstance(statement, kinds or (ir.Break, ir.Continue))
        or (isinstance(statement, ir.If) and leaves_loop(statement.body + statement.orelse, *kinds))
        for statement in block
    )


def read_variables(block: Iterable[Statement]) -> set[Var]:
    return variables(*expressions(block))


def _remembered(question: Callable[[Statement], _T]) -> Callable[[Statement], _T]:
    """Statements never change, and passes ask about the same ones again for each array."""

    @wraps(question)
    def answer(statement: Statement) -> _T:
        known = statement.__dict__
        if question.__name__ not in known:
            known[question.__name__] = question(statement)
        return known[question.__name__]

    return answer


@dataclass(frozen=True)
class Summary:
    """Of a statement and all those inside it."""

    declared: set[Var | Buffer]
    assigned: set[Var]
    read: set[Buffer]
    written: set[Buffer]
    whole: set[Buffer]  # those that host code takes


@_remembered
def summary(statement: Statement) -> Summary:
    own = own_expressions(statement)
    found = Summary(set(), set(), buffers(own), set(), host_buffers(own))
    match statement:
        case ir.Let(item) | ir.For(item) | ir.Alloc(item):
            found.declared.add(item)
        case ir.Host(targets):
            found.declared.update(targets)
        case ir.Assign(var):
            found.assigned.add(var)
        case ir.Store(buffer=buffer) | ir.Atomic(buffer=buffer):
            found.written.add(buffer)
    for inner in (summary(child) for block in blocks(statement) for child in block):
        for name, items in vars(found).items():
            items |= getattr(inner, name)
    return found


@_remembered
def mentions(statement: Statement) -> dict[Var, list[Statement]]:
    """For each variable, those among it and the statements inside that read, set or declare it."""
    found: dict[Var, list[Statement]] = {}
    for each in statements([statement]):
        own = [each.var] if isinstance(each, ir.Let | ir.Assign | ir.For) else []
        own += [target for target in getattr(each, "targets", ()) if isinstance(target, Var)]
        for var in variables(*own, *own_expressions(each)):
            found.setdefault(var, []).append(each)
    return found


def users(block: Block, buffer: Buffer) -> list[int]:
    """The positions of the statements that read or write it."""
    summaries = enumerate(map(summary, block))
    return [at for at, found in summaries if buffer in found.read or buffer in found.written]


def declared(block: Iterable[Statement]) -> set[Var | Buffer]:
    return set().union(*(summary(statement).declared for statement in block))


def assigned(block: Iterable[Statement]) -> set[Var]:
    return set().union(*(summary(statement).assigned for statement in block))


def varying(block: Block) -> set[Var]:
    """The variables whose values are not known before the block runs."""
    return {item for item in declared(block) if isinstance(item, Var)} | assigned(block)


def host_buffers(exprs: Iterable[Expr]) -> set[Buffer]:
    """The buffers that host code takes whole."""
    return {part.buffer for expr in exprs for part in parts(expr) if isinstance(part, ir.Whole)}


def needs_host(block: Block) -> bool:
    return any(isinstance(part, ir.HostExpr) for expr in expressions(block) for part in parts(expr))


def draws(block: Block) -> list[ir.Draw]:
    return [host.value for host in find(block, ir.Host) if isinstance(host.value, ir.Draw)]


def needs_python(block: Block) -> bool:
    """Whether it needs the host for more than random draws."""
    others = (expr for expr in expressions(block) if not isinstance(expr, ir.Draw))
    return any(isinstance(part, ir.HostExpr) for expr in others for part in parts(expr))


def calls_python(block: Block) -> bool:
    """Whether it needs the host for more than those, and for giving arrays other names."""
    naming = ir.Whole | ir.Pack | ir.Size | ir.Distinct
    others = (expr for expr in expressions(block) if not isinstance(expr, ir.Draw))
    found = (part for expr in others for part in parts(expr) if isinstance(part, ir.HostExpr))
    hosts = (host for host in find(block, ir.Host) if not isinstance(host.value, ir.Draw))
    return any(isinstance(target, Var) for host in hosts for target in host.targets) or any(
        not isinstance(part, naming) and part != ir.NONE for part in found
    )


def seeds_its_draws(block: Block) -> bool:
    """Whether it needs the host for nothing but draws from generators that it seeds itself."""
    found, own = draws(block), declared(block)
    if not found or needs_python(block):
        return False
    # The tests of dependence do not see an array of parameters.
    is_apart = not (host_buffers(found) & written_buffers(block)) - own
    return is_apart and all(draw.is_own and variables(draw.source) <= own for draw in found)


def buffers(exprs: Iterable[Expr]) -> set[Buffer]:
    found = (part for expr in exprs for part in parts(expr))
    return {part.buffer for part in found if isinstance(part, ir.Load | ir.Whole)}


def read_buffers(block: Iterable[Statement]) -> set[Buffer]:
    return set().union(*(summary(statement).read for statement in block))


def written_buffers(block: Iterable[Statement]) -> set[Buffer]:
    return set().union(*(summary(statement).written for statement in block))


def used_buffers(block: Block) -> set[Buffer]:
    return read_buffers(block) | written_buffers(block)


def unnest(statement: Statement) -> tuple[list[ir.For], Block]:
    """It, if it is a loop, and each loop that is all of the one before; and what they hold."""
    nest, body = list[ir.For](), Block((statement,))
    while len(body) == 1 and isinstance(inner := body[0], ir.For):
        nest, body = [*nest, inner], inner.body
    return nest, body


def perfect_nest(statement: Statement) -> list[ir.For]:
    return unnest(statement)[0]


def renest(loops: Iterable[ir.For], body: Block) -> Block:
    """`body` inside those loops, outermost first, in place of their own bodies."""
    for loop in reversed(list(loops)):
        body = (replace(loop, body=body),)
    return body


def array_loops(indices: Iterable[Expr], shape: ir.Index, body: Block, origin: ir.Origin) -> Block:
    """Parallel loops over an array's shape. An axis whose index is a constant needs no loop."""
    loops = [
        ir.For(index, ir.ZERO, extent, (), parallel=True, implicit=True, origin=origin)
        for index, extent in zip(indices, shape, strict=True)
        if isinstance(index, Var)
    ]
    return renest(loops, body)


def in_order(block: Block, note: str = "") -> Block:
    """With every loop sequential."""

    def change(loop: Statement) -> list[Statement]:
        if isinstance(loop, ir.For):
            return [replace(loop, parallel=False, carried=(), note=note or loop.note)]
        return [loop]

    return map_statements(block, change)


def guarded(condition: Expr, statement: Statement) -> Block:
    branch = ir.If(condition, (statement,), origin=statement.origin)
    return (statement if condition == ir.TRUE else branch,)


def unrolled(counter: Var, count: Expr, body: Block) -> ir.For:
    """A short loop, whose length the target's compiler knows."""
    return ir.For(counter, ir.ZERO, count, body, unrolled=True, origin=body[0].origin)


def replaced(expr: Expr, old: Expr, new: Expr) -> Expr:
    return new if expr == old else with_operands(expr, lambda operand: replaced(operand, old, new))


def renamed(expr: Expr, names: Mapping[Var, Var]) -> Expr:
    return rewrite(expr, lambda part: names.get(part, part) if isinstance(part, Var) else part)


def is_rectangular(nest: list[ir.For]) -> bool:
    counters = {loop.var for loop in nest}
    return not any(variables(loop.start, loop.stop) & counters for loop in nest)


def parallel_box(loop: ir.For) -> list[ir.For]:
    """`loop`, and the parallel loops directly inside that can be counted through as one with it."""
    nest = [loop]
    for inner in perfect_nest(loop)[1:]:
        alike = inner.parallel and inner.by_blocks == loop.by_blocks
        if not alike or not is_rectangular([*nest, inner]):
            break
        nest.append(inner)
    return nest
