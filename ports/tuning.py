"""Read and rewrite the constants that a port offers for tuning."""

import ast
from collections.abc import Mapping
from dataclasses import replace

from ports.port import Port

Setting = Mapping[str, int]  # a value for each knob, by its name


def setting_of(port: Port) -> dict[str, int]:
    return {name: ast.literal_eval(value) for name, value in _constants(port).items()}


def with_setting(port: Port, setting: Setting, tuned_on: str) -> Port:
    """Each line that changes says where its value was found, and what it was before."""
    lines = port.body.split("\n")
    for name, value in _constants(port).items():
        if (before := ast.literal_eval(value)) != setting[name]:
            comment = lines[value.lineno - 1].partition("#")[2].strip()
            remarks = filter(None, [comment.rstrip("."), f"tuned on {tuned_on}, from {before}"])
            lines[value.lineno - 1] = f"{name} = {setting[name]}  # {'; '.join(remarks)}"
    return replace(port, body="\n".join(lines))


def _constants(port: Port) -> dict[str, ast.expr]:
    assigned = {
        ast.unparse(node.targets[0]): node.value
        for node in ast.parse(port.body).body
        if isinstance(node, ast.Assign)
    }
    return {knob.name: assigned[knob.name] for knob in port.knobs}
