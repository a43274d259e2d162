"""A short list of arrays, or a dict with literal keys, that is changed: a network's layers, say.

Each item is a variable, as each attribute of an object is. So an index has to be a constant, and a
loop that supplies it is unrolled.
"""

from collections.abc import Iterator

from ports import ir
from ports.front import results
from ports.front.assumptions import Rewind
from ports.front.values import (
    NONE,
    Container,
    ListOf,
    Made,
    Maybe,
    NeedsConstant,
    Outer,
    Record,
    Scalar,
    Static,
    Unsupported,
    Value,
)
from ports.front.variable_types import Key
from ports.front.variables import Variables
from ports.ir import paths


def expect_change(variables: Variables, value: ListOf | Record, has_any_keys: bool = False) -> None:
    """Start again with each list or dict that may be this one made so that it can change."""
    assumed, known = variables.assumptions, variables.inputs.known
    before = len(assumed.changing), len(assumed.hashed), len(assumed.adopted)
    names = {key for key, held in variables.state.items() if _is_alike(held, value)}
    (assumed.hashed if has_any_keys else assumed.changing).update(names)
    if assumed.unrolled is not None and not has_any_keys:
        fields = (key for key in names if variables.is_attribute(key) and not key.part)
        assumed.changing |= {of_fields(key.name.rpartition(".")[2]) for key in fields}
    for item in variables.b.program.inputs:
        if item.facts.type_name == "builtins.list" and _is_alike(known.get(item.path), value):
            assumed.adopted[item.path] = item.facts
    if before != (len(assumed.changing), len(assumed.hashed), len(assumed.adopted)):
        raise Rewind


def of_fields(name: str) -> Key:
    """Stands for every attribute of that name."""
    return Key("<field>", name)


def _is_alike(one: Value | None, other: Value) -> bool:
    return type(one) is type(other) and one == other


def made(
    variables: Variables,
    value: ListOf | Record,
    source: paths.Path | None = None,
    site: object = None,
) -> Container:
    is_list = isinstance(value, ListOf)
    container = Container(variables.new_object("list" if is_list else "dict"), source, site)
    for key, item in enumerate(value) if isinstance(value, ListOf) else value.fields.items():
        variables.set_field(container.holder, repr(key), item)
    for name in variables.assumptions.later_keys.get(site, ()):
        if is_list or name in variables.made[container.holder].names:
            raise Unsupported("a variable has dicts with different keys")
        variables.set_field(container.holder, name, NONE)
    return container


def adopt(variables: Variables, outer: Outer) -> None:
    items = variables.inputs.resolve(outer)
    if not isinstance(items, ListOf):
        raise Unsupported(f"the items of `{outer.path}` are replaced")
    variables.inputs.known[outer.path] = made(variables, items, outer.path)


def updates(variables: Variables) -> Iterator[results.Assignment]:
    """For the caller's lists."""
    known = variables.inputs.known
    for path in variables.assumptions.adopted:
        if isinstance(container := known[path], Container):
            for at, item in enumerate(variables.contents(container)):  # type: ignore[arg-type]
                if item != known.get(paths.Item(path, at)):
                    yield paths.Item(path, at), results.handed_back(variables, item)


def _name(variables: Variables, container: Container, key: Value) -> str:
    count = len(variables.made[container.holder].names)
    match key:
        case Scalar(ir.Const(int(at))) if container.is_list:
            if not -count <= at < count:
                raise Unsupported("a list's index is out of range")
            return repr(at % count)
        case Static(str() as known) | Scalar(ir.Const(int() as known)) if not container.is_list:
            return repr(known if isinstance(known, str) else int(known))
    raise NeedsConstant("a list or a dict of arrays is changed, and is indexed by a variable")


def write(variables: Variables, container: Container, key: Value, value: Value) -> None:
    _set(variables, container, _name(variables, container, key), value)


def append(variables: Variables, container: Container, value: Value) -> None:
    if container.source or not container.is_list:
        raise Unsupported("a list is appended to, and its items are also replaced")
    _set(variables, container, repr(len(variables.made[container.holder].names)), value)


def reverse(variables: Variables, container: Container) -> None:
    for at, item in enumerate(reversed(variables.contents(container))):  # type: ignore[arg-type]
        _set(variables, container, repr(at), item)


def _require_order(
    variables: Variables, holder: Made, earlier: tuple[str, ...], value: Value
) -> None:
    """Until a dict gains a key, None stands for its value. Keys have to come in one order."""
    if value == NONE or isinstance(value, Maybe):
        raise Unsupported("a dict gains a key whose value may be None")
    for name in earlier:
        held = variables.read(variables.field_key(holder, name))
        given = held.given if isinstance(held, Maybe) else ir.Const(held != NONE, ir.BOOL)
        variables.b.require(given, "a dict gains its keys in another order")


def _set(variables: Variables, container: Container, name: str, value: Value) -> None:
    holder, assumed = container.holder, variables.assumptions
    names, later = variables.made[holder].names, assumed.later_keys.get(container.site, ())
    if name not in names and not container.is_list and assumed.optional_arrays:
        assumed.later_keys[container.site] = (*later, name)
        raise Rewind
    if name not in names and len(variables.joins) > holder.joins:
        assumed.has_optional_arrays |= not container.is_list
        raise NeedsConstant("a list or a dict of arrays is read while it grows")
    if name in later:
        _require_order(variables, holder, later[: later.index(name)], value)
    if holder in variables.looped_over:
        raise Unsupported("a list or a dict is changed in a loop over it")
    variables.set_field(holder, name, value)
