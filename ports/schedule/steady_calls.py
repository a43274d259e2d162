"""Moves a library's call out of a loop that gives it the same arguments in every round.

    for i in range(n):                      factor = cholesky(cov)
        factor = cholesky(cov)       ->     for i in range(n):
        out[i] = factor @ ...                   out[i] = factor @ ...

The loop can then be one kernel, if that call was all that kept it on the host. A solve whose
matrix alone stays the same keeps its factors.
"""

from dataclasses import replace
from functools import partial

from ports import ir
from ports.ir import sizes, walk
from ports.ir.program import Program

_KEEPER = ir.Call("runtime", "Factored")
_SOLVES = {"linalg.solve": "dense", "scipy.sparse.linalg.spsolve": "sparse"}


def before_their_loops(program: Program, block: ir.Block) -> ir.Block:
    def hoist(loop: ir.Statement) -> ir.Block:
        if not isinstance(loop, ir.For | ir.While):
            return (loop,)
        for at in range(len(loop.body)):
            if _is_library_call(loop.body[at]) and (moved := _steady_with(program, loop, at)):
                rest = tuple(s for place, s in enumerate(loop.body) if place not in moved)
                taken = tuple(loop.body[place] for place in sorted(moved))
                return _in_turn(taken, hoist(replace(loop, body=rest)), loop)
        return (loop,)

    return walk.map_statements(block, hoist)


def _in_turn(taken: ir.Block, rest: ir.Block, loop: ir.For | ir.While) -> ir.Block:
    """An index is only known to be in bounds if the loop has a round."""
    if not any(map(walk.loads, walk.expressions(taken))):
        return (*taken, *rest)
    runs = loop.condition if isinstance(loop, ir.While) else sizes.below(loop.start, loop.stop)
    return (ir.If(runs, (*taken, *rest), origin=loop.origin),)


def _is_library_call(statement: ir.Statement) -> bool:
    """A draw is no `Call`, and has none round it unless the host makes it by a method."""
    if not (isinstance(statement, ir.Host) and statement.library and statement.targets):
        return False
    return not any(isinstance(p, ir.Draw | ir.MethodCall) for p in walk.parts(statement.value))


def _steady_with(program: Program, loop: ir.For | ir.While, call: int) -> set[int] | None:
    """The places of the call, of what makes its arguments, and of what reads its results' sizes."""
    body, made = loop.body, walk.declared(loop.body[call : call + 1])
    moved = {call} | {at for at, s in enumerate(body) if _reads_size(s, made)}
    needed = _used(body[call])
    for at in reversed(range(call)):
        found = walk.summary(body[at])
        if (found.declared | found.assigned | found.written) & needed or _reads_size(
            body[at], needed
        ):
            moved.add(at)
            needed |= _used(body[at])
    taken = tuple(body[at] for at in sorted(moved))
    rest = (replace(loop, body=tuple(s for at, s in enumerate(body) if at not in moved)),)
    changing = walk.declared(rest) | walk.assigned(rest)
    changing |= program.with_aliases(walk.written_buffers(rest))
    own = walk.declared(taken)
    hosts = [s for s in walk.find(taken, ir.Host) if not _is_library_call(s)]
    # Another name, or a list, would now get one array in every round.
    is_passed_on = program.with_aliases({b for b in own if isinstance(b, ir.Buffer)}) - own
    passed = walk.host_buffers(s.value for s in walk.find(rest, ir.Host) if not s.library)
    is_steady = (
        not (needed | own) & changing
        and walk.assigned(taken) | walk.written_buffers(taken) <= own
        and not (hosts or is_passed_on or passed & own)
        and not walk.leaves_loop(body[:call])
        and not (isinstance(loop, ir.For) and program.estimate(sizes.extent(loop)) < 2)
    )
    return moved if is_steady else None


def _reads_size(statement: ir.Statement, of: set[ir.Var | ir.Buffer]) -> bool:
    value = statement.value if isinstance(statement, ir.Let) else None
    return isinstance(value, ir.Size) and value.array.buffer in of


def _used(statement: ir.Statement) -> set[ir.Var | ir.Buffer]:
    buffers = walk.used_buffers((statement,))
    lengths = (size for buffer in buffers for size in buffer.shape)
    return buffers | walk.read_variables([statement]) | walk.variables(*lengths)


def with_factors_kept(program: Program, block: ir.Block) -> ir.Block:
    """The port compares the matrices as it runs, so one that is built anew each time counts too."""
    keepers: list[ir.Statement] = []

    def keeping(origin: ir.Origin, expr: ir.Expr) -> ir.Expr:
        match expr:
            case ir.Call("xp", name, (_, _) as args, ()) if name in _SOLVES:
                keeper = program.variable("factored", ir.OBJECT)
                keepers.append(ir.Host((keeper,), _KEEPER, origin=origin))
                return ir.MethodCall(keeper, _SOLVES[name], args)
        return expr

    def in_loop(loop: ir.Statement) -> ir.Block:
        is_loop = isinstance(loop, ir.For | ir.While) and walk.needs_python((loop,))
        return walk.rewrite_in((loop,), partial(keeping, loop.origin)) if is_loop else (loop,)

    body = walk.map_statements(block, in_loop)
    return (*keepers, *body)


def keeps_factors(block: ir.Block) -> bool:
    return any(host.value == _KEEPER for host in walk.find(block, ir.Host))
