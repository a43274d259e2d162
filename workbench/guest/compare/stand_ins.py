"""What a value is compared by, under the rules that a port names."""

from __future__ import annotations

from collections.abc import Collection
from types import SimpleNamespace
from typing import Any

from .. import replay
from ..facts import is_a
from .models import describe, describe_communities, is_estimator
from .seeds import GENERATORS
from .snapshot import StandIn, in_order


def stand_in_for(rules: Collection[str], call: replay.Call) -> StandIn:
    def stand_in(value: Any) -> Any:
        if "task-streams" in rules and isinstance(value, GENERATORS):
            return f"a generator of type {type(value).__name__}"  # its state has to differ
        if "estimators" in rules and is_estimator(value):
            return describe(value, call.scope.values())
        if "communities" in rules and _is_list_of_sets(value):
            graphs = (one for one in call.scope.values() if is_a(one, "networkx", "Graph"))
            if (graph := next(graphs, None)) is not None:
                value = describe_communities(value, graph)
        return _unordered(value) if "unordered" in rules else value

    return stand_in


def _unordered(value: Any) -> Any:
    if type(value) is dict:
        return {key: value[key] for key in in_order(value)}
    if _is_list_of_sets(value):
        return in_order(value)
    if _is_ranking(value):  # each node must have its score, and each place its score
        scores = [score for _, score in value]
        return SimpleNamespace(by_node=_unordered(dict(value)), by_place=scores)
    return value


def _is_list_of_sets(value: Any) -> bool:
    return type(value) is list and bool(value) and {*map(type, value)} <= {set, frozenset}


def _is_ranking(value: Any) -> bool:
    if type(value) is not list or not value:
        return False
    is_scored = (type(one) is tuple and len(one) == 2 and type(one[1]) is float for one in value)
    return all(is_scored) and all(isinstance(node, (int, str, tuple)) for node, _ in value)
