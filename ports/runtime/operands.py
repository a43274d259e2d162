"""`gpu(x)` in a `cupy` port: it hands whatever is done to `x` to the port's host."""

import functools
import operator
from typing import Any

from ports.runtime.reach import _SCALARS, _is_collection

_SYMBOLS = {
    "+": "add", "-": "sub", "*": "mul", "/": "truediv", "//": "floordiv", "%": "mod", "**": "pow",
    "@": "matmul", "&": "and", "|": "or", "^": "xor", "<<": "lshift", ">>": "rshift",
}  # fmt: skip
_COMPARISONS, _UNARY = ("eq", "ne", "lt", "le", "gt", "ge"), ("neg", "pos", "invert", "abs")


class _Holder:
    __slots__ = ("_held", "_host")


# An operand's attributes are those of what it holds, so its own are reached this way.
_held_by, _host_of = (vars(_Holder)[name].__get__ for name in _Holder.__slots__)
_hold, _belong = (vars(_Holder)[name].__set__ for name in _Holder.__slots__)


def operand_of(host: Any, value: Any) -> Any:
    operand = object.__new__(Operand)
    _hold(operand, value)
    _belong(operand, host)
    return operand


def _special(name: str) -> Any:
    return getattr(operator, f"__{name}__")


def _held(operand: Any) -> Any:
    """A value of the program's, or a CuPy array that nothing else refers to."""
    return _held_by(operand) if type(operand) is Operand else operand


def _key(key: Any) -> Any:
    if type(key) is tuple:
        return tuple(map(_key, key))
    if type(key) is slice:
        return slice(_held(key.start), _held(key.stop), _held(key.step))
    return _held(key)


class Operand(_Holder):
    __slots__ = ()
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
        return bool(held) if is_plain else _host_of(self).on_host(bool, [held], {})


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
