"""What scripts may rely on, one line each: `python -m tests.release.promises` prints it.

At a release, add the new lines to promises.txt. A line there is never changed or removed.
"""

import argparse

import msgspec

from workbench.cli.main import build_parser
from workbench.doctor.diagnosis import Diagnosis
from workbench.report.json_report import report_schema


def command_lines(parser):
    """Each command, positional argument, flag and choice."""
    yield parser.prog
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for command in action.choices.values():
                yield from command_lines(command)
        elif not isinstance(action, argparse._HelpAction):
            takes_value = action.option_strings and action.nargs != 0
            values = action.choices or ["VALUE" if takes_value else ""]
            for name in action.option_strings or [action.metavar or action.dest.upper()]:
                yield from (f"{parser.prog} {name} {value}".strip() for value in values)


def field_lines(schema, root):
    """Each field of a JSON document with its type, and each word that a field may hold."""

    def walk(node, path):
        if "$ref" in node:
            yield from walk(schema["$defs"][node["$ref"].rpartition("/")[2]], path)
        for alternative in node.get("anyOf", ()):
            yield from walk(alternative, path)
        if "type" in node:
            yield f"{path}: {node['type']}"
        yield from (f"{path} = {word}" for word in node.get("enum", ()))
        for name, field in node.get("properties", {}).items():
            yield from walk(field, f"{path}.{name}")
        for key, mark in (("items", "[]"), ("additionalProperties", ".*")):
            if node.get(key):
                yield from walk(node[key], path + mark)

    return walk(schema, root)


def promises():
    return [
        *command_lines(build_parser()[0]),
        *field_lines(report_schema(), "report"),
        *field_lines(msgspec.json.schema(Diagnosis), "doctor"),
    ]


if __name__ == "__main__":
    print(*promises(), sep="\n")
