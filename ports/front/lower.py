"""The front end's one entry: a region and one captured call in, a `Program` out."""

import ast
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field

from ports import ir
from ports.facts import NEWEST_NUMPY, Call, Region
from ports.front import (
    containers,
    control,
    hashing,
    histories,
    module_globals,
    recursion,
    results,
    simplify,
    snippets,
    syntax,
    tables,
)
from ports.front.assumptions import Assumptions, Rewind
from ports.front.builder import PROLOGUE, TOP_LEVEL, Builder
from ports.front.catalogue import Catalogue
from ports.front.context import Context
from ports.front.exits import Exits
from ports.front.frames import Bodies, Frame
from ports.front.snippets import Body
from ports.front.values import NeedsConstant, NoCounterpart, Outer, Unsupported
from ports.front.variables import Variables
from ports.ir import paths, sizes, walk
from ports.ir.program import Input, Program
from ports.port import Declined
from ports.source.liveness import in_scope
from ports.source.project import Project

LONGEST_POOLED = 900  # statements of a loop. Numba takes too long over more, so parts do better
LIST_WORK = ("list.append", "numpy.concatenate", "numpy.compress")


def lower(
    project: Project,
    region: Region,
    call: Call,
    numpy_version: tuple[int, int] = NEWEST_NUMPY,
    island: Sequence[ast.stmt] = (),
    exits: Exits = frozenset(),
    task_streams: bool = False,
    may_pool: bool = False,
) -> Program:
    """An `island` names a span's statements exactly. What it returns follows its outputs.

    The `exits` are left out of its helpers. If it `may_pool`, which a CPU can, lists are held by
    handle where arrays would not do for them, or would keep a loop with the host.
    """
    bodies = Bodies(project, exits)
    catalogue = Catalogue(project, region.file, call.scope)
    body = _region_body(bodies, region, island, may_pool)
    attempts = _Attempts(bodies, catalogue, region, call, body, numpy_version, task_streams)
    attempts.on_cpu = may_pool
    program = attempts.settled(pools=False)
    if may_pool and attempts.may_need_pool and (program is None or _lists_on_host(program)):
        pooled = attempts.settled(pools=True)
        if (
            pooled
            and _longest_loop(pooled) <= LONGEST_POOLED
            and (program is None or len(_host_loops(pooled)) < len(_host_loops(program)))
        ):
            return pooled
    if may_pool and program is None and attempts.may_need_dicts:
        program = attempts.settled(pools=True, pools_dicts=True)
        program = program if program and _longest_loop(program) <= LONGEST_POOLED else None
    if program is None:
        raise max(attempts.refusals, key=lambda pair: pair[0])[1]
    return program


def _longest_loop(program: Program) -> int:
    return max((len([*walk.statements([each])]) for each in program.body), default=0)


def _host_loops(program: Program) -> list[ir.Statement]:
    loops = (s for s in walk.statements(program.body) if isinstance(s, ir.For | ir.While))
    return [loop for loop in loops if walk.needs_python((loop,))]


def _lists_on_host(program: Program) -> bool:
    """Whether some loop is the host's, though it calls no library."""
    calls = (walk.find([loop], ir.Host) for loop in _host_loops(program))
    return any(
        all(call.library in ("", *LIST_WORK) for call in own if not _is_draw(call)) for own in calls
    )


def _is_draw(call: ir.Host) -> bool:
    return isinstance(call.value, ir.Draw)


@dataclass
class _Attempts:
    bodies: Bodies
    catalogue: Catalogue
    region: Region
    call: Call
    body: tuple[Body, ast.expr | None]
    numpy_version: tuple[int, int]
    task_streams: bool
    # Each after how many lines it had got through.
    refusals: list[tuple[int, Declined]] = field(default_factory=list)
    may_need_pool: bool = False
    may_need_dicts: bool = False
    on_cpu: bool = False
    sentinels: dict[float, int] = field(default_factory=dict)

    def settled(self, pools: bool, pools_dicts: bool = False) -> Program | None:
        region, needs_constant = self.region, False
        grown = [] if pools else histories.find(*self.body, self.call.scope)
        body = histories.with_copies(*self.body, grown)
        assumed = Assumptions(list_kinds={} if pools else None)
        while True:
            assumed.pools_dicts = pools_dicts
            b = Builder(ir.Origin(region.file, region.first_line), region.inputs)
            b.numpy_version, b.program.task_streams = self.numpy_version, self.task_streams
            b.on_cpu, b.program.sentinels = self.on_cpu, dict(self.sentinels)
            variables, known = Variables(b, assumed, self.catalogue), assumed.known_of_lists()
            try:
                program = _attempt(variables, self.bodies, region, self.call, grown, *body)
                self.may_need_pool = b.has_lists
                if known == assumed.known_of_lists() and program.sentinels == self.sentinels:
                    return program
                self.sentinels = program.sentinels
                raise Rewind
            except Rewind:
                assumed.forget_types([])
                continue
            except control.TooLong as error:
                self.refusals.append(
                    (
                        sys.maxsize * (not pools),
                        Declined(region.file, region.first_line, str(error)),
                    )
                )
                self.may_need_pool = self.may_need_dicts = False
                return None
            except Unsupported as error:
                if known != assumed.known_of_lists() and not isinstance(error, NoCounterpart):
                    assumed.forget_types([])
                    continue
                refusal = Declined(b.origin.file, b.origin.line, str(error))
                refusal.within = tuple((each.file, each.line) for each in error.within)
                needs_constant |= isinstance(error, NeedsConstant) or assumed.may_have_layers
                self.may_need_pool |= b.has_lists and not isinstance(error, NoCounterpart)
                self.may_need_dicts = assumed.has_dicts and not isinstance(error, NoCounterpart)
                self.refusals.append((len(variables.lines_reached), refusal))
                if pools and isinstance(error, NoCounterpart):
                    return None
            if assumed.optional_arrays:
                return None
            # Copies forbid more than rebinding does, and unrolled lists cannot be indexed freely.
            if assumed.copy_arrays and b.has_copies:
                assumed.copy_arrays = False
            elif assumed.unroll_lists and b.has_unrolled and assumed.unrolled is None:
                assumed = Assumptions(
                    unroll_lists=False,
                    list_kinds={} if pools else None,
                    pools_arrays=assumed.pools_arrays,
                    born=assumed.born,
                )
            elif pools and (
                assumed.copied_classes or assumed.has_listed_arrays > assumed.pools_arrays
            ):
                born, lists = assumed.born | assumed.copied_classes, assumed.unroll_lists
                assumed = Assumptions(
                    list_kinds={}, unroll_lists=lists, pools_arrays=True, born=born
                )
            elif needs_constant and assumed.unrolled is None and not pools:
                assumed = Assumptions(unrolled={})
            elif assumed.has_optional_arrays and self.on_cpu:
                assumed = Assumptions(list_kinds={} if pools else None, optional_arrays=True)
            else:
                return None


def _region_body(
    bodies: Bodies, region: Region, island: Sequence[ast.stmt], on_cpu: bool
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
    if on_cpu and (call := recursion.first_call(found[1])):
        return [], call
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
            hashing.adopt(
                cx,
                snippets.name(str(path), body[0] if body else result or ast.Pass()),
                Outer(path, found),
            )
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
    if b.sharing.has_copied_rows and b.sharing.rows_leave:
        b.has_lists = True
        raise Unsupported("a list that is handed back may share its rows with another; copy them")
    program.parts_from_list = b.sharing.parts_from_list()
    program.parts_from_input = b.sharing.parts_from_input()
    program.loses_view = b.sharing.parts_from_input(in_attribute=True)
    program.parted = b.sharing.parted(region.outputs) if region.kind == "span" else set()
    program.prologue = tuple(b.scopes[PROLOGUE].statements)
    program.body = sizes.substitute_in(tuple(b.scopes[TOP_LEVEL].statements), b.equal_sizes)
    if not program.counts_in_lists:
        program.body = walk.rewrite_in(program.body, tables.without_limits)
    if origin := b.sharing.overtaken_copy():
        b.origin = origin
        raise Unsupported("this keeps an array that a later round of the loop changes")
    allocated = {s.buffer for s in walk.statements(program.body) if isinstance(s, ir.Alloc)}
    for buffer in allocated | walk.used_buffers(program.body):
        buffer.shape = tuple(map(b.canonical, buffer.shape))
    return program
