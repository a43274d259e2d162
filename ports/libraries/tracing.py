"""Choose what to hand to a tracing compiler (`jax.jit`, `torch.compile`).

Tracing unrolls Python loops, so a long loop stays in Python and its body is what gets compiled.
"""

import ast
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from ports.advise.survey.counts import FEW
from ports.advise.survey.loops import is_short
from ports.advise.survey.steps import Loop, Step, block_steps, find_helper, with_helpers
from ports.libraries.rewrite import INDENT, RegionText, nodes_in
from ports.source.liveness import (
    in_scope,
    live_after,
    live_before,
    names_bound,
    names_read,
    names_read_later,
)
from ports.source.project import Project, last_line

Block = list[ast.stmt]
Suits = Callable[[Block], bool]


@dataclass(frozen=True)
class Traced:
    definitions: tuple[str, ...]  # the region's function, and any that were split from it
    callee: str  # the expression to call in the region's place
    summary: str


@dataclass(frozen=True)
class Outlined:
    """Some of a region's statements, as a function of their own."""

    name: str
    inputs: list[str]
    outputs: list[str]
    definition: str


def untraced(text: RegionText) -> Traced:
    return Traced((text.function(text.name),), text.name, "nothing is compiled")


def trace(
    project: Project, text: RegionText, compiler: str, can_trace: Callable[[Step], bool]
) -> Traced | None:
    """The largest part that suits `compiler`: the region, part of a loop's body, or helpers."""

    def steps_of(block: Block) -> list[Step]:
        return with_helpers(project, block_steps(text.source, None, block))

    def suits(block: Block) -> bool:
        steps = steps_of(block)
        loops = (loop for step in steps for loop in step.loops)
        return all(map(can_trace, steps)) and all(_unrolls(text, loop) for loop in loops)

    def work_in(block: Block) -> tuple[int, int]:
        kinds = ast.Call | ast.BinOp | ast.AugAssign
        operations = sum(isinstance(n, kinds) for step in steps_of(block) for n in step.nodes)
        return (block[0].col_offset if operations > 1 else 0), operations  # inner loops first

    if suits(text.statements):
        callee = f"{compiler}({text.name})"
        return Traced((text.function(text.name),), callee, "all of it is compiled")
    run = max(_runs_in_loops(text, suits), key=work_in, default=None)
    if run and work_in(run)[0]:
        return _compile_run(text, run, compiler)
    return _compile_helpers(project, text, compiler, suits)


def outline(text: RegionText, block: Block, takes_outputs: bool = False) -> Outlined:
    """With `takes_outputs`, what one call returns can be passed to the next."""
    needed = live_after(block[-1], text.statements) | names_read_later(text.statements)
    outputs = names_bound(*block) & (needed | set(text.region.outputs))
    inputs = live_before(block, outputs) & (names_bound(*text.statements) | set(text.arguments))
    name = f"{text.name}_step"
    parameters = [*sorted(inputs), *sorted(outputs - inputs if takes_outputs else ())]
    lines = [
        f"def {name}({', '.join(parameters)}):",
        *text.block(block),
        f"{INDENT}return {as_tuple(sorted(outputs))}",
    ]
    return Outlined(name, sorted(inputs), sorted(outputs), "\n".join(lines))


def with_call_for(text: RegionText, block: Block, outputs: list[str], call: str) -> str:
    """The region's function, with `call` in the place of those statements."""
    whole, first = text.block(text.statements), text.statements[0].lineno
    start, end = block[0].lineno - first, last_line(block[-1]) - first + 1
    margin = whole[start].removesuffix(whole[start].lstrip())
    line = f"{margin}{as_tuple(outputs)} = {call}" if outputs else margin + call
    return text.function(text.name, [*whole[:start], line, *whole[end:]])


def as_tuple(names: list[str]) -> str:
    return f"({names[0]},)" if len(names) == 1 else f"({', '.join(names)})"


def stands_alone(text: RegionText, statement: ast.stmt) -> bool:
    """Whether it has its lines to itself, and never jumps out of its block."""
    lines = text.source.lines
    before = lines[statement.lineno - 1].encode()[: statement.col_offset].strip()
    after = lines[last_line(statement) - 1].encode()[statement.end_col_offset :].strip()
    jumps = any(isinstance(n, ast.Break | ast.Continue | ast.Return) for n in nodes_in([statement]))
    return not (before or after.startswith(b";") or jumps)


def _unrolls(text: RegionText, loop: Loop) -> bool:
    """A short count, or a walk through one of the region's short lists, as of a model's layers."""
    given = (text.scope.get(name) for name in names_read(getattr(loop.node, "iter", None)))
    lengths = [v.shape[0] for v in given if v and v.shape and v.kind in ("sequence", "mapping")]
    is_regions_own = loop.node is loop.whole and loop.node in text.nodes
    return is_short(loop) or (not is_regions_own and max(lengths, default=FEW) < FEW)


def _runs_in_loops(text: RegionText, suits: Suits) -> Iterator[Block]:
    """Statements in a row that suit. A counter would be compiled in, once for every value."""
    loops = [node for node in in_scope(text.statements) if isinstance(node, ast.For | ast.While)]
    counters = {name for loop in loops for name in _counters(loop)}
    for loop in loops:
        for fits, run in itertools.groupby(
            loop.body,
            lambda one: stands_alone(text, one) and not names_read(one) & counters and suits([one]),
        ):
            if fits:
                yield list(run)


def _counters(loop: ast.For | ast.While) -> frozenset[str]:
    match loop:
        case ast.For(target=ast.Tuple(elts=[counter, _]), iter=ast.Call(ast.Name("enumerate"))):
            return names_bound(counter)
        case ast.For(target=counter, iter=items) if "range(" in ast.unparse(items):
            return names_bound(counter)
    counted = (
        node.target
        for node in loop.body
        if isinstance(node, ast.AugAssign) and type(getattr(node.value, "value", None)) is int
    )
    return names_bound(*counted)


def _compile_run(text: RegionText, run: Block, compiler: str) -> Traced:
    step = outline(text, run)
    call = f"{compiler}({step.name})({', '.join(step.inputs)})"
    definitions = (step.definition, with_call_for(text, run, step.outputs, call))
    first, last = run[0].lineno, last_line(run[-1])
    summary = (
        f"line {first} is compiled" if first == last else f"lines {first} to {last} are compiled"
    )
    return Traced(definitions, text.name, summary)


def _compile_helpers(
    project: Project, text: RegionText, compiler: str, suits: Suits
) -> Traced | None:
    helpers = [
        name
        for name, value in text.scope.items()
        if value.kind == "function"
        and (found := find_helper(project, text.source, ast.Name(name)))
        and found[0] is text.source
        and suits(found[1].body)
    ]
    if not helpers:
        return None
    wraps = [f"{INDENT}{name} = {compiler}({name})" for name in helpers]
    function = text.function(text.name, [*wraps, *text.block(text.statements)])
    return Traced((function,), text.name, f"{', '.join(helpers)} is compiled")
