"""Drops the guards that two names stand for two arrays, where they cannot fail.

With no guard left that can fail midway, a `cpu` port need not copy the arrays that it changes.
"""

from dataclasses import replace
from itertools import combinations

from ports import ir
from ports.ir import walk
from ports.ir.nodes import Block, Buffer
from ports.ir.program import Program
from ports.schedule.rebinding import renamings

_Pairs = frozenset[frozenset[Buffer]]  # of names that may stand for one array


def without_sure_guards(program: Program, block: Block) -> Block:
    """The port's entry has made sure that an input which changes is no other input."""
    if not program.aliases or walk.contains(program.prologue, ir.Host):
        return block
    names = {*program.aliases}
    fixed = names & {item.holder for item in program.inputs}
    fixed -= {item.holder for item in program.changed_inputs()}
    return _followed(block, names, frozenset(map(frozenset, combinations(fixed, 2))))[0]


def _is_a_copy(kernel: Block) -> bool:
    """Which does no harm if the two are one array."""
    match [s for s in walk.statements(kernel) if not isinstance(s, ir.For)]:
        case [ir.Kernel(), ir.Store(_, index, ir.Load(_, source))]:
            return index == source and not any(map(walk.loads, index))
    return False


def _followed(block: Block, names: set[Buffer], same: _Pairs) -> tuple[Block, _Pairs]:
    done: list[ir.Statement] = []
    every = frozenset(map(frozenset, combinations(names, 2)))
    for at, statement in enumerate(block):
        match statement:
            case ir.Require(ir.Distinct(ir.Whole(one), ir.Whole(two))):
                if frozenset((one, two)) in every - same or _is_a_copy(block[at + 1 : at + 2]):
                    continue
            case ir.Alloc(array):
                same = frozenset(pair for pair in same if array not in pair)
            case ir.Host(targets):
                sources = dict(renamings(statement))
                unknown = {*targets} - {name for name in sources if sources[name] in names}
                olds = {pair: frozenset(sources.get(name, name) for name in pair) for pair in every}
                same = frozenset(
                    pair
                    for pair, old in olds.items()
                    if pair & unknown or len(old) == 1 or old in same
                )
            case ir.If(_, body, orelse):
                (body, one_way), (orelse, other) = (
                    _followed(b, names, same) for b in (body, orelse)
                )
                statement, same = replace(statement, body=body, orelse=orelse), one_way | other
            case ir.For(body=body) | ir.While(body=body):
                if walk.leaves_loop(body) and walk.contains(body, ir.Host):
                    same = every
                while not (after := _followed(body, names, same))[1] <= same:
                    same |= after[1]
                statement = replace(statement, body=after[0])
        done.append(statement)
    return tuple(done), same
