"""NetworkX on the GPU, through its nx-cugraph back end."""

from ports.advise.survey.steps import region_steps
from ports.facts import RegionFacts
from ports.libraries.accelerator import launcher
from ports.port import Port
from ports.source.project import Project

COMMUNITY_SEARCHES = ("louvain_communities", "leiden_communities")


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
