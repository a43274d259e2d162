"""The bars at the top and the bottom of every screen."""

from collections.abc import Sequence

from rich.text import Text

from panels.drawing.text import dim, spread
from workbench import units
from workbench.record.findings import Findings

TAB_TITLES = {"gpus": "GPUs"}
ALWAYS = (("?", "help"), ("q", "quit"))


def title_bar(program: str, trail: Sequence[str], findings: Findings, width: int) -> Text:
    """The program's command line gives way when there is too little room."""
    name, state = Text.assemble((" gpubench ", "bold reverse"), " "), _status(findings)
    way, command = Text("".join(f" > {step}" for step in trail)), Text(program)
    command.truncate(max(width - len(name + way + state) - 1, 8), overflow="ellipsis")
    return spread(name + command + way, state, width)


def _status(findings: Findings) -> Text:
    target = findings.info.target
    elapsed_s = target.wall_s or findings.profile.elapsed_s
    if findings.live:
        return Text.assemble((f"● running {elapsed_s:.0f} s", "bold green"))
    if target.exit_code is None:
        return Text(f"■ recorded {units.seconds(elapsed_s)}")
    if target.exit_code:
        how = f"signal {-target.exit_code}" if target.exit_code < 0 else f"exit {target.exit_code}"
        return Text.assemble((f"✘ {how} after {units.seconds(elapsed_s)}", "bold red"))
    return Text(f"■ ended in {units.seconds(elapsed_s)}")


def tabs(views: Sequence[str], current: str) -> Text:
    line = Text()
    for number, view in enumerate(views, 1):
        title = TAB_TITLES.get(view, view.capitalize())
        if view == current:
            line.append(f" {number} {title} ", "bold reverse cyan")
        else:
            line += Text.assemble(dim(f" {number} "), f"{title} ")
    return line


def key_hints(keys: Sequence[tuple[str, str]]) -> Text:
    return Text("  ").join(Text.assemble((key, "bold yellow"), f" {what}") for key, what in keys)


def key_bar(keys: Sequence[tuple[str, str]], width: int) -> Text:
    """As many keys as fit. Help lists the rest."""
    while keys and key_hints([*keys, *ALWAYS]).cell_len > width:
        keys = keys[:-1]
    return spread(key_hints(keys), key_hints(ALWAYS), width)
