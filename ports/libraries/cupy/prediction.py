"""The formula for a CuPy port's peak memory, from the region as the kernel compiler lowers it."""

from collections.abc import Mapping, Set

import numpy as np

from ports import ir
from ports.emit.memory import formula
from ports.facts import RegionFacts
from ports.front.lower import lower
from ports.ir import paths
from ports.schedule.device import GPU
from ports.schedule.memory.peak import Bytes, array_bytes, unfused_peaks
from ports.schedule.passes import CHOOSE, schedule
from ports.source.project import Project

_WORTH_A_LINE_BYTES = 1 << 20


def peak_formula(
    project: Project, facts: RegionFacts, parameters: Mapping[str, str], variables: Set[str]
) -> str | None:
    """`parameters` has the entry's own name for each name of the scope.

    With no formula, a call that is too large finds that out at the pool's limit, and falls back.
    """
    call = max(facts.calls, key=lambda call: call.elapsed_s or 0)
    try:
        lowered = lower(project, facts.region, call, facts.numpy_version)
        program = schedule(lowered, GPU, "", [CHOOSE])
    except Exception:  # nothing that the compiler does here may cost the region its CuPy port
        return None
    code: dict[ir.Var | ir.Buffer, str] = {}
    uploaded = Bytes()
    for item in program.inputs:
        root = paths.root(item.path)
        if item.holder and isinstance(root, paths.Name) and root.name in parameters:
            code[item.holder] = parameters[root.name] + str(item.path).removeprefix(root.name)
            if isinstance(buffer := item.holder, ir.Buffer) and item.facts.kind == "array":
                shape = (ir.Size(ir.Whole(buffer), axis) for axis in range(len(buffer.shape)))
                uploaded += array_bytes(shape, np.dtype(buffer.dtype).itemsize)
    program.inputs = [
        item
        for item in program.inputs
        if item.holder in code and item.facts.kind in ("array", "scalar")
    ]
    peaks = [uploaded + peak for peak in unfused_peaks(program, variables) or [Bytes()]]
    is_small = all(set(peak) <= {()} and peak[()] < _WORTH_A_LINE_BYTES for peak in peaks)
    return None if is_small else formula(peaks, code.__getitem__)
