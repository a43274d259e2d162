"""Declines a library call that CuPy lacks, or would answer differently."""

from ports import ir, ops
from ports.ir import walk
from ports.ir.program import Program
from ports.ops.cupy_names import argument_obstacle, cupy_name
from ports.ops.row import LIBRARY
from ports.port import Declined

_STABLE = ir.Keyword("kind", ir.Object("stable"))  # the order of equal keys is then the same


def refuse_differences(program: Program, block: ir.Block) -> ir.Block:
    for statement in walk.statements(block):
        for call in (part for e in walk.own_expressions(statement) for part in walk.parts(e)):
            if isinstance(call, ir.Call) and call.module == "xp" and (reason := _obstacle(call)):
                place = statement.origin
                raise Declined(
                    place.file, place.line, f"np.{call.name} is not compiled for a GPU: {reason}"
                )
    return block


def _obstacle(call: ir.Call) -> str | None:
    row = ops.find(f"numpy.{call.name}")
    if row is None or LIBRARY not in row.lowerings:
        return None  # the compiler's own call, not the user's
    if row.gpu_differs and _STABLE not in call.keywords:
        return row.gpu_differs
    if cupy_name(row.name) is None:
        return "CuPy does not have it"
    return argument_obstacle(row.name, len(call.args), [keyword.name for keyword in call.keywords])
