"""Load the inputs of one case: a captured call, as it was or varied. Both sides get the same."""

from __future__ import annotations

import os

from .. import replay
from ..capture.save import VALUES_FILE
from ..clocks import stepped_clocks
from ..messages.compare import Case
from . import guards
from .edge_cases import EdgeCases
from .figures import take_open_figures
from .perturb import Perturber
from .plain_inputs import vary_plain
from .reading import Reading


def load_case(case: Case, project: str) -> replay.Call | None:
    """None if the call has nothing to vary in that way."""
    take_open_figures()  # of an earlier call
    # Before loading, which binds a `time` that the program has imported by name.
    stepped_clocks(project).now_s = int(os.path.getmtime(os.path.join(case.path, VALUES_FILE)))
    call = replay.load_call(case.path, project)
    if case.variation and not _vary(call, case, project):
        return None
    for slot in call.pinned:
        if isinstance(slot.value, float):  # counts change only with the arrays that they count
            slot.replace(slot.value)
    call.bind_scope()  # now, or a global that was cut or varied would seem to change in the call
    return call


def read_original(call: replay.Call, project: str) -> Reading:
    return Reading(call.original_function, call.scope, project)


def _vary(call: replay.Call, case: Case, project: str) -> bool:
    scope, variation = call.scope, case.variation
    # A user's port may hold its own copy of the program's constants, so those stay as they are.
    allowed = scope if case.generated else {*call.parameters, *case.written}
    names = [name for name in scope if name in allowed]
    if case.is_perturbed:
        perturber = Perturber(str(variation), read_original(call, project))
        return perturber.perturb(scope, names, case.written)
    if variation == "plain":
        return vary_plain(scope, names, read_original(call, project))
    if variation == "aliased":
        return guards.aliased(scope, call.parameters, case.written)
    if variation == "dtype":
        return guards.other_dtype(scope, call.parameters)
    if variation == "index":
        return guards.index_out_of_range(scope, call.parameters)
    if variation == "size":
        return guards.resized(scope, names)
    assert variation is not None
    if case.resized:
        guards.resized(scope, names)
    return EdgeCases(variation, case.gentle, read_original(call, project)).vary(scope, names)
