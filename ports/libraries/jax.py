"""JAX code stays in JAX: its arrays move to the GPU, and it is compiled."""

import ast

from ports.advise.survey.steps import Step, called_name, find_helper
from ports.advise.survey.vocabulary import is_array_method, words
from ports.facts import RegionFacts, Value
from ports.libraries.rewrite import RegionText, module_text
from ports.libraries.tracing import trace, untraced
from ports.port import LineNote, Port
from ports.source.liveness import names_bound
from ports.source.project import Project, SourceFile

EAGER = "jax-eager"
PURE_BUILTINS = words("len range zip enumerate sum abs min max tuple list dict reversed")
PURE_PACKAGES = ("jax.", "math.", "functools.partial", "optax.")


def generate(project: Project, facts: RegionFacts, library: str) -> Port:
    text = RegionText(project, facts)
    traced = None
    if library != EAGER and not any(map(_reads_mutable_global, text.scope.values())):
        traced = trace(project, text, "jitted", lambda step: _is_pure(project, step))
    runtime = "jitted, on_jax_device" if traced else "on_jax_device"
    traced = traced or untraced(text)
    entry, names = f"{text.name}_gpu", ", ".join(text.arguments)
    body = module_text(
        f"{facts.region.function}, on the GPU if JAX has one: {traced.summary}.",
        [f"from ports.runtime.jax_device import {runtime}"],
        *traced.definitions,
        f"def {entry}({names}):\n    return on_jax_device({traced.callee}, {names})",
    )
    note = LineNote(facts.region.file, facts.region.first_line, "library", traced.summary)
    return Port(library, body, entry, text.arguments, device=None, requires=("jax",), notes=(note,))


def _is_pure(project: Project, step: Step) -> bool:
    """Under jit the Python runs only once, so an effect or a NumPy random draw would not recur."""
    if isinstance(step.statement, ast.Global | ast.Nonlocal):
        return False
    for node in step.nodes:
        if isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
            return False
    return all(_is_pure_call(project, step, call) for call in step.calls)


def _is_pure_call(project: Project, step: Step, call: ast.Call) -> bool:
    if find_helper(project, step.source, call.func):
        return isinstance(call.func, ast.Name)  # its own steps are judged in turn
    if dotted := step.source.dotted_name(call.func):
        return dotted.startswith(PURE_PACKAGES) or dotted.removeprefix("builtins.") in PURE_BUILTINS
    if isinstance(call.func, ast.Attribute):
        updates_copy = ".at[" in ast.unparse(call.func.value)
        return updates_copy or is_array_method(called_name(call))
    # As in `jax.grad(loss)(weights)`, or after `slope = jax.grad(loss)`.
    return isinstance(call.func, ast.Call) or called_name(call) in _transformed(step.source)


def _transformed(source: SourceFile) -> frozenset[str]:
    made = (
        node
        for node in ast.walk(source.tree)
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.Call)
        if (source.dotted_name(node.value.func) or "").startswith("jax.")
    )
    return names_bound(*made)


def _reads_mutable_global(value: Value) -> bool:
    """jit bakes a helper's globals in, and would not notice one being changed in place."""
    return value.kind == "function" and any(
        item.kind in ("array", "sequence", "mapping", "object") or _reads_mutable_global(item)
        for item in value.items.values()
    )
