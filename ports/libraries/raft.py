"""Sparse symmetric eigenproblems on the GPU, through RAFT's Lanczos solver."""

import ast
from collections.abc import Iterator

from ports.advise.advice import Recommendation
from ports.advise.survey.steps import called_name, region_steps
from ports.advise.survey.survey import Site, Survey
from ports.facts import RegionFacts
from ports.port import Declined, Port
from ports.source.project import Project

EIGSH = "scipy.sparse.linalg.eigsh"
HOT_SHARE = 0.2  # of the hotspot's time


def advise(survey: Survey) -> Iterator[Recommendation]:
    if calls := [site for site in eigsh_calls(survey) if not _beyond_raft(site.call)]:
        reason = "RAFT has eigsh's Lanczos method on the GPU. CuPy's version races it."
        yield Recommendation("raft", "port", reason, (f"Calls {calls[0]}",))


def eigsh_calls(survey: Survey) -> list[Site]:
    calls = survey.calls_named("eigsh")
    is_cold = survey.evidence.line_s and survey.weight_of(calls) < HOT_SHARE
    sampled = any("eigsh" in name for name in survey.evidence.library_call_s)
    return [] if is_cold and not sampled else calls


def generate(project: Project, facts: RegionFacts) -> Port:
    from ports.libraries.beside_cupy import port_with
    from ports.libraries.cupy.generate import Replacement

    for step in region_steps(project, facts.region):
        for call in step.calls:
            if called_name(call) == "eigsh" and _beyond_raft(call):
                reason = "RAFT solves only the standard problem, with no `M` or `sigma`"
                raise Declined(step.source.path, call.lineno, reason)
    solver = Replacement(
        "raft_eigsh", ("from ports.runtime.lanczos import raft_eigsh",), "anything"
    )
    return port_with(project, facts, "raft", "pylibraft", {EIGSH: solver}, "it does not call eigsh")


def _beyond_raft(call: ast.Call) -> bool:
    given = (keyword for keyword in call.keywords if ast.unparse(keyword.value) != "None")
    return any(keyword.arg in ("M", "sigma") for keyword in given)
