"""Finds the function, module-level loop or statement that a sampled line belongs to."""

import ast
from typing import NamedTuple

from ports.facts import MODULE_LEVEL
from ports.source.project import FunctionNode, Project, SourceFile, first_line, last_line
from workbench.record.profile import Frame

_Loop = ast.For | ast.While


class Place(NamedTuple):
    function: str
    file: str
    line: int
    last_line: int


def parsed_source(project: Project, file: str) -> SourceFile | None:
    """None if the run lacks the file, or this Python cannot parse it."""
    try:
        source = project.get(file)
        return source if source and source.tree else None
    except (SyntaxError, ValueError, RecursionError):
        return None


def place_of(frame: Frame, project: Project) -> Place | None:
    """None for a line that the source does not have, as a torn sample can give."""
    if (source := parsed_source(project, frame.file)) is None:
        return None
    named = [item for item in source.functions if item[1].name == frame.bare_name]
    holding = [item for item in named if first_line(item[1]) <= frame.line <= last_line(item[1])]
    if holding or len(named) == 1:
        return function_place(source, *(holding or named)[-1])
    if frame.name == MODULE_LEVEL and source.function_at(frame.line):
        return None  # the `def` or its decorators are being run, not the function
    return place_at(source, frame.line)


def place_at(source: SourceFile, line: int) -> Place | None:
    if found := source.function_at(line):
        return function_place(source, *found)
    holding = [
        node
        for node in ast.walk(source.tree)
        if isinstance(node, ast.stmt) and first_line(node) <= line <= last_line(node)
    ]
    if not holding:
        return None
    statement = next((node for node in holding if isinstance(node, _Loop)), holding[-1])
    return Place(MODULE_LEVEL, source.path, statement.lineno, last_line(statement))


def function_place(source: SourceFile, name: str, node: FunctionNode) -> Place:
    return Place(name, source.path, node.lineno, last_line(node))
