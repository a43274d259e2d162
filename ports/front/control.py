"""Lowers blocks, branches and loops."""

import ast
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from ports import ir
from ports.front import (
    dict_calls,
    expressions,
    inlining,
    instances,
    iterators,
    list_uses,
    placeholders,
    python_calls,
    results,
    scalars,
    statements,
    syntax,
)
from ports.front.assumptions import Checkpoint, JoinTypes, Place, Rewind
from ports.front.builder import TOP_LEVEL
from ports.front.context import Context, OpenLoop
from ports.front.frames import Generator
from ports.front.inputs import LONGEST_UNROLLED
from ports.front.joins import JoinPoint
from ports.front.snippets import Body
from ports.front.syntax import brief
from ports.front.values import (
    NONE,
    Array,
    Items,
    Library,
    NeedsConstant,
    Pooled,
    Unreachable,
    Unsupported,
    Value,
)
from ports.front.variable_types import State, Unsettled
from ports.ir import sizes
from ports.ir.sizes import SIZE_LIMIT
from ports.source.liveness import names_bound, names_read
from ports.source.regions import jumps_out

MOST_PEELED = 3  # first iterations of a loop that may differ in their types from the rest
MOST_STATEMENTS = 5000  # counting each inlined call and unrolled iteration


class TooLong(Exception):
    """No other attempt would be shorter."""


def run(cx: Context, body: Body, result: ast.expr | None) -> Value:
    _count(cx)
    cx.frame.liveness.before(body, names_read(result))
    if not _block(cx, body):
        raise Unreachable("this always raises")
    if result is None:
        return NONE
    cx.b.origin = cx.frame.origin(result)
    value = expressions.evaluate(cx, result)
    _extend_callers_lists(cx)
    return value


def _block(cx: Context, body: Body) -> bool:
    """Whether control can reach its end."""
    growing, position = list_uses.growing_lists(body), 0
    # A later statement may show that a list needs room for other items than it was made with.
    lists_made: list[tuple[int, int, Checkpoint]] = []
    while position < len(body):
        if syntax.may_make_list(body[position]):
            lists_made.append((cx.variables.statements + 1, position, cx.checkpoint()))
        may_skip = cx.frame.is_deepest or cx.variables.pool.is_on
        before = cx.checkpoint() if may_skip and cx.variables.joins else None
        try:
            if not _with_appends(cx, body[position], growing[position]):
                return False
            position += 1
        except Unsupported as error:
            if before and isinstance(error, Unreachable):
                before.restore()
                cx.b.emit(ir.Require, ir.FALSE, str(error))
                return False
            error.within += (cx.frame.origin(body[position]),)
            raise
        except Rewind as rewind:
            lists_made = [made for made in lists_made if made[0] <= rewind.statement]
            if not lists_made:
                raise
            _, position, checkpoint = lists_made.pop()
            checkpoint.restore()
            cx.variables.assumptions.forget_types(cx.variables.joins)
    return True


def _with_appends(cx: Context, node: ast.stmt, growing: dict[str, bool]) -> bool:
    cx.b.origin = cx.frame.origin(node)
    cx.variables.lines_reached.add(cx.b.origin)
    _count(cx)
    for name, is_read in growing.items():
        statements.begin_appends(cx, name, is_read)
    goes_on = _statement(cx, node)
    cx.b.origin = cx.frame.origin(node)
    for name in [name for name in growing if cx.frame.key(name) in cx.growing]:
        statements.end_appends(cx, name)
    _extend_callers_lists(cx)
    return goes_on


def _count(cx: Context) -> None:
    cx.variables.statements += 1
    if cx.variables.statements > MOST_STATEMENTS:
        raise TooLong(
            f"with its helpers inlined this is longer than {MOST_STATEMENTS} statements, "
            "which is the limit; split it, or port one of its helpers"
        )


def _extend_callers_lists(cx: Context) -> None:
    b = cx.b
    for key in [key for key in cx.growing if not key.frame and b.depth == TOP_LEVEL]:
        items = results.handed_back(cx.variables, cx.growing.pop(key).finished())
        assert key.path is not None
        b.emit(
            ir.Host, (), ir.MethodCall(cx.variables.inputs.extended[key.path], "extend", (items,))
        )


def _statement(cx: Context, node: ast.stmt) -> bool:
    match node:
        case ast.If():
            return _branch(cx, node)
        case ast.For():
            return _settled(cx, node, partial(_for_loop, cx, node))
        case ast.While():
            return _settled(cx, node, partial(_while_loop, cx, node))
        case ast.Break() | ast.Continue() if cx.loops:
            return _jump(cx, isinstance(node, ast.Break))
        case ast.Raise():
            cx.b.emit(ir.Require, ir.FALSE, f"line {node.lineno} raises")
            return bool(cx.variables.joins)
        case ast.With(items, body) if all(_silences_warnings(cx, item) for item in items):
            return _block(cx, body)
        case _:
            statements.simple_statement(cx, node)
    return True


def _silences_warnings(cx: Context, item: ast.withitem) -> bool:
    match item:
        case ast.withitem(ast.Call(function, [], keywords), None):
            quiet = all(getattr(each.value, "value", None) == "ignore" for each in keywords)
            return quiet and expressions.evaluate(cx, function) == Library("numpy.errstate")
    return False


def _place(cx: Context, node: ast.stmt) -> Place:
    return cx.frame.calls, node, tuple(cx.variables.iterations)


def _settled(cx: Context, node: ast.If | syntax.Loop, attempt: Callable[[], bool]) -> bool:
    """Lowers a loop or a branch again and again, until its types stay the same."""
    assumed, place, checkpoint = cx.variables.assumptions, _place(cx, node), cx.checkpoint()
    around = list(cx.variables.joins)
    assumed.enter(place)
    while True:
        try:
            goes_on = attempt()
            if place not in assumed.stale:
                return goes_on
        except Unsupported as error:
            if place not in assumed.stale and (
                early := placeholders.found(cx, node, error, around)
            ):
                checkpoint.restore()
                again = partial(_settled, cx, node, attempt)
                return placeholders.with_array(cx, early, again, error)
            if place not in assumed.stale and _may_unroll(cx, node, place, error):
                assumed.forget_types(around)
            elif place not in assumed.stale:
                if isinstance(node, ast.If) or not _may_peel(cx, place, error, around):
                    raise
                assumed.peeled[place] = assumed.peeled.get(place, 0) + 1
                assumed.forget_types(around)
        finally:
            assumed.stale.discard(place)
        checkpoint.restore()


def _may_unroll(cx: Context, node: ast.stmt, place: Place, error: Unsupported) -> bool:
    unrolled = cx.variables.assumptions.unrolled
    if unrolled is None or not isinstance(node, ast.For) or jumps_out(*node.body):
        return False
    if isinstance(error, NeedsConstant):
        unrolled[place] = place not in unrolled
    return isinstance(error, NeedsConstant) and unrolled[place]


def _may_peel(cx: Context, place: Place, error: Unsupported, around: list[JoinTypes]) -> bool:
    """The types may settle after an iteration, as with `total = 0` before `total += array`."""
    assumed = cx.variables.assumptions
    if not isinstance(error, Unsettled) or assumed.peeled.get(place) in (0, MOST_PEELED):
        return False
    key, own = replace(error.key, part=()), assumed.joins.get(place)
    return own is not None and key in own.types and not any(key in join.types for join in around)


def _join_point(cx: Context, node: ast.If | syntax.Loop) -> JoinPoint:
    frame, state = cx.frame, cx.variables.state
    changed = {*syntax.bound_in(node)}
    for name in syntax.only_augmented(node):
        held = state.get(frame.key(name))
        held = held if held is None else cx.variables.inputs.resolve(held)
        if isinstance(held, Array | Pooled) or instances.takes_all_updates(cx, held, name, node):
            changed.remove(name)
    unset = {n for n in frame.liveness.searched_for.get(node, ()) if frame.key(n) not in state}
    live = frame.liveness.live[node] - unset
    keys = [{frame.key(name) for name in group} for group in (changed, live)]
    return JoinPoint(cx.variables, _place(cx, node), keys[0], keys[1], isinstance(node, ast.If))


def _branch(cx: Context, node: ast.If) -> bool:
    b = cx.b
    test = expressions.condition(cx, node.test)
    if any(cx.variables.assumptions.peeled.values()) and b.is_affine(test):  # as in `if i == 0`
        test = ir.TRUE if b.proves(test) else ir.FALSE if b.proves(sizes.negate(test)) else test
    if isinstance(test, ir.Const):
        return _block(cx, node.body if test.value else node.orelse)
    if len(node.body) == 1 and isinstance(node.body[0], ast.Raise):
        b.require(sizes.negate(test), "the original raises", insist=False)
        return _block(cx, node.orelse)
    return _settled(cx, node, partial(_both_sides, cx, node, test))


def _both_sides(cx: Context, node: ast.If, test: ir.Expr) -> bool:
    b, origin = cx.b, cx.b.origin
    join = _join_point(cx, node)
    before, blocks = dict(cx.variables.state), []
    for condition, body in ((test, node.body), (sizes.negate(test), node.orelse)):
        cx.variables.state = dict(before)
        with b.nested(condition) as block:
            if _block(cx, body):
                join.arrive()
        blocks.append(tuple(block))
    b.origin, cx.variables.state = origin, before
    b.emit(ir.If, *((test, *blocks) if blocks[0] else (sizes.negate(test), blocks[1])))
    join.close(join.ends or [before])
    return bool(join.ends)


def _iteration(cx: Context, number: int, body: Body) -> None:
    cx.variables.iterations.append(number)
    cx.loops.append(None)
    _block(cx, body)
    cx.loops.pop()
    cx.variables.iterations.pop()


def _for_loop(cx: Context, node: ast.For) -> bool:
    b, origin = cx.b, cx.b.origin
    variables, first_listed = cx.variables, len(cx.variables.listed)
    given = iterators.in_turn(cx, node.iter, expressions.at_once, expressions.closure)
    if isinstance(given, Pooled) and given.kind.record and not cx.frame.called_at:
        raise Unsupported("a loop runs over a list of items of different kinds")
    iterable = variables.kept("item", dict_calls.iterable(cx, given))
    if isinstance(iterable, Generator):
        shared = cx.frame.liveness.live[node] | names_read(node.iter)
        for name in names_bound(node) - shared:  # or a closure would see it as it is now
            variables.state.pop(cx.frame.key(name), None)
        inlining.loop_over(cx, node, iterable, shared, partial(expressions.closure, cx))
        return True
    iterable = variables.pool.view(iterable) if isinstance(iterable, Pooled) else iterable
    if isinstance(iterable, tuple) and not (iterable and jumps_out(*node.body)):
        own = {*variables.listed[first_listed:]} - variables.looped_over
        variables.looped_over |= own
        for number, item in enumerate(iterable):
            statements.store(cx, node.target, item)
            _iteration(cx, number, node.body)
        variables.looped_over -= own
        _block(cx, node.orelse)
        return True
    items = python_calls.items_of(b, iterable)
    if (variables.assumptions.unrolled or {}).get(_place(cx, node)):
        _unrolled(cx, node, items)
        return _block(cx, node.orelse)
    for number in range(cx.variables.assumptions.peeled.get(_place(cx, node), 0)):
        count = b.checked_size(ir.ONE, sizes.below(items.start, items.stop), "a loop is too short")
        if count != ir.ONE:
            variables.assumptions.peeled[_place(cx, node)] = 0
            variables.assumptions.stale.add(_place(cx, node))
            raise Unsupported("a name changes its kind in a loop whose length the data decide")
        statements.store(cx, node.target, items.item(items.start))
        _iteration(cx, number, node.body)
        items, b.origin = (replace(items, start=sizes.add(items.start, ir.ONE)), origin)
    _counted(cx, node, items, isinstance(iterable, Items) and isinstance(node.iter, ast.Name))
    return True


def _unrolled(cx: Context, node: ast.For, items: Items) -> None:
    """Where the count is a variable, it is taken to be as large as the body's lists allow."""
    count, origin = sizes.subtract(items.stop, items.start), cx.b.origin
    cx.variables.inputs.expect_constants(count)
    known, done = sizes.constant(count), 0
    while known is None or done < known:
        if max(done, known or 0) > LONGEST_UNROLLED:
            raise NeedsConstant("a long loop indexes a list or a dict of different arrays")
        checkpoint, cx.b.origin = cx.checkpoint(), origin
        try:
            statements.store(cx, node.target, items.item(sizes.add(items.start, ir.Const(done))))
            _iteration(cx, done, node.body)
        except Unsupported as error:
            if known is not None or not done or isinstance(error, NeedsConstant):
                raise
            checkpoint.restore()
            cx.b.require(sizes.equal(count, ir.Const(done)), "a loop has another length")
            return
        done += 1


def _counted(cx: Context, node: ast.For, items: Items, is_named: bool) -> None:
    """An iterator that `is_named` was made earlier, and its lists may have changed since."""
    b = cx.b
    loop, before = _enter(cx, node)
    called = brief(node.iter.func) if isinstance(node.iter, ast.Call) else ""
    count = len(getattr(node.iter, "args", ()))
    direct = (called, count) in (("range", 1), ("range", 2), ("enumerate", 1))
    counter = b.program.variable(syntax.label(node.target) + ("" if direct else "_at"))
    b.magnitudes[counter] = max(
        SIZE_LIMIT, *(min(scalars.magnitude(b, end), 2**52) for end in (items.start, items.stop))
    )
    header = ir.For(counter, items.start, items.stop, (), origin=b.origin)
    with b.nested(*sizes.inside(header), counter=counter, repeats=True) as block:
        loop.join.resume([before])
        pool, first_view = cx.variables.pool, len(cx.variables.pool.views_read)
        item = items.item(counter)
        loop.views = pool.views_read[first_view:]
        pool.require_unchanged(loop.views if is_named else ())
        statements.store(cx, node.target, item)
        if _block(cx, node.body):
            pool.require_unchanged(loop.views)
            loop.join.arrive()
    b.extend((replace(header, body=tuple(block)),))
    _leave(cx, node, before)


def _while_loop(cx: Context, node: ast.While) -> bool:
    b, origin = cx.b, cx.b.origin
    for number in range(cx.variables.assumptions.peeled.get(_place(cx, node), 0)):
        b.require(expressions.condition(cx, node.test), "a loop is too short")
        _iteration(cx, number, node.body)
        b.origin = origin
    loop, before = _enter(cx, node)
    with b.nested(repeats=True) as block:
        loop.join.resume([before])
        test = expressions.condition(cx, node.test)
        if block:  # the test needed statements of its own
            b.emit(ir.If, sizes.negate(test), (ir.Break(origin=origin),))
            test = ir.TRUE
        if _block(cx, node.body):
            loop.join.arrive()
    b.extend((ir.While(test, tuple(block), origin=origin),))
    _leave(cx, node, before)
    return True


def _enter(cx: Context, node: syntax.Loop) -> tuple[OpenLoop, State]:
    finished = cx.b.let("finished", ir.TRUE) if node.orelse else None
    loop = OpenLoop(_join_point(cx, node), finished)
    cx.loops.append(loop)
    return loop, dict(cx.variables.state)


def _jump(cx: Context, leaves: bool) -> bool:
    """Whether control goes on, as it does after a failed check."""
    loop = cx.loops[-1]
    if loop is None:
        cx.b.emit(ir.Require, ir.FALSE, "a loop's first round is cut short")
        return True
    cx.variables.pool.require_unchanged(() if leaves else loop.views)
    loop.join.arrive()
    if leaves:
        loop.breaks.append(dict(cx.variables.state))
        if loop.finished is not None:
            cx.b.emit(ir.Assign, loop.finished, ir.FALSE)
    cx.b.emit(ir.Break if leaves else ir.Continue)
    return False


def _leave(cx: Context, node: syntax.Loop, before: State) -> None:
    loop = cx.loops.pop()
    assert loop is not None
    cx.variables.state = dict(before)
    ends = [before, *loop.join.ends]
    if loop.finished is not None:
        with cx.b.nested() as block:
            loop.join.resume(ends)
            ends = list(loop.breaks)
            if _block(cx, node.orelse):
                loop.join.arrive()
                ends.append(dict(cx.variables.state))
        cx.b.emit(ir.If, loop.finished, tuple(block))
        cx.variables.state = dict(before)
    loop.join.close(ends or [before])
