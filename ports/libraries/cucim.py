"""scikit-image on the GPU, through cuCIM."""

import functools
import json
from collections.abc import Iterator
from pathlib import Path

from ports.advise.advice import Recommendation
from ports.advise.survey.survey import Survey
from ports.facts import RegionFacts
from ports.port import Port
from ports.source.project import Project

# These give numbers, tuples or tables. The others give one image.
NOT_IMAGES = (
    "skimage.filters.threshold_", "skimage.filters.gabor", "skimage.exposure.histogram",
    "skimage.exposure.cumulative", "skimage.exposure.is_", "skimage.feature.", "skimage.measure.",
    "skimage.metrics.", "skimage.morphology.medial_axis", "skimage.registration.",
    "skimage.restoration.", "skimage.segmentation.relabel", "skimage.transform.pyramid_",
)  # fmt: skip


def advise(survey: Survey) -> Iterator[Recommendation]:
    calls = survey.calls_into("skimage.")
    evidence = [f"Calls {site}" for site in calls[:1]]
    if lacking := sorted({site.name for site in calls} - cucim_functions()):
        evidence.append(f"These stay on the CPU: {', '.join(lacking)}")
    reason = "cuCIM has scikit-image's functions on the GPU, so the image can stay there."
    yield Recommendation("cucim", "port", reason, tuple(evidence))


def generate(project: Project, facts: RegionFacts) -> Port:
    from ports.libraries.beside_cupy import port_with
    from ports.libraries.cupy.generate import Replacement

    replacements = {}
    for name in cucim_functions():
        _, module, function = name.split(".")
        replacements[name] = Replacement(
            f"cu_{module}.{function}",
            (f"import cucim.skimage.{module} as cu_{module}",),
            "anything" if name.startswith(NOT_IMAGES) else "array",
        )
    unused = "cuCIM has none of the scikit-image functions that it calls"
    return port_with(project, facts, "cucim", "cucim", replacements, unused)


@functools.cache
def cucim_functions() -> frozenset[str]:
    table = json.loads(Path(__file__).with_name("cucim_names.json").read_text())["functions"]
    return frozenset(
        f"skimage.{module}.{name}" for module, names in table.items() for name in names.split()
    )
