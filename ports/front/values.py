"""What an expression of the user's stands for while it is being lowered."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeGuard

from ports import facts, ir
from ports.front.layouts import DTYPES, PYTHON_TYPES, Family, Layout, ListKind, Stored
from ports.ir.paths import Path

NUMPY_TYPE = len(PYTHON_TYPES)


class Unsupported(Exception):
    """The statement being lowered cannot be. The message is the reason that the user reads."""

    within: tuple[ir.Origin, ...] = ()  # the statements that were being lowered, innermost first


class NeedsConstant(Unsupported):
    """It might be lowered if a loop round it were unrolled."""


class NoCounterpart(Unsupported):
    """No other way of holding the values would help."""


class Unreachable(Unsupported):
    """It is taken never to be reached. In a loop or a branch, the port falls back if it is."""


@dataclass(frozen=True)
class Scalar:
    expr: ir.Expr
    python: bool = False  # Python's own numbers never wrap, and yield to NumPy's types
    # Set when the type depends on the path taken, as with `total = 0` before a loop: `expr` is
    # then of the widest type, and this gives the `type_code` that the value really has.
    varying: ir.Expr | None = None
    is_small: bool = field(default=False, compare=False)  # where it is an integer, of varying type
    narrow: str | None = None  # its integer dtype where it is NumPy's, if it is held as a float

    @property
    def dtype(self) -> str:
        return self.expr.dtype

    @property
    def type_code(self) -> ir.Expr:
        """An index into PYTHON_TYPES, or NUMPY_TYPE."""
        code = [*PYTHON_TYPES].index(self.dtype) if self.python else NUMPY_TYPE
        return self.varying or ir.Const(code)


@dataclass(frozen=True)
class Array:
    """An array as a rule for its elements. Nothing is computed until something stores it."""

    shape: ir.Index
    dtype: str
    at: Callable[[ir.Index], ir.Expr]
    base: ir.Buffer | None = None  # set for a view, whose elements are loads from this buffer
    host: ir.HostExpr | None = None  # that view as an array object
    maybe_view: bool = False  # only the strides would tell whether NumPy copies it
    is_integral: ir.Expr = ir.FALSE  # floats here, but made of numbers that were all integers

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def list_of(self) -> ir.ListItems:
        return self.base.list_of if self.base else None

    @property
    def whole(self) -> bool:
        return isinstance(self.host, ir.Whole) and self.host.buffer is self.base


@dataclass(frozen=True)
class ZeroDim:
    """An array of no dimensions. It serves as its number, and is never changed or handed back."""

    scalar: Scalar


@dataclass(frozen=True)
class Masked:
    """`values[mask]`, left in place for as long as no one needs the elements side by side."""

    values: Array
    mask: Array

    @property
    def dtype(self) -> str:
        return self.values.dtype


@dataclass(frozen=True)
class MaskedRows:
    """The same for a mask over only the first axes."""

    values: Array
    mask: Array

    @property
    def dtype(self) -> str:
        return self.values.dtype


@dataclass(frozen=True)
class Table:
    """A list of more than plain numbers, such as tuples. Its items lie along its columns."""

    layout: Layout
    columns: tuple[Array, ...]
    source: Outer | None = None  # set for one of the caller's


@dataclass(frozen=True)
class Pooled:
    """A list by its handle. See `pool`."""

    kind: ListKind
    handle: ir.Expr


@dataclass(frozen=True)
class PooledArray:
    """An array that is an item of such a list, until it is looked into."""

    layout: Stored
    handle: ir.Expr


@dataclass(frozen=True)
class Element:
    """One of the caller's objects or dicts, by its number. See `heap`."""

    family: Family
    index: ir.Expr


@dataclass(frozen=True)
class Made:
    """An object that the code has made. Its attributes are variables, so they can be assigned."""

    number: int
    class_name: str
    joins: int  # how many loops and branches it was made in
    loops: int


@dataclass(frozen=True)
class Container:
    """A list or a dict whose items are the attributes of `holder`. See `containers`."""

    holder: Made
    source: Path | None  # for one of the caller's
    site: object = None  # the variable that it was made for

    @property
    def is_list(self) -> bool:
        return self.holder.class_name == "list"


@dataclass(frozen=True)
class Keyed:
    """A dict or a set that gains keys. See `hashing`."""

    site: object  # where it is made, or the path to one of the caller's
    type_name: str
    default: Value | None  # for a key that is not there: a number, or what makes a value
    table: LibraryObject | None  # None until a key shows what it is made of

    def part(self, name: str) -> Any:
        assert self.table is not None
        return self.table[self.table.fields.index(name)]


@dataclass(frozen=True)
class Instance:
    """An object by value, which is never changed. `CLASS` is a field if it may be of several."""

    classes: Family
    fields: dict[str, Value]


@dataclass(frozen=True)
class Word:
    """A string, a class or a member of an enum that is not known until the port runs."""

    code: ir.Expr


@dataclass(frozen=True)
class Dispatch:
    """A method that depends on its object's class: the first of `options` whose test holds."""

    tests: tuple[ir.Expr, ...]
    options: tuple[Value, ...]


class Pandas:
    """A part of one of the caller's frames. Its kinds are in `data_frames`."""

    def _refusal(self, what: str) -> Unsupported:
        return Unsupported(f"{what} is not compiled for this pandas object")

    def attribute(self, name: str) -> Value:
        raise self._refusal(f"`{name}`")

    def subscript(self, key: Value) -> Value:
        raise self._refusal("a subscript")

    def store(self, key: Value, value: Value) -> None:
        raise self._refusal("assigning to a subscript")

    def length(self) -> Scalar:
        raise self._refusal("`len`")

    def items(self) -> Items:
        raise self._refusal("a loop")

    def unpacked(self) -> Sequence[Value]:
        raise self._refusal("unpacking")

    def kept(self, keep: Callable[[Value], Value]) -> Value:
        """As it is now, given how the values in it are kept so."""
        return self


@dataclass(frozen=True)
class Picture:
    """One of Pillow's images, with `is_access` what its `load()` gives, or an `ImageDraw`."""

    source: Outer
    is_access: bool


@dataclass(frozen=True)
class Text:
    """A string in one of the caller's lists, or one that `is_built` of slices and characters."""

    codes: Array
    is_built: bool = False
    is_numeral: bool = False


@dataclass(frozen=True)
class Maybe:
    """None, unless it is `given`."""

    value: Value
    given: ir.Expr


@dataclass(frozen=True)
class Record:
    """A dict with literal keys, which is never changed."""

    fields: dict[object, Value]
    loops: int = field(default=-1, compare=False)  # how many it was spelled out in


class Closure:
    """A function that is defined in the code being lowered. See `frames.Function`."""


@dataclass(frozen=True)
class Static:
    """Known when the port is made: None, Ellipsis, a string or a dtype."""

    value: object

    def __eq__(self, other: object) -> bool:
        # To NumPy, float64 equals None.
        if not isinstance(other, Static) or (self.value is None) != (other.value is None):
            return False
        return self.value == other.value

    def __hash__(self) -> int:
        return hash(self.value)


@dataclass(frozen=True)
class Opaque:
    """A string or a random generator, which stays an object of the host's."""

    var: ir.Var
    kind: str


@dataclass(frozen=True)
class Character:
    """One character of a string, which can only be compared."""

    code: ir.Expr


@dataclass(frozen=True)
class Slice:
    start: Value | None = None
    stop: Value | None = None
    step: Value | None = None


@dataclass(frozen=True)
class Library:
    """A module or function that is not the user's, or an array's method with its array."""

    name: str
    receiver: Value | None = None


@dataclass(frozen=True)
class Outer:
    """An object, mapping, module or function of the user's, as it was captured."""

    path: Path
    facts: facts.Value
    receiver: Value | None = None  # for a bound method


@dataclass(frozen=True)
class Items:
    """What a `for` can run over: `item` is given each counter from `start` up to `stop`."""

    start: ir.Expr
    stop: ir.Expr
    item: Callable[[ir.Expr], Value]


@dataclass(frozen=True)
class Range(Items):
    """`range(...)`, which NumPy also takes as an array."""

    at: Callable[[ir.Expr], ir.Expr]  # the number for a counter


@dataclass(frozen=True)
class OneShot(Items):
    """What `zip` and its like give, which is empty once it has been gone through."""

    loops: int | None  # round the place where it was made; None once a name has handed it on


class DictView(Items):
    """A dict's keys, values or items. Python's shows later changes to its length."""


class Column(Items):
    """A tuple whose length is not known, as `zip(*rows)` gives them."""


@dataclass(frozen=True)
class Unsure:
    """A variable that has a value only if `bound` is true."""

    value: Value
    bound: ir.Var


class ListOf(tuple["Value", ...]):
    """A list of known length, which is never changed."""


class Mixed(tuple["Value", ...]):
    """The items of a pooled list that are of different kinds, on their way into the pool."""


class Named(tuple["Value", ...]):
    """A named tuple."""

    fields: tuple[str, ...] = ()
    class_name = ""


class LibraryObject(Named):
    """One that the op table makes. Only its attributes can be used, since it is not a tuple."""


@functools.cache
def named(fields: tuple[str, ...], kind: type[Named] = Named, class_name: str = "") -> type[Named]:
    return type("Named", (kind,), {"fields": fields, "class_name": class_name})


Value = (
    MaskedRows
    | ZeroDim
    | Table
    | Pooled
    | PooledArray
    | Element
    | Made
    | Container
    | Keyed
    | Instance
    | Word
    | Dispatch
    | Picture
    | Pandas
    | Text
    | Maybe
    | Record
    | Closure
    | Scalar
    | Array
    | Masked
    | Static
    | Opaque
    | Character
    | Slice
    | Library
    | Outer
    | Items
    | Unsure
    | tuple["Value", ...]
)
Numeric = Scalar | Array | Masked
NONE = Static(None)


def literal(value: complex) -> Scalar:
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        raise Unsupported(f"the integer {value} does not fit in 64 bits")
    dtype = next(name for name, kind in PYTHON_TYPES.items() if isinstance(value, kind))
    return Scalar(ir.Const(value, dtype), python=True)


NUMBER_0, NUMBER_1, MINUS_1 = literal(0), literal(1), literal(-1)


def whole(buffer: ir.Buffer) -> Array:
    host = ir.Whole(buffer)
    return Array(buffer.shape, buffer.dtype, lambda index: ir.Load(buffer, index), buffer, host)


def is_list(value: Value) -> TypeGuard[Array | Table]:
    """Whether it is a list that is held in arrays."""
    return isinstance(value, Table) or (isinstance(value, Array) and value.list_of is not None)


def mapped(change: Callable[[Value], Value], value: Value) -> Value:
    """With each of its parts changed, if it is made of other values."""
    match value:
        case tuple():
            return type(value)(map(change, value))
        case Record(fields):
            return replace(value, fields={key: change(item) for key, item in fields.items()})
        case Instance(classes, named_fields):
            return Instance(classes, {name: change(item) for name, item in named_fields.items()})
        case Maybe(inner, given):
            return Maybe(change(inner), given)
    return value


def classes_of(value: Value) -> tuple[str, ...]:
    """The user's classes of which it may be an object. None for anything else."""
    match value:
        case Made(class_name=name) | Named(class_name=name) if name:
            return (name,)
        case Instance(names) | Element(names) if names != ("builtins.dict",):
            return names
        case Outer(facts=found) if found.kind == "object" and found.bases:
            return (found.type_name,)
    return ()


def parts_of(value: Value) -> list[Value]:
    """It, and all the values that it is made of."""
    found = [value]

    def note(part: Value) -> Value:
        found.extend(parts_of(part))
        return part

    if isinstance(value, Unsure):
        return parts_of(value.value)
    mapped(note, value)
    return found


def known_int(value: Value, what: str) -> int:
    match value:
        case Scalar(ir.Const(value=int(number))):
            return number
    raise Unsupported(f"{what} must be a constant integer")


def supported(dtype: object) -> str:
    if str(dtype) not in DTYPES:
        raise NoCounterpart(f"kernels do not handle values of dtype {dtype}")
    return str(dtype)


_KINDS = {
    LibraryObject: "a library's object", Pooled: "a list",
    PooledArray: "an array in a list",
    ListOf: "a list", Table: "a list", tuple: "a tuple", Element: "an object in a list",
    Made: "an object", Instance: "an object", Word: "a string or a member of an enum",
    Dispatch: "a method", Picture: "an image", Pandas: "a pandas object",
    Text: "a string", Character: "a character", Maybe: "a value that may be None",
    Record: "a dict", Closure: "a function", Slice: "a slice", Items: "an iterator",
    ZeroDim: "an array with no dimensions", object: "a value",
}  # fmt: skip


def describe(value: Value) -> str:
    match value:
        case Outer():
            return f"`{value.path}`, a {value.facts.type_name.removeprefix('builtins.')}"
        case Keyed():
            return f"a {value.type_name.rpartition('.')[2]}"
        case Container():
            return f"a {value.holder.class_name}"
        case Library():
            return f"`{value.name}`"
        case Opaque():
            return f"a {value.kind}"
        case Static():
            return repr(value.value)
        case Scalar():
            return f"a number ({value.dtype})"
        case Array() | Masked() | MaskedRows():
            return "a list" if isinstance(value, Array) and value.list_of else "an array"
    return next(words for kind, words in _KINDS.items() if isinstance(value, kind))


def number(value: Value) -> Scalar:
    if isinstance(value, ZeroDim):
        return value.scalar
    if not isinstance(value, Scalar):
        raise Unsupported(f"{describe(value)} is used as a single number")
    return value
