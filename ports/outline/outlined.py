"""A port of a region that does not compile whole: its own text, with compiled islands in it."""

import ast
from collections import Counter

from ports.emit.cpu import CpuTarget
from ports.emit.entry import IslandEntryPrinter, port_arguments
from ports.emit.python import Imports
from ports.emit.target import Options
from ports.facts import Observation, RegionFacts
from ports.ir.names import Names
from ports.outline import notes
from ports.outline.host_code import host_function
from ports.outline.islands import Island, Outliner
from ports.outline.scopes import HostScope
from ports.outline.versions import printed
from ports.port import Declined, LineNote, Port
from ports.source.digests import digest
from ports.source.project import Project

LEAST_COMPILED = 0.2  # of the region's time; with less, no port could gain much
_HOST_NOTE = """# The program's own code, which runs with the program's globals.
# ruff: noqa: F821, F841"""


def generate(project: Project, facts: RegionFacts, observation: Observation) -> Port:
    """Raises `Declined`, with all the blockers, if too little would be compiled."""
    region, outliner = facts.region, Outliner(project, facts, observation)
    outliner.region.require_enterable(facts)
    outliner.run()
    islands = outliner.all_islands
    if not islands or outliner.compiled_share < LEAST_COMPILED:
        declined = Declined(region.file, region.first_line, "too little of it can be compiled")
        declined.blockers = outliner.blockers
        raise declined

    scope, names = outliner.region, Names()
    own_name = scope.function.name if scope.function else "loop"
    entry, holder = names.fresh(f"{own_name}_outlined"), names.fresh(f"host_{own_name}")
    helpers = {names.fresh(f"host_{name}"): each for name, each in outliner.helpers.items()}
    shared = (*scope.free_variables, *["__class__"] * scope.uses_class)
    arguments = (*region.inputs, *shared) if scope.function else ()
    target = CpuTarget(Imports(), Options())
    table = ", ".join(f"{each.region.function!r}: {name}" for name, each in helpers.items())
    host = target.imports.use("islands", "HostCode")
    opening = (
        f"def {entry}(switch, *values):\n"
        f"    return {host}(switch, {holder}, {{{table}}}).run({arguments!r}, values)"
    )
    copies = [
        host_function(outliner, each, name) for name, each in {holder: scope, **helpers}.items()
    ]
    compiled = [
        text
        for island in islands
        for text in printed(
            IslandEntryPrinter(target, island.name, port_arguments(island.region, island.programs)),
            island.programs,
        )
    ]
    lines = f"lines {region.first_line} to {region.last_line}"
    summary = f'"""`{region.function}`, {lines}, with islands compiled to {target.title}."""'
    copies[0] = f"{_HOST_NOTE}\n{copies[0]}"
    parts = [opening, *copies, *filter(None, [target.preamble()]), *compiled]
    body = "\n\n\n".join([f"{summary}\n\n{target.imports.text()}", *parts]) + "\n"
    _require_valid(body, facts)
    made_from = {island.name: island.made_from for island in islands}
    made_from |= {name: [_helper_origin(each)] for name, each in helpers.items()}
    return Port(
        "cpu",
        body,
        entry,
        arguments,
        device="cpu",
        requires=target.requires,
        notes=_line_notes(islands),
        parts={name: repr(origins) for name, origins in made_from.items()},
        blockers=outliner.blockers,
    )


def _helper_origin(scope: HostScope) -> dict[str, object]:
    """Only its own text: what it calls is looked up in the program, as the original does."""
    assert scope.function is not None
    function = {"is": "function", "name": scope.region.function, "file": scope.source.path}
    return {"uses": {"helper": function | {"digest": digest(scope.function)}}}


def _require_valid(body: str, facts: RegionFacts) -> None:
    file, line = facts.region.file, facts.region.first_line
    try:
        compile(body, "<port>", "exec", dont_inherit=True)
    except SyntaxError as error:  # as for `from x import *`, which only a module may do
        raise Declined(file, line, f"it cannot be moved into a function: {error.msg}") from None
    defined = Counter(n.name for n in ast.parse(body).body if isinstance(n, ast.FunctionDef))
    if (commonest := defined.most_common(1)[0])[1] > 1:
        raise Declined(file, line, f"two of its parts would be called {commonest[0]}")


def _line_notes(islands: list[Island]) -> tuple[LineNote, ...]:
    found = (note for island in islands for note in notes.line_notes(island.programs[0]))
    by_line = {(note.file, note.line): note for note in found}
    return tuple(by_line[place] for place in sorted(by_line))
