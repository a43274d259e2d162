"""What the lowering assumes of code that it has not reached yet, and how it corrects itself.

A variable that a loop or a branch rebinds needs one type, before the values that it gets are seen.
So the statement is lowered with the types known so far. A value that does not fit widens its
variable's type, which makes that attempt stale. The attempt runs on, to find the other misfits too,
and is then undone. Only that one statement is lowered again, until its types stay the same.
"""

from dataclasses import dataclass, field

from ports import facts
from ports.front import layouts
from ports.front.variable_types import Key, State, Type
from ports.ir.paths import Path

Place = object  # a loop or a branch, in one inlined call and one unrolled iteration


class Rewind(Exception):
    """Lower again from the statement with this number, or from any earlier one."""

    def __init__(self, statement: int = 0) -> None:
        self.statement = statement


@dataclass(frozen=True)
class JoinTypes:
    """The variables that come through one join point. None is for one that is not assigned yet."""

    place: Place
    types: dict[Key, Type | None]


@dataclass(frozen=True)
class KeyTypes:
    """What a hash table holds. A set has no `value`."""

    kinds: object  # of a key's parts
    width: int  # how many numbers those are
    key: layouts.Layout
    value: layouts.Layout | None


@dataclass
class Assumptions:
    """These outlast the attempts that found them. Each only ever widens, so the attempts end."""

    joins: dict[Place, JoinTypes] = field(default_factory=dict)
    stale: set[Place] = field(default_factory=set)  # being lowered with types that have changed
    peeled: dict[Place, int] = field(
        default_factory=dict
    )  # rounds before their loop; 0 if none may be
    read_first: set[Key] = field(default_factory=set)  # as numbers, before they become arrays
    by_reference: set[Place] = field(default_factory=set)  # where copying arrays would not do
    list_items: dict[Key, layouts.Layout] = field(default_factory=dict)  # that a list is given
    stored: dict[Path, layouts.Layout] = field(
        default_factory=dict
    )  # in the caller's lists, fields
    replaced: set[Path] = field(default_factory=set)  # fields that are given other arrays or lists
    changed_in_place: set[Path] = field(default_factory=set)  # those of them that are written to
    numbered: set[str] = field(default_factory=set)  # types whose objects all go by their numbers
    attributes: State = field(default_factory=dict)  # the first values of those that are assigned
    # By file and name, the way to each global that is assigned, and its first value if it has one.
    globals: dict[tuple[str, str], tuple[Path, facts.Value | None]] = field(default_factory=dict)
    set_uses: dict[object, set[str]] = field(default_factory=dict)  # by the table's site
    of_classes: dict[str, str] = field(default_factory=dict)  # assigned attributes, and whose
    looked_up: set[Path] = field(default_factory=set)  # dicts with keys that the code computes
    cells: dict[Path, dict[object, str]] = field(default_factory=dict)  # frames' assigned columns
    # The variables whose lists and dicts are changed, and those whose dicts gain computed keys.
    changing: set[Key] = field(default_factory=set)
    hashed: set[Key] = field(default_factory=set)
    adopted: dict[Path, facts.Value] = field(default_factory=dict)  # the caller's, of either kind
    key_types: dict[object, KeyTypes] = field(default_factory=dict)  # by the table's site
    # The loops whose counters had to be constants, and whether that helped. None while none may be.
    unrolled: dict[Place, bool] | None = None
    fixed: set[Path] = field(default_factory=set)  # integers that keep their values, for that
    may_have_layers: bool = False  # keys such as "W1", or an attribute's list of arrays
    # The lists that are held by handle, by where they come from. None while none may be.
    list_kinds: dict[object, layouts.ListKind] | None = None
    pooled: set[object] = field(default_factory=set)  # variables, calls and paths that need that
    # The last resort is to pool arrays too, and to number the objects that the code makes.
    has_listed_arrays: bool = False
    pools_arrays: bool = False
    has_dicts: bool = False
    pools_dicts: bool = False
    copied_classes: set[str] = field(default_factory=set)
    born: frozenset[str] = frozenset()
    # The same for names that hold None or an array of any shape, and for dicts that gain keys.
    has_optional_arrays: bool = False
    optional_arrays: bool = False
    later_keys: dict[object, tuple[str, ...]] = field(default_factory=dict)  # by the variable
    gather_masks: bool = False
    copy_arrays: bool = True
    unroll_lists: bool = True
    _is_guess: dict[Place, bool] = field(default_factory=dict)

    def enter(self, place: Place) -> None:
        """What is learnt within a stale attempt is a guess, and is dropped outside one."""
        if self._is_guess.setdefault(place, bool(self.stale)) and not self.stale:
            self._is_guess[place] = False
            self.joins.pop(place, None)
            self.peeled.pop(place, None)
            self.by_reference.discard(place)

    def make_room(self, path: Path, item: layouts.Layout) -> None:
        """Start again with room for such an item in that list or field, unless that was tried."""
        wider = layouts.either(self.stored.get(path, item), item)
        if wider and self.stored.get(path) != wider:
            self.stored[path] = wider
            raise Rewind

    def need_pool(self, *holders: object) -> None:
        """Start again with their lists in the pool, unless that was tried."""
        if not self.pooled.issuperset(holders):
            self.pooled.update(holders)
            raise Rewind

    def known_of_lists(self) -> list[object]:
        """An attempt in which this changes has to be made again."""
        kinds = (kind.root for kind in (self.list_kinds or {}).values())
        return [(layouts.spelled(kind.item), kind.is_resized, kind.is_refused) for kind in kinds]

    def adopt(self, path: Path, found: facts.Value) -> None:
        self.adopted[path] = found
        raise Rewind

    def forget_types(self, open_joins: list[JoinTypes]) -> None:
        """For when values have changed in kind, which no widening would follow."""
        self.joins.clear()
        self.stale |= {join.place for join in open_joins}


class Checkpoint:
    """Some objects' attributes, with the contents of those that are lists, dicts and sets."""

    def __init__(self, *objects: object) -> None:
        held = [value for each in objects for value in (vars(each), *vars(each).values())]
        self._saved = [(each, each.copy()) for each in held if isinstance(each, list | dict | set)]

    def restore(self) -> None:
        for container, contents in self._saved:
            container.clear()
            (container.extend if isinstance(container, list) else container.update)(contents)
