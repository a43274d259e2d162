"""A join point: where the paths through one loop or branch come together again."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from ports import ir
from ports.front import arrays, composites, tables
from ports.front.assumptions import JoinTypes, Place
from ports.front.rebinding import ByCopy, ByReference, NotCopyable, Reshaped
from ports.front.values import Array, Scalar, Unsupported, Unsure, Value
from ports.front.variable_types import Key, State, Type, type_of, widened
from ports.front.variables import Variables


class JoinPoint:
    """Gives a variable to each name that is `changed` on the way and is `live` afterwards."""

    def __init__(
        self, variables: Variables, place: Place, changed: set[Key], live: set[Key], is_branch: bool
    ) -> None:
        self.variables, self.b = variables, variables.b
        self._is_branch = is_branch
        assumed = variables.assumptions
        new = JoinTypes(place, dict.fromkeys(sorted(changed & live)))
        self.known = assumed.joins.setdefault(place, new)
        joined = [key for key in self.known.types if not key.part]
        self.changed = changed | {*joined}
        self.depth = len(variables.joins)
        variables.settle_containers(lambda key, held: key in joined and held.holder.joins > 0)
        self.own: list[Key] = []  # cells and composites that no join point around this one has
        self.array_keys: list[Key] = []
        self.ends: list[State] = []
        copies = self.b.in_loop and assumed.copy_arrays and place not in assumed.by_reference
        copies &= not assumed.optional_arrays
        self.arrays = ByCopy(self.b, is_branch) if copies else ByReference(self.b)
        variables.joins.append(self.known)
        with self._learning():
            for key in joined:
                self._declare(key)
        for key in list(self.changed):
            self.changed |= set(self._parts(key))

    @contextmanager
    def _learning(self) -> Iterator[None]:
        """Ends the attempt, as a stale one, if the arrays have to be treated otherwise."""
        assumed, place, types = self.variables.assumptions, self.known.place, self.known.types
        try:
            yield
        except (NotCopyable, Reshaped) as error:
            if place in assumed.stale:
                pass  # that may be the only cause
            elif isinstance(error, Reshaped) and self._keeps_list_now_and_then(error.args):
                # Rebinding it would keep the whole loop on the host, where an exit need not.
                raise Unsupported("a branch keeps a list whose length may differ") from None
            elif isinstance(error, Reshaped):
                types |= {key: replace(types[key] or Type(), varies=True) for key in error.args}
            else:
                assumed.by_reference.add(place)
            assumed.stale.add(place)
            raise Unsupported("an array is rebound") from None

    def _keeps_list_now_and_then(self, keys: tuple[Key, ...]) -> bool:
        types = (self.known.types[key] for key in keys)
        return self._is_branch and self.b.in_loop and any(each and each.list_of for each in types)

    def _parts(self, key: Key) -> Iterator[Key]:
        for label in self.variables.pattern(key).labels if key in self.variables.composites else ():
            yield key.within(label)
            yield from self._parts(key.within(label))

    def _declare(self, key: Key) -> None:
        variables = self.variables
        if key not in variables.cells and key not in variables.composites:
            if key in variables.assumptions.attributes:
                variables.state.setdefault(key, variables.assumptions.attributes[key])
            first = variables.state.get(key)
            self._declare_new(key, None if first is None else variables.by_value(first))
        if key in variables.composites:
            for label in variables.pattern(key).labels:
                self.known.types.setdefault(key.within(label))
                self._declare(key.within(label))

    def _declare_new(self, key: Key, first: Value | None) -> None:
        known = first.value if isinstance(first, Unsure) else first
        # In a stale attempt, a join point around this one may know a scalar that it does not hold.
        around = (join.types.get(key) for join in self.variables.joins)
        type_ = self.known.types[key] or next((t for t in around if t and t.is_scalar), None)
        if known is not None:
            known = self.variables.joinable(key, known)
            type_ = widened(key, type_, known) if type_ else type_of(key, known)
        self.known.types[key] = type_
        if type_ is None:
            return
        if type_.pattern:
            self._declare_composite(key, type_.pattern, first)
        elif type_.rank:
            if isinstance(first, Unsure):
                self.b.require(first.bound, f"`{key.name}` is not an array yet")
            self._declare_array(key, type_, known)
        else:
            assert known is None or isinstance(known, Scalar)
            bound = first.bound if isinstance(first, Unsure) else None if first else ir.FALSE
            self.variables.declare_scalar(self.known, key, known, bound)
            self.own.append(key)

    def _declare_composite(
        self, key: Key, pattern: composites.Pattern, first: Value | None
    ) -> None:
        self.variables.composites[key] = self.known
        self.own.append(key)
        known = first.value if isinstance(first, Unsure) else first
        parts = {} if known is None else self.variables.split(pattern, known)
        if isinstance(first, Unsure):
            parts = {
                label: part if isinstance(part, Unsure) else Unsure(part, first.bound)
                for label, part in parts.items()
            }
        self.variables.state |= {key.within(label): part for label, part in parts.items()}

    def _declare_array(self, key: Key, type_: Type, known: Value | None) -> None:
        first = None if known is None else self._read(known)
        name = key.name.removeprefix("self.")
        model = ir.Buffer(name, type_.dtype, (ir.ONE,) * type_.rank, type_.list_of)
        shared = first is not None and first.base in self._held(self.variables.state.keys() - {key})
        if first is None and self._starts_empty(key):
            first = arrays.allocate(self.b, name, type_.dtype, (ir.ZERO,) * type_.rank)
            type_, shared = replace(type_, varies=True), False
        self.arrays.declare(key, model, first, type_.varies, shared)
        self.array_keys.append(key)

    def _starts_empty(self, key: Key) -> bool:
        """An array that may be None has its shape read, whether or not it is set."""
        return composites.VALUE in key.part and isinstance(self.arrays, ByReference)

    def _read(self, value: Value) -> Array:
        array = arrays.dense(self.b, value)
        self.b.sharing.note_read(array.base)
        return array

    def _held(self, keys: set[Key]) -> set[ir.Buffer]:
        """The arrays that those names refer to."""
        values = (self.variables.state[key] for key in keys - self.variables.composites.keys())
        return {array.base for value in values for array in tables.arrays_in(value) if array.base}

    def resume(self, states: list[State]) -> None:
        """Go on at a point that control reaches from any of `states`."""
        variables = self.variables
        for key in sorted(self.changed, reverse=True):  # parts come before what they are part of
            sure = all(key in state and not isinstance(state[key], Unsure) for state in states)
            if key in variables.composites:
                variables.assemble(key)
            elif cell := variables.cells.get(key):
                flag = None if sure else cell.bound
                variables.state[key] = Unsure(cell.value, flag) if flag else cell.value
            elif key in self.array_keys and (
                self._starts_empty(key) or any(key in state for state in states)
            ):
                is_optional = composites.VALUE in key.part  # and so never read unless it is set
                with self._learning():
                    variables.state[key] = self.arrays.current(key, key.name, sure or is_optional)
            else:
                variables.state.pop(key, None)

    def arrive(self) -> None:
        """One path ends here."""
        self.variables.settle_containers(lambda _, held: held.holder.joins > self.depth)
        state, resolve = self.variables.state, self.variables.inputs.resolve
        present = [key for key in self.array_keys if key in state]
        for key in present:
            self.variables.fit(self.known, key, resolve(state[key]))
        values: dict[object, Array] = {k: self._read(resolve(state[k])) for k in present}
        if values:
            with self._learning():
                self.arrays.arrive(values, self._held(state.keys() - self.changed))
        self.ends.append(dict(state))

    def close(self, states: list[State]) -> None:
        variables = self.variables
        variables.joins.pop()
        self.resume(states)
        with self._learning():
            self.arrays.close()
        for key in self.own:
            if cell := variables.cells.pop(key, None):
                self.b.mutable -= {cell.value.expr, cell.value.varying, cell.bound}
                continue
            for label in variables.pattern(key).labels:
                variables.state.pop(key.within(label), None)
            del variables.composites[key]
