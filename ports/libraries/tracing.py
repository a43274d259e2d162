"""Choose what to hand to a tracing compiler (`jax.jit`, `torch.compile`).

Tracing unrolls Python loops, so a long loop stays in Python and its body is what gets compiled.
"""

import ast
from collections.abc import Callable
from dataclasses import dataclass

from ports.analysis.source import Project, last_line
from ports.libraries.rewrite import INDENT, RegionText, nodes_in, stored_names
from ports.survey.loops import is_short
from ports.survey.steps import Step, block_steps, find_helper, with_helpers


@dataclass(frozen=True)
class Traced:
    definitions: tuple[str, ...]  # the region's function, and any that were split from it
    callee: str  # the expression to call in the region's place
    summary: str


def untraced(text: RegionText) -> Traced:
    return Traced((text.function(text.name),), text.name, "nothing is compiled")


def trace(
    project: Project, text: RegionText, compiler: str, can_trace: Callable[[Step], bool]
) -> Traced | None:
    """The largest part that suits `compiler`: the region, a loop's body, or its helpers."""

    def suits(block: list[ast.stmt]) -> bool:
        steps = with_helpers(project, block_steps(text.source, None, block))
        return all(can_trace(step) and all(map(is_short, step.loops)) for step in steps)

    if suits(text.statements):
        callee = f"{compiler}({text.name})"
        return Traced((text.function(text.name),), callee, "all of it is compiled")
    for loop in text.statements:
        if isinstance(loop, ast.For) and _can_split(loop) and suits(loop.body):
            return _split_loop(text, loop, compiler)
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


def _can_split(loop: ast.For) -> bool:
    """A counter would be compiled in as a constant, once for every value."""
    counts = isinstance(loop.iter, ast.Call) and ast.unparse(loop.iter.func) in (
        "range",
        "enumerate",
    )
    jumps = any(isinstance(n, ast.Break | ast.Continue | ast.Return) for n in nodes_in(loop.body))
    uses_counter = counts and stored_names([loop.target]) & set(_loaded_names(loop.body))
    return not (jumps or uses_counter or loop.orelse or loop.body[0].lineno == loop.lineno)


def _split_loop(text: RegionText, loop: ast.For, compiler: str) -> Traced:
    position = text.statements.index(loop)
    before, after = text.statements[:position], text.statements[position + 1 :]
    known = {*text.arguments, *stored_names([*before, loop.target])}
    stored = stored_names(loop.body)
    needed = {*known, *_loaded_names(after), *text.region.outputs}
    outputs = ", ".join(sorted(stored & needed))
    inputs = ", ".join(dict.fromkeys(name for name in _loaded_names(loop.body) if name in known))
    step, header_end = f"{text.name}_step", loop.iter.end_lineno or loop.lineno
    step_lines = [f"def {step}({inputs}):", *text.block(loop.body), f"{INDENT}return {outputs}"]
    call = f"{compiler}({step})({inputs})"
    whole, first = text.block(text.statements), text.statements[0].lineno
    body = [
        *whole[: header_end - first + 1],
        f"{INDENT * 2}{outputs} = {call}" if outputs else INDENT * 2 + call,
        *whole[last_line(loop) - first + 1 :],
    ]
    definitions = ("\n".join(step_lines), text.function(text.name, body))
    return Traced(definitions, text.name, f"the body of the loop at line {loop.lineno} is compiled")


def _loaded_names(block: list[ast.stmt]) -> list[str]:
    nodes = list(nodes_in(block))
    updated = [node.target for node in nodes if isinstance(node, ast.AugAssign)]
    names = [node for node in nodes if isinstance(node, ast.Name)]
    return [name.id for name in names if isinstance(name.ctx, ast.Load) or name in updated]
