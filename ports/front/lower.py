"""The front end's one entry: a region and one captured call in, a `Program` out."""

import ast
from collections.abc import Iterator

from ports import ir
from ports.facts import Call, Region
from ports.front import control, results, snippets, syntax
from ports.front.builder import PROLOGUE, TOP_LEVEL, Builder
from ports.front.context import Context
from ports.front.drawn_ahead import with_draws_ahead
from ports.front.frames import Frame, Memory
from ports.front.snippets import Body
from ports.front.values import Outer, Unsupported
from ports.front.variables import StartAgain, Trials, Variables
from ports.ir import paths, sizes, walk
from ports.ir.program import Program
from ports.port import Declined
from ports.source.project import Project


def lower(project: Project, region: Region, call: Call, on_gpu: bool) -> Program:
    memory = Memory(project)
    body, result = _region_body(memory, region)
    refusals: list[Declined] = []
    while True:
        b = Builder(ir.Origin(region.file, region.first_line), on_gpu, region.inputs)
        try:
            return _attempt(b, memory, region, call, body, result)
        except StartAgain:
            continue
        except Unsupported as error:
            refusals.append(Declined(b.origin.file, b.origin.line, str(error)))
        # Copies forbid more than rebinding does, and unrolled lists cannot be indexed freely.
        trials = memory.trials
        if trials.copy_arrays and b.has_copies:
            trials.copy_arrays = False
        elif trials.unroll_lists and b.has_unrolled:
            memory.trials = Trials(unroll_lists=False)
        else:
            raise refusals[0]


def _region_body(memory: Memory, region: Region) -> tuple[Body, ast.expr | None]:
    source = memory.project[region.file]
    if region.kind == "span":
        body = source.statements(region.first_line, region.last_line)
        outputs = [snippets.name(name, body[-1]) for name in region.outputs]
        result = ast.copy_location(ast.Tuple([*outputs], ast.Load()), body[-1])
        return syntax.simplified(source, body, result)
    found = source.function_at(region.first_line)
    if found is None or not isinstance(found[1], ast.FunctionDef):
        raise Declined(region.file, region.first_line, "this is not a plain function")
    return memory.body_of(source, found[1])


def _attempt(
    b: Builder, memory: Memory, region: Region, call: Call, body: Body, result: ast.expr | None
) -> Program:
    names = Variables(b, memory.trials)
    local_names = syntax.local_names(body, result) | {*region.outputs}
    if region.kind == "function":
        local_names |= {*region.inputs}
    else:
        b.rebound_globals = set(local_names) if region.function == "<module>" else set()
    frame = Frame("region", memory.project[region.file], local_names, call.scope)
    for name in local_names & {*region.inputs} & call.scope.keys():
        names.state[frame.key(name)] = Outer(paths.Name(name), call.scope[name])
    names.state |= memory.attributes
    program = b.program
    cx = Context(b, names, memory, frame, control.run)
    program.result = results.handed_back(b, control.run(cx, body, result))
    program.attributes = dict(_later_assignments(names))
    program.prologue = tuple(b.scopes[PROLOGUE].statements)
    program.body = with_draws_ahead(b, tuple(b.scopes[TOP_LEVEL].statements))
    program.body = sizes.substitute_in(program.body, b.equal_sizes)
    if origin := b.sharing.overtaken_copy():
        b.origin = origin
        raise Unsupported("this keeps an array that a later round of the loop changes")
    allocated = {s.buffer for s in walk.statements(program.body) if isinstance(s, ir.Alloc)}
    for buffer in allocated | walk.used_buffers(program.body):
        buffer.shape = tuple(map(b.canonical, buffer.shape))
    return program


def _later_assignments(names: Variables) -> Iterator[tuple[paths.Path, ir.Expr]]:
    """What the entry does to the caller's objects and lists, once all has gone well."""
    b, inputs = names.b, names.inputs
    assigned = {key.path: key for key in names.state if key.path}
    for path, key in assigned.items():
        yield path, results.handed_back(b, names.read(key))
    for path, items in inputs.extended.items():
        if path in inputs.known or path in assigned:
            raise Unsupported(f"`{path}` is appended to, and is also read or replaced")
        yield paths.Tail(path), items
    for table in inputs.tables:
        changes = list(results.changes_to(b, table))
        if changes:
            inputs.refuse_other_ways_to(table)
        yield from changes
