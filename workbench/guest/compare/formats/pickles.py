"""Pickles, and joblib's and PyTorch's files, loaded without any of the user's code being run.

Only the classes of a few data libraries are made for real. Any other becomes an `Inert` object,
which holds what the pickle gave it.
"""

from __future__ import annotations

import functools
import inspect
import io
import pickle
import zipfile
from collections.abc import Iterator
from typing import Any

import numpy as np

from .parts import Elements, value_parts

DATA_PACKAGES = {"numpy", "pandas", "pyarrow", "scipy", "datetime", "decimal", "collections"}
DATA_PACKAGES |= {"zoneinfo", "pytz", "dateutil", "array", "_codecs"}
DATA_BUILTINS = {"set", "frozenset", "list", "dict", "tuple", "slice", "range", "bytearray"}
DATA_BUILTINS |= {"bytes", "str", "int", "float", "complex", "bool"}
TORCH_PICKLE = "data.pkl"
TORCH_STORAGES = {
    "Double": "f8", "Float": "f4", "Half": "f2", "BFloat16": "u2", "Long": "i8", "Int": "i4",
    "Short": "i2", "Char": "i1", "Byte": "u1", "Bool": "?", "ComplexFloat": "c8",
    "ComplexDouble": "c16",
}  # fmt: skip


class Inert:
    _made_from: list[Any]  # arguments, state, items and pairs, as `__reduce__` gives them

    def __new__(cls, *arguments: object, **options: object) -> Any:
        self = super().__new__(cls)
        self._made_from = [(*arguments, *options.items()), None, [], []]
        return self

    def __setstate__(self, state: object) -> None:
        self._made_from[1] = state

    def append(self, item: object) -> None:
        self._made_from[2].append(item)

    def __setitem__(self, key: object, value: object) -> None:
        self._made_from[3].append((key, value))

    def __reduce_ex__(self, protocol: object) -> Any:
        return type(self), *self._made_from

    def __repr__(self) -> str:  # by which the members of a set are put in order
        return f"{type(self).__name__}{self._made_from}"


@functools.cache
def _inert_class(module: str, name: str) -> type:
    return type(name, (Inert,), {"__module__": f"pickled {module}"})


class _WrittenByJoblib(Exception):
    """Its arrays lie between the pickle's instructions, so only its own reader can go on."""


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module == "joblib.numpy_pickle":
            raise _WrittenByJoblib
        is_builtin = module in ("builtins", "__builtin__") and name in DATA_BUILTINS
        if is_builtin or module.partition(".")[0] in DATA_PACKAGES:
            return super().find_class(module.replace("__builtin__", "builtins"), name)
        return _inert_class(module, name)


def load_inert(file: io.BufferedReader) -> object:
    start = file.tell()
    try:
        return _Unpickler(file).load()
    except _WrittenByJoblib:
        file.seek(start)
    from joblib import numpy_pickle

    class JoblibUnpickler(numpy_pickle.NumpyUnpickler):
        def find_class(self, module: str, name: str) -> Any:
            if module == numpy_pickle.__name__:
                return getattr(numpy_pickle, name)
            return _Unpickler(io.BytesIO()).find_class(module, name)

    since_1_5 = {"ensure_native_byte_order"} & {*inspect.signature(JoblibUnpickler).parameters}
    return JoblibUnpickler(file.name, file, **dict.fromkeys(since_1_5, True)).load()


def pickled(path: str, scratch: str) -> Iterator[Elements]:
    """`pickle.dump` can be called again and again on one open file."""
    with open(path, "rb") as file:
        number = 0
        while file.peek(1):
            place = f" (pickle {number + 1})" if number else ""
            yield from value_parts(place, lambda: load_inert(file), scratch)
            number += 1


class _TorchUnpickler(_Unpickler):
    """Tensors become NumPy's arrays. Their storage is in other members of the archive."""

    def __init__(self, archive: zipfile.ZipFile, name: str) -> None:
        super().__init__(io.BytesIO(archive.read(name)))
        folder = name.removesuffix(TORCH_PICKLE)
        self._storage = functools.cache(lambda key: archive.read(f"{folder}data/{key}"))

    def find_class(self, module: str, name: str) -> Any:
        is_tensor = (module, name) == ("torch._utils", "_rebuild_tensor_v2")
        return _tensor if is_tensor else super().find_class(module, name)

    def persistent_load(self, identity: Any) -> Any:
        _, cls, key, *_ = identity
        kind = cls.__name__.removesuffix("Storage")
        elements = np.frombuffer(self._storage(key), TORCH_STORAGES.get(kind, "u1"))
        is_bfloat = kind == "BFloat16"  # the upper half of a float32
        return (elements.astype(np.uint32) << 16).view(np.float32) if is_bfloat else elements


def _tensor(storage: Any, offset: int, shape: Any, strides: Any, *rest: Any) -> Any:
    size = storage.itemsize
    array = np.ndarray(shape, storage.dtype, storage, offset * size, [s * size for s in strides])
    flags = rest[2:]  # after `requires_grad` and the hooks: whether it is negated or conjugated
    return (array, *flags) if any(flags) else array


def torch_archive(archive: zipfile.ZipFile, name: str, scratch: str) -> Iterator[Elements]:
    return value_parts("", lambda: _TorchUnpickler(archive, name).load(), scratch)
