"""Runs a `cupy` port: the user's own statements, in which each array operation is an island.

    spec = gpu.value(gpu(rfft)(gpu(gather) * window, axis=1))

`gpu(x)` is `x` as an operand. What is done to it runs on the GPU if the port's table has that
operation, and else, or if CuPy raises, as it did in the program. Variables hold the program's own
kind of values throughout: `gpu.value` gives a real array, whose elements come when they are needed.
"""

import collections
import functools
import math
import operator
import types
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import cupy as cp
import numpy as np

from ports.runtime.cupy_calls import CupyCall, OnGpu
from ports.runtime.cupy_functions import (
    checked_item,
    checked_store,
    elementwise,
    floor_divide,
    remainder,
    sparse_product,
)
from ports.runtime.device_host import DeviceHostCode
from ports.runtime.device_islands import _is_watched
from ports.runtime.islands import HostCode
from ports.runtime.like_numpy import _is_sparse, computing_like_numpy
from ports.runtime.reach import (
    _ABOUT_ARRAY,
    _SCALARS,
    _is_basic_index,
    _is_collection,
    _is_plain_key,
    _stored_in,
    is_lazy_or_plain,
)
from ports.runtime.room import DeviceRoom

FEWEST_ELEMENTS = 64  # NumPy is quicker with fewer, unless they are on the device already
_SMALL_BYTES = 1 << 16  # an array that takes no longer to bring back than one of its elements
_SYMBOLS = {
    "+": "add", "-": "sub", "*": "mul", "/": "truediv", "//": "floordiv", "%": "mod", "**": "pow",
    "@": "matmul", "&": "and", "|": "or", "^": "xor", "<<": "lshift", ">>": "rshift",
}  # fmt: skip
_COMPARISONS, _UNARY = ("eq", "ne", "lt", "le", "gt", "ge"), ("neg", "pos", "invert", "abs")
_EXACT = {"mod": remainder, "floordiv": floor_divide}
_ITEM, _STORE = OnGpu(checked_item, "a key"), OnGpu(checked_store, "a key values", "writes")
_FILL = OnGpu(checked_store, "a key values", "fills")
_ONLY_READING = (print, float, int, complex, bool, str, repr, format, min, max, round, np.save)
_ONLY_MOVING = (len, isinstance, type, id, enumerate, zip, reversed, range)
_MOVING_METHODS = frozenset({"append", "insert", "pop", "copy", "get", "items", "keys", "values"})


def _special(name: str) -> Any:
    return getattr(operator, f"__{name}__")


def _updating(name: str) -> Any:
    return lambda x1, x2: _EXACT[name](x1, x2, x1) if name in _EXACT else _special(f"i{name}")(x1, x2)


_OPERATORS = {
    **{
        _special(name): OnGpu(elementwise(_EXACT.get(name, _special(name))), "x1 x2")
        for name in (*_SYMBOLS.values(), *_COMPARISONS, *_UNARY)
    },
    **{_special(f"i{name}"): OnGpu(_updating(name), "x1 x2", "writes") for name in _SYMBOLS.values()},
    operator.matmul: OnGpu(sparse_product, "x1 x2"),
    abs: OnGpu(elementwise(abs), "x1"),
}


def _held(operand: Any) -> Any:
    """A host value, or one with CuPy arrays in it that nothing else refers to."""
    return _held_by(operand) if type(operand) is Operand else operand


def _key(key: Any) -> Any:
    if type(key) is tuple:
        return tuple(map(_key, key))
    if type(key) is slice:
        return slice(_held(key.start), _held(key.stop), _held(key.step))
    return _held(key)


class Operand:
    __slots__ = ("_held", "_host")
    __array_ufunc__ = None  # so NumPy's scalars leave their operators to it

    def __getattribute__(self, name: str) -> Any:
        host = _host_of(self)
        return host(host.attribute(_held_by(self), name))

    def __setattr__(self, name: str, value: Any) -> None:
        _host_of(self).set_attribute(_held_by(self), name, _held(value))

    def __getitem__(self, key: Any) -> Any:
        host = _host_of(self)
        return host(host.item(_held_by(self), _key(key)))

    def __setitem__(self, key: Any, value: Any) -> None:
        _host_of(self).set_item(_held_by(self), _key(key), _held(value))

    def __call__(self, /, *args: Any, **options: Any) -> Any:
        host, options = _host_of(self), {name: _held(value) for name, value in options.items()}
        return host(host.call(_held_by(self), list(map(_held, args)), options))

    def __bool__(self) -> bool:
        held = _held_by(self)
        is_plain = type(held) in _SCALARS or _is_collection(held)
        return bool(held) if is_plain else _host_of(self).on_host(bool, [held], {})  # type: ignore[no-any-return]


_held_by, _host_of = (vars(Operand)[name].__get__ for name in Operand.__slots__)
_hold, _belong = (vars(Operand)[name].__set__ for name in Operand.__slots__)


def _operator_method(function: Any, is_reflected: bool = False) -> Any:
    def method(operand: Operand, *other: Any) -> Any:
        host, args = _host_of(operand), [_held_by(operand), *map(_held, other)]
        return host(host.operate(function, args[::-1] if is_reflected else args))

    return method


def _reading_method(function: Any) -> Any:
    return lambda self, *more: _host_of(self).on_host(function, [*map(_held, (self, *more))], {})


@functools.cache
def _give_operators() -> None:
    for name in (*_SYMBOLS.values(), *_COMPARISONS, *_UNARY):
        setattr(Operand, f"__{name}__", _operator_method(_special(name)))
    for name in _SYMBOLS.values():
        setattr(Operand, f"__r{name}__", _operator_method(_special(name), is_reflected=True))
        setattr(Operand, f"__i{name}__", _operator_method(_special(f"i{name}")))
    for function in (format, str, repr, operator.contains):
        setattr(Operand, f"__{function.__name__}__", _reading_method(function))


class _Method(collections.namedtuple("_Method", "array name")):
    """Of an array that may be on the device. On the host it is looked up when it is needed."""


class CupyHostCode(DeviceHostCode):
    """`table` has the counterpart of each library function, and by name of each array method.

    With `shares_variables`, the code assigns variables that other threads could see.
    """

    def __init__(self, *args: Any, table: Mapping[Any, Any], shares_variables: bool = False) -> None:
        super().__init__(*args)
        self._table, self._shares_variables = table, shares_variables
        self._is_allowed: bool | None = None  # unknown again after any call of the program's
        self._is_watched = self._has_run = False
        _give_operators()

    def run(self, names: Sequence[str], values: Sequence[Any]) -> Any:
        with DeviceRoom(), computing_like_numpy():
            return super().run(names, values)

    def __call__(self, value: Any) -> Any:
        operand = object.__new__(Operand)
        _hold(operand, value)
        _belong(operand, self)
        return operand

    def value(self, operand: Any) -> Any:
        value = self._real(_held(operand))
        if self._shares_variables:
            self._publish()
        return value

    def update(self, target: Any, symbol: str, operand: Any) -> Any:
        """The new value of a variable in `target += operand`."""
        function = _special(f"i{_SYMBOLS[symbol[:-1]]}")
        return self.value(self.operate(function, [target, _held(operand)]))

    def sum(self, terms: Iterable[Any], start: Any = 0) -> Any:
        terms, total = iter(terms), _held(start)
        numbers = []  # Python adds floats more exactly than one by one
        for term in map(_held, terms):
            if type(total) in _SCALARS and type(term) in _SCALARS:
                numbers.append(term)
            else:
                total = self.operate(operator.add, [sum(numbers, total) if numbers else total, term])
                numbers = []
        return self(sum(numbers, total) if numbers else total)

    def managed(self, manager: Any) -> Any:
        return _Watching(manager, self) if type(manager) is np.errstate else super().managed(manager)

    def uses_anything(self) -> bool:
        self._is_allowed = None
        return super().uses_anything()

    def attribute(self, owner: Any, name: str) -> Any:
        kind = type(owner)
        if kind is np.ndarray or kind is cp.ndarray:
            if name in _ABOUT_ARRAY or name in ("T", "real", "imag"):
                return getattr(self._real(owner) if name == "strides" else owner, name)
            if name in self._table:
                return _Method(owner, name)
        is_method = callable(getattr(kind, name, None)) and not hasattr(kind, "__getattr__")
        is_plain = kind in _SCALARS or kind in (types.ModuleType, super, type) or is_method
        owner = self._real(owner)
        if kind is super and isinstance(getattr(super(owner.__thisclass__, owner.__self_class__), name, None), property):
            is_plain = False
        if is_plain or _stored_in(owner, name) or (name in _ABOUT_ARRAY and _is_sparse(owner, "scipy")):
            return getattr(owner, name)
        if type(found := getattr(kind, name, None)) is property and found.fget:
            return self.call(found.fget, [owner], {})
        return self.on_host(getattr, [owner, name], {}, changes=True)

    def set_attribute(self, owner: Any, name: str, value: Any) -> None:
        owner, value = self._real(owner), self._real(value)
        self._publish()
        if type(owner) is np.ndarray or not _stored_in(owner, name):
            self.on_host(setattr, [owner, name, value], {}, changes=True)
        else:
            setattr(owner, name, value)

    def item(self, owner: Any, key: Any) -> Any:
        kind, parts = type(owner), key if type(key) is tuple else (key,)
        if _is_collection(owner) and all(map(_is_plain_key, parts)):
            return owner[key] if kind is not tuple else tuple.__getitem__(owner, key)
        if kind is np.ndarray and all(map(_is_basic_index, parts)) and not owner.dtype.hasobject:
            view = _view(owner, parts)
            if not view.ndim:
                self._copies.for_host(owner if owner.nbytes <= _SMALL_BYTES else view, False)
            return view if view.ndim else owner[key]
        is_array = kind is np.ndarray or kind is cp.ndarray
        return self._either(operator.getitem, _ITEM if is_array else None, [owner, key], {})

    def set_item(self, owner: Any, key: Any, value: Any) -> None:
        owner, parts = self._real(owner), key if type(key) is tuple else (key,)
        on_gpu = _STORE if type(owner) is np.ndarray else None
        if _is_collection(owner) and type(key) is not slice and all(map(_is_plain_key, parts)):
            value = self._real(value)
            self._publish()
            owner[key] = value
            return
        if on_gpu and all(map(_is_basic_index, parts)) and not owner.dtype.hasobject:
            view = _view(owner, parts)
            if type(value) is np.ndarray and value.__array_interface__ == view.__array_interface__:
                return  # after `a[i:j] += b`
            if view.ndim:
                owner, key, on_gpu = view, ..., _FILL
            else:
                owner, key = view[None], 0
        self._either(operator.setitem, on_gpu, [owner, key, value], {})

    def operate(self, function: Any, args: list[Any]) -> Any:
        if _SCALARS.issuperset(map(type, args)):
            return function(*args)
        on_gpu = self._table.get(function) or _OPERATORS[function]
        kinds = set(map(type, args))
        is_product = function is operator.matmul
        has_array = np.ndarray in kinds or cp.ndarray in kinds
        is_dense = is_product or not any(_is_sparse(each, "scipy") for each in args)
        is_update = on_gpu.access == "writes"
        if is_update and type(args[0]) not in (np.ndarray, cp.ndarray):
            if type(args[0]) not in _SCALARS:
                return self.on_host(function, args, {}, changes=True)
            function = _special(function.__name__[1:])
            return self.operate(function, args)
        return self._either(function, on_gpu if has_array and is_dense else None, args, {}, is_update)

    def call(self, function: Any, args: list[Any], options: dict[str, Any]) -> Any:
        if type(function) is functools.partial:
            return self.call(function.func, [*function.args, *args], function.keywords | options)
        if type(function) is _Method:
            on_host, on_gpu = getattr(np.ndarray, function.name), self._table[function.name]
            return self._either(on_host, on_gpu, [function.array, *args], options, True)
        if type(function).__hash__ and _is_known_by_identity(function):
            if found := self._table.get(function) or _OPERATORS.get(function):
                if type(found) is not OnGpu:  # it stands in on the host
                    return found(self, function, *self._real(args), **self._real(options))
                return self._either(function, found, args, options, True)
        args, options = self._real(args), self._real(options)
        if (copy := HostCode.outlined(self, function)) is not function:
            return copy(*args, **options)
        if function is sum and args and type(args[0]) in (list, tuple):
            return _held(self.sum(*args, **options))
        if _only_moves(function, args):
            self._publish()
            return function(*args, **options)
        self._copies.for_value(function, changes=True)
        return self.on_host(function, args, options, not any(function is f for f in _ONLY_READING))

    def on_host(self, function: Any, args: Any, options: Any, changes: bool = False) -> Any:
        args, options = self._real(args), self._real(options)
        if self._copies.mirrors:
            self._copies.for_value([args, options], changes)
        self._is_allowed = None
        return function(*args, **options)

    def _either(
        self, function: Any, on_gpu: Any, args: list[Any], options: Any, changes: bool = False
    ) -> Any:
        """`changes` is whether the host's function may change its arguments."""
        if on_gpu and self._pays(on_gpu, args, options) and self._allows():
            call = CupyCall(self._copies, self.outlined)
            try:
                result = call.run(on_gpu, args, options)
            except Exception as error:
                if call.has_called_back:
                    raise
                name = getattr(function, "__name__", "a call")
                self._switch.fell_back(name, str(error).partition("\n")[0])
                if isinstance(error, MemoryError):
                    self._copies.clear()
            else:
                if not self._has_run:
                    self._has_run = True
                    self._switch.ran(self._holder.__name__)
                return result
        if function is operator.setitem:
            self._copies.for_value(args[0], changes=True)
        return self.on_host(function, args, options, changes)

    def _pays(self, on_gpu: OnGpu, args: Sequence[Any], options: Mapping[str, Any]) -> bool:
        if on_gpu.access == "makes":
            shape = args[0] if args and type(args[0]) is tuple else args[:1]
            return not _SCALARS.issuperset(map(type, shape)) or type(shape[0]) is str or math.prod(shape) >= FEWEST_ELEMENTS
        return any(map(self._is_worth_sending, (*args, *options.values())))

    def _is_worth_sending(self, value: Any) -> bool:
        kind = type(value)
        if kind is np.ndarray:
            return value.size >= FEWEST_ELEMENTS or self._copies.is_newer_on_device(value)
        if kind is tuple or kind is list:
            return any(map(self._is_worth_sending, value[:8]))
        return kind is cp.ndarray or (kind not in _SCALARS and _is_sparse(value, "scipy"))

    def _allows(self) -> bool:
        """A GPU goes on where NumPy would act on a float error, or raise a warning."""
        if self._is_allowed is None:
            is_quiet = {"ignore", "warn"}.issuperset(np.geterr().values())
            self._is_allowed = is_quiet and self._switch.allows(self._holder.__name__, {}, {})
        if not self._copies.mirrors:
            self._is_watched = _is_watched()
        return bool(self._is_allowed)

    def _publish(self) -> None:
        """Before a store that another thread could see, or take as a sign to look at an array."""
        if self._is_watched:
            self._copies.clear()

    def _real(self, value: Any) -> Any:
        if type(value) is _Method:
            return getattr(self._real(value.array), value.name)
        return value if type(value) in _SCALARS else self._copies.on_host(value)


class _Watching:
    """Inside or after `np.errstate`, the GPU may be allowed, or no longer."""

    def __init__(self, manager: Any, host: CupyHostCode) -> None:
        self._manager, self._host = manager, host

    def __enter__(self) -> Any:
        self._host._is_allowed = None
        return self._manager.__enter__()

    def __exit__(self, *error: Any) -> Any:
        self._host._is_allowed = None
        return self._manager.__exit__(*error)


def _view(array: Any, parts: tuple[Any, ...]) -> Any:
    return array[parts if any(part is ... for part in parts) else (*parts, ...)]


def _is_known_by_identity(function: Any) -> bool:
    """Whether looking it up in a dict runs none of the program's code."""
    return type(function).__hash__ is object.__hash__ or type(function).__module__ == "builtins"


def _only_moves(function: Any, args: Sequence[Any]) -> bool:
    if type(function) is types.BuiltinMethodType and _is_collection(function.__self__):
        takes_key = function.__name__ in ("pop", "get", "insert") and args
        return function.__name__ in _MOVING_METHODS and (not takes_key or _is_plain_key(args[0]))
    if isinstance(function, type) and function.__bases__ == (tuple,):
        return "_fields" in vars(function)
    is_bar = isinstance(function, type) and function.__module__.startswith("tqdm.")
    is_mover = is_bar or any(function is each for each in _ONLY_MOVING)
    return is_mover and function is not range and all(map(is_lazy_or_plain, args))
