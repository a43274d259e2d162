"""`gpubench ports`: list a project's ports, make stale ones anew, or take them out."""

import argparse
import contextlib
import shlex
from pathlib import Path
from typing import TYPE_CHECKING

from ports.registry import LIBRARIES
from workbench.cli.console import show, tell
from workbench.cli.options import Subparsers
from workbench.errors import WorkbenchError

if TYPE_CHECKING:
    from workbench.apply.installed import Installed


def register(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "ports", help="list the ports that a project is patched with; exit with 1 if one is stale"
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="only these ports")
    action = parser.add_mutually_exclusive_group()
    action.add_argument(
        "--refresh",
        action="store_true",
        help="run the program, and make the stale or named ports anew",
    )
    action.add_argument("--remove", action="store_true", help="take the ports out of the program")
    parser.add_argument(
        "--project", type=Path, metavar="DIR", help="the project's folder (default: this one)"
    )
    parser.add_argument(
        "--args",
        nargs=argparse.REMAINDER,
        default=[],
        help="with --refresh: all that follows is the program's",
    )
    parser.set_defaults(handler=_ports)


def _ports(args: argparse.Namespace) -> int:
    from workbench.apply.installed import packages_in, ports_in
    from workbench.apply.patch import removal
    from workbench.apply.write import write_changes

    project = (args.project or Path.cwd()).resolve()
    if not project.is_dir():
        raise WorkbenchError(f"{project} is not a folder. Check --project.")
    if args.args and not args.refresh:
        raise WorkbenchError("--args is for the program that --refresh runs. Give that too.")
    packages = list(packages_in(project))
    ports = [port for package in packages for port in ports_in(project, package)]
    if unknown := sorted({*args.names} - {port.name for port in ports}):
        raise WorkbenchError(f"There is no port {unknown[0]} here. `gpubench ports` lists them.")
    ports = [port for port in ports if port.name in args.names or not args.names]
    if not ports:
        tell(f"There are no ports in {project}.")
        return 0
    if args.remove:
        write_changes(project, removal(project, packages, ports))
        tell(f"Took out {', '.join(port.name for port in ports)}.")
        return 0
    if not args.refresh:
        return _list(ports)
    wanted = [port for port in ports if args.names or port.change]
    with contextlib.chdir(project):
        statuses = [
            _refresh([port for port in wanted if port.program == program], args)
            for program in dict.fromkeys(port.program for port in wanted)
        ]
    now = [port for package in packages_in(project) for port in ports_in(project, package)]
    return max(
        [_list([port for port in now if port.name in args.names or not args.names]), *statuses]
    )


def _list(ports: "list[Installed]") -> int:
    from workbench.profile.notebook import is_from_kernel, notebook_of
    from workbench.report.blocks import Paragraph, Table

    rows = [
        (
            port.name,
            "no saved cell" if is_from_kernel(port.file) else notebook_of(port.file) or port.file,
            port.library,
            f"stale: {port.change}" if port.change else "current",
        )
        for port in ports
    ]
    advice = [Paragraph(each) for each in dict.fromkeys(_remedy(p) for p in ports if p.change)]
    show([Table(("Port", "File", "Library", "State"), rows), *advice])
    return int(bool(advice))


def _remedy(port: "Installed") -> str:
    from workbench.apply.runtime.switch import CELL_MAGIC

    if not port.hotspot:
        return f"`gpubench ports --remove {port.name}` takes out what is left of it."
    if port.program == CELL_MAGIC:
        return f"To refresh {port.name}, run its cell with {CELL_MAGIC} on the first line."
    if port.library == "user":
        return (
            f"{port.name} is your own port. Update it, check it with `gpubench run --port "
            f"FILE:FUNCTION {port.program}`, and `gpubench apply RUN --write`."
        )
    return f"`gpubench ports --refresh --args ARGS` runs {port.program}, and ports it anew."


def _refresh(ports: "list[Installed]", args: argparse.Namespace) -> int:
    """The ports of one program, each to the library that it had."""
    from workbench.apply.runtime.switch import CELL_MAGIC
    from workbench.apply.write import can_undo
    from workbench.cli.main import execute
    from workbench.record.store import Run

    ports = [port for port in ports if port.hotspot and port.library in LIBRARIES]
    if not ports or ports[0].program == CELL_MAGIC:
        return 0
    flags = [f"--hotspot={port.hotspot}" for port in ports]
    flags += [f"--with={library}" for library in dict.fromkeys(port.library for port in ports)]
    run, program = Run.create(), [*shlex.split(ports[0].program), *args.args]
    tell(f"Running {shlex.join(program)}")
    status = execute(["run", f"--out={run.shown_folder}", *flags, "--", *program])
    status = status or execute(["apply", run.shown_folder, "--write"])
    return status or int(not can_undo(run))
