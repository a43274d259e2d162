"""A port of a region that does not compile whole: its own text, with compiled islands in it."""

import ast
from collections import Counter

from ports.emit import products
from ports.emit.entry import IslandEntryPrinter, port_arguments
from ports.emit.python import Imports
from ports.emit.target import Options
from ports.facts import Observation, RegionFacts
from ports.ir.names import Names
from ports.outline.generate import TARGETS
from ports.outline.host_code import host_function
from ports.outline.islands import Outliner
from ports.outline.placement import placement_notes
from ports.outline.scopes import HostScope
from ports.outline.transfers import Transfers
from ports.outline.versions import printed
from ports.port import Declined, Port, Precision
from ports.schedule.device import CPU, GPU
from ports.source.digests import digest
from ports.source.project import Project

LEAST_COMPILED = 0.2  # of the region's time; with less, no port could gain much
_HOSTS = {False: ("islands", "HostCode"), True: ("device_host", "DeviceHostCode")}
_HOST_NOTE = """# The program's own code, which runs with the program's globals.
# ruff: noqa: F821, F841"""


def generate(
    project: Project,
    facts: RegionFacts,
    observation: Observation,
    library: str = "cpu",
    precision: Precision = "full",
) -> Port:
    """Raises `Declined`, with all the blockers, if too little would be compiled."""
    region, target = facts.region, TARGETS[library](Imports(), Options(precision=precision))
    outliner = Outliner(project, facts, observation, GPU if target.on_gpu else CPU)
    outliner.region.require_enterable(facts)
    outliner.run()
    islands = outliner.all_islands
    if not islands or outliner.compiled_share < LEAST_COMPILED:
        declined = Declined(region.file, region.first_line, "too little of it can be compiled")
        declined.blockers = outliner.blockers
        raise declined

    scope, names = outliner.region, Names()
    own_name = scope.function.name if scope.function else "loop"
    entry, holder = names.fresh(f"{own_name}_outlined"), names.fresh(f"host_{own_name}")
    helpers = {names.fresh(f"host_{name}"): each for name, each in outliner.helpers.items()}
    shared = (*scope.free_variables, *["__class__"] * scope.uses_class)
    arguments = (*region.inputs, *shared) if scope.function else ()
    table = ", ".join(f"{each.region.function!r}: {name}" for name, each in helpers.items())
    host = target.imports.use(*_HOSTS[target.on_gpu])
    opening = (
        f"def {entry}(switch, *values):\n"
        f"    return {host}(switch, {holder}, {{{table}}}).run({arguments!r}, values)"
    )
    scopes = {holder: scope, **helpers}
    transfers = {each: Transfers(each.source, each.fresh("port")) for each in scopes.values()}
    copies = [
        host_function(outliner, each, name, transfers[each] if target.on_gpu else None)
        for name, each in scopes.items()
    ]
    programs = [program for island in islands for program in island.programs]
    rules = products.rules_for(precision, region, *products.in_programs(programs))
    compiled = []
    for island in islands:
        taken = port_arguments(island.region, island.programs)
        try:
            chooser = IslandEntryPrinter(target, island.name, taken, bool(island.batch))
            compiled += printed(chooser, island.programs)
        except NotImplementedError as error:
            raise Declined(island.region.file, island.region.first_line, str(error)) from None
    if target.on_gpu:
        target.imports.lines.add("import cupy as cp")
    lines = f"lines {region.first_line} to {region.last_line}"
    summary = f'"""`{region.function}`, {lines}, with islands compiled to {target.title}."""'
    copies[0] = f"{_HOST_NOTE}\n{copies[0]}"
    parts = [opening, *copies, *filter(None, [target.preamble()]), *compiled]
    body = "\n\n\n".join([f"{summary}\n\n{target.imports.text()}", *parts]) + "\n"
    _require_valid(body, facts)
    made_from = {island.name: island.made_from for island in islands}
    made_from |= {name: [_helper_origin(each)] for name, each in helpers.items()}
    return Port(
        products.library_name(library, precision),
        body,
        entry,
        arguments,
        device="gpu" if target.on_gpu else "cpu",
        requires=target.requires,
        rules=rules,
        notes=placement_notes(outliner, observation, transfers, target.on_gpu),
        knobs=tuple(target.knobs),
        parts={name: repr(origins) for name, origins in made_from.items()},
        blockers=outliner.blockers,
    )


def _helper_origin(scope: HostScope) -> dict[str, object]:
    """Only its own text: what it calls is looked up in the program, as the original does."""
    assert scope.function is not None
    function = {"is": "function", "name": scope.region.function, "file": scope.source.path}
    return {"uses": {"helper": function | {"digest": digest(scope.function)}}}


def _require_valid(body: str, facts: RegionFacts) -> None:
    file, line = facts.region.file, facts.region.first_line
    try:
        compile(body, "<port>", "exec", dont_inherit=True)
    except SyntaxError as error:  # as for `from x import *`, which only a module may do
        raise Declined(file, line, f"it cannot be moved into a function: {error.msg}") from None
    defined = Counter(n.name for n in ast.parse(body).body if isinstance(n, ast.FunctionDef))
    if (commonest := defined.most_common(1)[0])[1] > 1:
        raise Declined(file, line, f"two of its parts would be called {commonest[0]}")
