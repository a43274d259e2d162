"""The values that exist before a region starts, as its captured calls describe them."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Hashable, Iterator
from dataclasses import replace
from functools import cache

from ports.analysis.arrays.examples import dtype_kind
from ports.analysis.arrays.values import (
    Array,
    Container,
    Function,
    Given,
    Instance,
    Known,
    Library,
    Many,
    Namespace,
    Path,
    Plain,
    RandomSource,
    RecordClass,
    Slots,
    Sparse,
    Tuple,
    Unknown,
    Unsupported,
    join_all,
)
from ports.facts import RegionFacts, Value
from ports.source.project import Project, SourceFile, first_line

BUILTIN_NUMBERS = {f"builtins.{name}": name[0] for name in ("bool", "int", "float", "complex")}
# Objects that hold no array, and that using does not change.
IMMUTABLE_TYPES = ("Struct", "PosixPath", "range", "slice", "Pattern", "frozenset")
RANDOM_SOURCES = ("Generator", "RandomState", "Random")
POOLS = ("Pool", "ThreadPool", "ProcessPoolExecutor", "ThreadPoolExecutor", "Parallel")


class Inputs:
    """Turns captured facts into values, as the analysis comes to need them."""

    def __init__(self, project: Project, facts: RegionFacts) -> None:
        self.project = project
        self.lookup = cache(self._lookup)
        scopes = [call.scope for call in facts.calls]
        self.region = Namespace(project[facts.region.file], scopes, None, facts.region.first_line)
        self._closures: dict[Hashable, Path | None] = {}
        self.outer: dict[Hashable, Given] = {}  # by variable, however many functions use it

    def _lookup(self, namespace: Namespace, name: str) -> Given | Library:
        variants = [scope[name] for scope in namespace.scopes if name in scope]
        if not variants:
            if hasattr(builtins, name):
                return Library(f"builtins.{name}")
            raise Unsupported(f"`{name}` had no value when the region was captured")
        owner = namespace.closure_owner(name)
        if library := _imported(namespace.source, name, variants):
            return library
        if owner and self.region.closure_owner(name) is not owner:
            self._refuse_second_closure(owner, name, namespace)
        variable = owner or namespace.source.path, name
        region = self.region
        in_scope = name in region.scopes[0] and variable == (
            region.closure_owner(name) or region.source.path,
            name,
        )
        path = Path(name) if in_scope or not namespace.path else Path(name, namespace.path, "outer")
        return self._named(namespace.source, variable, path, variants)

    def argument(self, namespace: Namespace, name: str) -> Given:
        """A variable of the region's own that has a value when it starts."""
        variants = [scope[name] for scope in namespace.scopes if name in scope]
        return self._variable(name, Path(name), variants)

    def member(self, given: Given, name: str) -> Given | Library | None:
        """An attribute of an object or of the user's module; None if it was not there yet."""
        variants = [value.items[name] for value in given.variants if name in value.items]
        if not variants:
            return None
        if given.variants[0].kind == "module":
            source, path = (
                self.project[given.variants[0].file or ""],
                Path(name, given.path, "attribute"),
            )
            return _imported(source, name, variants) or self._named(
                source, (source.path, name), path, variants
            )
        if name not in given.members:
            step = "method" if is_method(variants[0]) else "attribute"
            given.members[name] = self.load(Path(name, given.path, step), variants)
        return given.members[name]

    def load(self, path: Path, variants: list[Value]) -> Given:
        usable = [value for value in variants if _obstacle(value) is None]
        if not usable:
            raise Unsupported(f"`{path}` is {_obstacle(variants[0])}")
        given = Given(path, usable)
        given.value = self._value(given)
        return given

    def _refuse_second_closure(self, owner: ast.AST, name: str, namespace: Namespace) -> None:
        """A function is ported once, so it cannot stand for two closures with their own values."""
        if self._closures.setdefault((owner, namespace.line), namespace.path) != namespace.path:
            raise Unsupported(f"`{name}` belongs to two closures that were made from one `def`")

    def _named(self, source: SourceFile, key: Hashable, path: Path, variants: list[Value]) -> Given:
        given = self._variable(key, path, variants)
        if isinstance(given.value, Function) and not _is_variable(source, path.name):
            given.is_definition = getattr(given.value.node, "name", None) == path.name
        return given

    def _variable(self, key: Hashable, path: Path, variants: list[Value]) -> Given:
        if key not in self.outer:
            self.outer[key] = self.load(path, variants)
        return self.outer[key]

    def _value(self, given: Given) -> Known:
        first, roots = given.variants[0], frozenset([given.path])
        kinds = {value.kind for value in given.variants}
        if kinds <= {"scalar", "string", "none"}:
            return join_all(map(_plain, given.variants))
        if len(kinds) > 1 or (first.kind == "sequence" and not _all_builtin(given.variants)):
            return Unknown(roots=roots)
        match first.kind:
            case "array":
                return replace(join_all(map(_array, given.variants)), roots=roots)
            case "sparse":
                return Sparse(roots=roots)
            case "sequence":
                return self._sequence(given)
            case "mapping":
                return self._mapping(given)
            case "class" if "__match_args__" in first.items and not _has_code(first):
                return RecordClass()
            case "function" if first.file:
                return self._function(given)
            case "function" | "class" | "module" if library := _library(given.variants, None):
                return library
        if first.kind == "object" and "_value_" in first.items:  # a member of an enum
            return Plain()
        if first.kind == "object" and not first.items:
            return _library_object(given)
        return Instance(given, Slots(), roots=roots)

    def _sequence(self, given: Given) -> Known:
        first = given.variants[0]
        is_tuple = first.type_name == "builtins.tuple"
        if is_tuple and {value.shape for value in given.variants} == {(len(first.items),)}:
            return Tuple(tuple(self._item(given, key, [key]) for key in first.items))
        item = self._item(given, ":", None)
        if is_tuple:
            return Many(item)
        return Container(False, Slots(other=item), roots=frozenset([given.path]))

    def _mapping(self, given: Given) -> Known:
        keys = dict.fromkeys(key for value in given.variants for key in value.items)
        is_record = keys and all(
            key[0] in "'\"" and value.shape == (len(keys),)
            for key in keys
            for value in given.variants
        )
        if is_record:
            slots = Slots({ast.literal_eval(key): self._item(given, key, [key]) for key in keys})
        else:
            slots = Slots(other=self._item(given, ":", None))
        return Container(True, slots, roots=frozenset([given.path]))

    def _item(self, given: Given, label: str, keys: list[str] | None) -> Known:
        """One description for those items of a container, or for all of them."""
        variants = [value.items[key] for value in given.variants for key in keys or value.items]
        path = Path(label, given.path, "item")
        empty = Given(path, [], Unknown(roots=frozenset([path])))
        given.members[label] = self.load(path, variants) if variants else empty
        return given.members[label].value

    def _function(self, given: Given) -> Function:
        first = given.variants[0]
        source = self.project[first.file or ""]
        found = source.function_at(first.line or 0)
        if not found or first_line(found[1]) != first.line or "<lambda>" in (first.reference or ""):
            raise Unsupported(f"`{given.path}` is a lambda made outside the region: use `def`")
        if isinstance(found[1], ast.AsyncFunctionDef):
            raise Unsupported(f"`{given.path}` is a coroutine")
        rivals = [name for name, _ in source.functions if name == found[0]]
        if len(rivals) > 1 and given.path.step != "method":
            raise Unsupported(
                f"`{found[0]}` has several definitions, which a port cannot tell apart"
            )
        scopes = [value.items for value in given.variants if value.line == first.line]
        return Function(found[1], Namespace(source, scopes, given.path, found[1].lineno))


def short_name(dotted: str) -> str:
    return dotted.rpartition(".")[2]


def is_method(value: Value) -> bool:
    """Whether a member of an object is a function defined in a class."""
    if value.kind != "function" or value.file is None:
        return False
    owner = (value.reference or "").split(".")[-2:-1]
    return owner[0].lstrip("_")[:1].isupper()


def all_givens(given: Given) -> Iterator[Given]:
    yield given
    for member in given.members.values():
        yield from all_givens(member)


def _obstacle(value: Value) -> str | None:
    """What the value is, if that keeps a port from taking it."""
    match value.kind:
        case "array" if value.type_name not in ("numpy.ndarray", "numpy.memmap"):
            return f"a {value.type_name}, which means more than a plain array does"
        case "array" | "scalar" if value.dtype and dtype_kind(value.dtype) is None:
            return f"of dtype {value.dtype}, which a GPU array cannot hold"
        case "array" if not value.shape:
            return "an array of no dimensions"
        case "sparse" if dtype_kind(value.dtype) == "i":
            return "a sparse matrix of integers, which CuPy does not have"
        case "tensor" | "frame" | "series":
            return f"a {value.type_name}, not a NumPy array"
        case "mapping" if not _all_builtin([value]):
            return f"a {value.type_name}, not a plain dict"
        case "function" if value.type_name in ("builtins.classmethod", "builtins.method"):
            return "bound to an object that the port cannot see" if value.file else None
        case "function" if value.wrapped and not value.type_name.startswith("numba."):
            return "decorated, and the port would skip its decorator"
        case "function" if value.truncated:
            return "too deep among helpers for the capture to follow"
    return None


def _has_code(cls: Value) -> bool:
    return any(member.file for member in cls.items.values())


def _all_builtin(variants: list[Value]) -> bool:
    names = {value.type_name for value in variants}
    return len(names) == 1 and names.pop().startswith("builtins.")


def _plain(value: Value) -> Plain:
    if value.kind == "scalar":
        return Plain(
            dtype_kind(value.dtype) if value.dtype else BUILTIN_NUMBERS.get(value.type_name)
        )
    return Plain("str" if value.kind == "string" else "none")


def _array(value: Value) -> Array:
    strides = value.strides or ()
    fortran = len(strides) > 1 and 0 < strides[0] < strides[-1]
    return Array(dtype_kind(value.dtype), len(value.shape or ()), fortran)


def _library_object(given: Given) -> Known:
    name = given.type_name
    if name in RANDOM_SOURCES:
        return RandomSource(name, roots=frozenset([given.path]))
    if name in POOLS:
        return Plain("pool")
    if name in IMMUTABLE_TYPES:
        return Many(Plain("i")) if name == "range" else Plain("slice" if name == "slice" else None)
    if given.variants[0].type_name.startswith("numpy.dtypes."):
        return Plain("dtype")
    type_name = given.variants[0].type_name
    raise Unsupported(f"`{given.path}` is a {type_name}, whose state a port could not restore")


def _imported(source: SourceFile, name: str, variants: list[Value]) -> Library | None:
    """A library's name that no run of the program can change, unlike `DTYPE = np.float32`."""
    imported_as = source.imports.get(name)
    library = _library(variants, imported_as)
    if (
        imported_as
        and variants[0].type_name.startswith("scipy.stats.")
        and variants[0].type_name.endswith("_gen")
    ):
        library = Library(imported_as)  # a distribution, such as `norm`
    if library is None or _is_variable(source, name):
        return None
    if imported_as is None:  # perhaps by a star import
        return library if short_name(library.name) == name else None
    return library if library.name.startswith(imported_as.partition(".")[0]) else None


def _is_variable(source: SourceFile, name: str) -> bool:
    """Whether anything in the file, in any scope, is assigned or passed under this name."""
    for node in ast.walk(source.tree):
        match node:
            case ast.Name(found, ast.Store()) | ast.arg(found) if found == name:
                return True
    return False


def _library(variants: list[Value], imported_as: str | None) -> Library | None:
    """The public name of a module, class or function that is not the user's."""
    first = variants[0]
    if first.kind not in ("module", "class", "function") or first.file or first.items:
        return None
    reference = first.reference or ""
    *modules, name = reference.split(".")
    if imported_as and short_name(imported_as) == name:
        return Library(imported_as)
    if any(module[:1].isupper() for module in modules):
        raise Unsupported(f"`{name}` is bound to an object that the port cannot see")
    private = [index for index, module in enumerate(modules) if index and module.startswith("_")]
    return Library(".".join([*modules[: min(private, default=len(modules))], name]))
