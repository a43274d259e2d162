"""Lowers calls. The user's own functions, and those of the prelude, are inlined."""

import ast
from abc import abstractmethod
from dataclasses import replace
from functools import partial

import numpy as np

from ports import facts, ir
from ports.front import (
    arrays,
    draws,
    effects,
    frames,
    lists,
    numpy_calls,
    python_calls,
    row_masks,
    scalars,
    syntax,
)
from ports.front.expressions import Expressions
from ports.front.frames import Definition, Frame, Function
from ports.front.syntax import brief
from ports.front.values import (
    NONE,
    Array,
    Items,
    Library,
    ListOf,
    Masked,
    MaskedRows,
    Opaque,
    Outer,
    Record,
    Scalar,
    Static,
    Unsupported,
    Value,
    describe,
    is_list,
    named,
)
from ports.ir import paths, sizes, walk
from ports.source.project import SourceFile

DEEPEST_CALL = 12
LARGEST_SMALL_MATRIX = 8  # rows
LONGEST_WINDOW = 512  # elements that one thread sorts sooner than a library call returns
# What takes a comprehension's items one by one: its first `total`, and its step for each `item`.
CONSUMERS = {
    "builtins.sum": ("0", "total = total + item"),
    "builtins.any": ("False", "if item:\n total = True"),
    "builtins.all": ("True", "if not item:\n total = False"),
    "builtins.min": ("1e999", "total = min(item, total)"),
    "builtins.max": ("-1e999", "total = max(item, total)"),
    "builtins.list": ("[]", "total.append(item)"),
}
_EFFECTS = ("builtins.open", "builtins.input")
# The prelude's function for each of these, always or where the first argument is as named.
_ALWAYS = {
    "builtins.any": "any_true", "builtins.all": "all_true", "builtins.sorted": "sorted_list",
    "builtins.map": "mapped", "math.prod": "product", "math.gcd": "gcd",
    "math.factorial": "factorial", "math.comb": "combinations", "math.isclose": "is_close",
    "bisect.bisect": "bisect_right", "bisect.bisect_right": "bisect_right",
    "bisect.bisect_left": "bisect_left", "_bisect.bisect_right": "bisect_right",
    "_bisect.bisect_left": "bisect_left", "scipy.special.expit": "expit",
    "scipy.special.ndtr": "ndtr", "scipy.stats.norm.cdf": "normal_cdf",
    "scipy.stats.norm.pdf": "normal_pdf", "cmath.phase": "phase",
}  # fmt: skip
_FOR_ITEMS = {
    "builtins.sum": "total", "builtins.min": "smallest", "builtins.max": "greatest",
    "builtins.list": "as_list",
}  # fmt: skip
_FOR_WINDOWS = {"numpy.median": "median", "numpy.sort": "sorted_array"}
# For a single number, at that place among the arguments, NumPy's own would keep a loop on the host.
_FOR_NUMBERS = {
    "numpy.searchsorted": 1, "numpy.digitize": 0, "numpy.interp": 0, "numpy.polyval": 1,
    "numpy.sinc": 0,
}  # fmt: skip
_FOR_SMALL_MATRICES = {f"numpy.linalg.{name}": name for name in ("det", "inv", "solve")}
_LIST_METHODS = {"count": "count_of", "index": "index_of", "sort": "sort_in_place"}

Keywords = dict[str, Value]


class Calls(Expressions):
    @abstractmethod
    def run_in(self, frame: Frame, lowered: frames.Lowered) -> Value: ...

    def call(self, node: ast.Call) -> Value:
        if (length := self._length_so_far(node)) is not None:
            return length
        function = self.value(node.func)
        if isinstance(function, Library) and function.name in _EFFECTS:
            raise Unsupported(
                f"`{brief(node.func)}` does input or output, which a port cannot repeat or reorder"
            )
        match function, node.args, node.keywords:
            case Library(name), [ast.GeneratorExp() | ast.ListComp() as items], [] if (
                name in CONSUMERS
            ):
                return self.comprehension(items, name)
        given = [*node.args, *(keyword.value for keyword in node.keywords)]
        values = self.values(given, consumed=isinstance(function, Library))
        split = len(values) - len(node.keywords)
        keywords: Keywords = {}
        for keyword, value in zip(node.keywords, values[split:], strict=True):
            more = {keyword.arg: value} if keyword.arg else self._spread(value)
            if more.keys() & keywords.keys():
                raise Unsupported("an argument is given twice")
            keywords |= more
        return self.apply(node, function, values[:split], keywords)

    def _spread(self, mapping: Value) -> Keywords:
        if isinstance(mapping, Record):
            return {str(key): value for key, value in mapping.fields.items()}
        if not isinstance(mapping, Outer) or mapping.facts.kind != "mapping":
            raise Unsupported(f"{describe(mapping)} is used with `**`")
        return self.names.inputs.entries(mapping)

    def _length_so_far(self, node: ast.Call) -> Value | None:
        match node:
            case ast.Call(ast.Name("len"), [listed], []) if growing := self.being_read(listed):
                return growing.length()
        return None

    def apply(
        self, node: ast.expr, function: Value, args: list[Value], keywords: Keywords
    ) -> Value:
        match function:
            case Outer(facts=facts.Value(kind="function")):
                return self._call_helper(node, function, args, keywords)
            case Outer(facts=facts.Value(kind="object", items={"__call__": _})):
                return self.apply(node, self.attribute(function, "__call__"), args, keywords)
            case Outer(facts=facts.Value(kind="class", fields=fields)) if fields:
                given = dict(zip(fields, args, strict=False)) | keywords
                if given.keys() == {*fields} and len(args) + len(keywords) == len(fields):
                    return named(fields)(given[name] for name in fields)
            case Function(definition, around, defaults):
                frame = replace(
                    around, local_names=set(), around=around, liveness=syntax.Liveness()
                )
                return self._inline(
                    node,
                    definition,
                    frame,
                    args,
                    _with_defaults(definition, args, keywords, defaults),
                )
            case Library("builtins.print"):
                return effects.print_(self.b, args, keywords)
            case Library(name, receiver):
                if chosen := self._on_rows(name, [receiver, *args] if receiver else args, keywords):
                    return chosen
                receiver, args = (
                    receiver and self.present(receiver),
                    list(map(self.present, args)),
                )
                if receiver is not None:
                    return self._call_method(node, receiver, name, args, keywords)
                return self._call_library(node, name, args, keywords)
        raise _no_counterpart(node)

    def _on_rows(self, name: str, args: list[Value], keywords: Keywords) -> Value | None:
        """A call that can leave the rows that a mask chose where they are."""
        b, short = self.b, name.removeprefix("numpy.")
        ufunc = getattr(np, short, None) if name.startswith("numpy.") else None
        if (
            isinstance(ufunc, np.ufunc)
            and ufunc.__name__ in scalars.UFUNCS
            and len(args) == ufunc.nin
            and not keywords
        ):
            return row_masks.elementwise(b, partial(arrays.apply, b, ufunc.__name__), args)
        match args:
            case [MaskedRows() as rows] if name == "builtins.len":
                return row_masks.count(b, rows)
            case [MaskedRows() as rows, *axis] if short in row_masks.REDUCTIONS:
                plain = len(axis) + len(keywords) <= 1 and keywords.keys() <= {"axis"}
                by_order = bool(axis) and short == "linalg.norm"
                return (
                    row_masks.reduced(b, short, rows, *axis, **keywords)
                    if plain and not by_order
                    else None
                )
        return None

    def _call_method(
        self,
        node: ast.expr,
        receiver: Value,
        name: str,
        args: list[Value],
        keywords: Keywords,
    ) -> Value:
        match receiver, name, args:
            case Opaque(), _, _:
                return draws.call(self.b, receiver, name, args, keywords)
            case Outer() | Record(), "get", [Static(key), *default] if len(default) < 2:
                return self.entry(receiver, key, next(iter(default), NONE))
            case ListOf(), "copy", []:
                return receiver
            case _, "copy", [] if is_list(receiver):
                return lists.shallow_copy(self.b, receiver)
            case _ if is_list(receiver) or isinstance(receiver, tuple | Outer | Record):
                if name not in _LIST_METHODS:
                    raise Unsupported(f"`{name}` of {describe(receiver)} is not compiled here")
                return self.from_prelude(node, _LIST_METHODS[name], [receiver, *args], keywords)
            case Scalar(python=True), "bit_count" | "bit_length", []:
                return self.from_prelude(node, name, [receiver], keywords)
        return numpy_calls.method(self.b, receiver, name, args, keywords)

    def _call_library(
        self, node: ast.expr, name: str, args: list[Value], keywords: Keywords
    ) -> Value:
        module, _, short = name.rpartition(".")
        if own := self._in_prelude(name, args, keywords):
            return self.from_prelude(node, own, args, keywords)
        if module in ("numpy.random", "random"):
            return draws.call(self.b, module, short, args, keywords)
        if name.startswith("numpy."):
            return numpy_calls.call(self.b, name.removeprefix("numpy."), args, keywords)
        function = python_calls.FUNCTIONS.get(name)
        if function is None or not numpy_calls.accepts(function, self.b, *args, **keywords):
            raise _no_counterpart(node)
        return function(self.b, *args, **keywords)

    def _in_prelude(self, name: str, args: list[Value], keywords: Keywords) -> str | None:
        if not args:
            return None
        first = args[0]
        if name == "builtins.pow" and len(args) == 3:
            return "modular_power"
        if name in _FOR_NUMBERS:
            is_number = all(isinstance(arg, Scalar) for arg in args[_FOR_NUMBERS[name] :][:1])
            plain = keywords.keys() <= {"side"} and _FOR_NUMBERS[name] < len(args) <= 3
            return name.removeprefix("numpy.") if is_number and plain and self.b.in_loop else None
        if name in _FOR_SMALL_MATRICES:
            real = all(isinstance(arg, Array) and arg.dtype == ir.FLOAT for arg in args)
            is_matrix = isinstance(first, Array) and first.rank == 2
            small = is_matrix and self.b.estimate(first.shape[0]) <= LARGEST_SMALL_MATRIX  # type: ignore[union-attr]
            return _FOR_SMALL_MATRICES[name] if real and small and self.b.in_loop else None
        if name in _FOR_WINDOWS:
            flat = name == "numpy.median" or arrays.dense(self.b, first).rank == 1
            fits = flat and not (args[1:] or keywords) and self._is_window(first)
            return _FOR_WINDOWS[name] if fits else None
        one_by_one = isinstance(first, Items) or is_list(first) or bool(keywords)
        if name == "builtins.list":
            is_line = isinstance(first, Array) and first.rank == 1
            one_by_one = not (isinstance(first, tuple) or is_list(first) or is_line)
        elif name == "builtins.sum":
            one_by_one |= len(args) > 1
        return _FOR_ITEMS.get(name) if one_by_one and name in _FOR_ITEMS else _ALWAYS.get(name)

    def _is_window(self, value: Value) -> bool:
        """Whether these are a few values for one round of a loop, as in a median filter."""
        b = self.b
        if not b.in_loop or isinstance(value, Masked | Scalar):
            return False
        if not isinstance(value, Array) or value.list_of:
            return True
        size = b.canonical(sizes.product(value.shape))
        counters = {scope.counter for scope in b.scopes}
        slides = bool(walk.variables(arrays.element(value)) & counters)
        unknown = bool(walk.variables(size) - counters - b.program.hints.keys())
        return b.estimate(size) <= LONGEST_WINDOW or (slides and unknown)

    def from_prelude(
        self, node: ast.expr, name: str, args: list[Value], keywords: Keywords
    ) -> Value:
        module = Frame("", frames.prelude(), set(), {}, called_at=self.b.origin)
        return self.apply(node, frames.in_prelude(module, name) or NONE, args, keywords)

    def _call_helper(
        self, node: ast.expr, function: Outer, args: list[Value], keywords: Keywords
    ) -> Value:
        source, definition = self._located(node, function)
        frame = Frame("", source, set(), function.facts.items, function.path)
        args = [function.receiver, *args] if function.receiver else args
        written = frames.defaults_of(definition)
        omitted = written.keys() - keywords.keys() - {*_positional(definition)[: len(args)]}
        defaults = {name: self._default(function, name, written[name]) for name in sorted(omitted)}
        return self._inline(node, definition, frame, args, keywords | defaults)

    def _default(self, function: Outer, name: str, written: ast.expr) -> Value:
        if not any(isinstance(part, ast.Name) for part in ast.walk(written)):
            return self.value(written)
        found = function.facts.defaults.get(name)
        if found is None:
            raise Unsupported(f"the default for `{name}` is neither a literal nor a number")
        return self.names.inputs.resolve(Outer(paths.Default(function.path, name), found))

    def _located(self, node: ast.expr, function: Outer) -> tuple[SourceFile, Definition]:
        found, called = function.facts, brief(getattr(node, "func", node))
        if found.wrapped:
            raise Unsupported(f"`{called}` is wrapped by a decorator")
        source = self.memory.project.get(found.file or "")
        reference, line = found.reference or "", found.line or 0
        is_lambda = reference.endswith(".<lambda>") and function.path not in self.b.parameters
        if source and is_lambda and (named := syntax.named_lambda(source, called, line)):
            return source, named
        located = source and source.function_at(line)
        if not source or not located or not reference.endswith(located[0]):
            raise Unsupported(f"the source of `{called}` is not a plain function of the project")
        if not isinstance(located[1], ast.FunctionDef):
            raise Unsupported(f"`{called}` is a coroutine")
        return source, located[1]

    def _inline(
        self,
        node: ast.expr,
        definition: Definition,
        frame: Frame,
        args: list[Value],
        keywords: Keywords,
    ) -> Value:
        name, calls = getattr(definition, "name", "lambda"), self.frame.calls
        own = f"/{name} {frame.source.path.replace('/', ' ')} {definition.lineno}@"
        if calls.count("/") > DEEPEST_CALL or (own in calls and not frame.called_at):
            raise Unsupported(f"`{name}` is recursive")
        frame.calls = f"{calls}{own}{node.lineno}:{node.col_offset}"
        lowered = self.memory.body_of(frame.source, definition)
        given = _bound_arguments(name, definition, args, keywords)
        frame.local_names = syntax.local_names(lowered[0], lowered[1]) | given.keys()
        for parameter, value in given.items():
            self.names.state[frame.key(parameter)] = self.names.kept(parameter, value)
        origin = self.b.origin
        value = self.names.kept(name, self.run_in(frame, lowered))
        self.b.origin = origin
        self.names.state = {k: v for k, v in self.names.state.items() if k.frame != frame.calls}
        return value

    def comprehension(self, node: ast.ListComp | ast.GeneratorExp, consumer: str) -> Value:
        """`sum(f(x) for x in xs)` and its like, as the loop that they stand for."""
        if node not in self.memory.bodies:
            loop = syntax.as_loop(node, *CONSUMERS[consumer])
            self.memory.bodies[node] = syntax.simplified(self.frame.source, *loop)
        value = self.as_statements(node)
        if consumer in ("builtins.min", "builtins.max") and isinstance(value, Scalar):
            finite = ir.Op("isfinite", (value.expr,), ir.BOOL)
            self.b.require(finite, "there may be nothing to compare")
        return value

    def as_statements(self, node: ast.expr) -> Value:
        """An expression for which `memory.bodies` has statements."""
        lowered, origin = self.memory.bodies[node], self.b.origin
        self.frame.local_names |= syntax.bound_names(lowered[0])
        value = self.run_in(self.frame, lowered)
        self.b.origin = origin
        return value


def _no_counterpart(node: ast.expr) -> Unsupported:
    return Unsupported(f"the call `{brief(node)}` has no counterpart in a kernel")


def _positional(definition: Definition) -> list[str]:
    return [arg.arg for arg in (*definition.args.posonlyargs, *definition.args.args)]


def _with_defaults(
    definition: Definition, args: list[Value], keywords: Keywords, defaults: Keywords
) -> Keywords:
    """`keywords`, and the default of each parameter that is not given."""
    given = _positional(definition)[: len(args)]
    return {name: value for name, value in defaults.items() if name not in given} | keywords


def _bound_arguments(
    name: str, definition: Definition, args: list[Value], keywords: Keywords
) -> Keywords:
    declared, positional = definition.args, _positional(definition)
    given = dict(zip(positional, args, strict=False))
    rest = {*positional, *(arg.arg for arg in declared.kwonlyargs)} - given.keys()
    extra = tuple(args[len(positional) :])
    others: dict[object, Value] = {key: value for key, value in keywords.items() if key not in rest}
    too_many = (extra and not declared.vararg) or (others and not declared.kwarg)
    if too_many or rest - keywords.keys() or others.keys() & given.keys():
        raise Unsupported(f"the arguments do not plainly match `{name}`")
    given |= {key: keywords[key] for key in sorted(rest)}
    collected = ((declared.vararg, extra), (declared.kwarg, Record(others)))
    return given | {parameter.arg: value for parameter, value in collected if parameter}
