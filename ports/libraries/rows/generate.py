"""Compile the row function, and call the kernel where the region called `apply`."""

import ast
import re
from dataclasses import replace

from ports.advise.survey.steps import called_name
from ports.facts import Observation, RegionFacts
from ports.libraries.rewrite import INDENT, Compiler, RegionText, with_imports
from ports.libraries.rows.application import PART_MAKERS, Application, applications
from ports.libraries.rows.function import RowProgram
from ports.libraries.rows.loop import compile_loop, has_python_numbers
from ports.libraries.rows.parts import compile_parts
from ports.libraries.rows.results import Results, code_results
from ports.port import Declined, Port
from ports.source.project import Project, is_docstring

RUNTIME = (
    "kernel_or_pandas", "derived_column", "expanded_results", "number_column", "plain_float",
    "require_row_kind", "row_results", "time_column", "by_groups", "by_windows",
)  # fmt: skip


def generate(
    project: Project, facts: RegionFacts, compiler: Compiler, seen: Observation | None = None
) -> Port | None:
    """None if the region applies no function row by row."""
    region, scope = facts.region, facts.calls[0].scope
    lines = project[region.file].lines[region.first_line - 1 : region.last_line]
    if not any(".apply(" in line or ".map(" in line for line in lines):
        is_row = any(scope[name].kind == "series" for name in region.inputs if name in scope)
        if is_row and not re.search(r"\b(for|while)\b", "\n".join(lines)):
            reason = "it takes a pandas row or series: port the function that calls `apply`"
            raise Declined(region.file, region.first_line, reason)
        return None
    text = RegionText(project, facts, seen)
    if parts := [found for found in applications(text) if found.parts]:
        application = max(parts, key=lambda found: found.parts == "windows")  # they are many
        kernel, lines, names = compile_parts(project, facts, compiler, text, application)
    elif program := _largest_program(project, text):
        application, results = program.application, code_results(program, text.source)
        if not program.columns or results is None:
            reason = "it does not make numbers, or fixed strings, from the row's columns"
            raise text.declined(application.call, reason)
        kernel = compile_loop(project, facts, compiler, program, results)
        names = list(dict.fromkeys([*application.outer, *program.local_numbers]))
        lines = _apply_body(kernel, program, results, names)
    else:
        return None
    entry = f"{text.name}_by_columns"
    functions = [
        f"\n{INDENT}".join([f"def apply_kernel({', '.join(['all_rows', *names])}):", *lines]),
        _entry_function(entry, text, application, names),
    ]
    code = "".join(f"\n\n{part}\n" for part in functions)
    used = ", ".join(name for name in RUNTIME if f"{name}(" in code)
    imports = f"import numpy\n\nfrom ports.runtime.frame_rows import {used}\n"
    body = (
        with_imports(kernel.body, imports + "from ports.runtime.outer_values import outer_value")
        + code
    )
    requires = (*kernel.requires, "pandas")
    return replace(kernel, body=body, entry=entry, arguments=text.arguments, requires=requires)


def _largest_program(project: Project, text: RegionText) -> RowProgram | None:
    """Of those that can be read. If none can, the first says why."""
    programs, refusals = [], []
    for application in applications(text):
        try:
            programs.append(RowProgram(project, text, application))
        except Declined as declined:
            refusals.append(declined)
    if refusals and not programs:
        raise refusals[0]
    return max(programs, key=lambda program: len(program.nodes), default=None)


def _apply_body(kernel: Port, program: RowProgram, results: Results, names: list[str]) -> list[str]:
    """What takes the place of `apply`. The user's functions are only asked for their globals."""
    # NumPy's numbers round halves in another way than Python's.
    rounds = any(isinstance(n, ast.Call) and called_name(n) == "round" for n in program.nodes)
    kind = f"require_row_kind(all_rows, python_numbers={has_python_numbers(program)})"
    exact = ", python_only=True" if rounds else ""
    return [
        *(f"{n} = plain_float({n}{exact})" for n in names if n in program.local_numbers),
        *(f"{column.name} = {column.fetch}" for column in program.columns),
        *[kind] * rounds,
        *(f"{r.name} = numpy.empty(len(all_rows), {r.dtype!r})" for r in results.each),
        f"{kernel.entry}({', '.join(kernel.arguments)})",
        f"return {results.gathered}",
    ]


def _entry_function(name: str, text: RegionText, found: Application, names: list[str]) -> str:
    """Once other code has run, the call cannot go back to the original, so pandas applies."""
    call, passed = found.call, "".join(f", {name}" for name in names)
    work = (n for n in text.statements if not (is_docstring(n) or isinstance(n, ast.FunctionDef)))
    first = next(work, ast.Pass())
    others = {node for node in ast.walk(first) if isinstance(node, ast.Call)} - {call}
    is_pure = all(called_name(other) in PART_MAKERS for other in others)
    if is_pure and isinstance(first, ast.Return | ast.Assign) and call in ast.walk(first):
        text.replace(call, "apply_kernel(", found.frame, passed, ")")
    else:
        assert isinstance(call.func, ast.Attribute)
        original = ast.Call(
            ast.Attribute(ast.Name("all_rows"), call.func.attr), call.args, call.keywords
        )
        by_pandas = f"lambda all_rows: {ast.unparse(original)}"
        text.replace(
            call, f"kernel_or_pandas(apply_kernel, {by_pandas}, ", found.frame, passed, ")"
        )
    return text.function(name)
