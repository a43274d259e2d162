"""scikit-image on the GPU, through cuCIM."""

from ports.advise.coverage import cucim_functions
from ports.facts import RegionFacts
from ports.libraries.cupy.generate import generate as transform
from ports.libraries.cupy.options import CupyOptions, Partner, Replacement
from ports.port import Port
from ports.source.project import Project

# These give numbers, tuples or tables. The others give one image.
NOT_IMAGES = (
    "skimage.filters.threshold_", "skimage.filters.gabor", "skimage.exposure.histogram",
    "skimage.exposure.cumulative", "skimage.exposure.is_", "skimage.feature.", "skimage.measure.",
    "skimage.metrics.", "skimage.morphology.medial_axis", "skimage.registration.",
    "skimage.restoration.", "skimage.segmentation.relabel", "skimage.transform.pyramid_",
)  # fmt: skip


def generate(project: Project, facts: RegionFacts) -> Port:
    replacements = {}
    for name in cucim_functions():
        _, module, function = name.split(".")
        replacements[name] = Replacement(
            f"cu_{module}.{function}",
            (f"import cucim.skimage.{module} as cu_{module}",),
            "anything" if name.startswith(NOT_IMAGES) else "array",
        )
    unused = "cuCIM has none of the scikit-image functions that it calls"
    partner = Partner("cucim", "cuCIM", "cucim", unused)
    return transform(project, facts, CupyOptions(replacements, partner=partner))
