"""`rolling(...).apply` and `groupby(...).apply`, as a loop over slices of the rows.

pandas still finds the windows or the groups, and puts the result together.
"""

import ast
from dataclasses import replace

from ports.advise.survey.steps import called_name
from ports.facts import RegionFacts, Value
from ports.libraries.rewrite import INDENT, Compiler, RegionText
from ports.libraries.rows.application import LOCAL_NUMBER, Application, inner_function
from ports.libraries.rows.loop import ASSUMED_ROWS, Appendix, array_facts
from ports.libraries.rows.reads import is_text
from ports.port import Port
from ports.source.liveness import in_scope
from ports.source.project import Project

_OWN = "all_rows", "part_starts", "part_stops"


def compile_parts(
    project: Project, facts: RegionFacts, compiler: Compiler, text: RegionText, found: Application
) -> tuple[Port, list[str], list[str]]:
    """The kernel, the body of the function that stands for `apply`, and that function's names."""
    definitions, outer = _with_inner_functions(text, found.outer)
    count = ((found.captured and found.captured.shape) or (ASSUMED_ROWS,))[0]
    labels = _labels_of_result(project, text, found) if found.parts == "groups" else []
    result = ast.unparse(found.result)
    cut = "all_rows" if found.is_raw else "all_rows.iloc"
    each = f"{found.row} = {cut}[part_starts[part_number] : part_stops[part_number]]"
    bounds = array_facts("int64", count if found.parts == "windows" else max(count // 10, 1))
    scope = dict(zip(_OWN, (_whole(facts, text, found, count), bounds, bounds), strict=True))
    if found.parts == "windows":
        start = "part_results = [0.0] * len(part_starts)"
        step = f"part_results[part_number] = float({result})"
    else:
        start = "part_results = []"
        step = f"part_results.append(({result}){'.values' * bool(labels)})"
    lines = [
        f"def every_part({', '.join(scope | outer)}):",
        start,
        "for part_number in range(len(part_starts)):",
        f"{INDENT}{each}",
        f"{INDENT}{step}",
        "return part_results",
    ]
    (function,) = ast.parse(f"\n{INDENT}".join(lines)).body
    assert isinstance(function, ast.FunctionDef)
    for node in ast.walk(function):
        ast.copy_location(node, found.call)
    function.body[:0] = definitions
    kernel = Appendix(project).compiled(facts, compiler, function, scope | outer)
    option = f"raw={found.is_raw}" if found.parts == "windows" else f"labels={labels!r}"
    exact = ", takes_ints=False" * (found.parts == "groups")  # they would decide the result's dtype
    body = [
        *(f"{n} = plain_float({n}{exact})" for n, v in outer.items() if v is LOCAL_NUMBER),
        f"def kernel({', '.join(_OWN)}):",
        f"{INDENT}return {kernel.entry}({', '.join(kernel.arguments)})",
        f"return by_{found.parts}(all_rows, kernel, {option})",
    ]
    return kernel, body, [*outer]


def _with_inner_functions(
    text: RegionText, values: dict[str, Value]
) -> tuple[list[ast.stmt], dict[str, Value]]:
    """The region's own functions among them, which move into the loop, and all that those read."""
    definitions: list[ast.stmt] = []
    outer: dict[str, Value] = {}
    for name, value in values.items():
        if definition := inner_function(text, name):
            earlier, theirs = _with_inner_functions(text, value.items)
            definitions += [*earlier, definition]
            outer |= theirs
        else:
            outer[name] = value
    return definitions, outer


def _whole(facts: RegionFacts, text: RegionText, found: Application, count: int) -> Value:
    """What the parts are cut from."""
    if found.parts == "windows":
        floats = Value("series", "pandas.Series", "float64", (count,))
        return array_facts("float64", count) if found.is_raw else floats
    if found.captured is None:
        raise text.declined(found.call, "the frame that is grouped was not captured")
    columns = found.captured.items
    if not facts.versions.get("pandas", "3").startswith(("1.", "2.")):
        columns = {label: column for label, column in columns.items() if label not in found.keys}
    return replace(found.captured, items=columns, index=None)


def _labels_of_result(project: Project, text: RegionText, found: Application) -> list[str]:
    """If the function returns `pd.Series({...})`, the labels, which become the result's columns."""
    results = [found.result]
    if isinstance(found.result, ast.Call) and (
        callee := found.outer.get(ast.unparse(found.result.func))
    ):
        _, definition = (callee.file and project[callee.file].function_at(callee.line or 0)) or (
            "",
            None,
        )
        returns = (
            n for n in in_scope(definition.body if definition else []) if isinstance(n, ast.Return)
        )
        results = [node.value or ast.Constant(None) for node in returns] or results
    kinds = {_labels(result) for result in results}
    if len(kinds) > 1:
        raise text.declined(found.call, "its function returns results of several kinds")
    return [*kinds.pop()]


def _labels(result: ast.expr) -> tuple[str, ...]:
    match result:
        case ast.Call(args=[ast.Dict(keys)]) if called_name(result) == "Series":
            return tuple(ast.literal_eval(key) for key in keys if key and is_text(key))
    return ()
