"""Python loops, NumPy or CuPy expressions and row-wise pandas code, compiled to kernels."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

from ports.emit.target import Options
from ports.facts import Observation, RegionFacts
from ports.libraries import resident
from ports.libraries.rows import generate as rows
from ports.outline import outlined
from ports.outline.generate import TARGETS
from ports.outline.generate import generate as compile_region
from ports.port import Declined, Port, Precision
from ports.source.project import Project


def generate(
    project: Project, facts: RegionFacts, target: str, precision: Precision = "full"
) -> Port:
    compiler = partial(compile_region, target=target, options=Options(precision=precision))
    if port := rows.generate(project, facts, compiler):
        return port
    if not resident.uses_cupy(facts):
        return compiler(project, facts)
    if not TARGETS[target].on_gpu:
        raise Declined(facts.region.file, facts.region.first_line, "its arrays are on the GPU")
    return compile_region(project, resident.as_numpy(facts), target, Options(True, precision))


def outline(
    project: Project, facts: RegionFacts, seen: Observation, target: str, precision: Precision
) -> Port:
    """A replay shows the frames that the region makes, which `apply` may have lacked."""
    compiler = partial(compile_region, target=target, options=Options(precision=precision))
    with suppress(Declined):
        if target in TARGETS and (port := rows.generate(project, facts, compiler, seen)):
            return port
    return outlined.generate(project, facts, seen, target, precision)


def generate_for_dask(project: Project, facts: RegionFacts) -> Port:
    """The `cuda` port, run slab by slab on the workers of a Dask cluster."""
    port = compile_region(project, facts, "cuda", Options(on_cluster=True))
    return replace(port, library="dask", requires=(*port.requires, "distributed"))
