"""Guards that know a function, a class or a module by what it is, whatever it is called.

Each one looks closely at a value when it first meets it. After that a call costs it a few
comparisons of identity.
"""

import ast
import builtins
import contextlib
import functools
import itertools
import operator
import os
import sys
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from types import BuiltinFunctionType, CodeType, FunctionType, MemberDescriptorType, ModuleType
from typing import Any, TypeVar

from ports.source.digests import Definition, definitions_at, digest, unused_special_methods
from workbench.apply.runtime.running import Origin, source_of

Saved = Mapping[str, bytes]
Found = TypeVar("Found")
_ABSENT: Any = object()
_NOTHING: Mapping[str, Any] = {}
_REMEMBERED = 64
_LIBRARY_FOLDERS = ("site-packages", "dist-packages", os.path.dirname(functools.__file__))
own_packages = {__name__.partition(".")[0]}  # and those installed ones that ports were made from


class Unlike(Exception):
    """`is_edit`: the code has changed, as opposed to a call that brings other code with it."""

    def __init__(self, reason: str, is_edit: bool = False) -> None:
        super().__init__(reason)
        self.is_edit = is_edit


def once_each(examine: Callable[[Any], Found]) -> Callable[[Any], Found]:
    """A cache that goes by identity: two code objects can be equal, yet from different text."""
    known: dict[int, tuple[Any, Found]] = {}

    def remembered(value: Any) -> Found:
        if (found := known.get(id(value))) is None:
            if len(known) >= _REMEMBERED:
                known.clear()
            found = known[id(value)] = value, examine(value)
        return found[1]

    return remembered


class Guard:
    def __init__(self, origin: Origin, saved: Saved) -> None:
        self.origin = origin
        self.name: str = origin.get("name", "")
        self.inner = [
            (key, _GUARDS[each["is"]](each, saved)) for key, each in origin.get("uses", {}).items()
        ]
        self._passed = _ABSENT

    def check(self, value: Any) -> None:
        """Raises Unlike."""
        raise NotImplementedError

    def check_each(self, values: Iterable[Any]) -> None:
        for value in values:
            self.check(value)

    def check_inner(
        self, values: Mapping[Any, Any], outer: Mapping[Any, Any], defined: Container[Any] = ()
    ) -> None:
        """The source alone decides what a `defined` key holds, so a difference there is an edit."""
        for key, guard in self.inner:
            value = values[key] if key in values else outer.get(key, _ABSENT)
            try:
                if value is not _ABSENT:
                    guard.check(value)
                elif not guard.origin.get("optional"):
                    raise Unlike(f"`{key}` is gone")
            except Unlike as unlike:
                unlike.is_edit |= "bound by" in guard.origin or key in defined
                raise

    def other(self) -> Unlike:
        return Unlike(f"something else has taken the place of {self.name}")


class Scope(Guard):
    """The names that a piece of code takes from around it."""

    def __init__(self, origin: Origin, saved: Saved) -> None:
        super().__init__(origin, saved)
        self._builtins = origin.get("builtins", [])
        self._fetch_builtins = operator.attrgetter("__name__", *self._builtins)

    def check_names(self, own: Mapping[str, Any], outer: Mapping[str, Any]) -> None:
        if self._builtins:
            self._check_builtins(own, outer)
        self.check_inner(own, outer)

    def _check_builtins(self, own: Mapping[str, Any], outer: Mapping[str, Any]) -> None:
        for name in self._builtins:
            if name in outer or name in own:
                raise Unlike(f"`{name}` is no longer Python's own", True)
        if (found := self._fetch_builtins(builtins)) != self._passed:
            if replaced := [n for n in self._builtins if _is_stand_in(builtins, n)]:
                raise Unlike(f"`{replaced[0]}` is no longer Python's own", True)
            self._passed = found


class Function(Scope):
    def __init__(self, origin: Origin, saved: Saved) -> None:
        super().__init__(origin, saved)
        self._saved = saved
        self._type = origin.get("type", "function")
        self._is_plain = self._type == "function" and not origin.get("wrappers")
        self._literal_defaults = once_each(self._examine)
        self._last: tuple[Any, Any] = None, None  # the code that passed last, with those defaults

    def check(self, value: Any) -> None:
        if not (self._is_plain and type(value) is FunctionType):
            value = self._unwrapped(value)
        code, literals = self._last
        if value.__code__ is not code:
            if type(literals := self._literal_defaults(code := value.__code__)) is tuple:
                raise Unlike(*literals)
            self._last = code, literals
        if literals and _defaults(value, literals) != literals:
            raise Unlike(f"a default of {self.name} has changed", True)
        own = closure_of(value) if value.__closure__ else _NOTHING
        if self._builtins:
            self._check_builtins(own, value.__globals__)
        if self.inner:
            self.check_inner(own, value.__globals__)

    def _unwrapped(self, value: Any) -> FunctionType:
        """The function under a property, Numba, or as many wrappers as its `def` has decorators."""
        value = _without_switch(value)
        if type(value).__name__ != self._type:
            raise self.other()
        value = value.fget if isinstance(value, property) else value
        for _ in range(self.origin.get("wrappers", 0)):
            value = _without_switch(getattr(value, "__wrapped__", value))
        if type(value) is not FunctionType:
            raise self.other()
        return value

    def _examine(self, code: CodeType) -> Any:
        """The defaults that the port may have built in, or else the arguments for `Unlike`."""
        if code.co_name != self.name.rpartition(".")[2]:
            return self.other().args
        is_namesake = getattr(code, "co_qualname", self.name) == self.name
        if (source := source_of(code, self._saved.values())) is None:
            return f"{self.name} is not the one in the source", is_namesake
        found = definitions_at(source.tree, code.co_name, code.co_firstlineno)
        if digest(*found) != (expected := self.origin["digest"]):
            is_home = os.path.basename(code.co_filename) == os.path.basename(self.origin["file"])
            is_edit = is_namesake and is_home and not source.defines(code.co_name, expected)
            return f"{self.name} has changed", is_edit
        return dict(_written_defaults(found[0])) if len(found) == 1 else {}


class Library(Guard):
    """A library's function or class, or an object that was imported from one."""

    def check(self, value: Any) -> None:
        if value is not self._passed:
            if not self._is_it(value):
                raise self.other()
            self._passed = value

    def _is_it(self, value: Any) -> bool:
        if "instance" in self.origin:
            return bool(type(value).__name__ == self.origin["type"])
        owner, _, name = self.name.rpartition(".")
        if (module := sys.modules.get(owner)) and getattr(module, name, None) is value:
            return not _is_stand_in(module, name)
        # A method has no such name, and another version may keep the function elsewhere.
        name = getattr(value, "__qualname__", None) or getattr(value, "__name__", "")
        home = getattr(value, "__module__", None) or self.name
        is_alike = home.partition(".")[0] == self.name.partition(".")[0]
        is_own = type(value) is FunctionType and _is_own(value, self.name)
        is_alike &= type(value).__name__ == self.origin["type"]
        return is_alike and self.name.endswith(f".{name}") and not is_own


class LibraryModule(Guard):
    """With the functions in it that the code calls."""

    def __init__(self, origin: Origin, saved: Saved) -> None:
        super().__init__(origin, saved)
        self._first_names: dict[str, object] = {}
        self._passed = _ABSENT, None, None  # the module, how to fetch those, and what they were

    def check(self, value: Any) -> None:
        module, fetch, functions = self._passed
        if value is module and fetch(value) == functions:
            return
        if not isinstance(value, ModuleType) or value.__name__ != self.name:
            raise self.other()
        paths = [path for path in self.origin.get("calls", ()) if self._examine(value, path)]
        fetch = operator.attrgetter("__name__", *paths)
        self._passed = value, fetch, fetch(value)

    def _examine(self, module: ModuleType, path: str) -> bool:
        *owners, name = path.split(".")
        try:
            owner = functools.reduce(getattr, owners, module)
            own_name = getattr(getattr(owner, name), "__name__", None)
        except (AttributeError, ImportError):  # in a branch that never runs
            return False
        if not isinstance(owner, ModuleType):
            return False
        if _is_stand_in(owner, name) or self._first_names.setdefault(path, own_name) != own_name:
            raise Unlike(f"{self.name}.{path} has been replaced", True)
        return True


class Module(Guard):
    """One of the program's own."""

    def check(self, value: Any) -> None:
        if not isinstance(value, ModuleType):
            raise self.other()
        self.check_inner(vars(value), {})


class Class(Guard):
    def check(self, value: Any) -> None:
        if not isinstance(value, type):
            raise self.other()
        members = self._members(value)
        self.check_inner(members, _NOTHING, members)

    def _members(self, cls: type) -> dict[str, Any]:
        """Those that the port uses. The class is looked at again if it has gained or lost any."""
        spaces = [vars(base) for base in cls.__mro__]
        if (state := (cls, *map(len, spaces))) != self._passed:
            self._examine(cls, {key: _in_class(cls, key) for space in spaces for key in space})
            self._passed = state
        return {key: m for key, _ in self.inner if (m := _in_class(cls, key)) is not _ABSENT}

    def _examine(self, cls: type, members: Mapping[str, Any]) -> None:
        if not _goes_by(cls, self.name):
            raise self.other()
        if "fields" in self.origin and _fields(cls) != self.origin["fields"]:
            raise Unlike(f"the fields of {self.name} have changed", True)
        known = {*self.origin.get("uses", ()), *unused_special_methods(self.origin["is"])}
        for name, member in members.items():
            is_special = name.startswith("__") and name.endswith("__") and name not in known
            member = getattr(member, "__func__", member) if is_special else member
            if is_special and type(member) is FunctionType and _is_own(member, ""):
                raise Unlike(f"{self.name} has gained the method {name}", True)
            if isinstance(member, property) and name in self.origin.get("data", ()):
                raise Unlike(f"{self.name}.{name} has become a property", True)


class Instance(Class):
    def check(self, value: Any) -> None:
        members, own = self._members(type(value)), {}
        attributes = getattr(value, "__dict__", ())
        for key, _ in self.inner:
            if type(members.get(key)) is MemberDescriptorType:
                own[key] = getattr(value, key, _ABSENT)
            elif key in attributes and not isinstance(members.get(key), property):
                own[key] = attributes[key]
        self.check_inner(own, members, members.keys() - own.keys() if own else members)

    def check_each(self, values: Iterable[Any]) -> None:
        """For the code in a class, one of its objects stands for the rest."""
        examples = dict(zip(map(type, values), values, strict=True))
        super().check_each(examples.values())
        spaces = map(getattr, values, itertools.repeat("__dict__"), itertools.repeat(()))
        own = set().union(*spaces) if self.inner else ()
        for key, guard in self.inner:
            if not all(isinstance(_in_class(cls, key), _CODE) for cls in examples):
                guard.check_each(list(map(operator.attrgetter(key), values)))
            elif key in own:
                return super().check_each(values)


class Items(Guard):
    """A list, tuple or dict with something of its own at each of some keys."""

    def check(self, value: Any) -> None:
        if isinstance(value, list | tuple):
            if list(getattr(value, "_fields", ())) != self.origin.get("fields", []):
                raise Unlike("a named tuple has other fields", type(value).__name__ == self.name)
            value = {key: value[key] for key, _ in self.inner if key < len(value)}
        self.check_inner(value if isinstance(value, dict) else {}, {})

    def check_each(self, values: Iterable[Any]) -> None:
        examples = dict(zip(map(type, values), values, strict=True))
        super().check_each(values if self.inner else examples.values())


class Each(Guard):
    """A list, tuple or dict of any length, where each item passes one of the inner guards."""

    def check(self, value: Any) -> None:
        if not isinstance(value, list | tuple | dict):
            raise Unlike(f"a {type(value).__name__} has taken the place of a list or dict")
        items = value.values() if isinstance(value, dict) else value
        if len(self.inner) == 1:
            self.inner[0][1].check_each(items)
            return
        for item in items:
            any_passes((guard.check for _, guard in self.inner), item)


class Parts(Guard):
    """A bound method or a `partial`."""

    def check(self, value: Any) -> None:
        if type(value).__name__ != self.name:
            raise self.other()
        self.check_inner({key: getattr(value, key) for key, _ in self.inner}, {})


class Data(Guard):
    """An item without code, among others that have some."""

    def check(self, value: Any) -> None:
        if type(value).__name__ != self.name:
            raise self.other()


def any_passes(checks: Iterable[Callable[..., None]], *arguments: Any) -> None:
    faults = []
    for check in checks:
        try:
            return check(*arguments)
        except Unlike as unlike:
            faults.append((unlike.is_edit, str(unlike)))
    is_edit, reason = max(faults)
    raise Unlike(reason, is_edit)


def closure_of(function: FunctionType) -> dict[str, Any]:
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # not bound yet
            values[name] = cell.cell_contents
    bases: Any = getattr(values.get("__class__"), "__bases__", ())
    return values | {"super": bases[0]} if len(bases) == 1 else values


def _without_switch(value: Any) -> Any:
    return value.__wrapped__ if type(value).__name__ == "BeforeCompiled" else value


def _written_defaults(definition: Definition) -> Iterator[tuple[int | str, Any]]:
    """The constant ones with their types, by place or by keyword."""
    given = definition.args
    keywords = zip((each.arg for each in given.kwonlyargs), given.kw_defaults, strict=True)
    for key, node in [*enumerate(given.defaults), *keywords]:
        with contextlib.suppress(ValueError, TypeError):
            hash(value := ast.literal_eval(node or ast.Name("")))
            yield key, (type(value), value)  # type: ignore[misc]


def _defaults(function: FunctionType, keys: Iterable[int | str]) -> dict[int | str, Any]:
    given: dict[Any, Any] = dict(enumerate(function.__defaults__ or ()))
    given.update(function.__kwdefaults__ or {})
    return {key: (type(given[key]), given[key]) for key in keys if key in given}


def _in_class(cls: type, name: str) -> Any:
    for base in cls.__mro__:
        if name in base.__dict__:
            return base.__dict__[name]
    return _ABSENT


def _fields(cls: type) -> list[str]:
    if hasattr(cls, "__dataclass_fields__"):
        return [field.name for field in sys.modules["dataclasses"].fields(cls)]
    return list(getattr(cls, "_fields", ()))


def _goes_by(cls: type, dotted: str) -> bool:
    """A script's classes are in `__main__`, and under its file's name when it is imported."""
    main = os.path.basename(getattr(sys.modules.get("__main__"), "__file__", None) or "")
    name = cls.__module__.rpartition(".")[2]
    is_main = name in ("__main__", "__mp_main__")
    expected = dotted.removesuffix(f".{cls.__qualname__}").rpartition(".")[2]
    is_home = expected in ("__main__", "__mp_main__", name) or (
        is_main and main == f"{expected}.py"
    )
    return is_home and dotted.endswith(f".{cls.__qualname__}")


def _is_own(function: FunctionType, library: str) -> bool:
    """Whether it is the program's, rather than part of that or another library, or generated."""
    package = str(function.__globals__.get("__name__")).partition(".")[0]
    file = function.__code__.co_filename
    if package == library.partition(".")[0]:
        return False
    if library:  # some libraries make their functions from text
        is_generated = file.startswith("<") and package != "__main__"
    else:  # as dataclasses do, in the program's own modules
        is_generated = file.startswith(("<string>", "<attrs"))
    is_installed = file.startswith("<frozen") or any(f in file for f in _LIBRARY_FOLDERS)
    return not is_generated and (package in own_packages or not is_installed)


def _is_stand_in(module: Any, name: str) -> bool:
    """Whether the program has put something of its own into a library."""
    value = getattr(module, name)
    if type(value) is FunctionType:
        return _is_own(value, module.__name__)
    if type(value) is BuiltinFunctionType and module.__name__ in ("builtins", "math", "cmath"):
        return value.__name__ != name
    return type(value).__module__ == "unittest.mock"


_CODE = (FunctionType, property, staticmethod, classmethod)
_GUARDS: dict[str, type[Guard]] = {
    "function": Function,
    "class": Class,
    "instance": Instance,
    "module": Module,
    "library": Library,
    "library module": LibraryModule,
    "items": Items,
    "each": Each,
    "parts": Parts,
    "data": Data,
}
