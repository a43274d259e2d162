"""PyTorch code stays in PyTorch: its tensors move to the GPU, and it is compiled."""

import ast

from ports.facts import RegionFacts
from ports.libraries.rewrite import RegionText, module_text
from ports.libraries.tracing import trace, untraced
from ports.port import LineNote, Port
from ports.source.project import Project

COMPILED = "torch-compile"


def generate(project: Project, facts: RegionFacts, library: str) -> Port:
    text = RegionText(project, facts)
    for change in text.changes_to_inputs():
        changed = text.captured(getattr(change, "value", change))
        if changed and changed.kind in ("array", "frame", "series"):
            reason = f"a fallback could not undo `{ast.unparse(change)}`, which is not in a tensor"
            raise text.declined(change, reason)
    for node in text.nodes:
        if isinstance(node, ast.Call) and text.callee(node) == "torch.from_numpy":
            text.replace(node, node.func, "(", node.args[0], ").to(TORCH_DEVICE)")
    traced = untraced(text)
    if library == COMPILED:
        found = trace(project, text, "torch_compiled", can_trace=lambda step: True)
        if found is None:
            raise text.declined(None, "torch.compile would unroll its long loops")
        traced = found
    entry, names = f"{text.name}_gpu", ", ".join(text.arguments)
    runtime = ["TORCH_DEVICE", "on_torch_device", *["torch_compiled"] * (library == COMPILED)]
    body = module_text(
        f"{facts.region.function}, with its tensors on the GPU: {traced.summary}.",
        [f"from ports.runtime.torch_device import {', '.join(runtime)}"],
        *traced.definitions,
        f"def {entry}({names}):\n    return on_torch_device({traced.callee}, {names})",
    )
    note = LineNote(facts.region.file, facts.region.first_line, "library", traced.summary)
    return Port(library, body, entry, text.arguments, requires=("torch",), notes=(note,))
