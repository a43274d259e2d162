"""A port of a region that does not compile whole: its own text, with compiled islands in it."""

from ports.emit import products
from ports.emit.entry import IslandEntryPrinter, port_arguments
from ports.emit.python import Imports
from ports.emit.target import Options
from ports.facts import Observation, RegionFacts
from ports.outline.generate import TARGETS, device_for
from ports.outline.host_code import with_islands
from ports.outline.host_functions import HostFunctions
from ports.outline.islands import Outliner
from ports.outline.placement import placement_notes
from ports.outline.transfers import Transfers
from ports.outline.versions import printed
from ports.port import Declined, Port, Precision
from ports.source.project import Project

LEAST_COMPILED = 0.2  # of the region's time; with less, no port could gain much
_HOSTS = {False: ("islands", "HostCode"), True: ("device_host", "DeviceHostCode")}


def generate(
    project: Project,
    facts: RegionFacts,
    observation: Observation,
    library: str = "cpu",
    precision: Precision = "full",
) -> Port:
    """Raises `Declined`, with all the blockers, if too little would be compiled."""
    region, target = facts.region, TARGETS[library](Imports(), Options(precision=precision))
    outliner = Outliner(project, facts, observation, device_for(target, facts))
    outliner.region.require_enterable(facts)
    outliner.run()
    islands = outliner.all_islands
    if not islands or outliner.compiled_share < LEAST_COMPILED:
        declined = Declined(region.file, region.first_line, "too little of it can be compiled")
        declined.blockers = outliner.blockers
        raise declined

    host = HostFunctions(outliner.region, outliner.helpers)
    opening = host.entry_text(target.imports.use(*_HOSTS[target.uses_cupy]))
    transfers = {each: Transfers(each.source, each.fresh("port")) for each in host.scopes.values()}
    copies = []
    for name, scope in host.scopes.items():
        body = with_islands(outliner, scope, transfers[scope] if target.uses_cupy else None)
        copies.append(host.printed(name, body, transfers[scope].port))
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
    if target.uses_cupy:
        target.imports.lines.add("import cupy as cp")
    parts = [opening, *copies, *filter(None, [target.preamble()]), *compiled]
    return Port(
        products.library_name(library, precision),
        host.module_text(f"with islands compiled to {target.title}", target.imports, parts),
        host.entry,
        host.arguments,
        device="gpu" if target.on_gpu else "cpu",
        requires=target.requires,
        rules=rules,
        notes=placement_notes(outliner, observation, transfers, target.on_gpu),
        knobs=tuple(target.knobs),
        parts={island.name: repr(island.made_from) for island in islands} | host.parts,
        blockers=outliner.blockers,
    )
