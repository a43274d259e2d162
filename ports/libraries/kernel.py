"""Python loops, NumPy or CuPy expressions and row-wise pandas code, compiled to kernels."""

import ast
import functools
from collections.abc import Iterator

from ports.advise.advice import Recommendation
from ports.advise.survey.survey import Survey
from ports.advise.survey.vocabulary import Work
from ports.facts import RegionFacts
from ports.libraries import cudf, cuvs, raft, resident
from ports.libraries.numba_mlir import NUMBA_MLIR, on_numba_mlir
from ports.port import Port
from ports.source.project import Project

CPU_RIVAL = Recommendation(
    "cpu", "port", "The same loops compiled for the CPU with Numba: the time that a GPU must beat."
)
OTHER_PRINTERS = (
    Recommendation("warp", "port", "The same kernels in Warp, which suits simulation code."),
    Recommendation("mojo", "port", "The same kernels in Mojo, built as a Python extension."),
)


def advise(survey: Survey) -> Iterator[Recommendation]:
    step = survey.hottest(Work.LOOPS)
    depth = len(step.loops) if step else 0
    evidence = [f"Loops nested {depth} deep"] if depth > 1 else []
    if survey.callers.loops or survey.callers.mapped:
        evidence.append("Called again and again, so the calling loop may be the one to port")
    reason = "These loops work on one number at a time. A kernel runs their iterations at once."
    yield Recommendation("numba-cuda", "port", reason, tuple(evidence))
    yield Recommendation("cuda", "port", "The same kernels in CUDA C++, which start up sooner.")
    yield CPU_RIVAL
    yield from OTHER_PRINTERS
    if any(isinstance(node, ast.Slice) for step in survey.steps for node in step.nodes):
        reason = "Its slices also run as CuPy calls, though with a launch for each."
        yield Recommendation("cupy", "port", reason)


def advise_fusing(survey: Survey) -> Iterator[Recommendation]:
    if cuvs.selection(survey) or raft.eigsh_calls(survey):
        return
    reason = "Fusing the array expressions into a few kernels saves temporaries and launches."
    yield Recommendation("cuda", "port", reason)
    yield Recommendation("numba-cuda", "port", "The same fused kernels, written in Python.")
    yield CPU_RIVAL
    yield from OTHER_PRINTERS


def advise_rows(survey: Survey) -> Iterator[Recommendation]:
    if cudf.works_row_by_row(survey):
        reason = "The row function becomes a kernel over the columns, with strings as codes."
        yield Recommendation("numba-cuda", "port", reason)
        yield Recommendation("cuda", "port", "The same kernel in CUDA C++, which starts up sooner.")
        yield CPU_RIVAL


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
