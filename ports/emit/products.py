"""What the targets share in trading the precision of float32 matrix products for tensor cores."""

import ast
from collections.abc import Iterable

from ports import ir
from ports.facts import Region, RegionFacts
from ports.ir import walk
from ports.ir.program import Program
from ports.port import TENSOR_CORES_RULE, Declined, Precision

# Beside `@`, these reach cuBLAS.
PRODUCTS = ("dot", "matmul", "einsum", "tensordot", "inner", "matrix_power", "multi_dot", "cov")
SINGLES = ("float32", "complex64")


def library_name(library: str, precision: Precision) -> str:
    return library if precision == "full" else f"{library}-{precision}"


def in_programs(programs: Iterable[Program]) -> tuple[bool, bool]:
    """Whether they multiply float32 matrices, and whether they do so with `@`."""
    statements = (s for program in programs for s in walk.statements(program.body))
    calls = [
        s.value
        for s in statements
        if isinstance(s, ir.Host) and s.library.rpartition(".")[2] in PRODUCTS
        if any(buffer.dtype in SINGLES for buffer in walk.host_buffers([s.value]))
    ]
    return bool(calls), any(isinstance(part, ir.MatMul) for c in calls for part in walk.parts(c))


def in_source(nodes: Iterable[ast.AST], facts: RegionFacts) -> tuple[bool, bool]:
    """The same for the user's own text, in which any array may be the float32 one."""
    inside = [part for node in nodes for part in ast.walk(node)]
    words = [
        getattr(part, "attr", getattr(part, "id", getattr(part, "value", 0))) for part in inside
    ]
    uses_operator = any(isinstance(part, ast.MatMult) for part in inside)
    multiplies = uses_operator or any(word in PRODUCTS for word in words)
    has_singles = any(word in SINGLES for word in (*words, *(v.dtype for v in facts.values)))
    return multiplies and has_singles, uses_operator


def rules_for(
    precision: Precision, region: Region, multiplies_singles: bool, uses_operator: bool
) -> tuple[str, ...]:
    """The port's named rules. Declines one that would be the same as at full precision."""
    if precision == "full":
        return ()
    if not multiplies_singles:
        reason = "it makes no float32 matrix product, so tensor cores have nothing to gain"
    elif precision == "half" and not uses_operator:
        reason = "only products written with @ are made in half. Try its -tf32 port"
    else:
        return (TENSOR_CORES_RULE,)
    raise Declined(region.file, region.first_line, reason)
