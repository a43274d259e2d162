"""Keeps library calls from CuPy wherever it would not answer as NumPy does."""

from collections.abc import Iterator

from ports import ir, ops
from ports.ir import folds, walk
from ports.ir.program import Program
from ports.ops.cupy_names import argument_obstacle, cupy_name
from ports.ops.row import LIBRARY, Needs, Row
from ports.port import Declined

_STABLE = ir.Keyword("kind", ir.Object("stable"))  # the order of equal keys is then the same


def check_library_calls(program: Program, block: ir.Block) -> ir.Block:
    """Declines a call that CuPy lacks, and tests the arrays of one that has needs."""
    return walk.map_statements(block, _checked)


def _checked(statement: ir.Statement) -> Iterator[ir.Statement]:
    place = statement.origin
    for call in walk.parts(statement.value) if isinstance(statement, ir.Host) else ():
        if not isinstance(call, ir.Call) or call.module != "xp":
            continue
        row = ops.find(ops.dotted(call.name))
        if row is None or LIBRARY not in row.lowerings:
            continue  # the compiler's own call, not the user's
        if reason := _obstacle(row, call):
            refusal = f"{row.name.replace('numpy.', 'np.')} is not compiled for a GPU: {reason}"
            raise Declined(place.file, place.line, refusal)
        if row.gpu_needs is not Needs.NOTHING:
            given = (*call.args, *(keyword.value for keyword in call.keywords))
            arrays = tuple(value for value in given if walk.host_buffers([value]))
            finite = ir.Keyword("finite", ir.Const(row.gpu_needs is not Needs.ELEMENTS, ir.BOOL))
            test = ir.Call("runtime", "require_elements", (ir.XP, *arrays), (finite,))
            yield ir.Host((), test, origin=place)
    yield statement


def _obstacle(row: Row, call: ir.Call) -> str | None:
    if row.gpu_differs and _STABLE not in call.keywords:
        return row.gpu_differs
    if row.gpu_needs is Needs.FLOATS:
        first = walk.host_buffers(call.args[:1])
        if not all(folds.is_float(array.dtype) for array in first):
            return "CuPy treats integers differently"
    if row.gpu_helper:
        return None
    if cupy_name(row.name) is None:
        return "CuPy does not have it"
    return argument_obstacle(row.name, len(call.args), [keyword.name for keyword in call.keywords])
