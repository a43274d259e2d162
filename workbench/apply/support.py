"""The one module that a patch adds: the ports, their support code, and the switches."""

import ast
from collections.abc import Sequence

from ports.bundle import FUTURE_IMPORT, split_support, standalone
from ports.source.project import SourceFile, last_line
from workbench.apply.choice import SWITCH, Chosen
from workbench.apply.edits import indented, string_continuations
from workbench.check.startup_limits import StartupLimits

MODULE = "fast_ports"
_HEADER = f'''"""Ports of this program's hot spots, checked against the original code by gpubench.

The program calls a port where the original code starts, and that code runs whenever the port
cannot. Nothing here needs gpubench.

    GPUBENCH_PORTS=off        turns the ports off; a list of names keeps only those on
    GPUBENCH_PORTS_LOG=FILE   notes which ports ran, and why any did not

Each part below is loaded when it is first needed, as a module of its own. A port starts out with
the names that its support code defines.
"""

{FUTURE_IMPORT}

_PART = __name__.rpartition(".")[2].partition("__")[2]
'''


def support_module(ports: Sequence[Chosen], script: str, limits: StartupLimits) -> str:
    """`script` is the name under which a port could import the program's main file."""
    groups: dict[tuple[str, ...], list[Chosen]] = {}
    for item in ports:  # ports share support code only where that costs neither an import
        ships_itself = item.name if item.port.library == "dask" else ""  # whole, to its workers
        groups.setdefault((ships_itself, item.port.mode, *item.port.requires), []).append(item)
    parts, shared_parts, switches = [], [], []
    for number, ((whole, *_), group) in enumerate(groups.items(), 1):
        bodies = [item.port.body for item in group]
        support, bodies = (FUTURE_IMPORT, [standalone(*bodies)]) if whole else split_support(bodies)
        shared = f"support_{number}" if support.strip() != FUTURE_IMPORT else ""
        if shared:
            users = ", ".join(item.name for item in group)
            shared_parts.append(_part(f"Support code for {users}", shared, support))
        for item, body in zip(group, bodies, strict=True):
            place = f"{item.region.file!r}, line {item.region.first_line}"
            parts.append(_part(f"The {item.title} ({place})", item.name, body))
            switches.append(_switch(item, shared, script, limits))
    ending = _part("The switches", "", "\n".join([_switch_source(), "", *switches]))
    return "\n\n".join([_HEADER, *parts, *shared_parts, ending])


def _part(title: str, name: str, code: str) -> str:
    source = SourceFile(name, code)
    in_strings = string_continuations(source.tree)
    futures = {
        index
        for node in source.tree.body
        if isinstance(node, ast.ImportFrom) and node.module == "__future__"
        for index in range(node.lineno - 1, last_line(node))
    }
    lines: list[str] = []
    for index, line in enumerate(indented(source.lines, "    ", in_strings)):
        is_second_blank = not line and lines[-1:] == [""] and index not in in_strings
        if index not in futures and not is_second_blank:
            lines.append(line)
    body = "\n".join(lines).strip("\n")
    return f'# ---- {title} ----\nif _PART == "{name}":\n{body}\n'


def _switch(item: Chosen, shared: str, script: str, limits: StartupLimits) -> str:
    # A user's port may choose a device, or import the program while that is only half defined.
    is_generated = item.port.mode == "function"
    computes_here = item.needs_gpu and item.port.library != "dask"
    opens_gpu = is_generated and computes_here and not limits.chooses_device
    arguments = [f'"{item.name}"', f'"{item.port.entry}"', f"gpu={item.needs_gpu}"]
    arguments += ["opens_gpu=True"] if opens_gpu else []
    arguments += [f'support="{shared}"'] if shared else []
    arguments += [f"script={script!r}"] if item.port.mode == "user" and script else []
    warming = f"\n{item.name}.warm()" if is_generated and limits.allow_warming else ""
    return f"{item.name} = Switch({', '.join(arguments)}){warming}"


def _switch_source() -> str:
    return "\n".join(SWITCH.lines[last_line(SWITCH.tree.body[0]) :]).strip("\n") + "\n"
