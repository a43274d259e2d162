"""Switches for functions that cannot call one themselves: Numba's, and an installed package's."""

import functools
import inspect
import sys
from collections.abc import Callable, Sequence
from types import FunctionType, MethodType, ModuleType
from typing import Any


class BeforeCompiled:
    """Tries the port, and then the function that it wraps."""

    def __init__(self, switch: Any, compiled: Any) -> None:
        functools.update_wrapper(self, compiled, updated=())
        self._switch, self._compiled = switch, compiled
        self._signature = inspect.signature(compiled)
        self._function = getattr(compiled, "py_func", compiled)  # itself, if it is plain Python

    def __call__(self, /, *args: Any, **options: Any) -> Any:
        bound = self._signature.bind(*args, **options)
        bound.apply_defaults()
        function, own = self._function, dict(bound.arguments)
        cells = (cell.cell_contents for cell in function.__closure__ or ())
        own.update(zip(function.__code__.co_freevars, cells, strict=True))
        ported = self._switch.on and self._switch.run(function.__code__, own, function.__globals__)
        return ported.result if ported else self._compiled(*args, **options)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._compiled, name)  # so other compiled functions can still call it

    def __reduce__(self) -> Any:
        is_plain = self._compiled is self._function
        return self._function.__qualname__ if is_plain else self._compiled.__reduce__()


def attach(switch: Any, place: str, on_failure: Callable[[str], None]) -> None:
    """`place` is MODULE:FUNCTION. The module is not imported for this."""
    name, _, function = place.partition(":")

    def wrap(module: ModuleType) -> None:
        try:
            _wrap(switch, module, function)
        except (AttributeError, KeyError, StopIteration, ValueError):
            on_failure(f"{name} has no function {function} that a port can stand in for")

    if name in sys.modules:
        wrap(sys.modules[name])
    else:
        sys.meta_path.insert(0, _AfterImport(name, wrap))


def _wrap(switch: Any, module: ModuleType, name: str) -> None:
    *classes, own_name = name.split(".")
    owner = functools.reduce(getattr, classes, module)
    member = vars(owner)[own_name]
    kind = type(member) if isinstance(member, staticmethod | classmethod) else None
    outer = member.__func__ if kind else member
    if hasattr(outer, "__wrapped__") and not hasattr(outer, "py_func"):  # under decorators
        function = inspect.unwrap(outer)
        holder = inspect.unwrap(outer, stop=lambda each: vars(each)["__wrapped__"] is function)
        cell = next(each for each in holder.__closure__ or () if each.cell_contents is function)
        cell.cell_contents = BeforeCompiled(switch, function)
        return
    if type(getattr(outer, "py_func", outer)) is not FunctionType:
        raise ValueError(name)
    wrapper = BeforeCompiled(switch, outer)
    setattr(owner, own_name, kind(wrapper) if kind else wrapper)
    for other in () if classes else list(sys.modules.values()):  # that imported it by name
        namespace = vars(other) if type(other) is ModuleType else {}
        namespace.update({key: wrapper for key, each in [*namespace.items()] if each is outer})


class _AfterImport:
    """Leaves finding and loading to Python, and then calls `then`."""

    def __init__(self, name: str, then: Callable[[ModuleType], None]) -> None:
        self._name, self._then = name, then

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> Any:
        later = sys.meta_path[sys.meta_path.index(self) + 1 :] if name == self._name else []
        spec: Any = next(filter(None, (each.find_spec(name, path, target) for each in later)), None)
        if spec is None or spec.loader is None:
            return None
        spec.loader = _Loader(spec.loader, self._then)
        return spec


class _Loader:
    def __init__(self, loader: Any, then: Callable[[ModuleType], None]) -> None:
        self._loader, self._then = loader, then

    def exec_module(self, module: Any) -> None:
        self._loader.exec_module(module)
        module.__loader__ = module.__spec__.loader = self._loader
        self._then(module)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)
