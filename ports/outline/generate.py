"""The compiler's entry: a region and its captured calls in, a port out."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from ports import ir
from ports.emit import products
from ports.emit.cpu import CpuTarget
from ports.emit.cuda import CudaTarget
from ports.emit.entry import EntryPrinter, port_arguments
from ports.emit.hip import HipTarget
from ports.emit.mojo import MojoTarget
from ports.emit.numba_cuda import NumbaCudaTarget, NumbaMlirTarget
from ports.emit.opencl import OpenClTarget
from ports.emit.python import Imports
from ports.emit.target import Options, Target
from ports.emit.vulkan import VulkanTarget
from ports.emit.warp import WarpTarget
from ports.facts import MODULE_LEVEL, Region, RegionFacts
from ports.front.lower import lower
from ports.ir.guards import Guard, guards
from ports.ir.names import Names
from ports.outline import notes
from ports.outline.versions import distinct_calls, printed
from ports.port import Declined, Port
from ports.schedule.device import Device, DeviceProgram
from ports.schedule.passes import schedule
from ports.schedule.row_split import MixesRows, find_row_split
from ports.source.project import Project

TARGETS: dict[str, type[Target]] = {
    "cuda": CudaTarget,
    "numba-cuda": NumbaCudaTarget,
    "numba-cuda-mlir": NumbaMlirTarget,
    "cpu": CpuTarget,
    "warp": WarpTarget,
    "mojo": MojoTarget,
    "opencl": OpenClTarget,
    "hip": HipTarget,
    "vulkan": VulkanTarget,
}
_PLAIN = Options()


def generate(project: Project, facts: RegionFacts, target: str, options: Options = _PLAIN) -> Port:
    """Raises `Declined`, with the line and the reason, for what cannot be ported safely."""
    region, printer = facts.region, TARGETS[target](Imports(), options)
    if options.resident and printer.arrays_in:
        reason = f"its arrays are CuPy's, which {printer.title} cannot reach; try `cuda`"
        raise Declined(region.file, region.first_line, reason)
    name = "loop" if region.function == MODULE_LEVEL else region.function.replace(".<locals>", "")
    name = Names().fresh(name if region.kind == "function" or name == "loop" else f"{name}_loop")
    entry = f"{name}_{target.replace('-', '_')}"
    programs = programs_for(project, facts, printer, name)
    line_notes = notes.line_notes(programs[0])
    arguments = port_arguments(region, programs)
    rules = products.rules_for(options.precision, region, *products.in_programs(programs))
    try:
        body = _module(printer, region, entry, arguments, programs)
    except NotImplementedError as error:
        at = getattr(error, "origin", ir.Origin(region.file, region.first_line))
        declined = Declined(at.file, at.line, str(error))
        declined.is_final = True
        raise declined from None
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


def device_for(target: Target, facts: RegionFacts) -> Device:
    device = target.device
    return replace(device, float64_slowdown=facts.float64_slowdown) if target.uses_cupy else device


def programs_for(
    project: Project, facts: RegionFacts, target: Target, name: str
) -> list[DeviceProgram]:
    """One for each combination of types that was captured and can be compiled."""
    region, device = facts.region, device_for(target, facts)
    calls = sorted(facts.calls, key=lambda call: -(call.elapsed_s or 0) * call.stands_for)
    programs: dict[tuple[Guard, ...], DeviceProgram] = {}
    refusals = [Declined(region.file, region.first_line, "no call was captured")] * (not calls)
    for call in distinct_calls(calls):
        try:
            prefix = f"{name}_v{len(programs) + 1}" if programs else name
            lowered = lower(
                project,
                region,
                call,
                facts.numpy_version,
                task_streams=facts.task_streams,
                may_pool=not device.is_gpu,
            )
            notes.refuse_lost_view(lowered, region)
            program = schedule(lowered, device, prefix)
            notes.refuse_pointless(program, region)
            if target.options.on_cluster:
                _require_split(program, region)
        except Declined as refusal:
            refusals.append(refusal)
        else:
            programs.setdefault(tuple(guards(program)), program)
    if not programs:
        raise refusals[0]
    return list(programs.values())


def _require_split(program: DeviceProgram, region: Region) -> None:
    assert program.lowered is not None
    try:
        find_row_split(program.lowered)
    except MixesRows as mixes:
        place = mixes.origin or ir.Origin(region.file, region.first_line)
        reason = "the work cannot be shared among GPUs: here it is not done row by row"
        raise Declined(place.file, place.line or region.first_line, reason) from None


def _module(
    target: Target,
    region: Region,
    entry: str,
    arguments: Sequence[str],
    programs: list[DeviceProgram],
) -> str:
    chooser, *definitions = printed(EntryPrinter(target, entry, arguments), programs)
    if target.uses_cupy:
        target.imports.lines.add("import cupy as cp")
    parts = [chooser, *filter(None, [target.preamble()]), *definitions]
    lines = f"lines {region.first_line} to {region.last_line}"
    summary = f'"""`{region.function}`, {lines}, compiled to {target.title}."""'
    return "\n\n\n".join([f"{summary}\n\n{target.imports.text()}", *parts]) + "\n"
