"""Port a region of NumPy and SciPy code to CuPy."""

import ast
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from math import prod

from ports.analysis.arrays.calls import LibraryHints
from ports.analysis.arrays.interpreter import analyse
from ports.analysis.arrays.rows import DoesNotSplit
from ports.analysis.arrays.splitting import STREAMS_FROM_ELEMENTS, Split, find_split
from ports.analysis.arrays.state import Analysis
from ports.analysis.arrays.values import Array, Known, Many, Unknown
from ports.facts import MODULE_LEVEL, Region, RegionFacts
from ports.libraries.cupy.differences import positional_names
from ports.libraries.cupy.entry import Entry
from ports.libraries.cupy.placement import Replacement
from ports.libraries.cupy.worthwhile import refuse_element_loops
from ports.port import Declined, Port
from ports.source.project import Project, SourceFile
from ports.source.regions import region_statements

__all__ = ["Replacement", "generate", "generate_for_dask"]

REPLACEMENT_RESULTS: dict[str, Known] = {
    "array": Array(),
    "arrays": Many(Array()),
    "anything": Unknown(),
}


def generate(
    project: Project, facts: RegionFacts, replacements: Mapping[str, Replacement] | None = None
) -> Port:
    """`replacements`, by public dotted name, are called in place of CuPy's own functions."""
    replacements = replacements or {}
    results = {name: REPLACEMENT_RESULTS[item.returns] for name, item in replacements.items()}
    analysis = analyse(project, facts, LibraryHints(positional_names, results))
    split = None
    if _largest_argument(analysis) >= STREAMS_FROM_ELEMENTS:
        with suppress(DoesNotSplit):
            split = _split(project, facts.region, analysis)
    entry = Entry(project, facts, analysis, replacements, split)
    return _port(entry, "cupy", "StreamedCall" if split else "DeviceCall")


def generate_for_dask(project: Project, facts: RegionFacts) -> Port:
    """The CuPy port, run slab by slab on the workers of a Dask cluster."""
    region = facts.region
    analysis = analyse(project, facts, LibraryHints(positional_names, {}))
    try:
        split = _split(project, region, analysis)
    except DoesNotSplit as error:
        reason = f"the work cannot be shared among GPUs: {error}"
        raise Declined(region.file, error.line or region.first_line, reason) from None
    port = _port(Entry(project, facts, analysis, {}, split), "dask", "ClusterCall")
    return replace(port, requires=(*port.requires, "distributed"))


def _split(project: Project, region: Region, analysis: Analysis) -> Split:
    found = project[region.file].function_at(region.first_line)
    if region.kind == "span" or not found or not isinstance(found[1], ast.FunctionDef):
        first = region_statements(project[region.file], region)[0]
        raise DoesNotSplit(first, "is not a function of arrays")
    return find_split(analysis, found[1])


def _largest_argument(analysis: Analysis) -> int:
    values = (value for given in analysis.arguments.values() for value in given.variants)
    return max((prod(value.shape or ()) for value in values), default=0)


def _port(entry: Entry, library: str, call_class: str) -> Port:
    analysis, region = entry.analysis, entry.region
    code: list[tuple[SourceFile, ast.AST]] = [(entry.source, node) for node in entry.body]
    code += [(function.namespace.source, node) for node, function in analysis.functions.items()]
    refuse_element_loops(analysis, code)

    name = _entry_name(region, library)
    function = entry.text(name, call_class)
    aliases = [f"{alias} = {name}" for alias, name in entry.names.aliases.items()]
    title = f"CuPy port of {region.function}, lines {region.first_line} to {region.last_line}."
    header = [
        "\n".join(lines) for lines in ([f'"""{title}"""'], entry.names.import_lines(), aliases)
    ]
    uses_scipy = any(
        line.startswith(("import cupyx.", "import scipy")) for line in entry.names.imports
    )
    return Port(
        library=library,
        body="\n\n".join(filter(None, header)) + "\n\n\n" + function,
        entry=name,
        arguments=tuple(entry.provisions.parameters),
        requires=("cupy", "scipy") if uses_scipy else ("cupy",),
        notes=tuple(note for _, note in sorted(entry.printing.notes.items())),
    )


def _entry_name(region: Region, library: str) -> str:
    owner = "loop" if region.function == MODULE_LEVEL else region.function
    words = re.findall(r"\w+", owner.replace("<locals>", "").lower())
    return "_".join([*words, *[str(region.first_line)] * (region.kind == "span"), library])
