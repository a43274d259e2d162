"""Run a program until it first enters a region, save that call as a case, and stop it there.

python -m benchmarks.compare_ports.first_call CASE.json FILE FUNCTION PROGRAM [ARGUMENT ...]
"""

import ast
import os
import runpy
import signal
import sys
from pathlib import Path
from types import FrameType
from typing import Any

import msgspec

from ports.facts import MODULE_LEVEL, Call, Region, RegionFacts, Value
from ports.source.project import Project
from ports.source.regions import region_at
from workbench.guest.facts import describe_scope, global_names


def save_case(path: Path, project: Path, facts: RegionFacts) -> None:
    """The facts, and the text of each file that they name."""
    files, values = {facts.region.file}, [v for call in facts.calls for v in call.scope.values()]
    for value in values:
        files |= {value.file} if value.file else set()
        values += value.items.values()
    sources = {file: (project / file).read_text() for file in sorted(files)}
    path.write_bytes(msgspec.json.encode({"sources": sources, "facts": facts}))


def region_named(file: str, function: str) -> Region:
    """At module level, the last loop."""
    project = Project(lambda path: Path(path).read_text())
    if function == MODULE_LEVEL:
        loops = [node for node in project[file].tree.body if isinstance(node, ast.For | ast.While)]
        return region_at(project, file, loops[-1].lineno)
    return region_at(project, file, dict(project[file].functions)[function].lineno)


def run_until(region: Region, case: Path, command: list[str]) -> None:
    def save_and_stop(frame: FrameType) -> None:
        import numpy

        used = [name for name in global_names(frame.f_code) if name in frame.f_globals]
        scope = {name: frame.f_globals[name] for name in used if not name.startswith("__")}
        if region.kind == "function":
            scope |= frame.f_locals
        call = Call(msgspec.convert(describe_scope(scope, os.getcwd()), dict[str, Value]))
        facts = RegionFacts(region, (call,), 1, True, {"numpy": numpy.__version__})
        save_case(case, Path.cwd(), facts)
        os.killpg(0, signal.SIGKILL)  # our own process group: the program and its workers

    def trace(frame: FrameType, event: str, argument: object) -> Any:
        code = frame.f_code
        if code.co_qualname != region.function or not code.co_filename.endswith(region.file):
            return None
        if region.kind == "function" or frame.f_lineno == region.first_line:
            save_and_stop(frame)
        return trace

    os.setsid()
    sys.path.insert(0, os.getcwd())
    sys.settrace(trace)
    if command[0] == "-m":
        sys.argv = command[1:]
        runpy.run_module(command[1], run_name="__main__", alter_sys=True)
    else:
        sys.argv = command
        runpy.run_path(os.path.abspath(command[0]), run_name="__main__")


if __name__ == "__main__":
    case_file, file, function, *command = sys.argv[1:]
    run_until(region_named(file, function), Path(case_file), command)
