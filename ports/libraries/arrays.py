"""NumPy and SciPy on the GPU, through CuPy: the user's own statements, respelled."""

import ast
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from math import prod

from ports import ops
from ports.emit import products
from ports.emit.cuda import CudaTarget
from ports.emit.entry import EntryPrinter, port_arguments
from ports.emit.python import Imports
from ports.emit.target import Options
from ports.facts import Region, RegionFacts, Value
from ports.libraries import graphs, resident
from ports.libraries.cupy_table import (
    Replacement,
    Table,
    library_names,
    why_on_host,
)
from ports.libraries.pools import serial_pools
from ports.outline.generate import programs_for
from ports.outline.host_functions import HostFunctions
from ports.outline.respelling import Respeller
from ports.outline.scopes import HostScope
from ports.outline.versions import printed
from ports.port import Declined, LineNote, Port, Precision
from ports.schedule.device import GPU
from ports.source import liveness
from ports.source.project import Project, SourceFile
from ports.source.regions import region_at

# An exact top-k search spends nearly all of its GPU time in this call.
_SELECT = Replacement("argpartition_rows", ("from ports.runtime.top_k import argpartition_rows",))
_STREAMED = "in_slabs"
NamedValues = list[tuple[str, Value]]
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
    values = [pair for call in facts.calls for pair in _named_values(call.scope)]
    host = HostFunctions(scope, _helpers(project, scope, values))
    scopes = list(host.scopes.values())
    table = Table(imports, partner.replacements if partner else {"numpy.argpartition": _SELECT})
    notes, named = _fill(table, scopes, values)
    if partner and named.isdisjoint(partner.replacements):
        raise Declined(region.file, region.first_line, partner.if_unused)
    _refuse_element_loops(scopes, values, has_calls=bool(table.entries))
    table.entries |= serial_pools(scopes, imports)
    statements = [node for each in scopes for node in each.body]
    rules = products.rules_for(precision, region, *products.in_source(statements, facts))
    if precision == "half":
        imports.lines.add("import operator")
        half = imports.use("tensor_cores", "half_product")
        table.entries["operator.matmul"] = f'{imports.use("cupy_calls", "OnGpu")}({half}, "x1 x2")'

    respellers = {name: Respeller(each) for name, each in host.scopes.items()}
    copies = [host.printed(name, r.respelled(), r.port) for name, r in respellers.items()]
    options = ["shares_variables=True"] * any(r.shares_variables for r in respellers.values())
    streamed = [] if partner else _streamed(project, facts, imports, precision)
    options += [f"streamed={_STREAMED}"] * bool(streamed)
    opening = host.entry_text(imports.use("cupy_host", "CupyHostCode"), "table=ON_GPU", *options)
    if precision == "tf32":
        opening = f"@{imports.use('tensor_cores', 'tf32_products')}()\n{opening}"
    rows = "".join(f"    {key}: {entry},\n" for key, entry in sorted(table.entries.items()))
    parts = [opening, *copies, f"ON_GPU = {{\n{rows}}}", *streamed]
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
        requires=(partner.module, "cupy") if partner else ("cupy",),
        rules=rules,
        notes=notes,
        parts={host.holder: repr([{"uses": {}}])} | host.parts,
    )


def _helpers(project: Project, region: HostScope, values: NamedValues) -> dict[str, HostScope]:
    """The program's functions that the code names, at any depth, and those defined in them."""
    known = sorted({(name, v.file, v.line) for name, v in values if v.file and v.line})
    waiting, words = [region], {""}
    found: dict[Region, HostScope] = {}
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
            if helper.region not in found:
                found[helper.region] = helper
                waiting.append(helper)
    count = Counter(each.function for each in found)  # a copy is looked up by its name alone
    return {
        r.function: each
        for r, each in found.items()
        if count[r.function] == 1 and _is_copyable(each)
    }


def _named_values(scope: Mapping[str, Value]) -> Iterator[tuple[str, Value]]:
    """At any depth, each by the name that code would use for it. An item of a list has none."""
    for name, value in scope.items():
        yield name if name.isidentifier() else "", value
        yield from _named_values(value.items)


def _streamed(
    project: Project, facts: RegionFacts, imports: Imports, precision: Precision
) -> list[str]:
    """The definitions of a compiled port, if a function's arrays are large and its work splits."""
    region, target = facts.region, CudaTarget(Imports(), Options(precision=precision))
    given = (call.scope.get(name) for call in facts.calls for name in region.inputs)
    largest = max((prod(v.shape or ()) for v in given if v and v.kind == "array"), default=-1)
    if region.kind == "span" or largest < GPU.stream_from:
        return []
    try:
        programs = programs_for(project, facts, target, _STREAMED)
        texts = printed(EntryPrinter(target, _STREAMED, port_arguments(region, programs)), programs)
    except (Declined, NotImplementedError):
        return []
    if "kernel_slabs" not in target.imports.runtime:
        return []
    imports.lines |= {*target.imports.lines, "import cupy as cp"}
    for module, names in target.imports.runtime.items():
        imports.runtime.setdefault(module, set()).update(names)
    return [*filter(None, [target.preamble()]), *texts]


def _is_copyable(scope: HostScope) -> bool:
    try:
        scope.require_copyable()
    except Declined:
        return False
    return True


def _fill(
    table: Table, scopes: list[HostScope], values: NamedValues
) -> tuple[tuple[LineNote, ...], set[str]]:
    """Returns a note for each line with a library call, and all the names of those."""
    nodes = [node for scope in scopes for top in scope.body for node in ast.walk(top)]
    words = {getattr(node, "attr", getattr(node, "id", "")) for node in nodes}
    # Some came by a star import, or are held in variables.
    held = (v.reference for name, v in values if name in words and v.kind == "function")
    notes, named = {}, set(map(ops.public_name, filter(None, held)))
    for name in sorted(named):
        table.add_function(name)
    for scope in scopes:
        file, nodes = scope.source.path, list(liveness.in_scope(scope.body))
        calls = [node for node in nodes if isinstance(node, ast.Call)]
        called = {node.func for node in calls}
        given_data = {node.func for node in calls if liveness.names_read(*node.args)}
        on_gpu = [
            n.lineno
            for n in called
            if isinstance(n, ast.Attribute)
            and not scope.source.dotted_name(n)
            and table.add_method(n.attr)
        ]
        on_host = {}
        for node in nodes:
            for name, line in library_names(scope.source, [node]):
                named.add(name)
                if table.add_function(name):
                    on_gpu.append(line)
                elif (
                    node in given_data
                    and name.startswith(("numpy.", "scipy.", "skimage."))
                    and (why := why_on_host(name))
                ):
                    on_host[line] = why
        for line in on_gpu:
            notes[file, line] = LineNote(file, line, "library", "runs on the GPU")
        for line, why in on_host.items():
            notes[file, line] = LineNote(file, line, "host", f"stays on the CPU, since {why}")
    return tuple(notes[place] for place in sorted(notes)), named


def _refuse_element_loops(scopes: list[HostScope], values: NamedValues, has_calls: bool) -> None:
    """Such a port would be right, but far slower than the original."""
    region = scopes[0].region
    if not has_calls and not any(value.kind in ("array", "sparse") for _, value in values):
        reason = "there is no work on whole arrays here for CuPy to take"
        raise Declined(region.file, region.first_line, reason)
    ranks = {name: len(value.shape or ()) for name, value in values if value.kind == "array"}
    for scope in scopes:
        for loop in liveness.in_scope(scope.body):
            if isinstance(loop, liveness.Loop) and _takes_elements(loop, ranks, scope.source):
                raise Declined(scope.source.path, loop.lineno, _ONE_AT_A_TIME)


def _takes_elements(loop: liveness.Loop, ranks: Mapping[str, int], source: SourceFile) -> bool:
    """Whether it goes through the captured arrays' elements, and does nothing with a whole one."""
    inside = [node for statement in loop.body for node in ast.walk(statement)]
    loops = [each for each in (loop, *inside) if isinstance(each, ast.For)]
    over = [each.iter for each in loops]
    is_long = bool(loops[1:]) or not liveness.names_read(*over).isdisjoint(ranks)
    elements = {
        node.value
        for node in inside
        if isinstance(node, ast.Subscript)
        and ranks.get(getattr(node.value, "id", "")) == len(getattr(node.slice, "elts", [0]))
    }
    arrays = {node for node in inside if getattr(node, "id", getattr(node, "attr", "")) in ranks}
    arrays -= {part for each in over for part in ast.walk(each)}
    calls = (source.dotted_name(node.func) or "" for node in inside if isinstance(node, ast.Call))
    is_scalar = all(name.startswith(("builtins.", "math.")) for name in calls)
    is_scalar = is_scalar and not any(isinstance(node, ast.Slice) for node in inside)
    steps_vector = any(ranks.get(name) == 1 for name in liveness.names_read(*over))
    return is_long and is_scalar and arrays <= elements and (bool(elements) or steps_vector)
