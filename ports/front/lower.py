"""The front end's one entry: a region and one captured call in, a `Program` out."""

import ast
from collections.abc import Sequence

from ports import ir
from ports.facts import NEWEST_NUMPY, Call, Region
from ports.front import (
    containers,
    control,
    hashing,
    histories,
    module_globals,
    results,
    simplify,
    snippets,
    syntax,
)
from ports.front.assumptions import Assumptions, Rewind
from ports.front.builder import PROLOGUE, TOP_LEVEL, Builder
from ports.front.catalogue import Catalogue
from ports.front.context import Context
from ports.front.exits import Exits
from ports.front.frames import Bodies, Frame
from ports.front.snippets import Body
from ports.front.values import NeedsConstant, Outer, Unsupported
from ports.front.variables import Variables
from ports.ir import paths, sizes, walk
from ports.ir.program import Input, Program
from ports.port import Declined
from ports.source.liveness import in_scope
from ports.source.project import Project


def lower(
    project: Project,
    region: Region,
    call: Call,
    numpy_version: tuple[int, int] = NEWEST_NUMPY,
    island: Sequence[ast.stmt] = (),
    exits: Exits = frozenset(),
    task_streams: bool = False,
) -> Program:
    """An `island` names a span's statements exactly. What it returns follows its outputs.

    The `exits` are left out of its helpers.
    """
    bodies, assumed = Bodies(project, exits), Assumptions()
    body = _region_body(bodies, region, island)
    grown = histories.find(*body, call.scope)
    body = histories.with_copies(*body, grown)
    catalogue = Catalogue(project, region.file, call.scope)
    refusals: list[tuple[int, Declined]] = []  # each after how many lines it had got through
    needs_constant = False
    while True:
        b = Builder(ir.Origin(region.file, region.first_line), region.inputs)
        b.numpy_version, b.task_streams = numpy_version, task_streams
        variables = Variables(b, assumed, catalogue)
        try:
            return _attempt(variables, bodies, region, call, grown, *body)
        except Rewind:
            assumed.forget_types([])
            continue
        except control.TooLong as error:
            raise Declined(region.file, region.first_line, str(error)) from None
        except Unsupported as error:
            refusal = Declined(b.origin.file, b.origin.line, str(error))
            refusal.within = tuple((each.file, each.line) for each in error.within)
            needs_constant |= isinstance(error, NeedsConstant)
            refusals.append((len(variables.lines_reached), refusal))
        # Copies forbid more than rebinding does, and unrolled lists cannot be indexed freely.
        if assumed.copy_arrays and b.has_copies:
            assumed.copy_arrays = False
        elif assumed.unroll_lists and b.has_unrolled and assumed.unrolled is None:
            assumed = Assumptions(unroll_lists=False)
        elif needs_constant and assumed.unrolled is None:
            assumed = Assumptions(unrolled={})
        else:
            raise max(refusals, key=lambda pair: pair[0])[1]


def _region_body(
    bodies: Bodies, region: Region, island: Sequence[ast.stmt]
) -> tuple[Body, ast.expr | None]:
    source = bodies.project[region.file]
    if region.kind == "span":
        body = list(island) or source.statements(region.first_line, region.last_line)
        outputs: list[ast.expr] = [snippets.name(name, body[-1]) for name in region.outputs]
        last = body[-1]
        if any(isinstance(node, ast.Return) for node in in_scope(island)):
            body, value = simplify.without_returns(body)
            if not outputs:
                return simplify.simplified(source, body, value)
            outputs.append(value or ast.copy_location(ast.Constant(None), last))
        result = ast.copy_location(ast.Tuple(outputs, ast.Load()), last)
        return simplify.simplified(source, body, result)
    found = source.function_at(region.first_line)
    if found is None or not isinstance(found[1], ast.FunctionDef):
        raise Declined(region.file, region.first_line, "this is not a plain function")
    return bodies.of(source, found[1])


def _attempt(
    variables: Variables,
    bodies: Bodies,
    region: Region,
    call: Call,
    grown: list[histories.History],
    body: Body,
    result: ast.expr | None,
) -> Program:
    b = variables.b
    local_names = syntax.local_names(body, result) | {*region.outputs}
    if region.kind == "function":
        local_names |= {*region.inputs}
    else:
        b.rebound_globals = set(local_names) if region.function == "<module>" else set()
    source = bodies.project[region.file]
    frame = Frame("region", source, set(), call.scope, line=region.first_line)
    local_names -= module_globals.shared_names(variables, frame, body)
    frame.local_names = local_names
    for name in local_names & {*region.inputs} & call.scope.keys():
        variables.state[frame.key(name)] = Outer(paths.Name(name), call.scope[name])
    program = b.program
    for each in grown:
        local_names.add(each.given_name)
        variables.state[frame.key(each.given_name)] = each.given
        program.inputs.append(Input(paths.Name(each.name), each.facts, extended=True))
    cx = Context(b, variables, bodies, frame, control.run)
    for path, found in [*variables.assumptions.adopted.items()]:
        if found.type_name in hashing.TYPES:
            hashing.adopt(cx, snippets.name(str(path), body[0]), Outer(path, found))
        else:
            containers.adopt(variables, Outer(path, found))
    value = control.run(cx, body, result)
    value, *tails = value if grown and isinstance(value, tuple) else (value,)
    program.result = results.handed_back(variables, value)
    module_globals.refuse_other_ways(variables)
    updates = [*hashing.updates(cx), *containers.updates(variables)]
    program.attributes = dict([*updates, *results.later_assignments(variables)])
    for each, tail in zip(grown, tails, strict=True):
        program.attributes[paths.Tail(paths.Name(each.name))] = results.handed_back(variables, tail)
    program.parts_from_list = b.sharing.parts_from_list()
    program.parts_from_input = b.sharing.parts_from_input()
    program.prologue = tuple(b.scopes[PROLOGUE].statements)
    program.body = sizes.substitute_in(tuple(b.scopes[TOP_LEVEL].statements), b.equal_sizes)
    if origin := b.sharing.overtaken_copy():
        b.origin = origin
        raise Unsupported("this keeps an array that a later round of the loop changes")
    allocated = {s.buffer for s in walk.statements(program.body) if isinstance(s, ir.Alloc)}
    for buffer in allocated | walk.used_buffers(program.body):
        buffer.shape = tuple(map(b.canonical, buffer.shape))
    return program
