"""`--format md`: fit to paste into a pull request."""

import re
from collections.abc import Iterable

from workbench.report.blocks import Block, Fields, Heading, Listing, Paragraph, Table, printable
from workbench.report.contents import Contents
from workbench.report.outline import outline
from workbench.report.patch_listing import environment_fields, patch_listing

# Besides markup, `@`, `#` and `$` would become mentions, references and mathematics.
_SPECIAL = re.compile(r"[\\`*\[\]<>|~&@#$]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")


def render_markdown(contents: Contents) -> str:
    blocks: list[Block] = [Heading(1, "gpubench report"), *outline(contents)]
    blocks += [*patch_listing(contents), Heading(2, "Environment")]
    return markdown([*blocks, environment_fields(contents.findings)])


def markdown(blocks: Iterable[Block]) -> str:
    return "\n\n".join(filter(None, map(_written, blocks))) + "\n"


def _written(block: Block) -> str:
    match block:
        case Heading(level, text):
            return f"{'#' * (level + 1)} {_escaped(text)}"
        case Paragraph(text, strong):
            return f"**{_escaped(text)}**" if strong else _escaped(text)
        case Fields(rows):
            return "\n".join(f"- **{_escaped(label)}**: {_escaped(value)}" for label, value in rows)
        case Table(columns, rows):
            lines = [_row(columns), "|" + " --- |" * len(columns), *map(_row, rows)]
            return "\n".join(lines)
        case Listing(title, text, language):
            fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
            code = printable(text.replace("\r\n", "\n")).rstrip()
            return (
                f"<details><summary>{title}</summary>\n\n"
                f"{fence}{language}\n{code}\n{fence}\n\n</details>"
            )


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(map(_escaped, cells))} |"


def _escaped(text: str) -> str:
    return _SPECIAL.sub(r"\\\g<0>", " ".join(printable(text).split()))
