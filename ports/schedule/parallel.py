"""Decides whether a loop's iterations may run at once, and says why not."""

from collections.abc import Iterable
from dataclasses import replace

from ports import ir
from ports.ir import dependences, folds, polyhedra, sizes, walk
from ports.ir.dependences import Access, Assumptions
from ports.ir.dump import source_like
from ports.ir.nodes import Block, Carried, Var
from ports.ir.program import Program

_ATOMIC_INTEGERS = ("int32", "int64", "uint32", "uint64")


class _Blocked(Exception):
    pass


def classify(program: Program, loop: ir.For, assumed: Assumptions) -> ir.For:
    """The loop marked parallel, or else with a note on what keeps it in order."""
    try:
        carried = _carried_variables(program, loop)
    except _Blocked as reason:
        return replace(loop, parallel=False, note=str(reason))
    conflicts = []
    for conflict in dependences.carried(loop, assumed):
        conflicts.append(conflict)
        if conflict[0].place.buffer.is_reserve:  # which says all, and there would be thousands
            break
    if conflicts:
        return replace(loop, parallel=False, note=_explain(program, conflicts))
    return replace(loop, parallel=True, carried=carried, note="")


def _explain(program: Program, conflicts: list[tuple[Access, Access]]) -> str:
    if pooled := [write for write, _ in conflicts if write.place.buffer.is_reserve]:
        return f"line {pooled[0].origin.line} makes, names or changes a list, a dict or a set"
    reads = [access for _, access in conflicts if not access.writes]
    chosen = reads or [conflicts[0][0]]
    places = list(dict.fromkeys(source_like(access.place, program.names) for access in chosen))
    listed = " and ".join(places[:4])
    if reads:
        return f"line {reads[0].origin.line} reads {listed}, which another iteration writes"
    return f"line {chosen[0].origin.line} writes {listed}, which other iterations may write too"


def _carried_variables(program: Program, loop: ir.For) -> tuple[Carried, ...]:
    if walk.needs_host(loop.body) and not walk.seeds_its_draws(loop.body):
        hosts = walk.find(loop.body, ir.Host)
        calls = [call.library for call in hosts if call.library]
        calls += [f"random.{draw.method}" for draw in walk.draws(loop.body)]
        raise _Blocked(
            f"it uses {calls[0]}" if calls else "it passes arrays on to its next iteration"
        )
    if walk.leaves_loop(loop.body, ir.Break):
        raise _Blocked("a `break` or `return` in one iteration decides whether the later ones run")
    outer = walk.outer_assigned(loop.body)
    found = {item.var: item for var in outer for item in _record(loop, var)}
    exposed = _exposed(loop.body, set())
    for var in outer:
        if var in found:
            continue
        if op := _fold_of(loop, var):
            found[var] = Carried(var, op)
        elif var not in exposed:
            found[var] = Carried(var, "last")
        else:
            name = program.names.spoken(var.name)
            raise _Blocked(f"`{name}` carries a value from each iteration to the next")
    return tuple(found[var] for var in outer)


def _assignments(loop: ir.For, var: Var) -> list[ir.Assign]:
    return [s for s in walk.mentions(loop)[var] if isinstance(s, ir.Assign) and s.var == var]


def _read_outside(loop: ir.For, var: Var, allowed: Iterable[ir.Statement]) -> bool:
    skipped = {id(statement) for statement in (loop, *allowed)}
    others = (s for s in walk.mentions(loop)[var] if id(s) not in skipped)
    return any(var in walk.variables(*walk.own_expressions(statement)) for statement in others)


def _fold_of(loop: ir.For, var: Var) -> str | None:
    assignments = _assignments(loop, var)
    updates = [dependences.as_update(var, statement.value) for statement in assignments]
    ops = {update and update[0] for update in updates}
    return ops.pop() if len(ops) == 1 and not _read_outside(loop, var, assignments) else None


def _record(loop: ir.For, var: Var) -> list[Carried]:
    """`if x < best: best = x; where = i`, with nothing else touching either variable."""
    for branch in (s for s in walk.mentions(loop)[var] if isinstance(s, ir.If)):  # in its test
        sets = _only_assignments(branch.body)
        if var not in sets or branch.orelse:
            continue
        *before, test = polyhedra.conjuncts(branch.condition)
        pair = sets[var], var
        lower = (ir.Op("less", pair, ir.BOOL), ir.Op("greater", pair[::-1], ir.BOOL))
        higher = (ir.Op("greater", pair, ir.BOOL), ir.Op("less", pair[::-1], ir.BOOL))
        alone = all(
            len(_assignments(loop, v)) == 1 and not _read_outside(loop, v, [branch]) for v in sets
        )
        if (
            alone
            and test in lower + higher
            and not walk.variables(*before, *sets.values()) & sets.keys()
        ):
            op = "lowest" if test in lower else "highest"
            return [Carried(v, op) if v == var else Carried(v, "with", var) for v in sets]
    return []


def _only_assignments(block: Block) -> dict[Var, ir.Expr]:
    """What a block assigns, each once, if it does nothing else."""
    known: dict[Var, ir.Expr] = {}
    sets: dict[Var, ir.Expr] = {}
    for statement in block:
        if not isinstance(statement, ir.Let | ir.Assign) or statement.var in sets:
            return {}
        value = sizes.substitute(statement.value, known)
        (known if isinstance(statement, ir.Let) else sets)[statement.var] = value
    return sets


def _exposed(block: Block, known: set[Var]) -> set[Var]:
    """Variables that may be read before they are set. Adds those surely set to `known`."""
    exposed: set[Var] = set()
    for statement in block:
        exposed |= walk.variables(*walk.own_expressions(statement)) - known
        branches = [set(known) for _ in walk.blocks(statement)]
        for inner, set_there in zip(walk.blocks(statement), branches, strict=True):
            exposed |= _exposed(inner, set_there)
        if isinstance(statement, ir.Assign):
            known.add(statement.var)
        elif isinstance(statement, ir.If):
            known |= branches[0] & branches[1]
    return exposed


def with_atomics(program: Program, loop: ir.For, assumed: Assumptions) -> ir.For | None:
    """The loop in parallel, if its only conflicts are updates that a GPU can make atomically."""
    shared = set()
    for write, access in dependences.carried(loop, assumed):
        if write.update != access.update or not _has_atomic(write.update, write.place.dtype):
            return None
        shared.add(write.place.buffer)

    def change(statement: ir.Statement) -> list[ir.Statement]:
        if isinstance(statement, ir.Store) and statement.buffer in shared:
            place, origin = statement.place, statement.origin
            update = dependences.as_update(place, statement.value)
            if update and _has_atomic(update[0], place.dtype):
                return [ir.Atomic(update[0], place.buffer, place.index, update[1], origin=origin)]
        return [statement]

    changed = classify(program, replace(loop, body=walk.map_statements(loop.body, change)), assumed)
    names = ", ".join(sorted(program.names.spoken(buffer.name) for buffer in shared))
    return replace(changed, note=f"with atomic updates of {names}") if changed.parallel else None


def _has_atomic(op: object, dtype: str) -> bool:
    if dtype in _ATOMIC_INTEGERS:
        return op in ("wrapping_add", "min", "max")
    return op == "add" and folds.is_real(dtype)
