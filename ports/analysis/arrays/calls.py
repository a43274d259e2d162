"""Follow a call: what it returns, and what it changes."""

import ast
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from ports import ops
from ports.analysis.arrays import library
from ports.analysis.arrays.examples import numpy_object, try_call
from ports.analysis.arrays.inputs import POOLS, Inputs, short_name
from ports.analysis.arrays.library import words
from ports.analysis.arrays.state import USER_CALL, Analysis, Heap
from ports.analysis.arrays.values import (
    NO_ROOTS,
    Array,
    Container,
    Function,
    Instance,
    Known,
    Library,
    Many,
    Nothing,
    Plain,
    RandomSource,
    RecordClass,
    Roots,
    Sparse,
    Tuple,
    Unknown,
    Unsupported,
    is_number,
    item_of,
    join,
    join_all,
    kind_of,
    parts,
    reachable_roots,
)

BUILTIN_RESULTS: dict[str, Known] = {
    **dict.fromkeys(words("int len ord"), Plain("i")),
    **dict.fromkeys(words("all any bool callable isinstance"), Plain("b")),
    **dict.fromkeys(words("chr format repr str"), Plain("str")),
    "complex": Plain("c"),
    "float": Plain("f"),
    "open": Plain("file"),
    "print": Plain("none"),
    "range": Many(Plain("i")),
    "slice": Plain("slice"),
}
# Methods of strings, numbers, paths, structs and files that leave the world as it was.
HARMLESS_METHODS = frozenset(dir(str) + dir(bytes) + dir(int) + dir(float)) | words("""
    all any astype clip close conj copy exists is_file item joinpath max mean min pack read
    read_bytes read_text readline readlines round seek stat sum tell tolist type unpack unpack_from
    with_name with_suffix
""")
PROGRESS_BARS = words("tqdm.tqdm tqdm.trange")  # these draw at once, even if the port then fails
POOL_MAPS = words("imap imap_unordered map starmap")


@dataclass(frozen=True)
class LibraryHints:
    """What the caller knows of library functions."""

    positional: Callable[[str], Sequence[str]]  # parameter names, as far as they are known
    results: Mapping[str, Known]  # these come before our own table


@dataclass(frozen=True)
class Arguments:
    site: ast.Call
    args: list[Known]
    keywords: dict[str, Known]

    @property
    def values(self) -> list[Known]:
        return [*self.args, *self.keywords.values()]


class Calls(ABC):
    def __init__(self, inputs: Inputs, heap: Heap, hints: LibraryHints) -> None:
        self.inputs, self.heap, self.hints = inputs, heap, hints
        self.analysis = Analysis()

    @abstractmethod
    def call_function(
        self, function: Function, args: Sequence[Known], keywords: Mapping[str, Known]
    ) -> Known: ...

    @abstractmethod
    def operate(
        self, site: ast.AST, operation: Callable[..., object], *operands: Known
    ) -> Known: ...

    def change(self, value: Known) -> None:
        self.analysis.changed += self.heap.may_change(value)

    def fresh(self, site: ast.AST, value: Known, viewed: Roots = NO_ROOTS) -> Known:
        """`value` as made at `site`, perhaps as a view of other memory."""
        self.analysis.made.append(site)
        match value:
            case Tuple(items):
                return Tuple(tuple(self.fresh(site, item, viewed) for item in items))
            case Many(item, length):
                return Many(self.fresh(site, item, viewed), length)
            case Array() | Sparse() | Unknown() | RandomSource():
                return replace(value, roots=viewed | {site})
        return value

    def new_list(self, site: ast.AST, item: Known, length: int | None = None) -> Container:
        made = self.heap.container(site, is_dict=False, length=length)
        self.analysis.made.append(site)
        made.slots.put(None, item)
        return made

    def call(self, callee: Known, given: Arguments) -> Known:
        match callee:
            case Function():
                self.analysis.callees[given.site].add(USER_CALL)
                return self.call_function(callee, given.args, given.keywords)
            case Library(name):
                self.analysis.callees[given.site].add(name)
                if name.startswith("builtins."):
                    return self._builtin(short_name(name), given)
                return self._library(name, given)
            case RecordClass():
                self.analysis.callees[given.site].add(USER_CALL)
                return self.fresh(
                    given.site, Unknown(), reachable_roots(Tuple(tuple(given.values)))
                )
            case Nothing():
                return callee
        raise Unsupported(f"cannot tell what `{ast.unparse(given.site.func)}` does when called")

    def call_method(self, owner: Known, name: str, given: Arguments) -> Known:
        self.analysis.callees[given.site].add(f".{name}")
        match owner:
            case Array() | Unknown() if hasattr(np.ndarray, name):
                return self._array_method(owner, name, given)
            case Unknown():
                self.heap.escape(Tuple(tuple(given.values)))
                return owner
            case Sparse() if name == "dot":
                return self.operate(given.site, operator.matmul, owner, *given.args)
            case Sparse() if name in library.SPARSE_RESULTS:
                result = library.SPARSE_RESULTS[name]
                may_be_same = isinstance(result, Sparse) and name != "copy"
                return self.fresh(given.site, result, owner.roots if may_be_same else NO_ROOTS)
            case RandomSource():
                self.change(owner)
                drawn = library.draw_result(owner, name, given.args, given.keywords)
                return self.fresh(given.site, drawn)
            case Container():
                return self._container_method(owner, name, given)
            case Plain("pool") if name in POOL_MAPS:
                return self._pool_map(name, given)
            case Plain() | Tuple() | Many() if name in HARMLESS_METHODS:
                return Plain()
            case Nothing():
                return owner
        raise Unsupported(f"cannot tell what `.{name}()` does here, or take it back")

    def _library(self, name: str, given: Arguments) -> Known:
        function = short_name(name)
        if function in POOLS and name.startswith(("multiprocessing.", "concurrent.", "joblib.")):
            if len(given.args) > 1 or "initializer" in given.keywords:
                raise Unsupported(
                    "this pool's workers have an initializer, and so state of their own"
                )
            return Plain("pool")
        if name == "multiprocessing.get_context":
            return Library("multiprocessing")
        if name in PROGRESS_BARS:
            return Many(Plain("i") if function == "trange" else item_of(given.values[0]))
        if name == "joblib.delayed":
            return given.args[0]
        if name == "functools.partial" and isinstance(target := given.args[0], Function):
            bound = (*target.keywords, *given.keywords.items())
            return replace(target, args=(*target.args, *given.args[1:]), keywords=bound)
        if name.startswith(("numpy.random.", "random.")) and function != "default_rng":
            self.analysis.changed.append(name.rpartition(".")[0])
        if library.matches(name, library.DRAW_FROM_NUMPY):
            self.analysis.changed.append("numpy.random")
        self._call_back(given.values)
        result = self.hints.results.get(name) or library.call_result(
            name, given.args, given.keywords
        )
        if library.writes_first(ops.find(name)):
            self.change(given.values[0])
            return Plain("none")
        return self._array_result(name, given, result)

    def _array_method(self, owner: Known, name: str, given: Arguments) -> Known:
        whole = replace(given, args=[owner, *given.args])
        if library.writes_first(ops.array_method(name)):
            self.change(owner)
            return Plain("none")
        if name in ("dump", "tofile", "resize", "setflags", "setfield", "byteswap"):
            raise Unsupported(f"`.{name}()` has an effect that a port could not take back")
        if name in ("tolist", "tobytes"):
            return self.new_list(given.site, Plain()) if name == "tolist" else Plain()
        if name == "item":
            return Plain(kind_of(owner))
        if name == "squeeze":
            return self.fresh(given.site, Array(kind_of(owner)), owner.roots)
        if name == "copy" and isinstance(owner, Unknown):
            return owner  # it may be a list, whose copy holds the same arrays
        result = try_call(getattr(np.ndarray, name), whole.args, whole.keywords)
        return self._array_result(f"numpy.{name}", whole, result)

    def _array_result(self, name: str, given: Arguments, result: Known) -> Known:
        """Give a library's result its roots: those of `out`, of what it views, or its own."""
        named = dict(zip(self.hints.positional(name), given.args, strict=False)) | given.keywords
        outputs = [named[key] for key in library.OUTPUT_PARAMETERS if key in named]
        if name.startswith("numpy.") and isinstance(ufunc := numpy_object(name), np.ufunc):
            outputs += given.args[ufunc.nin :]
        written: list[Known] = [
            part
            for output in outputs
            for part in parts(output)
            if isinstance(part, Array | Unknown)
        ]
        viewing = library.may_view(short_name(name), named)
        if name == "numpy.nan_to_num" and viewing:
            written.append(given.values[0])
        for array in written:
            self.change(array)
        if len(written) == 1:
            return written[0]
        viewing |= bool(written) or isinstance(result, Unknown | Sparse)
        if name == "numpy.histogram" and isinstance(result, Tuple):  # its edges may be the `bins`
            counts, edges = result.items
            bins = reachable_roots(named.get("bins", Plain()))
            return Tuple((self.fresh(given.site, counts), self.fresh(given.site, edges, bins)))
        viewed = reachable_roots(Tuple(tuple(given.values))) if viewing else NO_ROOTS
        return self.fresh(given.site, result, viewed)

    def _call_back(self, values: Sequence[Known]) -> None:
        """A library may call any function that it is given, and draw from any generator."""
        for value in values:
            if isinstance(value, Instance):
                raise Unsupported(f"`{value.given.path}` is an object, handed to a library")
            if isinstance(value, RandomSource):
                self.change(value)
            if isinstance(value, Function):
                wanted = len(value.node.args.args) - len(value.node.args.defaults) - len(value.args)
                self.call_function(value, [Unknown()] * wanted, {})

    def _builtin(self, name: str, given: Arguments) -> Known:
        args, site = given.args, given.site
        if any(isinstance(value, Instance) for value in given.values):
            raise Unsupported(f"`{name}` is given one of the user's objects")
        if name in BUILTIN_RESULTS or name.endswith(("Error", "Exception")):
            return BUILTIN_RESULTS.get(name, Plain())
        items = [item_of(value) for value in args] or [Nothing()]
        if isinstance(key := given.keywords.get("key"), Function):
            self.call_function(key, [items[0] if len(args) == 1 else join_all(args)], {})
        match name:
            case "abs":
                return self.operate(site, abs, *args)
            case "pow" | "divmod":
                return self.operate(site, pow if name == "pow" else divmod, *args)
            case "round":
                return Plain("i" if len(given.values) == 1 else kind_of(args[0]))
            case "min" | "max":
                default = given.keywords.get("default", Nothing())
                return join(items[0] if len(args) == 1 else join_all(args), default)
            case "sum":
                start = [*given.values, Plain("i")][1]
                total = self.operate(site, operator.add, start, items[0])
                return start if isinstance(total, Nothing) else total
            case "enumerate":
                return Many(Tuple((Plain("i"), items[0])))
            case "zip":
                return Many(Tuple(tuple(items)))
            case "tuple" if args and isinstance(args[0], Tuple):
                return args[0]
            case "iter" | "reversed" | "tuple":
                return Many(items[0])
            case "next":
                return join_all([items[0], *args[1:]])
            case "list" | "sorted":
                return self.new_list(site, items[0])
            case "dict" if not args:
                return self.new_dict(site, list(given.keywords.items()))
            case "map" if isinstance(args[0], Function):
                return Many(self.call_function(args[0], items[1:], {}))
            case "map" if isinstance(args[0], Library):
                if result := BUILTIN_RESULTS.get(args[0].name.removeprefix("builtins.")):
                    return Many(result)
        raise Unsupported(f"the built-in `{name}` cannot be followed here")

    def new_dict(self, site: ast.AST, entries: Sequence[tuple[str | None, Known]]) -> Container:
        made = self.heap.container(site, is_dict=True)
        self.analysis.made.append(site)
        for key, value in entries:
            made.slots.put(key, value)
        return made

    def _container_method(self, owner: Container, name: str, given: Arguments) -> Known:
        slots, args = owner.slots, given.args
        if name not in ("copy", "count", "get", "index", "items", "keys", "values"):
            self.change(owner)
            slots.length = None
        match name:
            case "append" | "insert" | "setdefault":
                slots.put(None, args[-1])
                return slots.any_item if name == "setdefault" else Plain("none")
            case "extend":
                slots.put(None, item_of(args[0]))
            case "get":
                return join(slots.any_item, [*args, Plain("none")][1])
            case "pop":
                return join_all([slots.any_item, *args[1:]])
            case "items":
                return Many(Tuple((Plain(), slots.any_item)))
            case "values":
                return Many(slots.any_item)
            case "copy":
                return owner
            case "clear" | "count" | "index" | "keys" | "remove" | "reverse":
                pass
            case "sort" if "key" not in given.keywords:
                pass
            case _:
                raise Unsupported(f"`.{name}()` of a list or dict cannot be followed")
        return Plain()

    def _pool_map(self, name: str, given: Arguments) -> Known:
        function, *rest = given.args
        args = [item_of(value) for value in rest if not is_number(value)]  # not the chunk size
        if not isinstance(function, Function) or not args:
            raise Unsupported("cannot tell what this pool calls")
        if name == "starmap":
            args = spread(args[0], len(function.node.args.args) - len(function.args))
        with self.in_workers():
            return self.new_list(given.site, self.call_function(function, args, {}))

    @contextmanager
    def in_workers(self) -> Iterator[None]:
        """Code that ran in a pool means the same in a loop only if it keeps to its own data."""
        made, changed = len(self.analysis.made), len(self.analysis.changed)
        yield
        if set(self.analysis.changed[changed:]) - set(self.analysis.made[made:]):
            raise Unsupported(
                "the mapped function changes shared data or random state, of which each worker"
                " has its own copy"
            )


def spread(value: Known, count: int) -> list[Known]:
    """The items of a sequence that is unpacked, where `count` of them are expected."""
    return list(value.items) if isinstance(value, Tuple) else [item_of(value)] * count
