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

from ports.runtime.cupy_calls import CupyCall, OnGpu, real_value
from ports.runtime.cupy_functions import (
    checked_item,
    checked_store,
    elementwise,
    floor_divide,
    remainder,
)
from ports.runtime.device_host import DeviceHostCode
from ports.runtime.device_islands import _is_watched
from ports.runtime.fallback import Fallback
from ports.runtime.islands import HostCode, _parameters
from ports.runtime.like_numpy import _is_sparse, computing_like_numpy
from ports.runtime.operands import (
    _COMPARISONS,
    _SYMBOLS,
    _UNARY,
    _give_operators,
    _held,
    _special,
    operand_of,
)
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
_ROOM_FOR_TEMPORARIES = 8  # times the arguments
_MOST_MEMORY_FAILURES = 3  # in one call, the rest of which is then left to NumPy
_SMALL_BYTES = 1 << 16  # an array that takes no longer to bring back than one of its elements
_ARRAYS, _NOT_NUMBERS = {np.ndarray, cp.ndarray}, {str, bytes, type(None)}
_EXACT = {"mod": remainder, "floordiv": floor_divide}
_ITEM, _STORE = OnGpu(checked_item, "a key"), OnGpu(checked_store, "a key values", "writes")
_FILL = OnGpu(checked_store, "a key values", "fills")
_ONLY_READING = (
    print, float, int, complex, bool, str, repr, format, min, max, round, np.save, np.savetxt,
    np.savez, np.savez_compressed,
)  # fmt: skip
_ONLY_MOVING: tuple[Any, ...] = (len, isinstance, type, id, enumerate, zip, reversed, range)
_MOVING_METHODS = frozenset({"append", "insert", "pop", "copy", "get", "items", "keys", "values"})


def _updating(name: str) -> Any:
    return lambda x1, x2: (
        _EXACT[name](x1, x2, x1) if name in _EXACT else _special(f"i{name}")(x1, x2)
    )


_OPERATORS = {
    **{
        _special(name): OnGpu(elementwise(_EXACT.get(name, _special(name))), "x1 x2")
        for name in (*_SYMBOLS.values(), *_COMPARISONS, *_UNARY)
    },
    **{
        _special(f"i{name}"): OnGpu(_updating(name), "x1 x2", "writes")
        for name in _SYMBOLS.values()
    },
    operator.matmul: OnGpu(operator.matmul, "x1 x2"),
    abs: OnGpu(elementwise(abs), "x1"),
}


class _Method(collections.namedtuple("_Method", "array name")):
    """Of an array that may be on the device. On the host it is looked up when it is needed."""


class CupyHostCode(DeviceHostCode):
    """`table` has the counterpart of each library function, and by name of each array method.

    With `shares_variables`, the code assigns variables that other threads could see. `streamed` is
    a compiled port of the region, which can take arrays that are too large in slabs of rows.
    """

    def __init__(
        self,
        *args: Any,
        table: Mapping[Any, Any],
        shares_variables: bool = False,
        streamed: Any = None,
    ) -> None:
        super().__init__(*args)
        self._table, self._shares_variables = table, shares_variables
        self._streamed, self._memory_failures = streamed, 0
        self._is_allowed: bool | None = None  # unknown again after any call of the program's
        self._is_watched = self._has_run = False
        _give_operators()

    def run(self, names: Sequence[str], values: Sequence[Any]) -> Any:
        with DeviceRoom() as room, computing_like_numpy():
            given = sum(value.nbytes for value in values if type(value) is np.ndarray)
            if self._streamed and given * _ROOM_FOR_TEMPORARIES > room:
                known = collections.ChainMap(
                    dict(zip(names, values, strict=True)), self._switch.namespace
                )
                try:
                    result = self._streamed(*(known[n] for n in _parameters(self._streamed)))
                except (Fallback, KeyError) as reason:
                    self._switch.fell_back(self._streamed.__name__, str(reason))
                else:
                    self._switch.ran(self._streamed.__name__)
                    return result
            return super().run(names, values)

    def __call__(self, value: Any) -> Any:
        return operand_of(self, value)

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
                total = self.operate(
                    operator.add, [sum(numbers, total) if numbers else total, term]
                )
                numbers = []
        return self(sum(numbers, total) if numbers else total)

    def managed(self, manager: Any) -> Any:
        return (
            _Watching(manager, self) if type(manager) is np.errstate else super().managed(manager)
        )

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
        if kind is super:
            is_method = callable(getattr(super(owner.__thisclass__, owner.__self_class__), name, 0))
        is_plain = kind in _SCALARS or kind is types.ModuleType or issubclass(kind, type)
        owner = self._real(owner)
        if _is_sparse(owner) and (name == "dot" or name in _ABOUT_ARRAY):
            return functools.partial(_sparse_dot, owner) if name == "dot" else getattr(owner, name)
        if is_plain or is_method or _stored_in(owner, name):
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
            return owner[key]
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
        kinds = set(map(type, args))
        if not kinds <= _SCALARS | _ARRAYS and any(map(_is_sparse, args)):
            is_matrix = type(args[0]).__name__.endswith("_matrix") and type(args[-1]) in _ARRAYS
            if (
                function is operator.mul and is_matrix
            ):  # of the old kind, for which that is a product
                function = operator.matmul
            elif function is not operator.matmul:
                kinds = set()
        on_gpu = self._table.get(function) or _OPERATORS[function]
        is_update = on_gpu.access == "writes"
        if is_update and type(args[0]) in _SCALARS:
            return self.operate(_special(function.__name__[1:]), args)
        suits = kinds & _ARRAYS and not kinds & _NOT_NUMBERS
        suits = suits and (not is_update or type(args[0]) in _ARRAYS)
        return self._either(function, on_gpu if suits else None, args, {}, is_update)

    def call(self, function: Any, args: list[Any], options: dict[str, Any]) -> Any:
        if type(function) is functools.partial:
            return self.call(function.func, [*function.args, *args], function.keywords | options)
        if function is _sparse_dot and type(args[-1]) in _ARRAYS:
            return self.operate(operator.matmul, args)
        if type(function) is _Method:
            on_host, on_gpu = getattr(np.ndarray, function.name), self._table[function.name]
            return self._either(on_host, on_gpu, [function.array, *args], options, True)
        is_listed = _is_known_by_identity(function)
        found: Any = is_listed and (self._table.get(function) or _OPERATORS.get(function))
        if not found and type(function) is types.MethodType:  # such as any context's `Pool`
            found = self._table.get(function.__func__)
        if type(found) is OnGpu:
            return self._either(function, found, args, options, True)
        args, options = self._reals(args, options)
        if found:  # it stands in on the host
            return found(self, function, *args, **options)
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
        args, options = self._reals(args, options)
        if function is operator.getitem or function is operator.setitem:
            key = args[1]
            args[1] = tuple(map(self._real, key)) if type(key) is tuple else key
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
                if call.has_effects:
                    raise
                name = getattr(function, "__name__", "a call")
                self._switch.fell_back(name, str(error).partition("\n")[0])
                if isinstance(error, MemoryError):
                    self._memory_failures += 1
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
            is_known = all(isinstance(length, (int, np.integer)) for length in shape)
            return is_known and math.prod(shape) >= FEWEST_ELEMENTS
        if on_gpu.access == "reads":
            return True
        return any(map(self._is_worth_sending, (*args, *options.values())))

    def _is_worth_sending(self, value: Any) -> bool:
        kind = type(value)
        if kind is np.ndarray:
            return value.size >= FEWEST_ELEMENTS or self._copies.is_newer_on_device(value)
        if kind is tuple or kind is list:
            return any(map(self._is_worth_sending, value[:8]))
        return kind is cp.ndarray or (kind not in _SCALARS and _is_sparse(value))

    def _allows(self) -> bool:
        """A GPU goes on where NumPy would act on a float error, or raise a warning."""
        if self._is_allowed is None:
            is_quiet = {"ignore", "warn"}.issuperset(np.geterr().values())
            self._is_allowed = is_quiet and self._switch.allows(self._holder.__name__, {}, {})
        if not self._copies.mirrors:
            self._is_watched = _is_watched()
        return bool(self._is_allowed) and self._memory_failures < _MOST_MEMORY_FAILURES

    def _publish(self) -> None:
        """Before a store that another thread could see, or take as a sign to look at an array."""
        if self._is_watched:
            self._copies.clear()

    def _real(self, value: Any) -> Any:
        if type(value) is _Method:
            return getattr(self._real(value.array), value.name)
        return real_value(value, self._copies)

    def _reals(self, args: Any, options: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        return list(map(self._real, args)), {key: self._real(each) for key, each in options.items()}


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


def _sparse_dot(matrix: Any, other: Any) -> Any:
    return matrix.dot(other)


def _view(array: Any, parts: tuple[Any, ...]) -> Any:
    return array[parts if any(part is ... for part in parts) else (*parts, ...)]


def _is_known_by_identity(function: Any) -> bool:
    """Whether looking it up in a dict runs none of the program's code."""
    kinds = (types.BuiltinFunctionType, types.MethodType)
    kind: Any = type(function)
    return kind.__hash__ is object.__hash__ or kind in kinds or isinstance(function, type)


def _only_moves(function: Any, args: Sequence[Any]) -> bool:
    if type(function) is types.BuiltinMethodType and _is_collection(function.__self__):
        takes_key = function.__name__ in ("pop", "get", "insert") and args
        return function.__name__ in _MOVING_METHODS and (not takes_key or _is_plain_key(args[0]))
    if isinstance(function, type) and function.__bases__ == (tuple,):
        return "_fields" in vars(function)
    is_bar = isinstance(function, type) and function.__module__.startswith("tqdm.")
    is_mover = is_bar or any(function is each for each in _ONLY_MOVING)
    return is_mover and function is not range and all(map(is_lazy_or_plain, args))
