"""Captured values, as the lowering sees them. Each one that it looks at gets a guard."""

from dataclasses import replace

from ports import facts
from ports.kernels import ir
from ports.kernels.front import effects, lists
from ports.kernels.front.builder import PROLOGUE, Builder
from ports.kernels.front.values import (
    NONE,
    PYTHON_TYPES,
    Library,
    ListOf,
    Opaque,
    Outer,
    Scalar,
    Unsupported,
    Value,
    supported,
    whole,
)
from ports.kernels.program import Input

LONGEST_SEQUENCE = 32  # each item of a list or tuple becomes a variable of its own
_OPAQUE = effects.GENERATORS | {"builtins.str": "str"}
_PYTHON_SCALARS = {f"builtins.{kind.__name__}": dtype for dtype, kind in PYTHON_TYPES.items()}


class Inputs:
    def __init__(self, b: Builder) -> None:
        self.b = b
        self._known: dict[str, Value] = {}

    def resolve(self, value: Value) -> Value:
        """A captured number or array as one; anything else is left as it is."""
        if not isinstance(value, Outer) or value.receiver is not None:
            return value
        if value.path not in self._known:
            self._known[value.path] = self._read(value)
        return self._known[value.path]

    def _read(self, outer: Outer) -> Value:
        found, path = outer.facts, outer.path
        if found.kind in ("module", "function", "class") and found.file is None:
            return self._library(outer)
        holder: ir.Var | ir.Buffer | None = None
        value: Value = outer
        match found.kind:
            case "scalar":
                holder, value = self._scalar(outer)
            case "array":
                holder = self._array(outer)
                value = whole(holder)
            case "sequence" if found.type_name == "builtins.list" and (
                layout := lists.layout(found)
            ):
                holder = self._buffer(path, *layout)
                holder.list_of = "python"
                value = whole(holder)
            case "string" | "object" if kind := _OPAQUE.get(found.type_name):
                holder = self.b.program.variable(_short(path), "object")
                value = Opaque(holder, kind)
            case "none":
                value = NONE
            case "function" | "module" if not self._may_change(outer):
                return outer
        self.b.program.inputs.append(Input(path, found, holder))
        return self._sequence(outer) if found.kind == "sequence" and not holder else value

    def _library(self, outer: Outer) -> Value:
        if outer.facts.kind == "class" and outer.facts.items:
            return outer
        if self._may_change(outer):
            self.b.program.inputs.append(Input(outer.path, outer.facts))
        return Library(outer.facts.reference or outer.path)

    def _scalar(self, outer: Outer) -> tuple[ir.Var, Scalar]:
        type_name = outer.facts.type_name
        python = type_name in _PYTHON_SCALARS
        if not python and not type_name.startswith("numpy."):
            raise Unsupported(f"`{outer.path}` is a {type_name}, not a plain number")
        dtype = _PYTHON_SCALARS[type_name] if python else supported(outer.facts.dtype)
        var = self.b.program.variable(_short(outer.path), dtype)
        if dtype == ir.INT:
            self.b.symbols[var] = PROLOGUE
        return var, Scalar(var, python)

    def _array(self, outer: Outer) -> ir.Buffer:
        found = outer.facts
        if found.type_name != "numpy.ndarray" or not found.shape:
            kind = found.type_name if found.shape else "an array with no dimensions"
            raise Unsupported(f"`{outer.path}` is {kind}, not a plain NumPy array")
        return self._buffer(outer.path, supported(found.dtype), found.shape)

    def _buffer(self, path: str, dtype: str, shape: tuple[int, ...]) -> ir.Buffer:
        buffer = self.b.host_buffer(_short(path), dtype, [*shape], PROLOGUE)
        self.b.read_shape(buffer, PROLOGUE)
        return buffer

    def _sequence(self, outer: Outer) -> Value:
        length = (outer.facts.shape or (0,))[0]
        if length > LONGEST_SEQUENCE:
            raise Unsupported(
                f"`{outer.path}` has {length} items; kernels need it to be a NumPy array"
            )
        items = [Outer(f"{outer.path}[{at}]", outer.facts.items[str(at)]) for at in range(length)]
        kind = ListOf if outer.facts.type_name == "builtins.list" else tuple
        return kind(self.resolve(item) for item in items)

    def member(self, owner: Outer, name: str) -> Value:
        found = owner.facts.items.get(name)
        if found is None or owner.facts.kind not in ("object", "module", "class"):
            raise Unsupported(
                f"`{name}` of `{owner.path}`, a {owner.facts.type_name}, is not compiled"
            )
        if found.type_name in ("builtins.property", "functools.cached_property"):
            raise Unsupported(f"`{owner.path}.{name}` is a property")
        member = Outer(f"{owner.path}.{name}", found)
        if found.kind != "function" or found.file is None:
            return self.resolve(member)
        if found.type_name == "builtins.staticmethod":
            return replace(member, facts=replace(found, wrapped=False))
        is_method = owner.facts.kind == "object" and (found.reference or "").endswith(f".{name}")
        return replace(member, receiver=owner) if is_method else self.resolve(member)

    def item(self, owner: Outer, key: object) -> Value:
        found: facts.Value | None = owner.facts.items.get(repr(key))
        if found is None or owner.facts.type_name != "builtins.dict":
            raise Unsupported(f"`{owner.path}`, a {owner.facts.type_name}, is subscripted")
        return self.resolve(Outer(f"{owner.path}[{key!r}]", found))

    def _may_change(self, outer: Outer) -> bool:
        """Whether this is a variable that holds a function, rather than an import or a `def`."""
        path, found = outer.path, outer.facts
        if path in self.b.parameters or not (path.isidentifier() or path.endswith(")")):
            return True
        renamed = not (found.reference or "").endswith("." + _short(path).strip("')"))
        return found.kind == "function" and renamed


def _short(path: str) -> str:
    return path.rpartition(", ")[2].removeprefix("self.")
