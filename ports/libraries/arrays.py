"""NumPy and SciPy on the GPU, through CuPy. The transformer is the `cupy` package."""

from ports.facts import RegionFacts
from ports.libraries import graphs, resident
from ports.libraries.cupy.generate import generate as transform
from ports.libraries.cupy.options import CupyOptions, Replacement
from ports.port import Port, Precision
from ports.source.project import Project

# An exact top-k search spends nearly all of its GPU time in this call.
_SELECT = Replacement("argpartition_rows", ("from ports.runtime.top_k import argpartition_rows",))


def generate(project: Project, facts: RegionFacts, precision: Precision = "full") -> Port:
    if resident.uses_cupy(facts):
        return graphs.generate(project, facts, precision)
    return transform(project, facts, CupyOptions({"numpy.argpartition": _SELECT}, precision))
