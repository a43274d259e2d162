"""NumPy and SciPy on the GPU, through CuPy: the user's own statements, respelled."""

import ast
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from ports.emit import products
from ports.emit.python import Imports
from ports.facts import RegionFacts, Value
from ports.libraries import graphs, resident
from ports.libraries.cupy_table import (
    Replacement,
    Table,
    library_names,
    names_in_facts,
    why_on_host,
)
from ports.libraries.pools import serial_pools
from ports.outline.host_code import HostFunctions
from ports.outline.respelling import Respeller
from ports.outline.scopes import HostScope
from ports.port import Declined, LineNote, Port, Precision
from ports.source import liveness
from ports.source.project import Project
from ports.source.regions import region_at

# An exact top-k search spends nearly all of its GPU time in this call.
_SELECT = Replacement("argpartition_rows", ("from ports.runtime.top_k import argpartition_rows",))
_ONE_AT_A_TIME = (
    "this loop takes array elements one at a time, and each would be a round trip to the GPU:"
    " it needs a compiled kernel"
)


@dataclass(frozen=True)
class Partner:
    """Another library, whose port this is because it supplies the replacements."""

    library: str
    title: str
    module: str
    replacements: Mapping[str, Replacement]  # by public dotted name
    if_unused: str  # why the port is declined if it calls none of them
    observations: Replacement | None = None  # what tells the check how the port ran


def generate(
    project: Project,
    facts: RegionFacts,
    precision: Precision = "full",
    partner: Partner | None = None,
) -> Port:
    if resident.uses_cupy(facts) and not partner:
        return graphs.generate(project, facts, precision)
    region, imports = facts.region, Imports()
    scope = HostScope(project[region.file], region)
    scope.require_enterable(facts, may_recurse=True)
    values = [value for call in facts.calls for value in call.scope.values()]
    host = HostFunctions(scope, _helpers(project, scope, values))
    scopes = list(host.scopes.values())
    table = Table(imports, partner.replacements if partner else {"numpy.argpartition": _SELECT})
    notes, named = _fill(table, scopes, values)
    if partner and named.isdisjoint(partner.replacements):
        raise Declined(region.file, region.first_line, partner.if_unused)
    _refuse_element_loops(scopes, bool(table.entries) or any(map(_holds_array, values)))
    table.entries |= serial_pools(scopes, imports)
    statements = [node for each in scopes for node in each.body]
    rules = products.rules_for(precision, region, *products.in_source(statements, facts))
    if precision == "half":
        imports.lines.add("import operator")
        half = imports.use("tensor_cores", "half_product")
        table.entries["operator.matmul"] = f'{imports.use("cupy_calls", "OnGpu")}({half}, "x1 x2")'

    respellers = {each: Respeller(each) for each in scopes}
    copies = [host.printed(each, r.block(each.body), r.port) for each, r in respellers.items()]
    shares = [", shares_variables=True"] * any(r.shares_variables for r in respellers.values())
    opening = host.entry_text(imports.use("cupy_host", "CupyHostCode"), ", table=ON_GPU", *shares)
    if precision == "tf32":
        opening = f"@{imports.use('tensor_cores', 'tf32_products')}()\n{opening}"
    rows = "".join(f"    {key}: {entry},\n" for key, entry in sorted(table.entries.items()))
    parts = [opening, *copies, f"ON_GPU = {{\n{rows}}}"]
    if partner and partner.observations:
        imports.lines.update(partner.observations.imports)
        parts.append(f"def observations():\n    return {partner.observations.expression}()")
    if any("linalg" in name for name in named):
        imports.lines.add("import cupyx")  # for `computing_like_numpy`
    title = f"{partner.title} and CuPy" if partner else "CuPy"
    return Port(
        products.library_name(partner.library if partner else "cupy", precision),
        host.module_text(f"on the GPU with {title}", imports, parts),
        host.entry,
        host.arguments,
        requires=("cupy", *([partner.module] if partner else [])),
        rules=rules,
        notes=notes,
        parts={host.holder: repr([{"uses": {}}])} | host.parts,
    )


def _helpers(project: Project, region: HostScope, values: Iterable[Value]) -> dict[str, HostScope]:
    """The program's functions that the code names, at any depth, and those defined in them."""
    known = sorted(set(_functions_in(values)))
    waiting, words, found = [region], set(), {}
    while waiting:
        scope = waiting.pop()
        nodes = [node for statement in scope.body for node in ast.walk(statement)]
        words |= {getattr(node, "attr", getattr(node, "id", "")) for node in nodes}
        places = [(file, line) for name, file, line in known if name in words]
        places += [(scope.source.path, n.lineno) for n in nodes if isinstance(n, ast.FunctionDef)]
        for file, line in places:
            if not ((source := project.get(file)) and source.function_at(line)):
                continue  # a lambda
            helper = HostScope(source, region_at(project, file, line))
            if helper.region.function not in found and _is_copyable(helper):
                found[helper.region.function] = helper
                waiting.append(helper)
    return found


def _functions_in(values: Iterable[Value]) -> Iterator[tuple[str, str, int]]:
    for value in values:
        for name, item in (((value.reference or "").rpartition(".")[2], value), *value.items.items()):
            if item.kind == "function" and item.file and item.line:
                yield name, item.file, item.line
                yield "", item.file, item.line
        yield from _functions_in(value.items.values())


def _is_copyable(scope: HostScope) -> bool:
    try:
        scope.require_copyable()
    except Declined:
        return False
    return True


def _fill(
    table: Table, scopes: list[HostScope], values: list[Value]
) -> tuple[tuple[LineNote, ...], set[str]]:
    """Returns a note for each line with a library call, and all the names of those."""
    notes, named = {}, set(names_in_facts(values))
    for name in sorted(named):
        table.add_function(name)
    for scope in scopes:
        file, nodes = scope.source.path, list(liveness.in_scope(scope.body))
        called = {node.func for node in nodes if isinstance(node, ast.Call)}
        on_gpu = [n.lineno for n in called if isinstance(n, ast.Attribute) and not scope.source.dotted_name(n) and table.add_method(n.attr)]
        on_host = {}
        for node in nodes:
            for name, line in library_names(scope.source, [node]):
                named.add(name)
                if table.add_function(name):
                    on_gpu.append(line)
                elif node in called and name.startswith(("numpy.", "scipy.")) and (why := why_on_host(name)):
                    on_host[line] = why
        for line in on_gpu:
            notes[file, line] = LineNote(file, line, "library", "runs on the GPU")
        for line, why in on_host.items():
            notes[file, line] = LineNote(file, line, "host", f"stays on the CPU, since {why}")
    return tuple(notes[place] for place in sorted(notes)), named


def _holds_array(value: Value) -> bool:
    return value.kind in ("array", "sparse") or any(map(_holds_array, value.items.values()))


def _refuse_element_loops(scopes: list[HostScope], has_arrays: bool) -> None:
    region = scopes[0].region
    if not has_arrays:
        reason = "there is no work on whole arrays here for CuPy to take"
        raise Declined(region.file, region.first_line, reason)
    for scope in scopes:
        loops = [node for node in liveness.in_scope(scope.body) if isinstance(node, liveness.Loop)]
        for loop in loops:
            inside = [node for statement in loop.body for node in ast.walk(statement)]
            counters = liveness.names_bound(*(n.target for n in (loop, *inside) if isinstance(n, ast.For)))
            grids = [n for n in inside if isinstance(n, ast.Subscript) and len(liveness.names_read(n.slice) & counters) > 1]
            if grids and not any(isinstance(node, ast.Slice) for node in inside):
                raise Declined(scope.source.path, loop.lineno, _ONE_AT_A_TIME)
