"""scikit-image on the GPU, through cuCIM."""

from ports.advise.coverage import cucim_functions
from ports.facts import RegionFacts
from ports.libraries import arrays
from ports.libraries.arrays import Partner
from ports.libraries.cupy_table import Replacement
from ports.port import Port
from ports.source.project import Project


def generate(project: Project, facts: RegionFacts) -> Port:
    replacements = {}
    for name in cucim_functions():
        _, module, function = name.split(".")
        replacements[name] = Replacement(
            f"cu_{module}.{function}",
            (f"import cucim.skimage.{module} as cu_{module}",),
        )
    unused = "cuCIM has none of the scikit-image functions that it calls"
    partner = Partner("cucim", "cuCIM", "cucim", replacements, unused)
    return arrays.generate(project, facts, partner=partner)
