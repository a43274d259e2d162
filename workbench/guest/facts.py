"""Describe live values as plain data, in the shape of `ports.facts.Value`."""

from __future__ import annotations

import dis
import inspect
import os
import sys
import types
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

MAX_DEPTH = 6
MAX_ITEMS = 64

Facts = dict[str, Any]


def describe_scope(scope: Mapping[str, object], project: str) -> dict[str, Facts]:
    """Facts for each named value. Arrays that may share memory get the same `alias_group`."""
    describer = _Describer(project)
    described = {name: describer.describe(value, ()) for name, value in scope.items()}
    describer.group_aliases()
    return described


def outer_values(function: types.FunctionType) -> dict[str, object]:
    """The globals and closure variables that a function, or code nested in it, names."""
    values = {
        name: function.__globals__[name]
        for name in _global_names(function.__code__)
        if name in function.__globals__
    }
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            values[name] = cell.cell_contents
        except ValueError:  # not bound yet
            continue
    return values


def project_path(file: str | None, project: str) -> str | None:
    """`file` relative to the project, or None if it is not the user's own code."""
    if not file or not os.path.isfile(file):
        return None
    relative = os.path.relpath(os.path.realpath(file), os.path.realpath(project))
    parts = relative.split(os.sep)
    installed = "site-packages" in parts or "dist-packages" in parts
    return None if parts[0] == os.pardir or installed else relative


def _global_names(code: types.CodeType) -> Iterator[str]:
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME", "STORE_GLOBAL"):
            yield instruction.argval
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _global_names(constant)


def _is_a(value: object, module: str, name: str) -> bool:
    """`isinstance` that never imports a library which the program has not imported."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


class _Describer:
    def __init__(self, project: str) -> None:
        self.project = project
        self.arrays: list[tuple[Any, Facts]] = []

    def describe(self, value: Any, parents: tuple[int, ...]) -> Facts:
        cls = type(value)
        facts: Facts = {"type_name": f"{cls.__module__}.{cls.__qualname__}"}
        members = self._classify(value, facts)
        if id(value) not in parents and len(parents) < MAX_DEPTH:
            inside = (*parents, id(value))
            facts["items"] = {name: self.describe(member, inside) for name, member in members}
        return facts

    def group_aliases(self) -> None:
        for index, (array, facts) in enumerate(self.arrays):
            for earlier, earlier_facts in self.arrays[:index]:
                if sys.modules["numpy"].may_share_memory(array, earlier):
                    facts["alias_group"] = earlier_facts.setdefault("alias_group", index)

    def _classify(self, value: Any, facts: Facts) -> Iterable[tuple[str, object]]:
        """Fill in the value's own facts, and return the members to describe in turn."""
        if value is None or isinstance(value, (str, bytes)):
            facts["kind"] = "none" if value is None else "string"
        elif _is_a(value, "numpy", "generic"):
            facts.update(kind="scalar", dtype=str(value.dtype))
        elif isinstance(value, (bool, int, float, complex)):
            facts["kind"] = "scalar"
        elif _is_a(value, "numpy", "ndarray"):
            facts.update(kind="array", dtype=str(value.dtype), shape=value.shape)
            facts.update(strides=value.strides, writeable=bool(value.flags.writeable))
            self.arrays.append((value, facts))
        elif _is_a(value, "scipy.sparse", "spmatrix") or _is_a(value, "scipy.sparse", "sparray"):
            facts.update(kind="sparse", dtype=str(value.dtype), shape=value.shape)
        elif _is_a(value, "pandas", "DataFrame"):
            facts.update(kind="frame", shape=value.shape)
            return [(repr(label), column) for label, column in value.iloc[:, :MAX_ITEMS].items()]
        elif _is_a(value, "pandas", "Series"):
            facts.update(kind="series", dtype=str(value.dtype), shape=value.shape)
        elif isinstance(value, (list, tuple)):
            facts.update(kind="sequence", shape=(len(value),))
            return [(str(index), item) for index, item in enumerate(value[:MAX_ITEMS])]
        elif isinstance(value, dict):
            facts.update(kind="mapping", shape=(len(value),))
            return [
                (repr(key), value[key]) for key, _ in zip(value, range(MAX_ITEMS), strict=False)
            ]
        elif isinstance(value, types.ModuleType):
            facts.update(kind="module", reference=value.__name__)
            facts["file"] = project_path(vars(value).get("__file__"), self.project)
            if facts["file"]:
                return [item for item in vars(value).items() if not item[0].startswith("__")]
        elif isinstance(value, type):
            facts.update(kind="class", reference=f"{value.__module__}.{value.__qualname__}")
            return self._class_members(value).items()
        else:
            return self._classify_other(value, facts)
        return ()

    def _classify_other(self, value: Any, facts: Facts) -> Iterable[tuple[str, object]]:
        cls = type(value)
        if hasattr(cls, "__dlpack__") and hasattr(cls, "shape"):
            facts.update(kind="tensor", dtype=str(value.dtype), shape=tuple(value.shape))
            return ()
        members = self._class_members(cls)
        if not members and callable(value) and hasattr(value, "__name__"):
            return self._classify_function(value, facts)
        facts["kind"] = "object"
        if not members and cls is not types.SimpleNamespace and cls.__module__ != "argparse":
            return ()
        for name, member in list(members.items()):
            if isinstance(member, types.MemberDescriptorType) and hasattr(value, name):  # a slot
                members[name] = getattr(value, name)
        return {**members, **getattr(value, "__dict__", {})}.items()

    def _classify_function(self, value: Any, facts: Facts) -> Iterable[tuple[str, object]]:
        module = getattr(value, "__module__", None)
        if module is None and _is_a(value, "numpy", "ufunc"):
            in_numpy = getattr(sys.modules["numpy"], value.__name__, None) is value
            module = "numpy" if in_numpy else "scipy.special"
        name = getattr(value, "__qualname__", value.__name__)
        facts.update(kind="function", reference=f"{module}.{name}")
        plain = inspect.unwrap(value)
        if not isinstance(plain, types.FunctionType):
            return ()
        file = project_path(plain.__code__.co_filename, self.project)
        if file is None:
            return ()
        facts.update(file=file, line=plain.__code__.co_firstlineno, wrapped=plain is not value)
        return outer_values(plain).items()

    def _class_members(self, cls: type) -> dict[str, object]:
        """Attributes and methods that the user's own classes give to `cls`."""
        members: dict[str, object] = {}
        for base in reversed(cls.__mro__):
            module = sys.modules.get(base.__module__)
            if project_path(getattr(module, "__file__", None), self.project):
                members.update(vars(base))
        for bookkeeping in ("__dict__", "__weakref__", "__dataclass_fields__", "__annotations__"):
            members.pop(bookkeeping, None)
        return members
