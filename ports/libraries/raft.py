"""Sparse symmetric eigenproblems on the GPU, through RAFT's Lanczos solver."""

from ports.advise.coverage import is_beyond_raft
from ports.advise.survey.steps import called_name, region_steps
from ports.facts import RegionFacts
from ports.libraries import arrays
from ports.libraries.arrays import Partner
from ports.libraries.cupy_table import Replacement
from ports.port import Declined, Port
from ports.source.project import Project

EIGSH = "scipy.sparse.linalg.eigsh"


def generate(project: Project, facts: RegionFacts) -> Port:
    for step in region_steps(project, facts.region):
        for call in step.calls:
            if called_name(call) == "eigsh" and is_beyond_raft(call):
                reason = "RAFT solves only the standard problem, with no `M` or `sigma`"
                raise Declined(step.source.path, call.lineno, reason)
    solver = Replacement("raft_eigsh", ("from ports.runtime.lanczos import raft_eigsh",))
    partner = Partner("raft", "RAFT", "pylibraft", {EIGSH: solver}, "it does not call eigsh")
    return arrays.generate(project, facts, partner=partner)
