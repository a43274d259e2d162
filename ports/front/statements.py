"""Lowers the user's simple statements: assignments, appends and the like."""

import ast
from dataclasses import replace

from ports.front import (
    arrays,
    indexing,
    layouts,
    lists,
    row_masks,
    shaping,
    syntax,
    tables,
)
from ports.front.appends import Appends, ReadAppends
from ports.front.builder import TOP_LEVEL
from ports.front.calls import Calls
from ports.front.syntax import brief
from ports.front.values import (
    Array,
    Element,
    Library,
    ListOf,
    Masked,
    MaskedRows,
    Outer,
    Record,
    Scalar,
    Unsupported,
    Value,
    describe,
    is_list,
)
from ports.front.variables import Key, StartAgain, path_key
from ports.ir import paths

# A local import of these has no effect besides binding names.
_KNOWN_PACKAGES = ("math", "cmath", "numpy", "scipy", "itertools", "random")


class Statements(Calls):
    def simple_statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Assign(targets, value):
                self._assign(targets, value)
            case ast.AnnAssign(target, _, value):
                if value is not None:
                    self._assign([target], value)
            case ast.AugAssign():
                self._augment(node)
            case ast.Expr() if pair := syntax.appended(node):
                self._append(*pair)
            case ast.Expr(value):
                if isinstance(value, ast.Call) and getattr(value.func, "attr", "") == "sort":
                    self._expect_store(value.func)
                self.names.kept("unused", self.value(value))
            case ast.Assert(test):
                self.b.require(self.condition(test), "an assertion fails", insist=False)
            case ast.FunctionDef(name, decorator_list=[]):
                self.names.bind(self.frame.key(name), self.closure(node))
            case ast.Import() | ast.ImportFrom():
                self._import(node)
            case ast.Delete(targets) if all(isinstance(target, ast.Name) for target in targets):
                pass  # the memory is freed in any case
            case ast.Pass() | ast.Global():
                pass
            case _:
                raise Unsupported(f"`{brief(node)}` has no counterpart in a kernel")

    def _import(self, node: ast.Import | ast.ImportFrom) -> None:
        is_relative = isinstance(node, ast.ImportFrom) and node.level > 0
        module = node.module if isinstance(node, ast.ImportFrom) else ""
        for alias in node.names:
            package = (module or alias.name).partition(".")[0]
            if package not in _KNOWN_PACKAGES or alias.name == "*" or is_relative:
                raise Unsupported(f"`{brief(node)}` has no counterpart in a kernel")
            if module:
                bound, value = alias.name, self.attribute(Library(module), alias.name)
            else:
                bound, value = package, Library(alias.name if alias.asname else package)
            self.names.bind(self.frame.key(alias.asname or bound), value)

    def begin_appends(self, name: str, is_read: bool) -> None:
        key = self.frame.key(name)
        earlier = self.names.read(key)
        if not (is_list(earlier) or isinstance(earlier, ListOf)):
            raise Unsupported(f"{describe(earlier)} is appended to")
        del self.names.state[key]
        if not is_read:
            self.growing[key] = Appends(self.b, name, earlier)
            return
        known = [tables.item_layout(earlier)] if earlier != () else []
        known += filter(None, [self.names.trials.list_items.get(key)])
        layout = tables.common_layout(known) if known else None
        self.growing[key] = ReadAppends(self.b, name, earlier, layout)

    def end_appends(self, name: str) -> None:
        key = self.frame.key(name)
        self.names.bind(key, self._with_room(key, self.growing.pop(key).finished()))

    def _append(self, items: ast.expr, item: ast.expr) -> None:
        key = self.frame.holder(items.id).key(items.id) if isinstance(items, ast.Name) else None
        if key not in self.growing:
            key = self._callers_list(items)
        value = self.value(item)
        value = self.names.kept(
            "item",
            arrays.dense(self.b, value) if isinstance(value, Masked | MaskedRows) else value,
        )
        growing = self.growing[key]
        if isinstance(growing, ReadAppends):
            layout = tables.common_layout(
                [*filter(None, [growing.layout]), tables.layout_of(value)]
            )
            if layout != growing.layout:
                self.names.trials.list_items[key] = layout
                self.names.trials.forms.clear()
                raise StartAgain
        growing.append(value)

    def _callers_list(self, node: ast.expr) -> Key:
        """A list of the caller's, which gets all its new items once the port has succeeded."""
        found = self._unread(node)
        if found is None or found.facts.type_name != "builtins.list":
            raise Unsupported(
                f"`{brief(node)}` is appended to, and is also used in ways that cannot be followed"
            )
        key = path_key(found.path)
        if key not in self.growing:
            self.names.inputs.extend(found)
            self.growing[key] = Appends(self.b, syntax.label(node), ListOf(), TOP_LEVEL)
        return key

    def _unread(self, node: ast.expr) -> Outer | None:
        """The captured value that a name or an attribute still has."""
        match node:
            case ast.Name(name):
                frame = self.frame.holder(name)
                if name not in frame.local_names:
                    return self.outer(frame, name) if name in frame.outer else None
                held = self.names.state.get(frame.key(name))
                return held if isinstance(held, Outer) else None
            case ast.Attribute(holder, name) if isinstance(owner := self.value(holder), Outer):
                found, path = owner.facts.items.get(name), paths.Attribute(owner.path, name)
                return (
                    Outer(path, found) if found and path_key(path) not in self.names.state else None
                )
        return None

    def _assign(self, targets: list[ast.expr], node: ast.expr) -> None:
        (value,) = self.values([node], consumed=isinstance(targets[0], ast.Tuple))
        if len(targets) > 1:
            value = self.names.kept(syntax.label(targets[0]), value)
        else:
            value = self._new_lists(targets[0], node, value)
        for target in targets:
            self.store(target, value)

    def _new_lists(self, target: ast.expr, node: ast.expr, value: Value) -> Value:
        """`value`, in which each list that is made here has room for what it will be given."""
        match target, node, value:
            case ast.Name(name), _, _ if syntax.is_new_list(node):
                return self._with_room(self.frame.key(name), value)
            case ast.Tuple(names), ast.Tuple(nodes), tuple() if (
                len(names) == len(nodes) == len(value)
            ):
                return tuple(map(self._new_lists, names, nodes, value))
        return value

    def _with_room(self, key: Key, value: Value) -> Value:
        number = self.names.trials.list_items.get(key)
        if isinstance(number, layouts.Number) and lists.number_layout(value):
            return lists.with_room_for(self.b, value, number)  # type: ignore[arg-type]
        return value

    def _expect_store(self, target: ast.expr) -> None:
        """A list that is written out in the code has to be in memory, if it is to be changed."""
        while isinstance(target, ast.Subscript) or getattr(target, "attr", "") == "sort":
            target = target.value  # type: ignore[attr-defined]
        key = self.frame.holder(target.id).key(target.id) if isinstance(target, ast.Name) else None
        held = self.names.state.get(key) if key else None
        number = lists.number_layout(held) if isinstance(held, ListOf) else None
        trials = self.names.trials
        holders = {key for key, value in self.names.state.items() if number and value == held}
        if number and holders - trials.list_items.keys():
            trials.list_items = dict.fromkeys(holders, number) | trials.list_items
            trials.forms.clear()
            raise StartAgain

    def store(self, target: ast.expr, value: Value) -> None:
        match target:
            case ast.Name(name):
                if name not in self.frame.local_names:
                    raise Unsupported(f"the global `{name}` is assigned")
                self.names.bind(self.frame.key(name), value)
            case ast.Tuple(parts) | ast.List(parts):
                items = zip(parts, self.unpacked(value, len(parts)), strict=True)
                for part, item in [
                    (part, self.names.kept(syntax.label(part), item)) for part, item in items
                ]:
                    self.store(part, item)
            case ast.Subscript(owner, key):
                self._expect_store(target)
                if syntax.may_write(self.frame.source, target):
                    value = self.names.kept("value", value)
                self._store_item(*self.values([owner, key]), value=value)
            case ast.Attribute(owner, name):
                self._store_attribute(self.value(owner), name, value)
            case _:
                raise Unsupported(f"`{brief(target)}` is assigned to")

    def _expect_write(self, target: Value) -> None:
        """What a mask selected has to be a real array, if it is to be changed in place."""
        if isinstance(target, Masked | MaskedRows) and not self.memory.trials.gather_masks:
            self.memory.trials.gather_masks = True
            raise StartAgain

    def _store_item(self, owner: Value, key: Value, *, value: Value) -> None:
        self._expect_write(owner)
        if isinstance(owner, Array) and row_masks.write(self.b, owner, key, value):
            return
        key, value = self.present(key), self.present(value)
        if is_list(owner):
            try:
                lists.write(self.b, owner, key, value)
            except lists.Misfit as misfit:
                self.names.make_room(misfit.number, owner)
                raise
        elif isinstance(owner, Array):
            indexing.write(self.b, owner, key, value)
        else:
            raise Unsupported(
                f"an item of {describe(owner)} is assigned; kernels store only in arrays"
            )

    def _store_attribute(self, owner: Value, name: str, value: Value) -> None:
        state = self.names.state
        if isinstance(owner, Outer) and owner.facts.kind == "object":
            _refuse_own_setter(owner, name)
            key = path_key(path := paths.Attribute(owner.path, name))
            if name in owner.facts.items and key not in self.memory.attributes:
                self.names.inputs.member(owner, name)
                self.memory.attributes[key] = Outer(path, owner.facts.items[name])
                raise StartAgain
            self.names.bind(key, value)
        elif isinstance(owner, Element) and (source := owner.table.source):
            self._store_field(owner, source, name, self.present(value))
        elif isinstance(owner, Array) and name == "shape" and self._is_private(owner):
            reshaped = shaping.reshape(self.b, owner, value)
            state.update({key: reshaped for key, held in state.items() if held is owner})
        else:
            raise Unsupported(f"`{name}` of {describe(owner)} is assigned")

    def _store_field(self, owner: Element, source: Outer, name: str, value: Value) -> None:
        _refuse_own_setter(replace(source, facts=source.facts.items["0"]), name)
        if (field := tables.field_of(owner, name)) is None:
            raise Unsupported(f"the items of `{source.path}` are given a new attribute")
        try:
            lists.store_number(self.b, *field, value)
        except lists.Misfit as misfit:
            self.names.make_room_in_input(misfit.number, paths.Attribute(source.path, name))
            raise

    def _is_private(self, array: Array) -> bool:
        given = self.b.program.with_aliases({array.base} if array.base else set())
        return not self.names.meetings and all(
            item.holder not in given for item in self.b.program.inputs
        )

    def _augment(self, node: ast.AugAssign) -> None:
        target = node.target
        if isinstance(target, ast.Subscript):
            self._expect_store(target)
            owner, key = self.values([target.value, target.slice])
            old = self.subscript(owner, key)
        else:
            old = self.value(target)
        if not isinstance(target, ast.Subscript):
            self._expect_write(old)
        if isinstance(old, Scalar) and self.may_change(target, old, node.value):
            old = self.names.kept(syntax.label(target), old)
        if is_list(old) or isinstance(old, ListOf):
            raise Unsupported("a list is changed by an operator")
        new = self.operate(node.op, old, self.value(node.value))
        if isinstance(old, Array | Masked | MaskedRows) and isinstance(
            new, Array | Masked | MaskedRows
        ):
            arrays.refuse_narrowing(new.dtype, old.dtype)
        # An array in a dict or a list is changed in place, and then put back where it was.
        if isinstance(target, ast.Subscript) and not (
            isinstance(old, Array) and isinstance(owner, Outer | Record | ListOf)
        ):
            self._store_item(owner, key, value=new)
        elif isinstance(old, Array):
            arrays.assign(self.b, old, new)
        else:
            self.store(target, new)


def _refuse_own_setter(owner: Outer, name: str) -> None:
    members = owner.facts.items
    is_property = name in members and members[name].type_name == "builtins.property"
    if (
        is_property
        or owner.facts.kind != "object"
        or {"__setattr__", "__getattribute__"} & members.keys()
    ):
        raise Unsupported(f"`{owner.path}` has its own way of setting attributes")
