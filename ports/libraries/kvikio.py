"""Raw binary and .npy files read straight into GPU memory, through KvikIO."""

import ast

from ports.advise.coverage import KVIKIO_READERS
from ports.facts import RegionFacts
from ports.libraries import arrays
from ports.libraries.arrays import Partner
from ports.libraries.cupy_table import Replacement
from ports.libraries.rewrite import Rewriter, nodes_in, with_text
from ports.port import Port
from ports.source.liveness import names_bound, names_read
from ports.source.project import Project

RUNTIME_IMPORT = "from ports.runtime.direct_read import {}"


def generate(project: Project, facts: RegionFacts) -> Port:
    replacements = {
        name: Replacement(reader, (RUNTIME_IMPORT.format(reader),), reads_file=True)
        for name, reader in KVIKIO_READERS.items()
    }
    unused = "KvikIO takes the place of np.fromfile, np.load and np.memmap, and it calls none"
    storage = Replacement("describe_storage", (RUNTIME_IMPORT.format("describe_storage"),))
    partner = Partner("kvikio", "KvikIO", "kvikio", replacements, unused, storage)
    return arrays.generate(_with_direct_reads(project, facts), facts, partner=partner)


def _with_direct_reads(project: Project, facts: RegionFacts) -> Project:
    """`np.frombuffer(f.read(n), dtype)` as the `np.fromfile` that it amounts to."""
    source = project[facts.region.file]
    rewriter = Rewriter(source)
    nodes = list(nodes_in(source.statements(facts.region.first_line, facts.region.last_line)))
    for node in nodes:
        if isinstance(node, ast.Call) and source.dotted_name(node.func) == "numpy.frombuffer":
            _read_directly(rewriter, node, nodes)
    return with_text(project, source.path, "\n".join(rewriter.lines(1, len(source.lines))))


def _read_directly(rewriter: Rewriter, call: ast.Call, nodes: list[ast.AST]) -> None:
    arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
    if len(arguments) != 2 or any(keyword.arg != "dtype" for keyword in call.keywords):
        return
    buffer, dtype = arguments
    if read := _as_fromfile(call, buffer, dtype):
        rewriter.replace(call, *read)
    elif isinstance(buffer, ast.Name):
        _read_into_name(rewriter, call, buffer, dtype, nodes)


def _read_into_name(
    rewriter: Rewriter, call: ast.Call, buffer: ast.Name, dtype: ast.expr, nodes: list[ast.AST]
) -> None:
    """`raw = f.read(n)`, where all else that is asked of `raw` is `not raw`."""
    uses = [node for node in nodes if isinstance(node, ast.Name) and node.id == buffer.id]
    tests = [n for n in nodes if isinstance(n, ast.UnaryOp) and n.operand in uses]
    reads = [n for n in nodes if isinstance(n, ast.Assign) and n.targets[0] in uses]
    is_known_by_then = not names_read(dtype) & names_bound(*nodes)
    only_that = len(reads) == 1 and len(uses) == len(tests) + 2 and is_known_by_then
    if only_that and (read := _as_fromfile(call, reads[0].value, dtype)):
        rewriter.replace(reads[0].value, *read)
        rewriter.replace(call, buffer)
        for test in tests:
            rewriter.replace(test, f"not len({buffer.id})")


def _as_fromfile(call: ast.Call, read: ast.expr, dtype: ast.expr) -> list[str | ast.expr] | None:
    match call.func, read:
        case ast.Attribute(numpy), ast.Call(ast.Attribute(file, "read" | "read_bytes"), size):
            count: list[str | ast.expr]
            count = [", (", *size, ") // ", numpy, ".dtype(", dtype, ").itemsize"] * len(size)
            return [numpy, ".fromfile(", file, ", ", dtype, *count, ")"]
    return None
