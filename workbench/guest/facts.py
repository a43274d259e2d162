"""Describe live values as plain data, in the shape of `ports.facts.Value`."""

from __future__ import annotations

import abc
import contextlib
import dataclasses
import dis
import functools
import gc
import inspect
import itertools
import numbers
import os
import sys
import types
import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

MAX_DEPTH = 6  # of values within values
# A helper that the code names is followed past that depth, and so are three levels of what it uses.
MAX_CALL_DEPTH, HELPER_LEVELS = 48, 3
MAX_FOLLOWED = 20_000  # values in a scope that are described only for that reason
MAX_ITEMS = 64
LONGEST_WHOLE_ROW, ROW_ITEMS = 32, 4  # so that one table leaves room for the next
MAX_SCANNED = 1024  # items, for one of each type
MAX_CONTAINED = 4096  # items of all the lists and dicts in a scope
_GLOBAL_OPERATIONS = ("LOAD_GLOBAL", "LOAD_NAME", "STORE_GLOBAL", "DELETE_GLOBAL")
_PLAIN_BASES = {"builtins.object", "builtins.tuple", "abc.ABC", "typing.Generic"}
_GUEST_FOLDER = os.path.dirname(os.path.realpath(__file__))
_CALLED = ("__func__", "func")  # what a bound method and a `partial` call
_LAPACK = "scipy.linalg.lapack"
# The attributes that compiled code reads, of sparse matrices by format and of others by class.
_SPARSE_PARTS = {
    **dict.fromkeys(("csr", "csc"), "shape data indices indptr"),
    "coo": "shape data row col",
    "dia": "shape data offsets",
}
_PIECEWISE = "PPoly CubicSpline CubicHermiteSpline PchipInterpolator Akima1DInterpolator"
_FITTED = "UnivariateSpline InterpolatedUnivariateSpline LSQUnivariateSpline"
_LIBRARY_PARTS = {
    **dict.fromkeys(("rv_continuous_frozen", "rv_discrete_frozen"), "dist args kwds random_state"),
    **dict.fromkeys(_PIECEWISE.split(), "x c extrapolate"),
    "multivariate_normal_frozen": "mean cov",
    **dict.fromkeys(_FITTED.split(), "_eval_args ext"),
    "RectBivariateSpline": "tck degrees",
    "BSpline": "t c k extrapolate",
    "interp1d": "x y bounds_error _kind _spline _extrapolate _fill_value_below _fill_value_above",
    "RegularGridInterpolator": "grid values method bounds_error fill_value",
    "poly1d": "coeffs",
}

Facts = dict[str, Any]


def describe_scope(scope: Mapping[str, object], project: str) -> dict[str, Facts]:
    """Facts for each named value. Arrays that may share memory get the same `alias_group`."""
    describer = _Describer(project)
    described = {name: describer.describe(value, _Route()) for name, value in scope.items()}
    describer.group_aliases()
    return described


def outer_values(function: types.FunctionType) -> dict[str, object]:
    """The globals and closure variables that a function, or code nested in it, names."""
    values = {
        name: function.__globals__[name]
        for name in global_names(function.__code__)
        if name in function.__globals__
    }
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            values[name] = cell.cell_contents
        except ValueError:  # not bound yet
            continue
    return values


@functools.cache
def project_path(file: str | None, project: str) -> str | None:
    """`file` relative to the project, or None if it is not the user's own code."""
    if not file or not os.path.isfile(file):
        return None
    real = os.path.realpath(file)
    relative = os.path.relpath(real, os.path.realpath(project))
    parts = relative.split(os.sep)
    installed = "site-packages" in parts or "dist-packages" in parts
    # A run, which holds a copy of cloudpickle, is usually inside the project.
    is_ours = real.startswith(_GUEST_FOLDER) or "/captures/cloudpickle/" in real
    return None if parts[0] == os.pardir or installed or is_ours else relative


@functools.cache
def global_names(code: types.CodeType) -> tuple[str, ...]:
    names = [i.argval for i in dis.get_instructions(code) if i.opname in _GLOBAL_OPERATIONS]
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            names += global_names(constant)
    return tuple(dict.fromkeys(names))


def is_a(value: object, module: str, name: str) -> bool:
    """`isinstance` that never imports a library which the program has not imported."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def byte_bounds(array: Any) -> tuple[int, int]:
    """The first address that an array touches, and the one after its last."""
    first = array.__array_interface__["data"][0]
    reaches = [(n - 1) * stride for n, stride in zip(array.shape, array.strides, strict=True)]
    low = first + sum(reach for reach in reaches if reach < 0)
    return low, first + sum(reach for reach in reaches if reach > 0) + array.itemsize


def overlapping(arrays: list[Any]) -> list[list[int]]:
    """The arrays' indices, grouped so that no memory is shared between two groups."""
    groups: list[list[int]] = []
    reach = 0
    for (low, high), index in sorted((byte_bounds(a), i) for i, a in enumerate(arrays) if a.size):
        if low >= reach:
            groups.append([])
        groups[-1].append(index)
        reach = max(reach, high)
    return groups


def _index_kind(index: Any) -> str:
    counts = is_a(index, "pandas", "RangeIndex") and (index.start, index.step) == (0, 1)
    return "range" if counts else str(index.dtype)


def _record_fields(cls: type) -> tuple[str, ...]:
    """For a named tuple or a dataclass whose constructor does no more than store its arguments."""
    if issubclass(cls, tuple):
        return getattr(cls, "_fields", ()) if "_fields" in vars(cls) else ()
    code = getattr(inspect.getattr_static(cls, "__init__"), "__code__", None)
    made = code is not None and code.co_filename == "<string>"
    if not (made and dataclasses.is_dataclass(cls)) or hasattr(cls, "__post_init__"):
        return ()
    names = tuple(field.name for field in dataclasses.fields(cls))
    return names if code and code.co_varnames[1 : code.co_argcount] == names else ()


def image_behind(access: Any) -> Any:
    """For what Pillow's `load()` gives: the image that shows a change made through it, if any."""
    try:
        kind, first = sys.modules["PIL.Image"].Image, access[0, 0]
        access[0, 0] = first
    except (IndexError, ValueError):  # it is empty, or read-only
        return None
    images = (each for each in gc.get_objects() if issubclass(type(each), kind))
    cores = [(each, vars(each).get("_im", vars(each).get("im"))) for each in images]
    loaded = [(each, core) for each, core in cores if type(core).__name__ == "ImagingCore"]
    alike = [pair for pair in loaded if all(pair[1].size) and pair[1].getpixel((0, 0)) == first]
    access[0, 0] = (first[0] ^ 1, *first[1:]) if isinstance(first, tuple) else int(not first)
    try:
        return next((each for each, core in alike if core.getpixel((0, 0)) != first), None)
    finally:
        access[0, 0] = first


def drawn_image(value: object) -> Any:
    """For one of Pillow's `ImageDraw`s that has no font of its own: the image that it paints."""
    own = vars(value) if type(value).__module__ == "PIL.ImageDraw" else {}
    image = own.get("_image")
    return image if image and image.im is own.get("im") and "font" not in own else None


_image_once_behind = functools.lru_cache(8)(image_behind)  # which looks through all objects


def _image_of(picture: Any) -> Any:
    is_access = type(picture).__name__ == "PixelAccess"
    return (_image_once_behind(picture) if is_access else drawn_image(picture)) or picture


def _bands_of(value: object) -> int | None:
    """How many bytes a pixel has, for one of Pillow's images or for what its `load()` gives."""
    if is_a(value, "PIL.Image", "Image") or drawn_image(value):
        bands = {"L": 1, "RGB": 3, "HSV": 3, "YCbCr": 3, "RGBA": 4}
        return bands.get(value.mode)  # type: ignore[attr-defined]
    if type(value).__name__ == "PixelAccess":
        with contextlib.suppress(IndexError):
            first = value[0, 0]  # type: ignore[index]
            return len(first) if isinstance(first, tuple) else 1
    return None


def _sampled(items: Sequence[object], count: int) -> list[tuple[str, object]]:
    """The first few, and the first of each other type, as where a table of zeros has floats."""
    types = [*map(type, items[:MAX_SCANNED])]
    chosen = {*range(min(count, len(items))), *map(types.index, {*types})}
    return [(str(index), items[index]) for index in sorted(chosen)]


def _sampled_rows(table: dict[Any, Any], is_row: bool) -> list[tuple[str, object]]:
    """The same for a dict of dicts, or one of its rows. Any word may be spelled out in the code."""
    keys = [*itertools.islice(table, MAX_SCANNED)]
    if isinstance(keys[0], str) or not (is_row or isinstance(table[keys[0]], dict)):
        return []
    values = _sampled([table[key] for key in keys], 2 * ROW_ITEMS)
    return [(repr(keys[int(at)]), value) for at, value in values]


def _attributes(value: object, names: str) -> list[tuple[str, object]]:
    return [(name, getattr(value, name)) for name in names.split() if hasattr(value, name)]


def _plain_defaults(function: types.FunctionType) -> dict[str, object]:
    parameters = inspect.signature(function).parameters.values()
    return {p.name: p.default for p in parameters if isinstance(p.default, numbers.Number | dict)}


def _code_digest(code: types.CodeType) -> str:
    """As `ports.runtime.kernel_guards` has it."""
    inner = [
        _code_digest(each) if isinstance(each, types.CodeType) else each for each in code.co_consts
    ]
    return f"{zlib.crc32(ascii((code.co_code, code.co_names, code.co_freevars, inner)).encode()):x}"


def _function_in(value: Any) -> Any:
    """The plain function behind a property, a static or class method, or a decorator."""
    function: Any = value.fget if isinstance(value, property) else value
    return inspect.unwrap(function)


@functools.cache
def _names_in(code: types.CodeType) -> frozenset[str]:
    """The outer variables and the attributes that a function, or code nested in it, names."""
    nested = (_names_in(each) for each in code.co_consts if isinstance(each, types.CodeType))
    return frozenset([*code.co_names, *code.co_freevars]).union(*nested)


@dataclasses.dataclass(frozen=True)
class _Route:
    """How a value was reached from the scope."""

    parents: tuple[int, ...] = ()  # their ids
    levels_left: int = MAX_DEPTH
    calls: int = 0  # how many of the parents are functions
    names: frozenset[str] | None = None  # in the code of the last of those
    is_named: bool = True  # that code names each step since, so it may call this value
    is_row: bool = False  # the last parent is a list, or both are dicts


class _Describer:
    def __init__(self, project: str) -> None:
        self.project = project
        self.arrays: list[tuple[Any, Facts]] = []
        self.pictures: list[tuple[Any, Facts]] = []
        self.contained = 0
        self.followed = 0

    def describe(self, value: Any, route: _Route) -> Facts:
        cls = type(value)
        facts: Facts = {"type_name": f"{cls.__module__}.{cls.__qualname__}"}
        members = self._classify(value, facts)
        if facts["kind"] in ("sequence", "mapping") and route.parents:
            if isinstance(value, list) and len(value) > LONGEST_WHOLE_ROW and route.is_row:
                members = _sampled(value, ROW_ITEMS)
            elif isinstance(value, dict) and len(value) > LONGEST_WHOLE_ROW:
                members = _sampled_rows(value, route.is_row) or members
            self.contained += len(members := list(members))
            if self.contained > MAX_CONTAINED:
                return facts
        self.followed += len(route.parents) > MAX_DEPTH
        if id(value) in route.parents:
            return facts
        levels, calls, names = route.levels_left, route.calls, route.names
        if facts["kind"] == "function" and facts.get("file"):
            calls, names = calls + 1, _names_in(_function_in(value).__code__)
            if route.is_named and calls <= MAX_CALL_DEPTH and self.followed < MAX_FOLLOWED:
                levels = max(levels, HELPER_LEVELS)
            if not levels:
                facts["truncated"] = True
        if levels:
            parents, facts["items"] = (*route.parents, id(value)), {}
            for name, member in members:
                is_named = route.is_named and (names is None or name in names or name in _CALLED)
                is_row = isinstance(value, list) or type(value) is type(member) is dict
                inner = _Route(parents, levels - 1, calls, names, is_named, is_row)
                facts["items"][name] = self.describe(member, inner)
        return facts

    def group_aliases(self) -> None:
        for group in overlapping([array for array, _ in self.arrays]):
            for index in group if len(group) > 1 else ():
                self.arrays[index][1]["alias_group"] = min(group)
        images = [id(_image_of(each)) for each, _ in self.pictures] if self.pictures[1:] else []
        for image, (_, facts) in zip(images, self.pictures, strict=False):
            facts["alias_group"] = -1 - images.index(image)

    def _classify(self, value: Any, facts: Facts) -> Iterable[tuple[str, object]]:
        """Fill in the value's own facts, and return the members to describe in turn."""
        if value is None or isinstance(value, (str, bytes)):
            facts["kind"] = "none" if value is None else "string"
        elif is_a(value, "numpy", "generic"):
            facts.update(kind="scalar", dtype=str(value.dtype))
        elif isinstance(value, (bool, int, float, complex)):
            facts["kind"] = "scalar"
            if type(value) is int and 1 < value < 2**40:
                facts["count"] = value
            elif type(value) is int and -(2**63) <= value < 2**63 and abs(value) >= 2**50:
                facts["large"] = value
        elif is_a(value, "numpy", "ndarray"):
            facts.update(kind="array", dtype=str(value.dtype), shape=value.shape)
            facts.update(strides=value.strides, writeable=bool(value.flags.writeable))
            if value.ndim == 1 and value.dtype == "int64" and 2 < len(value) <= 32:
                facts["index"] = "range" if value.tolist() == [*range(len(value))] else None
            self.arrays.append((value, facts))
        elif is_a(value, "scipy.sparse", "spmatrix") or is_a(value, "scipy.sparse", "sparray"):
            facts.update(kind="sparse", dtype=str(value.dtype), shape=value.shape)
            return _attributes(value, _SPARSE_PARTS.get(value.format, ""))
        elif is_a(value, "pandas", "DataFrame"):
            facts.update(kind="frame", shape=value.shape, index=_index_kind(value.index))
            return [(repr(label), column) for label, column in value.iloc[:, :MAX_ITEMS].items()]
        elif is_a(value, "pandas", "Series"):
            facts.update(kind="series", dtype=str(value.dtype), shape=value.shape)
            facts["index"] = _index_kind(value.index)
        elif isinstance(value, (list, tuple)):
            facts.update(kind="sequence", shape=(len(value),))
            if isinstance(value, tuple) and hasattr(value, "_fields"):
                facts.update(fields=value._fields, bases=self._plain_bases(type(value)))
            return _sampled(value, MAX_ITEMS)
        elif isinstance(value, dict):
            facts.update(kind="mapping", shape=(len(value),))
            if (factory := getattr(value, "default_factory", None)) in (int, float, list):
                facts["reference"] = f"builtins.{factory.__name__}"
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
            facts["bases"] = self._plain_bases(value)
            if fields := _record_fields(value):
                facts["fields"] = fields
            return self._class_members(value).items()
        elif is_a(value, "numpy", "vectorize"):  # it bears the name of the function that it holds
            facts["kind"] = "object"
            if not (value.excluded or value.cache):
                return [(name, getattr(value, name)) for name in ("pyfunc", "otypes", "signature")]
        elif isinstance(value, (staticmethod, classmethod)):
            return self._classify_other(value.__func__, facts)
        elif isinstance(value, property) and value.fget:
            return self._classify_other(value.fget, facts)
        else:
            return self._classify_other(value, facts)
        return ()

    def _classify_other(self, value: Any, facts: Facts) -> Iterable[tuple[str, object]]:
        cls = type(value)
        if hasattr(cls, "__dlpack__") and hasattr(cls, "shape"):
            facts.update(kind="tensor", dtype=str(value.dtype), shape=tuple(value.shape))
            return ()
        if bands := _bands_of(value):
            facts.update(kind="object", dtype="uint8", shape=(bands,))
            self.pictures.append((value, facts))
            return ()
        members = self._class_members(cls)
        if cls is functools.partial:
            facts["kind"] = "object"
            return _attributes(value, "func args keywords")
        if not members and callable(value) and hasattr(value, "__name__"):
            return self._classify_function(value, facts)
        facts["kind"] = "object"
        if not members and cls.__module__.startswith(("numpy", "scipy.")):
            return _attributes(value, _LIBRARY_PARTS.get(cls.__name__, ""))
        if not members and cls is not types.SimpleNamespace and cls.__module__ != "argparse":
            return ()
        slots = [n for n, each in members.items() if isinstance(each, types.MemberDescriptorType)]
        own = {name: getattr(value, name) for name in slots if hasattr(value, name)}
        own |= getattr(value, "__dict__", {})
        facts.update(own=tuple(own), bases=self._plain_bases(cls))
        return (members | own).items()

    def _classify_function(self, value: Any, facts: Facts) -> Iterable[tuple[str, object]]:
        module = getattr(value, "__module__", None)
        if module is None and is_a(value, "numpy", "ufunc"):
            in_numpy = getattr(sys.modules["numpy"], value.__name__, None) is value
            module = "numpy" if in_numpy else "scipy.special"
        name = getattr(value, "__qualname__", value.__name__)
        routine = name.rpartition(" ")[2]  # one of Fortran's calls itself "function dgtsv"
        if module is None and getattr(sys.modules.get(_LAPACK), routine, None) is value:
            module, name = _LAPACK, routine
        facts.update(kind="function", reference=f"{module}.{name}")
        plain = inspect.unwrap(value)
        if isinstance(value, types.MethodType) and self._is_own(type(value.__self__)):
            return _attributes(value, "__func__ __self__")
        if not isinstance(plain, types.FunctionType):
            return ()
        file = project_path(plain.__code__.co_filename, self.project)
        if file is None:
            return ()
        facts.update(file=file, line=plain.__code__.co_firstlineno, wrapped=plain is not value)
        if plain.__name__ == "<lambda>":
            facts["code"] = _code_digest(plain.__code__)
        if defaults := _plain_defaults(plain):
            facts["defaults"] = {
                name: self.describe(each, _Route()) for name, each in defaults.items()
            }
        outer = outer_values(plain)
        bases: Any = getattr(outer.get("__class__"), "__bases__", ())
        return (outer | {"super": bases[0]} if len(bases) == 1 else outer).items()

    def _is_own(self, cls: type) -> bool:
        file = getattr(sys.modules.get(cls.__module__), "__file__", None)
        return cls.__module__ == "__main__" or bool(project_path(file, self.project))

    def _plain_bases(self, cls: type) -> tuple[str, ...]:
        names = tuple(f"{base.__module__}.{base.__qualname__}" for base in cls.__mro__)
        foreign = {n for n, base in zip(names, cls.__mro__, strict=True) if not self._is_own(base)}
        is_plain = foreign <= _PLAIN_BASES and type(cls) in (type, abc.ABCMeta)
        return names if is_plain and self._is_own(cls) else ()

    def _class_members(self, cls: type) -> dict[str, object]:
        """Attributes and methods that the user's own classes give to `cls`."""
        members: dict[str, object] = {}
        for base in filter(self._is_own, reversed(cls.__mro__)):
            members.update(vars(base))
        for bookkeeping in ("__dict__", "__weakref__", "__dataclass_fields__", "__annotations__"):
            members.pop(bookkeeping, None)
        return members
