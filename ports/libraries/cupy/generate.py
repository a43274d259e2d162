"""Port a region of NumPy and SciPy code to CuPy."""

import ast
from collections.abc import Mapping

from ports.analysis.arrays.calls import LibraryHints
from ports.analysis.arrays.interpreter import analyse
from ports.analysis.arrays.values import Array, Known, Many, Unknown
from ports.analysis.source import Project, SourceFile
from ports.facts import RegionFacts
from ports.libraries.cupy.differences import positional_names
from ports.libraries.cupy.entry import Entry
from ports.libraries.cupy.placement import Replacement
from ports.libraries.cupy.worthwhile import refuse_element_loops
from ports.port import Port

__all__ = ["Replacement", "generate"]

REPLACEMENT_RESULTS: dict[str, Known] = {
    "array": Array(),
    "arrays": Many(Array()),
    "anything": Unknown(),
}


def generate(
    project: Project, facts: RegionFacts, replacements: Mapping[str, Replacement] | None = None
) -> Port:
    """`replacements`, by public dotted name, are called in place of CuPy's own functions."""
    replacements, region = replacements or {}, facts.region
    results = {name: REPLACEMENT_RESULTS[item.returns] for name, item in replacements.items()}
    analysis = analyse(project, facts, LibraryHints(positional_names, results))
    entry = Entry(project, region, analysis, replacements)
    code: list[tuple[SourceFile, ast.AST]] = [(entry.source, node) for node in entry.body]
    code += [(function.namespace.source, node) for node, function in analysis.functions.items()]
    refuse_element_loops(analysis, code)

    function = entry.text()
    aliases = [f"{alias} = {name}" for alias, name in entry.names.aliases.items()]
    title = f"CuPy port of {region.function}, lines {region.first_line} to {region.last_line}."
    header = [
        "\n".join(lines) for lines in ([f'"""{title}"""'], entry.names.import_lines(), aliases)
    ]
    uses_scipy = any(
        line.startswith(("import cupyx.", "import scipy")) for line in entry.names.imports
    )
    return Port(
        library="cupy",
        body="\n\n".join(filter(None, header)) + "\n\n\n" + function,
        entry=entry.name,
        arguments=tuple(entry.parameters),
        requires=("cupy", "scipy") if uses_scipy else ("cupy",),
        notes=tuple(note for _, note in sorted(entry.printing.notes.items())),
    )
