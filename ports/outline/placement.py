"""For each line of an outlined port: where it runs, and what it brings back from the GPU."""

import ast
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Literal

from ports.facts import Observation, Value
from ports.outline import notes
from ports.outline.islands import Outliner
from ports.outline.scopes import HostScope
from ports.outline.transfers import Transfers
from ports.port import LineNote
from ports.source import liveness

_EVERYTHING = "brings back every array"
_SELF_CONTAINED = ("builtins.", "_io.", "tqdm.", "logging.", "numpy.", "random.", "math.", "time.")
_LIBRARIES = (*_SELF_CONTAINED, "io.", "scipy.", "cmath.", "contextlib.", "itertools.", "sys.")


def placement_notes(
    outliner: Outliner,
    observation: Observation,
    transfers: Mapping[HostScope, Transfers],
    on_gpu: bool,
) -> tuple[LineNote, ...]:
    by_line: dict[tuple[str, int], LineNote] = {}
    seen: dict[tuple[str, int], dict[str, Value]] = {}
    for executed in observation.statements:
        for values in executed.scopes.values():
            seen.setdefault((executed.file, executed.line), {}).update(values)
    for scope, guards in transfers.items():
        file = scope.source.path
        for node in liveness.in_scope(scope.body):
            if isinstance(node, ast.stmt):
                operands = guards.operands.get(node.lineno, [])
                moved = _transfer(operands, seen.get((file, node.lineno), {}))
                note = LineNote(file, node.lineno, "host", "stays in Python", "python", moved)
                by_line[file, node.lineno] = note
    place: Literal["gpu", "cpu"] = "gpu" if on_gpu else "cpu"
    for island in outliner.all_islands:
        file, left = island.region.file, {n for each in island.exits for n in each.block}
        left_out = {inner for node in left for inner in ast.walk(node)}
        for node in liveness.in_scope(
            island.batch.loop.body if island.batch else island.statements
        ):
            if isinstance(node, ast.stmt) and node not in left_out:
                by_line[file, node.lineno] = LineNote(file, node.lineno, "sequential", "", place)
        for note in notes.line_notes(island.programs[0]):
            by_line[note.file, note.line] = replace(note, place=place)
    return tuple(by_line[line] for line in sorted(by_line))


def _transfer(operands: list[str] | None, seen: Mapping[str, Value]) -> str:
    """As the replay saw its operands. The port itself goes by what they are as it runs."""
    if operands is None:
        return _EVERYTHING
    arrays = []
    for operand in dict.fromkeys(operands):
        value = _value_at(node := ast.parse(operand, mode="eval").body, seen)
        kinds = set(_kinds_in(value)) if value else set()
        if "opaque" in kinds:
            return _EVERYTHING
        is_method = isinstance(node, ast.Attribute) and _value_at(node.value, seen) is value
        arrays += [operand.rpartition(".")[0] if is_method else operand] * ("array" in kinds)
    return f"brings back {', '.join(dict.fromkeys(arrays))}" if arrays else ""


def _value_at(node: ast.expr, seen: Mapping[str, Value]) -> Value | None:
    if isinstance(node, ast.Name):
        return seen.get(node.id)
    owner = _value_at(node.value, seen) if isinstance(node, ast.Attribute | ast.Subscript) else None
    if isinstance(node, ast.Attribute) and owner and owner.kind == "array":
        return None if node.attr in ("shape", "ndim", "size", "dtype") else owner
    if isinstance(node, ast.Subscript) and owner and owner.kind == "mapping":
        return owner.items.get(ast.unparse(node.slice))
    return owner and owner.items.get(getattr(node, "attr", ""), owner)


def _kinds_in(value: Value) -> Iterator[str]:
    match value.kind:
        case "sequence" | "mapping":
            for item in value.items.values():
                yield from _kinds_in(item)
        case "module" | "function" | "class":
            yield "" if f"{value.reference}.".startswith(_LIBRARIES) else "opaque"
        case "array" | "scalar" | "string" | "none":
            yield value.kind
        case _:
            yield "" if value.type_name.startswith(_SELF_CONTAINED) else "opaque"
