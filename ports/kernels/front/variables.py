"""What each name stands for, including where the paths through loops and branches meet.

A name that a loop or a branch rebinds, and that is read later, needs one variable of one type.
That type is found by trial: when a value does not fit, the `Form` is widened and we start again.
"""

from dataclasses import dataclass, field, replace

from ports.kernels import folds, ir, sizes, walk
from ports.kernels.front import arrays, scalars
from ports.kernels.front.builder import Builder
from ports.kernels.front.inputs import Inputs
from ports.kernels.front.values import (
    Array,
    Character,
    Masked,
    Outer,
    Scalar,
    Unsupported,
    Unsure,
    Value,
    describe,
    whole,
)


class StartAgain(Exception):
    """A form was widened."""


@dataclass(frozen=True, order=True)
class Key:
    frame: str  # the chain of calls that led here; empty for an object's attribute
    name: str


@dataclass(frozen=True)
class Form:
    dtype: str
    rank: int = 0
    python: bool = False
    varies: bool = False  # a scalar's type, or an array's shape
    list_of: ir.ListItems = None
    never_nan: bool = False

    def checked(self, value: ir.Expr) -> ir.Expr:
        known = isinstance(value, ir.Const) and value.value == value.value
        return ir.Op("not_nan", (value,), self.dtype) if self.never_nan and not known else value


State = dict[Key, Value]


@dataclass
class Trials:
    """What earlier attempts have found."""

    forms: dict[object, dict[Key, Form | None]] = field(default_factory=dict)  # by loop or branch
    gather_masks: bool = False


@dataclass(frozen=True)
class _Cell:
    """The variables that hold a scalar while a loop or a branch may change it."""

    value: Scalar
    bound: ir.Var | None
    forms: dict[Key, Form | None]


class Variables:
    def __init__(self, b: Builder, trials: Trials) -> None:
        self.b = b
        self.inputs = Inputs(b)
        self.trials = trials
        self.state: State = {}
        self.cells: dict[Key, _Cell] = {}
        self.meetings: list[Meeting] = []

    def read(self, key: Key) -> Value:
        value = self.state.get(key)
        if value is None:
            if any(key in meeting.forms for meeting in self.meetings):
                raise Unsupported(f"`{key.name}` may be read before it is first assigned")
            raise Unsupported(f"`{key.name}` has no value here")
        if isinstance(value, Unsure):
            self.b.emit(ir.Require, value.bound, f"`{key.name}` was never assigned")
            value = self.state[key] = value.value
        return self.inputs.resolve(value)

    def bind(self, key: Key, value: Value) -> None:
        for meeting in self.meetings:
            meeting.expect(key, value)
        if key in self.cells:
            self._assign(key, value)
        elif isinstance(value, Masked) and any(key in m.forms for m in self.meetings):
            self.state[key] = arrays.compact(self.b, value, key.name)
        else:
            self.state[key] = self.kept(key.name, value)

    def kept(self, name: str, value: Value) -> Value:
        """`value` as it is now, whatever is assigned or stored later."""
        b = self.b
        match value:
            case Scalar(expr, _, varying):
                kept = b.snapshot(name, expr)
                return replace(
                    value, expr=kept, varying=varying and b.snapshot(f"{name}_type", varying)
                )
            case Character(code):
                return Character(b.snapshot(name, code))
            case Array(maybe_view=True):
                b.frozen |= arrays.sources(value)
                return (
                    value
                    if value.base
                    else replace(arrays.materialise(b, name, value), maybe_view=True)
                )
            case Array():
                array = arrays.stored(b, "array", value)
                b.suggest_name(array.base if array.whole else None, name)
                return array
            case Masked() if self.trials.gather_masks:
                return arrays.compact(b, value, name)
            case Masked(values, mask):
                return Masked(
                    arrays.materialise(b, name, values), arrays.materialise(b, "mask", mask)
                )
            case tuple():
                return type(value)(self.kept(name, item) for item in value)
        return value

    def _assign(self, key: Key, value: Value) -> None:
        b, cell = self.b, self.cells[key]
        form = cell.forms[key]
        assert form is not None
        if (wider := widened(key, form, value)) != form:
            cell.forms[key] = wider
            raise StartAgain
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

    def _emit_assignment(self, cell: _Cell, new: ir.Expr, code: ir.Expr) -> None:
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


def form_of(key: Key, value: Value) -> Form:
    match value:
        case Scalar():
            return Form(value.dtype, 0, value.python, value.varying is not None)
        case Array():
            return Form(value.dtype, value.rank, list_of=value.list_of)
        case Masked():
            return Form(value.dtype, 1, varies=True)
    raise Unsupported(f"`{key.name}` is {describe(value)} on some paths through a loop or branch")


def widened(key: Key, form: Form, value: Value) -> Form:
    other = form_of(key, value)
    if (form.rank, form.list_of) != (other.rank, other.list_of) or (
        form.rank and form.dtype != other.dtype
    ):
        raise Unsupported(f"`{key.name}` changes its rank or dtype in a loop or branch")
    if form.rank:
        return form
    samples = [Scalar(ir.Var("", f.dtype), f.python) for f in (form, other)]
    dtype, python = scalars.common_type(*samples)
    mixed = (form.dtype, form.python) != (other.dtype, other.python) and (
        form.python or other.python
    )
    return replace(form, dtype=dtype, python=python, varies=form.varies or other.varies or mixed)


class Meeting:
    """One loop or branch: where its paths part, and where they meet again."""

    def __init__(
        self, names: Variables, place: object, changed: set[Key], wanted: set[Key]
    ) -> None:
        self.names, self.b = names, names.b
        self.forms = names.trials.forms.setdefault(place, dict.fromkeys(sorted(changed & wanted)))
        self.changed = {*changed, *self.forms}
        self.own_cells: list[Key] = []
        self.buffers: dict[Key, ir.Buffer] = {}
        self.ends: list[State] = []
        for key in self.forms:
            if key not in names.cells:
                self._declare(key)
        names.meetings.append(self)

    def expect(self, key: Key, value: Value) -> None:
        """Told of every assignment inside. Attributes are not known to change until they do."""
        unforeseen = not key.frame and key not in self.forms
        if unforeseen or (self.forms.get(key, True) is None and key not in self.names.cells):
            self.forms[key] = form_of(key, value)
            raise StartAgain

    def _declare(self, key: Key) -> None:
        first = self.names.state.get(key)
        first = first and self.names.inputs.resolve(first)
        known = first.value if isinstance(first, Unsure) else first
        form = self.forms[key]
        if known is not None:
            form = self.forms[key] = widened(key, form, known) if form else form_of(key, known)
        if form is not None and form.rank:
            self._declare_array(key, form, None if known is None else arrays.dense(self.b, known))
        elif form is not None:
            assert known is None or isinstance(known, Scalar)
            bound = first.bound if isinstance(first, Unsure) else None if first else ir.FALSE
            self._declare_scalar(key, form, known, bound)

    def _declare_scalar(
        self, key: Key, form: Form, first: Scalar | None, bound: ir.Expr | None
    ) -> None:
        b, name = self.b, key.name.removeprefix("self.")
        start = first or Scalar(ir.FALSE, python=True)
        var = b.let(name, form.checked(scalars.convert(start, form.dtype)))
        varying = b.let(f"{name}_type", start.type_code) if form.varies else None
        flag = b.let(f"{name}_is_set", bound) if bound else None
        b.mutable |= {item for item in (var, varying, flag) if item}
        self.names.cells[key] = _Cell(Scalar(var, form.python, varying), flag, self.forms)
        self.own_cells.append(key)

    def _declare_array(self, key: Key, form: Form, first: Array | None) -> None:
        b, name = self.b, key.name.removeprefix("self.")
        if first is None or form.varies:
            self.forms[key] = replace(form, varies=True)
            buffer = b.host_buffer(name, form.dtype, [None] * form.rank, b.depth)
        else:
            buffer = b.buffer(name, form.dtype, first.shape)
        self.buffers[key], buffer.list_of = buffer, form.list_of
        if first is None:
            b.emit(ir.Host, (buffer,), ir.Py("None"))
            return
        if not first.whole:  # a copy will do as long as neither is written
            b.frozen |= {buffer, *arrays.sources(first)}
            first = arrays.materialise(b, name, first)
        self._rebind({buffer: first})

    def _rebind(self, values: dict[ir.Buffer, Array]) -> None:
        sources = {
            buffer: value.base
            for buffer, value in values.items()
            if value.base is not None and value.base is not buffer
        }
        for buffer, source in sources.items():
            self.b.may_alias(buffer, source)
        if sources:
            listed = ir.Py(", ".join("{}" for _ in sources), tuple(sources.values()))
            self.b.emit(ir.Host, tuple(sources), listed)

    def resume(self, states: list[State]) -> None:
        """Go on at a point that control reaches from any of `states`."""
        names = self.names
        for key in sorted(self.changed):
            sure = all(key in state and not isinstance(state[key], Unsure) for state in states)
            if cell := names.cells.get(key):
                names.state[key] = (
                    cell.value if sure or not cell.bound else Unsure(cell.value, cell.bound)
                )
            elif key in self.buffers and any(key in state for state in states):
                names.state[key] = self._current(key, sure)
            else:
                names.state.pop(key, None)

    def _current(self, key: Key, sure: bool) -> Array:
        b, buffer, form = self.b, self.buffers[key], self.forms[key]
        if not sure:
            b.emit(
                ir.Require,
                ir.Py("{} is not None", (buffer,), ir.BOOL),
                f"`{key.name}` was never assigned",
            )
        if not (form and form.varies):
            return whole(buffer)
        sized = b.host_buffer(
            b.program.names.wanted[buffer.name], buffer.dtype, [None] * form.rank, b.depth
        )
        sized.list_of = buffer.list_of
        self._rebind({sized: whole(buffer)})
        b.read_shape(sized)
        return whole(sized)

    def arrive(self) -> None:
        """One path ends here."""
        values = {}
        for key, buffer in self.buffers.items():
            if (value := self.names.state.get(key)) is not None:
                values[buffer] = self._fitted(key, buffer, self.names.inputs.resolve(value))
        self._rebind(values)
        self.ends.append(dict(self.names.state))

    def _fitted(self, key: Key, buffer: ir.Buffer, value: Value) -> Array:
        form = self.forms[key]
        assert form is not None
        widened(key, form, value)
        array = arrays.dense(self.b, value)
        if not array.whole or array.maybe_view:
            raise Unsupported(f"`{key.name}` becomes a view of another array in a loop or branch")
        same = sizes.all_of(*map(sizes.equal, array.shape, buffer.shape))
        given = self.b.proves(same) or all(map(self.b.from_caller, walk.variables(same)))
        if not form.varies and not (given and self.b.assume(same, "an array changes its shape")):
            self.forms[key] = replace(form, varies=True)
            raise StartAgain
        return array

    def close(self, states: list[State]) -> None:
        self.names.meetings.pop()
        self.resume(states)
        for key in self.own_cells:
            cell = self.names.cells.pop(key)
            self.b.mutable -= {cell.value.expr, cell.value.varying, cell.bound}


def attribute_key(owner: Outer, name: str) -> Key:
    return Key("", f"{owner.path}.{name}")
