"""Which edge cases a port is given, and when what the original did on one is no right answer."""

import ast
import contextlib
from collections.abc import Collection
from typing import get_args

from ports.port import Port
from workbench.guest.messages.compare import EdgeCase, Replayed, Trait

EDGE_CASES: tuple[EdgeCase, ...] = get_args(EdgeCase)
NEVER_GIVEN = "GPUBENCH_NEVER_GIVEN"  # in a user's port: the edge cases that the program never has
# Under these, what is done with equal values is the library's own choice.
OPEN_RULES = {"top-k-ties", "recall", "labels", "communities"}


def edge_cases_for(port: Port, traits: Collection[Trait]) -> list[EdgeCase]:
    """Those that could take the original, or a port of the user's, another way."""
    compares, tests = "compares" in traits, "tests for NaN" in traits
    if port.mode == "accelerator" or OPEN_RULES & {*port.rules}:
        return ["nan"] if tests else []
    settles_ties = "leaves ties open" not in traits
    places_nan = settles_ties and "sorts" not in traits  # Python's sorts leave it anywhere
    matters: dict[EdgeCase, bool] = {
        "ties": compares and settles_ties,
        "edges": compares,
        "repeats": (compares or "accumulates" in traits) and settles_ties,
        "nan": tests or ((compares or port.mode == "user") and places_nan),
        "infinity": tests,
        "limits": True,
    }
    return [kind for kind in EDGE_CASES if matters[kind]]


def never_given(port: Port) -> list[str]:
    for statement in ast.parse(port.body).body if NEVER_GIVEN in port.body else ():
        match statement:
            case ast.Assign([ast.Name(name)], value) if name == NEVER_GIVEN:
                with contextlib.suppress(ValueError, TypeError):  # then it is given them all
                    return [kind for kind in EDGE_CASES if kind in ast.literal_eval(value)]
    return []


def spreads_nan(expected: Replayed, captured: Replayed) -> bool:
    """The original gives out more NaNs than it got. How many hangs on the order of its sums."""
    found = expected.non_finite
    is_spread = found.most > found.given + captured.non_finite.most
    return is_spread and "tests for NaN" not in expected.traits
