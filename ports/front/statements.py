"""Lowers the user's simple statements: assignments, appends and the like."""

import ast
from functools import partial

from ports import facts, ir
from ports.front import (
    arrays,
    containers,
    data_frames,
    expressions,
    hashing,
    indexing,
    inlining,
    instances,
    iterators,
    layouts,
    lists,
    lookups,
    module_globals,
    operations,
    own_frames,
    pictures,
    pool_calls,
    pool_dicts,
    row_masks,
    shaping,
    syntax,
    tables,
)
from ports.front.appends import Appends, ReadAppends
from ports.front.assumptions import Rewind
from ports.front.builder import TOP_LEVEL
from ports.front.context import Context
from ports.front.pool import handles_in
from ports.front.syntax import brief
from ports.front.values import (
    NONE,
    Array,
    Container,
    Element,
    Instance,
    Keyed,
    Library,
    ListOf,
    Made,
    Masked,
    MaskedRows,
    Maybe,
    NoCounterpart,
    Outer,
    Pandas,
    Picture,
    Pooled,
    Record,
    Scalar,
    Slice,
    Static,
    Table,
    Unsupported,
    Value,
    ZeroDim,
    classes_of,
    describe,
    is_list,
    number,
)
from ports.front.variable_types import Key, path_key
from ports.ir import paths, sizes
from ports.ops import ordering

# A local import of these has no effect besides binding names.
_KNOWN_PACKAGES = ("math", "cmath", "numpy", "scipy", "itertools", "random", "statistics", "sys")
_REORDERING = ("sort", "reverse")


def simple_statement(cx: Context, node: ast.stmt) -> None:
    match node:
        case ast.Assign(targets, value):
            _assign(cx, targets, value)
        case ast.AnnAssign(target, _, value):
            if value is not None:
                _assign(cx, [target], value)
        case ast.AugAssign():
            _augment(cx, node)
        case ast.Expr() if pair := syntax.appended(node):
            _append(cx, *pair)
        case ast.Expr(value):
            if isinstance(value, ast.Call) and getattr(value.func, "attr", "") in _REORDERING:
                _expect_store(cx, value.func)
                if _reversed_layers(cx, value):
                    return
            cx.variables.kept("unused", expressions.evaluate(cx, value))
        case ast.Assert(test):
            holds = expressions.condition(cx, test)
            if cx.frame.called_at and holds == ir.FALSE:
                raise shaping.NotApplicable
            cx.b.require(holds, "an assertion fails", insist=False)
            _note_not_none(cx, test)
        case ast.FunctionDef(name, decorator_list=[]):
            cx.variables.bind(cx.frame.key(name), expressions.closure(cx, node))
        case ast.Import() | ast.ImportFrom():
            _import(cx, node)
        case ast.Delete(targets) if all(isinstance(target, ast.Name) for target in targets):
            pass  # the memory is freed in any case
        case ast.Pass() | ast.Global() | ast.Nonlocal():
            pass
        case _:
            raise NoCounterpart(f"`{brief(node)}` has no counterpart in a kernel")


def _reversed_layers(cx: Context, call: ast.Call) -> bool:
    match call:
        case ast.Call(ast.Attribute(items, "reverse"), [], []) if layers := _layers(cx, items):
            containers.reverse(cx.variables, layers)
            return True
    return False


def _layers(cx: Context, items: ast.expr) -> Container | None:
    """A list that is about to be changed, if loops are unrolled so that it can hold any arrays."""
    if cx.variables.assumptions.unrolled is None or _unread(cx, items):
        return None
    checkpoint, held = cx.checkpoint(), expressions.evaluate(cx, items)
    if isinstance(held, Container) and held.is_list:
        return held
    if isinstance(held, ListOf) and (not held or tables.arrays_in(held)):
        containers.expect_change(cx.variables, held)
    checkpoint.restore()
    return None


def _note_not_none(cx: Context, test: ast.expr) -> None:
    match test:
        case ast.Compare(ast.Name(name), [ast.IsNot()], [ast.Constant(None)]):
            key, variables = cx.frame.key(name), cx.variables
            if isinstance(held := variables.state.get(key), Maybe) and not variables.is_joined(key):
                variables.state[key] = held.value


def _import(cx: Context, node: ast.Import | ast.ImportFrom) -> None:
    is_relative = isinstance(node, ast.ImportFrom) and node.level > 0
    module = node.module if isinstance(node, ast.ImportFrom) else ""
    for alias in node.names:
        package = (module or alias.name).partition(".")[0]
        if package not in _KNOWN_PACKAGES or alias.name == "*" or is_relative:
            raise NoCounterpart(f"`{brief(node)}` has no counterpart in a kernel")
        if module:
            bound, value = alias.name, operations.attribute(cx, Library(module), alias.name)
        else:
            bound, value = package, Library(alias.name if alias.asname else package)
        cx.variables.bind(cx.frame.key(alias.asname or bound), value)


def begin_appends(cx: Context, name: str, is_read: bool) -> None:
    key = cx.frame.key(name)
    earlier = cx.variables.read(key)
    if isinstance(earlier, Container | Pooled):
        return
    cx.variables.expect_shared([earlier])
    if not (is_list(earlier) or isinstance(earlier, ListOf)):
        raise Unsupported(f"{describe(earlier)} is appended to")
    if not is_read:
        del cx.variables.state[key]
        cx.growing[key] = Appends(cx.b, name, earlier)
        return
    if isinstance(earlier, ListOf) and tables.arrays_in(earlier):
        containers.expect_change(cx.variables, earlier)
    known = [tables.item_layout(earlier)] if earlier != () else []
    known += filter(None, [cx.variables.list_items(key)])
    layout = tables.common_layout(known) if known else None
    if isinstance(earlier, ListOf) and not layouts.is_flat(layout):
        containers.expect_change(cx.variables, earlier)
    del cx.variables.state[key]
    cx.growing[key] = ReadAppends(cx.b, name, earlier, layout)


def end_appends(cx: Context, name: str) -> None:
    key = cx.frame.key(name)
    cx.variables.bind(key, _with_room(cx, key, cx.growing.pop(key).finished()))


def _append(cx: Context, items: ast.expr, item: ast.expr) -> None:
    key = cx.frame.holder(items.id).key(items.id) if isinstance(items, ast.Name) else None
    if key and isinstance(held := cx.variables.state.get(key), Container):
        containers.append(cx.variables, held, expressions.evaluate(cx, item))
        return
    if key not in cx.growing and (layers := _layers(cx, items)):
        containers.append(cx.variables, layers, expressions.evaluate(cx, item))
        return
    if key not in cx.growing and _appended_in_pool(cx, items, item):
        return
    if key not in cx.growing and not _unread(cx, items):
        is_array = isinstance(expressions.evaluate(cx, item), Array)
        cx.variables.assumptions.may_have_layers |= is_array
    if key not in cx.growing:
        key = _callers_list(cx, items)
    value = expressions.evaluate(cx, item)
    value = cx.variables.kept(
        "item", arrays.dense(cx.b, value) if isinstance(value, Masked | MaskedRows) else value
    )
    if key not in cx.growing:  # a helper in the item has ended a statement of the region's
        key = _callers_list(cx, items)
    value, growing = cx.variables.as_item(value), cx.growing[key]
    if handles_in(value):  # which have to stay where a collection finds them
        cx.variables.assumptions.need_pool(key.path or key.frame)
        raise Unsupported(f"`{brief(items)}` holds lists among its arrays")
    if isinstance(growing, ReadAppends):
        layout = tables.common_layout([*filter(None, [growing.layout]), tables.layout_of(value)])
        if layout != growing.layout:
            cx.variables.expect_items({key: layout})
            raise Unsupported(f"`{brief(items)}` is given items of several kinds")
    growing.append(value)


def _appended_in_pool(cx: Context, items: ast.expr, item: ast.expr) -> bool:
    """One of the caller's lists stays out of it, if it is only appended to."""
    variables = cx.variables
    if not variables.pool.is_on:
        return False
    checkpoint, found = cx.checkpoint(), _unread(cx, items)
    checkpoint.restore()
    used = {*variables.inputs.known, *variables.assumptions.pooled}
    if found and found.facts.type_name == layouts.LIST and found.path not in used:
        return False
    listed = pool_calls.to_change(cx, operations.not_none(cx, expressions.evaluate(cx, items)))
    if not isinstance(listed, Pooled):
        checkpoint.restore()
        return False
    method = Library("append", variables.kept("listed", listed))
    pool_calls.call(cx, item, method, [expressions.evaluate(cx, item)], {})
    return True


def _callers_list(cx: Context, node: ast.expr) -> Key:
    """A list of the caller's, which gets all its new items once the port has succeeded."""
    found = _unread(cx, node)
    if found is None or found.facts.type_name != layouts.LIST:
        cx.b.has_lists = True
        raise Unsupported(
            f"`{brief(node)}` is appended to, and is also used in ways that cannot be followed"
        )
    key = path_key(found.path)
    if key not in cx.growing:
        cx.variables.inputs.extend(found)
        cx.growing[key] = Appends(cx.b, syntax.label(node), ListOf(), TOP_LEVEL)
    return key


def _unread(cx: Context, node: ast.expr) -> Outer | None:
    """The captured value that a name or an attribute still has."""
    match node:
        case ast.Name(name):
            frame = cx.frame.holder(name)
            if name not in frame.local_names:
                return module_globals.outer(cx, frame, name) if name in frame.outer else None
            held = cx.variables.state.get(frame.key(name))
            return held if isinstance(held, Outer) else None
        case ast.Attribute(holder, name) if isinstance(
            owner := expressions.evaluate(cx, holder), Outer
        ):
            found, path = owner.facts.items.get(name), paths.Attribute(owner.path, name)
            return (
                Outer(path, found) if found and path_key(path) not in cx.variables.state else None
            )
        case ast.Subscript(holder, ast.Constant(str(word))) if lookups.is_dict(
            owner := expressions.evaluate(cx, holder)
        ):
            assert isinstance(owner, Outer)
            found, entry = owner.facts.items.get(repr(word)), paths.Item(owner.path, word)
            is_replaced = path_key(entry) in cx.variables.state
            return Outer(entry, found) if found and not is_replaced else None
    return None


def _assign(cx: Context, targets: list[ast.expr], node: ast.expr) -> None:
    match targets, node:
        case [ast.Name(name)], ast.BinOp(ast.Name(read) as old, op, step) if name == read:
            if (new := _first_update(cx, old, op, step)) is not None:
                store(cx, targets[0], new[1])
                return
    (value,) = expressions.evaluate_all(cx, [node], consumed=isinstance(targets[0], ast.Tuple))
    if isinstance(node, ast.Call) and getattr(node.func, "attr", "") in lookups.VIEWS:
        raise Unsupported("a view of a dict is kept, which would show later changes")
    if len(targets) > 1:
        value = cx.variables.kept(syntax.label(targets[0]), cx.variables.pooled(value, node))
    else:
        value = _new_lists(cx, targets[0], node, value)
        if (
            isinstance(value, ListOf)
            and value
            and syntax.is_new_list(node)
            and _is_field(cx, targets[0])
        ):
            value = lists.copied(cx.b, value)
    for target in targets:
        store(cx, target, value)


def _is_field(cx: Context, target: ast.expr) -> bool:
    """Whether it is plainly a field of an object in one of the caller's lists."""
    owner = getattr(target, "value", None)
    key = cx.frame.holder(owner.id).key(owner.id) if isinstance(owner, ast.Name) else None
    return key is not None and isinstance(cx.variables.state.get(key), Element)


def _new_lists(cx: Context, target: ast.expr, node: ast.expr, value: Value) -> Value:
    """`value`, in which each list that is made here has room for what it will be given."""
    assumed = cx.variables.assumptions
    key = cx.frame.key(target.id) if isinstance(target, ast.Name) else None
    key = containers.of_fields(target.attr) if isinstance(target, ast.Attribute) else key
    is_new = syntax.is_new_list(node) or syntax.is_new_dict(node)
    match target, node, value:
        case _, _, Record(fields) if is_new and key in assumed.hashed:
            pairs = tuple((operations.constant(each), item) for each, item in fields.items())
            return hashing.made(cx, node, layouts.DICT, [pairs])
        case _, _, ListOf() | Record() if is_new and key in assumed.changing:
            return containers.made(cx.variables, value, site=key)
        case ast.Name(name), _, _ if syntax.is_new_list(node):
            return _with_room(cx, cx.frame.key(name), value)
        case ast.Tuple(names), ast.Tuple(nodes), tuple() if len(names) == len(nodes) == len(value):
            return tuple(map(partial(_new_lists, cx), names, nodes, value))
    return value


def _with_room(cx: Context, key: Key, value: Value) -> Value:
    if (
        lists.flat_layout(value)
        and (item := cx.variables.list_items(key))
        and layouts.is_flat(item)
    ):
        return lists.with_room_for(cx.b, value, item)  # type: ignore[arg-type]
    return value


def _expect_store(cx: Context, target: ast.expr) -> None:
    """A list that is written out in the code has to be in memory, if it is to be changed."""
    while isinstance(target, ast.Subscript) or getattr(target, "attr", "") in _REORDERING:
        target = target.value  # type: ignore[attr-defined]
    key = cx.frame.holder(target.id).key(target.id) if isinstance(target, ast.Name) else None
    held = cx.variables.state.get(key) if key else None
    cx.variables.expect_shared([held] if held else [])
    if (
        isinstance(held, ListOf)
        and held == (NONE,) * len(held)
        and cx.variables.assumptions.unrolled is not None
    ):
        return  # it may be waiting for arrays
    if isinstance(held, ListOf) and (number := lists.flat_layout(held)):
        known = cx.variables.assumptions.list_items
        holders = [key for key, value in cx.variables.state.items() if value == held]
        cx.variables.expect_items({key: known.get(key, number) for key in holders})


def store(cx: Context, target: ast.expr, value: Value) -> None:
    if syntax.may_write(cx.frame.source, target):
        value = cx.variables.kept("value", value)
    match target:
        case ast.Name(name):
            frame = cx.frame.holder(name)
            is_local = name in cx.frame.local_names or frame.key(name) in cx.variables.nonlocals
            held = frame.key(name) if is_local else module_globals.shared_key(cx, frame, name, True)
            if held is None:
                raise Unsupported(f"`{name}`, a variable from outside the function, is assigned")
            cx.variables.bind(held, value)
        case ast.Tuple(parts) | ast.List(parts):
            items = zip(parts, operations.unpacked(cx, value, len(parts)), strict=True)
            for part, item in [
                (part, cx.variables.kept(syntax.label(part), item)) for part, item in items
            ]:
                store(cx, part, item)
        case ast.Subscript(owner, key):
            _expect_store(cx, target)
            _store_item(cx, target, *expressions.evaluate_all(cx, [owner, key]), value=value)
        case ast.Attribute(owner, name):
            _store_attribute(cx, expressions.evaluate(cx, owner), name, value)
        case _:
            raise Unsupported(f"`{brief(target)}` is assigned to")


def _expect_write(cx: Context, target: Value) -> None:
    """What a mask selected has to be a real array, if it is to be changed in place."""
    if isinstance(target, Masked | MaskedRows) and not cx.variables.assumptions.gather_masks:
        cx.variables.assumptions.gather_masks = True
        raise Rewind


def _store_item(
    cx: Context, node: ast.expr, owner: Value, key: Value, *, value: Value, is_update: bool = False
) -> None:
    if expressions.call_special(cx, node, owner, "setitem", key, value) is not None:
        return
    if pool_dicts.is_dict(owner):
        pool_dicts.write(cx, node, owner, key, value, is_update)
        return
    _expect_write(cx, owner)
    owner = pool_calls.to_change(cx, operations.not_none(cx, owner))
    if isinstance(owner, Pooled):
        pool_calls.store(cx, node, owner, operations.present(cx, key), value)
        return
    if isinstance(owner, Array) and not owner.list_of:
        key, value = cx.variables.pool.as_rows(key), cx.variables.pool.as_rows(value)
        if not cx.variables.in_op:
            arrays.require_floats(cx.b, owner, value)
    if isinstance(owner, Array) and row_masks.write(cx.b, owner, key, value):
        return
    key = operations.present(cx, key)
    owner = data_frames.adopted(cx.variables, owner)
    if isinstance(owner, ListOf | Record) and not isinstance(key, Slice):
        is_word = isinstance(key, Static) or bool(tables.arrays_in(value))
        cx.variables.assumptions.may_have_layers |= isinstance(owner, Record) and is_word
        containers.expect_change(cx.variables, owner, isinstance(owner, Record) and not is_word)
    match owner, key:
        case Container(), _:
            containers.write(cx.variables, owner, key, value)
        case Keyed(), _:
            hashing.write(cx, node, owner, operations.as_key(cx, key), value)
        case data_frames.Rows(), _ if own_frames.is_whole(owner):
            own_frames.store(cx.variables, owner, data_frames.column_label(key), value)
        case Pandas(), _:
            owner.store(key, cx.variables.by_value(operations.present(cx, value)))
        case _, Slice() if is_list(owner):
            inlining.call_op(cx, node, ordering.replace_part, [owner, key, value], {})
        case _ if is_list(owner):
            _store_in_list(cx, owner, key, value)
        case Array(), _:
            indexing.write(cx.b, owner, key, operations.present(cx, value))
        case Picture(is_access=True), _:
            pictures.write(cx.variables.inputs, owner, key, operations.present(cx, value))
        case Element(), Static(str(word)) if not classes_of(owner):
            _store_field(cx, owner, word, value)
        case Outer(), _ if lookups.is_dict(owner):
            _store_entry(cx, owner, key, value, is_update)
        case _:
            hashing.expect_keys(cx, owner)
            raise Unsupported(
                f"an item of {describe(owner)} is assigned; kernels store only in arrays"
            )


def _store_entry(cx: Context, mapping: Outer, key: Value, value: Value, is_update: bool) -> None:
    inputs, known = cx.variables.inputs, operations.literal_key(cx, mapping, key)
    is_layer = isinstance(value, Array) and isinstance(key, Scalar) and key.python and not is_update
    if is_layer:
        inputs.assumed.may_have_layers = True
        is_layer = type(known) is int and inputs.assumed.unrolled is not None
        inputs.as_numeral(key)
    if isinstance(known, str) or is_layer:
        found = mapping.facts.items.get(repr(known))
        _assign_later(cx, mapping, known, paths.Item(mapping.path, known), found, value)
    elif is_update or lookups.is_grid(mapping, key):
        place = lookups.existing_place(inputs, mapping, key)
        _store_in_list(cx, lookups.values_of(inputs, mapping), place, value)
    else:
        hashing.expect_keys(cx, mapping)


def _as_item(cx: Context, value: Value, leaves: bool) -> Value:
    """It goes into several columns, one after another, of which it may read some."""
    if isinstance(value, ZeroDim):
        value = value.scalar
    item = cx.variables.as_item(value, leaves)
    return item if isinstance(item, Scalar | Array | Table) else cx.variables.kept("item", item)


def _store_in_list(cx: Context, items: Array | Table, key: Value, value: Value) -> None:
    layout, item = tables.item_layout(items), _as_item(cx, value, leaves=False)
    try:
        lists.write(cx.b, items, key, cx.variables.inputs.heap.conformed(layout, item))
        if handles_in(item) and not cx.frame.called_at:
            cx.variables.pool.hold(item, tables.columns_of(items)[0].base, number(key).expr)
    except lists.Misfit as misfit:
        for name, growing in cx.growing.items():
            if tables.columns_of(items)[0].base in getattr(growing, "buffers", ()):
                cx.variables.expect_items({name: tables.common_layout([layout, misfit.layout])})
        cx.variables.make_room(misfit.layout, items)
        raise


def _store_attribute(cx: Context, owner: Value, name: str, value: Value) -> None:
    state, inputs = cx.variables.state, cx.variables.inputs
    match owner := operations.present(cx, owner):
        case Outer() if owner.facts.kind == "object":
            _refuse_own_setter(owner.facts, name)
            found = owner.facts.items.get(name)
            _assign_later(cx, owner, name, paths.Attribute(owner.path, name), found, value)
        case Outer() if owner.facts.kind == "class" and owner.facts.bases:
            if name not in (assumed := cx.variables.assumptions).of_classes:
                assumed.of_classes[name] = owner.facts.reference or ""
                raise Rewind
            owner = instances.holder_of(cx, owner, name)
            found = owner.facts.items.get(name)
            _assign_later(cx, owner, name, paths.Attribute(owner.path, name), found, value)
        case Made():
            _refuse_own_setter(inputs.class_named(owner.class_name).facts, name)
            cx.variables.set_field(owner, name, value)
        case Element() if classes_of(owner):
            for sample in inputs.catalogue.samples(owner.family):
                _refuse_own_setter(sample, name)
            if instances.is_shared(cx, owner, name):
                raise Unsupported(f"`{name}` is assigned in objects whose class has it too")
            _store_field(cx, owner, name, value)
        case Instance():
            raise Unsupported(
                f"`{name}` is assigned in an object that was made in a list, a loop or a branch"
            )
        case Array() if name == "shape" and _is_private(cx, owner):
            reshaped = shaping.reshape(cx.b, owner, value)
            state.update({key: reshaped for key, held in state.items() if held is owner})
        case _:
            raise Unsupported(f"`{name}` of {describe(owner)} is assigned")


def _assign_later(
    cx: Context,
    owner: Outer,
    name: object,
    path: paths.Path,
    first: facts.Value | None,
    value: Value,
) -> None:
    """The port holds it in a variable, which the entry assigns in the end."""
    cx.variables.inputs.note_path(owner, name, assigns=True)
    if first is not None:
        cx.variables.assumptions.attributes[path_key(path)] = Outer(path, first)
    cx.variables.bind(path_key(path), value)


def _store_field(cx: Context, owner: Element, name: str, value: Value) -> None:
    if isinstance(value := cx.variables.pooled(value, name), ListOf):
        raise Unsupported(f"`{name}` is given a list that may have another name; copy it")
    cx.variables.inputs.heap.write(owner, name, _as_item(cx, value, leaves=True))


def _is_private(cx: Context, array: Array) -> bool:
    given = cx.b.program.with_aliases({array.base} if array.base else set())
    return not cx.variables.joins and all(item.holder not in given for item in cx.b.program.inputs)


def _first_update(
    cx: Context, target: ast.expr, op: ast.operator, step: ast.expr
) -> tuple[Array, Array] | None:
    """Before and after `total + step`, where an array of that number stands for a first number."""
    variables = cx.variables
    key = cx.frame.holder(target.id).key(target.id) if isinstance(target, ast.Name) else None
    early = variables.placeholders.get(key) if key else None
    if not (key and early and isinstance(early.first, Scalar)):
        return None
    checkpoint, old = cx.checkpoint(), variables.state[key]
    change = expressions.evaluate(cx, step)
    if isinstance(change, Array) and isinstance(old, Array) and change.rank == old.rank:
        alone = expressions.operate(cx, target, op, early.first, change)
        new = expressions.operate(cx, target, op, old, change)
        is_plain = isinstance(op, ast.Add | ast.Sub | ast.Mult) and variables.state[key] is old
        if (
            isinstance(new, Array)
            and is_plain
            and getattr(alone, "dtype", "") == new.dtype == old.dtype
        ):
            same = sizes.all_of(*map(sizes.equal, old.shape, change.shape))
            cx.b.require(same, "an array changes its shape")
            cx.b.emit(ir.Assign, early.is_set, ir.TRUE)
            variables.flags_set.add(early.is_set)
            return old, new
    checkpoint.restore()
    return None


def _augment(cx: Context, node: ast.AugAssign) -> None:
    target = node.target
    if update := _first_update(cx, target, node.op, node.value):
        arrays.assign(cx.b, *update)
        return
    if isinstance(target, ast.Subscript):
        _expect_store(cx, target)
        owner = expressions.before(cx, target.value, target.slice, node.value)
        key = expressions.before(cx, target.slice, node.value)
        old = expressions.subscript(cx, target, owner, key)
    elif isinstance(target, ast.Attribute):  # its owner is evaluated once, and first
        owner = expressions.before(cx, target.value, node.value)
        old = expressions.member(cx, target, owner)
    else:
        old = expressions.evaluate(cx, target)
    if not isinstance(target, ast.Subscript):
        _expect_write(cx, old)
    if isinstance(old, Scalar) and expressions.may_change(cx, target, old, node.value):
        old = cx.variables.kept(syntax.label(target), old)
    if isinstance(old := pool_calls.to_change(cx, old), Pooled) and isinstance(node.op, ast.Add):
        if iterators.is_lazy(cx, node.value, expressions.evaluate):
            raise Unsupported("a list is extended by an iterator, which may read it meanwhile")
        extend = Library("extend", cx.variables.kept("listed", old))
        pool_calls.call(cx, target, extend, expressions.evaluate_all(cx, [node.value], True), {})
        return
    if pool_calls.is_any_list(old) or isinstance(old, Container):
        raise Unsupported("a list is changed by an operator")
    if isinstance(old, Pandas) or data_frames.is_callers(old):
        raise Unsupported("a pandas object is changed by an operator")
    if isinstance(old, ZeroDim):
        raise Unsupported("an array with no dimensions is changed in place")
    if classes_of(old):
        old = cx.variables.kept(syntax.label(target), old)
    if method := instances.in_place_method(cx, old, node.op):
        if expressions.apply(cx, target, method, [expressions.evaluate(cx, node.value)], {}) != old:
            raise Unsupported("an operator that works in place gives another object")
        return
    new = expressions.operate(cx, target, node.op, old, expressions.evaluate(cx, node.value))
    whole = Array | Masked | MaskedRows
    if isinstance(old, whole) and isinstance(new, whole):
        arrays.refuse_narrowing(new.dtype, old.dtype)
    # An array in a dict or a list is changed in place, and then put back where it was.
    holders = Outer | Record | ListOf | Element | Container
    if isinstance(target, ast.Subscript) and not (
        isinstance(old, Array) and (isinstance(owner, holders) or pool_dicts.is_dict(owner))
    ):
        _store_item(cx, target, owner, key, value=new, is_update=True)
    elif isinstance(old, Array):
        arrays.assign(cx.b, old, new)
    elif isinstance(target, ast.Attribute):
        _store_attribute(cx, owner, target.attr, new)
    else:
        store(cx, target, new)


def _refuse_own_setter(found: facts.Value, name: str) -> None:
    member = found.items.get(name)
    is_described = (
        member is not None
        and name not in found.own
        and (member.type_name == "builtins.property" or "__set__" in member.items)
    )
    if (
        is_described
        or found.kind == "sequence"
        or {"__setattr__", "__getattribute__"} & found.items.keys()
    ):
        owner = (found.reference or found.type_name).rpartition(".")[2]
        raise Unsupported(f"the class {owner} has its own way of setting `{name}`")
