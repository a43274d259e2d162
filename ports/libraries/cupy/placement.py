"""Print expressions so that each value is on the side where it is needed.

Inside a port, every array that has a name is on the device, and every scalar that has a name is on
the host. Only within one expression can a value be elsewhere, and `Code` says so.
"""

import ast
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Literal, NoReturn

from ports.analysis.arrays.state import Analysis
from ports.analysis.arrays.values import (
    Array,
    Given,
    Known,
    Plain,
    Sparse,
    Unknown,
    holds_arrays,
    is_sequence,
    parts,
)
from ports.libraries.cupy.naming import Names
from ports.libraries.cupy.options import CupyOptions
from ports.libraries.splicing import Splicer, as_argument
from ports.port import Declined, LineNote
from ports.source.project import SourceFile


@dataclass
class PrintContext:
    """What the printers of one port's files share."""

    analysis: Analysis
    names: Names
    options: CupyOptions
    outer_name: Callable[[Given], str]
    reductions: Mapping[ast.AST, tuple[str, int]]  # over rows that may come in slabs
    old_numpy: bool  # the program's NumPy promotes a scalar by other rules than CuPy's 0-d array
    notes: dict[tuple[str, int], LineNote] = field(default_factory=dict)
    has_replaced: bool = False  # a call


class Place(Enum):
    SETTLED = auto()  # arrays on the device, scalars on the host
    DEVICE = auto()  # a scalar may still be on the device, as a 0-d array
    HOST = auto()  # an array may still be on the host


@dataclass(frozen=True)
class Code:
    text: str
    place: Place = Place.SETTLED


class Placement(ABC):
    def __init__(self, context: PrintContext, source: SourceFile) -> None:
        self.context, self.source = context, source
        self.analysis, self.names = context.analysis, context.names
        self.type_of = context.analysis.type_of
        self.splicer = Splicer(source)

    @abstractmethod
    def code(self, node: ast.expr) -> Code: ...

    def value(self, node: ast.expr) -> str:
        """The node as a variable would hold it."""
        return self.settle(node, self.code(node))

    def settle(self, node: ast.expr, code: Code) -> str:
        if code.place is Place.DEVICE:
            return self.wrap("as_scalar", node, code.text)
        if code.place is Place.HOST and holds_arrays(self.type_of(node)):
            return self.wrap("on_device", node, code.text)
        return code.text

    def operand(self, node: ast.expr) -> Code:
        """The node as input to arithmetic on the device, where a scalar need not come down."""
        code = self.code(node)
        stays = code.place is Place.DEVICE and not self.context.old_numpy
        return code if stays else Code(self.settle(node, code))

    def array_operand(self, node: ast.expr) -> str:
        """The same, but CuPy does not turn a list into an array as NumPy does."""
        text = self.operand(node).text
        return self.as_array(node, text) if is_sequence(self.type_of(node)) else text

    def as_array(self, node: ast.expr, text: str) -> str:
        return f"{self.names.library('cupy.asarray')}({as_argument(node, text)})"

    def host(self, node: ast.expr) -> str:
        """The node with all its arrays on the host."""
        if isinstance(node, ast.Starred):
            return f"*{self.host(node.value)}"
        code = self.code(node)
        if code.place is Place.HOST or not holds_arrays(self.type_of(node)):
            return code.text if code.place is Place.HOST else self.settle(node, code)
        return self.wrap("on_host", node, code.text)

    def iterable(self, node: ast.expr) -> str:
        """The node as something to loop over or unpack, which gives scalars on the host."""
        match self.type_of(node):
            case Array(_, 1) as array if array.roots.isdisjoint(self.analysis.changed):
                return self.host(node)
            case Array(_, 1 | None) | Unknown():
                return self.wrap("each_item", node, self.value(node))
        return self.value(node)

    def from_device(self, node: ast.expr, text: str) -> Code:
        """A result that CuPy computes, and so gives as a 0-d array if it is a scalar."""
        self.note(node, "library", "runs on the GPU")
        may_be_scalar = any(isinstance(part, Plain | Unknown) for part in parts(self.type_of(node)))
        return Code(text, Place.DEVICE if may_be_scalar else Place.SETTLED)

    def wrap(self, helper: str, node: ast.expr, text: str) -> str:
        return f"{self.names.helper(helper)}({as_argument(node, text)})"

    def note(self, node: ast.expr | ast.stmt, kind: Literal["library", "host"], text: str) -> None:
        key = self.source.path, node.lineno
        if kind == "host" or key not in self.context.notes:
            self.context.notes[key] = LineNote(*key, kind, text)

    def decline(self, node: ast.expr | ast.stmt, reason: str) -> NoReturn:
        raise Declined(self.source.path, node.lineno, reason)


def may_be_array(value: Known) -> bool:
    return isinstance(value, Array | Sparse | Unknown)
