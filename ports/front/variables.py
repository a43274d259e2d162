"""What each name stands for, at the point that the lowering has reached."""

import ast
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import count, takewhile

from ports import ir
from ports.front import arrays, composites, layouts, lists, scalars, tables
from ports.front.assumptions import Assumptions, JoinTypes, Rewind
from ports.front.builder import Builder
from ports.front.catalogue import Catalogue
from ports.front.composites import Pattern
from ports.front.frames import Generator
from ports.front.inputs import Inputs
from ports.front.pool import has_handles
from ports.front.values import (
    NONE,
    Array,
    Character,
    Container,
    DictView,
    Dispatch,
    Element,
    Instance,
    Library,
    ListOf,
    Made,
    Masked,
    MaskedRows,
    Maybe,
    OneShot,
    Opaque,
    Outer,
    Pandas,
    Pooled,
    PooledArray,
    Record,
    Scalar,
    Slice,
    Static,
    Table,
    Text,
    Unsupported,
    Unsure,
    Value,
    Word,
    is_list,
    mapped,
    parts_of,
)
from ports.front.variable_types import Key, State, Type, Unsettled, type_of, widened
from ports.ir import folds, paths, sizes, walk

_CHANGED_COPY = "an object is changed that the code also keeps in a list, or from round to round"


@dataclass(frozen=True)
class Cell:
    """The variables that hold a scalar while a loop or a branch may change it."""

    value: Scalar
    bound: ir.Var | None
    type: Type
    join: JoinTypes  # the outermost that has it


@dataclass(frozen=True)
class Attributes:
    """Those of an object that the code has made."""

    names: tuple[str, ...] = ()
    is_copied: bool = False  # to a place that would not see a later change


@dataclass(frozen=True)
class Placeholder:
    """What a variable really has, until the array that stands in it `is_set`."""

    first: Value
    is_set: ir.Var


class Variables:
    def __init__(self, b: Builder, assumptions: Assumptions, catalogue: Catalogue) -> None:
        self.b = b
        self.inputs = Inputs(b, assumptions, catalogue)
        self.pool = self.inputs.heap.pool
        self.calls = ""  # the chain that led to what is being lowered
        self.op_frames: set[str] = set()  # those chains that end in the op table's code
        self.made: dict[Made, Attributes] = {}
        self._owners: dict[str, Made] = {}  # by the frames of their attributes' keys
        self.listed: list[Made] = []  # the containers whose items were taken, in order
        self.looped_over: set[Made] = set()
        self.recursing: set[str] = set()  # the calls that have led to another of their function
        self.owners_assigned: list[Made | None] = []  # in order; None for one of the caller's
        self.first_assigned: dict[Key, None] = {}  # attributes, in the order that Python adds them
        self.assumptions = assumptions
        self.state: State = {}
        self.nonlocals: dict[Key, int] = {}  # with how many join points are older than each
        self.placeholders: dict[Key, Placeholder] = {}
        self.flags_set: set[ir.Var] = set()  # those of theirs that the code so far may have set
        self.listed_dicts: set[tuple[object, ...]] = set()  # the keys of those that have names too
        self.cells: dict[Key, Cell] = {}
        self.composites: dict[Key, JoinTypes] = {}  # held in parts, by the join point that says so
        self.joins: list[JoinTypes] = []  # of the loops and branches that we are in
        self.globals_read: dict[tuple[str, str], Outer] = {}  # by file and name
        self.iterations: list[int] = []  # of the loops that are being unrolled
        self.lines_reached: set[ir.Origin] = set()
        self.statements = 0  # how many have been begun, counting inlined and unrolled ones
        self._lists_made: dict[Key, int] = {}  # the first statement to make each name's list

    @property
    def in_op(self) -> bool:
        return self.calls in self.op_frames

    def is_joined(self, key: Key) -> bool:
        return any(key in join.types for join in self.joins)

    def read(self, key: Key) -> Value:
        value = self.state.get(key)
        if value is None:
            if self.is_joined(key):
                raise Unsettled(key, reason="may be read before it is first assigned")
            raise Unsupported(f"`{key.name}` has no value here")
        value = self.state[key] = self._assigned(key, value)
        for array in tables.arrays_in(value):
            self.b.sharing.note_read(array.base)
        if isinstance(value, OneShot) and not self.in_op:
            if value.loops != self.b.loops:
                raise Unsupported(f"the iterator `{key.name}` may be gone through more than once")
            self.state[key] = replace(value, loops=None)
        if isinstance(value, DictView) and not self.in_op:
            first = len(self.pool.views_read)
            with self.b.nested():  # taking an item notes what the view depends on
                value.item(value.start)
            self.pool.require_unchanged(self.pool.views_read[first:])
        if early := self.placeholders.get(key):
            is_set = self.b.snapshot(f"{key.name}_is_set", early.is_set)
            if early.first == NONE:
                return Maybe(value, is_set)
            if early.is_set not in self.flags_set and key not in self.assumptions.read_first:
                self.assumptions.read_first.add(key)
                raise Rewind
            self.b.require(is_set, f"`{key.name}` is not an array yet")
        return self.inputs.resolve(value)

    def _assigned(self, key: Key, value: Value) -> Value:
        if isinstance(value, Unsure):
            self.b.emit(ir.Require, value.bound, f"`{key.name}` was never assigned")
            value = value.value
        return mapped(lambda part: self._assigned(key, part), value)

    def attributes(self) -> State:
        """Those of the caller's objects and of the code's own, as they are now."""
        return {key: value for key, value in self.state.items() if self.is_attribute(key)}

    def has_changed(self, before: State) -> bool:
        """Whether an object that was there `before` has been assigned an attribute since."""
        older = {"", *(key.frame for key in (*before, *self.nonlocals))}
        now = self.attributes().items()
        return any(before.get(key) != value for key, value in now if key.frame in older)

    def new_object(self, class_name: str) -> Made:
        made = Made(len(self.made), class_name, len(self.joins), self.b.loops)
        self.made[made], self._owners[self.field_key(made, "").frame] = Attributes(), made
        return made

    @staticmethod
    def field_key(owner: Made, name: str) -> Key:
        return Key(f"<object {owner.number}>", name)

    def set_field(self, owner: Made, name: str, value: Value) -> None:
        if (own := self.made[owner]).is_copied:
            raise Unsupported(_CHANGED_COPY)
        self.made[owner] = Attributes(tuple(dict.fromkeys([*own.names, name])))
        self.bind(self.field_key(owner, name), value)

    def contents(self, container: Container) -> ListOf | Record:
        """As they are now."""
        holder = container.holder
        self.listed.append(holder)
        items = {name: self.read(self.field_key(holder, name)) for name in self.made[holder].names}
        return _list_or_dict(container, self._gained(container, items))

    def _gained(self, container: Container, items: dict[str, Value]) -> dict[str, Value]:
        """Without the keys that a dict is yet to gain. It has to have those that it may have."""
        items = dict(items)
        for name in self.assumptions.later_keys.get(container.site, ()):
            if (held := items[name]) == NONE:
                del items[name]
            elif isinstance(held, Maybe):
                if len(self.joins) > container.holder.joins and held.given != ir.TRUE:
                    raise Unsupported("a dict is read while it gains keys")
                self.b.require(held.given, "a dict has not gained a key")
                items[name] = held.value
        return items

    def by_value(self, value: Value, leaves: bool = False) -> Value:
        """As variables and columns can hold it. If it `leaves`, the caller may come to have it."""
        heap = self.inputs.heap
        match value := self.pooled(self.inputs.resolve(value), "kept"):
            case Made():
                return self._copy_of(value, leaves)
            case Container(holder, source):
                if source:
                    raise Unsupported(f"`{source}` is changed, and is kept under another name")
                return _list_or_dict(
                    value, self._gained(value, self._copy_of(holder, leaves).fields)
                )
            case Static(str()) | Opaque(kind="str") if not leaves:
                return heap.word(value)
            case Character():
                return self.inputs.as_word(value)
            case Text(codes) if self.b.on_cpu:
                return self.inputs.as_word(Text(codes, is_built=True))
            case Outer(receiver=None) if layout := self.inputs.catalogue.item_layout(value.facts):
                return heap.single(value, layout)
            case Record(entries) if leaves and tuple(entries) in self.listed_dicts:
                raise Unsupported("a dict is kept under a name, and in a list too")
            case Instance(classes, fields) if leaves:
                self.inputs.catalogue.require_values(classes, fields)
            case Table() | Pooled() if leaves:
                for group in layouts.instances_in(tables.layout_of(value)):
                    self.inputs.catalogue.require_values(group.kind, group.names)  # type: ignore[arg-type]
        return mapped(lambda part: self.by_value(part, leaves), value)

    def named(self, key: Key, value: Value) -> Value:
        """As a variable holds it. One list that is spelled out stays so, if that will do."""
        if not self.in_op and any(isinstance(part, Generator) for part in parts_of(value)):
            raise Unsupported("a generator is kept, and may be used more than once")
        if isinstance(value, ListOf) and key not in self.assumptions.pooled:
            return ListOf(self.pooled(item, (key, at)) for at, item in enumerate(value))
        return self.pooled(value, key, is_wanted=key in self.assumptions.pooled)

    def pooled(self, value: Value, site: object, is_wanted: bool = False) -> Value:
        """With each list in it by its handle, as far as the pool can hold them."""
        if not self.pool.is_on:
            return value
        value, numbers = self.pool.opened(self.pool.behind(value)), count()
        value = mapped(lambda part: self.pooled(part, (site, next(numbers)), is_wanted), value)
        if not ((isinstance(value, ListOf) and value) or is_list(value)):
            return value
        if not self.pool.can_hold(value):
            return value
        holders = self._holders(value)
        if holders or (self.in_op and not is_wanted):
            self.assumptions.need_pool(*(h for h in holders if not self._is_ops(h)))
            return value
        place = (site, self.b.origin, self.calls)
        if (kind := self.pool.kind(place)).root.is_refused:
            return value
        return self.pool.copy(
            value, kind, lambda item: self.as_item(self.pooled(item, (site, "item"), True))
        )

    def expect_shared(self, values: list[Value]) -> None:
        """Those that are lists which variables hold item by item have to be in the pool."""
        if self.pool.is_on:
            listed = (v for v in values if isinstance(v, ListOf) and v and self.pool.can_hold(v))
            holders = (holder for value in listed for holder in self._holders(value))
            self.assumptions.need_pool(*(h for h in holders if not self._is_ops(h)))

    def _holders(self, listed: Array | Table | ListOf) -> list[object]:
        """The variables and the caller's paths that lead to it, or to one just like it."""
        bases = {array.base for array in tables.arrays_in(listed) if array.base}

        def leads(held: Value) -> bool:
            if isinstance(listed, ListOf):
                return any(type(part) is ListOf and part == listed for part in parts_of(held))
            return any(array.base in bases for array in tables.arrays_in(held))

        known = (*self.state.items(), *self.inputs.known.items())
        found: list[object] = [holder for holder, held in known if leads(held)]
        return found or ["the caller"] * bool(bases & self.b.input_columns)

    def _is_ops(self, holder: object) -> bool:
        return isinstance(holder, Key) and holder.frame in self.op_frames

    def _copy_of(self, made: Made, leaves: bool) -> Instance:
        own, frame = self.made[made], self.field_key(made, "").frame
        if self.pool.is_on and self.inputs.catalogue.has_identity(made.class_name, own.names):
            self.assumptions.copied_classes.add(made.class_name)
        if any(key.frame == frame for join in self.joins for key in join.types):
            raise Unsupported(_CHANGED_COPY)
        if leaves and (own.is_copied or made.loops < self.b.loops):
            self.inputs.catalogue.require_values((made.class_name,), own.names)
        self.made[made] = Attributes(is_copied=True)  # with no attributes, should it hold itself
        held = {name: self.read(self.field_key(made, name)) for name in own.names}
        if own.is_copied and not own.names:
            raise Unsupported(
                "an object that the code makes refers to itself, or has no attributes"
            )
        fields = {name: self.by_value(item, leaves) for name, item in held.items()}
        self.made[made] = replace(own, is_copied=True)
        return Instance((made.class_name,), fields)

    def as_item(self, value: Value, leaves: bool = False) -> Value:
        """As a list or one of the caller's objects holds it."""
        if isinstance(value, Record) and value in self.state.values():
            if value.loops < self.b.loops:
                raise Unsupported("one dict may be put in a list several times")
            self.listed_dicts.add(tuple(value.fields))
        value = self.by_value(value, leaves) if leaves else value
        return self.inputs.heap.with_classes(self.by_value(value))

    def split(self, pattern: Pattern, value: Value) -> dict[str, Value]:
        heap = self.inputs.heap
        if isinstance(pattern.kind, composites.ByValue):
            value = heap.copy_of(value) if isinstance(value, Element) else value
            assert isinstance(value, Instance)
            if layouts.CLASS in pattern.labels:
                value = replace(value, fields=value.fields | {layouts.CLASS: heap.class_of(value)})
            if value.fields.keys() - {layouts.CLASS} != {*pattern.labels} - {layouts.CLASS}:
                raise Unsupported("objects with different attributes take turns under one name")
        if pattern.kind is ListOf and isinstance(value, Array) and value.base:
            given = value.base
            value = lists.written_out(self.b, value, len(pattern.labels))
            self.b.freeze(given)
        return composites.split(pattern, value)

    def bind(self, key: Key, value: Value) -> None:
        if self.is_attribute(key):
            self.owners_assigned.append(self._owners.get(key.frame))
            self.first_assigned.setdefault(key)
            self._require_key_order(key)
            if isinstance(value, Container) and value.holder.joins == len(self.joins) > 0:
                self.state[key] = value  # it may change until `settle_containers`
                return
        self._bind(key, value)

    def _require_key_order(self, key: Key) -> None:
        """One of the caller's dicts is given its new keys in the order of the code."""
        if isinstance(key.path, paths.Item) and key not in self.assumptions.attributes:
            for earlier in takewhile(lambda each: each != key, [*self.first_assigned]):
                is_same = getattr(earlier.path, "owner", None) == key.path.owner
                if is_same and not earlier.part and earlier not in self.assumptions.attributes:
                    self.read(earlier)

    def settle_containers(self, is_due: Callable[[Key, Container], bool]) -> None:
        """Attributes take the items that their lists and dicts have now, as paths are to join."""
        for key, held in [*self.state.items()]:
            if isinstance(held, Container) and self.is_attribute(key) and is_due(key, held):
                self._bind(key, held)

    def _bind(self, key: Key, value: Value) -> None:
        joined, value = self.is_joined(key), self.named(key, value)
        if early := self.placeholders.get(key):
            self.b.emit(ir.Assign, early.is_set, ir.TRUE)
            self.flags_set.add(early.is_set)
        if joined or any(self._learns(at, key) for at in range(len(self.joins))):
            value = self.by_value(value)
        if isinstance(value, Masked | MaskedRows) and (joined or self.is_attribute(key)):
            value = arrays.dense(self.b, value)
        self._expect(key, value)
        if joined and key in self.state:
            self._match_lists(self.state[key], value)
        if key in self.composites:
            self._bind_parts(key, value)
        elif key in self.cells:
            self._assign(key, value)
        else:
            self.state[key] = self.kept(key.name, value)

    def _expect(self, key: Key, value: Value) -> None:
        """Each join point is told of each assignment. That is how it learns of attributes."""
        holder = self.cells[key].join if key in self.cells else self.composites.get(key)
        is_held = False  # by a join point further out, so that this one needs no type for it
        for position, join in enumerate(self.joins):
            is_new = self._learns(position, key) and key not in join.types
            if is_new or (join.types.get(key, True) is None and not is_held):
                self.retype(join, key, type_of(key, self.joinable(key, value)))
            is_held |= join is holder

    def joinable(self, key: Key, value: Value) -> Value:
        """For None or an array, peeling a round off or a placeholder gives quicker code."""
        is_optional = composites.VALUE in key.part and not key.name.startswith("<result")
        if is_optional and isinstance(value, Array) and not self.assumptions.optional_arrays:
            self.assumptions.has_optional_arrays = True
            raise Unsettled(key, value)
        return value

    def is_attribute(self, key: Key) -> bool:
        return not key.frame or key.frame in self._owners or key in self.nonlocals

    def _learns(self, position: int, key: Key) -> bool:
        """Whether the key is an attribute of an object that is older than that join point."""
        if key in self.nonlocals:
            return position >= self.nonlocals[key]
        owner = self._owners.get(key.frame)
        return not key.part and (position >= owner.joins if owner else not key.frame)

    def retype(self, join: JoinTypes, key: Key, new: Type) -> None:
        join.types[key] = new
        self.assumptions.stale.add(join.place)

    def fit(self, join: JoinTypes, key: Key, value: Value) -> Type:
        """The variable's type, which has been widened if it had no room for `value`."""
        old = join.types[key]
        assert old is not None
        if (new := widened(key, old, self.joinable(key, value))) != old:
            self.retype(join, key, new)
            if new.pattern:  # its parts have no variables, so this attempt cannot run on
                raise Unsupported(f"`{key.name}` may be None")
        return new

    def pattern(self, key: Key) -> Pattern:
        found = self.composites[key].types[key]
        assert found is not None and found.pattern is not None
        return found.pattern

    def declare_scalar(
        self, join: JoinTypes, key: Key, first: Scalar | None, bound: ir.Expr | None
    ) -> None:
        b, name, type_ = self.b, key.name.removeprefix("self."), join.types[key]
        assert type_ is not None
        own = "_is_set" * (key.part[-1:] == (composites.GIVEN,))
        start = first or Scalar(ir.FALSE, python=True)
        var = b.let(name, type_.checked(scalars.held(b, start, type_.dtype)), suffix=own)
        varying = b.let(name, start.type_code, suffix=f"{own}_type") if type_.varies else None
        flag = b.let(name, bound, suffix=f"{own}_is_set") if bound else None
        b.mutable |= {item for item in (var, varying, flag) if item}
        is_small = type_.varies and scalars.is_small(start) and not type_.has_large
        value = Scalar(var, type_.python, varying, is_small, type_.narrow)
        self.cells[key] = Cell(value, flag, type_, join)

    def _bind_parts(self, key: Key, value: Value) -> None:
        self.fit(self.composites[key], key, value)
        if isinstance(value, Pooled):
            value = self.pool.rooted(key.name, value, always=True)
        for label, part in self.split(self.pattern(key), self.kept(key.name, value)).items():
            self.bind(key.within(label), part)
        self.assemble(key)

    def assemble(self, key: Key) -> None:
        """Put a composite value together from its parts as they are now."""
        pattern = self.pattern(key)
        keys = {label: key.within(label) for label in pattern.labels}
        parts = {label: self.state[part] for label, part in keys.items() if part in self.state}
        value = composites.joined(pattern, parts)
        self.state.pop(key, None)
        if value is not None:
            self.state[key] = value

    def _match_lists(self, old: Value, new: Value) -> None:
        """Two lists that take turns under one name have to hold the same types."""
        if is_list(old) and is_list(new):
            one, two = lists.flat_layout(old), lists.flat_layout(new)
            if one and two and one != two and (both := layouts.either(one, two)):
                self.make_room(both, old, new)

    def list_items(self, key: Key) -> layouts.Layout | None:
        """What a list that is being made here will be given, as far as that is known."""
        self._lists_made.setdefault(key, self.statements)
        return self.assumptions.list_items.get(key)

    def expect_items(self, expected: dict[Key, layouts.Layout]) -> None:
        """Go back to where those lists were made, unless they have room for such items."""
        known = self.assumptions.list_items
        changed = [key for key, layout in expected.items() if known.get(key) != layout]
        if changed:
            known |= expected
            made = [self._lists_made[key] for key in changed if key in self._lists_made]
            raise Rewind(min(made, default=0))

    def make_room(self, item: layouts.Layout, *held: Value) -> None:
        """Go back and make room for such an item in those lists, unless that was tried."""
        self.inputs.make_room(item, *held)
        known = self.assumptions.list_items
        keys = [key for key in lists.holders(self.state, held) if not key.part]
        self.expect_items({k: tables.common_layout([known.get(k, item), item]) for k in keys})

    def kept(self, name: str, value: Value) -> Value:
        """`value` as it is now, whatever is assigned or stored later."""
        b = self.b
        match value:
            case Scalar(expr, _, varying):
                kept = b.snapshot(name, expr)
                return replace(
                    value,
                    expr=kept,
                    varying=varying and b.snapshot(f"{name}_type", varying),
                )
            case Character(code) | Word(code):
                return type(value)(b.snapshot(name, code))
            case Array(maybe_view=True):
                b.sharing.frozen |= arrays.sources(value)
                return (
                    value
                    if value.base
                    else replace(arrays.materialise(b, name, value), maybe_view=True)
                )
            case Array():
                array = self.inputs.heap.detached(name, arrays.stored(b, "array", value))
                b.suggest_name(array.base if array.whole else None, name)
                return _with_named_length(b, name, array)
            case Masked(values, mask) | MaskedRows(values, mask):
                if self.assumptions.gather_masks:
                    return arrays.rows_where(b, values, mask, name)
                return type(value)(
                    arrays.materialise(b, name, values), arrays.materialise(b, "mask", mask)
                )
            case Text(codes):
                return replace(
                    value, codes=_with_named_length(b, name, arrays.stored(b, name, codes))
                )
            case Pooled():
                return self.pool.rooted(name, value)
            case PooledArray():
                return self.pool.opened(value)
            case Table(layout) if has_handles(layout) and isinstance(
                listed := self.pooled(value, name), Pooled
            ):
                return listed
            case Table(columns=columns):
                self.inputs.heap.refuse_replaced(value)
                for column in columns:
                    b.suggest_name(column.base if column.whole else None, name)
                return replace(
                    value,
                    columns=tuple(
                        lists.equally_long([_with_named_length(b, name, columns[0]), *columns[1:]])
                    ),
                )
            case tuple():
                return type(value)(self.kept(name, item) for item in value)
            case Maybe(inner, given):
                return Maybe(self.kept(name, inner), b.snapshot(name, given))
            case Element(family, index):
                return Element(family, b.snapshot(name, index))
            case Pandas():
                return value.kept(lambda part: self.kept(name, part))
            case Record() | Instance():
                return mapped(lambda item: self.kept(name, item), value)
            case Outer(receiver=held) | Library(receiver=held) if held and not is_list(held):
                return replace(value, receiver=self.kept(name, held))
            case Dispatch(tests, options):
                steady = tuple(b.snapshot(name, test) for test in tests)
                return Dispatch(steady, tuple(self.kept(name, each) for each in options))
            case Slice(start, stop, step):
                return Slice(*(end and self.kept(name, end) for end in (start, stop, step)))
        return value

    def _assign(self, key: Key, value: Value) -> None:
        b, cell = self.b, self.cells[key]
        type_ = self.fit(cell.join, key, value)
        if type_.pattern:
            raise Unsupported(f"`{key.name}` may be None")
        if type_ != cell.type:  # the attempt is stale, and runs on with a stand-in
            self.declare_scalar(cell.join, key, None, cell.bound)
            cell = self.cells[key]
        assert isinstance(value, Scalar)
        new, code = scalars.held(b, value, type_.dtype), value.type_code
        self._emit_assignment(cell, *self._as_fold(key, type_, new, code))
        if cell.bound is not None:
            b.emit(ir.Assign, cell.bound, ir.TRUE)
        exact = value.varying is None and value.dtype == type_.dtype
        known = value.expr if b.is_affine(value.expr) else cell.value.expr
        self.state[key] = replace(value, expr=known) if exact else cell.value

    def _as_fold(
        self, key: Key, type_: Type, new: ir.Expr, code: ir.Expr
    ) -> tuple[ir.Expr, ir.Expr]:
        """`best = max(x, best)` is `max(best, x)`, which is a fold, if neither is ever a NaN."""
        cell = self.cells[key]
        extreme = (
            isinstance(new, ir.Op) and new.name in ("min", "max") and folds.is_real(type_.dtype)
        )
        if not (extreme and isinstance(new, ir.Op) and new.args[1] == cell.value.expr):
            return type_.checked(new), code
        if not type_.never_nan:
            self.retype(cell.join, key, replace(type_, never_nan=True))
        pair = cell.value.expr, self.b.let("candidate", type_.checked(new.args[0]))
        if isinstance(code, ir.Op) and code.name == "select":
            beats = ir.Op("less" if new.name == "min" else "greater", pair[::-1], ir.BOOL)
            code = sizes.select(beats, code.args[2], code.args[1])
        return ir.Op(new.name, pair, type_.dtype), code

    def _emit_assignment(self, cell: Cell, new: ir.Expr, code: ir.Expr) -> None:
        b, var, varying = self.b, cell.value.expr, cell.value.varying
        match new, code:
            # `best = max(best, x)` changes the type only along with the value.
            case ir.Op("min" | "max", (old, better)), ir.Op("select", (beats, its_code, same)) if (
                old == var and same == varying
            ):
                with b.nested() as block:
                    b.emit(ir.Assign, varying, its_code)
                    b.emit(ir.Assign, var, better)
                b.emit(ir.If, beats, tuple(block))
            case _:
                if varying not in (None, code):
                    b.emit(ir.Assign, varying, code)
                b.emit(ir.Assign, var, new)


def _list_or_dict(container: Container, items: dict[str, Value]) -> ListOf | Record:
    if container.is_list:
        return ListOf(items.values())
    return Record({ast.literal_eval(key): item for key, item in items.items()})


def _with_named_length(b: Builder, name: str, array: Array) -> Array:
    """A ragged list's row has its length in a column. In a variable, it can be reasoned about."""
    loads = walk.loads(array.shape[0])
    if not loads:
        return array
    length = walk.replaced(array.shape[0], loads[0], b.data_symbol(f"{name}_len", loads[0]))
    return replace(array, shape=(length, *array.shape[1:]))
