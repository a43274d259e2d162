"""NumPy and SciPy on the GPU, through CuPy. The transformer is the `cupy` package."""

from ports.facts import RegionFacts
from ports.libraries import graphs, resident
from ports.port import Port
from ports.source.project import Project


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
