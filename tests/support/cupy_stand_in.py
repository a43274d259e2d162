"""A stand-in for CuPy that computes with NumPy, and is as unforgiving as CuPy is.

It refuses to mix host and device arrays, has only the names and arguments that CuPy has, gives 0-d
views where NumPy gives scalars, wraps index arrays, keeps the first of repeated stores, saturates
casts to integers, corrupts overlapping copies, and forgets memory order.
"""

import contextlib
import ctypes
import functools
import importlib
import importlib.abc
import importlib.util
import itertools
import operator
import sys
import threading
import types
import weakref
from collections import Counter
from typing import NamedTuple
from unittest import mock

import numpy as np
import scipy.sparse

from ports.ops.cupy_names import argument_obstacle, cupy_name, cupy_parameters

traffic = Counter()  # bytes "up" and "down"
UFUNC_METHODS = ("accumulate", "at", "outer", "reduce", "reduceat")
TAKE_HOST_DATA = ("array", "asarray", "asanyarray")
BINARY = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift".split()  # noqa: SIM905
HOST_PARAMETERS = {
    "axes", "axis", "dimensions", "indices_or_sections", "kth", "newshape", "offsets",
    "output_shape", "pad_width", "range", "reps", "shape", "shift", "sigma", "size", "zoom",
}  # fmt: skip


def positional_names(dotted):
    return accepted.positional if (accepted := cupy_parameters(dotted)) else ()


class ndarray:
    __array_ufunc__ = None  # NumPy's scalars leave their operators to us
    __hash__ = None

    def __init__(self, values, base=None, memptr=None, strides=None):
        if memptr:  # as CuPy's own is called, with a shape and a dtype
            place = np.empty(0, base).__array_interface__ | {"data": (memptr.ptr, False)}
            place |= {"shape": values, "strides": strides}
            held = types.SimpleNamespace(__array_interface__=place, owner=memptr.owner)
            vars(self).update(values=np.asarray(held), base=None)
            return
        vars(self).update(values=values, base=base)
        if base is None:
            allocators[-1](self)

    def __array__(self, *args, **kwargs):
        raise TypeError("Implicit conversion to a NumPy array is not allowed")

    def __getattr__(self, name):
        if name in ("shape", "ndim", "size", "dtype", "itemsize", "nbytes", "strides", "flags"):
            return getattr(self.values, name)
        if name in ("T", "mT", "real", "imag"):
            return wrap(getattr(self.values, name), [self])
        if name == "flat" and self.flags.c_contiguous:
            return self.reshape(-1)
        if name in ("item", "tolist", "tobytes"):
            return getattr(self.get(), name)
        if cupy_name(f"numpy.ndarray.{name}"):
            return lambda *args, **kwargs: call(getattr(np.ndarray, name), (self, *args), kwargs)
        raise AttributeError(name)

    def __setattr__(self, name, value):
        setattr(self.values, name, unwrap(value))

    data = property(lambda self: Pointer(self.values.ctypes.data, self))
    device = property(lambda self: Anything())

    def get(self, out=None):
        traffic["down"] += self.nbytes
        if out is None:
            return self.values.copy()
        assert out.flags.forc and out.dtype == self.dtype and out.shape == self.shape
        out[...] = self.values
        return out

    def set(self, host):
        assert type(host) is np.ndarray and host.dtype == self.dtype and host.shape == self.shape
        traffic["up"] += self.nbytes
        self.values[...] = host

    def astype(self, dtype, **kwargs):
        return wrap(saturated(self.values, dtype).astype(dtype, **kwargs), [self])

    def argsort(self, axis=-1, kind=None):
        return wrap(self.values.argsort(axis, kind="stable"))

    def take(self, indices, axis=None):
        return wrap(self.values.take(unwrap(indices), axis, mode="wrap"))

    def __getitem__(self, key):
        return wrap(self.values[self._wrapped(key)], [self])

    def __setitem__(self, key, value):
        if isinstance(value, list | tuple):
            raise ValueError("non-scalar value cannot be used for fill")
        key, value = self._wrapped(key), saturated(unwrap(value), self.dtype)
        target = self.values[key]
        if any(isinstance(part, np.ndarray) for part in key):
            places = np.arange(self.size).reshape(self.shape)[key]
            self.values.flat[places.ravel()[::-1]] = np.broadcast_to(value, places.shape).ravel()[
                ::-1
            ]
        elif is_overlapping_memcpy(target, value):
            target[...] = 77
        else:
            target[...] = value

    def _wrapped(self, key):
        parts = [
            np.array(part) if isinstance(part, list | tuple) else unwrap(part)
            for part in (key if isinstance(key, tuple) else (key,))
        ]
        if not any(part is ... for part in parts):
            parts.append(...)  # so that an element is a view
        for axis, part in enumerate(parts):
            if not isinstance(part, int | slice | np.ndarray) or getattr(part, "dtype", 0) == bool:  # noqa: E721
                break
            if isinstance(part, np.ndarray):
                parts[axis] = part.astype(np.intp) % max(self.shape[axis], 1)
        return tuple(parts)

    def __len__(self):
        return len(self.values)

    def __iter__(self):
        return (self[index] for index in range(len(self)))

    def __repr__(self):
        return f"device({self.values!r})"


class Pointer(NamedTuple):
    ptr: int
    owner: object

    def __add__(self, offset):
        return Pointer(self.ptr + offset, self.owner)

    def memset_async(self, value, size, stream=None):
        ctypes.memset(self.ptr, value, size)


def saturated(values, dtype):
    if isinstance(values, np.ndarray) and values.dtype.kind == "f" and np.dtype(dtype).kind in "iu":
        limits = np.iinfo(dtype)
        return np.asarray(
            np.clip(
                np.nan_to_num(values.astype(float)),
                limits.min,
                limits.max - 1024 * (limits.bits == 64),
            )
        )
    return values


def is_overlapping_memcpy(target, value):
    alike = isinstance(value, np.ndarray) and value.shape == target.shape
    alike = alike and target.flags.c_contiguous and value.flags.c_contiguous
    return alike and value.ctypes.data != target.ctypes.data and np.shares_memory(target, value)


class spmatrix:
    __array_ufunc__ = None

    def __init__(self, values):
        self.values = values

    def get(self):
        return self.values.copy()

    def __getitem__(self, key):
        return wrap(self.values[unwrap(key)])

    def __getattr__(self, name):
        found = getattr(self.values, name)
        if callable(found):
            return lambda *args, **kwargs: call(found, args, kwargs)
        return found if name in ("shape", "nnz") else wrap(found)


def floor_divide(x, y):
    return np.floor(x / y) if np.result_type(x, y).kind == "f" else x // y


def remainder(x, y):
    return x - floor_divide(x, y) * y


INEXACT = {operator.floordiv: floor_divide, operator.mod: remainder}


def _operator(function, swapped=False):
    function = INEXACT.get(function, function)

    def method(*operands):
        if any(isinstance(operand, list | tuple) for operand in operands):
            raise TypeError("Unsupported type <class 'list'>")
        return call(function, operands[::-1] if swapped else operands, {})

    return method


for _class in (ndarray, spmatrix):
    for _name in BINARY:
        setattr(_class, f"__{_name}__", _operator(getattr(operator, f"__{_name}__")))
        setattr(_class, f"__r{_name}__", _operator(getattr(operator, f"__{_name}__"), swapped=True))
        setattr(_class, f"__i{_name}__", _operator(getattr(operator, f"__i{_name}__")))
    for _name in ("eq", "ne", "lt", "le", "gt", "ge", "neg", "pos", "abs", "invert"):
        setattr(_class, f"__{_name}__", _operator(getattr(operator, _name)))
for _type in (bool, int, float, complex):
    setattr(ndarray, f"__{_type.__name__}__", lambda self, convert=_type: convert(self.get()))


def unwrap(value):
    if isinstance(value, ndarray | spmatrix):
        return value.values
    if isinstance(value, np.ndarray) or scipy.sparse.issparse(value):
        raise TypeError(f"Unsupported type {type(value)}")
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(unwrap, value))
    if isinstance(value, types.FunctionType | types.MethodType):
        return lambda *args: unwrap(value(*map(wrap, args)))
    return value


def wrap(value, given=()):
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(wrap(item, given) for item in value)
    if scipy.sparse.issparse(value):
        return spmatrix(value)
    if not isinstance(value, np.ndarray | np.generic):
        return value
    for array in (item for item in given if isinstance(item, ndarray)):
        if value is array.values:
            return array
        if np.may_share_memory(value, array.values):
            return ndarray(value, array if array.base is None else array.base)
    return ndarray(np.array(value, order="C"))


def call(function, args, kwargs):
    with np.errstate(all="ignore"):
        result = function(*unwrap(args), **{name: unwrap(item) for name, item in kwargs.items()})
    return wrap(result, [*args, *kwargs.values()])


class Function:
    def __init__(self, dotted, original):
        self.dotted, self.original = dotted, original

    def __call__(self, *args, **kwargs):
        name = self.dotted.removeprefix("numpy.")
        if reason := argument_obstacle(self.dotted, len(args), list(kwargs)):
            raise TypeError(reason)
        for parameter, value in [
            *zip(positional_names(self.dotted), args, strict=False),
            *kwargs.items(),
        ]:
            if parameter in HOST_PARAMETERS and isinstance(value, ndarray):
                raise TypeError(f"{parameter} must be on the host")
            if (
                parameter in ("a", "x", "x1", "x2")
                and name not in TAKE_HOST_DATA
                and isinstance(value, list | tuple)
            ):
                raise TypeError("Unsupported type <class 'list'>")
        if name in ("argsort", "take"):
            return getattr(args[0], name)(*args[1:], **kwargs)
        if name == "empty":
            return ndarray(
                np.full(
                    args[0],
                    123,
                    *args[1:],
                    **({"dtype": float} | kwargs if len(args) == 1 else kwargs),
                )
            )
        if name in TAKE_HOST_DATA and isinstance(args[0], np.ndarray):
            args = (wrap(args[0]), *args[1:])
        args = [
            item.tolist() if isinstance(item, np.ndarray) and parameter in HOST_PARAMETERS else item
            for parameter, item in itertools.zip_longest(
                positional_names(self.dotted)[: len(args)], args
            )
        ]
        result = call(self.original, args, kwargs)
        if name == "einsum" and result.ndim == 2 and result.base is None:
            return result.T.copy().T  # as CuPy's may be
        return wrap(np.bool_(result)) if name in ("allclose", "array_equal") else result

    def __getattr__(self, name):
        if name not in UFUNC_METHODS:
            raise AttributeError(name)
        return lambda *args, **kwargs: call(getattr(self.original, name), args, kwargs)

    def __getitem__(self, key):
        return wrap(self.original[key])


class Anything:
    """A stream, an event or a device: here all work is done at once, so they do nothing."""

    ptr = id = 0

    def __enter__(self):
        return self

    def __exit__(self, *details):
        pass

    def __call__(self, *args, **kwargs):
        return self

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        return self


class Pool:
    """Counts the arrays that are alive."""

    def __init__(self):
        self.limit = self.used = 0
        self.lock = threading.RLock()

    def malloc(self, array):
        with self.lock:
            if self.limit and self.used + array.nbytes > self.limit:
                raise MemoryError("Out of memory")
            self._count(array.nbytes)
        weakref.finalize(array, self._count, -array.nbytes)

    def _count(self, size):
        with self.lock:
            self.used += size

    def free_all_blocks(self):
        pass

    def set_limit(self, size):
        self.limit = size

    def get_limit(self):
        return self.limit

    def used_bytes(self):
        return self.used

    def total_bytes(self):
        return self.used


pool = Pool()
allocators = [pool.malloc]


@contextlib.contextmanager
def using_allocator(malloc):
    allocators.append(malloc)
    try:
        yield
    finally:
        allocators.pop()


class Pinned(bytearray):
    ptr = property(lambda self: np.frombuffer(self, "u1").ctypes.data)


def memcpy(target, source, size, direction, stream):
    traffic[direction] += size
    ctypes.memmove(target, source, size)


CUDA = types.SimpleNamespace(
    Stream=Anything(),
    Event=Anything(),
    Device=Anything(),
    get_current_stream=Anything(),
    nvtx=Anything(),
    compiler=types.SimpleNamespace(
        _compile_module_with_cache=None, _empty_file_preprocess_cache={}
    ),
    function=types.SimpleNamespace(Function=object, Module=object),
    get_allocator=lambda: allocators[-1],
    using_allocator=using_allocator,
    PinnedMemory=Pinned,
    PinnedMemoryPointer=lambda memory, offset: memory,
    runtime=types.SimpleNamespace(
        getDevice=int,
        setDevice=int,
        memGetInfo=lambda: (1 << 40, 1 << 40),
        memcpyAsync=memcpy,
        memcpyHostToDevice="up",
        memcpyDeviceToHost="down",
    ),
)
OWN_NAMES = {
    "cupy": {
        "__version__": "14.0" if np.__version__ >= "2" else "13.0",  # it promotes as NumPy does
        "ndarray": ndarray,
        "memoize": lambda **_: functools.cache,
        "cuda": CUDA,
        "get_default_memory_pool": lambda: pool,
        "may_share_memory": lambda *arrays: np.may_share_memory(*unwrap(arrays)),
    },
    "cupyx": {"errstate": lambda **modes: contextlib.nullcontext()},
    "cupyx.scipy.sparse": {"issparse": lambda value: isinstance(value, spmatrix)},
}


def _library_attribute(module, name):
    original = module.replace("cupyx.", "").replace("cupy", "numpy")
    if name.startswith("_") or module == "cupyx":
        raise AttributeError(name)
    found = getattr(importlib.import_module(original), name)
    if isinstance(found, types.ModuleType):
        return importlib.import_module(f"{module}.{name}")
    if not cupy_name(f"{original}.{name}"):
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    function = Function(f"{original}.{name}", found)
    if name.endswith(("_matrix", "_array")) and original == "scipy.sparse":
        return lambda first, **kwargs: (
            spmatrix(found(first, copy=True))
            if scipy.sparse.issparse(first)
            else function(first, **kwargs)
        )
    return function


class _Importer(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(self, name, path, target=None):
        if _is_cupy(name):
            return importlib.util.spec_from_loader(name, self, is_package=True)
        return None

    def exec_module(self, module):
        vars(module).update(OWN_NAMES.get(module.__name__, {}))
        module.__getattr__ = functools.cache(lambda name: _library_attribute(module.__name__, name))


def _is_cupy(module):
    return module.partition(".")[0] in ("cupy", "cupyx")


@contextlib.contextmanager
def installed():
    """Inside, `import cupy` gives the stand-in."""
    hidden = {name: sys.modules.pop(name) for name in list(filter(_is_cupy, sys.modules))}
    traffic.clear()
    try:
        with mock.patch.object(sys, "meta_path", [_Importer(), *sys.meta_path]):
            yield
    finally:
        for name in list(filter(_is_cupy, sys.modules)):
            del sys.modules[name]
        sys.modules.update(hidden)


def install_for_good():
    """For a worker process that a test has started."""
    sys.meta_path.insert(0, _Importer())
