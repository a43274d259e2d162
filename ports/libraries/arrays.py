"""NumPy and SciPy on the GPU, through CuPy. The transformer is the `cupy` package."""

from collections.abc import Iterator

from ports.advise.advice import Recommendation
from ports.advise.survey.survey import Survey
from ports.facts import RegionFacts
from ports.libraries import graphs, resident
from ports.port import Port
from ports.source.project import Project


def advise(survey: Survey) -> Iterator[Recommendation]:
    if survey.calls_into("scipy."):
        reason = "CuPy and cupyx.scipy run these NumPy and SciPy calls on the GPU."
    else:
        reason = "It works on whole arrays, which CuPy does on the GPU with the same code."
    if survey.evidence.in_workers:
        reason += " One GPU process takes the place of the worker processes."
    calls = survey.calls_into("numpy.", "scipy.")
    yield Recommendation("cupy", "port", reason, tuple(f"Calls {site}" for site in calls[:1]))


def advise_tuning(survey: Survey) -> Iterator[Recommendation]:
    reason = "It is on the GPU already. Fusing its expressions saves launches and memory traffic."
    yield Recommendation("cuda", "port", reason)
    if any(step.loops for step in survey.steps):
        reason = "A CUDA graph replays its loop's launches with no Python between them."
        yield Recommendation("cupy", "port", reason)
    reason = "Record it with --gpu-trace to see the copies and synchronisations that cost it time."
    yield Recommendation("cupy", "advice", reason)


def generate(project: Project, facts: RegionFacts) -> Port:
    from ports.libraries.cupy.generate import Replacement
    from ports.libraries.cupy.generate import generate as transform

    if resident.uses_cupy(facts):
        return graphs.generate(project, facts)
    # An exact top-k search spends nearly all of its GPU time in this call.
    select = Replacement(
        "argpartition_rows", ("from ports.runtime.top_k import argpartition_rows",)
    )
    return transform(project, facts, {"numpy.argpartition": select})
