"""Lowers the user's expressions, in Python's order of evaluation."""

import ast
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

from ports import facts, ir
from ports.front import (
    comparisons,
    dict_calls,
    formatting,
    frames,
    hashing,
    indexing,
    inlining,
    instances,
    iterators,
    library_calls,
    list_uses,
    lists,
    lookups,
    operations,
    pictures,
    pool_calls,
    pool_dicts,
    python_calls,
    scalars,
    series_calls,
    shaping,
    simplify,
    strings,
    syntax,
    tables,
)
from ports.front.appends import ReadAppends
from ports.front.context import Context, Keywords
from ports.front.frames import Function
from ports.front.snippets import BUILT_IN
from ports.front.syntax import brief
from ports.front.values import (
    MINUS_1,
    NONE,
    NUMBER_1,
    Array,
    Character,
    Column,
    Container,
    Dispatch,
    Element,
    Instance,
    Keyed,
    Library,
    ListOf,
    Made,
    Maybe,
    Named,
    NoCounterpart,
    Outer,
    Picture,
    Pooled,
    Range,
    Record,
    Scalar,
    Slice,
    Static,
    Table,
    Text,
    Unreachable,
    Unsupported,
    Value,
    Word,
    classes_of,
    describe,
    is_list,
    literal,
    number,
)
from ports.ir import sizes
from ports.ops import ordering, pooled, pooled_dicts, python, text

_TAKE_ALL = (
    "dict",
    "fromiter",
    "fsum",
    "prod",
    "sorted",
    "sum",
    "tuple",
    "join",
    "set",
    "Counter",
    "list",
    "min",
    "max",
)  # of a generator, at once
_OF_ALL_ITEMS = ("array", "asarray", "stack", "vstack", "sum", "mean", "average", "median")
_EFFECTS = ("builtins.open", "builtins.input")
_PRODUCTS = {ast.MatMult: "__matmul__", ast.Mult: "__mul__"}  # which a library's object may have


class _NotANumber(Exception):
    pass


def evaluate(cx: Context, node: ast.expr) -> Value:
    match node:
        case ast.Constant(constant):
            return (
                literal(constant)
                if isinstance(constant, int | float | complex)
                else Static(constant)
            )
        case ast.Name(name) if hasattr(node, BUILT_IN):
            return Library(f"builtins.{name}")
        case ast.Name(name):
            growing = being_read(cx, node)
            return growing.so_far() if growing else operations.variable(cx, name)
        case ast.Attribute(ast.Call(ast.Name("super")) as owner, name):
            return _got(cx, node, inlining.overridden(cx, owner, name))
        case ast.Attribute(owner):
            return member(cx, node, evaluate(cx, owner))
        case ast.Subscript(owner, key) if (growing := being_read(cx, owner)) and not isinstance(
            key, ast.Slice
        ):
            return growing.item(indexing.integer(evaluate(cx, key), "a list's index"))
        case ast.Subscript(owner, key):
            part = subscript(cx, node, *evaluate_all(cx, [owner, key]))
            is_copy = getattr(owner, "attr", "") == "flat" and isinstance(part, Array)
            return replace(part, base=None, host=None) if is_copy else part  # type: ignore[type-var]
        case ast.Slice(start, stop, step):
            ends = iter(evaluate_all(cx, [*filter(None, (start, stop, step))]))
            return Slice(*(next(ends) if end else None for end in (start, stop, step)))
        case ast.List([]):
            return pool_calls.empty(cx, node)
        case ast.Tuple(items):
            return tuple(_held(cx, items))
        case ast.List(items):
            cx.b.has_lists = True
            return ListOf(_held(cx, items))
        case ast.UnaryOp(ast.Not(), operand):
            return Scalar(sizes.negate(condition(cx, operand)), python=True)
        case ast.UnaryOp(op, operand):
            value = library_calls.adopted(cx, node, evaluate(cx, operand))
            if isinstance(op, ast.USub) and isinstance(value, Named) and "__neg__" in value.fields:
                return apply(cx, node, operations.attribute(cx, value, "__neg__"), [], {})
            return operate(cx, node, op, value)
        case ast.BinOp(left, op, right):
            first, second = evaluate_all(cx, [left, right])
            first, method = library_calls.adopted(cx, node, first), _PRODUCTS.get(type(op))
            if isinstance(first, Named) and method and method in first.fields:
                return apply(cx, node, operations.attribute(cx, first, method), [second], {})
            if isinstance(op, ast.Mult) and isinstance(first, Scalar) and first.python:
                scaled = library_calls.adopted(cx, node, second)
                if isinstance(scaled, Named) and "__rmul__" in scaled.fields:
                    scaling = operations.attribute(cx, scaled, "__rmul__")
                    return apply(cx, node, scaling, [first], {})
            return operate(cx, node, op, first, second)
        case ast.BoolOp(ast.Or(), [operand, ast.Constant(None)]):
            given = number(cx.variables.kept("bound", evaluate(cx, operand)))
            test = scalars.truth(given.expr)
            return given if test == ir.TRUE else NONE if test == ir.FALSE else Maybe(given, test)
        case ast.BoolOp(op, operands):
            return _short_circuit(cx, isinstance(op, ast.And), operands)
        case ast.Compare(left, ops, rights):
            return _compare(cx, node, before(cx, left, rights[0]), ops, rights)
        case ast.IfExp():
            return _conditional(cx, node)
        case ast.Call():
            if iterators.is_lazy(cx, node, evaluate):
                raise Unsupported(f"`{brief(node)}` is kept, and would make its items only later")
            return iterators.only_once(cx, node, call(cx, node))
        case ast.NamedExpr(ast.Name(name), assigned) if (
            not cx.choosing and name in cx.frame.local_names
        ):
            cx.variables.bind(cx.frame.key(name), number(evaluate(cx, assigned)))
            return operations.variable(cx, name)
        case ast.Lambda():
            return closure(cx, node)
        case ast.Dict(keys, items) if all(isinstance(key, ast.Constant) for key in keys):
            known = [key.value for key in keys if isinstance(key, ast.Constant)]
            record = Record(dict(zip(known, _held(cx, items), strict=True)), cx.b.loops)
            return pool_dicts.spelled_out(cx, node, record)
        case ast.ListComp(item, [ast.comprehension(target, source, [])]) if syntax.is_fixed(
            item, target
        ) and (isinstance(item, ast.Constant) or not cx.variables.pool.is_on):
            cx.b.has_lists = True
            span = python_calls.items_of(cx.b, evaluate(cx, source))
            length = sizes.subtract(span.stop, span.start)
            return lists.repeated(cx.b, cx.variables.as_item(evaluate(cx, item)), length)
        case ast.JoinedStr([ast.Constant(str(stem)), ast.FormattedValue(number_in)]) if (
            stem.isidentifier() and not syntax.may_write(cx.frame.source, number_in)
        ):
            cx.variables.inputs.as_numeral(evaluate(cx, number_in))
            return formatting.formatted(cx.b, node, partial(evaluate, cx))
        case ast.JoinedStr():
            return formatting.formatted(cx.b, node, partial(evaluate, cx))
        case ast.ListComp():
            return inlining.comprehension(cx, node, "builtins.list")
    raise NoCounterpart(f"`{brief(node)}` has no counterpart in a kernel")


def _held(cx: Context, nodes: list[ast.expr]) -> list[Value]:
    """The items of a tuple, a list or a dict, which is one more way to a list that has a name."""
    values = evaluate_all(cx, nodes)
    cx.variables.expect_shared(values)
    return values


def operate(cx: Context, node: ast.expr, op: ast.AST, *operands: Value) -> Value:
    match op, operands:
        case ast.Mult(), (string, Scalar() as times) | (Scalar() as times, string) if (
            strings.has_characters(string) and not isinstance(string, Word)
        ):
            return inlining.call_op(cx, node, text.repeated, [string, times], {})
        case ast.Mult(), (Scalar(python=True) as times, items) if pool_calls.is_any_list(items):
            return operate(cx, node, op, items, times)
        case ast.Mult(), (ListOf((row,)), Scalar() as times) if isinstance(
            row := pool_calls.to_change(cx, row), Pooled
        ):
            return operations.operate(cx, op, ListOf((row,)), times)
        case ast.Mult(), (items, Scalar() as times) if pool_calls.is_repeated_by_loop(
            cx, items, times
        ):
            return inlining.call_op(cx, node, pooled.repeated, [items, times], {})
    objects = [
        operations.present(cx, each) if isinstance(each, Maybe) else each for each in operands
    ]
    own = instances.operate(cx, op, objects, partial(_without_effects, cx, node))
    return operations.operate(cx, op, *objects) if own is None else own


def subscript(cx: Context, node: ast.expr, owner: Value, key: Value) -> Value:
    if isinstance(owner, Keyed):
        return hashing.read(cx, node, owner, operations.as_key(cx, key))
    if pool_dicts.is_dict(owner):
        return pool_dicts.read(cx, node, owner, key)
    if not lookups.is_dict(owner):
        hashing.expect_keys(cx, owner)
    own = call_special(cx, node, owner, "getitem", key)
    return operations.subscript(cx, owner, key) if own is None else own


def call_special(
    cx: Context, node: ast.expr, owner: Value, name: str, *args: Value
) -> Value | None:
    """None unless it is an object whose class has the method `__name__`."""
    method = instances.special(cx, owner, name) if classes_of(owner) else None
    if name == "setitem" and isinstance(args[0], Slice):
        _refuse_own_del(cx, owner)
    call_it = apply if name == "setitem" else _without_effects
    return method and call_it(cx, node, method, [*args], {})


def _refuse_own_del(cx: Context, owner: Value) -> None:
    """`del` has been restated as it is for a list: as `pop`, or as assigning to a slice."""
    if classes_of(owner) and instances.special(cx, owner, "delitem"):
        raise Unsupported(f"{describe(owner)} has its own way of deleting items")


def member(cx: Context, node: ast.Attribute, owner: Value) -> Value:
    if node.attr == "pop":
        _refuse_own_del(cx, owner.value if isinstance(owner, Maybe) else owner)
    if isinstance(owner, Outer) and node.attr not in owner.facts.items:
        owner = library_calls.adopted(cx, node, owner)
    return _got(cx, node, operations.attribute(cx, owner, node.attr))


def _got(cx: Context, node: ast.Attribute, held: Value) -> Value:
    """What an attribute holds, or what its getter gives if that is a property."""
    options = held.options if isinstance(held, Dispatch) else (held,)
    found = {isinstance(o, Outer) and o.facts.type_name == "builtins.property" for o in options}
    if len(found) > 1:
        raise Unsupported("a name is a method in one class, and a property in another")
    if not found.pop():
        return held
    return _without_effects(cx, node, held, [], {}, f"the property `{brief(node)}`")


def _without_effects(
    cx: Context, node: ast.expr, method: Value, args: list[Value], named: Keywords, what: str = ""
) -> Value:
    """What was read earlier in the expression has not been kept, so this must change nothing."""
    has_effects, value = cx.watch(), apply(cx, node, method, args, named)
    if has_effects():
        what = what or "an operator's method"
        raise Unsupported(f"{what} assigns to an attribute or an array")
    return value


def closure(cx: Context, definition: frames.Definition) -> Function:
    written = frames.defaults_of(definition)
    for name in syntax.nonlocal_names(definition.body if isinstance(definition.body, list) else []):
        if name in (owner := cx.frame.holder(name)).local_names:
            cx.variables.nonlocals.setdefault(owner.key(name), owner.joins)
    defaults = {
        name: cx.variables.kept(name, cx.variables.pooled(evaluate(cx, node), node))
        for name, node in written.items()
    }
    return Function(definition, cx.frame, defaults)


def being_read(cx: Context, node: ast.expr) -> ReadAppends | None:
    key = cx.frame.holder(node.id).key(node.id) if isinstance(node, ast.Name) else None
    found = cx.growing.get(key) if key else None
    return found if isinstance(found, ReadAppends) else None


def evaluate_all(cx: Context, nodes: Sequence[ast.expr], consumed: bool = False) -> list[Value]:
    """Each in turn, kept as it was if a later one calls something that may change it.

    If they are `consumed` at once, an iterator among them is as good as a list.
    """
    values: list[Value] = []
    for position, node in enumerate(nodes):
        starred = isinstance(node, ast.Starred)
        inner = node.value if isinstance(node, ast.Starred) else node
        if (consumed or starred) and isinstance(inner, ast.GeneratorExp):
            value = inlining.comprehension(cx, inner, "builtins.list")
        else:
            value = (at_once if consumed or starred else evaluate)(cx, inner)
        value = _kept_for(cx, node, value, nodes[position + 1 :])
        values += _starred(cx, value) if starred else [value]
    return values


def at_once(cx: Context, node: ast.expr) -> Value:
    """What is gone through here and now, and never again."""
    return call(cx, node) if isinstance(node, ast.Call) else evaluate(cx, node)


def before(cx: Context, node: ast.expr, *later: ast.expr) -> Value:
    return _kept_for(cx, node, evaluate(cx, node), later)


def _kept_for(cx: Context, node: ast.expr, value: Value, later: Sequence[ast.expr]) -> Value:
    changes = any(may_change(cx, node, value, each) for each in later)
    return cx.variables.kept("earlier", value) if changes else value


def _starred(cx: Context, value: Value) -> Sequence[Value]:
    value = cx.variables.pool.view(value) if isinstance(value, Pooled) else value
    is_stored = isinstance(value, Array | Table)
    return operations.unpacked(cx, lists.as_captured(cx.b, value) if is_stored else value)  # type: ignore[arg-type]


def may_change(cx: Context, node: ast.expr, value: Value, later: ast.expr) -> bool:
    """Whether evaluating `later` may change the `value` of `node`."""
    if any(isinstance(part, ast.NamedExpr) for part in ast.walk(later)):
        return True
    # No call can assign a local, and a sum is only seen as one if it reads its own total.
    assigned = [name for _, name in cx.variables.assumptions.globals]
    assigned += [key.name for key in cx.variables.nonlocals]
    is_variable = isinstance(node, ast.Name) and isinstance(value, Scalar)
    is_variable &= getattr(node, "id", "") not in assigned
    return not is_variable and syntax.may_write(cx.frame.source, later)


def condition(cx: Context, node: ast.expr) -> ir.Expr:
    if isinstance(node, ast.BoolOp):
        tests = [partial(_truth, cx, operand) for operand in node.values]
        return _chain(cx, isinstance(node.op, ast.And), tests).expr
    value = evaluate(cx, node)
    if isinstance(value, Maybe) and isinstance(value.value, Pooled):
        is_filled = sizes.below(ir.ZERO, cx.variables.pool.length(value.value))
        return sizes.all_of(value.given, is_filled)
    if isinstance(value, Keyed | Container | Pooled | Text | Word | Column):
        value = apply(cx, node, Library("builtins.len"), [value], {})
    if isinstance(value, Array) and not value.list_of:  # which has to have just one element
        value = library_calls.call(cx, node, Library("item", value), [], {})
    inner = value.value if isinstance(value, Maybe) else value
    if not classes_of(inner):
        return comparisons.truth_of(value)
    if isinstance(value, Maybe) and any(instances.special(cx, inner, n) for n in ("bool", "len")):
        raise Unsupported("the truth of an object that may be None is asked for")
    own = call_special(cx, node, inner, "bool") or call_special(cx, node, inner, "len")
    given = value.given if isinstance(value, Maybe) else ir.TRUE
    return comparisons.truth_of(own) if own else given


def _truth(cx: Context, node: ast.expr) -> Scalar:
    return Scalar(condition(cx, node), python=True)


def _compare(
    cx: Context, node: ast.expr, left: Value, ops: list[ast.cmpop], rights: list[ast.expr]
) -> Value:
    match ops, rights:
        case [ast.In() | ast.NotIn()], [ast.Call(ast.Attribute(owner, "keys"), [], [])]:
            if classes_of(right := evaluate(cx, owner)):
                raise Unsupported("the `keys` of an object are searched")
        case _:
            right = evaluate(cx, rights[0])
    if len(ops) == 1:
        return _compare_two(cx, node, ops[0], left, right)
    right = cx.variables.kept("middle", right)
    first = partial(_compare_two, cx, node, ops[0], left, right)
    return _chain(cx, True, [first, partial(_compare, cx, node, right, ops[1:], rights[1:])])


def _compare_two(cx: Context, node: ast.expr, op: ast.cmpop, left: Value, right: Value) -> Value:
    inputs = cx.variables.inputs
    if (
        own := instances.operate(cx, op, [left, right], partial(_without_effects, cx, node))
    ) is not None:
        return own
    match op:
        case ast.In() | ast.NotIn():
            holds = _contains(cx, node, right, left)
        case ast.Is() | ast.IsNot():
            cx.variables.expect_shared([left, right] * (NONE not in (left, right)))
            holds = comparisons.identical(inputs, left, right)
        case ast.Eq() | ast.NotEq() if all(map(pool_dicts.is_dict, (left, right))):
            holds = number(hashing.run_op(cx, node, pooled_dicts.are_equal, left, right)).expr
        case ast.Eq() | ast.NotEq() if all(map(pool_calls.is_any_list, (left, right))) and any(
            _has_any_length(cx, *sides) for sides in [(left, right), (right, left)]
        ):
            sides: Any = [cx.variables.kept("side", side) for side in (left, right)]
            holds = number(inlining.call_op(cx, node, pooled.are_equal, sides, {})).expr
        case ast.Eq() | ast.NotEq() if not comparisons.is_arithmetic(left, right):
            holds = comparisons.equal(inputs, left, right)
        case _ if all(isinstance(getattr(side, "value", side), tuple) for side in (left, right)):
            sides = (operations.present(cx, side) for side in (left, right))
            holds = comparisons.ordered(inputs, operations.OPERATORS[type(op)], *sides)
        case _ if strings.has_characters(left) and strings.has_characters(right):
            sides = [strings.codes(cx.b, side) for side in (left, right)]  # type: ignore[arg-type]
            if all(side.shape == (ir.ONE,) for side in sides):
                return operations.operate(
                    cx, op, *(strings.code_of(cx.b, c) for c in (left, right))
                )
            order = inlining.call_op(cx, node, text.order, [*map(Text, sides)], {})
            return operations.operate(cx, op, order, literal(0))
        case _:
            return operations.operate(cx, op, left, right)
    inverted = isinstance(op, ast.IsNot | ast.NotIn | ast.NotEq)
    return Scalar(sizes.negate(holds) if inverted else holds, python=True)


def _has_any_length(cx: Context, items: Value, other: Value) -> bool:
    is_computed = is_list(items) and not cx.b.program.was_captured(tables.length(items))
    return (is_computed and other != ()) or isinstance(items, Pooled)


def _contains(cx: Context, node: ast.expr, items: Value, sought: Value) -> ir.Expr:
    if isinstance(sought, Character) and isinstance(items, Static) and isinstance(items.value, str):
        items = tuple(map(Static, items.value))
    if strings.has_characters(items) and strings.has_characters(sought):
        return number(inlining.call_op(cx, node, text.contains, [items, sought], {})).expr
    if pool_dicts.is_dict(items):
        return pool_dicts.has(cx, node, items, sought)
    if isinstance(items, Keyed):
        return hashing.has(cx, node, items, operations.as_key(cx, sought))
    if isinstance(items, Outer) and (lookups.is_dict(items) or lookups.is_set(items)):
        return lookups.has(cx.variables.inputs, items, sought)
    hashing.expect_keys(cx, items)
    items = dict_calls.iterable(cx, items)
    if isinstance(items, Array) and not items.list_of and isinstance(sought, Scalar):
        matches = Library("any", operations.operate(cx, ast.Eq(), items, sought))
        return number(library_calls.call(cx, node, matches, [], {})).expr
    if is_list(items) or isinstance(items, Range | Column):
        contains = Library("operator.contains")
        return number(library_calls.call(cx, node, contains, [items, sought], {})).expr
    if not isinstance(items, tuple):
        raise Unsupported(f"{describe(sought)} is looked for in {describe(items)}")
    sought = cx.variables.kept("sought", sought)
    return sizes.any_of(*(comparisons.equal(cx.variables.inputs, sought, item) for item in items))


def _short_circuit(cx: Context, is_and: bool, operands: list[ast.expr]) -> Scalar:
    return _chain(cx, is_and, [partial(evaluate, cx, operand) for operand in operands])


def _chain(cx: Context, is_and: bool, operands: Sequence[Callable[[], Value]]) -> Scalar:
    first = number(operands[0]())
    if len(operands) == 1:
        return first
    test = scalars.truth(first.expr)
    rest = partial(_chain, cx, is_and, operands[1:])
    sides = (rest, lambda: first) if is_and else (lambda: first, rest)
    result = number(_choose(cx, test, *sides))
    match result.expr:
        case ir.Op("select", (own, chosen, otherwise), ir.BOOL) if own is test:
            joined = sizes.all_of(test, chosen) if is_and else sizes.any_of(test, otherwise)
            return Scalar(joined, result.python, result.varying)
    return result


def _conditional(cx: Context, node: ast.IfExp) -> Value:
    """A choice between more than numbers is lowered as an `if` statement."""
    if node in cx.bodies.simplified:
        return inlining.as_statements(cx, node)
    checkpoint = cx.checkpoint()
    test = condition(cx, node.test)

    def side(expression: ast.expr) -> Value:
        value = evaluate(cx, expression)
        if not isinstance(value, Scalar) and not isinstance(test, ir.Const):
            raise _NotANumber
        return value

    try:
        return _choose(cx, test, partial(side, node.body), partial(side, node.orelse))
    except (_NotANumber, Unreachable):
        checkpoint.restore()
    cx.bodies.simplified[node] = simplify.as_branch(node)
    return inlining.as_statements(cx, node)


def _choose(
    cx: Context, test: ir.Expr, chosen: Callable[[], Value], otherwise: Callable[[], Value]
) -> Value:
    """Evaluates only the side that `test` picks."""
    b = cx.b
    if isinstance(test, ir.Const):
        return chosen() if test.value else otherwise()
    before = cx.variables.attributes()
    cx.choosing += 1
    with b.nested(test) as first_block:
        first = number(chosen())
    with b.nested(sizes.negate(test)) as second_block:
        second = number(otherwise())
    cx.choosing -= 1
    if cx.variables.has_changed(before):
        raise Unsupported("an attribute is assigned on one side of a condition")
    result = scalars.choose(b, test, first, second)
    if not first_block and not second_block:
        return result
    var = b.let("chosen", scalars.cast(ir.FALSE, result.dtype))
    varying = result.varying and b.let("chosen_type", ir.ZERO)
    for block, side in ((first_block, first), (second_block, second)):
        block.append(ir.Assign(var, scalars.held(b, side, var.dtype), origin=b.origin))
        block += [ir.Assign(varying, side.type_code, origin=b.origin)] if varying else []
    b.emit(ir.If, test, tuple(first_block), tuple(second_block))
    return replace(result, expr=var, varying=varying)


def call(cx: Context, node: ast.Call) -> Value:
    if (answer := _on_growing_list(cx, node)) is not None:
        return answer
    given = [*node.args, *(keyword.value for keyword in node.keywords)]
    function = before(cx, node.func, *given)
    if isinstance(function, Library) and function.receiver and function.name in pool_calls.CHANGING:
        function = replace(function, receiver=pool_calls.to_change(cx, function.receiver))
    if isinstance(function, Library) and function.name.endswith("shuffle") and node.args:
        pool_calls.expect_change(cx, node.args[0])
    if isinstance(function, Library) and function.name in _EFFECTS:
        raise NoCounterpart(
            f"`{brief(node.func)}` does input or output, which a port cannot repeat or reorder"
        )
    match function, node.args, node.keywords:
        case Library("builtins.next"), [ast.GeneratorExp(_, [_]) as items, *default], []:
            found = inlining.comprehension(cx, items, "builtins.next")
            return inlining.call_op(
                cx, node, python.first_of, [found, *evaluate_all(cx, default)], {}
            )
        case Library(name), [ast.GeneratorExp() | ast.ListComp() as items], [] if (
            name in inlining.CONSUMERS and name != "builtins.next"
        ):
            return _consumed(cx, node, items, name)
        case Library("builtins.zip"), [ast.Starred(rows)], []:
            checkpoint = cx.checkpoint()
            if columns := python_calls.transposed(cx.b, cx.variables.pool, evaluate(cx, rows)):
                return columns
            checkpoint.restore()
        case Library("builtins.min" | "builtins.max"), [ast.GeneratorExp() | ast.Call()], [
            ast.keyword(str()),
            *_,
        ]:
            return _ranked(cx, node, function, given)
    draws, has_effects, is_brief = cx.b.draws, cx.watch(), _uses_up(cx, function, given)
    with cx.b.sharing.for_a_moment() if is_brief else nullcontext():
        values = evaluate_all(cx, given, consumed=isinstance(function, Library))
    may_wait = isinstance(function, Library) and function.name.rpartition(".")[2] not in _TAKE_ALL
    is_lazy = may_wait and any(iterators.is_lazy(cx, each, evaluate) for each in given)
    if is_lazy and (cx.b.draws != draws or has_effects()):
        raise Unsupported("an iterator draws numbers or has effects between those of what uses it")
    split = len(values) - len(node.keywords)
    keywords: Keywords = {}
    for keyword, value in zip(node.keywords, values[split:], strict=True):
        more = {keyword.arg: value} if keyword.arg else _spread(cx, value)
        if more.keys() & keywords.keys():
            raise Unsupported("an argument is given twice")
        keywords |= more
    return apply(cx, node, function, values[:split], keywords)


def _ranked(cx: Context, node: ast.Call, function: Library, given: list[ast.expr]) -> Value:
    """Python asks for an item's key before it makes the next, which draws and effects can tell."""
    checkpoint, draws, has_effects = cx.checkpoint(), cx.b.draws, cx.watch(in_pool=False)
    items, *named = evaluate_all(cx, given, consumed=True)
    keywords = {each.arg or "": value for each, value in zip(node.keywords, named, strict=True)}
    if is_generator := isinstance(items, frames.Generator):
        items = inlining.call_op(cx, node, python.as_list, [items], {})
    drawn, value = cx.b.draws, apply(cx, node, function, [items], keywords)
    is_lazy = is_generator or iterators.is_lazy(cx, given[0], evaluate)
    if not is_lazy or not (draws != drawn != cx.b.draws or has_effects()):
        return value
    checkpoint.restore()
    args = [
        literal(function.name == "builtins.max"),
        iterators.in_turn(cx, given[0], at_once, closure),
    ]
    keywords = {each.arg or "": evaluate(cx, each.value) for each in node.keywords}
    return inlining.call_op(cx, node, ordering.extreme, args, keywords)


def _uses_up(cx: Context, function: Value, given: list[ast.expr]) -> bool:
    """Whether it makes a new array or number of a comprehension that only picks its items."""
    name = function.name.removeprefix("numpy.") if isinstance(function, Library) else ""
    is_comprehension = bool(given) and isinstance(given[0], ast.ListComp)
    calls_nothing = not any(syntax.may_write(cx.frame.source, each) for each in given)
    return name in _OF_ALL_ITEMS and is_comprehension and calls_nothing


def _consumed(
    cx: Context, node: ast.Call, items: ast.GeneratorExp | ast.ListComp, consumer: str
) -> Value:
    if consumer in ("builtins.min", "builtins.max") and isinstance(items.elt, ast.Tuple):
        listed = inlining.comprehension(cx, items, "builtins.list")
        return apply(cx, node, Library(consumer), [listed], {})
    has_effects, value = cx.watch(in_pool=False), inlining.comprehension(cx, items, consumer)
    is_summed = consumer == "builtins.sum" and isinstance(items, ast.ListComp)
    if is_summed and isinstance(value, Array) and has_effects():
        raise Unsupported("the items of a list may change before they are added up")
    return value


def _spread(cx: Context, mapping: Value) -> Keywords:
    if isinstance(mapping, Record):
        return {str(key): value for key, value in mapping.fields.items()}
    if not isinstance(mapping, Outer) or mapping.facts.kind != "mapping":
        raise Unsupported(f"{describe(mapping)} is used with `**`")
    return cx.variables.inputs.entries(mapping)


def _on_growing_list(cx: Context, node: ast.Call) -> Value | None:
    match node:
        case ast.Call(ast.Name("len"), [listed], []) if growing := being_read(cx, listed):
            return growing.length()
        case ast.Call(ast.Attribute(listed, method), args, []) if growing := being_read(cx, listed):
            keep = partial(cx.variables.kept, "item")
            match method, evaluate_all(cx, args) if method in list_uses.SHRINKING else []:
                case "pop", [*given] if len(given) < 2:
                    return growing.take_out(
                        indexing.integer([*given, MINUS_1][0], "an index"), keep
                    )
                case "remove", [sought]:
                    found = apply(cx, node, Library("index", growing.so_far()), [sought], {})
                    growing.take_out(number(found).expr, keep)
                    return NONE
                case list_uses.RISE, []:
                    place = operations.operate(cx, ast.Sub(), growing.length(), NUMBER_1)
                    return inlining.call_op(cx, node, ordering.rise, [growing.so_far(), place], {})
                case list_uses.POP_TOP, []:
                    last = growing.take_out(MINUS_1.expr, keep)
                    given = [growing.so_far(), last]
                    return inlining.call_op(cx, node, ordering.exchange_top, given, {})
                case "clear", []:
                    growing.shorten(ir.ZERO)
                    return NONE
    return None


def _on_object(cx: Context, node: ast.expr, function: str, args: list[Value]) -> Value | None:
    """A built-in function that asks one of the user's objects."""
    match function.removeprefix("builtins."), args:
        case "abs" | "len" | "float" | "int" as name, [owner]:
            return call_special(cx, node, owner, name)
        case "type", [owner] if classes_of(owner):
            return instances.class_of(cx, owner)
        case "copy.copy" | "copy.deepcopy" as name, [owner] if classes_of(owner):
            return instances.copied(cx, owner, is_deep=name == "copy.deepcopy")
        case "hasattr", [Outer() as owner, Static(str(name))] if classes_of(owner):
            return literal(cx.variables.inputs.has_attribute(owner, name))
        case "isinstance", [value, kinds]:
            return instances.is_instance(cx, value, kinds)
    return None


def apply(
    cx: Context, node: ast.expr, function: Value, args: list[Value], keywords: Keywords
) -> Value:
    match function := library_calls.adopted(cx, node, function):
        case Outer(facts=facts.Value(items={"__func__": _, "__self__": _})):
            bound, receiver = (
                cx.variables.inputs.part(function, n) for n in ("__func__", "__self__")
            )
            return apply(cx, node, bound, [receiver, *args], keywords)
        case Outer(facts=facts.Value(type_name="functools.partial", items={"func": _})):
            inner, first, named = (
                cx.variables.inputs.part(function, n) for n in ("func", "args", "keywords")
            )
            args = [*operations.unpacked(cx, first), *args]
            return apply(cx, node, inner, args, _spread(cx, named) | keywords)
        case Library(name, None) if args and isinstance(args[0], frames.Generator):
            if name == "builtins.enumerate":
                return inlining.call_op(cx, node, python.counted, args, keywords)
            if name.rpartition(".")[2] not in _TAKE_ALL:
                raise Unsupported(f"`{name}` may not use all of a generator")
            listed = inlining.call_op(cx, node, python.as_list, args[:1], {})
            return apply(cx, node, function, [listed, *args[1:]], keywords)
        case Outer(facts=facts.Value(kind="function")):
            return inlining.call_helper(cx, node, function, args, keywords, partial(evaluate, cx))
        case Outer(facts=facts.Value(kind="object", items={"__call__": _})):
            return apply(cx, node, operations.attribute(cx, function, "__call__"), args, keywords)
        case Named() if "__call__" in function.fields:
            return apply(cx, node, operations.attribute(cx, function, "__call__"), args, keywords)
        case Outer(facts=facts.Value(kind="class")):
            return instances.construct(cx, function, args, keywords, partial(apply, cx, node))
        case Dispatch():
            return instances.dispatch(cx, node, function, args, keywords)
        case Made() | Instance() | Element() if method := instances.special(cx, function, "call"):
            return apply(cx, node, method, args, keywords)
        case Library() if series_calls.takes(function, args, keywords):
            return series_calls.call(
                cx.variables, function, args, keywords, partial(apply, cx, node)
            )
        case Library(_, receiver) if (
            pool_dicts.is_dict(receiver or [*args, NONE][0])
            and (own := pool_dicts.call(cx, node, function, args, keywords)) is not None
        ):
            return own
        case Library(name, Keyed() as keyed) if not keywords:
            key = [operations.as_key(cx, each) for each in args[:1]]
            return hashing.call_method(cx, node, keyed, name, key + args[1:])
        case Library(name, Outer() | Record() as owner) if own := dict_calls.method(
            cx, owner, name, args
        ):
            return own
        case Library(name, None) if own := dict_calls.built_in(
            cx, node, name, args, keywords, partial(apply, cx, node)
        ):
            return own
        case Library(name, Picture() as picture):
            return pictures.call(cx.variables.inputs, picture, name, args, keywords)
        case Library(name, None) if not keywords and (own := _on_object(cx, node, name, args)):
            return own
        case Function(frame=frames.Frame(called_at=ir.Origin())) if not cx.frame.called_at:
            try:
                return inlining.call_closure(cx, node, function, args, keywords)
            except shaping.NotApplicable:
                raise Unsupported(f"`{brief(node)}` is not compiled with these values") from None
        case Function():
            return inlining.call_closure(cx, node, function, args, keywords)
        case Library() if own := pool_calls.call(cx, node, function, args, keywords):
            return own
        case Library():
            args, keywords = pool_calls.for_library(cx, function, args, keywords)
            return library_calls.call(cx, node, function, args, keywords)
    raise library_calls.no_counterpart(node)
