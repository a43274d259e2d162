"""NetworkX on the GPU, through its nx-cugraph back end."""

from collections.abc import Iterator

from ports.advise.advice import Recommendation
from ports.advise.survey.steps import region_steps
from ports.advise.survey.survey import Survey
from ports.facts import RegionFacts
from ports.libraries.accelerator import launcher
from ports.port import Port
from ports.source.project import Project

COMMUNITY_SEARCHES = ("louvain_communities", "leiden_communities")


def advise(survey: Survey) -> Iterator[Recommendation]:
    calls = survey.calls_into("networkx.")
    sampled = [name for name in survey.evidence.library_call_s if ".algorithms." in name]
    if not calls and not sampled:
        reason = "It walks or builds the graph in Python. nx-cugraph speeds up only nx algorithms."
        yield Recommendation("cpu", "stay", reason)
        return
    reason = "The nx-cugraph back end runs the unedited NetworkX algorithms on the GPU."
    yield Recommendation("cugraph", "port", reason, tuple(f"Calls {site}" for site in calls[:2]))


def generate(project: Project, facts: RegionFacts) -> Port:
    called = {name for step in region_steps(project, facts.region) for name in step.callees}
    is_heuristic = any(name.endswith(COMMUNITY_SEARCHES) for name in called)
    return launcher(
        "cugraph",
        "nx-cugraph",
        facts.region.file,
        "accelerate_networkx",
        requires=("nx_cugraph",),
        rules=("unordered", "graph-scores", *["communities"] * is_heuristic),
    )
