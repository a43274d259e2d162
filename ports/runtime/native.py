"""Runs a `cpu-objects` port: the program's own functions, as C, on the program's own objects.

Nothing is converted, and nothing is undone. A function that is not the one that was translated is
simply left to the interpreter.
"""

import ast
import collections
import contextlib
import copyreg
import functools
import gc
import random
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from types import CellType, CodeType, FunctionType
from typing import Any, NamedTuple

from ports.runtime.islands import HostCode, Unassigned
from ports.runtime.native_build import built_module
from ports.runtime.native_libraries import quicken_numpy, quicken_python

_OPERATOR_NAMES = "add sub mul truediv floordiv mod pow and or xor lshift rshift matmul"
_COPY_HOOKS = (
    "deepcopy reduce reduce_ex getstate setstate getnewargs getnewargs_ex slots getattr new"
)
_SEQUENCE_HOOKS = "len getitem array array_interface array_struct getattr float index"
_BRIEF_ENTRY_S = 1e-3
# New objects between two searches for cycles, which would take much of the time that is left.
_USUAL_THRESHOLDS, _RARER_THRESHOLD = (700, 2000), 50_001


class Helper(NamedTuple):
    number: int
    file: str
    name: str
    parameters: tuple[str, ...]
    free: tuple[str, ...]
    is_region: bool
    line: int
    lines: list[int]  # of all that have its name, as a notebook's may


class InnerCode(NamedTuple):
    """Of a lambda, an inner function or a generator expression."""

    text: str  # in a function that has the variables that it shares
    name: str
    number: int


class _Sample:
    def __init__(self) -> None:
        self.first, self.second = 1, [2]


def defined(text: str) -> Any:
    exec(text, namespace := dict[str, Any]())
    return namespace["get"]


def throw(error: Any, *cause: Any) -> None:
    if cause:
        raise error from cause[0]
    raise error


def _interned(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(_interned, value))
    return sys.intern(value) if type(value) is str else value


@functools.cache
def _has_no_hooks(cls: type, hooks: str) -> bool:
    own = [vars(base) for base in cls.__mro__[:-1]]
    is_pythons = all("__module__" in names and "__dict__" in dir(cls) for names in own)
    has_hook = any(f"__{hook}__" in names for hook in hooks.split() for names in own)
    return bool(own and is_pythons and not has_hook and cls not in copyreg.dispatch_table)


class Compiled:
    def __init__(
        self,
        file: str,
        line: int,
        helpers: Sequence[Helper],
        source: str,
        constants: Sequence[str],
        names: Sequence[str],
        builtins: Mapping[str, list[str]],  # which each file must not hide
    ) -> None:
        self._module: Any = built_module(source)
        self._file, self._line, self._builtins = file, line, builtins
        self._helpers, self._numbers = helpers, dict[int, int]()  # by the `id` of our own code
        self._codes: dict[CodeType, CodeType] = {}
        self._met: dict[int, tuple[CodeType, dict[str, Any]]] = {}  # with its globals, by number
        self._stand_ins: dict[int, FunctionType] = {}
        self._switch: Any = None
        self._diverted: list[Any] = []
        self._thresholds = gc.get_threshold()
        self._entries, self._has_numpy, self._was_brief = 0, False, False
        self._module.start(
            tuple(map(self._constant, constants)),
            tuple(names),
            tuple(sys.intern(f"__{name}__") for name in _OPERATOR_NAMES.split()),
            self._number_of,
            self._stand_in,
            self._stand_ins,
            lambda: None,
            functools.cache(lambda cls: _has_no_hooks(cls, _COPY_HOOKS)),
            functools.cache(lambda cls: _has_no_hooks(cls, _SEQUENCE_HOOKS)),
            collections.defaultdict,
            collections.Counter,
            collections.deque,
            type(Helper.number),
            random.Random,
            _Sample,
        )
        sample, key = _Sample(), (3, "a", -1)
        if not self._module.knows_layouts(
            sample, {0: 0, key: sample.second}, {5, key}, key, -70_000
        ):
            raise ImportError("this build of Python lays out its objects in another way")
        quicken_python(self._module)

    def _constant(self, text: str) -> Any:
        value = eval(text, {f.__name__: f for f in (InnerCode, Unassigned, defined, throw)})
        if not isinstance(value, InnerCode):
            return _interned(value)
        code = compile(ast.parse(value.text), "<port>", "exec", dont_inherit=True)
        for _ in range(2):
            code = next(each for each in code.co_consts if isinstance(each, CodeType))
        code = code.replace(co_qualname=value.name.removeprefix("<module>.<locals>."))
        self._numbers[id(code)] = value.number
        return code

    def _stand_in(self, where: int) -> FunctionType:
        own, namespace = self._met[(where >> 20) - 1]
        names: Any = {f"co_{n}": getattr(own, f"co_{n}") for n in ("filename", "name", "qualname")}
        line = own.co_firstlineno + where % (1 << 20)
        code = (lambda resume, call: resume(call)).__code__.replace(co_firstlineno=line, **names)
        return self._stand_ins.setdefault(where, FunctionType(code, namespace))

    def _number_of(self, function: FunctionType) -> int:
        number = self._recognised(function)
        self._met[number] = function.__code__, function.__globals__
        return number

    def _recognised(self, function: FunctionType) -> int:
        code, outer = function.__code__, function.__globals__
        if id(code) in self._numbers:
            return self._numbers[id(code)]
        traits = code.co_qualname, code.co_varnames[: code.co_argcount], code.co_freevars
        has_own_port = any(name.startswith("fast_ports") for name in code.co_names)
        for helper in self._helpers:
            if helper[2:5] == traits and self._is_in(helper.file, outer):
                is_fit = outer.keys().isdisjoint(self._builtins[helper.file])
                is_fit &= helper.is_region >= has_own_port
                # A patch moves the lines a little. The switch then goes by the text.
                nearest = min(helper.lines, key=lambda line: abs(line - code.co_firstlineno))
                part = f"function_{helper.number}"
                is_fit &= helper.line == nearest
                if is_fit and self._switch.allows(part, {"helper": function}, {}):
                    return helper.number
        return -1

    def _is_in(self, file: str, namespace: Mapping[str, Any]) -> bool:
        if file == self._file:
            return namespace is self._switch.namespace
        return f"/{namespace.get('__file__')}".endswith(f"/{file}")

    def _live_helpers(self) -> Iterator[Any]:
        """Those that can be found by name."""
        modules = [getattr(module, "__dict__", {}) for module in [*sys.modules.values()]]
        homes = {
            file: next((m for m in [self._switch.namespace, *modules] if self._is_in(file, m)), {})
            for file in {helper.file for helper in self._helpers}
        }
        for helper in self._helpers:
            *classes, name = helper.name.split(".")
            with contextlib.suppress(KeyError, TypeError):
                home = functools.reduce(lambda at, c: vars(at[c]), classes, homes[helper.file])
                if isinstance(found := home[name], property):
                    yield from (found.fget, found.fset)
                yield from (found, getattr(found, "__wrapped__", None))

    def run(self, switch: Any, region: FunctionType, values: Sequence[Any]) -> Any:
        code, namespace = region.__code__, switch.namespace
        if not namespace.keys().isdisjoint(self._builtins[self._file]):
            switch.fell_back("region", "a global hides one of Python's builtins")
            return region(*values)
        if code not in self._codes:  # as the program's own, for tracebacks
            file = namespace.get("__file__") or self._file
            self._codes[code] = code.replace(co_filename=file, co_firstlineno=self._line)
            self._numbers[id(self._codes[code])] = 0
        region.__code__, self._switch = self._codes[code], switch
        if not self._has_numpy and "numpy" in sys.modules:
            self._has_numpy = True
            quicken_numpy(self._module)
        if not self._entries:
            self._diverted = self._diverted if self._was_brief else [*self._live_helpers()]
            self._module.divert(self._diverted, True)
            self._thresholds = gc.get_threshold()
            if self._thresholds[0] in _USUAL_THRESHOLDS:
                gc.set_threshold(_RARER_THRESHOLD)
        switch.ran("region")
        self._entries, began = self._entries + 1, time.perf_counter()
        try:
            return self._module.call(region, *values)
        finally:
            self._entries -= 1
            self._was_brief = time.perf_counter() - began < _BRIEF_ENTRY_S
            if not self._entries:
                self._module.divert(self._diverted, False)
                if gc.get_threshold()[0] == _RARER_THRESHOLD:
                    gc.set_threshold(self._thresholds[0])


class NativeHostCode(HostCode):
    def __init__(
        self, switch: Any, holder: Any, helpers: Any, compiled: Compiled, *outputs: Any
    ) -> None:
        super().__init__(switch, holder, helpers)
        self._compiled, self._outputs = compiled, outputs

    def run(self, names: Sequence[str], values: Sequence[Any]) -> Any:
        """`outputs` are those of a loop at the top level."""
        cells = {name: CellType(value) for name, value in zip(names, values, strict=True)}
        region = self._bound(self._holder, self._switch.namespace, cells)
        result = self._compiled.run(self._switch, region, values[: region.__code__.co_argcount])
        return self.globals_named(*self._outputs[0]) if self._outputs else result
