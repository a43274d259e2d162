"""Compile the row function, and call the kernel where the region called `apply`."""

import ast
from dataclasses import replace

from ports.analysis.source import Project, last_line
from ports.facts import Call, Region, RegionFacts, Value
from ports.libraries.rewrite import (
    INDENT,
    Compiler,
    RegionText,
    nodes_in,
    root_name,
    with_imports,
    with_text,
)
from ports.libraries.rows.application import Application, applications
from ports.libraries.rows.function import Column, RowFunction
from ports.libraries.rows.reads import DTYPES, EITHER, RowReads
from ports.port import Declined, Port

ASSUMED_ROWS = 100_000  # where the frame was not captured; the kernel takes any number
SCALAR_FUNCTION = "row_function"
LOOP = """
def every_row({columns}, results):
    for row_number in range(len(results)):
        results[row_number] = {function}({items})
"""
IMPORTS = """
import numpy

from ports.runtime.frame_rows import columns_restored, derived_column, number_column, row_results
from ports.runtime.guards import outer_value
"""


def generate(project: Project, facts: RegionFacts, compiler: Compiler) -> Port | None:
    """None if the region applies no function row by row."""
    region, scope = facts.region, facts.calls[0].scope
    lines = project[region.file].lines[region.first_line - 1 : region.last_line]
    if not any(".apply(" in line or ".map(" in line for line in lines):
        if any(scope[name].kind == "series" for name in region.inputs if name in scope):
            reason = "it takes a pandas row or series: port the function that calls `apply`"
            raise Declined(region.file, region.first_line, reason)
        return None
    text = RegionText(project, facts)
    found = max(applications(project, text), key=lambda a: len(ast.dump(a.function)), default=None)
    if found is None:
        return None
    reads = RowReads(found.function, found.outer, found.captured, found.of_series)
    row = RowFunction(found.source, found.function, found.outer, reads)
    if not row.columns or row.result_types not in ({"bool"}, {"int"}, {"float"}, {"int", "float"}):
        reason = "it does not make one number, or one fixed string, from the row's columns"
        raise row.declined(found.function, reason)
    kernel = _compile(project, facts, compiler, found, row)
    entry = f"{text.name}_by_columns"
    parts = [_apply_function(kernel, found, row), _entry_function(entry, text, found)]
    body = with_imports(kernel.body, IMPORTS) + "".join(f"\n\n{part}\n" for part in parts)
    requires = (*kernel.requires, "pandas")
    return replace(kernel, body=body, entry=entry, arguments=text.arguments, requires=requires)


def _compile(
    project: Project, facts: RegionFacts, compiler: Compiler, found: Application, row: RowFunction
) -> Port:
    """The compiler is shown the user's file, with the new function and its loop at the end."""
    path, function, own_lines = found.source.path, found.function, len(found.source.lines)
    names = ", ".join(column.name for column in row.columns)
    items = ", ".join(map(_item, row.columns))
    lines = [*found.source.lines, f"def {SCALAR_FUNCTION}({names}):", *_scalar_body(found, row)]
    text = "\n".join(lines) + LOOP.format(columns=names, function=SCALAR_FUNCTION, items=items)
    parameters = (*(column.name for column in row.columns), "results")
    region = Region(path, "every_row", len(lines) + 1, len(lines) + 3, "function", parameters)

    count = ((found.captured and found.captured.shape) or (ASSUMED_ROWS,))[0]
    scope = {column.name: _array(column.dtype, count) for column in row.columns}
    scope["results"] = _array(_result_dtype(row), count)
    scope[SCALAR_FUNCTION] = Value(
        "function",
        "builtins.function",
        reference=f"rows.{SCALAR_FUNCTION}",
        file=path,
        line=own_lines + 1,
        items=found.outer,
    )

    def user_line(file: str, line: int) -> int:
        if file != path or line <= own_lines:
            return line
        in_body = function.body[0].lineno + line - own_lines - 2
        return in_body if function.lineno <= in_body <= last_line(function) else function.lineno

    try:
        port = compiler(
            with_text(project, path, text), replace(facts, region=region, calls=(Call(scope),))
        )
    except Declined as declined:
        file, line, reason = declined.refusal.file, declined.refusal.line, declined.refusal.reason
        raise Declined(file, user_line(file, line), reason) from declined
    return replace(
        port, notes=tuple(replace(n, line=user_line(n.file, n.line)) for n in port.notes)
    )


def _scalar_body(found: Application, row: RowFunction) -> list[str]:
    if isinstance(function := found.call.args[0], ast.Lambda):
        return f"{INDENT}return ({row.rewriter.text(function.body)})".split("\n")
    return row.rewriter.block(found.function.body)


def _apply_function(kernel: Port, found: Application, row: RowFunction) -> str:
    """What takes the place of `apply`. The user's function is only asked for its globals."""
    derivations = [column.derivation for column in row.columns if column.derivation]
    named = {node.id for node in nodes_in(derivations) if isinstance(node, ast.Name)}
    options = f", categories={row.categories!r}" if row.categories else ""
    options += ", may_be_ints=True" if len(row.result_types) > 1 else ""
    lines = [
        *(
            f"{name} = outer_value({SCALAR_FUNCTION}, {name!r})"
            for name in found.outer
            if name in named
        ),
        *(f"{column.name} = {_column_call(column, row)}" for column in row.columns),
        f"results = numpy.empty(len(all_rows), {_result_dtype(row)!r})",
        f"{kernel.entry}({', '.join(kernel.arguments)})",
        f"return row_results(all_rows, results{options})",
    ]
    return f"\n{INDENT}".join([f"def apply_kernel(all_rows, {SCALAR_FUNCTION}):", *lines])


def _column_call(column: Column, row: RowFunction) -> str:
    if column.derivation is None:
        return f"number_column(all_rows, {column.labels[0]!r}, {column.dtype!r})"
    derive = f"lambda {row.reads.row}: {ast.unparse(column.derivation)}"
    return f"derived_column(all_rows, {list(column.labels)!r}, {column.dtype!r}, {derive})"


def _entry_function(name: str, text: RegionText, found: Application) -> str:
    call = found.call
    text.replace(call, "apply_kernel(", found.frame, ", ", call.args[0], ")")
    loops = [node for node in text.nodes if isinstance(node, ast.For | ast.While)]
    repeats = any(call in ast.walk(loop) for loop in loops)
    statement = max(
        n.lineno for n in text.nodes if isinstance(n, ast.stmt) and n.lineno <= call.lineno
    )
    earlier = [node for node in text.changes_to_inputs() if repeats or node.lineno < statement]
    for change in earlier:
        owner = getattr(change, "value", None)
        sets_column = isinstance(change, ast.Subscript) and isinstance(owner, ast.Name)
        if not sets_column or text.scope[root_name(change) or ""].kind != "frame":
            raise text.declined(
                change, "it changes an input first, which a fallback could not undo"
            )
    if not earlier:
        return text.function(name)
    frames = ", ".join(sorted({root_name(change) or "" for change in earlier}))
    body = [f"{INDENT}with columns_restored({frames}):", *text.block(text.statements, depth=2)]
    return text.function(name, body)


def _item(column: Column) -> str:
    """A row holds Python's own numbers, which round and divide by zero in Python's way."""
    python_type = {dtype: name for name, dtype in DTYPES.items()}.get(column.dtype, "float")
    return f"{python_type}({column.name}[row_number])"


def _array(dtype: str, count: int) -> Value:
    dtype = "float64" if dtype == EITHER else dtype
    return Value("array", "numpy.ndarray", dtype, (count,), (1 if dtype == "bool" else 8,))


def _result_dtype(row: RowFunction) -> str:
    return DTYPES["float" if "float" in row.result_types else min(row.result_types)]
