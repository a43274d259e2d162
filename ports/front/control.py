"""Lowers blocks, branches and loops."""

import ast
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from ports import ir
from ports.front import python_calls, results, scalars, syntax
from ports.front.appends import Appends
from ports.front.builder import SIZE_LIMIT, TOP_LEVEL
from ports.front.frames import Frame, Lowered, Memory
from ports.front.meetings import Meeting
from ports.front.snippets import Body
from ports.front.statements import Statements
from ports.front.syntax import brief
from ports.front.values import NONE, Array, Items, Library, Unsupported, Value
from ports.front.variables import Key, StartAgain, State, Unsettled, Variables
from ports.ir import sizes

MOST_PEELED = 3  # first rounds of a loop that may differ in their types from the rest


@dataclass
class _Loop:
    meeting: Meeting
    finished: ir.Var | None  # stays true unless a `break` skips the loop's `else`
    breaks: list[State] = field(default_factory=list)


class Control(Statements):
    def __init__(
        self,
        memory: Memory,
        names: Variables,
        frame: Frame,
        growing: dict[Key, Appends],
    ) -> None:
        super().__init__(memory, names, frame, growing)
        self.loops: list[_Loop | None] = []  # None for a round that is lowered on its own

    def run_in(self, frame: Frame, lowered: Lowered) -> Value:
        return Control(self.memory, self.names, frame, self.growing).run(*lowered)

    def run(self, body: Body, result: ast.expr | None) -> Value:
        self.frame.liveness.before(body, syntax.uses(result) if result else set())
        if not self.block(body):
            raise Unsupported("this always raises")
        if result is None:
            return NONE
        self.b.origin = self.frame.origin(result)
        value = self.value(result)
        self._extend_callers_lists()
        return value

    def block(self, body: Body) -> bool:
        """Whether control can reach its end."""
        for position, node in enumerate(body):
            self.b.origin = self.frame.origin(node)
            growing = syntax.growing(body, position)
            for name, is_read in growing.items():
                self.begin_appends(name, is_read)
            goes_on = self._statement(node)
            self.b.origin = self.frame.origin(node)
            for name in growing:
                self.end_appends(name)
            self._extend_callers_lists()
            if not goes_on:
                return False
        return True

    def _extend_callers_lists(self) -> None:
        b = self.b
        for key in [key for key in self.growing if not key.frame and b.depth == TOP_LEVEL]:
            items = results.handed_back(b, self.growing.pop(key).finished())
            assert key.path is not None
            b.emit(
                ir.Host, (), ir.MethodCall(self.names.inputs.extended[key.path], "extend", (items,))
            )

    def _statement(self, node: ast.stmt) -> bool:
        match node:
            case ast.If():
                return self._branch(node)
            case ast.For() | ast.While():
                with self._peeling(node):
                    self._for(node) if isinstance(node, ast.For) else self._while(node)
            case ast.Break() | ast.Continue() if self.loops:
                return self._jump(isinstance(node, ast.Break))
            case ast.Raise():
                self.b.emit(ir.Require, ir.FALSE, f"line {node.lineno} raises")
                return bool(self.names.meetings)
            case ast.With(items, body) if all(self._silences_warnings(item) for item in items):
                return self.block(body)
            case _:
                self.simple_statement(node)
        return True

    def _silences_warnings(self, item: ast.withitem) -> bool:
        match item:
            case ast.withitem(ast.Call(function, [], keywords), None):
                quiet = all(getattr(each.value, "value", None) == "ignore" for each in keywords)
                return quiet and self.value(function) == Library("numpy.errstate")
        return False

    def _place(self, node: ast.stmt) -> object:
        """Tells apart the times that one statement is lowered."""
        return self.frame.calls, node, tuple(self.names.rounds)

    def _meeting(self, node: ast.If | syntax.Loop) -> Meeting:
        frame, state = self.frame, self.names.state
        changed = syntax.bound_names([node])
        for name in syntax.only_augmented([node]):
            held = state.get(frame.key(name))
            if held is not None and isinstance(self.names.inputs.resolve(held), Array):
                changed.remove(name)
        unset = {n for n in frame.liveness.searched_for.get(node, ()) if frame.key(n) not in state}
        wanted = frame.liveness.wanted[node] - unset
        keys = ({frame.key(name) for name in group} for group in (changed, wanted))
        return Meeting(self.names, self._place(node), *keys)

    def _branch(self, node: ast.If) -> bool:
        b = self.b
        test, origin = self.condition(node.test), b.origin
        if isinstance(test, ir.Const):
            return self.block(node.body if test.value else node.orelse)
        if len(node.body) == 1 and isinstance(node.body[0], ast.Raise):
            b.require(sizes.negate(test), "the original raises", insist=False)
            return self.block(node.orelse)
        meeting = self._meeting(node)
        before, blocks = dict(self.names.state), []
        for condition, body in ((test, node.body), (sizes.negate(test), node.orelse)):
            self.names.state = dict(before)
            with b.nested(condition) as block:
                if self.block(body):
                    meeting.arrive()
            blocks.append(tuple(block))
        b.origin, self.names.state = origin, before
        b.emit(ir.If, *((test, *blocks) if blocks[0] else (sizes.negate(test), blocks[1])))
        meeting.close(meeting.ends or [before])
        return bool(meeting.ends)

    @contextmanager
    def _peeling(self, node: syntax.Loop) -> Iterator[None]:
        """The types may settle after a round, as with `total = 0` before `total += array`."""
        trials, place, around = (
            self.names.trials,
            self._place(node),
            list(self.names.meetings),
        )
        try:
            yield
        except Unsettled as error:
            key, peeled = replace(error.key, part=()), trials.peeled.get(place, 0)
            ours = key in trials.forms.get(place, ()) and not any(key in forms for forms in around)
            if not ours or peeled == MOST_PEELED:
                raise
            trials.peeled[place] = peeled + 1
            trials.forms.clear()
            raise StartAgain from None

    def _round(self, number: int, body: Body) -> None:
        self.names.rounds.append(number)
        self.loops.append(None)
        self.block(body)
        self.loops.pop()
        self.names.rounds.pop()

    def _for(self, node: ast.For) -> None:
        b, origin = self.b, self.b.origin
        iterable = self.names.kept("item", self.present(self.value(node.iter)))
        if isinstance(iterable, tuple) and not syntax.jumps_out(node.body):
            for number, item in enumerate(iterable):
                self.store(node.target, item)
                self._round(number, node.body)
            self.block(node.orelse)
            return
        items = python_calls.items_of(b, iterable)
        for number in range(self.names.trials.peeled.get(self._place(node), 0)):
            count = b.checked_size(
                ir.ONE, sizes.below(items.start, items.stop), "a loop is too short"
            )
            if count != ir.ONE:
                raise Unsupported("a name changes its kind in a loop whose length the data decide")
            self.store(node.target, items.item(items.start))
            self._round(number, node.body)
            items, b.origin = (
                replace(items, start=sizes.add(items.start, ir.ONE)),
                origin,
            )
        self._counted(node, items)

    def _counted(self, node: ast.For, items: Items) -> None:
        b = self.b
        loop, before = self._enter(node)
        called = brief(node.iter.func) if isinstance(node.iter, ast.Call) else ""
        count = len(getattr(node.iter, "args", ()))
        direct = (called, count) in (("range", 1), ("range", 2), ("enumerate", 1))
        counter = b.program.variable(syntax.label(node.target) + ("" if direct else "_at"))
        b.magnitudes[counter] = max(
            SIZE_LIMIT,
            *(min(scalars.magnitude(b, end), 2**52) for end in (items.start, items.stop)),
        )
        header = ir.For(counter, items.start, items.stop, (), origin=b.origin)
        with b.nested(*sizes.inside(header), counter=counter, repeats=True) as block:
            loop.meeting.resume([before])
            self.store(node.target, items.item(counter))
            if self.block(node.body):
                loop.meeting.arrive()
        b.extend((replace(header, body=tuple(block)),))
        self._leave(node, before)

    def _while(self, node: ast.While) -> None:
        b, origin = self.b, self.b.origin
        for number in range(self.names.trials.peeled.get(self._place(node), 0)):
            b.require(self.condition(node.test), "a loop is too short")
            self._round(number, node.body)
            b.origin = origin
        loop, before = self._enter(node)
        with b.nested(repeats=True) as block:
            loop.meeting.resume([before])
            test = self.condition(node.test)
            if block:  # the test needed statements of its own
                b.emit(ir.If, sizes.negate(test), (ir.Break(origin=origin),))
                test = ir.TRUE
            if self.block(node.body):
                loop.meeting.arrive()
        b.extend((ir.While(test, tuple(block), origin=origin),))
        self._leave(node, before)

    def _enter(self, node: syntax.Loop) -> tuple[_Loop, State]:
        finished = self.b.let("finished", ir.TRUE) if node.orelse else None
        loop = _Loop(self._meeting(node), finished)
        self.loops.append(loop)
        return loop, dict(self.names.state)

    def _jump(self, leaves: bool) -> bool:
        """Whether control goes on, as it does after a failed check."""
        loop = self.loops[-1]
        if loop is None:
            self.b.emit(ir.Require, ir.FALSE, "a loop's first round is cut short")
            return True
        loop.meeting.arrive()
        if leaves:
            loop.breaks.append(dict(self.names.state))
            if loop.finished is not None:
                self.b.emit(ir.Assign, loop.finished, ir.FALSE)
        self.b.emit(ir.Break if leaves else ir.Continue)
        return False

    def _leave(self, node: syntax.Loop, before: State) -> None:
        loop = self.loops.pop()
        assert loop is not None
        self.names.state = dict(before)
        ends = [before, *loop.meeting.ends]
        if loop.finished is not None:
            with self.b.nested() as block:
                loop.meeting.resume(ends)
                ends = list(loop.breaks)
                if self.block(node.orelse):
                    loop.meeting.arrive()
                    ends.append(dict(self.names.state))
            self.b.emit(ir.If, loop.finished, tuple(block))
            self.names.state = dict(before)
        loop.meeting.close(ends or [before])
