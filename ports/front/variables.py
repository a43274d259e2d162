"""What each name stands for, including where the paths through loops and branches meet.

A name that a loop or a branch rebinds, and that is read later, needs one variable of one type.
That type is found by trial: when a value does not fit, the `Form` is widened and we start again.
"""

from dataclasses import dataclass, field, replace

from ports import ir
from ports.front import arrays, composites, layouts, lists, scalars, tables
from ports.front.builder import Builder
from ports.front.composites import MAYBE, Pattern
from ports.front.inputs import Inputs
from ports.front.values import (
    Array,
    Character,
    Element,
    Masked,
    MaskedRows,
    Maybe,
    Record,
    Scalar,
    Slice,
    Table,
    Text,
    Unsupported,
    Unsure,
    Value,
    describe,
    is_list,
)
from ports.ir import folds, paths, sizes, walk
from ports.ir.names import TYPE_SUFFIX


class StartAgain(Exception):
    """A form was widened."""


@dataclass(frozen=True, order=True)
class Key:
    frame: str  # the chain of calls that led here; empty for an object's attribute
    name: str
    part: tuple[str, ...] = ()  # the way to a part of a composite value
    path: paths.Path | None = None  # for an attribute or a list of the caller's

    def within(self, label: str) -> "Key":
        return replace(self, part=(*self.part, label))


class Unsettled(Unsupported):
    """No one form fits all of a name's values. A loop's first rounds may be all that differ."""

    def __init__(self, key: Key) -> None:
        name = "the result" if key.name.startswith("<") else f"`{key.name}`"
        super().__init__(f"{name} changes its kind, rank or dtype in a loop or branch")
        self.key = key


@dataclass(frozen=True)
class Form:
    dtype: str = ""
    rank: int = 0
    python: bool = False
    varies: bool = False  # a scalar's type, or an array's shape
    list_of: ir.ListItems = None
    never_nan: bool = False
    pattern: Pattern | None = None  # if set, each part has a form of its own

    def checked(self, value: ir.Expr) -> ir.Expr:
        known = isinstance(value, ir.Const) and value.value == value.value
        return ir.Op("not_nan", (value,), self.dtype) if self.never_nan and not known else value


State = dict[Key, Value]
Forms = dict[Key, Form | None]


@dataclass
class Trials:
    """What earlier attempts have found."""

    forms: dict[object, Forms] = field(default_factory=dict)  # by loop or branch
    gather_masks: bool = False
    copy_arrays: bool = True
    unroll_lists: bool = True
    by_reference: set[object] = field(default_factory=set)  # where copying arrays would not do
    peeled: dict[object, int] = field(default_factory=dict)  # rounds that come before their loop
    stored: dict[paths.Path, layouts.Number] = field(default_factory=dict)  # in the caller's lists
    list_items: dict[Key, layouts.Layout] = field(default_factory=dict)  # that a list is given


@dataclass(frozen=True)
class Cell:
    """The variables that hold a scalar while a loop or a branch may change it."""

    value: Scalar
    bound: ir.Var | None
    forms: Forms


class Variables:
    def __init__(self, b: Builder, trials: Trials) -> None:
        self.b = b
        self.inputs = Inputs(b, trials.stored, trials.unroll_lists)
        self.trials = trials
        self.state: State = {}
        self.cells: dict[Key, Cell] = {}
        self.composites: dict[Key, Forms] = {}  # held in parts, by the forms that say so
        self.attribute_changes = 0
        self.rounds: list[int] = []  # of the loops that are being unrolled
        self.meetings: list[Forms] = []  # the loops and branches that we are in

    def read(self, key: Key) -> Value:
        value = self.state.get(key)
        if value is None:
            if any(key in forms for forms in self.meetings):
                raise Unsupported(f"`{key.name}` may be read before it is first assigned")
            raise Unsupported(f"`{key.name}` has no value here")
        value = self.state[key] = self._assigned(key, value)
        for array in tables.arrays_in(value):
            self.b.sharing.note_read(array.base)
        return self.inputs.resolve(value)

    def _assigned(self, key: Key, value: Value) -> Value:
        if isinstance(value, tuple):
            return type(value)(self._assigned(key, part) for part in value)
        if isinstance(value, Unsure):
            self.b.emit(ir.Require, value.bound, f"`{key.name}` was never assigned")
            return value.value
        return value

    def bind(self, key: Key, value: Value) -> None:
        self.attribute_changes += not key.frame
        wanted = any(key in forms for forms in self.meetings)
        if isinstance(value, Masked | MaskedRows) and (wanted or not key.frame):
            value = arrays.dense(self.b, value)
        for forms in self.meetings:
            self._expect(forms, key, value)
        if wanted and key in self.state:
            self._match_lists(self.state[key], value)
        if key in self.composites:
            self._bind_parts(key, value)
        elif key in self.cells:
            self._assign(key, value)
        else:
            self.state[key] = self.kept(key.name, value)

    def _expect(self, forms: Forms, key: Key, value: Value) -> None:
        """Each meeting is told of each assignment. That is how it learns of attributes."""
        held = key in self.cells or key in self.composites
        if (not key.frame and not key.part and key not in forms) or (
            forms.get(key, True) is None and not held
        ):
            forms[key] = form_of(key, value)
            raise StartAgain

    def fit(self, forms: Forms, key: Key, value: Value) -> Form:
        """The name's form, which has been widened if it had no room for `value`."""
        form = forms[key]
        assert form is not None
        if (wider := widened(key, form, value)) != form:
            forms[key] = wider
            raise StartAgain
        return form

    def pattern(self, key: Key) -> Pattern:
        form = self.composites[key][key]
        assert form is not None and form.pattern is not None
        return form.pattern

    def _bind_parts(self, key: Key, value: Value) -> None:
        self.fit(self.composites[key], key, value)
        for label, part in composites.split(self.pattern(key), self.kept(key.name, value)).items():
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
            one, two = lists.number_layout(old), lists.number_layout(new)
            if one and two and one != two:
                self.make_room(layouts.either_number(one, two), old, new)

    def make_room(self, number: layouts.Number, *held: Value) -> None:
        """Start again, with room for such a number in those lists, unless that was tried."""
        bases = {array.base for value in held for array in tables.arrays_in(value)}
        known = dict(self.trials.list_items)
        for key, value in self.state.items():
            if is_list(value) and not key.part and tables.columns_of(value)[0].base in bases:
                self.trials.list_items[key] = tables.common_layout([known.get(key, number), number])
        for path, value in self.inputs.known.items():
            if is_list(value) and tables.columns_of(value)[0].base in bases:
                self.make_room_in_input(number, path)
        if self.trials.list_items != known:
            self.trials.forms.clear()
            raise StartAgain

    def make_room_in_input(self, number: layouts.Number, path: paths.Path) -> None:
        stored = self.trials.stored
        wider = layouts.either_number(stored.get(path, number), number)
        if stored.get(path) != wider:
            stored[path] = wider
            self.trials.forms.clear()
            raise StartAgain

    def kept(self, name: str, value: Value) -> Value:
        """`value` as it is now, whatever is assigned or stored later."""
        b = self.b
        match value:
            case Scalar(expr, _, varying):
                kept = b.snapshot(name, expr)
                return replace(
                    value,
                    expr=kept,
                    varying=varying and b.snapshot(f"{name}{TYPE_SUFFIX}", varying),
                )
            case Character(code):
                return Character(b.snapshot(name, code))
            case Array(maybe_view=True):
                b.sharing.frozen |= arrays.sources(value)
                return (
                    value
                    if value.base
                    else replace(arrays.materialise(b, name, value), maybe_view=True)
                )
            case Array():
                array = arrays.stored(b, "array", value)
                b.suggest_name(array.base if array.whole else None, name)
                return _with_named_length(b, name, array)
            case Masked(values, mask) | MaskedRows(values, mask):
                if self.trials.gather_masks:
                    return arrays.rows_where(b, values, mask, name)
                return type(value)(
                    arrays.materialise(b, name, values),
                    arrays.materialise(b, "mask", mask),
                )
            case Text(codes):
                return Text(_with_named_length(b, name, codes))
            case Table(columns=columns):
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
            case Element(table, position):
                return Element(table, b.snapshot(name, position))
            case Record(fields):
                return Record({key: self.kept(name, item) for key, item in fields.items()})
            case Slice(start, stop, step):
                return Slice(*(end and self.kept(name, end) for end in (start, stop, step)))
        return value

    def _assign(self, key: Key, value: Value) -> None:
        b, cell = self.b, self.cells[key]
        form = self.fit(cell.forms, key, value)
        assert isinstance(value, Scalar)
        new, code = scalars.convert(value, form.dtype), value.type_code
        self._emit_assignment(cell, *self._as_fold(key, form, new, code))
        if cell.bound is not None:
            b.emit(ir.Assign, cell.bound, ir.TRUE)
        exact = value.varying is None and value.dtype == form.dtype
        known = value.expr if b.is_affine(value.expr) else cell.value.expr
        self.state[key] = replace(value, expr=known) if exact else cell.value

    def _as_fold(
        self, key: Key, form: Form, new: ir.Expr, code: ir.Expr
    ) -> tuple[ir.Expr, ir.Expr]:
        """`best = max(x, best)` is `max(best, x)`, which is a fold, if neither is ever a NaN."""
        cell = self.cells[key]
        extreme = (
            isinstance(new, ir.Op) and new.name in ("min", "max") and folds.is_real(form.dtype)
        )
        if not (extreme and isinstance(new, ir.Op) and new.args[1] == cell.value.expr):
            return form.checked(new), code
        if not form.never_nan:
            cell.forms[key] = replace(form, never_nan=True)
            raise StartAgain
        pair = cell.value.expr, self.b.let("candidate", form.checked(new.args[0]))
        if isinstance(code, ir.Op) and code.name == "select":
            beats = ir.Op("less" if new.name == "min" else "greater", pair[::-1], ir.BOOL)
            code = sizes.select(beats, code.args[2], code.args[1])
        return ir.Op(new.name, pair, form.dtype), code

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


def _with_named_length(b: Builder, name: str, array: Array) -> Array:
    """A ragged list's row has its length in a column. In a variable, it can be reasoned about."""
    loads = walk.loads(array.shape[0])
    if not loads:
        return array
    length = walk.replaced(array.shape[0], loads[0], b.data_symbol(f"{name}_len", loads[0]))
    return replace(array, shape=(length, *array.shape[1:]))


def form_of(key: Key, value: Value) -> Form:
    if pattern := composites.pattern_of(value):
        return Form(pattern=pattern)
    if isinstance(value, Scalar):
        return Form(value.dtype, 0, value.python, value.varying is not None)
    if not isinstance(value, Array):
        raise Unsupported(
            f"`{key.name}` is {describe(value)} on some paths through a loop or branch"
        )
    if composites.VALUE in key.part:
        raise Unsettled(key)
    return Form(value.dtype, value.rank, list_of=value.list_of)


def widened(key: Key, form: Form, value: Value) -> Form:
    other = form_of(key, value)
    if MAYBE in (form.pattern, other.pattern):
        return Form(pattern=MAYBE)
    kinds = [(f.pattern, f.rank, f.list_of, f.dtype if f.rank else "") for f in (form, other)]
    if kinds[0] != kinds[1]:
        raise Unsettled(key)
    if form.rank or form.pattern:
        return form
    both = layouts.either_number(
        *(layouts.Number(f.dtype, f.python, f.varies) for f in (form, other))
    )
    return replace(form, dtype=both.dtype, python=both.python, varies=both.varies)


def path_key(path: paths.Path) -> Key:
    return Key("", str(path), path=path)
