"""scikit-learn, UMAP and HDBSCAN on the GPU, through cuml.accel."""

from ports.advise.coverage import cuml_notes
from ports.advise.survey.steps import region_steps
from ports.facts import RegionFacts
from ports.libraries.accelerator import launcher
from ports.port import Port
from ports.source.project import Project

CLUSTERERS = ("sklearn.cluster.", "hdbscan.")


def generate(project: Project, facts: RegionFacts) -> Port:
    steps = region_steps(project, facts.region)
    # A classifier's labels mean something, so only a clusterer's may be numbered otherwise.
    clusters = any(name.startswith(CLUSTERERS) for step in steps for name in step.callees)
    return launcher(
        "cuml",
        "cuml.accel",
        facts.region.file,
        "accelerate_sklearn",
        requires=("cuml",),
        rules=("estimators", *["labels"] * clusters),
        notes=tuple(cuml_notes(steps)),
    )
