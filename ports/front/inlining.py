"""Lowers a call of the user's own function, or of a row's plain Python, by inlining its body."""

import ast
import functools
import warnings
from collections.abc import Callable
from dataclasses import replace
from types import CodeType
from typing import Any

from ports import ir
from ports.front import frames, generators, handlers, recursion, simplify, syntax
from ports.front.builder import PROLOGUE
from ports.front.context import Context, Keywords
from ports.front.exits import with_exits
from ports.front.frames import Definition, Frame, Function, Generator
from ports.front.liveness import Liveness
from ports.front.syntax import brief
from ports.front.values import (
    NoCounterpart,
    Outer,
    Record,
    Scalar,
    Unreachable,
    Unsupported,
    Value,
    classes_of,
)
from ports.ir import paths
from ports.ops import distributions, ordering, python, random, random_composites, random_tasks
from ports.runtime.kernel_guards import code_digest
from ports.source.digests import definitions_at
from ports.source.liveness import names_bound, names_read
from ports.source.project import SourceFile

DEEPEST_CALL = 40  # the capture follows helpers a little further, and Python's stack allows it
MOST_NESTED = 7  # calls of one function; one more, and the port falls back
# What takes a comprehension's items one by one: its first `total`, and its step for each `item`.
CONSUMERS = {
    "builtins.sum": ("0", "total = total + item"),
    "builtins.any": ("False", "if item:\n total = True"),
    "builtins.all": ("True", "if not item:\n total = False"),
    "builtins.min": ("1e999", "last = item\ntotal = min(last, total)"),
    "builtins.max": ("-1e999", "last = item\ntotal = max(last, total)"),
    "builtins.list": ("[]", "total.append(item)"),
    "builtins.next": ("None", "total = (item,)\nbreak"),
}
# These call the user's function just when the library does.
_CALL_IN_ORDER = (ordering.smallest, ordering.greatest, ordering.extreme, python.call_either)
_DRAWING = [each.__name__ for each in (distributions, random, random_composites, random_tasks)]


class TooDeep(Unreachable):
    """The statement that makes this call is left out."""


def call_op(
    cx: Context, node: ast.expr, plain: Callable[..., object], args: list[Value], keywords: Keywords
) -> Value:
    """`plain` is a function in one of the op table's files."""
    function = frames.op_value(plain, cx.b.origin)
    assert isinstance(function, Function)
    draws, value = cx.b.draws, call_closure(cx, node, function, args, keywords)
    if cx.b.draws != draws and plain.__module__ not in _DRAWING and plain not in _CALL_IN_ORDER:
        raise Unsupported("a library calls a function that draws random numbers, in its own order")
    return value


def call_closure(
    cx: Context, node: ast.expr, function: Function, args: list[Value], keywords: Keywords
) -> Value:
    definition, around = function.definition, function.frame
    frame = replace(around, local_names=set(), around=around, liveness=Liveness())
    given = frames.positional(definition)[: len(args)]
    defaults = {name: value for name, value in function.defaults.items() if name not in given}
    default = function.defaults.__getitem__
    return _inline(cx, node, definition, frame, args, defaults | keywords, default)


def call_helper(
    cx: Context,
    node: ast.expr,
    function: Outer,
    args: list[Value],
    keywords: Keywords,
    evaluate: Callable[[ast.expr], Value],
) -> Value:
    source, definition = _located(cx, node, function)
    frame = Frame("", source, set(), function.facts.items, function.path, line=definition.lineno)
    args = [function.receiver, *args] if function.receiver else args
    written = frames.defaults_of(definition)
    omitted = written.keys() - keywords.keys() - {*frames.positional(definition)[: len(args)]}

    def default(name: str) -> Value:
        if cx.variables.pool.is_on and ast.List in map(type, ast.walk(written[name])):
            raise Unsupported(f"the default for `{name}` is a list, which all calls share")
        is_literal = not (names_read(written[name]) or isinstance(written[name], ast.Dict))
        return evaluate(written[name]) if is_literal else _default(cx, function, name)

    keywords = keywords | {name: default(name) for name in sorted(omitted)}
    return _inline(cx, node, definition, frame, args, keywords, default)


def overridden(cx: Context, node: ast.Call, name: str) -> Value:
    """`super().name`. The facts have the class's one base as a variable named `super`."""
    frame, inputs = cx.frame, cx.variables.inputs
    base, own = frame.outer.get("super"), frame.outer.get("__class__")
    spelled = [ast.unparse(arg) for arg in node.args[:1]]
    if not (base and own and frame.function and frame.receiver and not frame.around) or (
        spelled not in ([], [(own.reference or "").rpartition(".")[2]])
    ):
        raise Unsupported("`super` is compiled only in a helper of a class with one base")
    for each in classes_of(frame.receiver) or [""]:
        bases = inputs.class_named(each).facts.bases if each else ()
        if bases[-len(own.bases) :] != own.bases:
            raise Unsupported("`super` may lead to a class that is not the base")
    if name == "__init__" and name not in inputs.catalogue.filled(base).items:
        return frames.op_value(python.nothing, cx.b.origin)
    holder = Outer(paths.OuterVariable(frame.function, "super"), inputs.catalogue.filled(base))
    return inputs.member(holder, name, frame.receiver)


def _default(cx: Context, function: Outer, name: str) -> Value:
    found = function.facts.defaults.get(name)
    if found is None:
        raise Unsupported(f"the default for `{name}` is neither a literal nor a number")
    return cx.variables.inputs.resolve(Outer(paths.Default(function.path, name), found))


def _located(cx: Context, node: ast.expr, function: Outer) -> tuple[SourceFile, Definition]:
    found, called = function.facts, brief(getattr(node, "func", node))
    if found.wrapped:
        raise NoCounterpart(f"`{called}` is wrapped by a decorator")
    if found.truncated:
        raise NoCounterpart(f"`{called}` is too deep among helpers for the capture to follow")
    source = cx.bodies.project.get(found.file or "")
    reference, line = found.reference or "", found.line or 0
    if source and found.code:
        alike = definitions_at(source.tree, "<lambda>", line)
        if alike[1:]:
            alike = [alike[at] for at in _lambdas_compiled_to(source.text, line, found.code)]
        if len({*map(ast.dump, alike)}) == 1 and isinstance(alike[0], ast.Lambda):
            return source, alike[0]
        raise NoCounterpart(f"`{called}` cannot be told from the other lambdas on its line")
    located = source and source.function_at(line)
    if not source or not located or not reference.endswith(located[0]):
        raise NoCounterpart(f"the source of `{called}` is not a plain function of the project")
    if not isinstance(located[1], ast.FunctionDef):
        raise NoCounterpart(f"`{called}` is a coroutine")
    return source, located[1]


@functools.lru_cache(64)
def _lambdas_compiled_to(text: str, line: int, digest: str) -> list[int]:
    """Their places among those on that line. Each is moved past the end, so that its code tells."""
    tree, beyond = ast.parse(text), len(text) + 1
    for at, each in enumerate(definitions_at(tree, "<lambda>", line)):
        each.lineno = each.end_lineno = beyond + at
        each.col_offset = 0
    with warnings.catch_warnings(action="ignore"):
        codes = [compile(tree, "", "exec", dont_inherit=True)]
    for code in codes:
        codes += [each for each in code.co_consts if isinstance(each, CodeType)]
    found = (code.co_firstlineno - beyond for code in codes if code_digest(code) == digest)
    return [at for at in found if at >= 0]


def _inline(
    cx: Context,
    node: ast.expr,
    definition: Definition,
    frame: Frame,
    args: list[Value],
    keywords: Keywords,
    default: Callable[[str], Value] | None = None,
) -> Value:
    name, calls = getattr(definition, "name", "lambda"), cx.frame.calls
    if isinstance(definition, ast.FunctionDef) and generators.is_generator(definition):
        if generators.VISIT in keywords:
            raise Unsupported(f"`{name}` uses what a `yield` gives")
        kept = cx.variables.kept
        named = {key: kept(key, value) for key, value in keywords.items()}
        return Generator(definition, frame, [kept("argument", arg) for arg in args], named)
    place = f"{definition.lineno} {definition.col_offset}"  # a line may have several lambdas
    own = f"/{name} {frame.source.path.replace('/', ' ')} {place}@"
    if own in calls and not frame.called_at:
        _allow_recursion(cx, name, calls, own)
    if calls.count("/") >= DEEPEST_CALL and not frame.called_at:
        raise Unsupported(f"`{name}` is more than {DEEPEST_CALL} calls deep, which is the limit")
    frame.calls = f"{calls}{own}{node.lineno}:{node.col_offset}"
    frame.loops = {**cx.frame.loops, own: cx.b.loops}
    frame.is_deepest = cx.frame.is_deepest or frame.calls.count(own) == MOST_NESTED
    given = _bound_arguments(name, definition, args, keywords)
    has_stack = (
        cx.b.on_cpu and default and not frame.called_at and recursion.needs_stack(definition)
    )
    if has_stack and default and isinstance(definition, ast.FunctionDef):
        lowered = _with_stack(cx, frame, definition, given, default)
    else:
        lowered = cx.bodies.of(frame.source, definition)
    frame.receiver, frame.joins = next(iter(given.values()), None), len(cx.variables.joins)
    frame.local_names = syntax.local_names(lowered[0], lowered[1]) | given.keys()
    variables, origin = cx.variables, cx.b.origin
    variables.calls = frame.calls
    variables.op_frames |= {frame.calls} if frame.called_at else set()
    for parameter, value in given.items():
        key = frame.key(parameter)
        variables.state[key] = variables.kept(parameter, variables.named(key, value))
    if has_stack:
        _require_itself(cx, frame, definition)
    value = variables.kept(name, cx.run_in(frame, lowered))
    cx.b.origin, variables.calls = origin, calls
    cx.variables.recursing.discard(calls + own)
    for local in frame.local_names:
        cx.variables.state.pop(frame.key(local), None)
        cx.variables.nonlocals.pop(frame.key(local), None)
    frame.calls += " ended"  # so that a closure made in it never sees a later call's variables
    return value


def _with_stack(
    cx: Context,
    frame: Frame,
    definition: ast.FunctionDef,
    given: Keywords,
    default: Callable[[str], Value],
) -> frames.Lowered:
    """What its loop needs besides the arguments is added to `given`."""
    b, bodies = cx.b, cx.bodies
    if frame.calls.count(frame.calls.rpartition("/")[2].rpartition("@")[0]) > 1:
        raise NoCounterpart(f"`{definition.name}` is recursive, also by way of another function")
    if definition not in bodies.stacked:
        body = handlers.without_handlers(with_exits(definition.body, bodies.exits))
        stacked = recursion.Stacked(definition, body)
        lowered = simplify.simplified(frame.source, stacked.body, stacked.result)
        bodies.stacked[definition] = lowered, stacked.passed_on
    lowered, passed_on = bodies.stacked[definition]
    for name in passed_on:
        way = getattr(given[name], "site", None) or getattr(given[name], "path", None)
        if frame.around or not (frame.function and isinstance(way, paths.Path)):
            raise Unsupported(f"the default for `{name}` is a dict, which all calls share")
        comparison = paths.Comparison(way, "is", paths.Default(frame.function, name))
        is_same = cx.variables.inputs.test(comparison)
        b.require(is_same, f"`{name}` is given, and later calls take its default")
    used = names_read(*lowered[0]) & {*map(recursion.default_name, given)}
    given |= {
        recursion.default_name(n): default(n) for n in [*given] if recursion.default_name(n) in used
    }
    room = b.program.variable("room")
    left = ir.Call("runtime", "recursion_room", (ir.Const(frame.calls.count("/")),))
    b.emit(ir.Host, (room,), left, depth=PROLOGUE)
    given[recursion.ROOM] = Scalar(room, python=True)
    given |= {f"<{word}>": frames.op_value(op, b.origin) for word, op in recursion.OPS.items()}
    frame.is_deepest = True  # a memo is read before it is filled
    return lowered


def _require_itself(cx: Context, frame: Frame, definition: Any) -> None:
    match cx.run_in(frame, ([], recursion.own_calls(definition)[0].func)):
        case Function(definition=called) if called is definition:
            pass
        case Outer() as found if (
            found.facts.file and _located(cx, definition, found)[1] is definition
        ):
            pass
        case _:
            raise NoCounterpart(f"`{definition.name}` calls another function of its own name")


def loop_over(
    cx: Context,
    loop: ast.For,
    generator: Generator,
    shared: frozenset[str],
    closure: Callable[[Definition], Function],
) -> None:
    restated, may_stop = cx.bodies.restated, generators.may_stop(loop)
    if loop.orelse:
        raise Unsupported("a loop over a generator has an `else`")
    if loop not in restated:
        restated[loop] = generators.visitor(loop, shared)
    if (key := (generator.definition, may_stop)) not in restated:
        restated[key] = generators.with_visits(*key)
    given = generator.keywords | {generators.VISIT: closure(restated[loop])}
    _inline(cx, loop.iter, restated[key], replace(generator.frame), generator.args, given)


def _allow_recursion(cx: Context, name: str, calls: str, own: str) -> None:
    """A chain of calls, as of a ray's reflections, is inlined as deep as such chains mostly go."""
    latest = calls[: calls.rindex(own)] + own
    if latest in cx.variables.recursing or cx.b.loops > cx.frame.loops[own]:
        raise NoCounterpart(f"`{name}` is recursive, and may call itself more than once")
    cx.variables.recursing.add(latest)
    if calls.count(own) == MOST_NESTED:
        raise TooDeep(f"`{name}` is recursive, and calls itself deeper than was compiled")


def comprehension(cx: Context, node: ast.ListComp | ast.GeneratorExp, consumer: str) -> Value:
    """`sum(f(x) for x in xs)` and its like, as the loop that they stand for."""
    if node not in cx.bodies.simplified:
        loop = simplify.as_loop(node, *CONSUMERS[consumer])
        cx.bodies.simplified[node] = simplify.simplified(cx.frame.source, *loop)
    may_stop = isinstance(node, ast.GeneratorExp) and consumer in ("builtins.any", "builtins.all")
    checkpoint, draws, has_effects = may_stop and cx.checkpoint(), cx.b.draws, cx.watch()
    value = as_statements(cx, node)
    may_append = cx.variables.inputs.extended and syntax.may_write(cx.frame.source, node)
    shows = may_stop and (cx.b.draws != draws or may_append or has_effects())
    if checkpoint and shows and node not in cx.bodies.stopping:  # its other items are never made
        if node.generators[1:]:
            raise Unsupported("nested loops that may stop early draw numbers, or have effects")
        checkpoint.restore()
        cx.bodies.stopping.add(node)
        start, step = CONSUMERS[consumer]
        loop = simplify.as_loop(node, start, f"{step}\n break")
        cx.bodies.simplified[node] = simplify.simplified(cx.frame.source, *loop)
        value = as_statements(cx, node)
    return value


def as_statements(cx: Context, node: ast.expr) -> Value:
    """An expression for which `cx.bodies` has statements."""
    lowered, origin = cx.bodies.simplified[node], cx.b.origin
    cx.frame.local_names |= names_bound(*lowered[0])
    value = cx.run_in(cx.frame, lowered)
    cx.b.origin = origin
    return value


def _bound_arguments(
    name: str, definition: Definition, args: list[Value], keywords: Keywords
) -> Keywords:
    declared, positional = definition.args, frames.positional(definition)
    given = dict(zip(positional, args, strict=False))
    rest = {*positional, *(arg.arg for arg in declared.kwonlyargs)} - given.keys()
    extra = tuple(args[len(positional) :])
    others: dict[object, Value] = {key: value for key, value in keywords.items() if key not in rest}
    too_many = (extra and not declared.vararg) or (others and not declared.kwarg)
    if too_many or rest - keywords.keys() or others.keys() & given.keys():
        raise Unsupported(f"the arguments do not plainly match `{name}`")
    given |= {key: keywords[key] for key in sorted(rest)}
    collected = ((declared.vararg, extra), (declared.kwarg, Record(others)))
    return given | {parameter.arg: value for parameter, value in collected if parameter}
