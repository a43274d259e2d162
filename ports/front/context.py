"""Where the lowering stands: in which function and loops, and with what in each variable."""

import ast
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from ports import ir
from ports.front.appends import Appends
from ports.front.assumptions import Checkpoint
from ports.front.builder import Builder
from ports.front.frames import Bodies, Frame, Lowered
from ports.front.joins import JoinPoint
from ports.front.pool import View
from ports.front.snippets import Body
from ports.front.values import Value
from ports.front.variable_types import Key, State
from ports.front.variables import Variables
from ports.ir import walk

Keywords = dict[str, Value]


@dataclass
class OpenLoop:
    join: JoinPoint
    finished: ir.Var | None  # stays true unless a `break` skips the loop's `else`
    breaks: list[State] = field(default_factory=list)
    views: list[View] = field(default_factory=list)  # of what it runs over


@dataclass
class Context:
    """There is one for each body that is lowered. All share the builder and the variables."""

    b: Builder
    variables: Variables
    bodies: Bodies
    frame: Frame
    # `control.run`. Expressions are lowered below statements, yet an inlined call holds some.
    run: Callable[["Context", Body, ast.expr | None], Value]
    growing: dict[Key, Appends] = field(default_factory=dict)  # lists that are being appended to
    loops: list[OpenLoop | None] = field(default_factory=list)  # None for an unrolled iteration
    choosing: int = 0  # how many conditions within an expression we are under

    def run_in(self, frame: Frame, lowered: Lowered) -> Value:
        return self.run(replace(self, frame=frame, loops=[], choosing=0), *lowered)

    def watch(self, in_pool: bool = True) -> Callable[[], bool]:
        """Will tell whether an attribute, array or list that exists by now has changed since.

        Making a list writes to the pool too, which counts unless `in_pool` is false.
        """
        block, sharing = self.b.scopes[-1].statements, self.b.sharing
        older, owners = {None, *self.variables.made}, self.variables.owners_assigned
        start, first_owner, first_write = len(block), len(owners), len(sharing.writes)
        lists = {each: (len(each.values), each.shrinks) for each in self.growing.values()}
        return lambda: bool(
            any(was != (len(each.values), each.shrinks) for each, was in lists.items())
            or older & {*owners[first_owner:]}
            or sharing.originals({*sharing.writes[first_write:]})
            - walk.declared(block[start:])
            - {*(() if in_pool else self.variables.pool.buffers)}
        )

    def checkpoint(self) -> Checkpoint:
        """All that lowering a statement may change, apart from the assumptions."""
        b, variables = self.b, self.variables
        loops = [
            part for loop in self.loops if loop for part in (loop, loop.join, loop.join.arrays)
        ]
        program = b, b.program, b.program.names, b.sharing, *b.scopes, *b.unnamed
        return Checkpoint(
            self,
            variables,
            variables.inputs,
            variables.inputs.heap,
            variables.pool,
            *program,
            *loops,
            *self.growing.values(),
        )
