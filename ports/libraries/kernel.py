"""Python loops, NumPy or CuPy expressions and row-wise pandas code, compiled to kernels."""

import functools

from ports.facts import RegionFacts
from ports.libraries import resident
from ports.libraries.numba_mlir import NUMBA_MLIR, on_numba_mlir
from ports.port import Port
from ports.source.project import Project


def generate(project: Project, facts: RegionFacts, target: str) -> Port:
    from ports.libraries.rows import generate as rows
    from ports.outline.generate import generate as compile_region

    if target == NUMBA_MLIR:
        return on_numba_mlir(generate(project, facts, "numba-cuda"))
    compiler = functools.partial(compile_region, target=target)
    return (
        rows.generate(project, facts, compiler)
        or resident.generate(project, facts, compiler)
        or compiler(project, facts)
    )
