"""The caller's objects and dicts as numbers, and each field that the code uses as columns.

The objects of one family are numbered once, however many lists and fields lead to them, so what is
done to one shows through all. Strings and enums' members are numbered too, as words. At run time
`ports.runtime.kernel_objects` does the numbering, and puts the changes back.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from ports import facts, ir
from ports.front import arrays, layouts, lists, tables
from ports.front.assumptions import Assumptions, Rewind
from ports.front.builder import PROLOGUE, Builder
from ports.front.catalogue import Catalogue, fields_of
from ports.front.layouts import CLASS, Family, Group, Layout, Reference
from ports.front.pool import Pool
from ports.front.values import (
    Array,
    Element,
    Instance,
    NeedsConstant,
    Opaque,
    Outer,
    Pooled,
    Static,
    Unsupported,
    Value,
    Word,
    describe,
    mapped,
    whole,
)
from ports.ir import paths, sizes
from ports.ir.paths import Path
from ports.ir.program import Input
from ports.runtime.kernel_objects import MISSING, REPLACED, STATE_DTYPE

Slot = tuple[Family, str]


@dataclass(frozen=True)
class Field:
    layout: Layout
    columns: tuple[Array, ...]
    state: Array  # of each object's: missing, as it came, or replaced
    is_optional: bool
    originals: tuple[Array, ...]  # what was changed in place, as it was when it was replaced

    @property
    def is_container(self) -> bool:
        return not layouts.is_flat(self.layout)


def slot_path(family: Family, name: str) -> Path:
    """Under which the assumptions know a field."""
    return paths.Attribute(paths.Name(" or ".join(map(_short, family))), name)


class Heap:
    def __init__(self, b: Builder, assumed: Assumptions, catalogue: Catalogue) -> None:
        self.b, self.assumed, self.catalogue = b, assumed, catalogue
        self.literals: dict[Word, object] = {}  # the words that the code spells out
        self.fields: dict[Slot, Field] = {}
        self.copied: set[str] = set()  # the types of which objects were taken by value
        b.objects = lambda: self.table
        self.pool = Pool(b, assumed, b.objects)
        self._table: ir.Var | None = None
        self._roots: list[tuple[Outer, Layout, bool]] = []  # with whether they are numbered first
        self._births: dict[Family, ir.Buffer] = {}  # how many objects there are by now
        self._new: set[ir.Var] = set()
        self._set_up: dict[str, None] = {}  # the attributes that new objects get, in their order
        self._given: list[Layout] = []
        self._known: dict[object, ir.Var] = {}  # the numbers of single objects and words
        self._counts: dict[Family, ir.Var] = {}
        self._replacements: list[ir.Buffer] = []  # those of the writes that are not in place

    @property
    def table(self) -> ir.Var:
        """The host's `Objects`."""
        self._table = self._table or self.b.program.variable("objects", ir.OBJECT)
        return self._table

    def _ask(self, method: str, *args: ir.Expr) -> ir.HostExpr:
        return ir.MethodCall(self.table, method, args)

    def _number(self, key: object, name: str, value: ir.HostExpr) -> ir.Var:
        if key not in self._known:
            self._known[key] = self.b.program.variable(name)
            self.b.emit(ir.Host, (self._known[key],), value, depth=PROLOGUE)
        return self._known[key]

    def _root(self, outer: Outer, layout: Layout, in_order: bool = False) -> ir.Const:
        self._roots.append((outer, layout, in_order))
        return ir.Const(len(self._roots) - 1)

    def list_columns(self, outer: Outer, layout: Layout) -> tuple[ir.HostExpr, bool]:
        """With whether it is the first list of its family, and so holds 0, 1, 2 and so on."""
        is_first = all(other != layouts.Rows(layout) for _, other, _ in self._roots)
        in_order = (
            isinstance(layout, Reference) and is_first and outer.path not in self.assumed.stored
        )
        return self._ask("of_list", self._root(outer, layouts.Rows(layout), in_order)), in_order

    def single(self, outer: Outer, layout: Layout) -> Element | Word | Pooled:
        """One of the caller's objects, classes, members of an enum or pooled lists."""
        if (var := self._known.get(outer.path)) is None:
            number = self._ask("of_single", self._root(outer, layout))
            var = self._number(outer.path, f"{outer.path}_number".removeprefix("self."), number)
        if isinstance(layout, layouts.Handle):
            return Pooled(layout.kind, var)
        return Element(layout.family, var) if isinstance(layout, Reference) else Word(var)

    def is_born(self, family: Family) -> bool:
        return not self.assumed.born.isdisjoint(family)

    def born(self, name: str) -> Element:
        """A new object, which takes the next number after the caller's and is never dropped."""
        b, family = self.b, self.catalogue.family_of(name)
        if family not in self._births:
            counter = self._births[family] = b.buffer(f"{_short(name)}_made", ir.INT, (ir.ONE,))
            asked = self._ask("counter", ir.Object(layouts.spelled(Reference(family))))
            b.emit(ir.Host, (counter,), asked, depth=PROLOGUE)
        last = ir.Load(self._births[family], (ir.ZERO,))
        number = b.let(_short(name), ir.Op("checked_index", (last, self._count(family)), ir.INT))
        b.emit(ir.Store, last.buffer, last.index, sizes.add(number, ir.ONE))
        self._new.add(number)
        self.write(Element(family, number), CLASS, self.class_word(name))
        return Element(family, number)

    def word(self, text: Static | Opaque) -> Word:
        if isinstance(text, Static):
            given: ir.Expr = ir.Object(text.value)
        elif any(item.holder == text.var for item in self.b.program.inputs):
            given = text.var
        else:
            raise NeedsConstant("a string that the code builds is kept or compared")
        name = f"word_{text.value}" if isinstance(text, Static) else f"{text.var.name}_word"
        word = Word(self._number(given, name, self._ask("word", given)))
        self.literals |= {word: text.value} if isinstance(text, Static) else {}
        return word

    def class_word(self, name: str) -> Word:
        word = self.single(self.catalogue.class_named(name), layouts.Word())
        assert isinstance(word, Word)
        return word

    def class_of(self, value: Element | Instance) -> Word:
        if isinstance(value, Element) and value.family[1:]:
            found = self.read(value, CLASS)
        elif isinstance(value, Element):
            found = self.class_word(value.family[0])
        else:
            found = value.fields.get(CLASS) or self.class_word(value.classes[0])
        assert isinstance(found, Word)
        return found

    def with_classes(self, value: Value) -> Value:
        """As a list holds it, where each object says which class it is of."""
        value = mapped(self.with_classes, value)
        if isinstance(value, Instance):
            return replace(value, fields={CLASS: self.class_of(value), **value.fields})
        return value

    def conformed(self, layout: Layout | None, value: Value) -> Value:
        """The caller's objects are copied, where a place holds objects by value."""
        layout = layout.item if isinstance(layout, layouts.OrNone) else layout
        if isinstance(layout, Group) and isinstance(value, Element):
            value = self.with_classes(self.copy_of(value))
        if isinstance(layout, Group) and isinstance(value, Instance):
            parts = dict(zip(layout.names, layout.items, strict=False))
            fields = {n: self.conformed(parts.get(n), item) for n, item in value.fields.items()}
            return replace(value, fields=fields)
        return value

    def copy_of(self, element: Element) -> Instance:
        names = self.own_names(element.family)
        self.copied |= {*element.family}
        fields = {name: self.read(element, name) for name in names}
        tag = {CLASS: self.class_of(element)} if element.family[1:] else {}
        return Instance(element.family, {**tag, **fields})

    def own_names(self, family: Family) -> tuple[str, ...]:
        found = {sample.own for sample in self.catalogue.samples(family)}
        if len(found) != 1 or not (names := found.pop()):
            raise _unlike(family)
        return names

    def with_room(self, own: Layout, path: Path) -> Layout:
        """For what the caller has in a list or a field, and what the code puts there."""
        item = layouts.leaf(own)
        given = self.assumed.stored.get(path, item)
        return layouts.with_leaf(own, tables.common_layout([self._by_value(item, given), given]))

    def _by_value(self, own: Layout, given: Layout) -> Layout:
        """Where the code puts objects that it makes, the caller's are held as those are."""
        given = (given.item or own) if isinstance(given, layouts.OrNone) else given
        if isinstance(own, layouts.OrNone) and own.item:
            return layouts.OrNone(self._by_value(own.item, given))
        if not (isinstance(own, Reference) and isinstance(given, Group)):
            return own
        self.copied |= {*own.family}
        names, made = self.own_names(own.family), dict(zip(given.names, given.items, strict=True))
        if {CLASS, *names} != made.keys():
            raise _unlike(own.family)
        captured = ((self._captured(own.family, name), part) for name, part in made.items())
        parts = tuple(self._by_value(found or part, part) for found, part in captured)
        return Group(parts, own.family, given.names)

    def _captured(self, family: Family, name: str) -> Layout | None:
        if name == CLASS:
            return layouts.Word()
        held = [fields_of(sample).get(name) for sample in self.catalogue.samples(family)]
        if not (present := [value for value in held if value]):
            return None
        layout = self.pool.captured(slot_path(family, name), present, self.catalogue.item_layout)
        if layout is None:
            self.b.has_lists |= present[0].type_name == layouts.DEQUE
            raise Unsupported(f"`{slot_path(family, name)}` cannot be held in an array")
        return layouts.as_field(layout)

    def has_field(self, family: Family, name: str) -> bool:
        samples = self.catalogue.samples(family)
        is_given = slot_path(family, name) in self.assumed.stored
        return is_given or any(name in fields_of(sample) for sample in samples)

    def _field(self, family: Family, name: str) -> Field:
        if (family, name) in self.fields:
            return self.fields[family, name]
        b, path, samples = self.b, slot_path(family, name), self.catalogue.samples(family)
        own = self._captured(family, name)
        layout = self.with_room(own, path) if own else self.assumed.stored.get(path)
        if layout is None:
            raise Unsupported(f"`{path}` was not there when the call was captured")
        is_given = all(name in fields_of(sample) for sample in samples) and not self.is_born(family)
        is_optional = name != CLASS and not is_given
        count, kinds = self._count(family), layouts.columns(layout)
        keeps_originals = path in self.assumed.replaced & self.assumed.changed_in_place
        held = [value for sample in samples if (value := fields_of(sample).get(name))]
        buffers = [
            b.host_buffer(name, dtype, [None, *layouts.hints(held, rank)], PROLOGUE)
            for dtype, rank in [(STATE_DTYPE, 0), *kinds * (1 + keeps_originals)]
        ]
        options: ir.Index = ir.Const(is_optional, ir.BOOL), ir.Const(keeps_originals, ir.BOOL)
        asked = self._ask("field", ir.Object(layouts.spelled(Reference(family))), ir.Object(name))
        assert isinstance(asked, ir.MethodCall)
        if self.is_born(family):
            options += (ir.Object(tuple(dtype for dtype, _ in kinds)),)
        b.emit(ir.Host, tuple(buffers), replace(asked, args=asked.args + options), depth=PROLOGUE)
        for buffer in buffers:
            for axis, size in list(enumerate(buffer.shape))[1:]:
                b.emit(ir.Let, size, ir.Size(ir.Whole(buffer), axis), depth=PROLOGUE)
            buffer.shape = (count, *buffer.shape[1:])
        b.input_columns |= {*buffers}
        state, *columns = map(whole, buffers)
        own_columns, originals = tuple(columns[: len(kinds)]), tuple(columns[len(kinds) :])
        self.fields[family, name] = Field(layout, own_columns, state, is_optional, originals)
        return self.fields[family, name]

    def _count(self, family: Family) -> ir.Var:
        if family not in self._counts:
            b, spelled = self.b, ir.Object(layouts.spelled(Reference(family)))
            count = self._number(
                family,
                f"{_short(family[0])}_count",
                self._ask("room" if self.is_born(family) else "count", spelled),
            )
            b.symbols[count], b.magnitudes[count] = PROLOGUE, sizes.SIZE_LIMIT
            self._counts[family] = count
        return self._counts[family]

    def _index(self, element: Element) -> ir.Expr:
        """After a failed check it may be any number, and must still be in bounds."""
        if self.b.is_affine(element.index):
            return element.index
        checked = ir.Op("checked_index", (element.index, self._count(element.family)), ir.INT)
        return self.b.let("object", checked)

    def is_present(self, element: Element, name: str) -> ir.Expr:
        field = self._field(element.family, name)
        if not field.is_optional:
            return ir.TRUE
        state = field.state.at((self._index(element),))
        return ir.Op("not_equal", (state, ir.Const(MISSING, STATE_DTYPE)), ir.BOOL)

    def read(self, element: Element, name: str, may_be_missing: bool = False) -> Value:
        field = self._field(element.family, name)
        if not may_be_missing:
            self.b.require(self.is_present(element, name), f"an object has no `{name}`")
        index = self._index(element)
        return tables.read(field.layout, [arrays.row(column, index) for column in field.columns])

    def slots_of(self, value: Value) -> Iterator[Slot]:
        """The fields that hold these lists or arrays."""
        bases = {array.base for array in tables.arrays_in(value)}
        return (s for s, field in self.fields.items() if bases & {c.base for c in field.columns})

    def detached(self, name: str, array: Array) -> Array:
        """A name goes on referring to a field's array when the field is given another."""
        b = self.b
        if not any(slot_path(*slot) in self.assumed.replaced for slot in self.slots_of(array)):
            return array
        copy = arrays.materialise(b, name, array)
        assert copy.base is not None and array.base is not None
        copy.base.list_of = array.list_of
        b.sharing.borrowed(copy.base, {array.base}, b.origin, b.loops)
        return copy

    def refuse_replaced(self, items: Value) -> None:
        for path in (slot_path(*slot) for slot in self.slots_of(items)):
            if path in self.assumed.replaced:
                raise Unsupported(f"`{path}` holds numbers of several types, and is replaced")

    def write(self, element: Element, name: str, value: Value) -> None:
        """`value` is in the form that lists hold."""
        b, path, given = self.b, slot_path(element.family, name), tables.layout_of(value)
        if isinstance(element.index, ir.Var) and element.index in self._new:
            self._set_up.setdefault(name)
        if not self.has_field(element.family, name):
            if not layouts.is_flat(given):
                raise Unsupported(f"`{path}` is a new attribute, and is given an array or a list")
            self.assumed.make_room(path, given)
        field, index = self._field(element.family, name), self._index(element)
        places = [arrays.row(column, index) for column in field.columns]
        if field.is_container:
            self._replace(path, field, index, value)
        else:
            try:
                lists.store_item(b, field.layout, places, self.conformed(field.layout, value))
            except lists.Misfit as misfit:
                self.assumed.make_room(path, misfit.layout)
                raise
            self.pool.hold(value, path, index)
        samples = self.catalogue.samples(element.family)
        is_own = all(name in sample.own or sample.kind != "object" for sample in samples)
        if (
            field.is_optional
            or field.is_container
            or layouts.instances_in(field.layout)
            or not is_own
        ):
            assert field.state.base is not None
            b.sharing.note_write(field.state.base, b.loops)
            b.emit(ir.Store, field.state.base, (index,), ir.Const(REPLACED, STATE_DTYPE))

    def _replace(self, path: Path, field: Field, index: ir.Expr, value: Value) -> None:
        """Another array or list takes the place of the field's, and must have its shape."""
        b, given = self.b, tables.layout_of(value)
        if path not in self.assumed.replaced:
            self.assumed.replaced.add(path)
            raise Rewind
        wider = layouts.either(field.layout, given)
        if wider is None or not all(map(_is_even, layouts.parts(wider))):
            raise Unsupported(f"`{path}` is given {describe(value)} of another kind or length")
        if wider != field.layout:
            self.assumed.make_room(path, layouts.leaf(wider))
        places = [arrays.row(column, index) for column in field.columns]
        for place, room in zip(places, tables.shapes(field.layout, value), strict=True):
            for own, new in zip(place.shape, room or (), strict=True):
                if not b.assume(sizes.equal(own, new), f"`{path}` changes its shape", insist=True):
                    raise Unsupported(f"`{path}` is given a length that the data decide")
        sources = {array.base for array in tables.arrays_in(value) if array.base}
        if not all(map(b.is_fresh, sources)):
            raise Unsupported(f"`{path}` is given {describe(value)} that has another name; copy it")
        if isinstance(value, Array):
            value = arrays.stored(b, "new", value)
        self._keep_original(field, index)
        columns = [arrays.writable(b, place) for place in places]
        self._replacements += columns
        tables.store(b, field.layout, places, value)
        for source in sources:
            b.sharing.borrowed(source, {*columns}, b.origin, b.loops)

    def _keep_original(self, field: Field, index: ir.Expr) -> None:
        b = self.b
        with b.nested() as block:
            for column, original in zip(field.columns, field.originals, strict=False):
                b.extend(arrays.stores(b, arrays.row(original, index), arrays.row(column, index)))
        if block:
            state = field.state.at((index,)), ir.Const(REPLACED, STATE_DTYPE)
            b.emit(ir.If, ir.Op("not_equal", state, ir.BOOL), tuple(block))

    def is_written(self, slot: Slot) -> bool:
        written = self.b.program.with_aliases({*self.b.sharing.writes})
        return any(column.base in written for column in self.fields[slot].columns)

    def _is_changed_in_place(self, field: Field) -> bool:
        sharing = self.b.sharing
        return field.is_container and any(
            sharing.writes.count(base) > self._replacements.count(base)
            or self.b.program.with_aliases({base}) & {*sharing.writes} - {base}
            for base in (column.base for column in field.columns)
            if base
        )

    def handed_back(
        self, value: Element | Word | Instance | Pooled, parts: ir.Expr = ir.NONE
    ) -> ir.Expr:
        """`parts` is the dict of an instance's attributes."""
        if isinstance(value, Pooled):
            self.pool.note_leaving(layouts.Handle(value.kind))
            spelled = ir.Object(layouts.spelled(layouts.Handle(value.kind)))
            return self._ask("item", spelled, value.handle)
        if isinstance(value, Element):
            family = ir.Object(layouts.spelled(Reference(value.family)))
            return self._ask("item", family, value.index)
        if isinstance(value, Word):
            return self._ask("item", ir.Object(layouts.spelled(layouts.Word())), value.code)
        return self._ask("instance", self.class_of(value).code, parts)

    def finish(self, others: list[tuple[Outer, bool]]) -> dict[Path, ir.Expr]:
        """What the entry assigns afterwards. `others` are the arrays and lists, and if changed."""
        b, assumed = self.b, self.assumed
        if self._table is None:
            return {}
        in_place = {slot for slot, field in self.fields.items() if self._is_changed_in_place(field)}
        if (
            late := {slot_path(*slot) for slot in in_place}
            & assumed.replaced - assumed.changed_in_place
        ):
            assumed.changed_in_place |= late
            raise Rewind
        fields = tuple(
            (layouts.spelled(Reference(family)), name, layouts.spelled(field.layout), changed)
            for (family, name), field in self.fields.items()
            for changed in [(family, name) in in_place]
        )
        roots = tuple((layouts.spelled(layout), in_order) for _, layout, in_order in self._roots)
        groups = {"roots": [outer for outer, *_ in self._roots]}
        changes_list = any(changed and outer.facts.kind != "array" for outer, changed in others)
        given_lists = self._given_lists()
        if changes_list or given_lists or any(f.is_container for f in self.fields.values()):
            groups["read"] = [outer for outer, is_changed in others if not is_changed]
            groups["changed"] = [outer for outer, is_changed in others if is_changed]
        given = [
            ir.Keyword(name, self._together(name, held)) for name, held in groups.items() if held
        ]
        if self.pool.is_on:
            given.append(
                ir.Keyword("lists", ir.Call("runtime", "ListPool", (ir.Const(self.pool.roots),)))
            )
        made = ir.Call(
            "runtime", "Objects", (ir.XP, ir.Object(roots), ir.Object(fields)), (*given,)
        )
        b.scopes[PROLOGUE].statements.insert(0, ir.Host((self.table,), made, origin=b.origin))
        for family, count in self._counts.items():
            b.program.hints[count] = max(len(self.catalogue.samples(family)), self._listed(family))
        changes = [self._changes(slot) for slot in self.fields if self.is_written(slot)]
        if self.pool.buffers:
            b.program.has_pool = True
            changed = (each for each in given_lists if each.kind.root.is_changed)
            spelled = ir.Object(tuple(dict.fromkeys(map(layouts.spelled, changed))))
            changes.append(self._ask("list_changes", spelled, *map(ir.Whole, self.pool.buffers)))
        if self._births:
            names = ir.Object(tuple(dict.fromkeys([*self._set_up, *(n for _, n in self.fields)])))
            changes.append(self._ask("set_up_new", names, *map(ir.Whole, self._births.values())))
        return {paths.Fields(): ir.Pack(tuple(changes))} if changes else {}

    def note_given(self, layout: Layout) -> None:
        """Of items that are converted once the objects have all been numbered."""
        kinds = {*map(type, layouts.parts(layout))}
        if {layouts.Handle, Reference} <= kinds:
            raise Unsupported("a dict that gains keys holds lists of objects")
        self._given.append(layout)

    def _given_lists(self) -> list[layouts.Handle]:
        """The kinds of the caller's pooled lists."""
        held = [*(root[1] for root in self._roots), *(f.layout for f in self.fields.values())]
        held += self._given
        found = [p for own in held for p in layouts.parts(own) if isinstance(p, layouts.Handle)]
        if any(map(layouts.instances_in, found)):
            raise Unsupported("objects that the code makes are put in one of the caller's lists")
        for each in found:
            self.pool.note_leaving(each)
        self.pool.require_arrays_kept(any(isinstance(each.item, layouts.Stored) for each in found))
        if resized := [each for each in found if each.kind in self.pool.growing]:
            roots = sorted(self._roots, key=lambda root: root[1] not in resized)
            self.b.program.resized = roots[0][0].path if roots else None
        return found

    def _listed(self, family: Family) -> int:
        return self.catalogue.longest_list.get(family[0], 0)

    def _together(self, name: str, held: list[Outer]) -> ir.Var:
        var = self.b.program.variable(name, ir.OBJECT)
        items = {str(position): outer.facts for position, outer in enumerate(held)}
        described = facts.Value("sequence", "builtins.tuple", shape=(len(held),), items=items)
        path = paths.Together(name, tuple(outer.path for outer in held))
        self.b.program.inputs.append(Input(path, described, var))
        return var

    def _changes(self, slot: Slot) -> ir.Expr:
        field, family = self.fields[slot], ir.Object(layouts.spelled(Reference(slot[0])))
        held = (arrays.on_host(self.b, c) for c in (field.state, *field.columns, *field.originals))
        return self._ask("changes", family, ir.Object(slot[1]), *held)


def _unlike(family: Family) -> Unsupported:
    return Unsupported(f"objects of the class {_short(family[0])} differ in their attributes")


def _is_even(layout: Layout) -> bool:
    return isinstance(layout, layouts.Number | layouts.Block | layouts.Rows) and not getattr(
        layout, "ragged", False
    )


def _short(type_name: str) -> str:
    return type_name.rpartition(".")[2]
