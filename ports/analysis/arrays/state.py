"""What the analysis has found so far, and where in the code it is."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field

from ports.analysis.arrays.values import (
    Container,
    Function,
    Given,
    Known,
    Nothing,
    Path,
    Slots,
    Unknown,
    join,
    reachable_roots,
)

Variables = dict[str, Known]

USER_CALL = "<user>"  # the callee of a call to one of the user's functions
PARALLEL_CALL = "<parallel>"  # of a call to a `joblib.Parallel`


@dataclass
class Analysis:
    """What holds for a region over all its captured calls."""

    types: dict[ast.AST, Known] = field(default_factory=dict)
    # A library's dotted name, a dot and a method's name, or USER_CALL.
    callees: dict[ast.Call, set[str]] = field(default_factory=lambda: defaultdict(set))
    references: dict[ast.expr, Given] = field(default_factory=dict)  # to names from outside
    functions: dict[ast.AST, Function] = field(default_factory=dict)  # all that get called
    # The region's parameters that it uses, or the variables that a span starts with.
    arguments: dict[str, Given] = field(default_factory=dict)
    # Roots in the order of their making and changing; a random module's name if it is drawn from.
    made: list[Hashable] = field(default_factory=list)
    changed: list[Hashable] = field(default_factory=list)
    # Globals that get new values, by file and name, each with a function of its module.
    rebound: dict[tuple[str, str], tuple[Given, Path]] = field(default_factory=dict)
    result: Known = field(default_factory=Nothing)

    def type_of(self, node: ast.AST) -> Known:
        return self.types.get(node, Nothing())

    def record(self, node: ast.AST, value: Known) -> Known:
        self.types[node] = join(self.type_of(node), value)
        return value


@dataclass
class Heap:
    """What outlives a pass over the region, so that the next pass starts from it."""

    containers: dict[ast.AST, Container] = field(default_factory=dict)
    globals: Slots = field(default_factory=Slots)  # what is assigned to them, by their `Given`
    # What a function passes to itself, by parameter, and what it returns.
    recursions: dict[ast.AST, Slots] = field(default_factory=dict)
    escaped: set[Hashable] = field(default_factory=set)  # put where they cannot be followed

    def container(self, site: ast.AST, is_dict: bool, length: int | None = None) -> Container:
        """The one value that stands for every list or dict that `site` makes."""
        made = Container(is_dict, Slots(length=length), roots=frozenset([site]))
        return self.containers.setdefault(site, made)

    def escape(self, value: Known) -> None:
        self.escaped |= reachable_roots(value)

    def may_change(self, value: Known) -> set[Hashable]:
        """The roots that writing through `value` may change."""
        return {*value.roots, *(self.escaped if isinstance(value, Unknown) else ())}


def join_variables(first: Variables, second: Variables) -> Variables:
    return {
        name: join(first.get(name, Nothing()), second.get(name, Nothing()))
        for name in {**first, **second}
    }
