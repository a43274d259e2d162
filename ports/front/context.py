"""Where the lowering stands: in which function and loops, and with what in each variable."""

import ast
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from ports import ir
from ports.front.appends import Appends
from ports.front.builder import Builder
from ports.front.frames import Frame, Lowered, Memory
from ports.front.meetings import Meeting
from ports.front.snippets import Body
from ports.front.values import Value
from ports.front.variables import Key, State, Variables

Keywords = dict[str, Value]


@dataclass
class OpenLoop:
    meeting: Meeting
    finished: ir.Var | None  # stays true unless a `break` skips the loop's `else`
    breaks: list[State] = field(default_factory=list)


@dataclass
class Context:
    """There is one for each body that is lowered. All share the builder and the variables."""

    b: Builder
    variables: Variables
    memory: Memory
    frame: Frame
    # `control.run`. Expressions are lowered below statements, yet an inlined call holds some.
    run: Callable[["Context", Body, ast.expr | None], Value]
    growing: dict[Key, Appends] = field(default_factory=dict)  # lists that are being appended to
    loops: list[OpenLoop | None] = field(default_factory=list)  # None for an unrolled iteration
    choosing: int = 0  # how many conditions within an expression we are under

    def run_in(self, frame: Frame, lowered: Lowered) -> Value:
        return self.run(replace(self, frame=frame, loops=[], choosing=0), *lowered)
