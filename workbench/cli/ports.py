"""`gpubench ports`: say which of a project's ports are current, or take them out."""

import argparse
from pathlib import Path

from workbench.cli.console import show, tell
from workbench.cli.options import Subparsers
from workbench.errors import WorkbenchError


def register(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "ports", help="list the ports that a project is patched with; exit with 1 if one is stale"
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="only these ports")
    parser.add_argument("--remove", action="store_true", help="take the ports out of the program")
    parser.add_argument(
        "--project", type=Path, metavar="DIR", help="the project's folder (default: this one)"
    )
    parser.set_defaults(handler=_ports)


def _ports(args: argparse.Namespace) -> int:
    from workbench.apply.installed import packages_in, ports_in
    from workbench.apply.notebook import notebook_of
    from workbench.apply.patch import removal
    from workbench.apply.write import write_changes
    from workbench.report.blocks import Paragraph, Table

    project = (args.project or Path.cwd()).resolve()
    if not project.is_dir():
        raise WorkbenchError(f"{project} is not a folder. Check --project.")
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
    rows = [
        (
            port.name,
            notebook_of(port.file) or port.file,
            f"stale: {port.change}" if port.change else "current",
        )
        for port in ports
    ]
    advice = [
        Paragraph(f"To refresh: `gpubench run {program}`, then `gpubench apply RUN --write`.")
        for program in dict.fromkeys(port.program for port in ports if port.change)
    ]
    show([Table(("Port", "File", "State"), rows), *advice])
    return int(bool(advice))
