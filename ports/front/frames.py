"""The functions being lowered."""

import ast
import functools
import inspect
import sys
from dataclasses import dataclass, field
from types import FunctionType

from ports import facts, ir
from ports.front import simplify
from ports.front.exits import Exits, with_exits
from ports.front.liveness import Liveness
from ports.front.snippets import Body
from ports.front.values import Closure, Library, Static, Value, literal
from ports.front.variable_types import Key
from ports.ir import paths
from ports.source import origins
from ports.source.project import Project, SourceFile

Definition = ast.FunctionDef | ast.Lambda
Lowered = tuple[Body, ast.expr | None]  # statements with no `return`, and their result
_variables_at = functools.lru_cache(256)(origins.local_names)


@dataclass
class Frame:
    """The region's own function, or a helper at one call."""

    calls: str  # the chain of calls that led here
    source: SourceFile
    local_names: set[str]
    outer: dict[str, facts.Value]
    function: paths.Path | None = None  # a helper, through which its globals are reached
    around: "Frame | None" = None  # in which a nested function is defined
    called_at: ir.Origin | None = None  # for the op table, whose lines mean nothing to the user
    line: int = 0  # where the outermost function, or the span, starts
    loops: dict[str, int] = field(default_factory=dict)  # round each function's latest call
    joins: int = 0  # how many loops and branches it is in
    receiver: Value | None = None  # a method's first argument, for `super()`
    is_deepest: bool = False  # of a recursion
    liveness: Liveness = field(default_factory=Liveness)

    def key(self, name: str) -> Key:
        return Key(self.calls, name)

    def origin(self, node: ast.stmt | ast.expr) -> ir.Origin:
        return self.called_at or ir.Origin(self.source.path, node.lineno)

    def is_global(self, name: str) -> bool:
        """Of the outermost frame: whether that is no variable of a function's."""
        is_own = self.called_at or name in self.local_names
        return not (is_own or name in _variables_at(self.source, self.line))

    def holder(self, name: str) -> "Frame":
        """The frame whose variable that is, or else the outermost."""
        return self if name in self.local_names or not self.around else self.around.holder(name)


@dataclass(frozen=True, eq=False)
class Function(Closure):
    definition: Definition
    frame: Frame
    defaults: dict[str, Value]


@dataclass(frozen=True, eq=False)
class Generator(Closure):
    """What a call of a generator function gives. Nothing has run yet. See `generators`."""

    definition: ast.FunctionDef
    frame: Frame
    args: list[Value]
    keywords: dict[str, Value]


@dataclass
class Bodies:
    """Each function is simplified once, so that its loops are the same nodes in every attempt."""

    project: Project
    exits: Exits = frozenset()
    simplified: dict[ast.AST, Lowered] = field(default_factory=dict)
    restated: dict[object, ast.FunctionDef] = field(default_factory=dict)  # for generators
    # For those that call themselves, with the parameters that keep their defaults. See `recursion`.
    stacked: dict[ast.AST, tuple[Lowered, list[str]]] = field(default_factory=dict)
    stopping: set[ast.AST] = field(default_factory=set)  # generators that `any` or `all` cuts short

    def of(self, source: SourceFile, function: Definition) -> Lowered:
        if function not in self.simplified:
            body = function.body
            if isinstance(body, ast.expr):
                parts: Lowered = [], body
            else:
                parts = simplify.without_returns(with_exits(body, self.exits))
            self.simplified[function] = simplify.simplified(source, *parts)
        return self.simplified[function]


def positional(definition: Definition) -> list[str]:
    return [arg.arg for arg in (*definition.args.posonlyargs, *definition.args.args)]


def defaults_of(definition: Definition) -> dict[str, ast.expr]:
    declared = definition.args
    last = positional(definition)[-len(declared.defaults) :]
    named = zip(declared.kwonlyargs, declared.kw_defaults, strict=True)
    return dict(zip(last, declared.defaults, strict=False)) | {arg.arg: d for arg, d in named if d}


def op_global(frame: Frame, name: str) -> Value | None:
    """A global name in one of the op table's files."""
    found = getattr(sys.modules[frame.source.path], name, None)
    if isinstance(found, FunctionType | tuple | int | float):
        return op_value(found, frame.called_at)
    return Library(frame.source.imports[name]) if name in frame.source.imports else None


def op_value(found: object, called_at: ir.Origin | None) -> Value:
    """One of the op table's functions or constants."""
    if isinstance(found, tuple):
        return tuple(op_value(item, called_at) for item in found)
    if not isinstance(found, FunctionType):
        return literal(found) if isinstance(found, int | float) else Static(found)
    source = source_of(found.__module__)
    definition = dict(source.functions)[found.__name__]
    assert isinstance(definition, ast.FunctionDef)
    parameters = inspect.signature(found).parameters
    defaults = {n: op_value(parameters[n].default, called_at) for n in defaults_of(definition)}
    return Function(definition, Frame("", source, set(), {}, called_at=called_at), defaults)


@functools.cache
def source_of(module: str) -> SourceFile:
    return SourceFile(module, inspect.getsource(sys.modules[module]))
