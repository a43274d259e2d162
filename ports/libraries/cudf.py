"""pandas on the GPU, through cudf.pandas."""

from ports.facts import RegionFacts
from ports.libraries.accelerator import launcher
from ports.port import Port
from ports.source.project import Project


def generate(project: Project, facts: RegionFacts) -> Port:
    return launcher("cudf", "cudf.pandas", facts.region.file, "accelerate_pandas", ("cudf",))
