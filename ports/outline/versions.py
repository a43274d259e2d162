"""A region or an island is compiled once for each combination of types that reached it."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from sys import maxsize

from ports.emit.entry import EntryPrinter, IslandEntryPrinter, inner_arguments
from ports.emit.host import HostPrinter
from ports.emit.plan import PlanPrinter
from ports.emit.target import Target
from ports.facts import Call, Value
from ports.port import Declined
from ports.schedule.device import DeviceProgram
from ports.schedule.passes import schedule, share_among_threads
from ports.schedule.row_split import MixesRows, RowSplit, find_row_split

MOST_VERSIONS = 4  # calls with yet other types go to the original


def distinct_calls(calls: Iterable[Call]) -> list[Call]:
    """The first with each combination of types."""
    found: dict[str, Call] = {}
    for call in calls:
        found.setdefault(repr([(key, _types(value)) for key, value in call.scope.items()]), call)
    return list(found.values())[:MOST_VERSIONS]


def _types(value: Value) -> object:
    """All that a program may depend on, which leaves out the sizes of arrays."""
    shape = [size == 1 for size in value.shape or ()] if value.kind == "array" else value.shape
    items = [(name, _types(item)) for name, item in value.items.items()]
    return value.type_name, value.dtype, value.reference, value.index, shape, items


def printed(chooser: EntryPrinter, programs: Sequence[DeviceProgram]) -> list[str]:
    """The entry, which picks a version, and then the functions and kernels of each."""
    target, entry, arguments = chooser.target, chooser.name, chooser.arguments
    definitions: list[str] = []
    for number, program in enumerate(programs, 1):
        version = f"_v{number}" * (number > 1)
        name = f"{entry}_{'on_device' if target.on_gpu else 'in_place'}{version}"
        plan = f"{entry}_plan{version}"
        parameters = inner_arguments(program, arguments)
        chooser.add_version(program, name, list(parameters.values()), plan)
        printer = HostPrinter(target)
        shared = share_among_threads(program, target.threads)
        function = printer.print_function(shared, name, list(parameters))
        if target.on_gpu:
            split, on_slab, texts = _in_slabs(target, program, f"{name}_slab", list(parameters))
            planner = PlanPrinter(target, program, parameters)
            definitions += [planner.print_plan(plan, shared, split, on_slab), *texts]
        elif isinstance(chooser, IslandEntryPrinter) and chooser.keeps_rows(program):
            definitions.append(PlanPrinter(target, program, parameters).print_written_rows(plan))
        definitions += [function, *printer.kernels]
    return [chooser.text(), *definitions]


def _in_slabs(
    target: Target, program: DeviceProgram, name: str, parameters: list[str]
) -> tuple[RowSplit | None, str, list[str]]:
    """How it splits, and the name and definitions of a slab's own function if it needs one."""
    try:
        split = find_row_split(program.lowered) if program.lowered else None
        if not (split and split.on_slab):
            return split, "", []
        device = replace(program.device, stream_from=maxsize)
        on_slab = schedule(split.on_slab, device, f"{program.name}_slab")
    except (MixesRows, Declined):
        return None, "", []
    printer = HostPrinter(target)
    function = printer.print_function(
        share_among_threads(on_slab, target.threads), name, parameters
    )
    return split, name, [function, *printer.kernels]
