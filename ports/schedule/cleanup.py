"""Removes what nothing reads, and names what is computed twice."""

from collections import Counter
from dataclasses import replace
from functools import partial
from itertools import count

from ports import ir
from ports.ir import dependences, knobs, polyhedra, sizes, walk
from ports.ir.names import reserved
from ports.ir.nodes import Block, Expr
from ports.ir.program import Program
from ports.schedule.rebinding import renamings

WORTH_NAMING = 8  # parts in an expression
_LONGEST_RUN = 9  # statements that are searched together, as for the components of a tensor


def without_dead_code(program: Program, block: Block) -> Block:
    while True:
        smaller = walk.map_statements(block, partial(_if_needed, _needed(program, block)))
        if smaller == block:
            return block
        block = smaller


def _if_needed(needed: set[ir.Var | ir.Buffer], statement: ir.Statement) -> Block:
    target = _target(statement)
    empty = isinstance(statement, ir.For | ir.If) and not any(walk.blocks(statement))
    dead = (empty and not _may_fail(statement)) or (target and target not in needed)
    return () if dead else (statement,)


def without_unused_names(program: Program, block: Block) -> Block:
    """Drops the statements that give an array a name that nothing uses."""
    used = walk.used_buffers(block) | walk.host_buffers(program.outputs)

    def keep(statement: ir.Statement) -> list[ir.Statement]:
        names = {name for name, _ in renamings(statement)}
        return [] if names and not names & used else [statement]

    return walk.map_statements(block, keep)


def _target(statement: ir.Statement) -> ir.Var | ir.Buffer | None:
    if isinstance(statement, ir.Let | ir.Assign):
        return statement.var
    return statement.buffer if isinstance(statement, ir.Store | ir.Atomic | ir.Alloc) else None


def _may_fail(statement: ir.Statement) -> bool:
    return any(map(walk.can_fail, walk.own_expressions(statement)))


def _mentioned(exprs: list[Expr]) -> set[ir.Var | ir.Buffer]:
    buffers = walk.buffers(exprs)
    return buffers | walk.variables(*exprs, *(size for item in buffers for size in item.shape))


def _needed(program: Program, block: Block) -> set[ir.Var | ir.Buffer]:
    needed = _mentioned([*program.outputs]) | {*program.aliases}
    needed |= {item.holder for item in program.inputs if item.holder}
    sources: dict[ir.Var | ir.Buffer, set[ir.Var | ir.Buffer]] = {}
    for statement in walk.statements(block):
        target, used = _target(statement), _mentioned(walk.own_expressions(statement))
        if isinstance(target, ir.Buffer):
            used |= walk.variables(*target.shape)
        if target is None or _may_fail(statement):
            needed |= used | ({target} if target else set())
        else:
            sources.setdefault(target, set()).update(used)
    while more := set().union(*(sources.pop(name) for name in needed & sources.keys())):
        needed |= more
    return needed


def prune_prologue(program: Program, block: Block) -> Block:
    """Drops the prologue's weaker guards, and the sizes that nothing reads."""
    guards = _strongest_guards(program.prologue)
    kept = without_dead_code(program, guards + block)[: len(guards)]
    program.prologue = tuple(statement for statement in guards if statement in kept)
    return block


def _strongest_guards(block: Block) -> Block:
    """Drops each guard that another implies, such as `n >= 1` beside `n >= 2`."""
    guards = [s for s in block if isinstance(s, ir.Require) and polyhedra.is_affine(s.condition)]
    lengths = [sizes.at_most(ir.ZERO, s.var) for s in block if isinstance(s, ir.Let)]
    # isl takes exponential time over many conditions that each have an `or`.
    plain: dict[Expr, set[ir.Var]] = {
        condition: walk.variables(condition)
        for condition in (*(guard.condition for guard in guards), *lengths)
        if isinstance(condition, ir.Op) and condition.name in ("less", "less_equal", "equal")
    }
    earlier, kept, dropped = list(guards), list[ir.Require](), set()
    while earlier:
        guard = earlier.pop()
        names, broken = walk.variables(guard.condition), sizes.negate(guard.condition)
        # In a long run of guards, as for `a[0]`, `a[1]` and so on, a neighbour is proof enough.
        for others in (earlier[-1:] + kept[-1:], earlier + kept):
            given = [*(other.condition for other in others if other != guard), *lengths]
            if not polyhedra.possible([*(c for c in given if plain.get(c, set()) & names), broken]):
                dropped.add(guard)
                break
        else:
            kept.append(guard)
    return tuple(statement for statement in block if statement not in dropped)


def without_needless_clamps(program: Program, body: Block) -> Block:
    """For the reader: `max(n - 2, 0)` is `n - 2`, once a guard has made sure of `2 <= n`."""
    assumed = [*dependences.size_guards(program)]
    assumed += [sizes.below(ir.ZERO, setting.var) for setting in knobs.SETTINGS.values()]

    def unclamped(expr: ir.Expr) -> ir.Expr:
        match expr:
            case ir.Op("max", (size, ir.ZERO), ir.INT) if polyhedra.is_affine(size):
                return expr if polyhedra.possible([*assumed, sizes.below(size, ir.ZERO)]) else size
        return expr

    for array in walk.used_buffers(body):
        array.shape = tuple(walk.rewrite(size, unclamped) for size in array.shape)
    return walk.rewrite_in(body, unclamped)


def with_repeats_named(program: Program, block: Block) -> Block:
    """Within a statement, or within a run of them that each add to a total of their own."""
    runs: list[Block] = []
    for statement in block:
        if not getattr(statement, "tiling", None):  # whose indices have to keep their form
            statement = walk.with_blocks(statement, partial(with_repeats_named, program))
        if runs and len(runs[-1]) < _LONGEST_RUN and _are_apart((*runs[-1], statement)):
            runs[-1] += (statement,)
        else:
            runs.append((statement,))
    return tuple(statement for run in runs for statement in _with_names(program, run))


def _are_apart(run: Block) -> bool:
    *earlier, last = run
    alike = isinstance(earlier[0], ir.Assign) and isinstance(last, ir.Assign)
    return alike and not walk.assigned(earlier) & walk.read_variables([last])


def _with_names(program: Program, run: Block) -> Block:
    if not isinstance(run[0], ir.Let | ir.Assign | ir.Store | ir.Atomic):
        return run
    lets: Block = ()
    while repeated := _first_repeat(ir.Op("run", tuple(s.value for s in run), ir.OBJECT)):  # type: ignore[attr-defined]
        var = program.variable("term", repeated.dtype)
        lets += _with_names(program, (ir.Let(var, repeated, origin=run[0].origin),))
        run = walk.map_expressions(run, partial(walk.replaced, old=repeated, new=var))
    return lets + run


def _first_repeat(expr: Expr) -> Expr | None:
    """Innermost first, so that the later ones can use its name."""
    counts = Counter(part for part in walk.parts(expr) if isinstance(part, ir.Op))
    uses = Counter(operand for whole in counts for operand in walk.operands(whole))
    for part in walk.always_evaluated(expr):
        repeated = uses[part] > 1 and part in counts and not polyhedra.is_affine(part)
        if repeated and sum(1 for _ in walk.parts(part)) >= WORTH_NAMING:
            return part
    return None


def with_short_names(program: Program, kernel: ir.Kernel) -> Block:
    """Names were unique in the program. A reader only needs them to differ where both are seen."""
    own = {item for item in walk.declared(kernel.body) if isinstance(item, ir.Var)}
    own -= {target for draw in walk.find(kernel.body, ir.Host) for target in draw.targets}
    buffers = walk.used_buffers(kernel.body)
    buffers |= {item for item in walk.declared(kernel.body) if isinstance(item, ir.Buffer)}
    outer = walk.read_variables(kernel.body) | walk.assigned(kernel.body)
    outer |= walk.variables(*(size for buffer in buffers for size in buffer.shape))
    types: dict[str, str] = {}  # Numba gives a name one type throughout a function

    def shortest(var: ir.Var, seen: set[str], tried: dict[str, int]) -> ir.Var:
        base = program.names.wanted[var.name]
        for number in count(tried.get(base, 0) + 1):
            name = f"{base}_{number}" if number > 1 else base
            if name not in seen and types.setdefault(name, var.dtype) == var.dtype:
                break
            if name in seen and tried.get(base, 0) == number - 1:
                tried[base] = number
        return ir.Var(name, var.dtype)

    def rename(block: Block, known: dict[ir.Var, ir.Var], seen: set[str]) -> Block:
        done: list[ir.Statement] = []
        tried: dict[str, int] = {}  # up to which number a name's forms are all seen here
        for statement in block:
            change = partial(walk.renamed, names=known)
            statement = walk.with_expressions(statement, change)
            inner, inner_seen = known, seen
            if isinstance(statement, ir.Let | ir.For):
                new = shortest(statement.var, seen, tried)
                inner, inner_seen = known | {statement.var: new}, seen | {new.name}
                if isinstance(statement, ir.Let):
                    known, seen = inner, inner_seen
            if isinstance(statement, ir.Let | ir.For | ir.Assign):
                statement = replace(statement, var=inner.get(statement.var, statement.var))
            if isinstance(statement, ir.For):
                carried = (replace(c, var=known.get(c.var, c.var)) for c in statement.carried)
                statement = replace(statement, carried=tuple(carried))
            if isinstance(statement, ir.Alloc):
                statement.buffer.shape = tuple(map(change, statement.buffer.shape))
            done.append(walk.with_blocks(statement, partial(rename, known=inner, seen=inner_seen)))
        return tuple(done)

    taken = {*reserved(), *(item.name for item in (outer - own) | buffers)}
    return (replace(kernel, body=rename(kernel.body, {}, taken)),)
