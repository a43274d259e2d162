"""A loop that is already in CuPy, replayed as a CUDA graph."""

import ast

from ports.advise.survey.steps import Step, block_steps, called_name, find_helper, with_helpers
from ports.advise.survey.vocabulary import is_array_method, words
from ports.emit import products
from ports.facts import RegionFacts
from ports.libraries.rewrite import RegionText, module_text, nodes_in, root_name
from ports.libraries.tracing import outline, stands_alone, with_call_for
from ports.port import LineNote, Port, Precision
from ports.source.liveness import in_scope, live_before, names_bound, names_read
from ports.source.project import Project

PURE_BUILTINS = words("abs len max min range")
DEVICE_METHODS = words("clip conj copy fill")
KERNEL_TYPES = ("ElementwiseKernel", "Fusion", "RawKernel", "ReductionKernel")
# A graph would repeat the same random numbers, and the same upload.
NOT_REPLAYABLE = ("cupy.random.", "cupy.array", "cupy.asarray", "cupy.asnumpy", "cupy.cuda.")


def generate(project: Project, facts: RegionFacts, precision: Precision = "full") -> Port:
    text = RegionText(project, facts)
    rules = products.rules_for(precision, facts.region, *products.in_source(text.statements, facts))
    for node in text.nodes if precision == "half" else ():
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.MatMult):
            text.replace(node, "half_product(", node.left, ", ", node.right, ")")
    loops = [node for node in in_scope(text.statements) if isinstance(node, ast.For)]
    obstacles = {loop: _obstacle(project, text, loop) for loop in loops}
    replayable = [loop for loop in loops if obstacles[loop] is None]
    if not replayable:
        reason = obstacles[loops[0]] if loops else "it has no `for` loop"
        where = loops[0] if loops else None
        raise text.declined(where, f"it is in CuPy already, and cannot be a CUDA graph: {reason}")
    loop = max(replayable, key=lambda loop: len(list(ast.walk(loop))))
    step = outline(text, loop.body, takes_outputs=True)
    # A name that the loop only leaves behind has no value before its first turn.
    left = [name for name in step.outputs if name not in step.inputs]
    values = [*(f"{name}={name}" for name in step.inputs), *(f"{name}=None" for name in left)]
    call = f"repeat_as_graph({step.name}, {text.text(loop.iter)}, {step.outputs}, "
    helper = {"tf32": "tf32_products", "half": "half_product"}.get(precision)
    body = module_text(
        f"{facts.region.function}, with the loop at line {loop.lineno} as a CUDA graph.",
        [
            "from ports.runtime.cuda_graph import repeat_as_graph",
            *[f"from ports.runtime.tensor_cores import {helper}"] * bool(helper),
        ],
        step.definition,
        "@tf32_products()\n" * (precision == "tf32")
        + with_call_for(text, [loop], step.outputs, f"{call}{', '.join(values)})"),
    )
    note = LineNote(facts.region.file, loop.lineno, "library", "replayed as a CUDA graph")
    library = products.library_name("cupy", precision)
    return Port(
        library, body, text.name, text.arguments, requires=("cupy",), rules=rules, notes=(note,)
    )


def _obstacle(project: Project, text: RegionText, loop: ast.For) -> str | None:
    """A graph replays launches alone, so every turn must launch the same and do nothing else."""
    is_range = isinstance(loop.iter, ast.Call) and text.callee(loop.iter) == "builtins.range"
    if not is_range or loop.orelse or not all(stands_alone(text, one) for one in loop.body):
        return "the loop is not a plain count"
    others = [node for node in nodes_in(text.statements) if isinstance(node, ast.Name)]
    if names_bound(loop.target) & (names_read(*others) | set(text.region.outputs)):
        return "the loop's counter is used"
    if not live_before(loop.body):
        return "the loop reads no array"
    for step in with_helpers(project, block_steps(text.source, None, loop.body)):
        if effect := _effect_on_host(project, text, step):
            return f"`{ast.unparse(effect)}` would not happen again"
    return None


def _effect_on_host(project: Project, text: RegionText, step: Step) -> ast.AST | None:
    for node in step.nodes:
        match node:
            case ast.Global() | ast.Nonlocal() | ast.Attribute(ctx=ast.Store()):
                return node
            case ast.Subscript(value=owner, ctx=ast.Store()) if _is_on_host(text, owner):
                return node
            case ast.AugAssign(target=ast.Name() as target) if _is_on_host(text, target):
                return node
            case ast.Call() if not _only_launches(project, text, step, node):
                return node
    return None


def _is_on_host(text: RegionText, node: ast.expr) -> bool:
    value = text.captured(node)
    return value is not None and value.kind in ("array", "sequence", "mapping")


def _only_launches(project: Project, text: RegionText, step: Step, call: ast.Call) -> bool:
    if find_helper(project, step.source, call.func):
        return True  # its own steps are judged in turn
    if dotted := step.source.dotted_name(call.func):
        is_pure = dotted.startswith(("cupy.", "cupyx.scipy.ndimage.", "math."))
        is_pure |= dotted.removeprefix("builtins.") in PURE_BUILTINS
        return is_pure and not dotted.startswith(NOT_REPLAYABLE)
    if isinstance(call.func, ast.Attribute):
        return is_array_method(called_name(call)) or called_name(call) in DEVICE_METHODS
    kernel = text.scope.get(root_name(call.func) or "")
    return kernel is not None and kernel.type_name.endswith(KERNEL_TYPES)
