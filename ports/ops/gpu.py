"""Whether CuPy would answer a library call as NumPy does."""

from ports import ir, ops
from ports.ops.cupy_names import argument_obstacle, cupy_name
from ports.ops.row import LIBRARY

_STABLE = ir.Keyword("kind", ir.Object("stable"))  # the order of equal keys is then the same


def gpu_obstacle(call: ir.Call) -> str | None:
    row = ops.find(f"numpy.{call.name}")
    if row is None or LIBRARY not in row.lowerings:
        return None  # the compiler's own call, not the user's
    if row.gpu_differs and _STABLE not in call.keywords:
        return row.gpu_differs
    if cupy_name(row.name) is None:
        return "CuPy does not have it"
    return argument_obstacle(row.name, len(call.args), [keyword.name for keyword in call.keywords])
