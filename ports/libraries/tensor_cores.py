"""A CuPy or CUDA port whose float32 matrix products trade precision for tensor cores."""

import ast
from dataclasses import replace

from ports import registry
from ports.analysis.source import Project, last_line
from ports.bundle import standalone
from ports.facts import RegionFacts, Value
from ports.port import TENSOR_CORES_RULE, Declined, Port

PRODUCTS = {"dot", "matmul", "einsum", "tensordot", "inner", "matrix_power", "multi_dot", "cov"}
SINGLE_PRECISION = ("float32", "complex64")
IMPORT = "from ports.runtime.tensor_cores import tensor_cores"


def generate(project: Project, facts: RegionFacts, target: str) -> Port:
    """`target` is a library and a precision, as in `cupy-tf32`."""
    library, _, precision = target.rpartition("-")
    port = registry.generate(library, project, facts)
    if not _may_multiply_singles(port, facts):
        reason = "it makes no float32 matrix product, so tensor cores have nothing to gain"
        raise Declined(facts.region.file, facts.region.first_line, reason)
    body = _decorated(port, f'@tensor_cores("{precision}")')
    return replace(port, library=target, body=body, rules=(*port.rules, TENSOR_CORES_RULE))


def _may_multiply_singles(port: Port, facts: RegionFacts) -> bool:
    multiplies = any(
        isinstance(node, ast.MatMult) or (isinstance(node, ast.Attribute) and node.attr in PRODUCTS)
        for node in ast.walk(ast.parse(standalone(port.body)))
    )
    inputs = (value for call in facts.calls for value in call.scope.values())
    makes_singles = any(dtype in port.body for dtype in SINGLE_PRECISION)
    return multiplies and (makes_singles or any(map(_holds_singles, inputs)))


def _holds_singles(value: Value) -> bool:
    return value.dtype in SINGLE_PRECISION or any(map(_holds_singles, value.items.values()))


def _decorated(port: Port, decorator: str) -> str:
    statements, lines = ast.parse(port.body).body, port.body.split("\n")
    entry = next(s for s in statements if isinstance(s, ast.FunctionDef) and s.name == port.entry)
    imports = [s for s in statements if isinstance(s, ast.Import | ast.ImportFrom)]
    lines.insert(entry.lineno - 1, decorator)  # innermost, so that a failure in it falls back
    lines.insert(last_line(imports[0]), IMPORT)
    return "\n".join(lines)
