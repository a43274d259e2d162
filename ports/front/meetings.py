"""One loop or branch: where its paths part, and where they meet again."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from ports import ir
from ports.front import arrays, composites, scalars, tables
from ports.front.rebinding import ByCopy, ByReference, NotCopyable, Reshaped
from ports.front.values import Array, Scalar, Unsupported, Unsure, Value
from ports.front.variables import (
    Cell,
    Form,
    Key,
    StartAgain,
    State,
    Variables,
    form_of,
    widened,
)
from ports.ir.names import SET_SUFFIX, TYPE_SUFFIX


class Meeting:
    def __init__(
        self, names: Variables, place: object, changed: set[Key], wanted: set[Key]
    ) -> None:
        self.names, self.b, self.place = names, names.b, place
        trials = names.trials
        self.forms = trials.forms.setdefault(place, dict.fromkeys(sorted(changed & wanted)))
        self.changed = changed | {key for key in self.forms if not key.part}
        self.own: list[Key] = []  # cells and composites that no meeting around this one has
        self.array_keys: list[Key] = []
        self.ends: list[State] = []
        copies = self.b.in_loop and trials.copy_arrays and place not in trials.by_reference
        self.arrays = (ByCopy if copies else ByReference)(self.b)
        names.meetings.append(self.forms)
        with self._learning():
            for key in [key for key in self.forms if not key.part]:
                self._declare(key)
        for key in list(self.changed):
            self.changed |= set(self._parts(key))

    @contextmanager
    def _learning(self) -> Iterator[None]:
        """Start again, if the arrays have to be treated otherwise."""
        try:
            yield
        except NotCopyable:
            self.names.trials.by_reference.add(self.place)
            raise StartAgain from None
        except Reshaped as error:
            key = error.args[0]
            self.forms[key] = replace(self.forms[key] or Form(), varies=True)
            raise StartAgain from None

    def _parts(self, key: Key) -> Iterator[Key]:
        for label in self.names.pattern(key).labels if key in self.names.composites else ():
            yield key.within(label)
            yield from self._parts(key.within(label))

    def _declare(self, key: Key) -> None:
        names = self.names
        if key not in names.cells and key not in names.composites:
            first = names.state.get(key)
            self._declare_new(key, None if first is None else names.inputs.resolve(first))
        if key in names.composites:
            for label in names.pattern(key).labels:
                self.forms.setdefault(key.within(label))
                self._declare(key.within(label))

    def _declare_new(self, key: Key, first: Value | None) -> None:
        known = first.value if isinstance(first, Unsure) else first
        form = self.forms[key]
        if known is not None:
            form = self.forms[key] = widened(key, form, known) if form else form_of(key, known)
        if form is None:
            return
        if form.pattern:
            self._declare_composite(key, form.pattern, first)
        elif form.rank:
            self._declare_array(key, form, known)
        else:
            assert known is None or isinstance(known, Scalar)
            bound = first.bound if isinstance(first, Unsure) else None if first else ir.FALSE
            self._declare_scalar(key, form, known, bound)

    def _declare_composite(
        self, key: Key, pattern: composites.Pattern, first: Value | None
    ) -> None:
        if isinstance(first, Unsure):
            raise Unsupported(f"`{key.name}` may be None, or not assigned at all")
        self.names.composites[key] = self.forms
        self.own.append(key)
        parts = {} if first is None else composites.split(pattern, first)
        self.names.state |= {key.within(label): part for label, part in parts.items()}

    def _declare_scalar(
        self, key: Key, form: Form, first: Scalar | None, bound: ir.Expr | None
    ) -> None:
        b, name = self.b, key.name.removeprefix("self.")
        name += SET_SUFFIX * (key.part[-1:] == (composites.GIVEN,))
        start = first or Scalar(ir.FALSE, python=True)
        var = b.let(name, form.checked(scalars.convert(start, form.dtype)))
        varying = b.let(name + TYPE_SUFFIX, start.type_code) if form.varies else None
        flag = b.let(name + SET_SUFFIX, bound) if bound else None
        b.mutable |= {item for item in (var, varying, flag) if item}
        self.names.cells[key] = Cell(Scalar(var, form.python, varying), flag, self.forms)
        self.own.append(key)

    def _declare_array(self, key: Key, form: Form, known: Value | None) -> None:
        first = None if known is None else self._read(known)
        name = key.name.removeprefix("self.")
        model = ir.Buffer(name, form.dtype, (ir.ONE,) * form.rank, form.list_of)
        shared = first is not None and first.base in self._held(self.names.state.keys() - {key})
        self.arrays.declare(key, model, first, form.varies, shared)
        self.array_keys.append(key)

    def _read(self, value: Value) -> Array:
        array = arrays.dense(self.b, value)
        self.b.sharing.note_read(array.base)
        return array

    def _held(self, keys: set[Key]) -> set[ir.Buffer]:
        """The arrays that those names refer to."""
        values = (self.names.state[key] for key in keys - self.names.composites.keys())
        return {array.base for value in values for array in tables.arrays_in(value) if array.base}

    def resume(self, states: list[State]) -> None:
        """Go on at a point that control reaches from any of `states`."""
        names = self.names
        for key in sorted(self.changed, reverse=True):  # parts come before what they are part of
            sure = all(key in state and not isinstance(state[key], Unsure) for state in states)
            if key in names.composites:
                names.assemble(key)
            elif cell := names.cells.get(key):
                flag = None if sure else cell.bound
                names.state[key] = Unsure(cell.value, flag) if flag else cell.value
            elif key in self.array_keys and any(key in state for state in states):
                with self._learning():
                    names.state[key] = self.arrays.current(key, key.name, sure)
            else:
                names.state.pop(key, None)

    def arrive(self) -> None:
        """One path ends here."""
        state, resolve = self.names.state, self.names.inputs.resolve
        present = [key for key in self.array_keys if key in state]
        for key in present:
            self.names.fit(self.forms, key, resolve(state[key]))
        values: dict[object, Array] = {k: self._read(resolve(state[k])) for k in present}
        with self._learning():
            self.arrays.arrive(values, self._held(state.keys() - self.changed))
        self.ends.append(dict(state))

    def close(self, states: list[State]) -> None:
        names = self.names
        names.meetings.pop()
        self.resume(states)
        with self._learning():
            self.arrays.close()
        for key in self.own:
            if cell := names.cells.pop(key, None):
                self.b.mutable -= {cell.value.expr, cell.value.varying, cell.bound}
                continue
            for label in names.pattern(key).labels:
                names.state.pop(key.within(label), None)
            del names.composites[key]
