"""Python loops, NumPy or CuPy expressions and row-wise pandas code, compiled to kernels."""

from collections.abc import Callable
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
from ports.port import HELD_BY_STREAM, OTHER_SAMPLE, TASK_STREAMS_RULE, Declined, Port, Precision
from ports.source.project import Project

_STREAMS = "-streams"
_LONGEST_MADE_TWICE = 400  # lines. For a longer port, a note is not worth the wait


def generate(
    project: Project, facts: RegionFacts, target: str, precision: Precision = "full"
) -> Port:
    return _with_streams(partial(_whole, project, precision), facts, target)


def outline(
    project: Project, facts: RegionFacts, seen: Observation, target: str, precision: Precision
) -> Port:
    return _with_streams(partial(_in_parts, project, seen, precision), facts, target)


def _with_streams(
    make: Callable[[RegionFacts, str], Port], facts: RegionFacts, library: str
) -> Port:
    """Only a library that is named for it gives tasks streams. Another says where that helps."""
    target, by_task = library.removesuffix(_STREAMS), replace(facts, task_streams=True)
    if target != library:
        port = make(by_task, target)
        if "drawn_by" not in port.body:
            reason = f"it draws no random numbers in a loop, so use its {target} port"
            declined = Declined(facts.region.file, facts.region.first_line, reason)
            declined.is_final = True
            raise declined
        label = f'.\n\nEach task has a random stream of its own, so it gives {OTHER_SAMPLE}.\n"""'
        body, rules = port.body.replace('."""', label, 1), (*port.rules, TASK_STREAMS_RULE)
        return replace(port, library=library, body=body, rules=rules)
    port = make(facts, target)
    held = {(n.file, n.line) for n in port.notes if "in order: it uses random." in n.text}
    if not held or target not in ("cpu", "cuda") or port.body.count("\n") > _LONGEST_MADE_TWICE:
        return port
    with suppress(Declined):
        freed = held & {
            (n.file, n.line) for n in make(by_task, target).notes if n.kind == "parallel"
        }
        notes = (
            replace(n, text=f"{n.text}; {HELD_BY_STREAM}") if (n.file, n.line) in freed else n
            for n in port.notes
        )
        return replace(port, notes=tuple(notes))
    return port


def _whole(project: Project, precision: Precision, facts: RegionFacts, target: str) -> Port:
    if facts.falls_back:
        reason = "compiled whole, it could not stand in for the original"
        raise Declined(facts.region.file, facts.region.first_line, reason)
    compiler = partial(compile_region, target=target, options=Options(precision=precision))
    if port := rows.generate(project, facts, compiler):
        return port
    if not resident.uses_cupy(facts):
        return compiler(project, facts)
    if not TARGETS[target].on_gpu:
        raise Declined(facts.region.file, facts.region.first_line, "its arrays are on the GPU")
    return compile_region(project, resident.as_numpy(facts), target, Options(True, precision))


def _in_parts(
    project: Project, seen: Observation, precision: Precision, facts: RegionFacts, target: str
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
