"""A short list of arrays, or a dict with literal keys, that is changed: a network's layers, say.

Each item is a variable, as each attribute of an object is. So an index has to be a constant, and a
loop that supplies it is unrolled.
"""

from collections.abc import Iterator

from ports import ir
from ports.front import results
from ports.front.assumptions import Rewind
from ports.front.values import (
    Container,
    ListOf,
    NeedsConstant,
    Outer,
    Record,
    Scalar,
    Static,
    Unsupported,
    Value,
)
from ports.front.variables import Variables
from ports.ir import paths


def expect_change(variables: Variables, value: ListOf | Record, has_any_keys: bool = False) -> None:
    """Start again with each list or dict that may be this one made so that it can change."""
    assumed, known = variables.assumptions, variables.inputs.known
    before = len(assumed.changing), len(assumed.hashed), len(assumed.adopted)
    names = {key for key, held in variables.state.items() if _is_alike(held, value)}
    (assumed.hashed if has_any_keys else assumed.changing).update(names)
    for item in variables.b.program.inputs:
        if item.facts.type_name == "builtins.list" and _is_alike(known.get(item.path), value):
            assumed.adopted[item.path] = item.facts
    if before != (len(assumed.changing), len(assumed.hashed), len(assumed.adopted)):
        raise Rewind


def _is_alike(one: Value | None, other: Value) -> bool:
    return type(one) is type(other) and one == other


def made(
    variables: Variables, value: ListOf | Record, source: paths.Path | None = None
) -> Container:
    is_list = isinstance(value, ListOf)
    container = Container(variables.new_object("list" if is_list else "dict"), source)
    for key, item in enumerate(value) if isinstance(value, ListOf) else value.fields.items():
        variables.set_field(container.holder, repr(key), item)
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


def _set(variables: Variables, container: Container, name: str, value: Value) -> None:
    holder = container.holder
    if name not in variables.made[holder].names and len(variables.joins) > holder.joins:
        raise NeedsConstant("a list or a dict of arrays is read while it grows")
    if holder in variables.looped_over:
        raise Unsupported("a list or a dict is changed in a loop over it")
    variables.set_field(holder, name, value)
