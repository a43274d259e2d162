"""Loops, array expressions and row functions that the kernel compiler takes."""

import ast
from collections.abc import Iterator
from dataclasses import replace

from ports.advise.advice import Recommendation
from ports.advise.rules.arrays import eigsh_calls, neighbour_search
from ports.advise.rules.frameworks import works_row_by_row
from ports.advise.survey.steps import called_name
from ports.advise.survey.survey import Survey
from ports.advise.survey.type_guesses import uses_numpy
from ports.advise.survey.vocabulary import Work, words

COMPILED_PACKAGES = words("""
    PIL bisect builtins cmath collections colorsys copy dataclasses enum functools heapq itertools
    math numpy operator pandas random scipy statistics tqdm
""")
TEXT_CALLS = words("findall group groups match open readline replace search split strip")
CPU_RIVAL = Recommendation(
    "cpu", "port", "The same loops compiled for the CPU with Numba: the time that a GPU must beat."
)
OTHER_TARGETS = (
    Recommendation("warp", "port", "The same kernels in Warp, which suits simulation code."),
    Recommendation("mojo", "port", "The same kernels in Mojo, built as a Python extension."),
)


def with_opencl(advice: list[Recommendation], vendors: str) -> list[Recommendation]:
    """For a machine whose only GPU is another vendor's: `opencl` first, wherever `cuda` applies."""
    reason = f"Compiled kernels in OpenCL, which runs on the {vendors} GPU here."
    fitting = (item for item in advice if (item.library, item.action) == ("cuda", "port"))
    return [*(replace(item, library="opencl", reason=reason) for item in fitting), *advice]


def loops(survey: Survey) -> Iterator[Recommendation]:
    step = survey.hottest(Work.LOOPS)
    depth = len(step.loops) if step else 0
    evidence = [f"Loops nested {depth} deep"] if depth > 1 else []
    if survey.callers.loops or survey.callers.mapped:
        evidence.append("Called again and again, so the calling loop may be the one to port")
    reason = "These loops work on one number at a time. A kernel runs their iterations at once."
    yield Recommendation("numba-cuda", "port", reason, tuple(evidence))
    yield Recommendation("cuda", "port", "The same kernels in CUDA C++, which start up sooner.")
    yield CPU_RIVAL
    yield from OTHER_TARGETS
    slices = any(isinstance(node, ast.Slice) for step in survey.steps for node in step.nodes)
    if slices and not survey.all_tiny:
        reason = "Its slices also run as CuPy calls, though with a launch for each."
        yield Recommendation("cupy", "port", reason)


def fusion(survey: Survey) -> Iterator[Recommendation]:
    if neighbour_search(survey) or eigsh_calls(survey):
        return
    reason = "Fusing the array expressions into a few kernels saves temporaries and launches."
    yield Recommendation("cuda", "port", reason)
    yield Recommendation("numba-cuda", "port", "The same fused kernels, written in Python.")
    yield CPU_RIVAL
    yield from OTHER_TARGETS


def rows(survey: Survey) -> Iterator[Recommendation]:
    if works_row_by_row(survey):
        reason = (
            "A loop over rows becomes a kernel over the columns. So does a function for `apply` "
            "that gives numbers or fixed strings."
        )
        yield Recommendation("numba-cuda", "port", reason)
        yield Recommendation("cuda", "port", "The same kernel in CUDA C++, which starts up sooner.")
        yield CPU_RIVAL


def python_in_loops(survey: Survey) -> Iterator[Recommendation]:
    """For work that no other rule gives to the compiler. Only trying shows whether it can."""
    evidence = survey.evidence
    foreign_s = sum(s for name, s in evidence.library_s.items() if name not in COMPILED_PACKAGES)
    is_foreign = foreign_s > (evidence.python_s + sum(evidence.library_s.values())) / 2
    calls_itself = any(
        step.function and called_name(call) == step.function.name
        for step in survey.steps
        for call in step.calls
    )
    repeated = [step for step in survey.steps if step.loops or survey.callers.loops or calls_itself]
    on_text = bool(survey.calls_named(*TEXT_CALLS))
    computes = any(isinstance(n, ast.BinOp | ast.AugAssign) for s in repeated for n in s.nodes)
    if computes and not (is_foreign or (on_text and not uses_numpy(survey.source))):
        reason = "Compiling its loops removes the cost of Python's objects, and of small calls."
        yield Recommendation("cpu", "port", reason)
        yield Recommendation("cuda", "port", "The same on a GPU, if the rounds are independent.")
