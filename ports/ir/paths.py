"""How the port's entry reaches a value of the caller's, such as `self.grid.depth`.

A path is a chain that starts at a name. `emit.entry` prints it as the code that fetches the value;
`str` gives it as the user writes it, for messages and for the names of variables.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Path:
    def __str__(self) -> str:
        return spelled(self)

    def __lt__(self, other: "Path") -> bool:
        return repr(self) < repr(other)


@dataclass(frozen=True)
class Name(Path):
    """A parameter of the region, or a variable that it sees."""

    name: str


@dataclass(frozen=True)
class Attribute(Path):
    owner: Path
    name: str


@dataclass(frozen=True)
class Item(Path):
    owner: Path
    key: object  # a literal


@dataclass(frozen=True)
class TypeOf(Path):
    owner: Path


@dataclass(frozen=True)
class OuterVariable(Path):
    """A global or a closure's cell, as a helper function sees it."""

    function: Path
    name: str


@dataclass(frozen=True)
class Global(OuterVariable):
    """A global of a helper function's module, which may be assigned too."""


@dataclass(frozen=True)
class Default(Path):
    """The default value of a helper function's parameter."""

    function: Path
    name: str


@dataclass(frozen=True)
class Comparison(Path):
    """The outcome of comparing two of the caller's objects."""

    left: Path
    operator: Literal["is", "=="]
    right: Path


@dataclass(frozen=True)
class HasKeys(Path):
    """Whether a dict has just these, in this order."""

    owner: Path
    keys: tuple[str | int, ...]


@dataclass(frozen=True)
class Length(Path):
    owner: Path


@dataclass(frozen=True)
class HasKey(Path):
    """True if the mapping has the key, and None if not."""

    owner: Path
    key: object


@dataclass(frozen=True)
class HasAttribute(Path):
    owner: Path
    name: str


@dataclass(frozen=True)
class Tail(Path):
    """The empty slice at a list's end. Assigning to it extends the list."""

    owner: Path


@dataclass(frozen=True)
class LastItems(Path):
    owner: Path
    count: int


@dataclass(frozen=True)
class Column(Path):
    """A list's items. Assigning to it updates them in place."""

    owner: Path


@dataclass(frozen=True)
class Values(Path):
    """A dict's values as a list. Assigning to a `Column` of it updates the dict."""

    owner: Path


@dataclass(frozen=True)
class Keys(Path):
    """A dict's keys as a tuple, for the use with that number."""

    owner: Path
    use: int


@dataclass(frozen=True)
class Entries(Path):
    """Assigning a list of keys, with one of values for a dict, puts them in a dict or a set."""

    owner: Path


@dataclass(frozen=True)
class Fields(Path):
    """The fields of the caller's objects. Assigning a tuple of changes to it makes them."""


@dataclass(frozen=True)
class Pixels(Path):
    """All of an image. Assigning an array to it paints it."""

    owner: Path


@dataclass(frozen=True)
class OfFrame(Path):
    """What a function of `ports.runtime.frame_columns` gives for a pandas frame or series."""

    owner: Path
    function: str
    args: tuple[object, ...] = ()  # literals and paths


@dataclass(frozen=True)
class ClassUnder(Path):
    """The class of an object that is somewhere in the owner's lists."""

    owner: Path
    name: str


@dataclass(frozen=True)
class Together(Path):
    """A tuple of several values."""

    label: str
    items: tuple[Path, ...]


def parts(path: Path) -> Iterator[Path]:
    """A path, and all those that it is built on."""
    yield path
    for inner in path.items if isinstance(path, Together) else vars(path).values():
        if isinstance(inner, Path):
            yield from parts(inner)


def root(path: Path) -> Path:
    """Where a chain of attributes and items starts."""
    return root(path.owner) if isinstance(path, Attribute | Item) else path


def spelled(path: Path, as_code: bool = False) -> str:
    """As the user writes it, or `as_code` that the entry runs, with the runtime's accessors."""

    def of(inner: Path) -> str:
        return spelled(inner, as_code)

    match path:
        case Global(function, name) if as_code:
            return f"globals_of({of(function)})[{name!r}]"
        case OuterVariable(function, name) if as_code:
            return f"outer_value({of(function)}, {name!r})"
        case Default(function, name) if as_code:
            return f"default_value({of(function)}, {name!r})"
        case Name(name) | OuterVariable(_, name) | Default(_, name):
            return name
        case Attribute(owner, name):
            return f"{of(owner)}.{name}"
        case Item(owner, key):
            return f"{of(owner)}[{key!r}]"
        case TypeOf(owner):
            return f"type({of(owner)})"
        case Comparison(left, operator, right):
            return f"({of(left)} {operator} {of(right)})"
        case HasKeys(owner, keys):
            return f"(list({of(owner)}) == {[*keys]})" if as_code else f"{of(owner)} has its keys"
        case Length(owner):
            return f"len({of(owner)})"
        case HasKey(owner, key):
            return f"({key!r} in {of(owner)} or None)"
        case HasAttribute(owner, name):
            return f"hasattr({of(owner)}, {name!r})"
        case Tail(owner):
            return f"{of(owner)}[len({of(owner)}) :]"
        case LastItems(owner, count):
            return f"{of(owner)}[-{count}:]"
        case Values(owner):
            return f"list({of(owner)}.values())" if as_code else of(owner)
        case Keys(owner):
            return f"tuple({of(owner)})"
        case Column(Values(owner)) | Column(owner):
            return f"ItemsOfList({of(owner)})[:]"
        case Entries(owner):
            return f"EntriesOf({of(owner)})[:]"
        case Fields():
            return "FieldsOfObjects()[:]"
        case Pixels(owner):
            return f"PixelsOfImage({of(owner)})[:]"
        case OfFrame(owner, "CellsOfFrame"):
            return f"CellsOfFrame({of(owner)})[:]"
        case OfFrame(owner, function, args) if as_code:
            given = (of(arg) if isinstance(arg, Path) else repr(arg) for arg in (owner, *args))
            return f"{function}({', '.join(given)})"
        case OfFrame(owner, "frame_column", (label, *_)):
            return of(owner) if label is None else f"{of(owner)}[{label!r}]"
        case OfFrame(owner, function, args):
            what = [function.removeprefix("frame_"), *(str(arg) for arg in args[:1])]
            return f"{of(owner)}.{' '.join(what)}"
        case ClassUnder(owner, name):
            return f"class_under({of(owner)}, {name!r})" if as_code else name
        case Together(label, items):
            return f"({', '.join(map(of, items))},)" if as_code else label
    raise TypeError(f"{path!r} is not a path")
