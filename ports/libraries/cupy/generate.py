"""Port a region of NumPy and SciPy code to CuPy."""

import ast
import re
from contextlib import suppress
from dataclasses import replace
from math import prod

from ports.analysis.arrays.calls import LibraryHints
from ports.analysis.arrays.interpreter import analyse
from ports.analysis.arrays.rows import DoesNotSplit
from ports.analysis.arrays.splitting import Split, find_split
from ports.analysis.arrays.state import Analysis
from ports.analysis.arrays.values import Array, Known, Many, Unknown
from ports.emit import products
from ports.facts import MODULE_LEVEL, Region, RegionFacts
from ports.libraries.cupy.differences import positional_names
from ports.libraries.cupy.entry import Entry
from ports.libraries.cupy.options import CupyOptions
from ports.libraries.cupy.profitability import refuse_element_loops
from ports.port import Declined, Port
from ports.schedule.device import GPU
from ports.source.project import Project, SourceFile
from ports.source.regions import region_statements

_PLAIN = CupyOptions()
REPLACEMENT_RESULTS: dict[str, Known] = {
    "array": Array(),
    "arrays": Many(Array()),
    "anything": Unknown(),
}


def generate(project: Project, facts: RegionFacts, options: CupyOptions = _PLAIN) -> Port:
    results = {
        name: REPLACEMENT_RESULTS[item.returns] for name, item in options.replacements.items()
    }
    analysis = analyse(project, facts, LibraryHints(positional_names, results))
    split = None
    if _largest_argument(analysis) >= GPU.stream_from:
        with suppress(DoesNotSplit):
            split = _split(project, facts.region, analysis)
    entry = Entry(project, facts, analysis, options, split)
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
    port = _port(Entry(project, facts, analysis, _PLAIN, split), "dask", "ClusterCall")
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

    options, partner = entry.context.options, entry.context.options.partner
    found = products.in_source((node for _, node in code), entry.facts)
    rules = products.rules_for(options.precision, region, *found)

    name = _entry_name(region, library)
    definitions = [entry.text(name, call_class)]
    if partner and not entry.context.has_replaced:  # it would be a plain CuPy port
        raise Declined(region.file, region.first_line, partner.if_unused)
    if partner and partner.observations:
        entry.names.imports.update(partner.observations.imports)
        definitions.append(f"def observations():\n    return {partner.observations.expression}()\n")
    aliases = [f"{alias} = {name}" for alias, name in entry.names.aliases.items()]
    title = f"{partner.title} and CuPy" if partner else "CuPy"
    title += f" port of {region.function}, lines {region.first_line} to {region.last_line}."
    header = [
        "\n".join(lines) for lines in ([f'"""{title}"""'], entry.names.import_lines(), aliases)
    ]
    uses_scipy = any(
        line.startswith(("import cupyx.", "import scipy")) for line in entry.names.imports
    )
    return Port(
        library=partner.library if partner else products.library_name(library, options.precision),
        body="\n\n".join(filter(None, header)) + "\n\n\n" + "\n\n".join(definitions),
        entry=name,
        arguments=tuple(entry.bindings.parameters),
        requires=(*([partner.module] if partner else []), "cupy", *["scipy"] * uses_scipy),
        rules=rules,
        notes=tuple(note for _, note in sorted(entry.context.notes.items())),
    )


def _entry_name(region: Region, library: str) -> str:
    owner = "loop" if region.function == MODULE_LEVEL else region.function
    words = re.findall(r"\w+", owner.replace("<locals>", "").lower())
    return "_".join([*words, *[str(region.first_line)] * (region.kind == "span"), library])
