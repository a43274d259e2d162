"""Lowers the user's statements, with the helpers that they call inlined."""

import ast
from dataclasses import dataclass, field, replace

from ports.analysis.source import Project, SourceFile
from ports.kernels import ir, sizes
from ports.kernels.front import arrays, indexing, lists, python_calls, scalars, shaping, syntax
from ports.kernels.front.builder import SIZE_LIMIT
from ports.kernels.front.expressions import CONSUMERS, Expressions, Frame, brief
from ports.kernels.front.values import (
    NONE,
    Array,
    Library,
    Masked,
    Outer,
    Scalar,
    Unsupported,
    Value,
    describe,
)
from ports.kernels.front.variables import (
    Meeting,
    StartAgain,
    State,
    Trials,
    Variables,
    attribute_key,
)

DEEPEST_CALL = 12


@dataclass
class Memory:
    """What is kept when the lowering starts again."""

    project: Project
    trials: Trials = field(default_factory=Trials)
    attributes: State = field(default_factory=dict)  # the first values of those that are assigned
    bodies: dict[ast.AST, tuple[syntax.Body, ast.expr | None]] = field(default_factory=dict)

    def body_of(
        self, source: SourceFile, function: ast.FunctionDef
    ) -> tuple[syntax.Body, ast.expr | None]:
        if function not in self.bodies:
            body, result = syntax.without_returns(function.body)
            self.bodies[function] = syntax.simplified(source, body), result
        return self.bodies[function]


@dataclass
class _Loop:
    meeting: Meeting
    finished: ir.Var | None  # stays true unless a `break` skips the loop's `else`
    breaks: list[State] = field(default_factory=list)


class Statements(Expressions):
    def __init__(self, memory: Memory, names: Variables, frame: Frame) -> None:
        super().__init__(names, frame)
        self.memory = memory
        self.loops: list[_Loop] = []
        self.appends: dict[str, lists.Appends] = {}

    def run(self, body: syntax.Body, result: ast.expr | None) -> Value:
        wanted = (
            {node.id for node in ast.walk(result) if isinstance(node, ast.Name)}
            if result
            else set()
        )
        self.frame.liveness.before(body, wanted)
        if not self.block(body):
            raise Unsupported("this always raises")
        if result is None:
            return NONE
        self.b.origin = ir.Origin(self.frame.source.path, result.lineno)
        return self.value(result)

    def block(self, body: syntax.Body) -> bool:
        """Whether control can reach its end."""
        for position, node in enumerate(body):
            self.b.origin = ir.Origin(self.frame.source.path, node.lineno)
            if isinstance(node, ast.For):
                self._for(node, syntax.gathering(body, position))
            elif not self._statement(node):
                return False
        return True

    def _statement(self, node: ast.stmt) -> bool:
        match node:
            case ast.Assign(targets, value):
                self._assign(targets, self.value(value))
            case ast.AnnAssign(target, _, value):
                if value is not None:
                    self._assign([target], self.value(value))
            case ast.AugAssign():
                self._augment(node)
            case ast.Expr(ast.Call(ast.Attribute(ast.Name(name)), [item])) if name in self.appends:
                self.appends[name].append(self.b, self.value(item))
            case ast.Expr(value):
                self.names.kept("unused", self.value(value))
            case ast.If():
                return self._branch(node)
            case ast.While():
                self._while(node)
            case ast.Break() | ast.Continue() if self.loops:
                self._jump(isinstance(node, ast.Break))
                return False
            case ast.Assert(test):
                self.b.require(self.condition(test), "an assertion fails")
            case ast.Raise():
                self.b.emit(ir.Require, ir.FALSE, f"line {node.lineno} raises")
                return bool(self.names.meetings)
            case ast.With(items, body) if all(self._silences_warnings(item) for item in items):
                return self.block(body)
            case ast.Pass():
                pass
            case _:
                raise Unsupported(f"`{brief(node)}` has no counterpart in a kernel")
        return True

    def _silences_warnings(self, item: ast.withitem) -> bool:
        match item:
            case ast.withitem(ast.Call(function, [], keywords), None):
                quiet = all(
                    getattr(keyword.value, "value", None) == "ignore" for keyword in keywords
                )
                return quiet and self.value(function) == Library("numpy.errstate")
        return False

    def _assign(self, targets: list[ast.expr], value: Value) -> None:
        if len(targets) > 1:
            value = self.names.kept(_label(targets[0]), value)
        for target in targets:
            self._store(target, value)

    def _store(self, target: ast.expr, value: Value) -> None:
        match target:
            case ast.Name(name):
                self.names.bind(self.frame.key(name), value)
            case ast.Tuple(parts) | ast.List(parts):
                items = zip(parts, self.unpacked(value, len(parts)), strict=True)
                for part, item in [
                    (part, self.names.kept(_label(part), item)) for part, item in items
                ]:
                    self._store(part, item)
            case ast.Subscript(owner, key):
                if self._may_write(target):
                    value = self.names.kept("value", value)
                self._store_item(*self.values([owner, key]), value=value)
            case ast.Attribute(owner, name):
                self._store_attribute(self.value(owner), name, value)
            case _:
                raise Unsupported(f"`{brief(target)}` is assigned to")

    def _expect_write(self, target: Value) -> None:
        """What a mask selected has to be a real array, if it is to be changed in place."""
        if isinstance(target, Masked) and not self.memory.trials.gather_masks:
            self.memory.trials.gather_masks = True
            raise StartAgain

    def _store_item(self, owner: Value, key: Value, *, value: Value) -> None:
        self._expect_write(owner)
        if not isinstance(owner, Array):
            raise Unsupported(
                f"an item of {describe(owner)} is assigned; kernels store only in arrays"
            )
        (lists.write if owner.list_of else indexing.write)(self.b, owner, key, value)

    def _store_attribute(self, owner: Value, name: str, value: Value) -> None:
        state = self.names.state
        if isinstance(owner, Outer) and owner.facts.kind == "object":
            if {"__setattr__", "__getattribute__"} & owner.facts.items.keys():
                raise Unsupported(f"`{owner.path}` has its own way of setting attributes")
            key = attribute_key(owner, name)
            if name in owner.facts.items and key not in self.memory.attributes:
                self.names.inputs.member(owner, name)
                self.memory.attributes[key] = Outer(key.name, owner.facts.items[name])
                raise StartAgain
            self.names.bind(key, value)
        elif isinstance(owner, Array) and name == "shape" and self._is_private(owner):
            reshaped = shaping.reshape(self.b, owner, value)
            state.update({key: reshaped for key, held in state.items() if held is owner})
        else:
            raise Unsupported(f"`{name}` of {describe(owner)} is assigned")

    def _is_private(self, array: Array) -> bool:
        given = self.b.program.with_aliases({array.base} if array.base else set())
        return not self.names.meetings and all(
            item.holder not in given for item in self.b.program.inputs
        )

    def _augment(self, node: ast.AugAssign) -> None:
        target = node.target
        if isinstance(target, ast.Subscript):
            owner, key = self.values([target.value, target.slice])
            old = self.subscript(owner, key)
        else:
            old = self.value(target)
        if not isinstance(target, ast.Subscript):
            self._expect_write(old)
        if isinstance(old, Scalar) and self._may_write(node.value):
            old = self.names.kept(_label(target), old)
        new = self.operate(node.op, old, self.value(node.value))
        if isinstance(old, Array | Masked):
            arrays.refuse_narrowing(arrays.numeric(self.b, new).dtype, old.dtype)
        if isinstance(target, ast.Subscript):
            self._store_item(owner, key, value=new)
        elif isinstance(old, Array):
            arrays.assign(self.b, old, new)
        else:
            self._store(target, new)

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
        return Meeting(self.names, (frame.calls, node), *keys)

    def _branch(self, node: ast.If) -> bool:
        b = self.b
        test, origin = self.condition(node.test), b.origin
        if isinstance(test, ir.Const):
            return self.block(node.body if test.value else node.orelse)
        if len(node.body) == 1 and isinstance(node.body[0], ast.Raise):
            b.require(sizes.negate(test), "the original raises")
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

    def _for(self, node: ast.For, gathered: list[str]) -> None:
        b, origin = self.b, self.b.origin
        iterable = self.value(node.iter)
        jumps = any(
            isinstance(inner, ast.Break | ast.Continue) for inner in syntax.own_nodes(node.body)
        )
        if isinstance(iterable, tuple) and not jumps:
            for item in self.names.kept("item", iterable):  # type: ignore[union-attr]
                self._store(node.target, item)
                self.block(node.body)
            self.block(node.orelse)
            return
        items = python_calls.items_of(b, self.names.kept("item", iterable))
        loop, before = self._enter(node)
        direct = (
            isinstance(node.iter, ast.Call)
            and brief(node.iter.func) == "range"
            and len(node.iter.args) < 3
        )
        counter = b.program.variable(_label(node.target) + ("" if direct else "_at"))
        b.magnitudes[counter] = max(
            SIZE_LIMIT,
            *(min(scalars.magnitude(b, end), 2**52) for end in (items.start, items.stop)),
        )
        header = ir.For(counter, items.start, items.stop, (), origin=origin)
        self.appends |= {name: lists.Appends.before(b, header) for name in gathered}
        with b.nested(*sizes.inside(header), counter=counter, repeats=True) as block:
            loop.meeting.resume([before])
            self._store(node.target, items.item(counter))
            if self.block(node.body):
                loop.meeting.arrive()
        b.extend((replace(header, body=tuple(block)),))
        self._leave(node, before)
        for name in gathered:
            self.names.bind(self.frame.key(name), self.appends.pop(name).gathered(b, name))

    def _while(self, node: ast.While) -> None:
        b, origin = self.b, self.b.origin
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
        self.loops.append(_Loop(self._meeting(node), finished))
        return self.loops[-1], dict(self.names.state)

    def _jump(self, leaves: bool) -> None:
        loop = self.loops[-1]
        loop.meeting.arrive()
        if leaves:
            loop.breaks.append(dict(self.names.state))
            if loop.finished is not None:
                self.b.emit(ir.Assign, loop.finished, ir.FALSE)
        self.b.emit(ir.Break if leaves else ir.Continue)

    def _leave(self, node: syntax.Loop, before: State) -> None:
        loop = self.loops.pop()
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

    def inline(
        self, node: ast.Call, function: Outer, args: list[Value], keywords: dict[str, Value]
    ) -> Value:
        definition, frame = self._helper(node, function)
        body, result = self.memory.body_of(frame.source, definition)
        helper = Statements(self.memory, self.names, frame)
        if function.receiver is not None:
            args = [function.receiver, *args]
        given = helper._arguments(definition, args, keywords)
        frame.local_names = syntax.bound_names(body) | given.keys()
        for name, value in given.items():
            self.names.state[frame.key(name)] = self.names.kept(name, value)
        origin = self.b.origin
        value = self.names.kept(definition.name, helper.run(body, result))
        self.b.origin = origin
        self.names.state = {k: v for k, v in self.names.state.items() if k.frame != frame.calls}
        return value

    def _helper(self, node: ast.Call, function: Outer) -> tuple[ast.FunctionDef, Frame]:
        found = function.facts
        source = self.memory.project.get(found.file or "")
        located = source and source.function_at(found.line or 0)
        if found.wrapped:
            raise Unsupported(f"`{brief(node.func)}` is wrapped by a decorator")
        if not source or not located or not (found.reference or "").endswith(located[0]):
            raise Unsupported(
                f"the source of `{brief(node.func)}` is not a plain function of the project"
            )
        if self.frame.calls.count("/") > DEEPEST_CALL or f"/{located[0]}@" in self.frame.calls:
            raise Unsupported(f"`{brief(node.func)}` is recursive")
        if not isinstance(located[1], ast.FunctionDef):
            raise Unsupported(f"`{brief(node.func)}` is a coroutine")
        calls = f"{self.frame.calls}/{located[0]}@{node.lineno}:{node.col_offset}"
        return located[1], Frame(calls, source, set(), found.items, function.path)

    def _arguments(
        self, definition: ast.FunctionDef, args: list[Value], keywords: dict[str, Value]
    ) -> dict[str, Value]:
        declared = definition.args
        positional = [arg.arg for arg in (*declared.posonlyargs, *declared.args)]
        named = [arg.arg for arg in declared.kwonlyargs]
        given = dict(zip(positional, args, strict=False))
        fits = (
            len(args) <= len(positional) and keywords.keys() <= {*positional, *named} - given.keys()
        )
        defaults = dict(zip(reversed(positional), reversed(declared.defaults), strict=False))
        defaults |= {name: d for name, d in zip(named, declared.kw_defaults, strict=True) if d}
        missing = [name for name in (*positional, *named) if name not in given | keywords]
        if declared.vararg or declared.kwarg or not fits or not defaults.keys() >= set(missing):
            raise Unsupported(f"the arguments do not plainly match `{definition.name}`")
        for name in missing:
            if any(isinstance(part, ast.Name) for part in ast.walk(defaults[name])):
                raise Unsupported(
                    f"the default for `{name}` of `{definition.name}` is not a literal"
                )
        return given | keywords | {name: self.value(defaults[name]) for name in missing}

    def comprehension(self, node: ast.ListComp | ast.GeneratorExp, consumer: str) -> Value:
        """`sum(f(x) for x in xs)` and its like, as the loop that they stand for."""
        if node not in self.memory.bodies:
            self.memory.bodies[node] = syntax.as_loop(node, *CONSUMERS[consumer])
        body, result = self.memory.bodies[node]
        self.frame.local_names |= syntax.bound_names(body)
        origin = self.b.origin
        value = Statements(self.memory, self.names, self.frame).run(body, result)
        self.b.origin = origin
        if consumer in ("builtins.min", "builtins.max") and isinstance(value, Scalar):
            finite = ir.Op("isfinite", (value.expr,), ir.BOOL)
            self.b.require(finite, "there may be nothing to compare")
        return value


def _label(target: ast.expr) -> str:
    """A name for what is assigned to `target`."""
    names = [node for node in ast.walk(target) if isinstance(node, ast.Name | ast.Attribute)]
    return (names[0].id if isinstance(names[0], ast.Name) else names[0].attr) if names else "value"
