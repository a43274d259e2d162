"""Print host code: the user's own statements, with a switch at each island.

    u -= rate * gradient(h)      if ran := port.island("main_line_22", lambda: (h, rate, u)):
                                     (u,) = ran.result
                                 else:
                                     u -= rate * gradient(h)

`ports.runtime.islands` says how it is run.
"""

import ast
import copy
from collections.abc import Sequence
from typing import Any

from ports.outline.comments import commented
from ports.outline.compiling import Island
from ports.outline.islands import Outliner
from ports.outline.scopes import Block, HostScope, with_blocks
from ports.outline.transfers import Transfers
from ports.source import liveness

_SPAN = "outlined_span"


def with_islands(outliner: Outliner, scope: HostScope, transfers: Transfers | None) -> Block:
    """`transfers` is for a GPU."""
    return _Printer(outliner, scope, transfers).block(scope.body)


def holder_text(scope: HostScope, name: str, body: Block, port: str, is_region: bool) -> str:
    """The function called `name`, which only holds the code."""
    function, is_span = scope.function, scope.region.kind == "span"
    if function is None:  # its variables stay globals, so they are right however it ends
        assigned = ", ".join(sorted(liveness.names_bound(*scope.body)))
        body = _parsed(f"global {assigned}" * bool(assigned)) + body
        outputs = ", ".join(map(repr, scope.region.outputs))
        body += _parsed(f"return {port}.globals_named({outputs})")
    elif is_span and not {*scope.region.inputs}.issuperset(scope.region.outputs):
        outputs = ", ".join(map(repr, scope.region.outputs))
        body += _parsed(f"return {port}.locals_named(locals(), {outputs})")
    elif is_span:
        body += _parsed(f"return ({_listed(scope.region.outputs)})")
    own_name = scope.fresh(_SPAN) if function is None else function.name
    if function and not is_region:
        parameters = _bare(function.args)
    else:
        parameters = ", ".join(scope.region.inputs) if function else ""
    definition: Any = _parsed(f"def {own_name}({parameters}): pass")[0]
    definition.body = body
    if scope.class_name and function:
        method, own_name = definition, scope.class_name
        definition = _parsed(f"class {own_name}: pass")[0]
        definition.body = [method]
    shared = [port, *scope.free_variables]
    holder: Any = _parsed(f"def {name}({', '.join(shared)}): global {own_name}")[0]
    holder.body = holder.body * (own_name not in shared) + [definition]
    return commented(holder, scope.source)


class _Printer:
    def __init__(self, outliner: Outliner, scope: HostScope, transfers: Transfers | None) -> None:
        self._outliner, self.fresh, self._transfers = outliner, scope.fresh, transfers
        self.port, self._ran = self.fresh("port"), self.fresh("ran")
        self._depth = 0  # of loops that run in batches

    def block(self, body: Block) -> Block:
        printed, position = [], 0
        while position < len(body):
            node = body[position]
            if (island := self._outliner.islands.get(node)) is None:
                batch = self._outliner.batches.get(node)
                printed += self._in_batches(batch) if batch else self._on_host(node)
                position += 1
                continue
            outputs = island.region.outputs
            call = f"{self.port}.island({island.name!r}, lambda: ({_listed(island.reads)}))"
            if island.returns and outputs:
                taken = f"{_listed((*outputs, self._ran))} = {self._ran}.result"
                switch = f"if {self._ran} := {call}: {taken}; return {self._ran}"
            elif island.returns:
                switch = f"if {self._ran} := {call}: return {self._ran}.result"
            elif outputs:
                switch = f"if {self._ran} := {call}: {_listed(outputs)} = {self._ran}.result"
            else:
                switch = f"if not {call}: pass"
            branch: Any = _parsed(switch)[0]
            own = _parsed(f"{self.port}.uses_anything()") * bool(self._transfers)
            own += island.statements
            setattr(branch, "orelse" if island.returns or outputs else "body", own)
            printed.append(ast.copy_location(branch, node))  # it takes the comment above
            position += len(island.statements)
        return printed

    def _in_batches(self, island: Island) -> Block:
        """Each round of the loop first tries to run a batch, from there on."""
        batch = island.batch
        assert batch is not None
        self._depth += 1
        *guard, loop = self._on_host(batch.loop)
        assert isinstance(loop, ast.For | ast.While)
        self._depth -= 1
        rounds, outputs = self.fresh("inner_" * self._depth + "rounds"), island.region.outputs
        taken = [f"{_listed(outputs)} = {self._ran}.result"] * bool(outputs)
        taken += [batch.output.on_host(self.fresh)] if batch.output else []
        taken += [f"if {batch.ended}: break"] * bool(batch.ended)
        test = f"if {self._ran} := {rounds}.run(lambda: ({_listed(island.reads)})):"
        opening = _parsed("\n ".join([test, *taken, "continue"]))
        details = f"{island.name!r}, {island.entry_rounds:.1g}"
        details += ", leaves_last=True" * island.leaves_last
        making = _parsed(f"{rounds} = {self.port}.batches({details})")
        call: Any = next(node for node in ast.walk(making[0]) if isinstance(node, ast.Call))
        if isinstance(loop, ast.While):
            ending = ast.If(ast.UnaryOp(ast.Not(), loop.test), [ast.Break()], [])
            loop.test, loop.body = ast.Constant(True), [*opening, ending, *loop.body]
        else:
            stepping = self._transfers and self._transfers.stepping(loop)
            call.args.append(stepping.args[0] if stepping else loop.iter)
            if batch.sequences is not None:
                call.args.append(ast.List([*map(ast.Name, batch.sequences)]))
            loop.iter, loop.body = ast.Name(rounds), [*opening, *loop.body]
            if stepping:
                stepping.args[0], loop.iter = loop.iter, stepping
        return [*guard, *making, loop]

    def _on_host(self, node: ast.stmt) -> Block:
        outliner, transfers = self._outliner, self._transfers
        if transfers and isinstance(node, liveness.Loop):
            compiled = outliner.islands.keys() | outliner.batches.keys() | outliner.calls.keys()
            if compiled.isdisjoint(ast.walk(node)):
                return [*transfers.before_loop(node), node]
        printed, helpers = with_blocks(node, self.block), outliner.calls.get(node, set())
        for field, value in ast.iter_fields(printed) if printed is not node else ():
            if field not in ("body", "orelse", "finalbody", "handlers", "cases"):
                setattr(printed, field, value := copy.deepcopy(value))
                parts = value if isinstance(value, list) else [value]
                self._redirect([part for part in parts if isinstance(part, ast.AST)], helpers)
        return transfers.guarded(printed) if transfers else [printed]

    def _redirect(self, parts: Sequence[ast.AST], helpers: set[str]) -> None:
        for call in [node for node in liveness.in_scope(parts) if isinstance(node, ast.Call)]:
            if getattr(call.func, "attr", getattr(call.func, "id", None)) in helpers:
                lookup = ast.Attribute(ast.Name(self.port, ast.Load()), "outlined", ast.Load())
                call.func = ast.Call(lookup, [call.func], [])


def _bare(declared: ast.arguments) -> str:
    """Without annotations and defaults. A copy is given the defaults of its original."""
    bare = copy.deepcopy(declared)
    bare.defaults, bare.kw_defaults = [], [None] * len(bare.kwonlyargs)
    for node in ast.walk(bare):
        if isinstance(node, ast.arg):
            node.annotation = None
    return ast.unparse(bare)


def _listed(names: Sequence[str]) -> str:
    return "".join(f"{name}, " for name in names)


def _parsed(source: str) -> Block:
    return ast.parse(source).body
