"""What a value is compared by, under the rules that a port names."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from .. import replay
from .models import describe, is_estimator
from .snapshot import StandIn, in_order


def stand_in_for(rules: Collection[str], call: replay.Call) -> StandIn:
    def stand_in(value: Any) -> Any:
        if "estimators" in rules and is_estimator(value):
            return describe(value, call.scope.values())
        return _unordered(value) if "unordered" in rules else value

    return stand_in


def _unordered(value: Any) -> Any:
    if type(value) is dict:
        return {key: value[key] for key in in_order(value)}
    if type(value) is list and value and all(isinstance(item, (set, frozenset)) for item in value):
        return in_order(value)
    return value
