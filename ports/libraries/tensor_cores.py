"""A CuPy or CUDA port whose float32 matrix products trade precision for tensor cores."""

import ast
from dataclasses import replace

import libcst as cst

from ports.bundle import standalone
from ports.facts import RegionFacts, Value
from ports.port import TENSOR_CORES_RULE, Declined, Port
from ports.source.project import last_line

PRODUCTS = {"dot", "matmul", "einsum", "tensordot", "inner", "matrix_power", "multi_dot", "cov"}
SINGLE_PRECISION = ("float32", "complex64")


def generate(port: Port, facts: RegionFacts, target: str) -> Port:
    """`target` is a library and a precision, as in `cupy-tf32`, and `port` that library's."""
    library, _, precision = target.rpartition("-")
    place = facts.region
    if not _may_multiply_singles(port, facts):
        reason = "it makes no float32 matrix product, so tensor cores have nothing to gain"
        raise Declined(place.file, place.first_line, reason)
    body = _in_half(port) if precision == "half" else _in_tf32(port)
    if body is None:
        reason = f"only products written with @ are made in half. Try --with {library}-tf32"
        raise Declined(place.file, place.first_line, reason)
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


def _in_tf32(port: Port) -> str:
    statements, lines = ast.parse(port.body).body, port.body.split("\n")
    entry = next(s for s in statements if isinstance(s, ast.FunctionDef) and s.name == port.entry)
    lines.insert(entry.lineno - 1, "@tf32_products()")  # innermost, so that a failure falls back
    return _importing("tf32_products", "\n".join(lines))


def _in_half(port: Port) -> str | None:
    body = cst.parse_module(port.body).visit(_HalfProducts()).code
    return None if body == port.body else _importing("half_product", body)


class _HalfProducts(cst.CSTTransformer):
    def leave_BinaryOperation(
        self, original_node: cst.BinaryOperation, updated_node: cst.BinaryOperation
    ) -> cst.BaseExpression:
        if not isinstance(updated_node.operator, cst.MatrixMultiply):
            return updated_node
        operands = [cst.Arg(updated_node.left), cst.Arg(updated_node.right)]
        return cst.Call(cst.Name("half_product"), operands, updated_node.lpar, updated_node.rpar)


def _importing(name: str, body: str) -> str:
    first = next(s for s in ast.parse(body).body if isinstance(s, ast.Import | ast.ImportFrom))
    lines = body.split("\n")
    lines.insert(last_line(first), f"from ports.runtime.tensor_cores import {name}")
    return "\n".join(lines)
