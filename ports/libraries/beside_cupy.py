"""Ports that are the CuPy port, with some calls taken by another library."""

import ast
from collections.abc import Mapping
from dataclasses import replace

from ports.facts import RegionFacts
from ports.libraries.cupy.generate import Replacement, generate
from ports.port import Declined, Port
from ports.source.project import Project


def port_with(
    project: Project,
    facts: RegionFacts,
    library: str,
    title: str,
    module: str,
    replacements: Mapping[str, Replacement],
    if_unused: str,
) -> Port:
    """Declines with `if_unused` rather than pass a plain CuPy port off as the library's."""
    port = generate(project, facts, replacements)
    calls = (node for node in ast.walk(ast.parse(port.body)) if isinstance(node, ast.Call))
    ours = {replacement.expression for replacement in replacements.values()}
    if ours.isdisjoint(ast.unparse(call.func) for call in calls):
        raise Declined(facts.region.file, facts.region.first_line, if_unused)
    body = port.body.replace("CuPy port of", f"{title} and CuPy port of", 1)
    return replace(port, library=library, body=body, requires=(module, *port.requires))
