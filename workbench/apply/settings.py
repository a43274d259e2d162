"""What a port's switch is told: how to call the port, and the code that it was made from."""

import ast
import os
import shlex
from collections.abc import Callable
from pathlib import PurePosixPath

from ports.facts import MODULE_LEVEL
from ports.source import liveness
from ports.source.digests import digest, file_digest
from ports.source.origins import Origin, Tracer, local_names, region_code
from ports.source.project import FunctionNode, SourceFile, name_in_package
from ports.source.regions import numba_use
from workbench.apply.choice import Chosen
from workbench.apply.package import Settings
from workbench.apply.runtime.switch import CELL_MAGIC, INSTALLED
from workbench.check.startup_limits import StartupLimits
from workbench.profile.hotspots.places import parsed_source
from workbench.profile.notebook import is_from_kernel, notebook_of
from workbench.profile.packages import module_of
from workbench.record.store import Run


def switch_settings(run: Run, item: Chosen, home: PurePosixPath, script: str) -> Settings:
    """`home` holds the patch's package. `script` is the name by which to import the main file."""
    limits = StartupLimits.of(run)
    # A user's port may choose a device, or import the program while that is only half defined.
    is_generated = item.port.mode == "function"
    computes_here = item.needs_cuda and not item.ships_itself
    settings = {
        "entry": item.port.entry,
        "program": _program(run),
        "library": item.check.library,
        "gpu": item.needs_cuda,
        "opens_gpu": is_generated and computes_here and not limits.chooses_device,
        "warms": is_generated and limits.allow_warming,
        "alone": item.ships_itself,
        "script": script if item.port.mode == "user" else "",
    }
    if item.port.mode != "accelerator":  # under which the program's own code runs
        settings |= _guarded(run, item, home)
    return {key: value for key, value in settings.items() if value}


def _guarded(run: Run, item: Chosen, home: PurePosixPath) -> Settings:
    def place(file: str) -> str:
        installed = name_in_package(file)
        return INSTALLED + installed if installed else os.path.relpath(file, home)

    region, project, facts = item.region, run.project(), run.facts(item.region)
    source, scopes = project[region.file], [call.scope for call in facts.calls] if facts else []
    files = [file for file in run.source_files() if parsed_source(project, file)]
    tracer = Tracer(project, files, region, place)
    calls = tracer.calls(scopes)
    whole = {}
    if not tracer.is_complete or (item.port.mode == "user" and tracer.may_miss_methods()):
        whole = {place(f): file_digest(project[f].tree) for f in files if not notebook_of(f)}
        if notebook_of(region.file):
            defined = tracer.defined_in_file()
            calls = [each | {"uses": defined | each.get("uses", {})} for each in calls]

    arguments = _arguments(source, item)
    passed = [argument.strip("*=") for argument in arguments]
    guarded = [
        name for each in calls for name in (*each.get("uses", ()), *each.get("builtins", ()))
    ]
    local = local_names(source, region.first_line) | {"__class__"}
    is_bound = local.intersection(*scopes) if scopes else set()
    given = list(
        dict.fromkeys([*(n for n in passed if n in local), *(n for n in guarded if n in is_bound)])
    )
    is_span = region.kind == "span"
    is_wrapped = item.is_installed or numba_use(source, region) == "jit"
    shown = [] if is_wrapped else [*given, *item.assigned]
    parts = {name: _placed(ast.literal_eval(text), place) for name, text in item.port.parts.items()}
    copied = liveness.names_read(*region_code(source, region)) if parts else ()
    origin: Origin = {
        "title": title_of(item),
        "file": place(region.file),
        "digest": digest(*region_code(source, region), *shown),
        **({"outputs": list(region.outputs)} if is_span else {}),
        "outer": sorted({*passed, *guarded, *copied} - local),
        "calls": calls,
        **({"parts": parts} if parts else {}),
        **({"whole files": whole} if whole else {}),
    }
    if is_wrapped:
        origin["wrapped"] = True
    if item.is_installed:
        origin["in package"] = f"{module_of(region.file)}:{region.function}"
    if is_span and region.function == MODULE_LEVEL:
        origin["drops"] = sorted(
            liveness.names_bound(*region_code(source, region)) - {*region.outputs}
        )
    saved = sorted({*map(place, tracer.files), *whole})
    return {"given": given, "arguments": arguments, "files": saved, "made_from": origin}


def _placed(origins: list[Origin], place: Callable[[str], str]) -> list[Origin]:
    """With each file named as the patch names it."""
    for origin in origins:
        origin |= {"file": place(origin["file"])} if "file" in origin else {}
        _placed([*origin.get("uses", {}).values()], place)
    return origins


def title_of(item: Chosen) -> str:
    if (region := item.region).kind != "span":
        return region.function
    file = PurePosixPath(notebook_of(region.file) or region.file).name
    file = "its cell" if is_from_kernel(region.file) else file
    return f"the loop in {file if region.function == MODULE_LEVEL else region.function}"


def _arguments(source: SourceFile, item: Chosen) -> list[str]:
    if item.port.mode != "user":
        return list(item.port.arguments)
    function = region_code(source, item.region)[0]
    if item.region.kind == "span" or not isinstance(function, FunctionNode):
        return list(item.region.inputs)
    if numba_use(source, item.region) == "jit":
        return list(liveness.parameters(function))
    return _forwarded(function.args)


def _forwarded(given: ast.arguments) -> list[str]:
    """The arguments that pass a function's own on to another."""
    return [
        *(parameter.arg for parameter in (*given.posonlyargs, *given.args)),
        *([f"*{given.vararg.arg}"] if given.vararg else []),
        *(f"{parameter.arg}=" for parameter in given.kwonlyargs),
        *([f"**{given.kwarg.arg}"] if given.kwarg else []),
    ]


def _program(run: Run) -> str:
    """As it is typed in the project's folder, without its arguments, which may hold secrets."""
    target = run.info().target
    if is_from_kernel(target.argv[0]):
        return CELL_MAGIC
    if target.argv[0] == "-m":
        return shlex.join(target.argv[:2])
    path = os.path.relpath(os.path.join(target.cwd, target.argv[0]), target.project)
    return shlex.quote(
        path
        if run.source_path(".").joinpath(path).exists() and not path.startswith("..")
        else os.path.basename(path)
    )
