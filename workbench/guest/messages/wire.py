"""Requests, and how typed values cross as JSON."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import json
import os
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any, Generic, ParamSpec, TypeVar, Union, get_args, get_origin, get_type_hints

Arguments = ParamSpec("Arguments")
Reply = TypeVar("Reply")
Value = TypeVar("Value")


@dataclasses.dataclass(frozen=True)
class Request(Generic[Reply]):
    name: str  # SUBJECT.FUNCTION, in this package
    arguments: dict[str, object]
    reply_type: type[Reply]


class Remote(Generic[Arguments, Reply]):
    """Calling it only makes the request."""

    def __init__(self, declaration: Callable[Arguments, Reply], home: str) -> None:
        self.home = home
        self._declaration = declaration
        self._handler: Callable[..., Reply] | None = None

    def __call__(self, *args: Arguments.args, **options: Arguments.kwargs) -> Request[Reply]:
        declared = self._declaration
        bound = inspect.signature(declared).bind(*args, **options)
        name = f"{declared.__module__.rpartition('.')[2]}.{declared.__name__}"
        return Request(name, dict(bound.arguments), _hints(declared)["return"])

    def handler(self, function: Callable[Arguments, Reply]) -> Callable[Arguments, Reply]:
        self._handler = function
        return function

    def answer(self, arguments: dict[str, object]) -> Reply:
        """Once `home` is imported."""
        assert self._handler is not None
        hints = _hints(self._declaration)
        return self._handler(**{name: typed(hints[name], arguments[name]) for name in arguments})


def remote(home: str) -> Callable[[Callable[Arguments, Reply]], Remote[Arguments, Reply]]:
    return lambda declaration: Remote(declaration, home)


def encode(value: object) -> str:
    return json.dumps(value, default=_plain, separators=(",", ":"), check_circular=False)


def decode(kind: type[Value], text: str | bytes) -> Value:
    """For the guest, which has no msgspec. It trusts what the workbench sends."""
    return typed(kind, json.loads(text))


def typed(kind: Any, plain: Any) -> Any:
    origin, parts = get_origin(kind), get_args(kind)
    if plain is None:
        return None
    if origin in (Union, types.UnionType):  # of one type and None
        return typed(parts[0], plain)
    if origin is dict:
        return {key: typed(parts[1], item) for key, item in plain.items()}
    if origin is tuple and parts[-1] is not Ellipsis:
        return tuple(map(typed, parts, plain))
    if origin in (list, tuple):
        return origin(typed(parts[0], item) for item in plain)
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        hints = _hints(kind)  # a later version may have saved more
        return kind(**{name: typed(hints[name], plain[name]) for name in hints if name in plain})
    return Path(plain) if kind is Path else plain


@functools.cache
def _hints(declared: Any) -> dict[str, Any]:
    return get_type_hints(declared)


def _plain(value: Any) -> object:
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return os.fspath(value)
