"""The compiler's entry: a region and its captured calls in, a port out."""

from collections.abc import Sequence
from typing import Literal

from ports.emit import products
from ports.emit.cpu import CpuTarget
from ports.emit.cuda import CudaTarget
from ports.emit.entry import EntryPrinter, inner_arguments, port_arguments
from ports.emit.host import HostPrinter
from ports.emit.mojo import MojoTarget
from ports.emit.numba_cuda import NumbaCudaTarget, NumbaMlirTarget
from ports.emit.plan import PlanPrinter
from ports.emit.python import Imports
from ports.emit.target import Options, Target
from ports.emit.warp import WarpTarget
from ports.facts import MODULE_LEVEL, Call, Region, RegionFacts, Value
from ports.front.lower import lower
from ports.ir.guards import Guard, guards
from ports.ir.names import Names
from ports.outline import notes
from ports.port import Declined, Port
from ports.schedule.device import CPU, GPU, DeviceProgram
from ports.schedule.passes import schedule, share_among_threads
from ports.source.project import Project

TARGETS: dict[str, type[Target]] = {
    "cuda": CudaTarget,
    "numba-cuda": NumbaCudaTarget,
    "numba-cuda-mlir": NumbaMlirTarget,
    "cpu": CpuTarget,
    "warp": WarpTarget,
    "mojo": MojoTarget,
}
_PLAIN = Options()
MOST_VERSIONS = 4  # calls with yet other types go to the original


def generate(project: Project, facts: RegionFacts, target: str, options: Options = _PLAIN) -> Port:
    """Raises `Declined`, with the line and the reason, for what cannot be ported safely."""
    region, printer = facts.region, TARGETS[target](Imports(), options)
    name = "loop" if region.function == MODULE_LEVEL else region.function.replace(".<locals>", "")
    name = Names().fresh(name if region.kind == "function" else f"{name}_{region.first_line}")
    entry = f"{name}_{target.replace('-', '_')}"
    programs = _programs(project, facts, printer, name)
    line_notes = notes.line_notes(programs[0])
    arguments = port_arguments(region, programs)
    rules = products.rules_for(options.precision, region, *products.in_programs(programs))
    try:
        body = _module(printer, region, entry, arguments, programs)
    except NotImplementedError as error:
        raise Declined(region.file, region.first_line, str(error)) from None
    device: Literal["gpu", "cpu"] = "gpu" if printer.on_gpu else "cpu"
    return Port(
        products.library_name(target, options.precision),
        body,
        entry,
        arguments,
        device=device,
        requires=printer.requires,
        rules=rules,
        notes=line_notes,
        knobs=tuple(printer.knobs),
    )


def _types(value: Value) -> object:
    """All that a program may depend on, which leaves out the sizes of arrays."""
    shape = [size == 1 for size in value.shape or ()] if value.kind == "array" else value.shape
    items = [(name, _types(item)) for name, item in value.items.items()]
    return value.type_name, value.dtype, value.reference, shape, items


def _programs(
    project: Project, facts: RegionFacts, target: Target, name: str
) -> list[DeviceProgram]:
    """One for each combination of types that was captured and can be compiled."""
    region, device = facts.region, GPU if target.on_gpu else CPU
    calls: dict[str, Call] = {}
    for call in sorted(facts.calls, key=lambda call: -(call.elapsed_s or 0) * call.stands_for):
        calls.setdefault(repr([(key, _types(value)) for key, value in call.scope.items()]), call)
    programs: dict[tuple[Guard, ...], DeviceProgram] = {}
    refusals = [Declined(region.file, region.first_line, "no call was captured")] * (not calls)
    for call in list(calls.values())[:MOST_VERSIONS]:
        try:
            prefix = f"{name}_v{len(programs) + 1}" if programs else name
            lowered = lower(project, region, call, facts.numpy_version)
            program = schedule(lowered, device, prefix)
            notes.refuse_pointless(program, region)
        except Declined as refusal:
            refusals.append(refusal)
        else:
            programs.setdefault(tuple(guards(program)), program)
    if not programs:
        raise refusals[0]
    return list(programs.values())


def _module(
    target: Target,
    region: Region,
    entry: str,
    arguments: Sequence[str],
    programs: list[DeviceProgram],
) -> str:
    chooser = EntryPrinter(target, entry, arguments)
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
            definitions.append(PlanPrinter(target, program, parameters).print_plan(plan, shared))
        definitions += [function, *printer.kernels]
    if target.on_gpu:
        target.imports.lines.add("import cupy as cp")
    parts = [chooser.text(), *filter(None, [target.preamble()]), *definitions]
    lines = f"lines {region.first_line} to {region.last_line}"
    summary = f'"""`{region.function}`, {lines}, compiled to {target.title}."""'
    return "\n\n\n".join([f"{summary}\n\n{target.imports.text()}", *parts]) + "\n"
