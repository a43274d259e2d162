"""The front end's one entry: a region and one captured call in, a `Program` out."""

import ast

from ports.analysis.source import Project
from ports.facts import Call, Region
from ports.kernels import ir, sizes, walk
from ports.kernels.front import library, syntax
from ports.kernels.front.builder import PROLOGUE, TOP_LEVEL, Builder
from ports.kernels.front.expressions import Frame
from ports.kernels.front.statements import Memory, Statements
from ports.kernels.front.values import Array, Outer, Unsupported, Value
from ports.kernels.front.variables import StartAgain, Variables
from ports.kernels.program import Program
from ports.port import Declined


def lower(project: Project, region: Region, call: Call, on_gpu: bool) -> Program:
    memory = Memory(project)
    body, result = _region_body(memory, region)
    while True:
        b = Builder(ir.Origin(region.file, region.first_line), on_gpu, region.inputs)
        try:
            return _attempt(b, memory, region, call, body, result)
        except StartAgain:
            continue
        except Unsupported as error:
            raise Declined(b.origin.file, b.origin.line, str(error)) from None


def _region_body(memory: Memory, region: Region) -> tuple[syntax.Body, ast.expr | None]:
    source = memory.project[region.file]
    if region.kind == "span":
        body = source.statements(region.first_line, region.last_line)
        outputs = [syntax.name(name, body[-1]) for name in region.outputs]
        return syntax.simplified(source, body), ast.copy_location(
            ast.Tuple([*outputs], ast.Load()), body[-1]
        )
    found = source.function_at(region.first_line)
    if found is None or not isinstance(found[1], ast.FunctionDef):
        raise Declined(region.file, region.first_line, "this is not a plain function")
    return memory.body_of(source, found[1])


def _attempt(
    b: Builder,
    memory: Memory,
    region: Region,
    call: Call,
    body: syntax.Body,
    result: ast.expr | None,
) -> Program:
    names = Variables(b, memory.trials)
    local_names = syntax.bound_names(body) | {*region.outputs}
    if region.kind == "function":
        local_names |= {*region.inputs}
    else:
        b.rebound_globals = set(local_names) if region.function == "<module>" else set()
    frame = Frame("region", memory.project[region.file], local_names, call.scope)
    for name in local_names & {*region.inputs} & call.scope.keys():
        names.state[frame.key(name)] = Outer(name, call.scope[name])
    names.state |= memory.attributes
    program = b.program
    program.result = _handed_back(b, Statements(memory, names, frame).run(body, result))
    for key in [key for key in names.state if not key.frame]:
        program.attributes[key.name] = _handed_back(b, names.read(key))
    program.prologue = tuple(b.scopes[PROLOGUE].statements)
    program.body = sizes.substitute_in(tuple(b.scopes[TOP_LEVEL].statements), b.equal_sizes)
    allocated = {s.buffer for s in walk.statements(program.body) if isinstance(s, ir.Alloc)}
    for buffer in allocated | walk.used_buffers(program.body):
        buffer.shape = tuple(map(b.canonical, buffer.shape))
    return program


def _handed_back(b: Builder, value: Value) -> ir.Py:
    pending = [value]
    inputs = b.program.with_aliases(
        {item.holder for item in b.program.inputs if isinstance(item.holder, ir.Buffer)}
    )
    while pending:
        item = pending.pop()
        pending += item if isinstance(item, tuple) else ()
        if isinstance(item, Array) and (item.list_of or not item.whole) and item.base in inputs:
            raise Unsupported("the result is part of an argument, or an argument that is a list")
    return library.spelled(b, value, handing_back=True)
