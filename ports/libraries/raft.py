"""Sparse symmetric eigenproblems on the GPU, through RAFT's Lanczos solver."""

from ports.advise.coverage import is_beyond_raft
from ports.advise.survey.steps import called_name, region_steps
from ports.facts import RegionFacts
from ports.libraries.cupy.generate import generate as transform
from ports.libraries.cupy.options import CupyOptions, Partner, Replacement
from ports.port import Declined, Port
from ports.source.project import Project

EIGSH = "scipy.sparse.linalg.eigsh"


def generate(project: Project, facts: RegionFacts) -> Port:
    for step in region_steps(project, facts.region):
        for call in step.calls:
            if called_name(call) == "eigsh" and is_beyond_raft(call):
                reason = "RAFT solves only the standard problem, with no `M` or `sigma`"
                raise Declined(step.source.path, call.lineno, reason)
    solver = Replacement(
        "raft_eigsh", ("from ports.runtime.lanczos import raft_eigsh",), "anything"
    )
    partner = Partner("raft", "RAFT", "pylibraft", "it does not call eigsh")
    return transform(project, facts, CupyOptions({EIGSH: solver}, partner=partner))
