"""What a generator is told: a region of source, and the values that reached it."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal

MODULE_LEVEL = "<module>"
ITEMS = "<items>"
NEWEST_NUMPY = (2, 3)  # the last version that changed what an operation means

Kind = Literal[
    "none", "string", "scalar", "array", "sparse", "tensor", "frame", "series",
    "sequence", "mapping", "object", "function", "class", "module",
]  # fmt: skip


@dataclass(frozen=True)
class Region:
    """What is captured, ported and patched: a whole function, or a span of statements."""

    file: str  # relative to the project
    function: str  # qualified name of the function that is, or holds, the region
    first_line: int  # for a function, its `def` line
    last_line: int
    kind: Literal["function", "span"] = "function"
    inputs: tuple[str, ...] = ()  # a function's parameters; a span's live-ins
    outputs: tuple[str, ...] = ()  # names that a span binds and later code may read


@dataclass(frozen=True)
class Value:
    """One captured value, without its data."""

    kind: Kind
    type_name: str  # exact, such as "numpy.float64" or "builtins.float"
    dtype: str | None = None
    shape: tuple[int, ...] | None = None  # for a sequence or mapping, its length
    strides: tuple[int, ...] | None = None  # in bytes
    writeable: bool = True
    count: int | None = field(default=None, compare=False)  # an integer that may be a size
    large: int | None = field(default=None, compare=False)  # or a sentinel, such as `sys.maxsize`
    alias_group: int | None = None  # the same for arrays of one call that may share memory
    reference: str | None = None  # dotted name of a module, class or function
    file: str | None = None  # set for the user's own modules and functions
    line: int | None = None  # a function's first line, decorators included
    code: str | None = None  # a digest that tells a lambda from others
    wrapped: bool = False  # a decorator stands between the caller and that source
    truncated: bool = False  # a function so deep among helpers that its `items` were left out
    # Items by index or repr(key), columns by repr(label), an object's attributes and methods,
    # or the outer names that one of the user's functions uses.
    items: dict[str, "Value"] = field(default_factory=dict)
    fields: tuple[str, ...] = ()  # of a named tuple, or of a class for such records
    # A frame's or a series' labels: their dtype, or "range" for 0, 1, 2. So too for a short vector.
    index: str | None = None
    own: tuple[str, ...] = ()  # those of an object's items that are not its class's
    # A class or an object's class, and all its bases, unless a library's code may take part in it.
    bases: tuple[str, ...] = ()
    defaults: dict[str, "Value"] = field(
        default_factory=dict
    )  # a function's, where they are numbers

    @property
    def most_elements(self) -> int:
        """Of any one array or sequence that it is or holds."""
        inner = (item.most_elements for item in self.items.values())
        return max([math.prod(self.shape or ()), *inner])


def all_values(*scopes: Mapping[str, Value]) -> Iterator[Value]:
    """With all that each holds, at any depth."""
    for scope in scopes:
        for value in scope.values():
            yield value
            yield from all_values(value.items)


@dataclass(frozen=True)
class Call:
    """One captured entry into a region: its inputs, and the outer names that it uses."""

    scope: dict[str, Value]
    elapsed_s: float | None = None  # in the program
    raised: str | None = None  # the exception's type
    stands_for: int = 1  # how many of the program's calls this one represents

    @property
    def most_elements(self) -> int:
        return max((value.most_elements for value in self.scope.values()), default=0)


@dataclass(frozen=True)
class RegionFacts:
    region: Region
    calls: tuple[Call, ...]
    calls_seen: int = 0
    saw_every_call: bool = False  # false if the program was stopped after the capture
    versions: dict[str, str] = field(default_factory=dict)  # "python", "numpy", ...
    first_call_s: float | None = None  # from the program's start to the region's first entry
    # Whether the program draws from a global random generator after the region has advanced it.
    random_used_later: bool | None = None
    calls_s: float | None = None  # the time of all the calls seen, added up
    mean_call_s: float | None = None  # of those that were seen to end
    outside_s: float | None = None  # the rest of the program, if one thread made every call
    task_streams: bool = False  # by request, a port may draw another random sample
    falls_back: bool = False  # a port of all of it did, though perhaps for a few of its rounds
    callers: int = 1  # how many threads entered the region, in all the program's processes
    ends_abruptly: bool = False  # those processes skip Python's shutdown, as a pool's workers do
    heap_differed: bool = False  # only 0.1.0 told
    # Of the GPU that a port is written for, against its float32: 2 in data centres, else 32 or 64.
    float64_slowdown: int = 2

    @property
    def values(self) -> Iterator[Value]:
        return all_values(*(call.scope for call in self.calls))

    @property
    def numpy_version(self) -> tuple[int, int]:
        """The program's own, which need not be the one that gpubench runs on."""
        found = re.match(r"(\d+)\.(\d+)", self.versions.get("numpy", ""))
        return (int(found[1]), int(found[2])) if found else NEWEST_NUMPY


@dataclass(frozen=True)
class Executed:
    """A statement of the region or of a helper, as a short replay of the original saw it."""

    file: str
    line: int
    column: int
    entries: int
    seconds: float  # of them all, with its blocks and its calls
    # The values of the names in it, on a few occasions, which its neighbours call by the same keys.
    scopes: dict[str, dict[str, Value]]
    callees: tuple[tuple[str, int], ...] = ()  # the user's own functions, by file and `def` line
    # For a loop, the values at the top of a few later rounds. `ITEMS` names what it runs over.
    rounds: tuple[dict[str, Value], ...] = ()


@dataclass(frozen=True)
class Observation:
    statements: tuple[Executed, ...]  # those that ran
    files: tuple[str, ...]  # all of the program's own
    # By file and line, the profile's share of the region's time there and in what that calls.
    line_shares: dict[tuple[str, int], float] = field(default_factory=dict)
