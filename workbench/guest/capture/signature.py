"""Tell calls apart, cheaply enough to do it on every one."""

from __future__ import annotations

import itertools
import sys
import types
import zlib
from collections.abc import Mapping
from typing import Any, NamedTuple

from ..facts import overlapping

MAX_DEPTH = 3
MAX_MEMBERS = 32
MAX_ITEMS = 3  # of a list, whose items are taken to be alike
MAX_WORD = 32
SAMPLE_SIZE = 512
_CODE = (types.ModuleType, types.FunctionType, types.BuiltinFunctionType, type)


class Signature(NamedTuple):
    kind: str  # what a port is specialised on: types, dtypes, ranks, layout, aliasing
    detail: str  # that, with shapes and short strings


def signature(scope: Mapping[str, object]) -> Signature:
    walk = _Walk(scope)
    shared = [sorted(group) for group in overlapping(walk.arrays) if len(group) > 1]
    aliasing = sorted((g, len({walk.arrays[i].ctypes.data for i in g})) for g in shared)
    kind = _digest(walk.kinds, aliasing)
    return Signature(kind, _digest(kind, walk.details))


def fingerprint(scope: Mapping[str, object]) -> str:
    """Changes when most in-place updates change the scope. It reads only a sample of each array."""
    walk = _Walk(scope)
    samples = [a.flat[:: a.size // SAMPLE_SIZE | 1].tobytes() for a in walk.arrays]
    return _digest(samples, walk.details, walk.numbers)


def _digest(*parts: object) -> str:
    return f"{zlib.crc32(repr(parts).encode()):08x}"


class _Walk:
    def __init__(self, scope: Mapping[str, object]) -> None:
        self.kinds: list[object] = []
        self.details: list[object] = []
        self.numbers: list[object] = []
        self.arrays: list[Any] = []
        self._array_type = getattr(sys.modules.get("numpy"), "ndarray", ())
        for value in scope.values():
            self._visit(value, 0)

    def _visit(self, value: Any, depth: int) -> None:
        cls = type(value)
        self.kinds.append(cls.__name__)
        if isinstance(value, self._array_type):
            flags = value.flags
            self.kinds.append(
                (value.dtype.str, value.ndim, value.size > 0, flags.forc, flags.writeable)
            )
            self.details.append((value.shape, value.strides))
            self.arrays.append(value.view(self._array_type))
        elif cls is bool:
            self.kinds.append(value)
        elif isinstance(value, int):
            self.details.append((value < 0, value.bit_length() // 32))
            self.numbers.append(hash(value))
        elif isinstance(value, float):
            self.numbers.append(value)
        elif isinstance(value, str):
            self.details.append(value[:MAX_WORD] if value.isidentifier() else None)
        elif isinstance(value, _CODE):
            self.details.append(value.__name__)
        elif depth < MAX_DEPTH:
            for member in self._members(value):
                self._visit(member, depth + 1)

    def _members(self, value: Any) -> Any:
        if isinstance(value, (list, tuple, dict)):
            self.numbers.append(len(value))
            if isinstance(value, dict):
                return list(itertools.islice(value.values(), MAX_MEMBERS))
            return value[: MAX_ITEMS if isinstance(value, list) else MAX_MEMBERS]
        if type(value).__module__.partition(".")[0] in ("pandas", "scipy", "torch", "cupy"):
            dtypes: Any = getattr(value, "dtypes", getattr(value, "dtype", None))
            self.kinds.append(str(list(dtypes) if hasattr(dtypes, "index") else dtypes))
            self.details.append(getattr(value, "shape", None))
            return ()
        if callable(value):
            return ()
        return list(getattr(value, "__dict__", {}).values())[:MAX_MEMBERS]
